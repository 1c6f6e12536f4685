"""Finds the columns of the user's values that identify people, and knows their cells wherever they turn up."""

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...features.people import WITHHELD, identifies_people, role_of_column
from ...features.people_in_text import without_identifiers
from . import attributes_of, kind_of

_KNOWN_ROWS = 50_000  # at the start of a column, whose cells are known elsewhere
_LAST_ROWS = 500  # which tail() shows
_MOST_KNOWN = 400_000  # cells in all; then only the ends of further columns
_MOST_COMPARED = 2_000_000  # rows
_MOST_SHOWN = 2_000  # cells of a value that is given whole
_EXAMPLES = 30
_MOST_COLUMNS = 200
_MOST_VISITED = 60  # values within one variable
_KEY = 24  # leading characters by which a cell is known, as a printed table cuts long ones short
_WORD = re.compile(r"\w+|[^\w\s]")


class SampledColumn(NamedTuple):
    name: object
    examples: Sequence[Any]
    cells: Callable[[int], Iterable[Any]]  # gives so many first cells, and the last few


def personal_columns(name: str, value: Any) -> list[SampledColumn]:
    """Return the columns that identify people in a variable, or in the frames, lists and objects that it holds."""
    found = []
    queue: list[tuple[object, Any]] = [(name, value)]
    for label, item in queue:  # it grows as we go
        with contextlib.suppress(Exception):  # a subclass may break anything, and another thread may change it
            columns, names = _columns_of(label, item)
            found += [column for column in columns if identifies_people(column.name, column.examples, names)]
            queue += itertools.islice(_held_by(label, item), max(0, _MOST_VISITED - len(queue)))
    return found


def is_personal(name: object, cells: Any, beside: Iterable[object] = ()) -> bool:
    """Return whether a series or an index of pandas or polars identifies people."""
    return _may_identify(name, cells.dtype) and identifies_people(name, _of_series(name, cells).examples, beside)


def holds_a_cell(value: Any, columns: Sequence[SampledColumn]) -> bool:
    """Return whether a single value, or the start of a list, array, series or frame, is among these columns' cells."""
    if not columns:
        return False
    kind = kind_of(value)
    if kind.endswith(("frame", "series")):
        items = getattr(value, "iloc", value)[:_MOST_SHOWN].to_numpy().flat[:_MOST_SHOWN].tolist()
    elif kind == "array":
        items = value.flat[:_MOST_SHOWN].tolist()
    elif type(value) in (list, tuple):
        items = list(value[:_MOST_SHOWN])
    else:
        items = [value.item() if hasattr(value, "dtype") else value] if kind in ("str", "scalar") else []
    cells = (cell for item in items for cell in (item if type(item) is tuple else [item]))
    wanted = {str(cell) for cell in cells if kind_of(cell) in ("str", "scalar")} - {"nan", "None", "NaT", "<NA>", ""}
    return bool(wanted) and any(not wanted.isdisjoint(map(str, column.cells(_MOST_COMPARED))) for column in columns)


def _may_identify(name: object, dtype: Any) -> bool:
    is_text = dtype.kind in "OU" if hasattr(dtype, "kind") else str(dtype).startswith(("String", "Categ", "Enum"))
    return is_text or role_of_column(name) in ("number", "birth")


def _of_series(name: object, series: Any) -> SampledColumn:
    cells = getattr(series, "iloc", series)

    def part(rows: slice) -> list[Any]:
        some = cells[rows]
        return list(some.to_list() if hasattr(some, "to_list") else some.tolist())

    def ends(count: int) -> list[Any]:
        return part(slice(count)) + part(slice(max(count, len(series) - _LAST_ROWS), None))

    step = max(1, len(series) // _EXAMPLES) | 1
    examples = part(slice(None, None, step))
    if step > 1:  # the first cells are those that a summary shows
        examples += part(slice(1, 6))
    return SampledColumn(name, examples, ends)


def _of_items(name: object, items: Callable[[], Iterable[Any]]) -> SampledColumn:
    return SampledColumn(
        name, list(itertools.islice(items(), _EXAMPLES)), lambda count: itertools.islice(items(), count)
    )


def _columns_of(name: object, value: Any) -> tuple[list[SampledColumn], list[Any]]:
    """Return the columns that a value itself has, and the names of all of them."""
    kind = kind_of(value)
    if kind.endswith("frame"):
        names = list(value.columns[:_MOST_COLUMNS])
        is_pandas = kind == "pandas frame"
        columns = [
            _of_series(label, value.iloc[:, at] if is_pandas else value.to_series(at))
            for at, (label, dtype) in enumerate(zip(names, value.dtypes, strict=False))
            if _may_identify(label, dtype)
        ]
        return [*columns, *(_of_index(value.index) if is_pandas else ())], names
    if kind.endswith("series"):
        label = name if getattr(value, "name", None) in (None, "") else value.name
        own = [_of_series(label, value)] if _may_identify(label, value.dtype) else []
        if not hasattr(value, "iloc"):
            return own, []
        is_a_row = value.dtype.kind == "O" and len(value) <= _MOST_COLUMNS
        fields, names = _of_fields(dict(value.items())) if is_a_row else ([], [])
        return [*own, *_of_index(value.index), *fields], names
    if kind == "array" and value.dtype.names and value.ndim == 1:
        return [_of_series(field, value[field]) for field in value.dtype.names], list(value.dtype.names)
    if kind == "array" and value.ndim in (1, 2) and _may_identify(name, value.dtype):
        table = value[:, None] if value.ndim == 1 else value
        return [_of_series(name, table[:, at]) for at in range(min(table.shape[1], _EXAMPLES))], []
    if kind == "dict":
        fields, names = _of_fields(value)
        keys = _of_items(name if role_of_column(name) == "person" else None, lambda: dict.keys(value))
        return [keys, *_of_rows(name, lambda: dict.values(value))[0], *fields], names
    if kind in ("list", "tuple", "set", "frozenset") and not _fields_of(value):
        base: Any = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}[kind]
        return _of_rows(name, lambda: base.__iter__(value))
    return _of_fields({name: value} if kind == "str" else _fields_of(value))


