"""The limits on what a model may send, and on a call's result."""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import Any

from .errors import ModelError
from .messages import CallRequest

MAX_REPLY = 8_000_000  # characters of text, thinking and arguments together
MAX_NESTING = 64  # levels of lists and objects in a call's arguments
MAX_RESULT = 2_000_000  # characters that are kept of a result
_GROUPS = (dict, list, tuple)


def reply_too_large(limit: str) -> ModelError:
    return ModelError(
        f"The model's reply is over the limit of {limit}, so it was dropped. Ask for less at once.", lasting=True
    )


class ReplySize:
    """Counts a reply's characters as they arrive, and raises ModelError once there are too many."""

    def __init__(self) -> None:
        self._size = 0

    def add(self, text: str) -> None:
        self._size += len(text)
        if self._size > MAX_REPLY:
            raise reply_too_large(f"{MAX_REPLY:,} characters")


def within_limits(call: CallRequest) -> CallRequest:
    """Return the call, or if its arguments nest too deeply, one that has none and fails with the reason."""
    level: Iterable[Any] = call.arguments.values()
    for _ in range(MAX_NESTING):
        groups = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, _GROUPS)]
        if not groups:
            return call
        level = itertools.chain.from_iterable(groups)
    fault = f"The arguments nest deeper than the limit of {MAX_NESTING} levels."
    return dataclasses.replace(call, arguments={}, fault=fault)
