"""A map's requests: one for each row, or several if it is repeated. A row's have consecutive numbers."""

from collections.abc import Sequence

from ..types.messages import Message
from .plan import Plan


class Requests:
    """`keys` has every request's key. The first `wanted` are those of this run, which may be a sample."""

    def __init__(self, messages: Sequence[Message], row_keys: Sequence[str], plan: Plan, preamble: str) -> None:
        self._messages = messages
        self._items = plan.items
        self._repeat = plan.repeat
        self._fixed_size = len(preamble) + len(plan.answer.instruction if plan.answer else "")
        # A row's first request has the row's own key, so that raising the count pays only for the others.
        self.keys = [f"{key}#{turn + 1}" if turn else key for key in row_keys for turn in range(plan.repeat)]
        self.rows_wanted = min(plan.sample or len(messages), len(messages))
        self.wanted = self.rows_wanted * plan.repeat

    def message(self, number: int) -> Message:
        return self._messages[number // self._repeat]

    def name(self, number: int) -> str:
        row, turn = divmod(number, self._repeat)
        return self._items.name_of(row) + (f" ({turn + 1})" if self._repeat > 1 else "")

    def size(self, number: int) -> int:
        """Return a request's bytes."""
        return self._fixed_size + len(self.message(number).text.encode())
