"""Asks a map's items through a batch service: which go in, what they will cost, and what becomes of their results."""

import asyncio
import dataclasses
import heapq
from collections.abc import AsyncIterator, Sequence

from ..features.spending import MOST_UNPRICED
from ..journal.map_record import Item, RecordedJob
from ..journal.recording import Recorder
from ..providers import batches
from ..providers.batches.exchanges import Delivery, drafted
from ..providers.batches.service import Outcome
from ..text import plural
from ..types.cost import dollars
from ..types.errors import ModelError
from ..types.messages import Usage
from ..types.model import Connection, Request
from . import reuse
from .batch_jobs import BatchJobs
from .direct import DirectAsker
from .projection import reworded
from .spending import agrees
from .state import BATCH_DISCOUNT, MapState, is_final

_MOST_TRIALS = 3  # items that may fail the ordinary way before a batch is given up


class BatchAsker:
    def __init__(self, state: MapState, direct: DirectAsker, connection: Connection) -> None:
        assert state.model.batch_service is not None
        self._map = state
        self._direct = direct
        self._connection = connection
        self._service_name = state.model.batch_service
        self._setup = dataclasses.replace(state.setup, is_batch=True)

    async def run(self) -> None:
        """Collect the jobs of earlier runs. Then, if this run is a batch, try one item and submit the others."""
        await self._collect()
        if self._map.plan.batch and not self._map.plan.cancels_batch and await self._passes_a_trial():
            await self._submit_and_collect()

    async def _passes_a_trial(self) -> bool:
        """Ask the shortest item the ordinary way, as one bad setting can cost a whole batch and a day."""
        state = self._map

        def rank(number: int) -> tuple[bool, int]:
            return state.requests.keys[number] in state.journal.server_errors, state.requests.size(number)

        failure = None
        for number in heapq.nsmallest(_MOST_TRIALS, state.unasked(), key=rank):
            if not state.is_within_budget():
                return False
            await self._direct.ask([number], self._connection)
            if state.tally.is_answered(number):
                return True
            failure = state.tally.items[number].failure
        if state.unasked():
            raise ModelError(f"No batch was submitted, as the items that were tried first failed. {failure}")
        return False

    async def _jobs(self) -> BatchJobs:
        target, _ = await drafted(self._connection, self._request(0))
        service = batches.service_for(self._service_name, target)
        return BatchJobs(self._map.context, self._map.journal, service, self._service_name, self._map.patience)

    def _request(self, number: int) -> Request:
        """Return the first request that this item's turn would make."""
        answer = self._map.plan.answer
        message = self._map.requests.message(number)
        message = (answer.asked_for(message) if answer else message).masked(self._map.context.mask)
        schema = answer.schema if answer else None
        request = Request(
            self._map.plan.inputs.instructions, [message], (), answer_schema=schema, effort=self._map.plan.inputs.effort
        )
        return self._map.shared_start.marked(request)

    def _unasked(self) -> dict[str, int]:
        keys = self._map.requests.keys
        return {keys[number]: number for number in self._map.unasked()}

    async def _collect(self) -> None:
        """Wait for the jobs that hold requests of this run, and take their results."""
        jobs = await self._jobs()
        numbers = self._unasked()
        held = self._map.journal.jobs_for(self._map.requests.keys if self._map.plan.cancels_batch else numbers)
        found = [job for saved in held if (job := await jobs.confirmed(saved))]
        if self._map.plan.cancels_batch:
            found = [job for job in found if await jobs.cancel(job)]
        for count, job in enumerate(found, 1):
            status = await jobs.wait_for(job, "the batch" if len(found) == 1 else f"batch {count} of {len(found)}")
            awaited = self._map.journal.awaited(job)
            wanted = [key for key in awaited if key in numbers and numbers[key] not in self._map.tally.items]

            async def take(key: str, outcome: Outcome, job: RecordedJob = job) -> None:
                await self._take(numbers[key], outcome, job)

            await jobs.collect(job, status, wanted, take, self._map.plan.concurrency)
            # The results of rows that have left the table stay at the service, in case they come back.
            self._map.journal.save_job(
                dataclasses.replace(job, keys=tuple(key for key in awaited if key not in numbers))
            )

    async def _take(self, number: int, outcome: Outcome, job: RecordedJob) -> None:
        """Conclude a request from its outcome in a batch. A failure there is never retried at the full price."""
        state = self._map
        error: BaseException | None
        if isinstance(outcome, ModelError):
            if state.plan.cancels_batch and not outcome.lasting:
                return
            error, value = outcome, None
            key = state.requests.keys[number]
            failure = state.context.mask(reworded(str(error)))
            item = Item(key, state.journal.time_for(key), "", failure, state.tally.label, Usage(), job.spent_before)
        else:
            delivery = Delivery(self._connection, outcome)
            run = state.item_run(number, Recorder(), delivery.connection)
            await run.execute()
            assert run.result is not None
            error, value = run.error, run.result.value
            item = state.item_of(number, run.result, error, job.spent_before, self._setup)
            full_price = state.price(delivery.usage, delivery.model) if delivery.usage else None
            if full_price:
                discount = Usage(cost=-BATCH_DISCOUNT * full_price)
                state.context.usage += discount
                item = dataclasses.replace(item, usage=item.usage + discount)
            if error is not None and state.context.scope.is_set:  # it will be collected again
                return
        state.tally.add(number, item, None if item.failure else value)
        state.journal.add(cost=item.usage.cost or 0)
        if is_final(error):
            state.journal.add(item)
        else:
            state.journal.add_server_error(item)
        state.report()

    async def _submit_and_collect(self) -> None:
        """Submit and collect all that is unasked, as far as the budget and the user allow."""
        while numbers := self._affordable(self._map.unasked()):
            if not await self._is_agreed(numbers):
                return
            await (await self._jobs()).submit(self._bodies(numbers))
            await self._collect()
            if self._map.plan.budget is None or not any(map(self._map.tally.is_answered, numbers)):
                return

    async def _bodies(self, numbers: Sequence[int]) -> AsyncIterator[tuple[str, dict[str, object]]]:
        for count, number in enumerate(numbers):
            if count % 50 == 0:
                await asyncio.sleep(0)
                self._map.context.scope.check()
            _, body = await drafted(self._connection, self._request(number))
            yield self._map.requests.keys[number], body

    def _costs(self, numbers: Sequence[int]) -> list[float] | None:
        """Return each request's likely cost, going by those that have ended. A batch promises no hit of a cache."""
        paid = {number: item.usage for number, item in self._map.tally.items.items() if item.usage.input_tokens}
        if not paid:
            return None
        tokens_in = sum(usage.input_tokens for usage in paid.values())
        tokens_out = sum(usage.output_tokens for usage in paid.values())
        # Priced at the size of one request, as very long ones have higher prices.
        mean_in = self._map.price(Usage(round(tokens_in / len(paid)), 0))
        mean_out = self._map.price(Usage(0, round(tokens_out / len(paid))))
        if mean_in is None or mean_out is None:
            return None
        mean_size = sum(map(self._map.requests.size, paid)) / len(paid)
        full = (mean_in * self._map.requests.size(number) / mean_size + mean_out for number in numbers)
        return [(1 - BATCH_DISCOUNT) * cost for cost in full]

    def _affordable(self, numbers: list[int]) -> list[int]:
        """Return the first requests, up to the one that is likely to spend the budget."""
        if self._map.plan.budget is None:
            return numbers
        spent = self._map.journal.spent
        for count, cost in enumerate(self._costs(numbers) or []):
            if reuse.is_spent(self._map.plan.budget, spent):
                return numbers[:count]
            spent += cost
        return numbers if self._costs(numbers[:1]) else []

    async def _is_agreed(self, numbers: Sequence[int]) -> bool:
        limit = self._map.context.config.budget
        if self._map.plan.budget is not None or limit is None or not self._map.plan.is_attended:
            return True
        said = f"This batch of {plural(len(numbers), 'request')}"
        costs = self._costs(numbers)
        if costs is None:
            return len(numbers) <= MOST_UNPRICED or await agrees(
                self._map.context, f"{said} has no known price. Go on?"
            )
        return sum(costs) <= limit or await agrees(
            self._map.context, f"{said} will cost about {dollars(sum(costs))}. Go on?"
        )
