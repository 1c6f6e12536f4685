"""The lifetime of a turn or a map: how it starts, is stopped, and ends."""

import abc
import asyncio
import contextlib

from ..runtime.activity import repeating
from ..runtime.context import enter_call, prints_captured
from ..runtime.executors.switching import fast_thread_switches_after_stop
from ..runtime.scopes import Latch, Scope, Stop, Stopped, first, interruption
from ..types import events
from ..types.errors import Cancelled, DeadlineExceeded, SquillaError
from ..types.messages import Turn, TurnStatus
from .history import Running
from .turn_context import TurnContext

_tasks: set[asyncio.Task[None]] = set()  # a loop holds its tasks weakly


class Run(abc.ABC):
    """Work that a caller starts and waits for. Set `cancel` and `deadline` (in seconds) before it starts."""

    takes_steering = False
    needs_kernel_thread = False  # for a tool that is declared to run there

    def __init__(self, context: TurnContext, prompt: str) -> None:
        self.context, self.scope, self._prompt = context, context.scope, prompt
        self.cancel: Scope | None = None
        self.deadline: float | None = None
        self.done = Latch()
        self.error: BaseException | None = None
        self.result: Turn | None = None

    @abc.abstractmethod
    async def _work(self) -> None: ...

    @abc.abstractmethod
    def snapshot(self, error: BaseException | None) -> Turn:
        """Return what has been done so far, as it stands if the run ends with this error."""

    def interrupt(self, reason: str | None = None) -> None:
        """Stop the run, from any thread."""
        if not self.done.is_set:
            self.scope.stop(interruption(reason))

    def cancel_call(self, call_id: str) -> None:
        """Stop one call, from any thread. The run goes on."""
        if scope := self.context.tree.in_flight.get(call_id):
            scope.stop(Stop("The user cancelled this call."))

    def start(self, after: Running | None) -> None:
        """Run as a task of the running loop, once `after` has ended."""
        task = asyncio.create_task(self.execute(after))
        _tasks.add(task)
        task.add_done_callback(_tasks.discard)
        task.add_done_callback(lambda _: self._ensure_ended(after))

    async def execute(self, after: Running | None = None) -> None:
        """Run to the end. It never raises: the outcome is left in `error` and `result`."""
        enter_call(None)
        try:
            self._begin()
            with self._limits(), prints_captured():
                if after is not None:
                    await first(after.done, self.scope)
                self.scope.check()
                await self._work()
        except Stopped as stopped:
            self.error = _error_of(stopped.stop)
        except asyncio.CancelledError:  # the loop is closing
            self.error = _error_of(interruption())
        except BaseException as error:
            self.error = error
        self._finish(after)

    def _begin(self) -> None:
        if origin := self.context.origin:
            self.context.tree.in_flight[origin.id] = self.scope
        self.context.emit(events.TurnStarted(self._prompt, origin.name if origin else None))

    def _ensure_ended(self, after: Running | None) -> None:
        """End a run whose task was cancelled before its first step."""
        if not self.done.is_set:
            self.error = _error_of(interruption())
            self._begin()
            self._finish(after)

    def _limits(self) -> contextlib.ExitStack:
        """Set up what may stop the run: its cancel token, its inactivity timeout and its deadline."""
        stack = contextlib.ExitStack()
        stack.enter_context(fast_thread_switches_after_stop(self.scope))
        if self.cancel is not None:
            stack.callback(self.cancel.forward_to(self.scope))
        if (timeout := self.context.config.inactivity_timeout) is not None:
            stack.enter_context(self.context.activity.watched(timeout, self.scope))
        if (seconds := self.deadline) is not None:
            message = f"The deadline of {seconds:g} s has passed."
            if seconds <= 0:
                self.scope.stop(Stop(message, DeadlineExceeded))
            stack.enter_context(repeating(seconds, lambda: self.scope.stop(Stop(message, DeadlineExceeded))))
        return stack

    def _finish(self, after: Running | None) -> None:
        context, history = self.context, self.context.history
        self.scope.close()
        if isinstance(self.error, SquillaError):
            self.error.args = (context.mask(str(self.error)),)
        self.result = turn = self.snapshot(self.error)
        if isinstance(self.error, SquillaError):
            self.error.turn = turn
        history.usage += turn.usage
        if context.origin:
            context.origin.parent.usage += turn.usage
            context.tree.in_flight.pop(context.origin.id, None)
        if turn.messages:
            history.turns.append(turn)
        history.release(self, after if after and not after.done.is_set else None)
        context.emit(events.TurnFinished(turn))
        self.done.set()


def status_of(error: BaseException | None, cut_short: str | None) -> tuple[TurnStatus, str | None]:
    """Return the status of a run that ends in this way, and the reason for it."""
    if error is None:
        return "cut_short" if cut_short else "ok", cut_short
    return "cancelled" if isinstance(error, Cancelled | DeadlineExceeded) else "failed", str(error)


def _error_of(stop: Stop) -> SquillaError:
    return stop.error(stop.message)
