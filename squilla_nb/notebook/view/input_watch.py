"""Notices when a tool's own code waits for the user, as with input(), getpass() or a debugger."""

import builtins
import contextlib
import getpass
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from ...runtime.context import current_call
from ...text import one_line
from ...types.question import Question

Show = Callable[[Question], AbstractContextManager[object]]


@contextlib.contextmanager
def input_watched(show: Show) -> Iterator[None]:
    """During the block, each line that a tool reads is read inside `show(question)`."""
    with (
        _watched(builtins, "input", show, is_secret=False),
        _watched(getpass, "getpass", show, is_secret=True),
    ):
        yield


@contextlib.contextmanager
def _watched(module: object, name: str, show: Show, *, is_secret: bool) -> Iterator[None]:
    read = getattr(module, name)

    def read_in_sight(*args: Any, **kwargs: Any) -> Any:
        if current_call() is None:
            return read(*args, **kwargs)
        prompt = one_line(str(args[0] if args else kwargs.get("prompt", "")), 200)
        question = Question(f"The code waits for your input. {prompt}".strip(), (), prompt, is_secret=is_secret)
        with show(question):
            return read(*args, **kwargs)

    setattr(module, name, read_in_sight)
    try:
        yield
    finally:
        if getattr(module, name) is read_in_sight:
            setattr(module, name, read)
