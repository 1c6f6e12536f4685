"""Decides what a turn's cell plays, which of those calls run, and when the replay goes on to ask the model."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...journal.playback import Playback
from ...journal.record import Record
from ...journal.renewal import RenewalTerms, can_be_continued
from ...types.question import Answer, Question
from ...types.tool import Tool
from .. import flags
from ..effects.locations import key_of_name
from ..history import kept_code
from ..history.runs import PastRun, key_of
from ..history.state import NotebookState
from ..replay import hazards
from ..replay.circumstances import ReplayFacts
from ..replay.dependencies import Excuses, KernelInputs
from ..replay.last_run import RunStanding
from ..replay.plan import ReplayPlan, plan_replay
from ..replay.playback import of_its_method
from ..session import Session
from ..setup.saved_model import saved_model
from .arguments import MagicArguments
from .own_code import OwnCode
from .rewording import Rewording


@dataclass(frozen=True)
class ReplaySetting:
    """Who is there to approve and to answer, when a cell replays."""

    is_attended: bool
    runs_shown_code: bool  # with no approval
    names_a_model: bool
    settle_on_a_model: Callable[[], bool]  # lets the user choose one, and returns whether they did
    on_renewal: Callable[[], None]


class ReplayDecider:
    """Makes the decisions for one run of a cell. `playback_of` comes first, and sets `marks` and `terms`."""

    def __init__(
        self,
        session: Session,
        arguments: MagicArguments,
        past: PastRun,
        last: PastRun | None,
        code: OwnCode,
        rewording: Rewording,
        setting: ReplaySetting,
    ) -> None:
        self._session = session
        self._arguments = arguments
        self._past = past
        self._last = last
        self._code = code
        self._rewording = rewording
        self._setting = setting
        self.terms = RenewalTerms()
        self.is_second_try = False  # the cell's replay has just proved stale, and it now asks the model

    def playback_of(self, state: NotebookState, record: Record | None) -> Playback | None:
        """Return what the cell plays, or None if it asks the model, and settle when a replay goes on to ask it."""
        session, code, mode = self._session, self._code, self._session.settings.replay
        self.marks = session.marks(state.document)
        self.is_second_try = record is not None and record.id in session.runs.to_renew
        if record is None and mode == "strict" and not code.is_undone:
            return None
        played = code.playback(
            record, key_of(self._past.entry, self._past.place), runs_unasked=self._setting.runs_shown_code
        )
        if played is None:
            return None
        self._past.entry.undone = code.is_undone or self.marks.stays_undone(played.record.id)
        if self._past.entry.undone:
            return played
        if record and self.is_second_try:
            differences = session.runs.to_renew.pop(record.id)
            if not played.is_derived and (state.privacy != "samples" or not can_be_continued(record)):
                played = of_its_method(played, kept_code.calls_in_cells(record, state.document), differences)
        if played.is_derived or self.is_second_try:
            self._rewording.take_back(state)
        self.terms = self._renewal_terms(state, played)
        return played

    def _renewal_terms(self, state: NotebookState, played: Playback) -> RenewalTerms:
        session, mode, out = self._session, self._session.settings.replay, self._arguments.out
        if mode == "strict":
            return RenewalTerms()
        has_model = bool(self._setting.names_a_model or session.models.default or saved_model())
        is_wanted = mode == "refresh" or self._arguments.renews or self.marks.wants_renewal(played.record.id)
        if not played.has_answer:
            is_wanted = has_model = has_model or bool(
                out and self._setting.is_attended and self._setting.settle_on_a_model()
            )
        can_continue = played.is_derived or (can_be_continued(played.record) and state.privacy == "samples")
        return RenewalTerms(
            is_wanted=is_wanted or self.is_second_try,
            binds=None if self._past.entry.in_background else out,
            can_continue=not self._past.entry.in_background and (self.is_second_try or (can_continue and has_model)),
            may_change_code=not self._code.source.is_edited,
            on_start=self._setting.on_renewal,
        )

    def plan_for(
        self, state: NotebookState, played: Playback, tools: Sequence[Tool], inputs: KernelInputs
    ) -> ReplayPlan:
        """Return which of the played calls run, and tell `inputs` which changes make nothing stale."""
        session, files, record = self._session, self._past.changes.files, played.record
        inputs.excuses = Excuses(everything=played.is_derived)
        last = self._last if self._last and (self._last.key == record.id or played.is_derived) else None
        standing = RunStanding(last.changes, state.document, session.cell_log, session.runs) if last else None
        facts = ReplayFacts(
            record,
            state,
            tools,
            files,
            session.store,
            standing,
            self._setting.is_attended,
            self._past.out,
            played.is_derived,
        )
        aborted_at = session.runs.aborted_at.get(record.id, set())
        now = dataclasses.replace(
            facts.circumstances(inputs.differences_at_start(record), aborted_at, is_undone=self._past.entry.undone),
            approves_all=session.settings.approve == "all",
            may_repeat_outside=flags.RERUN in self._arguments.given,
        )
        files.allowed = facts.allowed() if self._setting.is_attended or not now.approves_all else None
        plan = plan_replay(now)
        inputs.excuses = Excuses(files=now.own_results, everything=now.is_undone or played.is_derived)
        if last and plan.reason == "as left" and now.is_as_left:
            inputs.excuses = Excuses(last.changes.variables.names(), now.own_results, last.differences)
            self.terms = dataclasses.replace(self.terms, can_continue=self.is_second_try)
        elif self.terms.is_wanted and not self.terms.can_continue and inputs.differences_at_start(record):
            return plan_replay(dataclasses.replace(now, is_being_renewed=True))
        return plan

    def agreed(self, played: Playback, plan: ReplayPlan, ask: Callable[[Question], Answer]) -> ReplayPlan:
        """Return the plan as the user decides it. Raises ReplayError if it is harmful and nobody can."""
        if plan.action == "fail":
            raise hazards.refusal(plan)
        if plan.action == "ask" and not ask(hazards.question(plan)).is_yes:
            if played.has_answer:  # a model that is asked to renew it would only run that code again
                self.terms = dataclasses.replace(self.terms, is_wanted=False)
            return plan.declined()
        if (allowed := self._past.changes.files.allowed) is not None:
            allowed.update(key_of_name(hazard.subject) for hazard in plan.hazards if hazard.kind == "unforeseen")
        return plan
