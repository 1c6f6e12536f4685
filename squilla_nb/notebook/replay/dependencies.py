"""What a turn in a notebook rests on besides its calls' results. docs/matching.md lists the rules."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field

from ...features.number_sources import Source
from ...journal.dependencies import Dependency, Difference
from ...journal.record import Record
from ...journal.staleness import TurnInputs
from ...runtime.backlog import Backlog
from ...runtime.scopes import Scope
from ...text import one_line
from ...types.messages import Turn
from ..compat import staleness as older
from ..context.briefing import Briefer
from ..context.skills import TurnSkills
from ..document.cells import Document
from ..effects.changes import TurnChanges
from ..effects.locations import key_of, name_of
from ..effects.namespace import KernelNamespace
from ..effects.observer import MOST_RECORDED
from ..effects.targets import target_of
from ..effects.variables import until_soon_after
from ..flow.facts import facts_of
from ..history import kept_code
from ..history.state import NotebookState
from ..tools.turn_cells import TurnCells
from ..values import kind_of
from ..values.fingerprints import UNREADABLE
from ..values.pieces import Check
from . import skills
from .cells import CellDependencies
from .fingerprints import InputFingerprints, in_backticks, named_in_prompt
from .numbers import NumberDependencies


def recorded_privacy(record: Record, setting: str) -> str:
    """Return the level that a record was made under. An older one shows only whether that was below samples."""
    if record.notebook:
        return record.notebook.privacy
    return "schema" if record.private and setting == "samples" else setting


def last_error(document: Document) -> str | None:
    """Return a digest of the error that the user's last cell raised."""
    cell = document.last_run
    return cell.run.mark.error if cell and cell.run and cell.run.mark else None


@dataclass
class Excuses:
    """What may differ from a record without making it stale, since the turn's own last run has changed it."""

    variables: Set[str] = frozenset()
    files: Set[str] = frozenset()
    carried: Sequence[Difference] = ()  # what that run found, where it stands in for this one
    everything: bool = False


