"""What a caller asks of a map, checked."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..features.typed_answers import TypedAnswer
from ..journal.staleness import TurnInputs
from ..types.config import check_count
from ..types.errors import UsageError
from ..types.messages import Message
from .items import Items

AT_ONCE, MOST_AT_ONCE = 8, 512
MOST_REPEATS, MAX_REQUESTS = 100, 500_000


@dataclass(frozen=True)
class Plan:
    items: Items
    render: Callable[[Any], Message]
    answer: TypedAnswer | None
    inputs: TurnInputs
    concurrency: int = AT_ONCE
    sample: int | None = None
    budget: float | None = None
    strict: bool = False
    fresh: bool = False
    retry: bool = False
    is_attended: bool = False
    # The key and time of each item whose calls have had their effects here. The map adds those that it runs.
    items_run: set[tuple[str, int]] = field(default_factory=set)
    repeat: int = 1
    batch: bool = False
    cancels_batch: bool = False
    is_recorded: bool = True  # so that the next run finds what this one did
    how_to_cancel: str = 'run it with batch="cancel"'
    tools: tuple[str, ...] = ()  # their names

    def __post_init__(self) -> None:
        check_count("concurrency", self.concurrency)
        if self.concurrency > MOST_AT_ONCE:
            raise UsageError(f"At most {MOST_AT_ONCE} items can run at once, not {self.concurrency:,}.")
        if self.sample is not None:
            check_count("sample", self.sample)
        budget = self.budget
        if budget is not None and (type(budget) not in (int, float) or not 0 <= budget < math.inf):
            raise UsageError(f"budget must be a number of dollars, such as 2.5, not {budget!r}.")
        if self.fresh and self.retry:
            raise UsageError("fresh asks again for every item, and retry only for those that failed. Choose one.")
        check_count("repeat", self.repeat)
        if self.repeat > MOST_REPEATS or self.repeat * len(self.items.values) > MAX_REQUESTS:
            raise UsageError(
                f"An item can be asked {MOST_REPEATS} times, and a map can make {MAX_REQUESTS:,} requests. Repeat less."
            )
        if not isinstance(self.batch, bool):
            raise UsageError(f'batch must be True, False or "cancel", not {self.batch!r:.40}.')
        if (self.batch or self.cancels_batch) and not self.is_recorded:
            raise UsageError('With replay "off", a batch could be neither collected later nor cancelled. Use "auto".')
        if self.batch and self.tools:
            raise UsageError("A batch gets one reply for each item, so it can't use tools. Take out one or the other.")
