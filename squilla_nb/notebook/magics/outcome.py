"""Remembers what a turn's run has left: for undo, for its cell's next run, and for telling what is out of date."""

from dataclasses import dataclass

from ...journal.turn_journal import TurnJournal
from ...types.messages import Turn, every_call
from ..effects.changes import net_writes
from ..history.kernel_flow import output_of
from ..history.marks import Marks
from ..history.runs import PastRun
from ..history.state import NotebookState
from ..replay.plan import ReplayPlan
from ..session import Session
from .rewording import Rewording


@dataclass
class TurnOutcome:
    """`run` has just ended, and `last` is the one before it in the same cell."""

    session: Session
    state: NotebookState
    run: PastRun
    last: PastRun | None
    plan: ReplayPlan
    left_nothing: bool = False  # it failed before it had changed anything

    @property
    def stand_in(self) -> PastRun | None:
        """The last run of the same record, if this one ran none of its code, so that that one still stands."""
        last, plan = self.last, self.plan
        return last if last and last.key == self.run.key and plan.skipped and plan.skips_all else None

    def remember(self, rewording: Rewording) -> None:
        runs, run, last, stand_in = self.session.runs, self.run, self.last, self.stand_in
        changes, was_played = run.changes, run.entry.played is not None
        if last and last.place == run.place and not stand_in and (last.key == run.key or run.is_renewal):
            changes.variables.inherit(last.changes.variables)
            if run.held is None and changes.is_complete:  # a replay holds on to what the turn started over from
                run.held, run.replaced = last.held, last.replaced
        has_worked = changes.summary(but=rewording.removed_cells) or changes.variables.built_on() or changes.outside
        self.left_nothing = not (has_worked or changes.is_complete or rewording.was_kept)
        if stand_in:
            stand_in.entry, stand_in.source = run.entry, run.source
        elif self.left_nothing:
            rewording.bring_back(self.state)
        elif run.place:
            runs.by_place[run.place] = run
        if run.held or (was_played and not stand_in and not run.entry.undone and net_writes(changes.writes_to_undo())):
            runs.push(run)

    def mark_replay(self, turn: Turn, journal: TurnJournal, marks: Marks, *, is_last: bool) -> bool:
        """Note what a replay has shown of the turn's standing. Return whether the cell must run again to renew it.

        Args:
            is_last: This run was already such a second try.
        """
        assert journal.playback is not None
        session, played, is_undone = self.session, journal.playback, self.plan.reason == "undone"
        id = played.record.id
        if marks.is_undone(id) and not (is_undone and marks.is_undone_for_good(id)):
            marks.add("undone" if is_undone else "redone", [id], places=[self.run.place])
        has_failed = turn.status == "failed" and all(call.status != "denied" for call in every_call(turn))
        could_not_go_on = journal.terms.is_wanted and has_failed and not (journal.renewal or played.is_derived)
        if not (journal.awaits_renewal or could_not_go_on):
            if turn.replayed and not turn.stale and marks.wants_renewal(id):
                session.marks(self.state.document, saves=True).add("current", [id])
            return False
        if self.run.entry.in_background:
            session.store.retire([id])  # this cell has handed out its result, so its next run asks
        elif not is_last:
            session.runs.to_renew[id] = journal.replay.differences
        return id in session.runs.to_renew

    def bind(self, value: object) -> None:
        """Bind --out as part of what the turn changed. Under an older record's rules, undo leaves it."""
        name, record = self.run.out, self.run.entry.record
        if not name:
            return
        if record and record.rules < 4:
            self.session.shell.user_ns[name] = value
        elif self.plan.reason != "undone":
            run = self.stand_in or self.run
            run.changes.variables.bind(name, value, self.last.changes.variables if self.last else None)
            self.run.changes.report_any()

    def note_in_flow(self, turn: Turn) -> set[str]:
        """Tell the graph what the turn read and made. Return the variables that it used."""
        run, flow, changes = self.run, self.session.flow, self.run.changes
        if run.entry.undone:
            flow.undone.setdefault(self.state.run.key, "")
        elif self.stand_in:
            flow.note_redo(self.state.run.key)
        if run.entry.undone or self.left_nothing or self.stand_in:
            return set()
        own = [effect for id, effect in changes.effects.items() if id not in run.entry.left_to_cells]
        of_cells = {name for id, effect in changes.effects.items() for name in effect.variables}
        of_cells.difference_update(*(effect.variables for effect in own))
        makes = (changes.variables.names() - of_cells) | ({run.out} if run.out and run.entry.bound else set())
        reads = changes.variables.read & {name for effect in own for name in effect.read}
        failed = (changes.facts[call.id] for call in turn.calls if call.status == "error" and call.id in changes.facts)
        rests_on = {name for facts in failed for name in facts.reads} - makes - of_cells
        if record := run.entry.record:
            reads |= record.digests("variable", "named variable").keys() - makes - of_cells
            rests_on |= record.digests("variable above").keys() - makes - of_cells
            outputs = record.depends_on("output above", "output", "number in cell", "number in turn")
            rests_on |= {output_of(item.place) for item in outputs if item.place}
        flow.note_turn(self.state.run, reads | rests_on, makes, turn.text)
        return reads
