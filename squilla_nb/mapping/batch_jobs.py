"""A map's jobs at a batch service: submitting them once, waiting for them, and handing on their results."""

import asyncio
import dataclasses
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import TypeVar

from ..engine.turn_context import TurnContext
from ..journal.map_journal import MapJournal
from ..journal.map_record import RecordedJob
from ..providers.batches.service import BatchService, Outcome, Status
from ..runtime.scopes import first, racing
from ..text import plural
from ..types.errors import ModelError, UsageError

FIRST_POLL, LONGEST_POLL = 2.0, 60.0  # seconds between two looks at a job
_T = TypeVar("_T")


def id_in_job(token: str, key: str) -> str:
    """Return a request's id, in the letters that every service takes."""
    return f"{token}-{key.replace('.', '_').replace('#', '-')}"


class BatchJobs:
    """The jobs of one map at one service. `patience` is the seconds for which the service may be unreachable."""

    def __init__(
        self, context: TurnContext, journal: MapJournal, service: BatchService, name: str, patience: float | None
    ) -> None:
        self._context = context
        self._journal = journal
        self._service = service
        self._name = name
        self._patience = patience

    async def submit(self, bodies: AsyncIterator[tuple[str, dict[str, object]]]) -> None:
        """Submit these requests, each a key and a body, in as few jobs as the service's limits allow."""
        token = os.urandom(4).hex()
        entries: dict[str, bytes] = {}
        size = 0
        async for key, body in bodies:
            entry = self._service.entry(id_in_job(token, key), body)
            if entries and (len(entries) >= self._service.max_requests or size + len(entry) > self._service.max_bytes):
                await self._submit_job(token, entries)
                token = os.urandom(4).hex()
                entries = {}
                size = 0
                entry = self._service.entry(id_in_job(token, key), body)
            entries[key] = entry
            size += len(entry) + 1
        if entries:
            await self._submit_job(token, entries)

    async def _submit_job(self, token: str, entries: Mapping[str, bytes]) -> None:
        """Submit one job. It is saved first, so that one whose id never reaches us can still be found."""
        journal = self._journal
        job = RecordedJob(token, self._name, time.time_ns() // 10**6, tuple(entries), journal.spent)
        journal.save_job(job)
        await journal.written()
        if not journal.in_journal:
            journal.save_job(dataclasses.replace(job, keys=()))
            raise UsageError("The journal can't be written, so a batch could be lost. Mend that, and run this again.")
        self._context.notice(f"Submitting a batch of {plural(len(entries), 'request')}", 0)
        try:
            with racing(self._context.scope):
                id = await self._service.submit(token, list(entries.values()))
        except ModelError as error:
            if error.status is not None and 400 <= error.status < 500 and error.status != 408:  # it was refused
                journal.save_job(dataclasses.replace(job, keys=()))
            raise
        journal.save_job(dataclasses.replace(job, id=id))
        await journal.written()

    async def confirmed(self, job: RecordedJob) -> RecordedJob | None:
        """Return the job with its id, or None if it never reached the service."""
        if job.service != self._name:
            raise UsageError(f"This map has a batch at {job.service}. Run it with that provider, to collect the batch.")
        if job.id:
            return job
        id = await self._patiently(lambda: self._service.find(job.token, len(job.keys), job.time / 1000))
        job = dataclasses.replace(job, id=id) if id else dataclasses.replace(job, keys=())
        self._journal.save_job(job)
        return job if id else None

    async def cancel(self, job: RecordedJob) -> bool:
        """Ask the service to cancel a job. Return False if it knows no such job, which is then forgotten."""
        try:
            if not (await self._patiently(lambda: self._service.status(job.id))).is_over:
                await self._patiently(lambda: self._service.cancel(job.id))
        except ModelError as error:
            if error.status != 404:
                raise
            self._journal.save_job(dataclasses.replace(job, keys=()))
            return False
        return True

    async def wait_for(self, job: RecordedJob, title: str) -> Status:
        """Return the job's status once it is over."""
        pause = FIRST_POLL
        while True:
            try:
                status = await self._patiently(lambda: self._service.status(job.id))
            except ModelError as error:
                if error.status != 404:
                    raise
                raise ModelError(
                    f"{job.service} knows no batch {job.id}. Use the key that submitted it. If it is gone for good, "
                    "cancel it here, and its items can then be asked again."
                ) from None
            if status.is_over:
                return status
            counts = f"{status.done:,} of {len(job.keys):,} done"
            said = f"Waiting for {title} ({job.id}): {counts}. It may take a day; you can stop, and come back."
            self._context.notice(said, min(1, status.done / len(job.keys)))
            await first(self._context.scope, timeout=pause)
            self._context.scope.check()
            pause = min(1.5 * pause, LONGEST_POLL)

    async def collect(
        self,
        job: RecordedJob,
        status: Status,
        wanted: Sequence[str],
        take: Callable[[str, Outcome], Awaitable[None]],
        most: int,
    ) -> None:
        """Pass the outcome of each wanted key to `take`, `most` at once."""
        waiting = {id_in_job(job.token, key): key for key in wanted}

        async def hand_on() -> None:
            group: list[tuple[str, Outcome]] = []
            outcomes = self._service.outcomes(status)
            try:
                while True:
                    with racing(self._context.scope):
                        found = await anext(outcomes, None)
                    if found and found[0] in waiting:
                        group.append((waiting.pop(found[0]), found[1]))
                    if found is None or len(group) == most:
                        await asyncio.gather(*(take(key, outcome) for key, outcome in group))
                        group = []
                    if found is None:
                        return
            finally:
                waiting.update({id_in_job(job.token, key): key for key, _ in group})
                await outcomes.aclose()

        await self._patiently(hand_on, races=False)
        for key in waiting.values():
            await take(key, ModelError(status.failure or "The batch ended with no result for this item."))
        self._context.scope.check()

    async def _patiently(self, attempt: Callable[[], Awaitable[_T]], *, races: bool = True) -> _T:
        """Return what a harmless request gives. It is made again while the service or the network is down."""
        scope = self._context.scope
        began = time.monotonic()
        pause = FIRST_POLL
        while True:
            try:
                if not races:
                    return await attempt()
                with racing(scope):
                    return await attempt()
            except ModelError as error:
                is_too_long = self._patience is not None and time.monotonic() - began + pause > self._patience
                if not error.retryable or is_too_long:
                    raise
                self._context.notice(f"The batch service can't be reached, so it is tried again in {pause:.0f} s.", 0)
            await first(scope, timeout=pause)
            scope.check()
            pause = min(2 * pause, LONGEST_POLL)
