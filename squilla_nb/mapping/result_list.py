"""A list of a map's answers that also knows their rows, what went wrong, and which of them a person has changed."""

# An exported notebook gets a copy of this module, so it imports nothing of ours but the error.

import copy
import dataclasses
import enum
import importlib.util
import types
from collections.abc import Mapping
from typing import Any

from ..types.errors import UsageError

_NOT_RUN = "Not run"


class ResultList(list[Any]):
    """The answers in the items' order, with None where there is none."""

    # Results that an earlier release pickled lack these.
    _originals: list[Any] | None = None  # the model's answers, as plain data
    _consistency: list[float | None] | None = None
    _corrected: Mapping[int, set[str]] = types.MappingProxyType({})  # the fields that took a person's label
    _is_reordered = False

    def __init__(self, count: int, fields: list[str], library: str, index: Any) -> None:
        super().__init__([None] * count)
        self._fields, self._library, self._index = fields, library, index
        self._outcomes: list[tuple[str | None, float | None, str | None]] = [(_NOT_RUN, None, None)] * count
        self._originals = [None] * count

    def _set(self, position: int, value: Any, error: str | None, cost: float | None, model: str | None) -> None:
        assert self._originals is not None
        self[position] = value
        self._originals[position] = as_plain(value)
        self._outcomes[position] = (error, cost, model)

    @classmethod
    def _restored(cls, values: list[Any], outcomes: list[Any], consistency: Any, *table: Any) -> "ResultList":
        """Return the results that an exported notebook holds as literals."""
        results = cls(len(values), *table)
        for position, (value, outcome) in enumerate(zip(values, outcomes, strict=True)):
            results._set(position, value, *outcome)
        results._consistency = consistency
        return results

    def sort(self, **options: Any) -> None:
        self._is_reordered = True
        super().sort(**options)

    def reverse(self) -> None:
        self._is_reordered = not self._is_reordered
        super().reverse()

    def _lines_up(self) -> bool:
        return len(self) == len(self._outcomes) and not self._is_reordered

    def _check_order(self) -> None:
        if not self._lines_up():
            raise UsageError("These results no longer line up with their items. Run the map again, which is free.")

    def _edited(self) -> list[int]:
        """Return the positions of the answers that are no longer the model's."""
        if self._originals is None or not self._lines_up():
            return []
        pairs = enumerate(zip(self, self._originals, strict=True))
        return [position for position, (now, then) in pairs if now is not then and _differ(as_plain(now), then)]

    def _fields_by_people(self) -> dict[int, list[str]]:
        """Return the fields that a person has labelled or edited, for each position that has any."""
        found = {}
        for position in {*self._edited(), *self._corrected}:
            now = fields_of(as_plain(self[position]))
            then = fields_of(self._originals[position]) if self._originals else now
            labelled = self._corrected.get(position, ())
            found[position] = [
                name for name in now if name in labelled or name not in then or _differ(now[name], then[name])
            ]
        return found

    @property
    def errors(self) -> dict[int, str]:
        """Why each item failed, by its position. One that was not run, or was filled in since, is left out."""
        failed = {position: error for position, (error, _, model) in enumerate(self._outcomes) if error and model}
        return {at: error for at, error in failed.items() if not self._lines_up() or self[at] is None}

    def to_series(self, field: str | None = None) -> Any:
        """The answers on the items' index, or one field of them. It is polars' if the items were."""
        self._check_order()
        if field is None:
            cells = [value.value if isinstance(value, enum.Enum) else value for value in self]
        else:
            rows = [{} if value is None else fields_of(as_plain(value)) for value in self]
            if field not in self._fields and not any(field in row for row in rows):
                raise UsageError(f"The answers have no field {field!r}, only {', '.join(self._fields)}.")
            cells = [row.get(field) for row in rows]
        name = field or "value"
        if self._frame_library() == "polars":
            return importlib.import_module("polars").Series(name, cells, strict=False)
        return importlib.import_module("pandas").Series(_with_gaps(cells), index=self._index, name=name)

    def to_frame(self) -> Any:
        """A column for each field of the answers, then error, cost and model. It is polars' if the items were.

        Repeated answers add `consistency`. If a person gave any label, `source` is "person" or "model".
        Where a person gave only some fields of an answer, `by_person` names them, and the rest are the `model`'s.
        """
        self._check_order()
        by_people = self._fields_by_people()
        shared = {at for at, names in by_people.items() if len(names) < len(fields_of(as_plain(self[at])))}
        outcomes = [
            (None, cost, model if position in shared else None) if position in by_people else (error, cost, model)
            for position, (error, cost, model) in enumerate(self._outcomes)
        ]
        rows = [
            {} if error else fields_of(as_plain(value)) for value, (error, _, _) in zip(self, outcomes, strict=True)
        ]
        names = dict.fromkeys(name for row in rows for name in row) or self._fields
        columns = {str(name): [row.get(name) for row in rows] for name in names}
        ours: dict[str, list[Any]] = {} if self._consistency is None else {"consistency": self._consistency}
        for place, name in enumerate(("error", "cost", "model")):
            ours[name] = [outcome[place] for outcome in outcomes]
        if by_people:
            sources = [None if error else "model" for error, _, _ in outcomes]
            ours["source"] = ["person" if at in by_people else source for at, source in enumerate(sources)]
        if shared:
            ours["by_person"] = [", ".join(map(str, by_people.get(at, ()))) or None for at in range(len(self))]
        for name, cells in ours.items():
            while name in columns:  # the answer's own field keeps its name
                name += "_"
            columns[name] = cells
        if self._frame_library() == "polars":
            return importlib.import_module("polars").DataFrame(columns, strict=False)
        columns = {name: _with_gaps(cells) for name, cells in columns.items()}
        return importlib.import_module("pandas").DataFrame(columns, index=self._index)

    def _frame_library(self) -> str:
        library = self._library or next(filter(importlib.util.find_spec, ("pandas", "polars")), None)
        if library is None:
            raise UsageError("This needs pandas or polars. Install one of them.")
        return library


def as_plain(value: Any) -> Any:
    """Return a copy of an answer as plain data: a dict for a structured one, and an enum's value."""
    if value is None or type(value) in (str, bool, int, float):
        return value
    if isinstance(value, enum.Enum):
        return value.value
    if hasattr(type(value), "model_dump"):
        value = value.model_dump()
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = dataclasses.asdict(value)
    else:
        value = copy.deepcopy(value._asdict() if hasattr(type(value), "_asdict") else value)
    if not isinstance(value, Mapping):
        return value
    return {name: cell.value if isinstance(cell, enum.Enum) else cell for name, cell in value.items()}


def fields_of(plain: Any) -> Mapping[Any, Any]:
    return plain if isinstance(plain, dict) else {"value": plain}


def _differ(one: Any, other: Any) -> bool:
    try:
        return bool(one != other)
    except (TypeError, ValueError):  # such as pandas.NA, which no model gives
        return True


def _with_gaps(cells: list[Any]) -> Any:
    """Return a pandas column's cells. Whole numbers and booleans with gaps would turn into floats or objects."""
    has_gaps = set(map(type, cells)) in ({int, type(None)}, {bool, type(None)})
    return importlib.import_module("pandas").array(cells) if has_gaps else cells
