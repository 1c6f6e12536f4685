"""Runs an outside agent's calls, which come one by one while earlier ones are running."""

import asyncio
import functools
from collections.abc import Sequence

from ..runtime.scopes import Stopped, interruption, stopping_if_cancelled
from ..types import events
from ..types.messages import Call, CallRequest
from ..types.model import CallSource, IncomingCall
from ..types.tool import Tool
from .call import CallRun
from .scheduler import Batch
from .setup import Setup
from .turn_context import TurnContext


class OpenBatch(Batch):
    """A batch that takes in more calls while any of its calls runs. They keep the order in which they came."""

    def __init__(self, turn: TurnContext, setup: Setup, tools: Sequence[Tool], source: CallSource) -> None:
        super().__init__(turn, setup, (), tools)
        self._setup, self._source = setup, source
        self._running: set[asyncio.Task[None]] = set()
        self._ordered: dict[asyncio.Task[None], bool] = {}  # the tasks of our tools, and whether each runs alone

    @property
    def requests(self) -> tuple[CallRequest, ...]:
        return tuple(call.request for call in self._calls)

    async def run(self, refusal: str | None = None) -> list[Call]:
        """Run the calls until none is running or waiting, and return their records in call order."""
        while True:
            self._source.changed.clear()
            for incoming in self._source.take():
                self._add(incoming, refusal)
            if not self._running:
                return [call.record for call in self._calls if call.record]
            with stopping_if_cancelled(self._turn.scope):
                await self._source.changed.wait()

    def _add(self, incoming: IncomingCall, refusal: str | None) -> None:
        call = CallRun(self._turn, self._setup, incoming.request, len(self._calls), self._tools)
        self._calls.append(call)
        self._turn.tree.in_flight[call.request.id] = call.scope
        call.emit(events.ToolRequested(call.request.name, call.request.arguments))
        try:
            task = self._watch(call, incoming.stand_in) if incoming.stand_in else self._schedule(call, refusal)
        except (Exception, Stopped) as error:
            call.fail(error)
            self._settle(call, incoming)
        else:
            self._running.add(task)
            task.add_done_callback(functools.partial(self._settle, call, incoming))

    def _watch(self, call: CallRun, stand_in: Tool) -> asyncio.Task[None]:
        """Follow a call that the agent runs itself. It neither waits for our calls nor holds them up."""
        call.tool = stand_in
        return asyncio.create_task(self._run_call(call, alone=False))

    def _schedule(self, call: CallRun, refusal: str | None) -> asyncio.Task[None]:
        """Start a call of one of our tools, which waits for the earlier ones that it may not overlap."""
        alone = self._runs_alone(call, refusal)
        earlier = [task for task, is_alone in self._ordered.items() if (alone or is_alone) and not task.done()]
        if earlier:
            call.announce_wait("waits to run alone" if alone else "waits for an earlier call")

        async def run_in_turn() -> None:
            if earlier:
                await asyncio.wait(earlier)
            await self._run_call(call, alone)

        self._ordered[task := asyncio.create_task(run_in_turn())] = alone
        return task

    def _settle(self, call: CallRun, incoming: IncomingCall, task: asyncio.Task[None] | None = None) -> None:
        self._running -= {task}
        if call.record is None:  # its task was cancelled before the call began
            call.fail(Stopped(call.scope.reason or interruption()))
        assert call.record is not None
        self._turn.tree.in_flight.pop(call.request.id, None)
        self._report()
        incoming.on_ended(call.record)
        self._source.changed.set()
