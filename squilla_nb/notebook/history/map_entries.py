"""What the history, an export and the next turn say of a map."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...journal.store import Entry
from ...text import clip, one_line, plural

_MOST_TOLD = 5  # maps
_LONGEST_TOLD = 1_500  # characters of a prompt


@dataclass(frozen=True)
class MapEntry:
    """One map of the notebook. One that is known only from its record has no `items`, `counts` or `results`."""

    prompt: str
    model: str
    answered: int
    failed: int
    items: str = ""  # the expression after --each
    out: str | None = None
    counts: tuple[str, ...] = ()
    results: Any = field(default=None, repr=False, compare=False)

    @property
    def outcome(self) -> str:
        return f"{plural(self.answered, 'item')} answered" + (f", {self.failed:,} failed" if self.failed else "")

    def lines(self) -> list[str]:
        """Return its lines in the history."""
        over = f" of {one_line(self.items, 60)}" if self.items else ""
        heading = f"Map{over} [{self.outcome}, {one_line(self.model, 80)}] {one_line(self.prompt, 200)}"
        return [heading, *(f"  {counts}" for counts in self.counts)]


def recorded_map(entries: Iterable[Entry]) -> MapEntry | None:
    """Return the map whose record one of these entries is, if any."""
    for entry in entries:
        if entry.is_map:
            from ...journal.map_record import MapRecord

            with contextlib.suppress(ValueError):
                record = MapRecord.from_json(entry.data)
                items = [*record.items, *record.server_errors]
                rows = {item.key.partition("#")[0] for item in items}
                answered = {item.key.partition("#")[0] for item in items if not item.failure}
                model = next((label for label, _ in Counter(item.label for item in items).most_common(1)), record.model)
                return MapEntry(record.prompt, model, record.left_out or len(answered), len(rows - answered))
    return None


def for_the_model(maps: Sequence[MapEntry]) -> list[str]:
    """Return a remark on each of the latest maps. It holds no answer, so it suits every privacy level."""
    latest = {(entry.prompt, entry.out): entry for entry in maps}
    remarks = []
    for entry in list(latest.values())[-_MOST_TOLD:]:
        items = f"`{one_line(entry.items, 100)}`" if entry.items else "a table or list"
        kept = (
            f" The answers are the list `{entry.out}`; .to_series() puts them on the items' index." if entry.out else ""
        )
        remarks.append(
            f"Earlier, the user had a model ({one_line(entry.model, 80)}) answer this for each item of {items}: "
            f'"{clip(entry.prompt, _LONGEST_TOLD)}" ({entry.outcome}).{kept}'
        )
    return remarks
