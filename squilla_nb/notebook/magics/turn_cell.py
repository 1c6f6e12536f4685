"""A cell that is one turn of the conversation."""

import dataclasses
from collections.abc import Callable
from typing import Any

from ...assembly import Spec, address_of, model_name, new_turn
from ...engine.interfaces import ActiveCall
from ...engine.turn import TurnRun
from ...journal.matching import RecordStore
from ...journal.playback import Playback
from ...journal.record import Record
from ...journal.turn_journal import TurnJournal
from ...types.messages import Turn
from ...types.tool import Tool
from .. import flags
from ..commands import own_cell
from ..compat.summaries import summaries_as_in
from ..context.briefing import Briefer
from ..context.instructions import Instructions
from ..context.light import Lightener
from ..context.prompt import FilledPrompt
from ..document.capture import with_figures
from ..document.offering import offer_cells
from ..history import kept_code, turn_code
from ..replay import hazards, out_of_date, renewed
from ..replay.dependencies import KernelInputs, recorded_privacy
from ..replay.fingerprints import InputFingerprints, named_in_prompt
from ..replay.notes import about_lost_work, about_renewal, with_replay
from ..replay.plan import ReplayPlan
from ..replay.unfinished import UnfinishedWork
from ..setup import planning
from ..setup.system_prompt import system_prompt
from ..tools.cell_editor import CellEditor
from ..tools.scratch.routing import why_not_confined
from ..tools.turn_cells import TurnCells
from ..values.summaries import Summariser
from ..view.state import Ending
from .cell import AgentCell
from .finding import FoundRecord, RecordFinder
from .outcome import TurnOutcome
from .own_code import OwnCode
from .replaying import ReplayDecider, ReplaySetting
from .rewording import Rewording

_HOW_TO_ASK = 'run this cell once with --fresh, or after "%squilla refresh"'
_HOW_TO_RENEW = 'press Refresh, or run this cell after "%squilla refresh"'
_ONLY_LOOKED = "This turn could only look. To go ahead, say so in a new agent cell without --plan."


