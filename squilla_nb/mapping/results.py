"""A map's results: a list that also knows what went wrong and what each item cost."""

# An exported notebook gets a copy of this module, so it imports nothing of ours but the error.

import dataclasses
import enum
import importlib.util
from collections.abc import Mapping
from typing import Any

from ..types.errors import UsageError

_NOT_RUN = "Not run"


class Results(list[Any]):
    """The answers in the items' order, with None where there is none."""

    def __init__(self, count: int, fields: list[str], library: str, index: Any) -> None:
        super().__init__([None] * count)
        self._fields, self._library, self._index = fields, library, index
        self._outcomes: list[tuple[str | None, float | None, str | None]] = [(_NOT_RUN, None, None)] * len(self)

    def _set(self, position: int, value: Any, error: str | None, cost: float | None, model: str) -> None:
        self[position], self._outcomes[position] = value, (error, cost, model)

    @property
    def errors(self) -> dict[int, str]:
        """Why each item failed, by its position. One that was not run has not failed."""
        return {position: error for position, (error, _, model) in enumerate(self._outcomes) if error and model}

    def to_frame(self) -> Any:
        """A column for each field of the answers, then error, cost and model. It is polars' if the items were."""
        if len(self) != len(self._outcomes):
            raise UsageError("These results no longer line up with their items. Run the map again, which is free.")
        rows = [{} if error else _fields_of(value) for value, (error, _, _) in zip(self, self._outcomes, strict=True)]
        names = dict.fromkeys(name for row in rows for name in row) or self._fields
        columns = {str(name): [row.get(name) for row in rows] for name in names}
        for place, name in enumerate(("error", "cost", "model")):
            while name in columns:  # the answer's own field keeps its name
                name += "_"
            columns[name] = [outcome[place] for outcome in self._outcomes]
        library = self._library or next(filter(importlib.util.find_spec, ("pandas", "polars")), None)
        if library is None:
            raise UsageError("to_frame() needs pandas or polars. Install one of them.")
        return _polars_frame(columns) if library == "polars" else _pandas_frame(columns, self._index)


def _fields_of(value: Any) -> Mapping[Any, Any]:
    if hasattr(type(value), "model_dump"):
        value = value.model_dump()
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = dataclasses.asdict(value)
    elif hasattr(type(value), "_asdict"):
        value = value._asdict()
    fields = value if isinstance(value, Mapping) else {"value": value}
    return {name: cell.value if isinstance(cell, enum.Enum) else cell for name, cell in fields.items()}


def _pandas_frame(columns: dict[str, list[Any]], index: Any) -> Any:
    import pandas

    def column(cells: list[Any]) -> Any:
        kinds = set(map(type, cells))
        gaps = kinds in ({int, type(None)}, {bool, type(None)})  # else they would turn into floats or objects
        return pandas.array(cells) if gaps else cells

    return pandas.DataFrame({name: column(cells) for name, cells in columns.items()}, index=index)


def _polars_frame(columns: dict[str, list[Any]]) -> Any:
    import polars

    return polars.DataFrame(columns, strict=False)
