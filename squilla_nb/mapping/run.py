"""A map in progress: it reuses the results that stand, has the other items asked, and says how it ended."""

import dataclasses
import functools
from collections.abc import Callable

from ..engine.run import Run, status_of
from ..engine.turn_context import Origin, TurnContext
from ..journal.map_journal import MapJournal
from ..journal.map_record import Item
from ..journal.recording import Recorder
from ..journal.replaying import Replay, Replayer
from ..journal.staleness import stale_error
from ..journal.turn_journal import refusal
from ..runtime.scopes import first
from ..text import plural
from ..types import events
from ..types.cost import dollars, priced
from ..types.errors import InvalidOutput, ModelError, ReplayError, UsageError
from ..types.messages import Message, Turn, Usage
from ..types.model import Connection, Model
from . import reuse
from .direct import DirectAsker
from .pauses import Pauses
from .plan import Plan
from .projection import sample_note
from .provenance import Provenance, facts_of
from .rate_limit import RateLimiter
from .requests import Requests
from .results import Results
from .rows import Rows, template_of
from .shared_start import SharedStart
from .spending import agrees
from .state import MapState
from .tally import Tally


class MapRun(Run):
    """A map in progress. `new_item` makes the turn for one item, and `preamble` is its system prompt and tools."""

    def __init__(
        self,
        context: TurnContext,
        prompt: str,
        plan: Plan,
        journal: MapJournal,
        model: Model,
        preamble: str,
        new_item: Callable[["MapRun", Message, Origin, Recorder | Replayer, Connection | None], Run],
        digest_mask: Callable[[str], str],
    ) -> None:
        super().__init__(context, context.mask(prompt))
        self._plan, self._journal, self._model = plan, journal, model
        self._cut_short: str | None = None
        self._pauses = Pauses(self._report)

        rendered = plan.items.rendered(plan.render)
        messages = [item.message for item in rendered]
        self._template = context.mask(template_of(rendered) or prompt)
        self.limiter = RateLimiter(plan.concurrency, self._pauses)
        self.shared_start = SharedStart(preamble, messages, context.mask)
        row_keys = reuse.keys_of(messages, context.mask, digest_mask, plan, journal)
        self.requests = requests = Requests(messages, row_keys, plan, preamble)
        journal.choose_version(requests.keys, fresh=plan.fresh)

        fields = plan.answer.fields if plan.answer else ["value"]
        self.results = Results(len(messages), fields, plan.items.library, plan.items.index)
        self.results._rows = Rows.of(rendered, context.mask)
        self.tally = Tally(self.results, plan.repeat, plan.answer.schema if plan.answer else None, model.label)
        self._state = MapState(
            *(context, plan, journal, model, requests, self.tally, self.shared_start, self._pauses),
            new_turn=functools.partial(new_item, self),
            report=self._report,
        )
        self._direct = DirectAsker(self._state)

        earlier = reuse.earlier_results(requests.keys[: requests.wanted], plan, journal)
        self._reused = {number: item for number, item in earlier.items() if self._reuse(number, item)}
        self._rows_reused = self.tally.done
        self._earlier_cost = sum(item.usage.cost or 0 for item in self._reused.values())
        self._to_ask = self._state.unasked()
        self._has_jobs = bool(journal.jobs_for(requests.keys[number] for number in self._to_ask))
        if (plan.batch or self._has_jobs) and self.asks_the_model and model.batch_service is None:
            cause = "This map has a batch to collect, but " if self._has_jobs else ""
            raise UsageError(
                f"{cause}{model.label} has no batch service. The providers anthropic, openai and gemini have one. "
                "Nothing was sent."
            )

        with_calls = {number: item for number, item in self._reused.items() if item.turn}
        self._to_replay = {at: item for at, item in with_calls.items() if (item.key, item.time) not in plan.items_run}
        self._not_repeated = len(with_calls) - len(self._to_replay)
        records = [item.turn for item in self._to_replay.values() if item.turn]
        self.replay = Replay(records, journal.store, plan.inputs.private, plan.inputs.how_to_ask)

    @property
    def asks_the_model(self) -> bool:
        return self._has_work() and not self._plan.strict

    def _has_work(self) -> bool:
        return self._has_jobs or (
            bool(self._to_ask) and self._state.is_within_budget() and not self._plan.cancels_batch
        )

    def snapshot(self, error: BaseException | None) -> Turn:
        plan = self._plan
        self.results._provenance = Provenance(
            self._template,
            plan.inputs.instructions,
            plan.answer.schema if plan.answer else None,
            plan.tools,
            plan.inputs.effort,
            plan.repeat,
            self._journal.caveat,
            ties=len(self.tally.tied),
            **facts_of(list(self.tally.items.values()), self._journal.setups),
        )
        return Turn(
            *(self.context.id, self._prompt, "", *status_of(error, self._cut_short)),
            usage=self.context.usage,
            model=self.tally.label,
            calls=(),
            messages=(),
            value=self.results,
            replayed=error is None and 0 < len(self._reused) == len(self.tally.items),
            stale=() if error else tuple(self.replay.changes),
        )

    def _reuse(self, number: int, item: Item) -> bool:
        """Give a request its earlier result, and return whether that still fits the answer's type."""
        answer = self._plan.answer
        try:
            value = None if item.failure else answer.parse(item.text) if answer else item.text
        except InvalidOutput:  # a validator has changed
            return False
        self.tally.add(number, item, value)
        return True

    def _report(self) -> None:
        counts = self.requests.rows_wanted, self.tally.done, self.tally.failed, self._rows_reused
        progress = events.MapProgress(
            *counts,
            self.context.usage,
            self.limiter.at_once,
            self.tally.label,
            self._journal.caveat,
            earlier_cost=self._earlier_cost,
            is_paused=self._pauses.is_paused,
            paused_seconds=self._pauses.seconds,
            is_batch=self._plan.batch or self._has_jobs,
        )
        self.context.emit(progress)

    async def _work(self) -> None:
        plan, could_ask = self._plan, self._state.is_within_budget()
        self._report()
        try:
            with self.context.activity.held():
                await self._replay_calls()
                if self._has_work():
                    await self._ask()
        finally:
            self._name_open_jobs()
            await self._journal.written()
        if left := self.requests.rows_wanted - self.tally.done:
            await self._end_early(plural(left, "item"))
        if not could_ask and self._reused and (plan.fresh or (plan.retry and self.tally.failed)):
            self.context.notice("The budget is spent, so nothing was asked again. The earlier results stand.")
        self._fail_if_unanswered()
        if self.tally.items and self.requests.wanted < len(self.requests.keys):
            spent = sum(item.usage.cost or 0 for item in self.tally.items.values())
            whole = self._state.projected(range(len(self.requests.keys)))
            self.context.notice(sample_note(self.tally.done, len(self.results), spent, whole))

    async def _end_early(self, left: str) -> None:
        budget = self._plan.budget
        if self._plan.cancels_batch:
            self._cut_short = f"No batch is running now, and {left} went unanswered."
        elif budget is None:
            self._cut_short = f"You stopped the map, with {left} left. Run this again to go on."
        else:
            self._journal.ended_by(budget)
            await self._journal.written()
            self._cut_short = (
                f"The budget of ${budget:g} is reached, with {left} left. Raise it and run this again to go on."
            )

    def _name_open_jobs(self) -> None:
        jobs = self._has_work() and self._journal.jobs_for(
            self.requests.keys[number] for number in self._state.unasked()
        )
        if not jobs:
            return
        ids = ", ".join(job.id or "not yet confirmed" for job in jobs)
        unsaved = "" if self._journal.store.journals else " With no journal, a restart forgets it."
        self.context.notice(
            f"The batch goes on at {jobs[0].service} ({ids}). Run this again to collect it. "
            f"To cancel it, {self._plan.how_to_cancel}.{unsaved}"
        )

    def _fail_if_unanswered(self) -> None:
        ended = self.tally.items
        if self.tally.has_an_answer or not ended:
            return
        if self._direct.last_failure:
            raise ModelError(f"No item got an answer. {self._direct.last_failure}")
        if not self._plan.is_attended and all(map(self._journal.is_from_earlier_release, ended.values())):
            return  # its saved output shows no error, and must still pass nbval
        failure = ended[min(ended)].failure
        raise ModelError(f'No item got an answer. {failure} The failures are saved; "retry" asks for them again.')

    async def _replay_calls(self) -> None:
        """Replay the tool calls of the reused items. Their turns all start at once, and keep the recorded order."""
        runs = []
        if self._not_repeated:
            self.context.notice(
                f"The calls of {plural(self._not_repeated, 'item')} had run here, and were not run again."
            )
        for number, item in self._to_replay.items():
            assert item.turn is not None
            runs.append(self._state.item_run(number, Replayer(item.turn, self.replay, self._model.window), None))
            runs[-1].start(None)
        for run, item in zip(runs, self._to_replay.values(), strict=True):
            await first(run.done)
            self._plan.items_run.update([] if run.error else [(item.key, item.time)])
        self.scope.check()
        if self._plan.strict and self.replay.changes:
            raise stale_error(self.replay.changes, self._plan.inputs)
        if not self._plan.strict:
            self._journal.adopt(map(self._approved_here, self._reused.values()))

    def _approved_here(self, item: Item) -> Item:
        own = item.turn and self.replay.signed(item.turn)
        return item if own is item.turn else dataclasses.replace(item, turn=own)

    async def _ask(self) -> None:
        plan, journal = self._plan, self._journal
        if why := refusal(plan.inputs, newer=bool(journal.newer), strict=plan.strict, fresh=plan.fresh):
            raise ReplayError(why)
        if journal.results_elsewhere and not plan.fresh:
            await self._agree_to_pay_again()
        # Connect once before the workers, since that may ask the user or start a server.
        async with self.context.connected(self._model) as connection:
            label, journal.caveat = connection.label, connection.caveat
            trial = priced(Usage(1, 1), self._model, None, self.context.config.prices)
            if plan.budget is not None and trial.cost is None:
                raise UsageError(
                    f"A budget needs a price, and none is known for {label}. Give it in dollars per million "
                    f'tokens, as in prices={{"{label}": (input, output)}} in AgentConfig or "%config Squilla".'
                )
            if not self.tally.items:
                self.tally.label = label
            self._report()
            if self.shared_start.advice:
                self.context.notice(self.shared_start.advice)
            if plan.batch or self._has_jobs:
                from .batching import BatchAsker  # imported late, as it brings httpx

                await BatchAsker(self._state, self._direct, connection).run()
            if not (plan.batch or plan.cancels_batch):
                await self._direct.ask(self._state.unasked(), connection)

    async def _agree_to_pay_again(self) -> None:
        """Raise, unless the user wants to pay again for the results that were too many for the saved output."""
        count, spent = self._journal.results_elsewhere, self._journal.spent
        cost = f" They cost {dollars(spent)}." if spent else ""
        said = f"This map has {plural(count, 'result')} that were too many to save in the notebook.{cost}"
        if not (self._plan.is_attended and await agrees(self.context, f"{said} Ask the model for them again?")):
            raise ReplayError(
                f"{said} They are in the journal of whoever ran it (.squilla/journal.jsonl). Copy that here, "
                f"or to pay again, {self._plan.inputs.how_to_ask}."
            )
        self._journal.give_up_results_elsewhere()
