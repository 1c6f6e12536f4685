"""One turn in progress: its state, its events and how it ends."""

import asyncio
import contextlib
import dataclasses
import io
import logging
import sys
import uuid
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import _private
from . import events
from .activity import Activity, repeating
from .approval import Approver
from .call import CallRun, CallWrapper
from .config import AgentConfig
from .context import current_call, enter_call, prints_captured
from .control import Latch, Scope, Stop, Stopped, first, interruption, racing
from .conversation import Conversation
from .errors import Cancelled, DeadlineExceeded, SquillaError
from .loop import run_rounds
from .masking import Masker, masked
from .messages import INVENTED_ID, Call, Message, Turn, TurnStatus, Usage
from .model import Model, Reply
from .places import Places
from .places.job import Job
from .places.thread import prompt_switching
from .request import RequestWrapper
from .slots import Slots
from .steps import Step
from .text import encodable, visible
from .tool import Tool

log = logging.getLogger("squilla_nb")
Hook = Callable[[events.Event], object]


@dataclass(frozen=True)
class Setup:
    """All that a turn is given from above. Wrappers are listed from the outside in."""

    model: Model
    system: str
    tools: Sequence[Tool]
    config: AgentConfig
    approver: Approver | None  # None approves everything
    request_wrappers: Sequence[RequestWrapper]
    call_wrappers: Sequence[CallWrapper]
    steps: Sequence[Step]
    call_checks: Sequence[Callable[[CallRun], None]] = ()  # each may raise ToolError, before approval
    call_gates: Sequence[Callable[[CallRun], Awaitable[None]]] = ()  # the same, once the call is next to run
    conclusions: Sequence[Callable[["TurnRun"], Awaitable[None]]] = ()  # after a turn that ended well
    takes_steering: bool = True
    masker: Masker | None = None
    value: Callable[["TurnRun"], Any] = lambda turn: turn.text  # may raise InvalidOutput
    shows_output: bool = False  # whether a view shows what tools print, so that it need not pass through
    on_kernel: Callable[[Callable[[], Any]], Callable[[], Any]] = lambda work: work

    def with_masked_results(self, wrapper: CallWrapper) -> list[CallWrapper]:
        """The call wrappers, and this one where it sees each result masked but not yet cut."""
        place = list(self.call_wrappers).index(masked)
        return [*self.call_wrappers[:place], wrapper, *self.call_wrappers[place:]]


