"""Loads and saves a map's item results and total cost, across all of its runs."""

import asyncio
import contextlib
import dataclasses
import json
import os
import time
from collections.abc import Iterable
from typing import Any

from ..runtime.executors.thread import off_loop
from ..runtime.scopes import Scope
from .map_record import Item, MapRecord
from .matching import Question, RecordStore
from .record import digest


class MapJournal:
    """One map's records. `known` has each item's newest outcome by key; `budgets` are those that have ended a run."""

    def __init__(self, store: RecordStore, question: Question) -> None:
        self.store, self._question = store, question
        self.known: dict[str, Item] = {}
        self.spent = 0.0
        self.budgets: set[float] = set()
        self.caveat: str | None = None
        self.in_journal = True
        self.newer: dict[str, Any] | None = None  # a record that this version can't read
        self._journalled: set[tuple[str, int]] = set()
        self._outdated: dict[str, int] = {}  # the times of the results that a fresh run set out to replace
        self._to_outdate: dict[str, int] = {}
        self._unwritten: list[Item] = []
        self._changed = False
        self._writer: asyncio.Task[None] | None = None
        for entry in question.answered_by(store.entries()):
            if entry.newer:
                self.newer = json.loads(entry.data)
                continue
            try:
                self._merge(MapRecord.from_json(entry.data), from_journal=entry.notebook is None)
            except ValueError:
                store.warn_of_damage(entry)

    def _merge(self, record: MapRecord, *, from_journal: bool) -> None:
        self.spent, self.caveat = max(self.spent, record.spent), record.caveat or self.caveat
        self.budgets.update(record.budgets)
        self._outdated |= {key: max(when, self._outdated.get(key, 0)) for key, when in record.outdated.items()}
        for item in record.items:
            earlier = self.known.get(item.key)
            # On a tie, prefer the journal's copy, which may also have this user's signature.
            if earlier is None or item.time > earlier.time or (item.time == earlier.time and from_journal):
                self.known[item.key] = item
            if from_journal:
                self._journalled.add((item.key, item.time))

    def is_outdated(self, key: str) -> bool:
        return key in self._outdated and key in self.known and self.known[key].time <= self._outdated[key]

    def outdate(self, keys: Iterable[str]) -> None:
        """Begin a fresh run of these items. It counts from its first result, so one that can't start costs none."""
        self._to_outdate = {key: self.known[key].time for key in keys if key in self.known}

    def time_for(self, key: str) -> int:
        """Return the time for an item's new result, which is later than its old one's even if clocks differ."""
        return max(time.time_ns() // 10**6, self.known[key].time + 1 if key in self.known else 0)

    def add(self, *items: Item, cost: float = 0) -> None:
        """Add items and cost, and start writing them. Items added during a write share the next journal line."""
        if not (items or cost or self._changed):
            return
        self.spent += cost
        self.known |= {item.key: item for item in items}
        self._unwritten += items
        self._changed = True
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write())

    def adopt(self, items: Iterable[Item]) -> None:
        """Write the items that the journal lacks or that were just signed, so that they survive a cleared output."""
        new = [
            item for item in items if (item.key, item.time) not in self._journalled or item is not self.known[item.key]
        ]
        if new:
            self.add(*new)

    def ended_by(self, budget: float) -> None:
        if budget not in self.budgets:
            self.budgets.add(budget)
            self._changed = True
            self.add()

    async def _write(self) -> None:
        while self._changed:
            record, self._unwritten, self._changed = self._record(os.urandom(6).hex(), self._unwritten), [], False
            if record.items and self._to_outdate:
                record = dataclasses.replace(record, outdated=self._to_outdate)
                self._outdated, self._to_outdate = self._outdated | self._to_outdate, {}
            self.in_journal &= await off_loop(lambda: self.store.keep(record.as_json()), Scope())  # noqa: B023

    async def written(self) -> None:
        if self._writer:
            with contextlib.suppress(asyncio.CancelledError):  # the loop is closing
                await self._writer

    def _record(self, id: str, items: Iterable[Item]) -> MapRecord:
        question = self._question
        return MapRecord(
            id,
            time.time_ns() // 10**6,
            question.digest,
            question.model or question.default_model,
            question.prompt,
            tuple(items),
            self.spent,
            tuple(sorted(self.budgets)),
            self.caveat,
            home=question.notebook.home if question.notebook else None,
        )

    def for_output(self, keys: Iterable[str]) -> dict[str, Any] | None:
        """Return one record of these items for the cell's output. It stays the same until one of them changes."""
        items = [self.known[key] for key in keys if key in self.known]
        if self.newer or not items:
            return self.newer
        record = self._record(digest(self._question.digest, [(item.key, item.time) for item in items])[:12], items)
        outdated = {item.key: item.time for item in items if self.is_outdated(item.key)}
        return dataclasses.replace(record, time=max(item.time for item in items), outdated=outdated).as_json()
