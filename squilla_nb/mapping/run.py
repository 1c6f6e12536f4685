"""A map in progress: it runs a turn for each item, and keeps their results."""

import asyncio
import dataclasses
import math
import time
from collections.abc import Callable
from typing import Any

from ..engine.run import Run, status_of
from ..engine.turn_context import Origin, TurnContext
from ..journal.map_journal import MapJournal
from ..journal.map_record import Item
from ..journal.recording import Recorder
from ..journal.replaying import Replay, Replayer
from ..journal.signing import signed
from ..journal.staleness import stale_error
from ..journal.turn_journal import refusal
from ..runtime.results import summary
from ..runtime.scopes import Stop, Stopped, all_ended, first, interruption
from ..text import plural
from ..types import events
from ..types.cost import priced
from ..types.errors import InvalidOutput, ModelError, ReplayError, UsageError
from ..types.messages import Message, Turn, Usage
from ..types.model import Connection, Model
from . import queue, reuse
from .plan import Plan
from .projection import projection, reworded
from .rate_limit import RateLimiter
from .results import Results
from .shared_start import SharedStart

GIVE_UP_AFTER = 10  # failures in a row, beyond the concurrency, that suggest a bad server or key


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
        wide_mask: Callable[[str], str],
    ) -> None:
        super().__init__(context, context.mask(prompt))
        self._plan, self._journal, self._model, self._new_item = plan, journal, model, new_item
        self._label = model.label
        self._cut_short: str | None = None

        self._messages = plan.items.messages(plan.render)
        self._fixed_size = len(preamble) + len(plan.answer.instruction if plan.answer else "")
        self.limiter = RateLimiter(plan.concurrency)
        self.shared_start = SharedStart(preamble, self._messages, context.mask)
        self.keys = reuse.keys_of(self._messages, context.mask, wide_mask, plan, journal)
        fields = plan.answer.fields if plan.answer else ["value"]
        self.results = Results(len(self.keys), fields, plan.items.library, plan.items.index)
        self._wanted = len(self.keys) if plan.sample is None else min(plan.sample, len(self.keys))
        self._sample: list[tuple[int, Item]] = []  # each item of a sample, with its size
        self._done = self._failed = self._answered = self._failed_in_a_row = 0
        self._labelled_by = (True, math.inf)
        self._unconfirmed_failures: list[Item] = []
        self._last_failure: str | None = None
        earlier = reuse.earlier_results(self.keys[: self._wanted], plan, journal)
        self._reused = {position: item for position, item in earlier.items() if self._reuse(position, item)}
        pending = (position for position in range(self._wanted) if position not in self._reused)
        self._queue = queue.Queue(pending, context, None if plan.is_attended else queue.UNATTENDED_PATIENCE)
        with_calls = {position: item for position, item in self._reused.items() if item.turn}
        self._to_replay = {at: item for at, item in with_calls.items() if (item.key, item.time) not in plan.items_run}
        self._not_repeated = len(with_calls) - len(self._to_replay)
        records = [item.turn for item in self._to_replay.values() if item.turn]
        self.replay = Replay(records, journal.store, plan.inputs.private, plan.inputs.how_to_ask)

    @property
    def asks_the_model(self) -> bool:
        return bool(self._queue.pending) and self._is_within_budget() and not self._plan.strict

    def _is_within_budget(self) -> bool:
        return not reuse.is_spent(self._plan.budget, self._journal.spent)

    def snapshot(self, error: BaseException | None) -> Turn:
        return Turn(
            *(self.context.id, self._prompt, "", *status_of(error, self._cut_short)),
            usage=self.context.usage,
            model=self._label,
            calls=(),
            messages=(),
            value=self.results,
            replayed=error is None and 0 < len(self._reused) == self._done,
            stale=() if error else tuple(self.replay.changes),
        )

    def _reuse(self, position: int, item: Item) -> bool:
        """Give an item its earlier result, and return whether that still fits the answer's type."""
        answer = self._plan.answer
        try:
            value = None if item.failure else answer.parse(item.text) if answer else item.text
        except InvalidOutput:  # a validator has changed
            return False
        self._settle(position, item, value)
        return True

    def _size_of(self, position: int) -> int:
        return self._fixed_size + len(self._messages[position].text.encode())

    def _settle(self, position: int, item: Item, value: Any) -> None:
        self.results._set(position, value, item.failure, item.usage.cost, item.label)
        self._done += 1
        self._failed += item.failure is not None
        if self._wanted < len(self.keys):
            self._sample.append((self._size_of(position), item))
        self._answered += item.failure is None
        # The model shown must not depend on which item ended last, or a replay would differ.
        if (rank := (item.failure is not None, position)) < self._labelled_by:
            self._label, self._labelled_by = item.label, rank

    def _report(self) -> None:
        counts = self._wanted, self._done, self._failed, len(self._reused)
        self.context.emit(
            events.MapProgress(*counts, self.context.usage, self.limiter.at_once, self._label, self._journal.caveat)
        )

    async def _work(self) -> None:
        plan, could_ask = self._plan, self._is_within_budget()
        self._report()
        try:
            with self.context.activity.held():
                await self._replay_calls()
                if self._queue.pending and could_ask:
                    await self._ask()
        finally:
            await self._journal.written()
        if (left := self._wanted - self._done) and (budget := plan.budget) is not None:
            self._journal.ended_by(budget)
            await self._journal.written()
            self._cut_short = (
                f"The budget of ${budget:g} is reached, with {plural(left, 'item')} left. "
                "Raise it and run this again to go on."
            )
        if not could_ask and self._reused and (plan.fresh or (plan.retry and self._failed)):
            self.context.notice("The budget is spent, so nothing was asked again. The earlier results stand.")
        if self._last_failure and not self._answered:
            raise ModelError(f"No item got an answer. {self._last_failure}")
        if self._sample:
            self.context.notice(self._projection())

    def _projection(self) -> str:
        def price(usage: Usage) -> float | None:
            return priced(usage, self._model, self._label, self.context.config.prices).cost

        rest = [self._size_of(position) for position in range(len(self.keys)) if not self.results._has_run(position)]
        return projection(self._sample, rest, price, is_cached=self.shared_start.is_cached)

    async def _replay_calls(self) -> None:
        """Replay the tool calls of the reused items. Their turns all start at once, and keep the recorded order."""
        runs = []
        if self._not_repeated:
            self.context.notice(
                f"The calls of {plural(self._not_repeated, 'item')} had run here, and were not run again."
            )
        for position, item in self._to_replay.items():
            assert item.turn is not None
            runs.append(self._item_run(position, Replayer(item.turn, self.replay, self._model.window), None))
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

    def _item_run(self, position: int, observer: Recorder | Replayer, connection: Connection | None) -> Run:
        origin = Origin(self.context, f"item {position}", self.scope, f"item {position}")
        return self._new_item(self, self._messages[position], origin, observer, connection)

    async def _ask(self) -> None:
        plan = self._plan
        if why := refusal(plan.inputs, newer=bool(self._journal.newer), strict=plan.strict, fresh=plan.fresh):
            raise ReplayError(why)
        # Connect once before the workers, since that may ask the user or start a server.
        async with self.context.connected(self._model) as connection:
            label, self._journal.caveat = connection.label, connection.caveat
            trial = priced(Usage(1, 1), self._model, None, self.context.config.prices)
            if plan.budget is not None and trial.cost is None:
                raise UsageError(
                    f"A budget needs a price, and none is known for {label}. Give it in dollars per million "
                    f'tokens, as in prices={{"{label}": (input, output)}} in AgentConfig or "%config Squilla".'
                )
            self._label = self._label if self._done else label
            self._report()
            if self.shared_start.advice:
                self.context.notice(self.shared_start.advice)
            count = min(plan.concurrency, len(self._queue.pending))
            workers = [asyncio.create_task(self._worker(None if number else connection)) for number in range(count)]
            await all_ended(workers, self.scope)
        for worker in workers:
            worker.result()
        self.scope.check()

    async def _worker(self, connection: Connection | None) -> None:
        """Run pending items one by one. Each worker has its own connection, since a pool's cost grows with its size."""
        task = asyncio.current_task()
        assert task is not None
        try:
            async with self.context.connected(self._model, connection) as own:
                while (position := await self._queue.next(self._is_within_budget)) is not None:
                    await self._ask_one(position, own)
                    self._queue.done()
                    if task.cancelling():  # the loop is closing
                        self.scope.stop(interruption())
        except Stopped:
            pass
        except Exception as error:
            self.scope.stop(Stop(str(error) if isinstance(error, ModelError) else summary(error), ModelError))

    async def _ask_one(self, position: int, connection: Connection) -> None:
        recorder, began, spent_before = Recorder(keeps_order=True), time.monotonic(), self._journal.spent
        run = self._item_run(position, recorder, connection)
        await run.execute()
        turn, error = run.result, run.error
        assert turn is not None
        self._journal.add(cost=turn.usage.cost or 0)
        if error is not None and self.scope.is_set:  # the map was stopped, so the item has not failed
            return
        item = self._item_of(position, turn, error, recorder, spent_before)

        def settle() -> None:
            self._plan.items_run.update([(item.key, item.time)] if item.turn else [])
            self._settle(position, item, None if item.failure else turn.value)
            self._journal.add(*self._to_keep(item, error))
            self._report()

        # An item that may have changed something is not started again behind the user's back.
        if self._queue.can_wait_out(error) and not recorder.may_have_changed_things:
            assert isinstance(error, ModelError)
            return self._queue.park(position, began, error, settle)
        settle()
        if _is_final(error):
            self._queue.server_worked(began)
        if self._plan.budget is not None and turn.messages and turn.usage.cost is None:
            message = f"{turn.model} reported no usage or has no price, so a budget can't be kept. Run it without one."
            self.scope.stop(Stop(message, UsageError))

    def _item_of(
        self, position: int, turn: Turn, error: BaseException | None, recorder: Recorder, spent_before: float
    ) -> Item:
        # Text that was cut short is a failure, unless it is a typed answer that passed validation.
        failure = reworded(turn.reason or summary(error)) if error else None if self._plan.answer else turn.reason
        has_record = turn.calls and recorder.has_watched  # without tools, a stray call is only refused
        record = signed(recorder.record(private=self._plan.inputs.private)) if has_record else None
        key, text = self.keys[position], "" if failure else turn.text
        return Item(key, self._journal.time_for(key), text, failure, turn.model, turn.usage, spent_before, record)

    def _to_keep(self, item: Item, error: BaseException | None) -> list[Item]:
        """Return the items to record (answers and permanent failures), and stop the map after too many failures.

        A rejected request is held back until another one has worked, which shows that the item was at fault.
        """
        is_rejected = isinstance(error, ModelError) and error.lasting
        if _is_final(error) and (self._answered or not is_rejected):
            kept, self._unconfirmed_failures, self._failed_in_a_row = [*self._unconfirmed_failures, item], [], 0
            self._queue.answered()
            return kept
        if is_rejected:
            self._unconfirmed_failures.append(item)
            self._queue.try_elsewhere(self._size_of)
        self._last_failure = item.failure
        self._failed_in_a_row += 1
        if self._failed_in_a_row >= GIVE_UP_AFTER + self._plan.concurrency:
            self._queue.hold(
                f"The map stopped after {self._failed_in_a_row} failures in a row. The last: {item.failure}"
            )
        return []


def _is_final(error: BaseException | None) -> bool:
    """Return whether an item's outcome is its own: an answer, or a failure that asking again is unlikely to mend."""
    return error is None or isinstance(error, InvalidOutput) or (isinstance(error, ModelError) and error.lasting)
