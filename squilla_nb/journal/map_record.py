"""The record of a map. docs/record-format.md has the format; old ones must always stay readable."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from ..types.messages import Usage
from .record import MARKER, Home, Record, validator, without_unused

_OMITTED_IF_EMPTY = ("outdated", "home", "asker", "server_errors", "setups", "jobs")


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
    setup: str = ""  # its key in the record's `setups`

    def as_json(self) -> dict[str, Any]:
        """Return the item as a dict without its empty fields, since one output may hold thousands of items."""
        usage = {name: value for name in Usage.__slots__ if (value := getattr(self.usage, name)) or name == "cost"}
        fields = {name: getattr(self, name) for name in self.__slots__}
        fields["usage"] = {name: value for name, value in usage.items() if value is not None}
        fields["spent_before"] = round(self.spent_before, 12)
        fields["turn"] = self.turn and dataclasses.asdict(self.turn, dict_factory=without_unused)
        return {name: value for name, value in fields.items() if value}


@dataclass(frozen=True)
class Asker:
    """Tells one map from others with the same question. `name` is a digest of its --each and --out, or of its items."""

    name: str
    cell: str | None = None


@dataclass(frozen=True)
class RecordedSetup:
    """How the model was asked for some items. `fields` is the JSON of the settings that went with each request."""

    version: str
    access: str = ""
    fields: str = ""
    masks_secrets: bool = True
    is_batch: bool = False


@dataclass(frozen=True)
class RecordedJob:
    """A job at a batch service, with the `keys` that are still to be collected. `token` is our own name for it."""

    token: str
    service: str
    time: int  # of its submission
    keys: tuple[str, ...]
    spent_before: float = 0
    id: str = ""  # the service's, once it has confirmed the job
    revision: int = 0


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
    asker: Asker | None = None
    server_errors: tuple[Item, ...] = ()  # failures that the next run asks again
    left_out: int | None = None  # how many results were too many for an output; 0 once the user has given them up
    setups: dict[str, RecordedSetup] = field(default_factory=dict)
    jobs: tuple[RecordedJob, ...] = ()

    def as_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if value or name not in _OMITTED_IF_EMPTY}
        for name in {"home", "asker"} & fields.keys():
            fields[name] = dataclasses.asdict(fields[name])
        for name in {"items", "server_errors"} & fields.keys():
            fields[name] = [item.as_json() for item in fields[name]]
        if self.setups:
            fields["setups"] = {key: dataclasses.asdict(setup) for key, setup in self.setups.items()}
        if self.jobs:
            fields["jobs"] = [{**vars(job), "keys": list(job.keys)} for job in self.jobs]
        if self.left_out is None:
            del fields["left_out"]
        return {MARKER: self._version(), **fields}

    def _version(self) -> int:
        """Return the oldest format whose readers would not misread this record."""
        if self.left_out or self.jobs:
            return 4
        return max([2, *(item.turn.rules for item in self.items if item.turn)])

    @classmethod
    def from_json(cls, data: bytes) -> "MapRecord":
        record: MapRecord = validator(MapRecord).validate_json(data)
        for item in record.items:
            if item.turn:
                item.turn.check()
        return record
