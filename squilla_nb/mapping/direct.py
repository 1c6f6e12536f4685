"""Asks a map's items the ordinary way, several at once."""

import asyncio
import dataclasses
import functools
import time

from ..journal.map_record import Item
from ..journal.recording import Recorder
from ..runtime.results import summary
from ..runtime.scopes import Stop, Stopped, all_ended, interruption, racing
from ..types.cost import priced
from ..types.errors import ModelError, UsageError
from ..types.messages import Message, Usage
from ..types.model import Connection, Model, Request
from . import queue
from .spending import SpendingGuard
from .state import MapState, is_final

GIVE_UP_AFTER = 10  # failures in a row, beyond the concurrency, that suggest a bad server or key
_CONTROL_TIMEOUT = 120.0  # seconds


class DirectAsker:
    """`last_failure` is the latest one that was not saved as its item's own fault."""

    _queue: queue.Queue

    def __init__(self, state: MapState) -> None:
        self._map = state
        self._context = state.context
        self._scope = state.context.scope
        self._guard: SpendingGuard | None = None
        self._failed_in_a_row = 0
        self._unconfirmed_failures: list[Item] = []
        self.last_failure: str | None = None

    def _may_start(self) -> bool:
        return self._map.is_within_budget() and not (self._guard and self._guard.is_declined)

    async def ask(self, numbers: list[int], connection: Connection) -> None:
        """Ask these requests the ordinary way."""
        plan, default_budget = self._map.plan, self._context.config.budget
        suspects = (number for number in numbers if self._map.requests.keys[number] in self._map.journal.server_errors)
        self._queue = queue.Queue(numbers, suspects, self._context, self._map.pauses, self._map.patience)

        def projected_cost() -> float | None:
            usage = self._map.projected(numbers)
            return usage.cost if usage else None

        if plan.is_attended and plan.budget is None and default_budget is not None:
            billed = 0 if _is_free(self._map.model, connection) else len(numbers)
            self._guard = SpendingGuard(self._context, self._map.pauses, default_budget, billed, projected_cost)
        count = min(plan.concurrency, len(numbers))
        workers = [asyncio.create_task(self._worker(None if number else connection)) for number in range(count)]
        try:
            await all_ended(workers, self._scope)
        finally:
            self._queue.fail_parked()
        for worker in workers:
            worker.result()
        self._scope.check()

    async def _server_works(self, connection: Connection) -> bool:
        """Return whether the server answers an item that it has answered before, or failing that, a greeting."""
        answered = list(filter(self._map.tally.is_answered, self._map.tally.items))
        text = (
            self._map.requests.message(min(answered, key=self._map.requests.size)).text
            if answered
            else "Reply with OK."
        )
        request = Request("", [Message("user", self._context.mask(text))], [])
        try:
            with racing(self._scope):
                reply = await asyncio.wait_for(connection.reply(request, lambda *_, **__: None), _CONTROL_TIMEOUT)
        except ModelError as error:
            return error.lasting  # it dealt with the request
        except TimeoutError:
            return False
        usage = priced(reply.usage or Usage(), self._map.model, reply.model, self._context.config.prices)
        self._context.usage += usage
        self._map.journal.add(cost=usage.cost or 0)
        return True

    async def _worker(self, connection: Connection | None) -> None:
        """Run pending items one by one. Each worker has its own connection, since a pool's cost grows with its size."""
        task = asyncio.current_task()
        assert task is not None
        try:
            async with self._context.connected(self._map.model, connection) as own:
                server_works = functools.partial(self._server_works, own)
                while (number := await self._queue.next(self._may_start, server_works)) is not None:
                    if self._guard is None:
                        await self._ask_one(number, own)
                    elif await self._guard.allows_another():
                        await self._ask_one(number, own)
                        self._guard.note_end(is_answered=self._map.tally.is_answered(number))
                    self._queue.done()
                    if task.cancelling():  # the loop is closing
                        self._scope.stop(interruption())
        except Stopped:
            pass
        except Exception as error:
            self._scope.stop(Stop(str(error) if isinstance(error, ModelError) else summary(error), ModelError))

    async def _ask_one(self, number: int, connection: Connection) -> None:
        recorder, began, spent_before = Recorder(keeps_order=True), time.monotonic(), self._map.journal.spent
        run = self._map.item_run(number, recorder, connection)
        await run.execute()
        turn, error = run.result, run.error
        assert turn is not None
        self._map.journal.add(cost=turn.usage.cost or 0)
        if error is not None and self._scope.is_set:  # the map was stopped, so the item has not failed
            return
        item = self._map.item_of(number, turn, error, spent_before, self._map.setup, recorder)

        def settle() -> None:
            self._map.plan.items_run.update([(item.key, item.time)] if item.turn else [])
            self._map.tally.add(number, item, None if item.failure else turn.value)
            self._map.journal.add(*self._to_keep(item, error))
            self._map.report()

        def fail_for_now() -> None:
            settle()
            if self._map.tally.has_an_answer and not self._scope.is_set and getattr(error, "status", None) != 429:
                self._map.journal.add_server_error(dataclasses.replace(item, turn=None))

        # An item that may have changed something is not started again behind the user's back.
        if self._queue.can_wait_out(error) and not recorder.may_have_changed_things:
            assert isinstance(error, ModelError)
            return self._queue.park(number, began, error, fail_for_now)
        settle()
        if is_final(error):
            self._queue.server_worked(began)
        if self._map.plan.budget is not None and turn.messages and turn.usage.cost is None:
            message = f"{turn.model} reported no usage or has no price, so a budget can't be kept. Run it without one."
            self._scope.stop(Stop(message, UsageError))

    def _to_keep(self, item: Item, error: BaseException | None) -> list[Item]:
        """Return the items to record (answers and permanent failures), and stop the map after too many failures.

        A rejected request is held back until another one has worked, which shows that the item was at fault.
        """
        is_rejected = isinstance(error, ModelError) and error.lasting
        if is_final(error) and (self._map.tally.has_an_answer or not is_rejected):
            kept, self._unconfirmed_failures, self._failed_in_a_row = [*self._unconfirmed_failures, item], [], 0
            self._queue.answered()
            return kept
        if is_rejected:
            self._unconfirmed_failures.append(item)
            self._queue.try_elsewhere(self._map.requests.size)
        self.last_failure = item.failure
        self._failed_in_a_row += 1
        if self._failed_in_a_row >= GIVE_UP_AFTER + self._map.plan.concurrency:
            self._queue.hold(
                f"The map stopped after {self._failed_in_a_row} failures in a row. The last: {item.failure}"
            )
        return []


def _is_free(model: Model, connection: Connection) -> bool:
    """Return whether the model is the embedded one or a scripted one."""
    from ..providers.local import LocalModel  # imported late, as it brings httpx

    return isinstance(model, LocalModel) or connection.caveat is not None
