"""Loads and saves a map's item results and total cost, across all of its runs."""

import asyncio
import contextlib
import dataclasses
import json
import os
import time
from collections.abc import Iterable, Sequence
from typing import Any

from ..runtime.executors.thread import off_loop
from ..runtime.scopes import Scope
from . import map_versions
from .map_record import Asker, Item, MapRecord, RecordedJob, RecordedSetup
from .map_versions import MapVersion
from .matching import QuestionKey, RecordStore
from .record import digest


class MapJournal:
    """One map's records. `known` has each item's outcome by key; `budgets` are those that have ended a run.

    A cell gives its `asker`. A program has none, and its maps are told apart by their items.
    """

    def __init__(self, store: RecordStore, question: QuestionKey, asker: Asker | None = None) -> None:
        self.store = store
        self._question = question
        self._asker = asker
        self.known: dict[str, Item] = {}
        self.server_errors: dict[str, Item] = {}  # of the items that kept failing while the server took others
        self.setups: dict[str, RecordedSetup] = {}
        self.spent = 0.0
        self.budgets: set[float] = set()
        self.caveat: str | None = None
        self.in_journal = True
        self.newer: dict[str, Any] | None = None  # a record that this version can't read
        self._versions: dict[Asker | None, MapVersion] = {}
        self._jobs: dict[str, RecordedJob] = {}
        self._setup_keys: dict[RecordedSetup, str] = {}
        self._left_out = (0, 0)  # the time of the newest record that states it, and the count
        self._outdated: dict[str, int] = {}  # the times of the results that a fresh run set out to replace
        self._to_outdate: dict[str, int] = {}
        self._unwritten: list[Item] = []
        self._unwritten_errors: list[Item] = []
        self._unwritten_fields: dict[str, Any] = {}
        self._changed = False
        self._writer: asyncio.Task[None] | None = None
        for entry in question.answered_by(store.entries()):
            if entry.newer:
                self.newer = json.loads(entry.data)
                continue
            try:
                self._load(MapRecord.from_json(entry.data), from_journal=entry.notebook is None)
            except ValueError:
                store.warn_of_damage(entry)
        self.known, self._outdated = map_versions.merged(self._versions.values())

    def _load(self, record: MapRecord, *, from_journal: bool) -> None:
        self.spent = max(self.spent, record.spent)
        self.caveat = record.caveat or self.caveat
        self.budgets.update(record.budgets)
        self.server_errors |= {item.key: item for item in record.server_errors}
        self.setups |= record.setups
        for job in record.jobs:
            if job.token not in self._jobs or job.revision > self._jobs[job.token].revision:
                self._jobs[job.token] = job
        if record.left_out is not None:
            self._left_out = max(self._left_out, (record.time, record.left_out))
        self._versions.setdefault(record.asker, MapVersion(record.asker)).add(record, from_journal=from_journal)

    def choose_version(self, keys: Sequence[str], *, fresh: bool) -> None:
        """Settle which result each of these items has, where several maps have asked it."""
        asker = self._asker or Asker(digest(sorted(keys))[:12])
        versions = map_versions.ranked(self._versions.values(), asker, set(keys))
        self.known, self._outdated = map_versions.merged(versions)
        if self._asker is None:  # a program's map adds to the nearest one, unless it is to replace answers
            nearest = versions[0].asker if versions and not fresh else None
            self._asker = nearest or asker

    def is_from_earlier_release(self, item: Item) -> bool:
        """Return whether this result was recorded before askers were noted."""
        earlier = self._versions[None].items.get(item.key) if None in self._versions else None
        return earlier is not None and earlier.time == item.time

    @property
    def results_elsewhere(self) -> int:
        """How many results were too many for an output, and are in no journal here."""
        return max(0, self._left_out[1] - len(self.known))

    def give_up_results_elsewhere(self) -> None:
        """Note that the user would rather pay for them again."""
        self._left_out = (max(_now(), self._left_out[0] + 1), 0)
        self._note(left_out=0, time=self._left_out[0])

    def is_outdated(self, key: str) -> bool:
        return key in self._outdated and key in self.known and self.known[key].time <= self._outdated[key]

    def outdate(self, keys: Iterable[str]) -> None:
        """Begin a fresh run of these items. It counts from its first result, so one that can't start costs none."""
        self._to_outdate = {key: self.known[key].time for key in keys if key in self.known}

    def time_for(self, key: str) -> int:
        """Return the time for an item's new result, which is later than its old one's even if clocks differ."""
        return max(_now(), self.known[key].time + 1 if key in self.known else 0)

    def add(self, *items: Item, cost: float = 0) -> None:
        """Add items and cost, and start writing them. Items added during a write share the next journal line."""
        if items or cost:
            self.spent += cost
            self.known |= {item.key: item for item in items}
            self._unwritten += items
            self._note()

    def add_server_error(self, item: Item) -> None:
        """Save a failure that is asked again by the next run, which then knows it from an outage."""
        self.server_errors[item.key] = item
        self._unwritten_errors.append(item)
        self._note()

    def key_of(self, setup: RecordedSetup) -> str:
        """Return the key by which an item names its setup."""
        if setup not in self._setup_keys:
            self._setup_keys[setup] = digest(vars(setup))[:6]
            self.setups[self._setup_keys[setup]] = setup
        return self._setup_keys[setup]

    def save_job(self, job: RecordedJob) -> None:
        """Start writing a job's present state."""
        earlier = self._jobs.get(job.token)
        self._jobs[job.token] = job = dataclasses.replace(job, revision=earlier.revision + 1 if earlier else 0)
        self._note(jobs=(*self._unwritten_fields.get("jobs", ()), job))

    def awaited(self, job: RecordedJob) -> list[str]:
        """Return the keys of a job's requests that have had no result since it was submitted."""
        return [key for key in job.keys if key not in self.known or self.known[key].time < job.time]

    def jobs_for(self, keys: Iterable[str]) -> list[RecordedJob]:
        """Return the jobs from which any of these keys is awaited, oldest first."""
        jobs = [job for job in self._jobs.values() if job.keys]
        wanted = set(keys) if jobs else set()
        return sorted((job for job in jobs if not wanted.isdisjoint(self.awaited(job))), key=lambda job: job.time)

    def adopt(self, items: Iterable[Item]) -> None:
        """Write the items that were just signed, or that the journal lacks for this asker.

        They then survive a cleared output, and another map's fresh run.
        """
        own = self._versions.get(self._asker)
        journalled = own.journalled if own else set()
        new = [item for item in items if (item.key, item.time) not in journalled or item is not self.known[item.key]]
        self.add(*new)

    def ended_by(self, budget: float) -> None:
        if budget not in self.budgets:
            self.budgets.add(budget)
            self._note()

    def _note(self, **fields: Any) -> None:
        """Start writing a line, which will have these fields too."""
        self._unwritten_fields |= fields
        self._changed = True
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write())

    async def _write(self) -> None:
        while self._changed:
            record = self._record(os.urandom(6).hex(), self._unwritten, self._unwritten_errors)
            record = dataclasses.replace(record, **self._unwritten_fields)
            self._unwritten = []
            self._unwritten_errors = []
            self._unwritten_fields = {}
            self._changed = False
            if record.items and self._to_outdate:
                record = dataclasses.replace(record, outdated=self._to_outdate)
                self._outdated |= self._to_outdate
                self._to_outdate = {}
            await off_loop(lambda: self.store.keep(record.as_json()), Scope())  # noqa: B023

    async def written(self) -> None:
        """Wait until all is written, with whatever an earlier run could not write."""
        with contextlib.suppress(asyncio.CancelledError):  # the loop is closing
            if self._writer:
                await self._writer
            self.in_journal = await off_loop(self.store.write_unwritten, Scope())

    def _record(self, id: str, items: Sequence[Item], server_errors: Sequence[Item]) -> MapRecord:
        question = self._question
        return MapRecord(
            id,
            _now(),
            question.digest,
            question.model or question.default_model,
            question.prompt,
            tuple(items),
            self.spent,
            tuple(sorted(self.budgets)),
            self.caveat,
            home=question.notebook.home if question.notebook else None,
            asker=self._asker,
            server_errors=tuple(server_errors),
            setups={item.setup: self.setups[item.setup] for item in items if item.setup in self.setups},
        )

    def for_output(self, keys: Sequence[str]) -> MapRecord | None:
        """Return one record of these items for the cell's output. It stays the same until one of them changes."""
        items = [self.known[key] for key in keys if key in self.known]
        errors = [self.server_errors[key] for key in keys if key in self.server_errors and key not in self.known]
        is_short = self.results_elsewhere > 0
        jobs = self.jobs_for(keys)
        if not (items or jobs or is_short):
            return None
        stamps = [(item.key, item.time) for item in [*items, *errors]]
        stamps += [(f"{job.token} {job.revision}", job.time) for job in jobs]
        return dataclasses.replace(
            self._record(digest(self._question.digest, self._asker, stamps)[:12], items, errors),
            time=self._left_out[0] if is_short else max(time for _, time in stamps),
            outdated={item.key: item.time for item in items if self.is_outdated(item.key)},
            jobs=tuple(jobs),
            left_out=self._left_out[1] if is_short else None,
        )


def _now() -> int:
    return time.time_ns() // 10**6
