"""The model protocol, which is private: what the loop asks of a provider."""

import abc
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from .messages import CallRequest, Message, Opaque, Usage
from .tool import Tool


@dataclass(frozen=True, slots=True)
class Request:
    system: str
    messages: Sequence[Message]
    tools: Sequence[Tool]
    may_call: bool = True


@dataclass(frozen=True, slots=True)
class Reply:
    """A complete reply. `truncated` means that the server ended it before the model had."""

    text: str
    calls: tuple[CallRequest, ...] = ()
    stop_reason: str | None = None
    usage: Usage | None = None
    truncated: bool = False
    opaque: Opaque | None = None


# Takes each piece of the reply's text. An empty piece says only that the model is still at work.
OnText = Callable[[str], None]


@dataclass(frozen=True)
class Link:
    """A model that is ready, for the length of one turn. `reply` makes one attempt, and raises ModelError."""

    label: str
    reply: Callable[[Request, OnText], Awaitable[Reply]]
    caveat: str | None = None


class Audience(Protocol):
    """Whom a model may tell and ask while it gets ready."""

    def notice(self, text: str, progress: float | None = None) -> None: ...

    async def confirm(self, question: str) -> bool | None:
        """The answer, or None when nobody is there."""


class Model(abc.ABC):
    label: str
    secret: str | None = None  # a key that was given outright, and so is in no variable that we could find
    sees_images = True  # until it refuses one

    def missing(self) -> str | None:
        """What must be done before this model can answer, if that is known without asking it."""
        return None

    @abc.abstractmethod
    def connect(self, audience: Audience) -> contextlib.AbstractAsyncContextManager[Link]: ...
