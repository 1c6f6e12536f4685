"""Decides what running an agent cell again does about its last run. docs/running-again.md has the rules."""

import ast
from collections.abc import Callable, Iterable, Iterator, Set
from typing import Literal

from ...journal.record import Record
from ...tools.files.workspace import fingerprint
from ...types.question import Answer, Choice, Question
from ..commands import keeping
from ..effects.changes import ABSENT, Changes, Mark, few
from ..effects.files import short
from ..effects.restoring import Report, is_in_doubt, restore_all, restore_and_hold
from ..flow import code
from ..history.runs import PastRun
from ..history.state import NotebookState
from ..session import Session

State = Literal["left", "new", "further"]  # as the run left it; as it found it, or afresh; changed further since
Ask = Callable[[Question], Answer]


class ChangesNow:
    """How the things that a run changed stand now."""

    def __init__(self, session: Session, state: NotebookState, changes: Changes) -> None:
        self._session, self._changes = session, changes
        self._later = session.cell_log.since(changes.ended)
        self._afresh = set(self._made_afresh(state))
        self._states: dict[str, State] = {}

    def _made_afresh(self, state: NotebookState) -> Iterator[str]:
        """Yield the names that a cell above has bound since, without using their values."""
        for cell in state.document.above:
            if cell.run and cell.run.began > self._changes.ended and not cell.is_ours:
                statements = code.statements(cell.run.source)
                yield from code.binds(s for s in statements if not isinstance(s, ast.If)) - code.reads(statements)
            run = self._session.runs.by_place.get(cell.place or "")
            if run and run.changes.ended > self._changes.ended:
                yield from run.changes.new.keys() - run.changes.read

    def is_afresh(self, names: Iterable[str]) -> bool:
        return not self._afresh.isdisjoint(names)

    def state(self, name: str) -> State:
        if name not in self._states:
            self._states[name] = self._state(name)
        return self._states[name]

    def _state(self, name: str) -> State:
        changes, shell = self._changes, self._session.shell
        value, left, watched = shell.user_ns.get(name, ABSENT), changes.left(name), changes.watched.get(name)
        is_same_object = watched is not None and watched.is_changed and id(value) == watched.left.id
        if name in self._afresh and not is_same_object:
            return "new"
        now = Mark.of(value)
        if now is None or left is None:
            return "left" if now is left else "new"
        if now.digest is not None and watched and name in changes.names() and now.digest == watched.found.digest:
            return "new"
        if left.digest is None:
            return "left" if now.id == left.id and not is_in_doubt(name, left, self._later, shell) else "further"
        return "left" if now.digest == left.digest else "further" if now.sees_all or now.id == left.id else "new"

    def at_risk(self, but: Set[str] = frozenset()) -> list[str]:
        """Return the variables and files that running the same code would change a second time."""
        names = [name for name in sorted(self._changes.touched() - but) if self.state(name) != "new"]
        writes = self._changes.files.touched.values()
        return names + [short(write.path) for write in writes if fingerprint(write.path) not in (write.before, None)]

    def is_as_left(self, but: Set[str] = frozenset()) -> bool:
        """Whether all that the run read and changed is as it left it."""
        changes, files = self._changes, self._changes.files
        states = {path: state for path, state in files.read.items() if state}
        states |= {write.path: write.after for write in files.touched.values()}

        def is_as_left(name: str) -> bool:
            if name in changes.names() or name in changes.touched():
                return self.state(name) == "left"
            now, left = Mark.of(changes.shell.user_ns.get(name, ABSENT)), changes.left(name)
            return left is None or (now is not None and now.digest == left.digest)

        names = (changes.read | changes.names()) - but
        return all(map(is_as_left, names)) and all(fingerprint(path) == state for path, state in states.items())


