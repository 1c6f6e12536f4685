"""Runs the calls of one reply: side by side where they allow it, and with results in call order."""

import asyncio
import contextlib
import functools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from ..runtime.executors.kernel import kernel_thread
from ..runtime.scopes import Stopped, all_ended, interruption, stopping_if_cancelled
from ..runtime.slots import Slots
from ..text import one_line
from ..types import events
from ..types.messages import Call, CallRequest
from ..types.tool import Policy, Tool
from .call import CallRun
from .interfaces import Refused, Rerouted
from .setup import Setup
from .turn_context import TurnContext

_AHEAD = 64  # calls that get a task at once. The rest get theirs as slots come free, so few tasks sit waiting


@dataclass
class _Stage:
    """Calls that may overlap, or one that runs alone. A stage opens when the one before has ended."""

    alone: bool
    calls: list[CallRun] = field(default_factory=list)
    may_write: bool = False
    sees_everything: bool = False

    def takes(self, policy: Policy) -> bool:
        """Whether a call that need not run alone may join."""
        conflicts = (self.may_write and policy.sees_everything) or (self.sees_everything and _may_write(policy))
        return not (self.alone or conflicts)

    def add(self, call: CallRun, policy: Policy) -> None:
        self.calls.append(call)
        self.may_write |= _may_write(policy)
        self.sees_everything |= policy.sees_everything

    @property
    def name(self) -> str:
        """The stage in a few words, for a call that waits for it."""
        others = len(self.calls) - 1
        return one_line(self.calls[0].request.name, 64) + (f" and {others:,} more" if others else "")


def _may_write(policy: Policy) -> bool:
    return not (policy.only_reads or policy.delegates)


def _release(held: list[Slots]) -> None:
    while held:
        held.pop().release()


