"""The record of a map. docs/record-format.md has the format; old ones must always stay readable."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from ..types.messages import Usage
from .record import MARKER, Home, Record, validator, without_unused


@dataclass(frozen=True, slots=True)
class Item:
    """The answer or permanent failure of one item of a map. Its whole turn is kept only if it made calls."""

    key: str
    time: int
    text: str = ""
    failure: str | None = None
    label: str = ""
    usage: Usage = field(default_factory=Usage)
    spent_before: float = 0  # by all runs of the map, when this item began
    turn: Record | None = None

    def as_json(self) -> dict[str, Any]:
        """Return the item as a dict without its empty fields, since one output may hold thousands of items."""
        usage = {name: value for name in Usage.__slots__ if (value := getattr(self.usage, name)) or name == "cost"}
        fields = {name: getattr(self, name) for name in self.__slots__}
        fields["usage"] = {name: value for name, value in usage.items() if value is not None}
        fields["spent_before"] = round(self.spent_before, 12)
        fields["turn"] = self.turn and dataclasses.asdict(self.turn, dict_factory=without_unused)
        return {name: value for name, value in fields.items() if value}


@dataclass(frozen=True)
class MapRecord:
    """Some of a map's items. `spent` is what all its runs had cost by then."""

    id: str
    time: int
    question: str
    model: str
    prompt: str
    items: tuple[Item, ...]
    spent: float = 0
    budgets: tuple[float, ...] = ()
    caveat: str | None = None
    outdated: dict[str, int] = field(default_factory=dict)  # by key, the time of a result that a fresh run replaces
    home: Home | None = None

    def as_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if value or name not in ("outdated", "home")}
        fields |= {"home": dataclasses.asdict(self.home)} if self.home else {}
        version = 3 if any(item.turn and item.turn.rules >= 3 for item in self.items) else 2
        return {MARKER: version, **fields, "items": [item.as_json() for item in self.items]}

    @classmethod
    def from_json(cls, data: bytes) -> "MapRecord":
        record: MapRecord = validator(MapRecord).validate_json(data)
        for item in record.items:
            if item.turn:
                item.turn.check()
        return record