class TurnCell(AgentCell):
    def _prepare(self) -> TurnRun:
        session, arguments, past = self._session, self._arguments, self._past
        if own_cell.comment_out_undone(session, self._state):
            self._state = session.catch_up()
        self._journal: TurnJournal | None = None
        self._unfinished: UnfinishedWork | None = None
        self._plan = ReplayPlan()
        if old_id := session.runs.follow_paste(self._place, arguments.text, self._state.document):
            session.flow.move(old_id, self._state.run.key)
        self._last = session.runs.by_place.get(self._place or "")
        self._code = OwnCode(session, self._state, arguments)
        if self._code.source.is_undone and arguments.redoes:
            self._code.redo()
        self._rewording = Rewording(session, past, self._last, self._code)
        setting = ReplaySetting(
            is_attended=self._attended,
            runs_shown_code=self._approval != "none",
            names_a_model=bool(self._model_spec),
            settle_on_a_model=self._settle_on_a_model,
            on_renewal=self._on_renewal,
        )
        self._decider = ReplayDecider(session, arguments, past, self._last, self._code, self._rewording, setting)
        past.can_start_over = not self._name
        session.flow.note_no_run(self._state.run)
        self._tools()  # a bad name fails before any question
        try:
            return self._turn()
        except BaseException:
            self._rewording.bring_back(self._state)
            raise

    def _turn(self) -> TurnRun:
        """Find the record, plan what runs, ask the user where the plan says so, and return the run."""
        session = self._session
        found = self._find_record()
        self._state, prompt = found.state, found.prompt
        playback = self._decider.playback_of(self._state, found.record)
        record = playback.record if playback else None
        compared = None if playback is None or playback.is_derived else record
        if (record is None and session.settings.replay != "strict") or self._decider.is_second_try:
            self._settle_on_a_model()
        self._cells = self._new_cells(record)
        self._skills.recall(found.record.digests("skill") if playback and found.record else ())
        spec, briefer = self._turn_spec(), session.briefer(self._state, prompt, self._last_answer())
        self._out_of_date = self._tell_of_out_of_date(briefer)
        self._inputs = self._new_inputs(prompt, briefer, compared)
        if session.settings.replay != "off":
            self._inputs.measure(compared)
            self._observer.on_code = self._inputs.fingerprints.before_code
        if playback:
            self._name_the_turn(playback.record.id)
            plan = self._decider.plan_for(self._state, playback, spec.tools, self._inputs)
            self._plan = self._decider.agreed(playback, plan, self._view.ask_first)
        else:
            self._unfinished = UnfinishedWork(self._changes.files)
            self._observer.gate = self._unfinished.gate
            briefer.remark(self._rewording.for_model or self._unfinished.for_model())
        self._journal = self._new_journal(found, playback)
        if self._arguments.plans and self._asks_the_model:
            planning.refuse_outside_agent(self._model)
        return self._new_run(spec, prompt, briefer, compared)

    def _find_record(self) -> FoundRecord:
        finder = RecordFinder(
            self._session,
            self._arguments,
            self._namespace,
            self._answer.schema if self._answer else None,
            self._model,
            model_name(self._model_spec),
            self._place,
            self._notebook(),
            self._code,
            self._last,
            self._view.ask_first if self._attended else None,
        )
        self._past.typed = finder.typed
        rewording, is_fresh = None if self._name else self._rewording, flags.FRESH in self._arguments.given
        found = finder.find(self._state, rewording, is_fresh=is_fresh, approves_all=self._approval == "all")
        self._past.prompt_digest = self._code.prompt_digest
        return found

    def _on_renewal(self) -> None:
        self._cells.is_live = self._past.is_renewal = True
        self._name_the_turn(self._run.context.id)

    def _tell_of_out_of_date(self, briefer: Briefer) -> set[str]:
        """Tell the model which variables are out of date, and return those that this cell does not itself give."""
        freshness = self._session.flow.freshness(without=self._state.run.key)
        briefer.remark(out_of_date.for_model(freshness) if self._state.privacy != "none" else "")
        return freshness.names()

    def _new_cells(self, record: Record | None) -> TurnCells:
        session = self._session
        editor = CellEditor(session.documents, self._state.run, session.mask, private=self._is_private)
        editor.changes = self._changes.cells
        offers = self._attended and not self._name
        cells = TurnCells(session.shell, session.cell_log, self._state, editor, self._changes, offers=offers)
        cells.is_live, cells.earlier = record is None, record.notebook if record else None
        return cells

    def _new_journal(self, found: FoundRecord, played: Playback | None) -> TurnJournal | None:
        session, document, mode = self._session, self._state.document, self._session.settings.replay
        if mode == "off" and played is None:
            return None
        record = played.record if played and not played.is_derived else None
        in_cells = kept_code.calls_in_cells(record, document) if record else set()
        owned = kept_code.names_in_cells(record, document) if record else set()
        excused = {call.id for call in (record.every_call if record else ()) if owned.intersection(call.reads or ())}
        if record and not self._entry.undone:
            self._notes += filter(None, [about_lost_work(record, document)])
        return TurnJournal(
            RecordStore([]) if mode == "off" else session.store,
            self._main,
            dataclasses.replace(found.question, default_model=session.models.default_name()),
            self._inputs,
            self._model,
            found.match,
            strict=mode == "strict",
            fresh=found.is_fresh,
            in_background=bool(self._name),
            skipped=in_cells | self._plan.skipped,
            excused=excused,
            playback=played,
            terms=self._decider.terms,
            one_off=not self._attended,
        )

    def _new_run(self, spec: Spec, prompt: FilledPrompt, briefer: Briefer, record: Record | None) -> TurnRun:
        message, cells = briefer.message, self._cells
        run = new_turn(
            spec, self._conversation, message(), answer=self._answer, journal=self._journal, prompt_for_window=message
        )
        self._past.wholes = prompt.wholes
        self._listing_tools = {tool.name for tool in spec.tools if tool.policy.lists_files}
        self._notes += Instructions(self._session.folder).refusals
        cells.editor.turn_id, cells.told_sources = run.context.id, lambda: briefer.whole_sources
        level = recorded_privacy(record, self._session.settings.privacy) if record else self._state.privacy
        run.context.attached |= {TurnCells: cells, Summariser: level}
        return run

    def _last_answer(self) -> set[str]:
        """Return the variable that holds this same question's last answer, which the model would only repeat."""
        last, out = self._last, self._arguments.out
        if not (out and last and last.entry.turn and last.typed == self._past.typed):
            return set()
        is_unchanged = self._namespace().get(out) is last.entry.turn.value
        return {out} - named_in_prompt(self._arguments.text) if is_unchanged else set()

    def _tools(self) -> list[Tool]:
        toolbox, state, named = self._session.toolbox, self._state, self._arguments.tools
        if self._arguments.plans:
            return toolbox.that_look(state, self._namespace(), named, runs_code=self._confines)
        return toolbox.offered(state, self._namespace(), named)

    @property
    def _confines(self) -> bool:
        return not why_not_confined(self._session.settings.confine)

    def _turn_spec(self) -> Spec:
        session, state, arguments = self._session, self._state, self._arguments

        def system(window: int | None = None, in_blocks: bool = False) -> str:
            ours = system_prompt(
                session.folder, state, window, plans=arguments.plans, confines=self._confines, in_blocks=in_blocks
            )
            return ours + self._skills.for_model(window)

        named = [*arguments.tools, *(planning.LIGHT_TOOLS if arguments.plans else ())]
        optional = session.toolbox.optional(arguments.text, named).union(self._skills.tools)
        tools = [*self._tools(), *self._skills.tools]
        notes = session.toolbox.light_notes
        names = frozenset(self._namespace())  # a background turn's handle must not keep the values alive
        lightener = Lightener(system, optional, notes, self._model, names, not arguments.plans)
        return dataclasses.replace(
            self._spec(system(), tools, lightener),
            unlisted=[
                item for item in [session.toolbox.builtin["propose_cell"]] if item not in tools and not arguments.plans
            ],
            optional=optional,
            cell_work=self._cells.around,
            place_cells=self._cells.settle,
            on_kernel=self._on_kernel,
        )

    def _on_kernel(self, call: ActiveCall, work: Callable[[], Any]) -> Callable[[], Any]:
        return self._observer.on_kernel(call, self._cells.on_kernel(call, with_figures(work)))

    def _new_inputs(self, prompt: FilledPrompt, briefer: Briefer, record: Record | None) -> KernelInputs:
        session, given, document = self._session, self._arguments.given, self._state.document
        mask = session.digest_mask
        fingerprints = InputFingerprints(self._changes.variables, mask, self._arguments.out, record)
        fingerprints.takes_all |= self._decider.terms.can_continue and bool(
            self._decider.terms.is_wanted or self._decider.terms.binds
        )
        values = {} if session.settings.replay == "off" else prompt.others
        base_url = given.get(flags.BASE_URL) or session.models.base_url_for(self._model_spec)
        masker = session.masker if session.settings.mask_secrets else None
        return KernelInputs(
            *(Instructions(session.folder).for_record(record), "AGENTS.md", _HOW_TO_ASK, self._is_private),
            effort=self._effort if flags.EFFORT in given else session.kernel.set_here("effort", document),
            extra_body=session.kernel.set_here("extra_body", document),
            address=address_of(self._model_spec, base_url),
            why_no_records=self._why_no_records(),
            state=self._state,
            cells=self._cells,
            changes=self._changes,
            fingerprints=fingerprints,
            measuring=self._observer.measuring,
            briefer=briefer,
            skills=self._skills,
            mask=mask,
            prompt=self._arguments.text,
            values={mask(written): fingerprints.of(value) for written, value in values.items()},
            out=self._arguments.out,
            in_background=bool(self._name),
            configured_privacy=session.settings.privacy,
            configured_effort=self._effort,
            built_on_below=session.flow.given_from(self._state.run.key),
            summaries=summaries_as_in(
                record, session.shell, masker, lambda: session.summariser_at(self._state.privacy)
            ),
        )

    @property
    def _asks_the_model(self) -> bool:
        return self._journal is None or self._journal.asks_the_model

    def _settle(self, turn: Turn) -> None:
        journal, past = self._journal, self._past
        self._old_code = self._code.source.code
        if journal and journal.kept and turn.status in ("ok", "cut_short") and self._may_write_code(journal):
            journal.kept = self._code.write(journal.kept, is_new=journal.record is None)
        self._entry.record = journal.kept if journal and self._session.settings.replay != "off" else None
        self._entry.played = journal.record if journal else None
        past.source, past.is_edited = self._state.run.source, self._code.source.is_edited
        super()._settle(turn)
        self._outcome = TurnOutcome(self._session, self._state, past, self._last, self._plan)
        self._outcome.remember(self._rewording)
        for run in self._unfinished.runs if self._unfinished and self._changes.is_complete else ():
            self._session.write_log.mark_finished(run)
        if journal and journal.playback:
            is_renewal = journal.terms.is_wanted or journal.was_renewed
            can_be_mended = bool(journal.replay.failure) and not past.is_edited and self._session.settings.keeps_records
            self._entry.needs_renewal = (is_renewal or can_be_mended) and turn.status not in ("ok", "cut_short")
            self._session.runs.aborted_at[journal.playback.record.id] = set(self._observer.aborted_at)
            self._past.differences = [] if journal.was_renewed else self._inputs.lasting(journal.replay.differences)
            self.is_superseded = self._outcome.mark_replay(
                turn, journal, self._decider.marks, is_last=self._decider.is_second_try
            )

    def _may_write_code(self, journal: TurnJournal) -> bool:
        is_running_later = self._name or self._entry.undone or journal.awaits_renewal
        return self._session.settings.keeps_records and not is_running_later

    def _conclude(self, ending: Ending) -> Ending:
        turn, journal, cells, mask = ending.turn, self._journal, self._cells, self._session.mask
        has_answer = not (journal and journal.record and journal.playback and not journal.playback.has_answer)
        answered = turn.status in ("ok", "cut_short") and has_answer
        if answered and not (self.is_superseded or self._name):
            self._outcome.bind(turn.value)
        if answered or self._name:
            self._entry.bound = self._as_bound(turn)
        self._entry.left_to_cells = cells.not_shown
        used = self._outcome.note_in_flow(turn)
        own = [*self._rewording.notes, hazards.note(self._plan), *self._code.notes]
        own += about_renewal(turn, journal, self._state.document) if journal and not self._entry.undone else []
        own += [out_of_date.note(used & self._out_of_date)] if answered else []
        notes = [*map(mask, filter(None, own)), *ending.notes, *cells.notes]
        proposals = list(map(mask, cells.proposals))
        is_new = journal is None or journal.playback is None
        if is_new and not self._name and not self._state.has_link:  # else each Run All would add them
            notes += offer_cells(self._session.shell, proposals)
        notes += [_ONLY_LOOKED] if answered and self._arguments.plans else []
        record, stand_in = self._entry.record, self._outcome.stand_in
        unplaced = record.notebook.unplaced if record and record.notebook else cells.unplaced
        in_cell = self._code.calls_shown(turn)
        ending = dataclasses.replace(
            ending,
            notes=notes,
            proposals=proposals,
            unplaced=[dataclasses.replace(cell, source=mask(cell.source)) for cell in unplaced],
            not_shown=cells.hidden_in(turn) - in_cell.keys(),
            in_cell=set(in_cell.values()),
            displays=stand_in.displays if stand_in and self._plan.reason == "as left" else None,
        )
        if journal is None:
            return ending
        if journal.was_renewed and answered and journal.playback:
            before = self._old_code or turn_code.lasting_code(journal.playback.record)
            after = self._code.source.code or turn_code.lasting_code(journal.kept or journal.playback.record)
            ending = dataclasses.replace(ending, code_diff=mask(renewed.code_diff(before, after)))
        is_as_recorded = turn.replayed and not journal.replay.is_derived
        ending = dataclasses.replace(
            ending,
            record=journal.record if is_as_recorded else None,
            shows_results=journal.replay.is_derived and not journal.was_renewed,
        )
        stored = journal.for_output(self._listing_tools) if self._session.settings.replay != "off" else None
        return with_replay(ending, journal.replay, stored, _HOW_TO_RENEW, in_journal=journal.in_journal)
