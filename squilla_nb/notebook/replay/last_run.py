"""How the things that an earlier run in this kernel changed stand now."""

from collections.abc import Iterable, Iterator, Set
from typing import Literal

from ..document.cells import Document
from ..document.log import CellLog
from ..effects.changes import TurnChanges, net_writes
from ..effects.locations import IN_MEMORY, for_user
from ..effects.restoring import is_in_doubt
from ..effects.targets import target_of
from ..effects.variables import ABSENT, ValueMark
from ..flow.facts import facts_of
from ..flow.graph import Flow, Step
from ..flow.syntax import unconditional
from ..history.runs import PastRuns

# As the run left it; as it found it, or made afresh; or changed further since.
VariableStanding = Literal["left", "new", "further"]


class RunStanding:
    def __init__(self, changes: TurnChanges, document: Document, log: CellLog, runs: PastRuns) -> None:
        self.changes, self._variables = changes, changes.variables
        self.later = log.since(changes.ended)
        self._afresh = Flow(_steps_since(changes.ended, document, runs)).made_afresh()
        self._standings: dict[str, VariableStanding] = {}

    def is_afresh(self, names: Iterable[str]) -> bool:
        """Whether a cell above has since bound any of these names, without using its value."""
        return not self._afresh.isdisjoint(names)

    def of(self, name: str) -> VariableStanding:
        if name not in self._standings:
            self._standings[name] = self._standing(name)
        return self._standings[name]

    def _standing(self, name: str) -> VariableStanding:
        variables = self._variables
        value, left, watched = (
            variables.shell.user_ns.get(name, ABSENT),
            variables.left(name),
            variables.watched.get(name),
        )
        is_same_object = watched is not None and watched.is_changed and id(value) == watched.left.id
        if name in self._afresh and not is_same_object:
            return "new"
        now = ValueMark.of(value)
        if now is None or left is None:
            return "left" if now is left else "new"
        if now.digest is not None and watched and name in variables.names() and now.digest == watched.found.digest:
            return "new"
        if left.digest is None:
            is_left = now.id == left.id and not is_in_doubt(name, left, self.later, variables.shell)
            return "left" if is_left else "further"
        if now.digest == left.digest:
            return "left"
        return "further" if now.sees_all or now.id == left.id else "new"

    def variables_at_risk(self, but: Set[str] = frozenset()) -> list[str]:
        """Return the variables that running the same code would change a second time."""
        built_on = self._variables.built_on() - self._variables.restored - but
        return [name for name in sorted(built_on) if self.of(name) != "new"]

    def files_at_risk(self) -> list[str]:
        """Return the files that the run built on, and that are no longer as it found them."""
        writes = (write for write in net_writes(self.changes.writes).values() if write.builds_on)
        kept = (write for write in writes if not self.is_afresh([write.key.removeprefix(IN_MEMORY)]))
        return [for_user(write.key) for write in kept if self._state(write.key) not in (write.before, None)]

    def is_as_left(self, but: Set[str] = frozenset()) -> bool:
        """Whether all that the run read and changed is as it left it."""
        variables, files = self._variables, self.changes.files
        changed, written = variables.names() | variables.built_on(), net_writes(self.changes.writes)

        def is_as_left(name: str) -> bool:
            if name in changed:
                return self.of(name) == "left"
            now, left = ValueMark.of(variables.shell.user_ns.get(name, ABSENT)), variables.left(name)
            return left is None or (now is not None and now.digest == left.digest)

        only_read = {key: found for key, found in files.read.items() if key not in written}
        return (
            all(map(is_as_left, (variables.read | variables.names()) - but))
            and all(self._state(key) == write.after for key, write in written.items())
            and all(target_of(key, files.shell).fingerprint() == found for key, found in only_read.items())
        )

    def _state(self, key: str) -> str | None:
        return target_of(key, self._variables.shell).state()


def _steps_since(moment: float, document: Document, runs: PastRuns) -> Iterator[Step]:
    """Yield the cells and turns above that have run since then."""
    for cell in document.above:
        if cell.run and cell.run.began > moment and not cell.is_ours:
            source = cell.run.source
            yield Step(cell.id, facts_of(source).reads, facts_of(unconditional(source)).binds)
        if (run := runs.by_place.get(cell.place or "")) and run.changes.ended > moment:
            yield Step(cell.id, frozenset(run.changes.variables.read), frozenset(run.changes.variables.new))