@dataclass(kw_only=True)
class KernelInputs(TurnInputs):
    state: NotebookState
    cells: TurnCells
    changes: TurnChanges
    fingerprints: InputFingerprints
    measuring: Backlog  # adds to them
    briefer: Briefer
    skills: TurnSkills
    mask: Callable[[str], str]
    prompt: str
    values: dict[str, str]  # by expression, the fingerprints of the prompt's values that did not go in whole
    out: str | None
    in_background: bool
    configured_privacy: str
    configured_effort: str | None  # wherever it was set; records before version 3 hold that
    summaries: Mapping[str, str] = field(default_factory=dict)  # of variables, as an older record's release words them
    built_on_below: Set[str] = frozenset()  # the variables whose values come from this turn or from cells below it
    excuses: Excuses = field(default_factory=Excuses)

    def __post_init__(self) -> None:
        self._document, self._shell = self.state.document, self.changes.variables.shell
        self._cells = CellDependencies(self._document, self.mask)
        self._numbers = NumberDependencies(self.state, self._cells, self.mask)
        self._changed_files: list[Difference] = []

    def measure(self, record: Record | None) -> None:
        """Measure what the turn starts from, on the kernel's thread."""
        if self.fingerprints.takes_all:
            self.fingerprints.take(named_in_prompt(self.prompt) | self._read_above())
        if record is None:
            return
        self.fingerprints.take(record.digests("variable", "variable above").keys() - self._excused(record))
        self._changed_files = [*self._compare_files(record), *older.changed_files(record, self._shell)]

    def _read_above(self) -> frozenset[str]:
        cell = self._document.code_above
        return KernelNamespace(self._shell).facts(cell.source).reads if cell and cell.run else frozenset()

    def _excused(self, record: Record) -> set[str]:
        in_cells = kept_code.names_in_cells(record, self._document)
        if record.rules >= 4 and record.notebook:  # the cells that keep its code stand below it, so they run later
            kept = (in_cells - set(record.notebook.owned)) & record.digests("variable").keys()
            in_cells -= kept - self.built_on_below
        return {*in_cells, *self.excuses.variables, self.out or ""}

    def completed(self, record: Record, sources: Mapping[str, Source | None], scope: Scope) -> Record:
        self.measuring.wait()
        record = self.cells.completed(record)
        assert record.notebook is not None
        above = self._document.code_above
        above = None if above is None or (above.place or above.id) in record.notebook.cells else above
        found = [
            *self._as_sent(record).settings(),
            *self._variables(record, is_above_kept=above is not None, check=until_soon_after(scope)()),
            *(Dependency("value", expression, value) for expression, value in self.values.items()),
            *self._files(),
            *skills.used_by(record, self.skills),
            *(self._cells.of_code_above(above) if above else ()),
            *(() if record.calls or self.in_background else self._cells.of_what_was_shown(self.briefer.told_outputs)),
            *self._numbers.of(sources),
        ]
        return dataclasses.replace(record, dependencies=tuple(found), error=last_error(self._document))

    def _variables(self, record: Record, *, is_above_kept: bool, check: Check) -> Iterator[Dependency]:
        assert record.notebook is not None
        fingerprints, owned = self.fingerprints, set(record.notebook.owned)
        answered = set() if self.in_background else in_backticks(record.rounds[-1].text)
        shown = set() if record.calls or self.in_background else self._shown_and_made_above()
        fingerprints.take(shown, check)
        only_above = self._read_above() - named_in_prompt(self.prompt) - fingerprints.read - answered - shown
        unused = self.changes.variables.names() if self.in_background else fingerprints.made - fingerprints.read
        unused |= owned | (set() if is_above_kept else only_above)
        before = {name: found for name, found in fingerprints.before.items() if name not in unused}
        for name, found in before.items():
            yield Dependency("variable above" if name in only_above else "variable", name, found)
        for name, found in fingerprints.now(answered - before.keys() - owned, check).items():
            yield Dependency("named variable", name, found)

    def _shown_and_made_above(self) -> set[str]:
        """Return the variables that came with the prompt, and that a cell or a turn above it makes."""
        namespace = self._shell.user_ns
        told = {
            name for name in self.briefer.told_variables if kind_of(namespace.get(name)) not in ("function", "type")
        }
        if not told:
            return told
        made = {name for cell in self._document.above if cell.is_users_code for name in facts_of(cell.source).makes}
        entries = (item.entry for item in self.state.placed if item.index < self._document.here)
        return told & made.union(*(entry.variables for entry in entries))

    def _files(self) -> Iterator[Dependency]:
        for key, found in list(self.changes.files.read.items())[:MOST_RECORDED]:
            yield Dependency("file", name_of(key), found)

    def _as_sent(self, record: Record) -> "KernelInputs":
        was_sent = recorded_privacy(record, self.configured_privacy) != "none"
        return self if was_sent else dataclasses.replace(self, instructions="")

    def differences(
        self, record: Record, earlier: Sequence[Turn], own: Sequence[Source], scope: Scope
    ) -> list[Difference]:
        self.measuring.wait()
        excused = self._excused(record)
        if self.excuses.everything:
            return []
        if record.rules < 3:
            found = older.differences(record, self._shell, self._document, self.mask, excused)
            settings = dataclasses.replace(self._as_sent(record), effort=self.configured_effort)
            return [*found, *TurnInputs.differences(settings, record, earlier, own, scope)]
        named = (item for item in record.depends_on("named variable") if item.name not in excused)
        return [
            *self.excuses.carried,
            *self.differences_at_start(record),
            *filter(None, (self.fingerprints.difference_now(item, scope.check) for item in named)),
            *self._other_files_read(record),
            *self._numbers.lost(record, own, lambda name: self._summary_of(name, record, excused)),
        ]

    def differences_at_start(self, record: Record) -> list[Difference]:
        """Return what can be seen to have changed before any of the turn's code has run."""
        if record.rules < 3 or self.excuses.everything:
            return []
        excused, cells = self._excused(record), record.depends_on("code above", "output above", "output", "note above")
        has_cell_above = any(map(self._cells.find, record.depends_on("code above")))
        variables = record.depends_on("variable", "variable above") if has_cell_above else record.depends_on("variable")
        found = [
            *(self.fingerprints.difference_before(item) for item in variables if item.name not in excused),
            *(item for item in self._changed_files if item.name not in self.excuses.files),
            *(self._compare_value(item, record, excused) for item in record.depends_on("value")),
            *map(self._cells.difference, cells),
            *skills.differences(record, self.skills),
            *self._as_sent(record).changed_settings(record),
        ]
        return [item for item in found if item]

    def lasting(self, found: Sequence[Difference]) -> list[Difference]:
        """Return those differences that can't be measured again once the turn's code has run."""
        changed = self.changes.variables.names()
        kinds = ("variable", "variable above", "named variable")
        return [item for item in found if item.kind == "result" or (item.kind in kinds and item.name in changed)]

    def _compare_value(self, then: Dependency, record: Record, excused: Set[str]) -> Difference | None:
        now = self.values.get(then.name, then.digest)
        is_same = now == then.digest or (now == UNREADABLE and record.rules < 4)
        is_told = then.name in record.digests("variable", "variable above")
        if is_same or is_told or not excused.isdisjoint(named_in_prompt(f"`{then.name}`")):
            return None
        return Difference("value", then.name, f"`{one_line(then.name, 60)}` has changed")

    def _compare_files(self, record: Record) -> Iterator[Difference]:
        for then in record.depends_on("file"):
            now = target_of(key_of(then.name), self._shell).fingerprint()
            if now and now != then.digest:
                yield Difference("file", then.name, f"the file {then.name} has changed")
            elif not (now or os.path.isabs(then.name) or os.path.exists(then.name)):
                yield Difference("file", then.name, f"the file {then.name} is gone")

    def _other_files_read(self, record: Record) -> Iterator[Difference]:
        """Yield the files that the replay read in place of the recorded ones, or beside others of their kind."""
        then = record.digests("file")
        if not 0 < len(then) < MOST_RECORDED:
            return
        moved = {os.path.basename(name) for name in then if os.path.isabs(name)}
        written = {change.path for call in record.every_call if call.effect for change in call.effect.files}
        kinds = {os.path.splitext(name)[1] for name in then}
        for key, found in self.changes.files.read.items():
            name = name_of(key)
            is_moved = os.path.basename(name) in moved and found in then.values()
            if name not in then and name not in written and not is_moved and os.path.splitext(name)[1] in kinds:
                yield Difference("file", name, f"it now reads the file {name}")

    def _summary_of(self, name: str, record: Record, excused: Set[str]) -> str | None:
        if name in excused or self.state.privacy != recorded_privacy(record, ""):
            return None
        line = self.briefer.summary_of(name)
        return line and self.summaries.get(name, line)
