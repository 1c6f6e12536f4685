"""Decides what a cell that now asks another question does about its last run: start over, or keep it."""

from collections.abc import Callable, Set

from ...text import few
from ...types.question import Answer, Choice, Question
from ..commands import keeping
from ..effects.changes import net_writes
from ..effects.locations import for_user
from ..effects.restoring import UndoReport, restore_and_hold
from ..history import kept_code
from ..history.runs import PastRun
from ..history.state import NotebookState
from ..replay.last_run import RunStanding
from ..session import Session

Ask = Callable[[Question], Answer]


class Rewording:
    """`run` is the new one. `notes` are for the user, and `for_model` goes with the prompt."""

    def __init__(self, session: Session, run: PastRun) -> None:
        self._session, self._run = session, run
        self.notes: list[str] = []
        self.for_model = ""
        self.was_kept = False

    def leave(self, last: PastRun, now: RunStanding, state: NotebookState, ask: Ask | None) -> bool:
        """Start over from the last run, or keep it. Return whether that changed the kernel or the notebook."""
        if last.is_undone or not last.can_start_over:
            return False
        changes, not_its_own = last.changes, _not_its_own(last, now, state)
        did = changes.summary(but=[*not_its_own, *(change.id for change in changes.cells)])
        unseen = [name for name in now.variables_at_risk(not_its_own) if name not in changes.variables.names()]
        outside = [*unseen, *dict.fromkeys(changes.outside)]
        if not did:
            if outside:
                self.for_model = f"The last run used {few(outside)}, and any outside effects of that stay."
                self.notes.append(self.for_model)
            return False
        if ask and _wants_it_kept(ask, did[0].lower() + did[1:]):
            self.notes.append(keeping.keep_above(self._session, state, last.entry))
            self.was_kept = True
            self.for_model = "The user has kept what this cell's last run did, and typed a new request over it."
        else:
            self._start_over(last, now, not_its_own, outside, with_files=ask is not None)
        return True

    def _start_over(
        self, last: PastRun, now: RunStanding, but: Set[str], outside: list[str], *, with_files: bool
    ) -> None:
        report = UndoReport()
        self._run.held = restore_and_hold(last.changes, now.later, report, but, with_files=with_files)
        self._run.replaced = last
        stay = [*outside, *([] if with_files else map(for_user, net_writes(last.changes.writes)))]
        lines = [*report.lines(), *([f"Left as they are: {few(stay)}."] if stay else [])]
        self.notes.append(" ".join(["Started over.", *lines]))
        if report.changed_since or report.lost or stay:
            start = "The user started over, but not all of this cell's last run could be taken back."
            self.for_model = " ".join([start, *lines])

    def bring_back(self) -> None:
        """Return what starting over took back, after a run that failed before it changed anything."""
        run = self._run
        if run.held is None or run.replaced is None:
            return
        run.held.bring_back([], UndoReport())
        run.replaced.changes.variables.restored.clear()
        run.held = run.replaced = None
        self.notes = ["This run changed nothing, so what the last one made is back."]


def _not_its_own(last: PastRun, now: RunStanding, state: NotebookState) -> set[str]:
    """Return the variables that a start over leaves: those made afresh since, those of cells, and the answer."""
    changes, record = last.changes, last.entry.record
    names = {name for name in changes.variables.names() if now.of(name) == "new"}
    names |= kept_code.names_in_cells(record, state.document) if record else set()
    names.update(*(changes.effects[id].variables for id in last.entry.left_to_cells if id in changes.effects))
    return names | {last.out or ""}


def _wants_it_kept(ask: Ask, did: str) -> bool:
    title = f"The last run of this cell {did}."
    choices = [
        Choice("over", "Start over", "Take that back, and then ask"),
        Choice("keep", "Keep it", "Its code becomes a cell above, and this is a follow-up"),
    ]
    answer = ask(Question(title, choices, f"{title} Start over [Enter], or keep it [k]? ", is_list=True))
    return (answer.choice or answer.text.lower()).startswith("k")
