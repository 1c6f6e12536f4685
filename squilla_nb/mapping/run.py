"""A map in progress: it runs a turn for each item, and keeps their results."""

import asyncio
import dataclasses
import functools
import math
import time
from collections.abc import Callable, Sequence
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
from ..runtime.scopes import Stop, Stopped, all_ended, first, interruption, racing
from ..text import plural
from ..types import events
from ..types.cost import dollars, priced
from ..types.errors import InvalidOutput, ModelError, ReplayError, UsageError
from ..types.messages import Message, Turn, Usage
from ..types.model import Connection, Model, Request
from . import queue, reuse
from .pauses import Pauses
from .plan import Plan
from .projection import projected_usage, reworded, sample_note
from .rate_limit import RateLimiter
from .results import Results
from .shared_start import SharedStart
from .spending import SpendingGuard, agrees

_CONTROL_TIMEOUT = 120.0  # seconds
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
        self._pauses = Pauses(self._report)
        self.limiter = RateLimiter(plan.concurrency, self._pauses)
        self.shared_start = SharedStart(preamble, self._messages, context.mask)
        self.keys = reuse.keys_of(self._messages, context.mask, wide_mask, plan, journal)
        journal.choose_version(self.keys, fresh=plan.fresh)
        fields = plan.answer.fields if plan.answer else ["value"]
        self.results = Results(len(self.keys), fields, plan.items.library, plan.items.index)
        self._wanted = len(self.keys) if plan.sample is None else min(plan.sample, len(self.keys))
        self._settled: dict[int, Item] = {}
        self._done = self._failed = self._answered = self._failed_in_a_row = 0
        self._labelled_by = (True, math.inf)
        self._unconfirmed_failures: list[Item] = []
        self._last_failure: str | None = None
        earlier = reuse.earlier_results(self.keys[: self._wanted], plan, journal)
        self._reused = {position: item for position, item in earlier.items() if self._reuse(position, item)}
        self._earlier_cost = sum(item.usage.cost or 0 for item in self._reused.values())
        self._to_ask = [position for position in range(self._wanted) if position not in self._reused]
        suspects = (position for position in self._to_ask if self.keys[position] in journal.server_errors)
        patience = None if plan.is_attended else queue.UNATTENDED_PATIENCE
        self._queue = queue.Queue(self._to_ask, suspects, context, self._pauses, patience)
        self._guard: SpendingGuard | None = None
        if plan.is_attended and plan.budget is None and context.config.budget is not None:
            self._guard = SpendingGuard(context, self._pauses, context.config.budget, len(self._to_ask), self._run_cost)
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

    def _may_start(self) -> bool:
        return self._is_within_budget() and not (self._guard and self._guard.is_declined)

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

    def _is_answered(self, position: int) -> bool:
        return position in self._settled and not self._settled[position].failure

    def _size_of(self, position: int) -> int:
        return self._fixed_size + len(self._messages[position].text.encode())

    def _settle(self, position: int, item: Item, value: Any) -> None:
        self.results._set(position, value, item.failure, item.usage.cost, item.label)
        self._done += 1
        self._failed += item.failure is not None
        self._settled[position] = item
        self._answered += item.failure is None
        # The model shown must not depend on which item ended last, or a replay would differ.
        if (rank := (item.failure is not None, position)) < self._labelled_by:
            self._label, self._labelled_by = item.label, rank

    def _report(self) -> None:
        counts = self._wanted, self._done, self._failed, len(self._reused)
        progress = events.MapProgress(
            *counts,
            self.context.usage,
            self.limiter.at_once,
            self._label,
            self._journal.caveat,
            earlier_cost=self._earlier_cost,
            is_paused=self._pauses.is_paused,
            paused_seconds=self._pauses.seconds,
        )
        self.context.emit(progress)

    async def _work(self) -> None:
        plan, could_ask = self._plan, self._is_within_budget()
        self._report()
        try:
            with self.context.activity.held():
                await self._replay_calls()
                if self._queue.pending and could_ask:
                    await self._ask()
        finally:
            self._queue.fail_parked()
            await self._journal.written()
        if (left := self._wanted - self._done) and (budget := plan.budget) is not None:
            self._journal.ended_by(budget)
            await self._journal.written()
            self._cut_short = (
                f"The budget of ${budget:g} is reached, with {plural(left, 'item')} left. "
                "Raise it and run this again to go on."
            )
        elif left:
            self._cut_short = f"You stopped the map, with {plural(left, 'item')} left. Run this again to go on."
        if not could_ask and self._reused and (plan.fresh or (plan.retry and self._failed)):
            self.context.notice("The budget is spent, so nothing was asked again. The earlier results stand.")
        self._fail_if_unanswered()
        if self._settled and self._wanted < len(self.keys):
            spent = sum(item.usage.cost or 0 for item in self._settled.values())
            whole = self._projected(range(len(self.keys)))
            self.context.notice(sample_note(len(self._settled), len(self.keys), spent, whole))

    def _fail_if_unanswered(self) -> None:
        if self._answered or not self._failed:
            return
        if self._last_failure:
            raise ModelError(f"No item got an answer. {self._last_failure}")
        if not self._plan.is_attended and all(map(self._journal.is_from_earlier_release, self._settled.values())):
            return  # its saved output shows no error, and must still pass nbval
        failure = self._settled[min(self._settled)].failure
        raise ModelError(f'No item got an answer. {failure} The failures are saved; "retry" asks for them again.')

    def _price(self, usage: Usage) -> float | None:
        return priced(usage, self._model, self._label, self.context.config.prices).cost

    def _projected(self, positions: Sequence[int]) -> Usage | None:
        """Return the likely usage of these items, going by those of them that have ended."""
        ended = [(self._size_of(at), self._settled[at]) for at in positions if at in self._settled]
        rest = [self._size_of(at) for at in positions if at not in self._settled]
        return projected_usage(ended, rest, self._price, is_cached=self.shared_start.is_cached)

    def _run_cost(self) -> float | None:
        """Return what this run will cost, or None if no price is known."""
        usage = self._projected(self._to_ask)
        return usage.cost if usage else None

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
        origin = Origin(self.context, f"item {position}", self.scope, f"item {self._plan.items.name_of(position)}")
        return self._new_item(self, self._messages[position], origin, observer, connection)

    async def _ask(self) -> None:
        plan = self._plan
        if why := refusal(plan.inputs, newer=bool(self._journal.newer), strict=plan.strict, fresh=plan.fresh):
            raise ReplayError(why)
        if self._journal.results_elsewhere and not plan.fresh:
            await self._agree_to_pay_again()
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

    async def _server_works(self, connection: Connection) -> bool:
        """Return whether the server answers an item that it has answered before, or failing that, a greeting."""
        answered = list(filter(self._is_answered, self._settled))
        text = self._messages[min(answered, key=self._size_of)].text if answered else "Reply with OK."
        request = Request("", [Message("user", self.context.mask(text))], [])
        try:
            with racing(self.scope):
                reply = await asyncio.wait_for(connection.reply(request, lambda *_, **__: None), _CONTROL_TIMEOUT)
        except ModelError as error:
            return error.lasting  # it dealt with the request
        except TimeoutError:
            return False
        usage = priced(reply.usage or Usage(), self._model, reply.model, self.context.config.prices)
        self.context.usage += usage
        self._journal.add(cost=usage.cost or 0)
        return True

    async def _worker(self, connection: Connection | None) -> None:
        """Run pending items one by one. Each worker has its own connection, since a pool's cost grows with its size."""
        task = asyncio.current_task()
        assert task is not None
        try:
            async with self.context.connected(self._model, connection) as own:
                server_works = functools.partial(self._server_works, own)
                while (position := await self._queue.next(self._may_start, server_works)) is not None:
                    if self._guard is None:
                        await self._ask_one(position, own)
                    elif await self._guard.allows_another():
                        await self._ask_one(position, own)
                        self._guard.note_end(is_answered=self._is_answered(position))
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

        def fail_for_now() -> None:
            settle()
            if self._answered and not self.scope.is_set and getattr(error, "status", None) != 429:
                self._journal.add_server_error(dataclasses.replace(item, turn=None))

        # An item that may have changed something is not started again behind the user's back.
        if self._queue.can_wait_out(error) and not recorder.may_have_changed_things:
            assert isinstance(error, ModelError)
            return self._queue.park(position, began, error, fail_for_now)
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
