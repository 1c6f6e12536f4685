"""A map in progress. It is a turn that asks no model itself, and has a child for each item."""

import asyncio
import contextlib
import dataclasses
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..core import events, request
from ..core.config import check_count
from ..core.control import Stop, Stopped, all_ended, first, interruption
from ..core.conversation import Conversation
from ..core.cost import dollars, priced
from ..core.errors import InvalidOutput, ModelError, ReplayError, UsageError
from ..core.messages import Message, Turn, Usage
from ..core.model import Link, Reply
from ..core.results import summary
from ..core.setup import Setup
from ..core.text import plural
from ..core.turn import Origin, TurnRun
from ..core.typed import TypedAnswer
from ..journal.ledger import Ledger
from ..journal.playback import Surroundings, refusal, stale_error
from ..journal.record import Item, digest
from ..journal.recording import Recorder
from ..journal.replaying import Replay, Replayer
from ..journal.signing import signed
from .items import Items
from .pace import Pace
from .results import Results

AT_ONCE, MOST_AT_ONCE = 8, 512
GIVE_UP_AFTER = 10  # failures in a row that may be the server's or the key's


@dataclass(frozen=True)
class Plan:
    items: Items
    render: Callable[[Any], Message]
    answer: TypedAnswer | None
    surroundings: Surroundings
    concurrency: int = AT_ONCE
    sample: int | None = None
    budget: float | None = None
    strict: bool = False
    fresh: bool = False

    def __post_init__(self) -> None:
        check_count("concurrency", self.concurrency)
        if self.concurrency > MOST_AT_ONCE:
            raise UsageError(f"At most {MOST_AT_ONCE} items can run at once, not {self.concurrency:,}.")
        if self.sample is not None:
            check_count("sample", self.sample)
        budget = self.budget
        if budget is not None and (type(budget) not in (int, float) or not 0 <= budget < math.inf):
            raise UsageError(f"budget must be a number of dollars, such as 2.5, not {budget!r}.")