def _of_index(index: Any) -> list[SampledColumn]:
    if index.nlevels > 1:
        return [_of_series(level.name, level) for level in index.levels if _may_identify(level.name, level.dtype)]
    return [_of_series(index.name, index)] if _may_identify(index.name, index.dtype) else []


def _of_fields(fields: dict[Any, Any]) -> tuple[list[SampledColumn], list[Any]]:
    """Return each field of one record as a column of one cell."""
    first = list(itertools.islice(dict.items(fields), _MOST_COLUMNS))
    named = [(key, item) for key, item in first if role_of_column(key)]
    return [_of_items(key, functools.partial(list, [item])) for key, item in named], [key for key, _ in first]


def _of_rows(name: object, rows: Callable[[], Iterable[Any]]) -> tuple[list[SampledColumn], list[Any]]:
    """Return the columns of some items: their fields if they are records or rows, and otherwise themselves."""
    names = list(itertools.islice(_cells_of(next(iter(rows()), None)), _EXAMPLES))
    if not names:
        return [_of_items(name, rows)], []

    def cells(key: object) -> Iterator[Any]:
        return (_cells_of(row).get(key) for row in rows())

    return [_of_items(key, functools.partial(cells, key)) for key in names], names


def _cells_of(row: Any) -> dict[Any, Any]:
    if type(row) in (list, tuple):
        return dict(enumerate(row[:_EXAMPLES]))
    return row if type(row) is dict else _fields_of(row)


def _fields_of(value: Any) -> dict[Any, Any]:
    if isinstance(value, tuple):
        return dict(zip(getattr(type(value), "_fields", ()), tuple.__iter__(value), strict=False))
    return attributes_of(value) if kind_of(value) in ("record", "other") else {}


def _held_by(name: object, value: Any) -> Iterator[tuple[object, Any]]:
    kind = kind_of(value)
    pairs: Iterable[tuple[object, Any]] = dict.items(value) if kind == "dict" else _fields_of(value).items()
    if type(value) in (list, tuple):
        pairs = ((name, item) for item in value)
    for label, item in itertools.islice(pairs, _EXAMPLES):
        if kind_of(item) not in ("str", "bytes", "scalar", "function", "type", "module", "other"):
            yield label, item


class Identities:
    """The cells of all the columns that identify people among some variables. It keeps none of the variables."""

    def __init__(self, namespace: Mapping[str, Any]) -> None:
        self._cells: dict[str, str] = {}  # by their first characters
        for name, value in namespace.items():
            for column in personal_columns(name, value):
                with contextlib.suppress(Exception):  # as in personal_columns
                    cells = column.cells(_KNOWN_ROWS if len(self._cells) < _MOST_KNOWN else _LAST_ROWS)
                    self._cells.update({text[:_KEY]: text for text in map(_as_known, cells) if len(text) > 1})

    def withheld_from(self, text: str) -> str:
        """Return the text without these cells, and without e-mail addresses and the like."""
        if not self._cells:
            return without_identifiers(text)
        words = [found.span() for found in _WORD.finditer(text)]
        pieces = []
        done = 0
        for number, (start, _) in enumerate(words):
            if start >= done and (end := self._end_of_cell(text, start, words[number : number + _KEY // 2])):
                pieces += [text[done:start], WITHHELD]
                done = end
        return without_identifiers("".join([*pieces, text[done:]]))

    def _end_of_cell(self, text: str, start: int, words: Sequence[tuple[int, int]]) -> int:
        """Return where the longest cell that starts here ends, or 0."""
        if cell := self._cells.get(text[start : start + _KEY]):
            return start + len(os.path.commonprefix([cell, text[start : start + len(cell)]]))  # noqa: RUF071
        ends = [end for _, end in words if end - start < _KEY and text[start:end] in self._cells]
        return ends[-1] if ends else 0


def _as_known(cell: Any) -> str:
    """Return a cell as a text to look for. Short numbers and dates would be found in all other data too."""
    if isinstance(cell, str):
        text = cell.strip()
        is_common = (text.isdigit() and len(text) < 7) or text.lower() in ("na", "n/a", "nan", "none", "unknown")
        return "" if is_common or re.fullmatch(r"\d{4}-\d\d-\d\d", text) else text
    return str(int(cell)) if type(cell) in (int, float) and 10**6 <= cell < 10**18 else ""
