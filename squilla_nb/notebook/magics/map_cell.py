"""A cell with --each: a turn per item."""

import dataclasses
import itertools
from collections.abc import Sequence

from ...assembly import as_tools, model_name, new_map
from ...engine.run import Run
from ...journal.map_journal import MapJournal
from ...journal.map_record import Asker
from ...journal.matching import QuestionKey, RecordStore
from ...journal.record import MARKER, digest
from ...journal.staleness import TurnInputs
from ...mapping.items import EXPRESSION_OR_CODE, Items
from ...mapping.plan import AT_ONCE, Plan
from ...mapping.results import Results
from ...text import plural
from ...types.messages import Turn
from ...types.tool import Tool
from .. import flags
from ..context.prompt import evaluate, item_renderer
from ..effects.namespace import KernelNamespace
from ..history.map_entries import MapEntry
from ..history.runs import PastRun
from ..replay.last_run import RunStanding
from ..replay.notes import with_replay
from ..values.summaries import Summariser
from ..view.state import Ending
from . import map_answers, map_listing
from .cell import AgentCell

_HOW_TO_ASK = "run this cell once with --fresh"


class MapCell(AgentCell):
    is_map = True

    def _prepare(self) -> Run:
        namespace = self._namespace()
        session, arguments, answer, replay = self._session, self._arguments, self._answer, self._session.settings.replay
        skill = self._skills.called.body if self._skills.called else ""
        spec = self._spec(skill, as_tools(session.toolbox.find(name, namespace) for name in arguments.tools))
        written = arguments.given[flags.EACH]
        items = Items.of(evaluate(written, namespace, f"--each {written}"))
        self._items = items
        render, wholes, former_wholes = item_renderer(arguments.text, namespace, session.mask, session.digest_mask)
        typed = session.mask(arguments.text)
        effort = [spec.effort] if spec.effort else []  # without one, a question keeps the digest that it had
        rest = answer and answer.schema, sorted(arguments.tools), "each", *effort, *filter(None, [skill])
        asked, former = digest(typed, wholes, *rest), digest(session.digest_mask(arguments.text), former_wholes, *rest)
        self._earlier = session.runs.of_maps[asked] = self._runs_that_stand(asked, spec.tools)
        self._done_before = set[tuple[str, int]]().union(*(run.items for run in self._earlier))
        self._items_run = set(self._done_before)
        plan = Plan(
            items,
            render,
            answer,
            TurnInputs(
                "",
                how_to_ask=_HOW_TO_ASK,
                private=self._is_private,
                effort=spec.effort,
                why_no_records=self._why_no_records(),
            ),
            arguments.count(flags.JOBS) or AT_ONCE,
            arguments.count(flags.SAMPLE),
            arguments.budget,
            strict=replay == "strict",
            fresh=flags.FRESH in arguments.given,
            retry=flags.RETRY in arguments.given,
            is_attended=self._attended,
            items_run=self._items_run,
            repeat=arguments.count(flags.REPEAT) or 1,
            batch=flags.BATCH in arguments.given,
            cancels_batch=flags.CANCEL_BATCH in arguments.given,
            is_recorded=replay != "off",
            how_to_cancel="run it once with --cancel-batch",
            tools=tuple(item.name for item in spec.tools),
        )
        store = RecordStore([]) if replay == "off" else session.store
        model, default = model_name(self._model_spec), session.models.default_name()
        question = QuestionKey(
            asked, typed, model, notebook=self._notebook(), former_digest=former, default_model=default
        )
        self._journal = MapJournal(store, question, Asker(digest(written, arguments.out)[:12], self._place))
        self._map = new_map(spec, self._conversation, arguments.text, plan, self._journal)
        self._map.context.attached[Summariser] = self._state.privacy
        self._asks = self._map.asks_the_model
        if self._name:
            self._note_in_flow()
        else:
            session.flow.note_no_run(self._state.run)  # until it has results
        return self._prepare() if self._asks and self._settle_on_a_model() else self._map

    def _note_in_flow(self, answers: str | None = None) -> None:
        """Tell the graph what the map reads and binds, so that Refresh never pairs new rows with old answers."""
        arguments, namespace = self._arguments, KernelNamespace(self._session.shell)
        in_prompt = (found[1].strip() for found in EXPRESSION_OR_CODE.finditer(arguments.text) if found[1])
        reads = {name for code in in_prompt for name in namespace.facts(code).reads} - {"item"}
        reads |= namespace.facts(arguments.given[flags.EACH]).reads | set(arguments.tools) & self._namespace().keys()
        self._session.flow.note_map(self._state.run, reads, arguments.out, answers)

    def _runs_that_stand(self, question: str, tools: Sequence[Tool]) -> list[PastRun]:
        """Return this map's earlier runs whose calls must not run again, as their effects are still there."""

        def stands(run: PastRun) -> bool:
            now = RunStanding(run.changes, self._state.document, self._session.cell_log, self._session.runs)
            names = [*run.changes.variables.read, *self._arguments.tools]
            may_write = any(item.concurrency == "mutex" for item in tools)
            at_risk = now.variables_at_risk() or now.files_at_risk()
            return bool(at_risk) or (may_write and not now.is_afresh(names) and now.is_as_left({run.out or ""}))

        return [run for run in self._session.runs.of_maps.get(question, ()) if not run.is_undone and stands(run)]

    def _settle(self, turn: Turn) -> None:
        super()._settle(turn)
        self._entry.needs_renewal = self._arguments.renews and turn.status not in ("ok", "cut_short")
        self._past.items = self._items_run - self._done_before
        self._earlier += [self._past] if self._past.items else []
        self._session.runs.by_place.pop(self._place or "", None)

    @property
    def _asks_the_model(self) -> bool:
        return self._asks

    def _for_export(self, turn: Turn, answered: int) -> str:
        total, known = len(self._map.results), self._journal.known
        said = f"Asked of each item of `{self._arguments.given[flags.EACH]}`; {answered:,} of {total:,} have an answer."
        calls = sum(
            len(item.turn.every_call) for key in self._map.requests.keys if (item := known.get(key)) and item.turn
        )
        said += f" Not run again here: their {plural(calls, 'call')}." if calls else ""
        return f"{said}\n\n*Model: {turn.model}*"

    def _conclude(self, ending: Ending) -> Ending:
        results, mask, journal = self._map.results, self._session.mask, self._journal
        answers = sum(value is not None for value in results)
        notes = list(ending.notes)
        if answers or results.errors or ending.turn.status != "failed":  # one that could not begin replaces nothing
            notes += self._set_hand_edits_aside()
            if not self._name:
                self._bind(results)
            self._entry.bound, self._entry.said = self._as_bound(ending.turn), self._for_export(ending.turn, answers)
            self._entry.map = self._map_entry(ending.turn, answers)
            if not self._name:
                self._note_in_flow(digest(self._entry.bound))
        elif self._name:
            self._entry.bound = self._as_bound(ending.turn)
        if answers or ending.turn.status != "failed":  # else its error names the cause
            notes += map(mask, map_listing.failure_notes(results, self._items))
        notes += map(mask, map_listing.count_notes(results, len(self._map.tally.tied)))
        if not self._arguments.out:
            notes.append("To get the results, add --out NAME and run this again.")
        elif answers and self._items.library and not self._name:
            notes.append(map_listing.how_to_use(results, self._arguments.out))
        ending = dataclasses.replace(
            ending,
            listing=mask(map_listing.listing(results, self._items.name_of)),
            plain_listing=mask(map_listing.listing(results, str)),
            notes=notes,
        )
        if not journal.store.journals:
            return ending
        return self._with_record(
            with_replay(ending, self._map.replay, None, _HOW_TO_ASK, in_journal=journal.in_journal)
        )

    def _map_entry(self, turn: Turn, answered: int) -> MapEntry:
        results, mask = self._map.results, self._session.mask
        return MapEntry(
            mask(self._arguments.text),
            turn.model,
            answered,
            len(results.errors),
            items=mask(self._arguments.given[flags.EACH]),
            out=None if self._name else self._arguments.out,
            counts=tuple(map(mask, map_listing.count_notes(results, 0))),
            results=results,
        )

    def _set_hand_edits_aside(self) -> list[str]:
        """Before --out replaces results that the user has edited, give those another name. Return a note of it."""
        name, namespace = self._arguments.out, self._session.shell.user_ns
        earlier = namespace.get(name or "")
        if self._name or not isinstance(earlier, Results):
            return []
        edited = [position for position in earlier._edited() if position not in earlier._corrected]
        if not edited:
            return []
        names = (f"{name}_edited{number if number > 1 else ''}" for number in itertools.count(1))
        aside = next(free for free in names if free not in namespace or _is_same(namespace[free], earlier))
        namespace[aside] = earlier
        return [
            f"{name} has the model's answers again. The list with your {plural(len(edited), 'edit')} is in {aside}."
        ]

    def _with_record(self, ending: Ending) -> Ending:
        """Return the ending with the map's record, and a fold that shows all of it."""
        journal = self._journal
        if journal.newer:
            return dataclasses.replace(ending, metadata={**ending.metadata, MARKER: journal.newer})
        if (whole := journal.for_output(self._map.requests.keys)) is None:
            return ending
        record = map_answers.within_limit(whole)
        names = {key: self._session.mask(self._map.requests.name(at)) for at, key in enumerate(self._map.requests.keys)}
        notes = list(ending.notes)
        if record is not whole:
            where = "They are only in the journal" if journal.in_journal else "They could not be saved at all"
            notes.append(f"The results are over {map_answers.MAX_RECORD // 10**6} MB, too many for an output. {where}.")
        return dataclasses.replace(
            ending,
            notes=notes,
            metadata={**ending.metadata, MARKER: record.as_json()},
            all_answers=map_answers.fold(record, names),
        )


def _is_same(value: object, results: Results) -> bool:
    return isinstance(value, Results) and repr(value) == repr(results)
