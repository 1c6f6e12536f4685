"""The one wrapper that observes each call of a turn, and gives it its `Effect`."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...engine.interfaces import ActiveCall, Proceed
from ...journal.effect import Effect, FileChange
from ...journal.record import digest
from ...runtime.backlog import Backlog
from ...runtime.context import current_call
from ...runtime.executors.thread import off_loop
from ...runtime.scopes import Scope, Stopped
from ...text import few, paragraphs
from ...types.messages import Result
from ...types.question import Choice, Question
from ..flow.commands import facts_of_command
from ..flow.facts import CodeFacts
from ..flow.paths import PathUse
from ..values import variables
from ..values.pieces import Check, never_stop
from . import outside
from .changes import TurnChanges
from .databases import databases_in
from .files import Aborted, FileWatch
from .interception import Interception
from .locations import IN_MEMORY, for_user, name_of
from .namespace import KernelNamespace
from .variables import until_soon_after

MOST_RECORDED = 1_000  # of the files that a call or a turn read
Gate = Callable[[ActiveCall, CodeFacts], Awaitable[Result | None]]  # gives the result of a call that must not run


def call_digest(name: str, arguments: object) -> str:
    return digest(name, arguments)[:16]


class FilesRead(set[str]):
    """The keys of the files and databases that a call's confined copy says it has read."""


@dataclass
class _Observation:
    facts: CodeFacts
    watch: FileWatch
    runs_code: bool  # the model's, on the kernel's thread
    may_rebind: bool  # variables are compared around it
    before: dict[str, Any] = field(default_factory=dict)
    connections: set[str] = field(default_factory=set)
    effect: Effect = field(default_factory=Effect)


