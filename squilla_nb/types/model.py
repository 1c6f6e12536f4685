"""What the loop asks of a provider. `plugins.Model` is the part of it that is published."""

import abc
import asyncio
import contextlib
import enum
from collections.abc import Awaitable, Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from .messages import Call, CallRequest, Message, Opaque, Usage
from .tool import Tool

OnArguments = Callable[[int, str, str], object]  # takes a call's position and name, and the next piece of its JSON
# Stands in for one streamed HTTP exchange. It takes the wire.Target, the body, and the function that reads each event.
Exchange = Callable[[Any, bytes, Callable[[dict[str, Any]], bool | None]], Awaitable[bool]]


@dataclass(frozen=True, slots=True)
class CodeBlocks:
    """Has the model write its calls of one tool as fenced blocks of Python, with no JSON."""

    tool: str
    arguments_for: Callable[[str], dict[str, Any]]  # gives the arguments of a block's call
    run: bool = True  # else the user has asked to be shown code, so a block is part of the answer
    is_due: bool = False  # the reply must be a block


@dataclass(frozen=True, slots=True)
class Request:
    system: str
    messages: Sequence[Message]
    tools: Sequence[Tool]
    may_call: bool = True
    answer_schema: Mapping[str, Any] | None = None  # the prompt gives it too; a server may enforce it
    runnable: Sequence[Tool] = ()  # all the tools, where `tools` offers fewer or describes them in short
    stop: str = ""  # text at which the server is to end the reply, where its protocol can say so
    effort: str | None = None
    # In a map, how many characters of the first message all items share. The system prompt and tools are shared too.
    shared_start: int | None = None
    quirks: Set[enum.Enum] = frozenset()  # the server's, which the protocol must heed
    # Is told the usage and the model of a reply that was paid for but is not returned, such as a refusal.
    on_lost_reply: Callable[[Usage | None, str | None], object] = lambda usage, model: None
    on_arguments: OnArguments = lambda index, name, text: None
    exchange: Exchange | None = None  # for a request that goes in a batch; only for a model with a `batch_service`
    code_blocks: CodeBlocks | None = None  # only for a model that `writes_code_blocks`


@dataclass(frozen=True, slots=True)
class Reply:
    """A complete reply. `truncated` means that the server ended it before the model had."""

    text: str
    calls: tuple[CallRequest, ...] = ()
    stop_reason: str | None = None
    usage: Usage | None = None
    truncated: bool = False
    opaque: Opaque | None = None
    model: str | None = None  # as the server reports it


class OnText(Protocol):
    def __call__(self, text: str, *, reasoning: bool = False) -> None:
        """Receive a piece of the streamed reply. An empty piece means only that the model is still working."""


Ask = Callable[[Request, OnText], Awaitable[Reply]]


@dataclass(frozen=True)
class IncomingCall:
    """A call that an outside agent has made. One that it runs itself has a `stand_in`, a tool that waits for it."""

    request: CallRequest
    on_ended: Callable[[Call], object]
    stand_in: Tool | None = None


class CallSource(Protocol):
    """Gives an outside agent's calls as they come. `changed` is set when there may be more."""

    changed: asyncio.Event

    def take(self) -> Sequence[IncomingCall]:
        """Return the calls that have come since the last time, including those that its latest reply listed."""


@dataclass(frozen=True)
class Connection:
    """A model that is ready, for the length of one turn. `reply` makes one attempt, and raises ModelError."""

    label: str
    reply: Ask
    caveat: str | None = None
    window: int | None = None  # the context window in tokens, as its vendor lists it
    calls: CallSource | None = None  # set if a reply's calls are only the first, and more may come while they run


class Notifier(Protocol):
    """Lets a model show notices to the user, and ask questions, while it connects."""

    def notice(self, text: str, progress: float | None = None) -> None: ...

    async def confirm(self, question: str) -> bool | None:
        """Ask the user for a yes or no. Returns None in an unattended run."""


class Model(abc.ABC):
    label: str
    is_outside_agent = False  # it runs a loop of its own, with tools that we can't hold back
    sees_images = True  # until it refuses one
    has_seen_an_image = False
    fetched_keys: Sequence[str] = ()  # the latest keys that were fetched for a request, to be masked
    window: int | None = None  # the context window in tokens, as its server is set up; may be unknown until we connect
    how_to_widen = ""  # a sentence that tells the user how to get a larger window
    batch_service: str | None = None  # the provider's name, if it takes batches
    access = ""  # how it is reached, for a paper's methods: "through the API at api.openai.com"

    @property
    def request_fields(self) -> Mapping[str, Any]:
        """The settings that go with every request, such as a temperature."""
        return {}

    @property
    def writes_code_blocks(self) -> bool:
        """Whether a light request should ask for code in fenced blocks. It may be unknown until we connect."""
        return False

    @property
    def identity(self) -> str:
        """The name that records use for this model, when it was given as an object."""
        return self.label

    @property
    def secrets(self) -> Sequence[str]:
        """The model's API keys, to be masked. Masking can't find by itself a key that is in no variable."""
        return self.fetched_keys

    @property
    def key_wanted(self) -> str | None:
        """The name of the key variable to ask the user for, if the key is missing or the server has refused it."""
        return None

    def list_price(self, name: str, usage: Usage) -> float | None:
        """Return the dollars that this usage costs, for the model of this name, or None if that is not known."""
        return None

    def look_for_keys_in(self, folder: Path) -> None:  # noqa: B027
        """Add a folder in which to look for a `.env` file."""

    def would_give(self, replies: Sequence[tuple[str, list[tuple[str, Any]]]], *, in_order: bool = True) -> bool:
        """Return False if this model is known not to give these recorded replies, each a text and its calls."""
        return True

    def pass_over(self, count: int) -> None:  # noqa: B027
        """Skip this many replies, because they were replayed from a record."""

    def read_ahead(self, system: str) -> None:  # noqa: B027
        """Get ready, in the background, for a request with this system prompt, if that is free and asks nothing."""

    def missing(self) -> str | None:
        """Return a message about what the model lacks, such as a key, or None. It does not contact the model."""
        return None

    @abc.abstractmethod
    def connect(self, notifier: Notifier) -> contextlib.AbstractAsyncContextManager[Connection]: ...
