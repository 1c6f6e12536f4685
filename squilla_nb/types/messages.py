"""The immutable values of a conversation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

Role = Literal["user", "assistant", "tool"]
CallStatus = Literal["ok", "error", "denied", "skipped", "cancelled", "timed_out", "abandoned"]
TurnStatus = Literal["ok", "cut_short", "cancelled", "failed"]

NO_OUTPUT = "(no output)"
FROM_WORKERS = "\n[Worker processes printed:]\n"  # what follows it in a result comes in no fixed order
INVENTED_ID = "auto_"  # starts the id of a call that came without one


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens as the server counted them; `input_tokens` includes the cache's. `cost` is in dollars, where known."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = None

    def __add__(self, other: "Usage") -> "Usage":
        if Usage() in (self, other):
            return other if self == Usage() else self
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
        )


@dataclass(frozen=True, slots=True)
class Image:
    """A picture for the model, and the words that stand in for it where the model can't see."""

    media_type: str
    base64: str = field(repr=False)
    description: str


@dataclass(frozen=True, slots=True)
class Display:
    """A MIME bundle for the screen."""

    data: Mapping[str, Any] = field(repr=False)
    metadata: Mapping[str, Any] = field(default_factory=dict, repr=False)
    words: str = field(default="", repr=False)  # what its picture draws, if the figure was at hand


@dataclass(frozen=True, slots=True)
class CallRequest:
    """A call as the model made it. `fault` says why its arguments could not be read."""

    id: str
    name: str
    arguments: dict[str, Any]
    fault: str | None = None


@dataclass(frozen=True, slots=True)
class Opaque:
    """Data that a provider wants back unchanged, such as signed reasoning.

    It goes only to the model that wrote it. `prefix` is a hash of the system prompt, tools and messages before it.
    """

    origin: str
    prefix: int
    data: Any


@dataclass(frozen=True, slots=True)
class Message:
    """One entry of the history."""

    role: Role
    text: str
    calls: tuple[CallRequest, ...] = ()
    call_id: str | None = None
    name: str | None = None  # of the tool, in a result
    failed: bool = False
    images: tuple[Image, ...] = ()
    opaque: Opaque | None = field(default=None, repr=False)
    prompt: str | None = field(default=None, repr=False)  # what the user typed, when `text` also holds context
    briefing: Any = field(default=None, repr=False, compare=False)  # a record of the context that `text` holds
    # A provider keeps its encoding here, so that each message is encoded once.
    encoded: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle what the message says. Its briefing holds whole cells, whose secrets are not masked."""
        said = self.role, self.text, self.calls, self.call_id, self.name, self.failed, self.images
        return Message, (*said, self.opaque, self.prompt)

    def masked(self, mask: Callable[[str], str]) -> "Message":
        """Return this prompt with its secrets masked."""
        return replace(self, text=mask(self.text), prompt=mask(self.prompt or self.text))


@dataclass(frozen=True, slots=True)
class FileWrite:
    """A file that one of our tools wrote, and its fingerprint afterwards."""

    path: Path
    after: object


@dataclass(frozen=True, slots=True)
class Result:
    """A call's output: text and images for the model; prints and displays for the screen."""

    text: str
    status: CallStatus = "ok"
    images: tuple[Image, ...] = ()
    printed: str = ""
    displays: tuple[Display, ...] = ()
    writes: tuple[FileWrite, ...] = ()
    reveals_data: bool = True  # false where a tool that may show the user's data knows that this result doesn't
    # Gives the result as earlier releases worded it, where that may differ. Their records hold a digest of that.
    former: "Callable[[], Result] | None" = field(default=None, repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class Call:
    """A call that has ended. The times are time.monotonic()'s, and None if it never ran."""

    id: str
    name: str
    arguments: dict[str, Any]
    status: CallStatus
    result: str
    started: float | None = None
    ended: float | None = None
    images: tuple[Image, ...] = field(default=(), repr=False)


@dataclass(frozen=True, slots=True)
class Turn:
    """One prompt and all that followed from it. `reason` says why a status is not "ok"."""

    id: str
    prompt: str
    text: str
    status: TurnStatus
    reason: str | None
    usage: Usage
    model: str
    calls: tuple[Call, ...] = field(repr=False)
    messages: tuple[Message, ...] = field(repr=False)
    value: Any = field(default=None, repr=False)  # the validated answer if a type was asked for, else the text
    after: tuple[str, ...] = field(default=(), repr=False)  # the ids of the turns that it saw
    replayed: bool = False
    stale: tuple[str, ...] = ()  # what has changed since it was recorded
    children: tuple[tuple[str, "Turn"], ...] = field(default=(), repr=False)  # its sub-agents' keys and turns
    unsourced: tuple[str, ...] = ()  # the answer's numbers that are in nothing that the model was shown
    sourced: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # the others, and where each came from

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> tuple[()]:
            """Give the newer fields of a turn that an earlier release pickled."""
            if name in ("unsourced", "sourced"):
                return ()
            raise AttributeError(f"'Turn' object has no attribute {name!r}")


def every_call(turn: Turn) -> list[Call]:
    """A turn's calls, and its sub-agents' among them in the order that they ran."""
    calls = [*turn.calls, *(call for _, child in turn.children for call in every_call(child))]
    return sorted(calls, key=lambda call: call.started or 0) if turn.children else calls