class Batch:
    """The calls of one reply."""

    def __init__(self, turn: TurnContext, setup: Setup, requests: Sequence[CallRequest], tools: Sequence[Tool]) -> None:
        self._turn, self._gates = turn, setup.call_gates
        self._tools = by_name = {tool.name: tool for tool in (*setup.unlisted, *tools)}
        self._calls = [CallRun(turn, setup, request, position, by_name) for position, request in enumerate(requests)]
        self._reported = 0
        self._global_slots = Slots(turn.config.max_safe_tool_concurrency)
        self._keys: defaultdict[Hashable, Slots] = defaultdict(lambda: Slots(1))
        self._last_with_key: dict[Hashable, str] = {}  # the name of the latest call that asked for each
        self._abandoned: list[CallRun] = []
        limits: dict[str, int] = {}
        for policy in (tool.policy for tool in tools):
            if policy.group and policy.limit:
                limits[policy.group] = min(policy.limit, limits.get(policy.group, policy.limit))
        self._shared = turn.tree.shared
        self._groups = {group: self._shared.group(group, limit) for group, limit in limits.items()}

    async def run(self, refusal: str | None = None) -> list[Call]:
        """Run the calls, and return their records in call order. With a `refusal`, all are skipped for that reason."""
        in_flight = self._turn.tree.in_flight
        for call in self._calls:
            in_flight[call.request.id] = call.scope
            call.emit(events.ToolRequested(call.request.name, call.request.arguments))
        stages = self._plan(refusal)
        self._report()
        for stage in stages:
            await self._run_stage(stage)
        for call in self._calls:
            if call.record is None:  # the stop came before it had a task, or before that task's first step
                call.fail(Stopped(call.scope.reason or interruption()))
            if in_flight.get(call.request.id) is call.scope:  # else the id now names the sub-agent that it started
                del in_flight[call.request.id]
        self._report()
        return [call.record for call in self._calls if call.record]

    def _plan(self, refusal: str | None) -> list[_Stage]:
        stages: list[_Stage] = []
        for call in self._calls:
            try:
                alone = self._runs_alone(call, refusal)
            except (Exception, Stopped) as error:
                call.fail(error)
                continue
            assert call.tool is not None
            if alone or not stages or not stages[-1].takes(call.tool.policy):
                stages.append(_Stage(alone))
            stages[-1].add(call, call.tool.policy)
            if len(stages) > 1:
                call.announce_wait(f"waits for {stages[-2].name}")
        return stages

    def _runs_alone(self, call: CallRun, refusal: str | None) -> bool:
        """Validate a call, and return whether it must run alone. Raises if it may not run at all."""
        self._turn.scope.check()
        if refusal:
            raise Refused("skipped", refusal)
        tool = call.validate()
        return tool.concurrency == "mutex" or (tool.concurrency == "keyed" and call.key is None)

    async def _run_stage(self, stage: _Stage) -> None:
        tasks: set[asyncio.Task[None]] = set()
        with contextlib.suppress(Stopped), stopping_if_cancelled(self._turn.scope):
            for number, call in enumerate(stage.calls, 1):
                self._turn.scope.check()
                tasks.add(task := asyncio.create_task(self._run_call(call, stage.alone)))
                task.add_done_callback(tasks.discard)
                if number >= _AHEAD and number % self._global_slots.count == 0:
                    await asyncio.sleep(0)
                    await self._global_slots.acquire(self._turn.scope)
                    self._global_slots.release()
        await all_ended(tasks, self._turn.scope)

    async def _run_call(self, call: CallRun, alone: bool) -> None:
        held: list[Slots] = []
        try:
            is_rerouted = False
            while call.record is None:
                try:
                    await self._admit(call, alone or is_rerouted, held)
                    for _ in range(self._global_slots.count - 1 if is_rerouted else 0):  # so it runs alone in its stage
                        held.append(await self._take(call, self._global_slots, "waits for the calls beside it"))
                    await call.run()
                except Rerouted as route:
                    _release(held)
                    call.reroute(route)
                    is_rerouted = True
        except asyncio.CancelledError:
            self._turn.scope.stop(interruption())
            call.fail(Stopped(interruption()))
        except (Exception, Stopped) as error:
            call.fail(error)
        finally:
            if call.record and call.record.status == "abandoned":
                self._abandoned.append(call)
            _release(held)
        self._report()

    async def _admit(self, call: CallRun, alone: bool, held: list[Slots]) -> None:
        """Wait for the call's locks, approval and slots. The global slot comes last, so no waiting call holds one."""
        assert call.tool is not None
        call.scope.check()
        if call.key is not None:
            before, self._last_with_key[call.key] = self._last_with_key.get(call.key, ""), call.request.name
            held.append(await self._take(call, self._keys[call.key], f"waits for the {before} with its key"))
        for other in self._abandoned:
            if alone or (call.key is not None and call.key == other.key):
                name = other.request.name
                raise Refused("skipped", f"Not run: the earlier call of {name} was abandoned and may still be running.")
        for gate in self._gates:
            await gate(call)
        if prepare := call.tool.policy.prepare:
            await prepare()
        await call.approvals.ask_if_needed()
        if call.tool.policy.delegates:
            return
        if alone:
            held.append(await self._take_shared(call, self._shared.mutex, "waits for another turn's call"))
        elif call.key is not None:
            held.append(await self._take_shared(call, self._shared.key(call.key), "waits for its key"))
        if group := call.tool.policy.group:
            held.append(await self._take_shared(call, self._groups[group], f"waits for {group}"))
        held.append(await self._take(call, self._global_slots, "waits for a free slot"))

    @staticmethod
    async def _take(call: CallRun, slots: Slots, reason: str) -> Slots:
        await slots.acquire(call.scope, functools.partial(call.announce_wait, reason))
        return slots

    async def _take_shared(self, call: CallRun, slots: Slots, reason: str) -> Slots:
        def hold_up() -> None:  # its holder may be a background turn that waits for the kernel
            call.announce_wait(reason)
            self._turn.tree.executors.held_up.add(call)
            kernel_thread.wake()

        try:
            await slots.acquire(call.scope, hold_up)
        finally:
            self._turn.tree.executors.held_up.discard(call)
        return slots

    def _report(self) -> None:
        while self._reported < len(self._calls) and (record := self._calls[self._reported].record):
            self._calls[self._reported].emit(events.ToolResult(record.name, record.status, record.result))
            self._reported += 1
