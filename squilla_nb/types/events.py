"""What happens in a turn, in the order that it happens."""

import time
from dataclasses import dataclass, field
from typing import Any

from .messages import CallStatus, Display, Turn, Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """The base of all events. `time` is time.monotonic()'s; `parent_id` is the call that started this turn, if any."""

    time: float = field(default_factory=time.monotonic, repr=False, compare=False)
    turn_id: str = field(default="", repr=False, compare=False)
    call_id: str | None = field(default=None, repr=False, compare=False)
    parent_id: str | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class TurnStarted(Event):
    """The first event of every turn. `name` is a sub-agent's key, or says which of a map's items this is."""

    prompt: str
    name: str | None = None


@dataclass(frozen=True, slots=True)
class TurnFinished(Event):
    """The last event of every turn, however it ended."""

    turn: Turn


@dataclass(frozen=True, slots=True)
class Notice(Event):
    """A message for the user. One with `progress`, from 0 to 1, replaces the last one that had any."""

    text: str
    progress: float | None = None


@dataclass(frozen=True, slots=True)
class ModelRequestStarted(Event):
    """An attempt began. `caveat` must be shown with the reply: it marks a scripted or demonstration model."""

    attempt: int
    model: str
    caveat: str | None = None
    purpose: str = "reply"  # or "summary", whose text is not streamed


@dataclass(frozen=True, slots=True)
class TextDelta(Event):
    """More of the reply's text."""

    text: str


@dataclass(frozen=True, slots=True)
class ReasoningDelta(Event):
    """More of the model's reasoning, where its provider shows any."""

    text: str


@dataclass(frozen=True, slots=True)
class CallDelta(Event):
    """More of the JSON arguments of the call at `index` in the reply, as the model writes them.

    It is a preview: the attempt may yet fail, or the call be repaired. Only ToolRequested says what was called.
    """

    index: int
    name: str
    text: str


@dataclass(frozen=True, slots=True)
class TextWithdrawn(Event):
    """Takes back `text`, which is all that this attempt had streamed. The attempt failed, or it was not the answer."""

    text: str


@dataclass(frozen=True, slots=True)
class RenewalStarted(Event):
    """A replay has proved stale. All its text is taken back, and the model answers again from its calls' results."""


@dataclass(frozen=True, slots=True)
class ModelResponseFinished(Event):
    """An attempt ended. Attempts at one request count from 1."""

    attempt: int
    success: bool
    error: str | None = None
    stop_reason: str | None = None
    usage: Usage | None = None
    model: str | None = None  # as the server reports it


@dataclass(frozen=True, slots=True)
class RetryScheduled(Event):
    """A request will be retried: attempt number `attempt` follows in `delay` seconds."""

    attempt: int
    delay: float


@dataclass(frozen=True, slots=True)
class MapProgress(Event):
    """How far a map is. `done` includes the `failed`, and those `reused` from earlier runs.

    `usage` is this run's, and `at_once` falls while the server refuses requests as too many.
    """

    total: int
    done: int
    failed: int
    reused: int
    usage: Usage
    at_once: int
    model: str
    caveat: str | None = None
    earlier_cost: float = 0  # of the reused items
    is_paused: bool = False  # it waits for the server or the user
    paused_seconds: float = 0  # in the pauses that have ended
    is_batch: bool = False  # its answers come all at once, so it has no steady speed


@dataclass(frozen=True, slots=True)
class Steered(Event):
    """Text that the user sent to steer the turn has been added to the conversation."""

    text: str


@dataclass(frozen=True, slots=True)
class ToolRequested(Event):
    """The model made a call. Its ToolResult always follows."""

    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ToolWaiting(Event):
    """A call can't start yet. `reason` is for people to read."""

    name: str
    reason: str


@dataclass(frozen=True, slots=True)
class ToolNotRun(Event):
    """A call ended without starting: it was invalid, denied or skipped."""

    name: str
    status: CallStatus
    result: str


@dataclass(frozen=True, slots=True)
class ToolStarted(Event):
    """A call began to run. Its ToolFinished always follows."""

    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ToolPlaced(Event):
    """A worker of a cluster has taken the call."""

    name: str
    worker: str


@dataclass(frozen=True, slots=True)
class ToolRerouted(Event):
    """A call can't run where it was meant to. If approved, it runs in `place` instead, with these arguments."""

    name: str
    arguments: dict[str, Any]
    place: str


@dataclass(frozen=True, slots=True)
class ToolHeartbeat(Event):
    """A call is still running. `output` is the end of what it has printed, `quiet` seconds ago."""

    name: str
    elapsed: float
    quiet: float
    output: str


@dataclass(frozen=True, slots=True)
class ToolFinished(Event):
    """A call that had started has ended. `printed` is output that `result` leaves out."""

    name: str
    status: CallStatus
    result: str
    printed: str = ""
    displays: tuple[Display, ...] = field(default=(), repr=False)


@dataclass(frozen=True, slots=True)
class ToolResult(Event):
    """What the model will be told about a call. These come in call order, one per call."""

    name: str
    status: CallStatus
    result: str