class Rerun:
    """One magic's dealings with its last run. With `ask`, the user decides; else `runs` does."""

    def __init__(self, session: Session, run: PastRun, last: PastRun | None, *, ask: Ask | None, runs: bool) -> None:
        self._session, self._run, self.last, self._ask, self._runs = session, run, last, ask, runs
        self.notes: list[str] = []
        self.for_model = ""
        self.runs_nothing = False
        self.is_as_left = False
        self.was_kept = False

    def changes_now(self, state: NotebookState) -> ChangesNow:
        assert self.last is not None
        return ChangesNow(self._session, state, self.last.changes)

    def unchanged(self, state: NotebookState, record: Record) -> None:
        """Decide whether the replay of the same record runs its code."""
        if self.last is None:
            return
        in_cells = keeping.names_in_cells(record, state.document)
        now = self.changes_now(state)
        if not (at_risk := now.at_risk(in_cells)):
            return
        changes, names = self.last.changes, few(at_risk)
        is_sure = bool(changes.files.touched or changes.names().intersection(at_risk))
        did = f"changed {names}" if is_sure else f"used {names}, which may have had outside effects"
        if self.last.is_complete and now.is_as_left(in_cells):
            self.runs_nothing = self.is_as_left = True
            self.notes.append(f"Its code was not run again: it already {did}, and all is as it left it.")
        elif self._ask and _wants_it_run_again(self._ask, did):
            self.notes.append(f"Its code ran a second time on {names}, as you chose.")
        elif not self._ask and self._runs:
            self.notes.append(f"Its code ran a second time on {names}, since all calls are approved.")
        else:
            self.runs_nothing = True
            self.notes.append(f"Its code was not run again, since it already {did}. -y runs it.")

    def changed(self, state: NotebookState, *, may_ask: bool = True) -> bool:
        """Start over from the last run, or keep it. Return whether that changed the kernel or the notebook."""
        last = self.last
        if last is None or last.is_undone or not last.can_start_over:
            return False
        changes, now, record = last.changes, self.changes_now(state), last.entry.record
        not_its_own = {name for name in changes.names() if now.state(name) == "new"}
        not_its_own |= keeping.names_in_cells(record, state.document) if record else set()
        not_its_own |= {
            name for id in last.entry.left_to_cells if id in changes.effects for name in changes.effects[id].changed
        }
        did = changes.summary(but=[*not_its_own, *(change.id for change in changes.cells)])
        outside = [
            name for name in now.at_risk(not_its_own) if name not in {*changes.names(), *changes.files.written()}
        ]
        if not did:
            if outside:
                self._say(f"The last run used {few(outside)}, and any outside effects of that stay.")
            return False
        ask = self._ask if may_ask else None
        if ask and _wants_it_kept(ask, did[0].lower() + did[1:]):
            self.notes.append(keeping.keep_above(self._session, state, last.entry))
            self.was_kept = True
            self.for_model = "The user has kept what this cell's last run did, and typed a new request over it."
            return True
        self._start_over(last, not_its_own, outside, files=ask is not None)
        return True

    def _start_over(self, last: PastRun, but: Set[str], outside: list[str], *, files: bool) -> None:
        changes, report = last.changes, Report()
        later = self._session.cell_log.since(changes.ended)
        self._run.held, self._run.replaced = restore_and_hold(changes, later, report, but, files=files), last
        report.lost = [entry for entry in report.lost if "(if it changed" not in entry]
        stay = [*outside, *([] if files else changes.files.written())]
        lines = [*report.lines(), *([f"Left as they are: {few(stay)}."] if stay else [])]
        self.notes.append(" ".join(["Started over.", *lines]))
        if report.changed_since or report.lost or stay:
            self.for_model = " ".join(
                ["The user started over, but not all of this cell's last run could be taken back.", *lines]
            )

    def _say(self, text: str) -> None:
        self.notes.append(text)
        self.for_model = text

    def bring_back(self) -> bool:
        """Return what starting over took back, after a run that failed before it changed anything."""
        run = self._run
        if run.held is None or run.replaced is None:
            return False
        restore_all(run.held, [], Report())
        run.replaced.changes.restored.clear()
        run.held = run.replaced = None
        self.notes = ["This run changed nothing, so what the last one made is back."]
        return True


def _wants_it_run_again(ask: Ask, did: str) -> bool:
    title = f"This turn already {did}. Run its code again, on top of that?"
    choices = Choice("n", "Only show the answer", "Nothing runs"), Choice("y", "Run it again", "Repeat its changes")
    return ask(Question(title, choices, f"{title} [y/N] ")).is_yes


def _wants_it_kept(ask: Ask, did: str) -> bool:
    title = f"The last run of this cell {did}."
    choices = [
        Choice("over", "Start over", "Take that back, and then ask"),
        Choice("keep", "Keep it", "Its code becomes a cell above, and this is a follow-up"),
    ]
    answer = ask(Question(title, choices, f"{title} Start over [Enter], or keep it [k]? ", is_list=True))
    return (answer.choice or answer.text.lower()).startswith("k")
