"""A cell that is one turn of the conversation."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from ...assembly import Spec, address_of, model_name, new_turn
from ...engine.interfaces import ActiveCall
from ...engine.turn import TurnRun
from ...journal.matching import Match, QuestionKey
from ...journal.record import Record, digest
from ...journal.turn_journal import TurnJournal, look_up
from ...types.messages import Turn, every_call
from ...types.tool import Tool
from .. import flags
from ..compat.summaries import summaries_as_in
from ..context.briefing import Briefer
from ..context.instructions import Instructions
from ..context.light import Lightener
from ..context.prompt import FilledPrompt
from ..document.capture import with_figures
from ..document.offering import offer_cells
from ..effects.changes import net_writes
from ..effects.locations import key_of_name
from ..history import kept_code
from ..history.runs import PastRun
from ..replay import hazards
from ..replay.circumstances import ReplayFacts
from ..replay.dependencies import Excuses, KernelInputs, last_error, recorded_privacy
from ..replay.fingerprints import InputFingerprints, named_in_prompt
from ..replay.last_run import RunStanding
from ..replay.notes import with_replay
from ..replay.plan import ReplayPlan, plan_replay
from ..replay.unfinished import UnfinishedWork
from ..setup import planning
from ..setup.system_prompt import system_prompt
from ..tools.cell_editor import CellEditor
from ..tools.scratch.routing import why_not_confined
from ..tools.turn_cells import TurnCells
from ..values.summaries import Summariser
from ..view.state import Ending
from .cell import AgentCell
from .rewording import Rewording

_HOW_TO_ASK = 'run this cell once with --fresh, or after "%squilla refresh"'
_ONLY_LOOKED = "This turn could only look. To go ahead, say so in a new agent cell without --plan."


class TurnCell(AgentCell):
    def _prepare(self) -> TurnRun:
        session, arguments, past = self._session, self._arguments, self._past
        self._is_fresh = flags.FRESH in arguments.given
        self._renews = False
        self._journal: TurnJournal | None = None
        self._unfinished: UnfinishedWork | None = None
        self._plan = ReplayPlan()
        self._rewording = Rewording(session, past)
        self._last = session.runs.last_at(self._place, arguments.text, self._state.document)
        past.typed, past.can_start_over = self._digest([], session.mask), not self._name
        self._tools()  # a bad name fails before any question
        try:
            return self._turn()
        except BaseException:
            self._rewording.bring_back()
            raise

    def _turn(self) -> TurnRun:
        """Find the record, plan what runs, ask the user where the plan says so, and return the run."""
        session = self._session
        prompt, found = self._find_record()
        record = found.record if found and not self._is_fresh else None
        if record is None and session.settings.replay != "strict":
            self._settle_on_a_model()
        self._cells = self._new_cells(is_live=record is None)
        spec, briefer = self._turn_spec(), session.briefer(self._state, prompt, self._last_answer())
        self._inputs = self._new_inputs(prompt, briefer, record)
        if session.settings.replay != "off":
            self._inputs.measure(record)
            self._observer.on_code = self._inputs.fingerprints.before_code
        if record:
            self._plan = self._agreed(self._plan_for(record, spec.tools))
        else:
            self._unfinished = UnfinishedWork(self._changes.files)
            self._observer.gate = self._unfinished.gate
            briefer.remark(self._rewording.for_model or self._unfinished.for_model())
        self._journal = self._new_journal(prompt, found, record)
        if self._arguments.plans and self._asks_the_model:
            planning.refuse_outside_agent(self._model)
        return self._new_run(spec, prompt, briefer, record)

    def _find_record(self) -> tuple[FilledPrompt, Match | None]:
        """Return the prompt and its record. If this is another question than last time, first deal with that run."""
        session, last = self._session, self._last
        if last is None:
            return self._look_up()
        same = self._look_up() if last.typed == self._past.typed and not self._is_fresh else None
        if same and same[1] and same[1].record and same[1].record.id == last.key:
            return same
        is_renewal = same is not None and session.store.is_retired(last.key)
        ask = self._view.ask_first if self._attended and self._approval != "all" and not is_renewal else None
        if self._name or not self._rewording.leave(last, self._standing(last), self._state, ask):
            return same or self._look_up()
        self._state = session.catch_up()
        return self._look_up(is_as_typed=True)

    def _standing(self, last: PastRun) -> RunStanding:
        return RunStanding(last.changes, self._state.document, self._session.cell_log, self._session.runs)

    def _look_up(self, *, is_as_typed: bool = False) -> tuple[FilledPrompt, Match | None]:
        session, text, last = self._session, self._arguments.text, self._last
        prompt = session.filled_in(text, self._namespace())
        # A value in the prompt that the turn itself has changed doesn't make it another question.
        if last and last.typed == self._past.typed and prompt.wholes != last.wholes and not is_as_typed:
            now = self._standing(last)
            if any(now.of(name) != "new" for name in named_in_prompt(text) & last.changes.variables.names()):
                prompt = prompt._replace(wholes=list(last.wholes))
        if session.settings.replay == "off":
            return prompt, None
        taken = [item.entry.turn.id for item in self._state.placed if item.entry.turn and item.is_current]
        question = self._question(prompt)
        return prompt, look_up(
            session.store, self._main, question, self._model, by_order=not self._attended, taken=taken
        )

    def _digest(self, wholes: Sequence[str], mask: Callable[[str], str]) -> str:
        arguments, schema = self._arguments, self._answer and self._answer.schema
        plan = ["plan"] if arguments.plans else []  # without it, a question keeps the digest that it had
        return digest(mask(arguments.text), wholes, schema, sorted(arguments.tools), *plan)

    def _question(self, prompt: FilledPrompt) -> QuestionKey:
        typed, error = self._session.mask(self._arguments.text), last_error(self._state.document)
        model, default = model_name(self._model_spec), self._session.models.default_name()
        asked = self._digest(prompt.wholes, self._session.mask)
        former = self._digest(prompt.former_wholes, self._session.digest_mask)
        return QuestionKey(asked, typed, model, self._place, error, self._notebook(), former, default)

    def _plan_for(self, record: Record, tools: Sequence[Tool]) -> ReplayPlan:
        session, inputs, files = self._session, self._inputs, self._changes.files
        self._name_the_turn(record.id)
        self._marks = session.marks(self._state.document)
        self._renews = self._marks.wants_renewal(record.id) and session.settings.replay == "auto"
        self._entry.undone = self._marks.stays_undone(record.id)
        last = self._last if self._last and self._last.key == record.id else None
        standing = self._standing(last) if last else None
        facts = ReplayFacts(record, self._state, tools, files, session.store, standing, self._attended, self._past.out)
        aborted_at = session.runs.aborted_at.get(record.id, set())
        now = dataclasses.replace(
            facts.circumstances(inputs.differences_at_start(record), aborted_at, is_undone=self._entry.undone),
            approves_all=session.settings.approve == "all",
            may_repeat_outside=flags.RERUN in self._arguments.given,
        )
        files.allowed = facts.allowed() if self._attended or not now.approves_all else None
        plan = plan_replay(now)
        inputs.excuses = Excuses(files=now.own_results, everything=now.is_undone)
        if last and plan.reason == "as left" and now.is_as_left:
            inputs.excuses = Excuses(last.changes.variables.names(), now.own_results, last.differences)
        if self._renews and inputs.differences_at_start(record):
            return plan_replay(dataclasses.replace(now, is_being_renewed=True))
        return plan

    def _agreed(self, plan: ReplayPlan) -> ReplayPlan:
        """Return the plan as the user decides it. Raises ReplayError if it is harmful and nobody can."""
        if plan.action == "fail":
            raise hazards.refusal(plan)
        if plan.action == "ask" and not self._view.ask_first(hazards.question(plan)).is_yes:
            return plan.declined()
        if (allowed := self._changes.files.allowed) is not None:
            allowed.update(key_of_name(hazard.subject) for hazard in plan.hazards if hazard.kind == "unforeseen")
        return plan

    def _new_cells(self, *, is_live: bool) -> TurnCells:
        session = self._session
        editor = CellEditor(session.documents, self._state.run, session.mask, private=self._is_private)
        editor.changes = self._changes.cells
        offers = self._attended and not self._name
        cells = TurnCells(session.shell, session.cell_log, self._state, editor, self._changes, offers=offers)
        cells.is_live = is_live
        return cells

    def _new_journal(self, prompt: FilledPrompt, found: Match | None, record: Record | None) -> TurnJournal | None:
        session, document = self._session, self._state.document
        if session.settings.replay == "off":
            return None
        in_cells = kept_code.calls_in_cells(record, document) if record else set()
        owned = kept_code.names_in_cells(record, document) if record else set()
        if in_cells and not self._plan.skipped:
            self._notes.append("Code that now stands in a cell is left to that cell.")
        return TurnJournal(
            *(session.store, self._main, self._question(prompt), self._inputs, self._model, found),
            strict=session.settings.replay == "strict",
            fresh=self._is_fresh,
            in_background=bool(self._name),
            skipped=in_cells | self._plan.skipped,
            excused={call.id for call in (record.every_call if record else ()) if owned.intersection(call.reads or ())},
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

        def system(window: int | None = None) -> str:
            ours = system_prompt(session.folder, state, window, plans=arguments.plans, confines=self._confines)
            return ours + self._skills.for_model(window)

        named = [*arguments.tools, *(planning.LIGHT_TOOLS if arguments.plans else ())]
        optional = session.toolbox.optional(arguments.text, named).union(self._skills.tools)
        tools = [*self._tools(), *self._skills.tools]
        return dataclasses.replace(
            self._spec(system(), tools, Lightener(system, optional, session.toolbox.light_notes, not arguments.plans)),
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
            briefer=briefer,
            skills=self._skills,
            mask=mask,
            prompt=self._arguments.text,
            values={mask(written): fingerprints.of(value) for written, value in values.items()},
            out=self._arguments.out,
            in_background=bool(self._name),
            configured_privacy=session.settings.privacy,
            configured_effort=self._effort,
            summaries=summaries_as_in(
                record, session.shell, masker, lambda: session.summariser_at(self._state.privacy)
            ),
        )

    @property
    def _asks_the_model(self) -> bool:
        return self._journal is None or self._journal.asks_the_model

    @property
    def _stand_in(self) -> PastRun | None:
        """The last run of the same record, if this one ran none of its code, so that that one still stands."""
        last, plan = self._last, self._plan
        return last if last and last.key == self._past.key and plan.skipped and plan.skips_all else None

    def _settle(self, turn: Turn) -> None:
        session, past, last, journal = self._session, self._past, self._last, self._journal
        changes, record = self._changes, journal.record if journal else None
        self._entry.record = journal.kept if journal else None
        self._entry.played = record
        super()._settle(turn)
        if last and record and last.key == past.key and not self._stand_in:
            changes.variables.inherit(last.changes.variables)
            if past.held is None and changes.is_complete:  # a replay holds on to what the turn started over from
                past.held, past.replaced = last.held, last.replaced
        is_idle = not (changes.summary() or changes.variables.built_on() or changes.outside)
        if self._stand_in:
            self._stand_in.entry = self._entry
        elif is_idle and not changes.is_complete and not self._rewording.was_kept:
            self._rewording.bring_back()
        elif self._place:
            session.runs.by_place[self._place] = past
        if past.held or (
            record and not self._stand_in and not self._entry.undone and net_writes(changes.writes_to_undo())
        ):
            session.runs.push(past)
        for run in self._unfinished.runs if self._unfinished and changes.is_complete else ():
            session.write_log.mark_finished(run)
        if journal and record:
            session.runs.aborted_at[record.id] = set(self._observer.aborted_at)
            self._mark_replay(turn, journal, record)

    def _mark_replay(self, turn: Turn, journal: TurnJournal, record: Record) -> None:
        """Note what this replay has shown, or has changed, of the turn's standing."""
        marks, is_undone = self._marks, self._plan.reason == "undone"
        self._past.differences = self._inputs.lasting(journal.replay.differences)
        if marks.is_undone(record.id) and not (is_undone and marks.is_undone_for_good(record.id)):
            marks.add("undone" if is_undone else "redone", [record.id], places=[self._place])
        has_failed = turn.status == "failed" and all(call.status != "denied" for call in every_call(turn))
        if self._renews and (turn.stale or has_failed):
            self._session.store.retire([record.id])
            self.is_superseded = not self._name
        elif self._renews and turn.replayed:
            self._session.marks(self._state.document, saves=True).add("current", [record.id])

    def _bind_answer(self, value: object) -> None:
        """Bind --out as part of what the turn changed. Under an older record's rules, undo leaves it."""
        name, record = self._arguments.out, self._entry.record
        if not name or self._name:
            return
        if record and record.rules < 4:
            self._session.shell.user_ns[name] = value
        elif self._plan.reason != "undone":
            run = self._stand_in or self._past
            run.changes.variables.bind(name, value, self._last.changes.variables if self._last else None)
            self._changes.report_any()

    def _conclude(self, ending: Ending) -> Ending:
        turn, journal, cells, mask = ending.turn, self._journal, self._cells, self._session.mask
        if (answered := turn.status in ("ok", "cut_short")) and not self.is_superseded:
            self._bind_answer(turn.value)
        if answered or self._name:
            self._entry.bound = self._as_bound(turn)
        own = filter(None, [*self._rewording.notes, hazards.note(self._plan)])
        notes = [*map(mask, own), *ending.notes, *cells.notes]
        proposals = list(map(mask, cells.proposals))
        if self._asks_the_model and not self._name and not self._state.has_link:  # else each Run All would add them
            notes += offer_cells(self._session.shell, proposals)
        notes += [_ONLY_LOOKED] if answered and self._arguments.plans else []
        record, self._entry.left_to_cells = self._entry.record, cells.not_shown
        unplaced = record.notebook.unplaced if record and record.notebook else cells.unplaced
        ending = dataclasses.replace(
            ending,
            notes=notes,
            proposals=proposals,
            unplaced=[dataclasses.replace(cell, source=mask(cell.source)) for cell in unplaced],
            not_shown=cells.not_shown,
            displays=self._stand_in.displays if self._stand_in and self._plan.reason == "as left" else None,
        )
        if journal is None:
            return ending
        ending = dataclasses.replace(ending, record=journal.record if turn.replayed else None)
        stored = journal.for_output(self._listing_tools)
        return with_replay(ending, journal.replay, stored, in_journal=journal.in_journal)
