"""Gathers the answers to a map's requests into a result for each row."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from ..journal.map_record import Item
from .labels.classes import folded, label_fields
from .result_list import ResultList, as_plain, fields_of


class Tally:
    """The outcomes so far. Each row is asked `repeat` times, and its requests have consecutive numbers.

    The counts `done`, `failed` and `answered` are of rows.
    """

    def __init__(self, results: ResultList, repeat: int, schema: Mapping[str, Any] | None, label: str) -> None:
        self._results = results
        self._repeat = repeat
        self._voting_fields = list(label_fields(schema))
        self._values: dict[int, Any] = {}
        self._label_rank = (True, math.inf)
        self.items: dict[int, Item] = {}  # by request
        self.label = label
        self.done = 0
        self.failed = 0
        self.has_an_answer = False
        self.tied: set[int] = set()
        if repeat > 1:
            results._consistency = [None] * len(results)

    def is_answered(self, number: int) -> bool:
        return number in self.items and not self.items[number].failure

    def add(self, number: int, item: Item, value: Any) -> None:
        self.items[number] = item
        self.has_an_answer |= item.failure is None
        # The model shown must not depend on which item ended last, or a replay would differ.
        rank = (item.failure is not None, number)
        if rank < self._label_rank:
            self.label = item.label
            self._label_rank = rank
        if self._repeat > 1:
            self._values[number] = value
            self._vote(number // self._repeat)
            return
        self._results._set(number, value, item.failure, item.usage.cost, item.label)
        self.done += 1
        self.failed += item.failure is not None

    def _vote(self, row: int) -> None:
        """Give a row its commonest answer so far. Of those that tie, it takes the one that was asked first."""
        ended = [at for at in range(row * self._repeat, (row + 1) * self._repeat) if at in self.items]
        ballots = {number: self._ballot(self._values[number]) for number in ended if self.is_answered(number)}
        votes = Counter(ballots.values())
        winner = max(ballots, key=lambda number: votes[ballots[number]], default=ended[0])
        item = self.items[winner]
        costs = [cost for number in ended if (cost := self.items[number].usage.cost) is not None]
        self._results._set(row, self._values[winner], item.failure, sum(costs) if costs else None, item.label)
        most = max(votes.values(), default=0)
        assert self._results._consistency is not None
        self._results._consistency[row] = most / self._repeat if most else None
        if len(ended) == self._repeat:
            self.done += 1
            self.failed += not ballots
            if list(votes.values()).count(most) > 1:
                self.tied.add(row)

    def _ballot(self, value: Any) -> str:
        """Return what counts of an answer. Free text beside a label, such as a reason, always differs."""
        plain = as_plain(value)
        if self._voting_fields:
            return repr([fields_of(plain).get(name) for name in self._voting_fields])
        if isinstance(plain, str):
            return folded(plain)
        return repr(sorted(plain.items(), key=repr) if isinstance(plain, dict) else plain)