class TurnRun:
    def __init__(
        self,
        conversation: Conversation,
        setup: Setup,
        prompt: Message,
        *,
        hooks: Sequence[Hook] = (),
        cancel: Scope | None = None,
        deadline: float | None = None,
        replaces: str | None = None,
    ) -> None:
        self.id = uuid.uuid4().hex[:12]
        self.conversation, self.setup, self.hooks = conversation, setup, list(hooks)
        self.places = Places()
        self._parent = current_call()
        self.scope = Scope(self._parent.scope if self._parent else None)
        self.activity = Activity()
        self.asking = Slots(1)  # a person gets one question at a time
        self.mask: Callable[[str], str] = setup.masker or str
        self._value: Any = None
        self.done = Latch()
        self.error: BaseException | None = None
        self.result: Turn | None = None

        self.earlier: tuple[Message, ...] = ()
        self.messages = [masked_message(prompt, self.mask)]
        self.in_flight: dict[str, Scope] = {}
        self.usage = Usage()
        self.rounds = 0
        self.may_call = True
        self.ended = False
        self.cut_short: str | None = None
        self.calls: list[Call] = []
        self._call_ids: set[str] = set()
        self.label = setup.model.label
        self.after: tuple[str, ...] = ()
        self._cancel, self._deadline, self._replaces = cancel, deadline, replaces
        self._replay_of: dict[str, Any] = {}
        self._failed_hooks: set[int] = set()

    @property
    def tools(self) -> list[Tool]:
        taken = {tool.name for tool in self.setup.tools}
        return [*self.setup.tools, *(tool for tool in self.conversation.archive.tools if tool.name not in taken)]

    def emit(self, event: events.Event, call_id: str | None = None) -> None:
        stamp = object.__setattr__  # the event is frozen for everyone who sees it
        stamp(event, "turn_id", self.id)
        stamp(event, "call_id", call_id)
        stamp(event, "parent_id", self._parent.id if self._parent else None)
        for hook in self.hooks:
            try:
                hook(event)
            except BaseException:
                if id(hook) not in self._failed_hooks:
                    self._failed_hooks.add(id(hook))
                    log.warning("A hook raised. The turn goes on, and it will not be reported again.", exc_info=True)

    def notice(self, text: str, progress: float | None = None) -> None:
        self.emit(events.Notice(text, progress))

    async def confirm(self, question: str) -> bool | None:
        if not (self.places.serves_kernel and _private.someone_can_type()):
            return None
        return (await self.ask(f"{question} [y/n] ", self.scope)).lower() in ("y", "yes")

    async def ask(self, prompt: str, scope: Scope, preface: str = "") -> str:
        """Read a line from the user, on the kernel thread: elsewhere, input() survives an interrupt."""

        def read() -> str:
            shown = visible(f"{preface}\n") if preface else ""
            if not isinstance(sys.stdout, io.StringIO):  # under %%capture, only the prompt reaches the user
                print(shown, end="", flush=True)
                shown = ""
            try:
                return input(shown + prompt).strip()
            except EOFError:
                return ""

        job = Job(read, scope)
        await self.places.kernel(job)
        return str(job.result())

    def say(self, text: str) -> None:
        self.messages.append(Message("user", self.mask(encodable(text))))

    def steer(self, text: str) -> None:
        self.say(text)
        self.emit(events.Steered(self.messages[-1].text))

    def interrupt(self, reason: str | None = None) -> None:
        """Stop the turn, from any thread."""
        if not self.done.is_set:
            self.scope.stop(interruption(reason))

    def cancel_call(self, call_id: str) -> None:
        """Stop one call, from any thread. The turn goes on."""
        if scope := self.in_flight.get(call_id):
            scope.stop(Stop("The user cancelled this call."))

    def with_unique_ids(self, reply: Reply) -> Reply:
        """Some servers repeat a call's id or leave it out, and others refuse a history in which that shows."""
        calls = []
        for call in reply.calls:
            if not call.id or call.id in self._call_ids:
                call = dataclasses.replace(call, id=f"{'call_' if call.id else INVENTED_ID}{len(self._call_ids)}")
                while call.id in self._call_ids:
                    call = dataclasses.replace(call, id=call.id + "x")
            self._call_ids.add(call.id)
            calls.append(call)
        return dataclasses.replace(reply, calls=tuple(calls))

    def commit(self, reply: Reply, calls: Sequence[Call]) -> None:
        self.rounds += 1
        self.label = reply.model or self.label
        self.calls += calls
        self.messages.append(Message("assistant", reply.text, reply.calls, opaque=reply.opaque))
        self.messages += [
            Message("tool", call.result, (), call.id, call.name, call.status != "ok", call.images) for call in calls
        ]

    def snapshot(self, error: BaseException | None) -> Turn:
        """The turn so far, as it stands if it ends with this error. With no complete reply, it keeps no messages."""
        status: TurnStatus = "cut_short" if self.cut_short else "ok"
        if error is not None:
            status = "cancelled" if isinstance(error, Cancelled | DeadlineExceeded) else "failed"
        reason = str(error) if error else self.cut_short
        messages = tuple(self.messages) if self.rounds else ()
        calls, value = tuple(self.calls), None if error else self._value
        turn = Turn(
            self.id, self.prompt, self.text, status, reason, self.usage, self.label, calls, messages, value, self.after
        )
        return turn if error else dataclasses.replace(turn, **self._replay_of)

    def mark_replayed(self, id: str, stale: Sequence[str]) -> None:
        """The turn takes its record's id, by which later records know it."""
        self._replay_of = {"id": id, "replayed": True, "stale": tuple(stale)}

    @property
    def text(self) -> str:
        return next((message.text for message in reversed(self.messages) if message.role == "assistant"), "")

    @property
    def prompt(self) -> str:
        return self.messages[0].prompt or self.messages[0].text

    async def execute(self, after: "TurnRun | None") -> None:
        """Run the turn to its end. It never raises: the outcome is left in `error` and `result`."""
        enter_call(None)
        waiting: list[str] = []
        try:
            self.emit(events.TurnStarted(self.prompt))
            with self._limits(), prints_captured():
                if after is not None:
                    await first(after.done, self.scope)
                self.scope.check()
                self._join_conversation()
                while self.conversation.steering and self.setup.takes_steering:
                    waiting.append(self.conversation.steering.popleft())
                    self.steer(waiting[-1])
                await self._converse()
        except Stopped as stopped:
            self.error = _error_of(stopped.stop)
        except asyncio.CancelledError:  # the loop is closing
            self.error = _error_of(interruption())
        except BaseException as error:
            self.error = error
        if not self.rounds:
            self.conversation.steering.extendleft(reversed(waiting))
        self._finish(after)

    def _join_conversation(self) -> None:
        conversation = self.conversation
        self.earlier = conversation.messages(before=self._replaces)
        self.after = tuple(turn.id for turn in conversation.live(before=self._replaces))
        self._call_ids = {call.id for turn in conversation.turns if turn.id != self._replaces for call in turn.calls}

    def ensure_ended(self, after: "TurnRun | None") -> None:
        """End a turn whose task was cancelled before its first step."""
        if self.done.is_set:
            return
        self.error = _error_of(interruption())
        self.emit(events.TurnStarted(self.prompt))
        self._finish(after)

    async def _converse(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            with self.activity.held(), racing(self.scope):
                link = await stack.enter_async_context(self.setup.model.connect(self))
            self.label = link.label
            await run_rounds(self, link)
        self._value = self.setup.value(self)
        for conclude in self.setup.conclusions:
            await conclude(self)

    def _limits(self) -> contextlib.ExitStack:
        stack = contextlib.ExitStack()
        stack.enter_context(prompt_switching(self.scope))
        if self._cancel is not None:
            stack.callback(self._cancel.forward_to(self.scope))
        if (timeout := self.setup.config.inactivity_timeout) is not None:
            stack.enter_context(self.activity.watched(timeout, self.scope))
        if (seconds := self._deadline) is not None:
            message = f"The deadline of {seconds:g} s has passed."
            if seconds <= 0:
                self.scope.stop(Stop(message, DeadlineExceeded))
            stack.enter_context(repeating(seconds, lambda: self.scope.stop(Stop(message, DeadlineExceeded))))
        return stack

    def _finish(self, after: "TurnRun | None") -> None:
        self.scope.close()
        if isinstance(self.error, SquillaError):
            self.error.args = (self.mask(str(self.error)),)
        self.result = turn = self.snapshot(self.error)
        if isinstance(self.error, SquillaError):
            self.error.turn = turn
        self.conversation.usage += turn.usage
        if turn.messages:
            self.conversation.add(turn, self._replaces)
        self.conversation.release(self, after if after and not after.done.is_set else None)
        self.emit(events.TurnFinished(turn))
        self.done.set()


def masked_message(message: Message, mask: Callable[[str], str]) -> Message:
    return dataclasses.replace(message, text=mask(message.text), prompt=message.prompt and mask(message.prompt))


def _error_of(stop: Stop) -> SquillaError:
    return stop.error(stop.message)
