"""A cell that is one turn of the conversation."""

import dataclasses
import functools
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
from ..commands import keeping
from ..context.briefing import Briefer
from ..context.instructions import Instructions
from ..context.light import Lightener
from ..context.prompt import FilledPrompt
from ..document.offering import offer_cells
from ..replay.inputs import KernelInputs, last_error, recorded_privacy
from ..replay.measured import Measured, named_in_prompt
from ..replay.notes import with_replay
from ..replay.rerun import Rerun
from ..setup import planning
from ..setup.system_prompt import system_prompt
from ..tools.capture import with_figures
from ..tools.cell_editor import CellEditor
from ..tools.turn_cells import TurnCells
from ..values.fingerprints import fingerprint
from ..values.summaries import Summariser
from ..view.state import Ending
from .cell import AgentCell

_HOW_TO_ASK = 'run this cell once with --fresh, or after "%squilla refresh"'
_ONLY_LOOKED = "This turn could only look. To go ahead, say so in a new agent cell without --plan."
_UNDONE = "This turn was undone, so none of its code ran. To ask again, reword it or use --fresh."


class TurnCell(AgentCell):
    def _prepare(self) -> TurnRun:
        session, arguments, past = self._session, self._arguments, self._past
        self._is_fresh, self._renews = flags.FRESH in arguments.given, False
        self._journal: TurnJournal | None = None
        past.typed, past.can_start_over = self._digest([], session.mask), not self._name
        last = session.runs.last_at(self._place, arguments.text, self._state.document)
        approves_all = self._approval == "all"
        ask = self._view.ask_first if self._attended and not approves_all else None
        self._rerun = Rerun(session, past, last, ask=ask, runs=approves_all)
        self._tools()  # a bad name fails before any question
        try:
            return self._new_run(*self._after_the_last_run())
        except BaseException:
            self._rerun.bring_back()
            raise

    def _after_the_last_run(self) -> tuple[FilledPrompt, Match | None]:
        """Return the prompt and its record. If this is another question than last time, first deal with that run."""
        session, rerun, last = self._session, self._rerun, self._rerun.last
        asked = None
        if last is None or (last.typed == self._past.typed and not self._is_fresh):
            asked = prompt, found = self._question_as_it_stands()
            if last is None or (found and found.record and found.record.id == last.key):
                return prompt, found
        is_renewal = asked is not None and session.store.is_retired(last.key)
        if self._name or not rerun.changed(self._state, may_ask=not is_renewal):
            return asked or self._question_as_it_stands()
        self._state = session.catch_up()
        return self._question_as_it_stands(is_as_typed=True)

    def _question_as_it_stands(self, *, is_as_typed: bool = False) -> tuple[FilledPrompt, Match | None]:
        session, text, last = self._session, self._arguments.text, self._rerun.last
        prompt = session.filled_in(text, self._namespace())
        # A value in the prompt that the turn itself has changed doesn't make it another question.
        if last and last.typed == self._past.typed and prompt.wholes != last.wholes and not is_as_typed:
            names, now = named_in_prompt(text), self._rerun.changes_now(self._state)
            if any(now.state(name) != "new" for name in names & last.changes.names()):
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
        former = self._digest(prompt.former_wholes, self._session.wide_mask)
        return QuestionKey(asked, typed, model, self._place, error, self._notebook(), former, default)

    def _new_run(self, prompt: FilledPrompt, found: Match | None) -> TurnRun:
        session, state = self._session, self._state
        record = found.record if found and not self._is_fresh else None
        if record is None and session.settings.replay != "strict":
            self._settle_on_a_model()
        editor = CellEditor(session.documents, state.run, session.mask, private=self._is_private)
        editor.changes, self._past.wholes = self._changes.cells, prompt.wholes
        offers = self._attended and not self._name
        self._cells = cells = TurnCells(session.shell, session.cell_log, state, editor, self._changes, offers=offers)
        self._notes += Instructions(session.folder).refusals
        spec, briefer = self._turn_spec(), session.briefer(state, prompt, self._last_answer())
        self._listing_tools = {tool.name for tool in spec.tools if tool.policy.lists_files}
        briefer.remark(self._rerun.for_model)
        if session.settings.replay != "off":
            self._inputs = inputs = self._new_inputs(prompt, briefer, record)
            self._decide_what_runs(record, spec.tools) if record else inputs.begin(None)
            self._journal = TurnJournal(
                *(session.store, self._main, self._question(prompt), inputs, self._model, found),
                strict=session.settings.replay == "strict",
                fresh=self._is_fresh,
                in_background=bool(self._name),
            )
            spec = dataclasses.replace(spec, measure_inputs=inputs.measured.around)
        if self._arguments.plans and self._asks_the_model:
            planning.refuse_outside_agent(self._model)
        run = new_turn(
            spec,
            self._conversation,
            briefer.message(),
            answer=self._answer,
            journal=self._journal,
            prompt_for_window=briefer.message,
        )
        editor.turn_id, cells.is_live, cells.told_sources = run.context.id, not record, lambda: briefer.whole_sources
        level = recorded_privacy(record, session.settings.privacy) if record else state.privacy
        run.context.attached |= {TurnCells: cells, Summariser: level}
        return run

    def _last_answer(self) -> set[str]:
        """Return the variable that holds this same question's last answer, which the model would only repeat."""
        last, out = self._rerun.last, self._arguments.out
        if not (out and last and last.entry.turn and last.typed == self._past.typed):
            return set()
        is_unchanged = self._namespace().get(out) is last.entry.turn.value
        return {out} - named_in_prompt(self._arguments.text) if is_unchanged else set()

    def _tools(self) -> list[Tool]:
        choose = self._session.toolbox.that_look if self._arguments.plans else self._session.toolbox.offered
        return choose(self._state, self._namespace(), self._arguments.tools)

    def _turn_spec(self) -> Spec:
        session, state, arguments = self._session, self._state, self._arguments
        system = functools.partial(system_prompt, session.folder, state, plans=arguments.plans)
        named = [*arguments.tools, *(planning.LIGHT_TOOLS if arguments.plans else ())]
        optional, tools = session.toolbox.optional(arguments.text, named), self._tools()
        return dataclasses.replace(
            self._spec(system(), tools, Lightener(system, optional, session.toolbox.light_notes)),
            unlisted=[
                item for item in [session.toolbox.builtin["propose_cell"]] if item not in tools and not arguments.plans
            ],
            optional=optional,
            cell_work=self._cells.around,
            place_cells=self._cells.settle,
            on_kernel=self._on_kernel,
        )

    def _on_kernel(self, call: ActiveCall, work: Callable[[], Any]) -> Callable[[], Any]:
        return self._changes.on_kernel(call, self._cells.on_kernel(call, with_figures(work)))

    def _new_inputs(self, prompt: FilledPrompt, briefer: Briefer, record: Record | None) -> KernelInputs:
        session, given, document = self._session, self._arguments.given, self._state.document
        mask = session.wide_mask
        values = {mask(written): fingerprint(value, mask) for written, value in prompt.others.items()}
        return KernelInputs(
            *(Instructions(session.folder).for_record(record), "AGENTS.md", _HOW_TO_ASK, self._is_private),
            effort=self._effort if flags.EFFORT in given else session.kernel.set_here("effort", document),
            extra_body=session.kernel.set_here("extra_body", document),
            address=address_of(
                self._model_spec, given.get(flags.BASE_URL) or session.models.base_url_for(self._model_spec)
            ),
            session=session,
            cells=self._cells,
            changes=self._changes,
            measured=Measured(self._changes, mask, self._arguments.out),
            briefer=briefer,
            prompt=self._arguments.text,
            values={written: found for written, found in values.items() if found},
            out=self._arguments.out,
            in_background=bool(self._name),
            configured_effort=self._effort,
        )

    def _decide_what_runs(self, record: Record, tools: Sequence[Tool]) -> None:
        """Decide whether a replay runs its code, and measure what it starts from."""
        session, inputs, rerun, last = self._session, self._inputs, self._rerun, self._rerun.last
        self._marks = marks = session.marks(self._state.document)
        self._renews = marks.wants_renewal(record.id) and session.settings.replay == "auto"
        inputs.is_undone = self._entry.undone = marks.stays_undone(record.id)
        if inputs.is_undone:
            rerun.notes.append(_UNDONE)
        elif last and last.key == record.id:
            rerun.unchanged(self._state, record)
        if rerun.is_as_left and last:
            inputs.last_changes, inputs.carried = last.changes, last.differences
        inputs.begin(record)
        rerun.runs_nothing |= inputs.is_undone or (self._renews and bool(inputs.differences_at_start(record)))
        if rerun.runs_nothing:  # reading a file again is harmless, and shows whether it has changed
            reads = (
                []
                if inputs.is_undone
                else [tool.name for tool in tools if tool.policy.only_reads and tool.policy.workspace]
            )
            harmless = {*reads, "propose_cell", *(tool.name for tool in tools if tool.policy.delegates)}
            inputs.skips = {call.id for call in record.every_call if call.name not in harmless}
        elif keeping.calls_in_cells(record, self._state.document):
            rerun.notes.append("Code that now stands in a cell is left to that cell.")

    @property
    def _asks_the_model(self) -> bool:
        return self._journal is None or self._journal.asks_the_model

    def _settle(self, turn: Turn) -> None:
        rerun, past, last, journal = self._rerun, self._past, self._rerun.last, self._journal
        self._entry.record = journal.kept if journal else None
        self._entry.played = journal.record if journal else None
        past.is_complete = turn.status in ("ok", "cut_short")
        if last and journal and journal.record and last.key == past.key and not rerun.runs_nothing:
            self._changes.inherit(last.changes)
            if past.held is None and past.is_complete:  # a replay holds on to what the turn started over from
                past.held, past.replaced = last.held, last.replaced
        super()._settle(turn)
        is_idle = not (self._changes.summary() or self._changes.touched() or self._changes.files.touched)
        if last and rerun.runs_nothing and last.key == past.key:
            last.entry = self._entry
        elif is_idle and not past.is_complete and not rerun.was_kept:
            rerun.bring_back()
        elif self._place:
            self._session.runs.by_place[self._place] = past
        if past.held:
            self._session.runs.push(past)
        if journal and journal.record:
            self._mark_replay(turn, journal, journal.record)

    def _mark_replay(self, turn: Turn, journal: TurnJournal, record: Record) -> None:
        """Note what this replay has shown, or has changed, of the turn's standing."""
        marks, inputs, places = self._marks, self._inputs, [self._place]
        self._past.differences = inputs.lasting(journal.replay.differences)
        if marks.is_undone(record.id) and (not inputs.is_undone or not marks.is_undone_for_good(record.id)):
            marks.add("undone" if inputs.is_undone else "redone", [record.id], places=places)
        has_failed = turn.status == "failed" and all(call.status != "denied" for call in every_call(turn))
        if self._renews and (turn.stale or has_failed):
            self._session.store.retire([record.id])
            self.is_superseded = not self._name
        elif self._renews and turn.replayed:
            self._session.marks(self._state.document, saves=True).add("current", [record.id])

    def _conclude(self, ending: Ending) -> Ending:
        turn, journal, cells, rerun, mask = ending.turn, self._journal, self._cells, self._rerun, self._session.mask
        if (answered := turn.status in ("ok", "cut_short")) and not self.is_superseded:
            self._bind(turn.value)
        if answered or self._name:
            self._entry.bound = self._as_bound(turn)
        notes, proposals = [*map(mask, rerun.notes), *ending.notes, *cells.notes], list(map(mask, cells.proposals))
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
            displays=rerun.last.displays if rerun.is_as_left and rerun.last else None,
        )
        if journal is None:
            return ending
        ending = dataclasses.replace(ending, record=journal.record if turn.replayed else None)
        stored = journal.for_output(self._listing_tools)
        return with_replay(ending, journal.replay, stored, in_journal=journal.in_journal)
