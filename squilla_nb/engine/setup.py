"""All that plugs into one turn."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..types.events import Event
from ..types.messages import Turn
from ..types.model import Connection, Model
from ..types.tool import Tool
from .approval import Approver
from .interfaces import ActiveCall, CallWrapper, KernelWrapper, RequestWrapper, Router, Step
from .turn_messages import TurnMessages


@dataclass(frozen=True, kw_only=True)
class Setup:
    """Everything that plugs into a turn, in the order of use. Wrappers are listed from the outside in."""

    model: Model
    connection: Connection | None  # set if the model is connected already
    system: str
    tools: Callable[[], Sequence[Tool]]  # asked before each request
    unlisted: Sequence[Tool]  # not offered, but run if called
    answer_schema: Mapping[str, Any] | None
    effort: str | None
    takes_steering: bool
    watchers: Sequence[Callable[[TurnMessages, Event], None]]
    openers: Sequence[Callable[[TurnMessages], None]]  # once the model is connected
    request_wrappers: Sequence[RequestWrapper]
    call_checks: Sequence[Callable[[ActiveCall], None]]  # before validation; each may raise ToolError or Refused
    router: Router | None
    call_gates: Sequence[Callable[[ActiveCall], Awaitable[None]]]  # like checks, once the call is next to run
    approver: Approver | None  # None approves everything
    call_wrappers: Sequence[CallWrapper]
    on_kernel: KernelWrapper | None  # around the work that runs on the kernel thread
    shows_output: bool  # a view shows what tools print, so it need not also reach stdout
    steps: Sequence[Step]  # after each round
    conclusions: Sequence[Callable[[TurnMessages], Awaitable[None]]]  # after the last round, if all went well
    cleanups: Sequence[Callable[[], Awaitable[None]]]  # however the turn ends
    amendments: Sequence[Callable[[Turn], Turn]]  # each adds to the finished turn