class MapRun(TurnRun):
    """`setup` is that of each item's turn."""

    def __init__(
        self, conversation: Conversation, setup: Setup, prompt: str, plan: Plan, ledger: Ledger, **options: Any
    ) -> None:
        self._plan, self._ledger, self._pace = plan, ledger, Pace(plan.concurrency)
        wrappers = list(setup.request_wrappers)
        wrappers.insert(wrappers.index(request.retried) + 1, self._pace)
        setup = dataclasses.replace(setup, request_wrappers=wrappers, takes_steering=False)
        super().__init__(conversation, setup, Message("user", prompt), **options)

        self._messages = plan.items.messages(plan.render)
        self.keys = _keys(self._messages, self.mask)
        fields = plan.answer.fields if plan.answer else ["value"]
        self.results = Results(len(self.keys), fields, plan.items.library, plan.items.index)
        self._wanted = len(self.keys) if plan.sample is None else min(plan.sample, len(self.keys))
        self._pending: deque[int] = deque()
        self._reused: dict[int, Item] = {}
        self._done = self._failed = self._answered = self._failed_in_a_row = 0
        self._labelled_by = (True, math.inf)
        self._used = Usage()  # by the items that have a result, whenever they ran
        self._doubtful: list[Item] = []
        self._last_failure: str | None = None
        for position in range(self._wanted):
            if not self._reuse(position):
                self._pending.append(position)
        self._to_replay = {position: item for position, item in self._reused.items() if item.turn}
        records = [item.turn for item in self._to_replay.values() if item.turn]
        self.replay = Replay(records, ledger.library, plan.surroundings.private, plan.surroundings.how_to_ask)

    @property
    def asks_the_model(self) -> bool:
        return bool(self._pending) and not self._over_budget and not self._plan.strict

    @property
    def _over_budget(self) -> bool:
        return self._plan.budget is not None and self._ledger.spent >= self._plan.budget - 1e-12

    def snapshot(self, error: BaseException | None) -> Turn:
        return dataclasses.replace(super().snapshot(error), value=self.results)

    def _reuse(self, position: int) -> bool:
        plan, item = self._plan, self._ledger.known.get(self.keys[position])
        if item is None or plan.fresh:
            return False
        if plan.budget in self._ledger.budgets and item.spent_before >= (plan.budget or 0) - 1e-12:
            return False  # a cell that this budget once ended gives what it gave then
        try:
            value = None if item.failure else plan.answer.parse(item.text) if plan.answer else item.text
        except InvalidOutput:  # a validator has changed
            return False
        self._reused[position] = item
        self._settle(position, item, value)
        return True

    def _settle(self, position: int, item: Item, value: Any) -> None:
        self.results._set(position, value, item.failure, item.usage.cost, item.label)
        self._done += 1
        self._failed += item.failure is not None
        self._used += item.usage
        self._answered += item.failure is None
        # The model shown must not depend on which item ended last, or a replay would differ.
        if (rank := (item.failure is not None, position)) < self._labelled_by:
            self.label, self._labelled_by = item.label, rank

    def _report(self) -> None:
        counts = self._wanted, self._done, self._failed, len(self._reused)
        self.emit(events.MapProgress(*counts, self.usage, self._pace.at_once, self.label, self._ledger.caveat))

    async def _converse(self) -> None:
        self._report()
        try:
            with self.activity.held():
                await self._replay_calls()
                if self._pending and not self._over_budget:
                    await self._ask()
        finally:
            await self._ledger.written()
        if self._pending and (budget := self._plan.budget) is not None:
            self._ledger.ended_by(budget)
            await self._ledger.written()
            self.cut_short = (
                f"The budget of ${budget:g} is reached, with {plural(len(self._pending), 'item')} left. "
                "Raise it and run this again to go on."
            )
        if self._last_failure and not self._answered:
            raise ModelError(f"No item got an answer. {self._last_failure}")
        if self._wanted < len(self.keys) and self._done:
            self.notice(_projection(self._used, self._done, len(self.keys)))
        self._replay_of = {"replayed": 0 < len(self._reused) == self._done, "stale": tuple(self.replay.changes)}

    async def _replay_calls(self) -> None:
        """Run again the calls of the items that we have. All start at once, and their recorded order rules."""
        runs = []
        for position, item in self._to_replay.items():
            assert item.turn is not None
            runs.append(self._item_run(position, Replayer(item.turn, self.replay).adapt(self.setup.for_one_turn(None))))
            runs[-1].start(None)
        for run in runs:
            await first(run.done)
        self.scope.check()
        if self._plan.strict and self.replay.changes:
            raise stale_error(self.replay.changes, self._plan.surroundings)
        if not self._plan.strict:
            self._ledger.adopt(map(self._approved_here, self._reused.values()))

    def _approved_here(self, item: Item) -> Item:
        own = item.turn and self.replay.signed(item.turn)
        return item if own is item.turn else dataclasses.replace(item, turn=own)

    def _item_run(self, position: int, setup: Setup) -> TurnRun:
        message, answer, name = self._messages[position], self._plan.answer, f"item {position}"
        origin = Origin(self, name, self.scope, name, is_subagent=False)
        return TurnRun(
            Conversation(self.conversation), setup, answer.asked_for(message) if answer else message, origin=origin
        )

    async def _ask(self) -> None:
        plan = self._plan
        if why := refusal(plan.surroundings, newer=bool(self._ledger.newer), strict=plan.strict, fresh=plan.fresh):
            raise ReplayError(why)
        async with self.connected() as link:  # one at first, since it may ask the user or start a server
            self._ledger.caveat = link.caveat
            trial = priced(Reply("", usage=Usage(1, 1)), link, self.setup.config.prices)
            if plan.budget is not None and (trial is None or trial.cost is None):
                raise UsageError(
                    f"A budget needs a price, and none is known for {link.label}. Give it in dollars per million "
                    f'tokens, as in prices={{"{link.label}": (input, output)}} in AgentConfig or "%config Squilla".'
                )
            self.label = self.label if self._done else link.label
            self._report()
            count = min(plan.concurrency, len(self._pending))
            workers = [asyncio.create_task(self._work(None if number else link)) for number in range(count)]
            await all_ended(workers, self.scope)
        for worker in workers:
            worker.result()
        self.scope.check()

    async def _work(self, link: Link | None) -> None:
        """Each worker keeps a connection of its own, since a pool's cost grows with its size."""
        task = asyncio.current_task()
        assert task is not None
        try:
            async with contextlib.nullcontext(link) if link else self.connected() as own:
                setup = dataclasses.replace(self.setup, link=own)
                while self._pending and not self._over_budget and not self.scope.is_set:
                    await self._ask_one(self._pending.popleft(), setup)
                    if task.cancelling():  # the loop is closing
                        self.scope.stop(interruption())
        except Stopped:
            pass
        except Exception as error:
            self.scope.stop(Stop(str(error) if isinstance(error, ModelError) else summary(error), ModelError))

    async def _ask_one(self, position: int, setup: Setup) -> None:
        answer, spent_before, recorder = self._plan.answer, self._ledger.spent, Recorder(keeps_order=True)
        setup = setup.for_one_turn(answer and answer.again())
        run = self._item_run(position, recorder.adapt(setup) if setup.tools else setup)
        await run.execute()
        turn, error = run.result, run.error
        assert turn is not None
        # Text that was cut short must not pass for a whole answer. A typed one has shown itself whole.
        failure = (turn.reason or summary(error)) if error else None if answer else turn.reason
        record = signed(recorder.record(private=self._plan.surroundings.private)) if turn.calls else None
        text, now = "" if failure else self.mask(turn.text), time.time_ns() // 10**6
        item = Item(self.keys[position], now, text, failure, turn.model, turn.usage, spent_before, record)
        if error is not None and self.scope.is_set:  # it has not failed, and is still to do
            self._pending.appendleft(position)
            self._ledger.add(cost=turn.usage.cost or 0)
            return
        self._settle(position, item, None if failure else turn.value)
        self._ledger.add(*self._to_keep(item, error), cost=turn.usage.cost or 0)
        self._report()
        if self._plan.budget is not None and run.rounds and turn.usage.cost is None:
            message = f"{turn.model} reported no usage or has no price, so a budget can't be kept. Run it without one."
            self.scope.stop(Stop(message, UsageError))

    def _to_keep(self, item: Item, error: BaseException | None) -> list[Item]:
        """Answers and lasting failures. A refused request is the item's own fault only if another one has worked."""
        lasting = isinstance(error, ModelError) and error.lasting
        if error is None or isinstance(error, InvalidOutput) or (lasting and self._answered):
            kept, self._doubtful, self._failed_in_a_row = [*self._doubtful, item], [], 0
            return kept
        self._doubtful += [item] if lasting else []
        self._last_failure = item.failure
        self._failed_in_a_row += 1
        if self._failed_in_a_row >= GIVE_UP_AFTER + self._plan.concurrency and self._pending:
            message = f"The map stopped after {self._failed_in_a_row} failures in a row. The last: {item.failure}"
            self.scope.stop(Stop(message, ModelError))
        return []


def _keys(messages: Sequence[Message], mask: Callable[[str], str]) -> list[str]:
    """Equal items are told apart by their count, so each has a turn of its own."""
    seen: Counter[str] = Counter()
    keys = []
    for message in messages:
        content = digest(mask(message.text), [image.base64 for image in message.images])[:20]
        keys.append(f"{content}.{seen[content]}" if seen[content] else content)
        seen[content] += 1
    return keys


def _projection(used: Usage, count: int, total: int) -> str:
    said = f"This was a sample of {count:,} from {plural(total, 'item')}."
    if used.cost is not None:
        return f"{said} It cost {dollars(used.cost)}, so all would cost about {dollars(used.cost * total / count)}."
    if not used.input_tokens:
        return f"{said} The model reports no usage, so the full cost is unknown."
    tokens = (round(n * total / count) for n in (used.input_tokens, used.output_tokens))
    return "{} No price is known; all would take about {:,} tokens in and {:,} out.".format(said, *tokens)
