"""Reads, from the kernel, the disk and the journals, all that `plan.py` needs to decide what a replay runs."""

import dataclasses
import functools
import json
import os
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

from ...journal.dependencies import Difference
from ...journal.effect import Effect, FileChange
from ...journal.matching import RecordStore
from ...journal.record import Record, RecordedCall
from ...types.tool import Tool
from ..effects.files import TurnFiles
from ..effects.locations import IN_MEMORY, key_of_name, name_of, named_files, stamp_of
from ..effects.namespace import KernelNamespace
from ..effects.targets import PlainFile, target_of
from ..effects.write_log import Write
from ..flow.facts import facts_of
from ..flow.graph import Step
from ..flow.paths import WRITING
from ..flow.syntax import statements
from ..history import kept_code
from ..history.state import NotebookState
from ..history.turn_code import is_scratch
from .last_run import RunStanding
from .plan import Circumstances, FileState, KnownWrite, PlannedCall, standing_of


@dataclass
class ReplayFacts:
    """`last` is how the record's last run in this kernel stands, if it has had one."""

    record: Record
    state: NotebookState
    tools: Sequence[Tool]
    files: TurnFiles
    store: RecordStore
    last: RunStanding | None
    is_attended: bool
    out: str | None
    is_derived: bool = False  # the record was made from code that may differ from what last ran

    def circumstances(
        self, differences: Sequence[Difference], aborted_at: Set[str], *, is_undone: bool
    ) -> Circumstances:
        """Return them, given what differs from the record, and the files at which its last replay was aborted."""
        record, last = self.record, self.last
        harmless = set() if is_undone else {tool.name for tool in self.tools if _only_reads_a_file(tool)}
        harmless |= {"propose_cell", *(tool.name for tool in self.tools if tool.policy.delegates)}
        calls = [call for call in record.every_call if call.name not in harmless]
        if is_undone:
            return Circumstances([PlannedCall(Step(call.id)) for call in calls], is_undone=True)
        files = {path: self._file_state(path, change) for path, change in self._changes.items()}
        own_results = {path for path, state in files.items() if state.standing in ("left", "built on")}
        inputs = (item for item in differences if item.kind in ("variable", "file", "value"))
        is_same = not self.is_derived and all(item.name in own_results for item in inputs)
        in_cells = {*kept_code.names_in_cells(record, self.state.document), self.out or ""}
        at_risk = last.variables_at_risk(in_cells) if last else []
        may_repeat = at_risk or own_results or any(call.effect and call.effect.outside for call in self._running)
        is_comparable = bool(may_repeat) and not self.is_derived
        return Circumstances(
            [self._planned(call, is_same) for call in calls],
            variables_at_risk=at_risk,
            is_as_left=bool(is_comparable and last and last.changes.is_complete and last.is_as_left(in_cells)),
            files=files | self._files_of_older_record(differences, but=files.keys()),
            unforeseen=self._unforeseen(aborted_at),
            is_attended=self.is_attended,
        )

    def allowed(self) -> set[str] | None:
        """Return the existing files that the replay may change. An older record doesn't say which those were."""
        recorded = (change.path for call in self.record.every_call if call.effect for change in call.effect.files)
        logged = (write.key for write in self._logged if self._is_own(write))
        return {*map(key_of_name, recorded), *logged} if self.record.rules >= 4 and not self.is_derived else None

    @functools.cached_property
    def _running(self) -> list[RecordedCall]:
        """The calls that would run again and whose writes nothing else guards."""
        in_cells = kept_code.calls_in_cells(self.record, self.state.document)
        policies = {tool.name: tool.policy for tool in self.tools}
        return [
            call
            for call in self.record.every_call
            if (policy := policies.get(call.name)) and policy.replay == "run" and call.replay != "never"
            if call.started is not None and call.status in ("ok", "error") and call.id not in in_cells
            if not is_scratch(call)
            if policy.code or (self.last and not policy.workspace)
        ]

    def _code_of(self, call: RecordedCall) -> str:
        return str(json.loads(call.arguments).get("code", "")) if call.name == "run_python" else ""

    def _planned(self, call: RecordedCall, has_same_inputs: bool) -> PlannedCall:
        if call not in self._running:
            return PlannedCall(Step(call.id))
        effect, facts, last = call.effect or Effect(), facts_of(self._code_of(call)), self.last
        is_left = all(last and last.of(name) == "left" for name in (*effect.variables, *effect.unseen))
        was_sent_from_here = any(write.outside and self._is_own(write) for write in self._logged)
        has_its_variables = (
            call.effect is not None
            and has_same_inputs
            and is_left
            and (facts.binds - set(effect.deleted)) <= self.files.shell.user_ns.keys()
            and (was_sent_from_here or not effect.outside)
        )
        return PlannedCall(Step.of(call.id, facts, effect.variables), effect, has_its_variables)

    def _is_own(self, write: Write) -> bool:
        return write.author.turn == self.record.id

    @functools.cached_property
    def _logged(self) -> list[Write]:
        """This notebook's writes on this machine. Unattended, an older record runs as it did in its release."""
        if self.record.rules < 4 and not (self.is_attended or self.last):
            return []
        author = self.files.author
        writes = (
            write
            for write in self.files.log.writes()
            if write.author.notebook == author.notebook or self._is_own(write)
        )
        return [
            write for write in writes if not write.key.startswith(IN_MEMORY) or write.author.kernel == author.kernel
        ]

    @functools.cached_property
    def _changes(self) -> dict[str, FileChange]:
        """What the turn did to each file, from its state before the first call to that after the last."""
        net: dict[str, FileChange] = {}
        for change in (change for call in self._running if call.effect for change in call.effect.files):
            net[change.path] = dataclasses.replace(net.get(change.path, change), after=change.after)
        recorded = {change.path for call in self.record.every_call if call.effect for change in call.effect.files}
        for write in self._logged if self._running else ():
            if write.key and write.by_code and self._is_own(write) and name_of(write.key) not in recorded:
                net.setdefault(name_of(write.key), _as_change(write))
        return {path: change for path, change in net.items() if not self._is_new_database(path)}

    def _is_new_database(self, path: str) -> bool:
        name = path.removeprefix(IN_MEMORY)
        return name != path and (self.last is None or self.last.is_afresh([name]))

    def _file_state(self, path: str, change: FileChange) -> FileState:
        key = key_of_name(path)
        logged = self._logged_by_key.get(key, [])
        known = [KnownWrite(change, is_own=True), *(KnownWrite(item, False) for item in self._later.get(path, ()))]
        known += [KnownWrite(_as_change(write), self._is_own(write)) for write in logged]
        reads_variables = any(call.effect and call.effect.read for call in self._running)
        feeds_back = reads_variables and change.before is not None and key in self._read_above
        now = target_of(key, self.files.shell).state()
        written_here = bool(logged) and not self._was_replaced_above(key)
        standing = standing_of(now, known, feeds_back=feeds_back, written_here=written_here)
        has_changed_it = any(write.is_own and write.change.before != write.change.after for write in known)
        return FileState(standing, has_changed_it and now is not None and (change.builds_on or feeds_back))

    @functools.cached_property
    def _logged_by_key(self) -> dict[str, list[Write]]:
        found: dict[str, list[Write]] = {}
        for write in self._logged:
            found.setdefault(write.key, []).append(write)
        return found

    @functools.cached_property
    def _later(self) -> dict[str, list[FileChange]]:
        """By path, what the records of later turns did to it. A co-author has no other word of that."""
        later = {entry.id: entry for entry in self.store.entries() if entry.changes and entry.time > self.record.time}
        found: dict[str, list[FileChange]] = {}
        for entry in sorted(later.values(), key=lambda entry: entry.time):
            for change in entry.changes:
                found.setdefault(change.path, []).append(change)
        return found

    @functools.cached_property
    def _read_above(self) -> set[str]:
        """The files that the cells and turns above read."""
        namespace, document = KernelNamespace(self.files.shell), self.state.document
        paths = (path for cell in document.above if cell.is_users_code for path in namespace.facts(cell.source).paths)
        found = {key for path in paths if path.use == "reads" for key in named_files(path)}
        records = (item.entry.record for item in self.state.placed if item.index < document.here and item.entry.record)
        effects = (call.effect for record in records for call in record.every_call if call.effect and call.effect.made)
        return found | {key_of_name(name) for effect in effects for name in effect.files_read}

    def _was_replaced_above(self, key: str) -> bool:
        """Whether the file was last written while a cell above ran, and not from its old content."""
        if not isinstance(target_of(key, self.files.shell), PlainFile) or (stamp := stamp_of(key)) is None:
            return False
        for cell in self.state.document.above:
            run = cell.run
            if run and not cell.is_ours and run.began - 0.02 <= stamp[1] / 1e9 <= (run.ended or 0):
                paths = KernelNamespace(self.files.shell).facts(run.source).paths
                uses = {path.use for path in paths if key in named_files(path)}
                return "appends" not in uses and ("reads" not in uses or "overwrites" in uses)
        return False

    def _named_writes(self) -> Iterator[tuple[str, bool]]:
        """Yield each existing file that the code would now change, by its text, and whether it builds on it."""
        code = [statement for call in self._running for statement in statements(self._code_of(call))]
        paths = facts_of(code, KernelNamespace(self.files.shell)).paths
        read = {key for path in paths if path.use in ("reads", "appends") for key in named_files(path)}
        for key in {key for path in paths if path.use in WRITING for key in named_files(path)}:
            if os.path.lexists(key):
                yield key, key in read

    def _unforeseen(self, aborted_at: Set[str]) -> list[str]:
        if (allowed := self.allowed()) is None or not self._running:
            return []
        keys = {key for key, _ in self._named_writes()} | set(filter(os.path.lexists, aborted_at))
        return sorted(map(name_of, keys - allowed))

    def _files_of_older_record(self, differences: Sequence[Difference], but: Set[str]) -> dict[str, FileState]:
        """Return the files that such a record builds on and that have changed. They may hold its own result."""
        changed = {item.name for item in differences if item.kind == "named file"}
        if not (changed and self.is_attended):
            return {}
        names = (name_of(key) for key, builds_on in self._named_writes() if builds_on)
        return {name: FileState("built on", True) for name in names if os.path.basename(name) in changed - but}


def _only_reads_a_file(tool: Tool) -> bool:
    """Whether it is harmless to run again, and shows if its file has changed."""
    return tool.policy.only_reads and tool.policy.workspace is not None


def _as_change(write: Write) -> FileChange:
    return FileChange(name_of(write.key), write.before, write.after, write.builds_on)