class Observer:
    """Observes one turn's calls. With `goes_without_copies`, an unattended run may change a file that has none."""

    def __init__(self, changes: TurnChanges, *, goes_without_copies: bool) -> None:
        self._changes, self._shell = changes, changes.variables.shell
        self._goes_without_copies = goes_without_copies
        self._running: dict[str, _Observation] = {}
        self.measuring = Backlog()  # of the values that confined code read; they are measured while the model thinks
        self._noting_reads = threading.Lock()
        self.aborted_at: list[str] = []  # the keys of the files at which calls were aborted
        self.gate: Gate | None = None
        self.on_code: Callable[[CodeFacts, bool, Check], None] | None = None  # before code runs; is it scratch work?

    def _facts_of(self, call: ActiveCall) -> CodeFacts | None:
        """Return what a call seems to do, or None if it can touch neither variables nor files."""
        assert call.tool is not None
        policy, namespace = call.tool.policy, KernelNamespace(self._shell)
        if policy.code:
            return namespace.facts(code) if (code := policy.code(call.values)) else None
        if policy.command:
            command = facts_of_command(policy.command(call.values))
            return CodeFacts(paths=command.paths, unknown_programs=command.unknown_programs)
        if policy.workspace and not policy.only_reads:
            return CodeFacts(
                paths=frozenset([PathUse(str(policy.workspace.resolve(call.values["path"])), "overwrites")])
            )
        if policy.run_in in ("process", "cluster") or (own := namespace.facts_of_tool(call.tool.function)) is None:
            return None
        return own if call.tool.concurrency == "mutex" else CodeFacts(reads=own.reads)  # others run beside it

    async def around(self, call: ActiveCall, run: Proceed) -> Result:
        assert call.tool is not None
        if self.measuring and not (call.tool.policy.only_reads or call.tool.policy.delegates):
            await off_loop(self.measuring.wait, call.scope)
        policy, facts = call.tool.policy, self._facts_of(call)
        if facts is None:
            return self._after_other_tool(call, await run())
        self._changes.facts[call.request.id] = facts
        if policy.code and policy.only_reads:
            return await self._around_confined(call, facts, run)
        if self.gate and (instead := await self.gate(call, facts)):
            return instead
        may_rebind = not (policy.command or policy.workspace or policy.scratch(call.values))
        observation = _Observation(facts, self._new_watch(call, facts), policy.code is not None, may_rebind)
        if refusal := await self._refusal_for_lack_of_room(call, observation):
            return refusal
        # A background turn's code is observed on the kernel's thread, where the user's cells can't mix in.
        is_observed_here = not (call.turn.tree.executors.background and policy.run_in == "kernel")
        observation.may_rebind &= not (is_observed_here and call.turn.tree.executors.background)
        self._running[call.request.id] = observation
        try:
            result = await (self._observed(call, observation, run) if is_observed_here else run())
        finally:
            del self._running[call.request.id]
        self._changes.effects[call.request.id] = observation.effect
        self._changes.report_any()
        if aborted := observation.watch.aborted:
            self.aborted_at.append(aborted.key)
            return dataclasses.replace(result, text=paragraphs(str(aborted), result.printed), status="error")
        if result.status == "ok":
            observation.watch.note_that_it_worked()
        return result

    async def _around_confined(self, call: ActiveCall, facts: CodeFacts, run: Proceed) -> Result:
        """Observe code that runs on a copy of the kernel. It can only read, so that is noted afterwards."""
        result, watch = await run(), self._new_watch(call, facts)

        def note_reads() -> None:
            with self._noting_reads:  # or calls that ran side by side would each measure the same file
                watch.names(path for path in facts.paths if path.use in ("reads", "names"))
                for key in sorted(call.attached.get(FilesRead, ())):
                    (watch.read.setdefault if key.startswith(IN_MEMORY) else watch.reads)(key)
                watch.end(call.scope.check)
                watch.measure_reads()

        with contextlib.suppress(Stopped):  # a stopped turn gets no record
            call.scope.check()
            if self.on_code and not call.turn.tree.executors.background:
                check = until_soon_after(call.turn.root.scope)()
                self.measuring.add(functools.partial(self.on_code, facts, True, check))
            await off_loop(note_reads, call.scope)
        files = tuple(map(name_of, list(watch.read)[:MOST_RECORDED]))
        self._changes.effects[call.request.id] = Effect(read=self._variables_read(facts), files_read=files)
        return result

    def _variables_read(self, facts: CodeFacts) -> tuple[str, ...]:
        return tuple(sorted(KernelNamespace(self._shell).variables(facts.reads) & dict(variables(self._shell)).keys()))

    async def _observed(self, call: ActiveCall, observation: _Observation, run: Proceed) -> Result:
        result, facts = Result(""), observation.facts
        observation.before = dict(variables(self._shell)) if observation.may_rebind else {}
        has_work = observation.runs_code or bool(facts.mentions or facts.paths or facts.unknown_programs)
        if has_work:
            await off_loop(lambda: self._begin(call, observation), call.scope)
        if not observation.watch.aborted:
            result = await run()
        for write in result.writes:
            observation.watch.made(str(write.path))
        if has_work or (observation.may_rebind and self._changes.variables.rebound_since(observation.before)):
            await off_loop(lambda: self._end(call, observation), Scope())  # a stopped call has changed things too
        return result

    def on_kernel(self, call: ActiveCall, work: Callable[[], Any]) -> Callable[[], Any]:
        """Wrap a call's work with what must be observed on the kernel's thread."""
        if (observation := self._running.get(call.request.id)) is None:
            return work

        def observed() -> Any:
            with contextlib.suppress(Aborted), self._whole_call(call, observation), self._code(call, observation):
                return work()
            return Result("")

        return observed

    @contextlib.contextmanager
    def _whole_call(self, call: ActiveCall, observation: _Observation) -> Iterator[None]:
        if not call.turn.tree.executors.background:
            yield
            return
        self._changes.variables.drop_user_edits()
        observation.before = dict(variables(self._shell)) if observation.may_rebind else {}
        self._begin(call, observation)
        try:
            yield
        finally:
            self._end(call, observation)

    @contextlib.contextmanager
    def _code(self, call: ActiveCall, observation: _Observation) -> Iterator[None]:
        facts, watch, namespace = observation.facts, observation.watch, self._shell.user_ns
        if watch.aborted:
            raise watch.aborted
        observation.connections = outside.connections_among(facts, namespace)
        try:
            for key in {key for name in observation.connections for key in databases_in(name, namespace[name])}:
                watch.uses_database(key)
            if outside.writes_to_server(facts, namespace):
                watch.reaches_outside(outside.SQL_TO_A_SERVER)
            with Interception(watch, self._shell).on() if observation.runs_code else contextlib.nullcontext():
                yield
        finally:
            watch.end_databases(until_soon_after(call.scope)())

    def _new_watch(self, call: ActiveCall, facts: CodeFacts) -> FileWatch:
        assert call.tool is not None

        def check() -> None:
            if call.scope.is_set and current_call():  # inside the code, a stop must look like any other
                raise KeyboardInterrupt
            call.scope.check()

        key = call_digest(call.request.name, call.request.arguments)
        return FileWatch(self._changes.files, key, facts, check, by_code=call.tool.policy.workspace is None)

    def _begin(self, call: ActiveCall, observation: _Observation) -> None:
        assert call.tool is not None
        policy, facts, watch = call.tool.policy, observation.facts, observation.watch
        is_background = call.turn.tree.executors.background
        if self.on_code and policy.code and not is_background:
            self.on_code(facts, policy.scratch(call.values), call.scope.check)
        if observation.may_rebind:
            self._changes.variables.before(facts, observation.before, call.scope.check)
        with contextlib.suppress(Aborted):
            watch.names(facts.paths)
            for program in facts.unknown_programs if policy.command else ():
                watch.reaches_outside(f"the program {program}")
        if policy.code or (policy.command and not is_background):
            watch.compare_folder()

    def _end(self, call: ActiveCall, observation: _Observation) -> None:
        changes, watch, checks = self._changes, observation.watch, until_soon_after(call.scope)
        writes = watch.end(checks())
        effect = Effect(read=self._variables_read(observation.facts) if observation.runs_code else ())
        if observation.may_rebind:
            effect = changes.variables.after(observation.facts, observation.before, checks, observation.connections)
        with contextlib.suppress(Stopped, KeyboardInterrupt):  # a stopped turn gets no record
            watch.measure_reads()
        changes.writes += writes
        changes.outside += watch.outside
        observation.before = {}
        observation.effect = dataclasses.replace(
            effect,
            files_read=tuple(map(name_of, list(watch.read)[:MOST_RECORDED])),
            files=tuple(FileChange(name_of(item.key), item.before, item.after, item.builds_on) for item in writes),
            outside=tuple(watch.outside),
        )

    def _after_other_tool(self, call: ActiveCall, result: Result) -> Result:
        """Note what a service's tool did: the file that it saved, or that it may have written outside."""
        assert call.tool is not None
        policy, watch = call.tool.policy, self._new_watch(call, CodeFacts())
        for write in result.writes:
            watch.made(str(write.path))
        self._changes.writes += watch.end(never_stop) if result.writes else []
        only_gets = "method" in call.tool.schema.get("properties", ()) and call.values.get("method", "GET") == "GET"
        if policy.replay == "recorded" and policy.reveals_data and not (policy.only_reads or only_gets):
            self._changes.outside.append(f"the call of {call.request.name}")
        self._changes.report_any()
        return result

    async def _refusal_for_lack_of_room(self, call: ActiveCall, observation: _Observation) -> Result | None:
        """Ask before a call changes files of which no copy can be saved. Return its result if it may not."""
        files, turn = self._changes.files, call.turn
        paths = [*observation.facts.paths, *(PathUse(key, "overwrites") for key in self.aborted_at)]
        if not paths or not (keys := await off_loop(lambda: observation.watch.without_room(paths), call.scope)):
            return None
        cause = f"There is no room to save a copy of {few(map(for_user, keys))}, so undo could not bring it back."
        if await agrees(call, _question(cause)) if turn.can_ask else self._goes_without_copies:
            files.needs_no_copy.update(keys)
            return None
        return Result(f"Not run. {cause} Free some space, or raise Squilla.undo_disk_mb.", "denied")


async def agrees(call: ActiveCall, question: Question) -> bool:
    """Put a question about a call to the user, and return whether they say yes."""
    turn = call.turn
    await turn.tree.asking.acquire(call.scope)
    try:
        with turn.activity.held():
            return (await turn.ask(question, call.scope)).is_yes
    finally:
        turn.tree.asking.release()


def _question(cause: str) -> Question:
    choices: Sequence[Choice] = Choice("n", "Don't run it"), Choice("y", "Run it anyway")
    return Question(f"{cause} Go on?", choices, f"{cause} Go on? [y/N] ")
