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
