"""Summarises the frames and series of pandas and polars, with what would trip up an analysis of them."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ...features.masking import mask_for
from ...features.people import WITHHELD
from ...features.secrets import kind_of_name, role_of_name
from ...text import plural
from . import library_of, personal, pitfalls
from .brief import Brief, listed
from .labels import has_named_columns

_CHECKED_CELLS, _CHECKED_ROWS, _ROWS_IN_DETAIL = 1_200_000, 200_000, 1_000_000
_COUNTED_ROWS = 2_000_000  # among which missing values are counted, unless each cell is a Python object
PERSONAL = "identifies people, so no examples are sent"
_DETAILED_COLUMNS = 40  # that get statistics
_FEW_VALUES = 8  # that are counted one by one
_TEXTS, _TEXTS_IN_DETAIL = 60, 5_000  # that are read of a column


class _Column:
    """A column of pandas or of polars."""

    def __init__(self, name: Any, cells: Any) -> None:
        self.name, self.cells, self.is_pandas = name, cells, hasattr(cells, "iloc")
        dtype = cells.dtype
        self.is_text = dtype.kind in "OU" if self.is_pandas else str(dtype).startswith(("String", "Categ", "Enum"))

    def missing(self) -> int:
        if self.is_pandas:
            return int(self.cells.array.isna().sum())
        return int(self.cells.null_count() + (self.cells.is_nan().sum() if self.cells.dtype.is_float() else 0))

    def start(self, rows: int) -> "_Column":
        if len(self.cells) <= rows:
            return self
        return _Column(self.name, self.cells.iloc[:rows] if self.is_pandas else self.cells[:rows])

    def holds_objects(self) -> bool:
        dtype = self.cells.dtype
        return self.is_pandas and (str(dtype) == "object" or getattr(dtype, "storage", None) == "python")

    def known(self) -> Any:
        return self.cells.dropna() if self.is_pandas else self.cells.drop_nulls()

    def distinct(self) -> int:
        return int(self.cells.nunique() if self.is_pandas else self.known().n_unique())

    def spread(self, count: int) -> list[Any]:
        """Return about so many cells, from all over the column, without the missing ones."""
        step = max(1, len(self.cells) // count) | 1  # an even step would miss half of what alternates
        some = self.cells.iloc[::step] if self.is_pandas else self.cells.gather_every(step)
        return list(_Column(self.name, some).known().to_list())

    def counts(self) -> list[tuple[Any, int]]:
        if self.is_pandas:
            return [(value, count) for value, count in self.cells.value_counts().items() if count]
        return list(self.known().rename("value").value_counts().sort("count", "value", descending=[True, False]).rows())

    def is_numeric(self) -> bool:
        dtype = self.cells.dtype
        return bool(dtype.kind in "iuf" if self.is_pandas else dtype.is_numeric())

    def is_ordered(self) -> bool:
        dtype = self.cells.dtype
        return bool(dtype.kind in "iufmM" if self.is_pandas else dtype.is_numeric() or dtype.is_temporal())


def _is_pandas(value: Any) -> bool:
    return any(library_of(base) == "pandas" for base in type(value).__mro__)


def _columns(frame: Any) -> Iterator[tuple[Any, Any]]:
    return iter(frame.items()) if _is_pandas(frame) else ((cells.name, cells) for cells in frame.get_columns())


def _corner(frame: Any, rows: Any, columns: int) -> Any:
    return frame.iloc[:, :columns].iloc[rows] if _is_pandas(frame) else frame[:, :columns][rows]


def frame_text(frame: Any, brief: Brief, *, has_samples: bool = True) -> str:
    """Describe a frame's columns. Samples also come from further down, since sorted data repeats at the top."""
    height, width = frame.shape
    shown = min(width, brief.columns)
    most = _ROWS_IN_DETAIL if brief.detailed and shown <= _DETAILED_COLUMNS else _CHECKED_CELLS // max(1, shown)
    checked = _corner(frame, slice(most if brief.detailed else min(most, _CHECKED_ROWS)), shown)
    spread = [*range(min(brief.rows, height)), *range(brief.rows, height, max(1, height // 12))]
    samples = _corner(frame, spread if spread and has_samples and brief.values else slice(0), shown)
    index = index_text(frame.index, brief) if _is_pandas(frame) else ""
    lines = [f", {plural(height, 'row')} × {plural(width, 'column')}{index}"]
    is_counted, private = type(frame.columns).__name__ == "RangeIndex", []
    names = list(checked.columns)
    for (name, cells), (_, few) in zip(_columns(_corner(frame, slice(None), shown)), _columns(samples), strict=True):
        if not (is_counted or brief.shows(name, doubtful=has_named_columns(frame))):
            private.append(brief.dtype(cells.dtype))
            continue
        head = f"    {brief.brief(name)}"
        if _is_personal(name, cells, brief, names):
            lines.append(f"{head} {_personal_column(_Column(name, cells), len(checked), brief)}")
            continue
        has_statistics = has_samples and shown <= _DETAILED_COLUMNS
        notes, has_all = _notes(_Column(name, cells), len(checked), brief, has_statistics=has_statistics)
        distinct = {} if has_all else dict.fromkeys(brief.entry(name, cell) for cell in few.to_list())
        sample = f", such as {', '.join(itertools.islice(distinct, brief.rows))}" if distinct else ""
        lines.append("; ".join([f"{head} {brief.dtype(cells.dtype)}{sample}", *notes]))
    if private:
        types = ", ".join(list(dict.fromkeys(private))[:4])
        lines.append(f"    {plural(len(private), 'column')} ({types}) whose labels may be values, and so are private")
    lines += [f"    … {width - shown:,} more columns"] if width > shown else []
    lines += [f"    {note}" for note in _frame_notes(frame, checked, brief)]
    return "\n".join(lines)


def _frame_notes(frame: Any, checked: Any, brief: Brief) -> Iterator[str]:
    if _is_pandas(frame) and not frame.columns.is_unique:
        twice = frame.columns[frame.columns.duplicated()].unique()
        yield f"Columns that share a name: {brief.names(twice, len(twice), doubtful=has_named_columns(frame))}"
    if 2 * sum(str(name).startswith(("Unnamed: ", "__UNNAMED__")) for name in checked.columns) > checked.shape[1]:
        yield "Most columns have no name, so the header may be in a later row."
    if brief.detailed and brief.values and checked.shape == frame.shape and len(frame) <= _CHECKED_ROWS:
        with contextlib.suppress(Exception):  # lists in cells
            if copies := int(frame.duplicated().sum()) if _is_pandas(frame) else len(frame) - frame.n_unique():
                yield f"Rows that repeat an earlier one: {copies:,}"
    if brief.values and len(checked) < len(frame):
        but = "" if brief.is_former else ", except for missing values"
        yield f"Only the first {len(checked):,} rows were checked{but}."


def _is_personal(name: object, cells: Any, brief: Brief, beside: Iterable[object] = ()) -> bool:
    return brief.withholds_people and personal.is_personal(name, cells, beside)


def _personal_column(column: _Column, rows: int, brief: Brief) -> str:
    """Describe a column with its type and its gaps, and none of its values."""
    dtype = dataclasses.replace(brief, values=False).dtype(column.cells.dtype)
    return "; ".join([dtype, PERSONAL, *_missing(column, rows, brief)])


def _missing(column: _Column, rows: int, brief: Brief) -> list[str]:
    """Return a remark on the missing values, which are counted past the `rows` that get the slower checks."""
    most = _CHECKED_ROWS if column.holds_objects() else _COUNTED_ROWS
    counted = column.start(rows if brief.is_former else max(rows, most))
    missing = counted.missing() if brief.values else 0
    if len(counted.cells) == len(column.cells) or brief.is_former or not brief.values:
        return [f"{missing:,} missing"] if missing else []
    return [f"at least {missing:,} missing" if missing else f"none missing in the first {len(counted.cells):,}"]


def _notes(whole: _Column, rows: int, brief: Brief, *, has_statistics: bool) -> tuple[list[str], bool]:
    """Return remarks on a column, and whether they name all its values. Most come from its first `rows`, and say so."""
    notes: list[str] = []
    name, column = whole.name, whole.start(rows)
    scope = f" in the first {rows:,} rows" if len(whole.cells) > rows and not brief.is_former else ""
    with contextlib.suppress(Exception):  # lists in cells, or an odd type
        notes += _missing(whole, rows, brief)
        if column.is_text:
            notes += _of_texts(column if brief.is_former else whole, brief)
        is_key = pitfalls.is_key(name)
        if brief.values and brief.ranges and not is_key and column.is_numeric():
            notes += _range(whole, brief)
        if not brief.values or not (is_key or (brief.detailed and has_statistics)):
            return notes, False
        if (known := len(column.cells) - column.missing()) < 2:
            return notes, False
        distinct = column.distinct()
        if is_key:
            notes.append(pitfalls.of_key(known, distinct) + scope)
        elif distinct <= _FEW_VALUES:
            counts = ", ".join(f"{brief.entry(name, cell)} ×{count:,}" for cell, count in column.counts())
            return [*notes, counts + scope], not scope
        elif column.is_ordered():
            low, high = (brief.entry(name, end) for end in (column.cells.min(), column.cells.max()))
            notes.append(f"{distinct:,} distinct, from {low} to {high}{scope}")
        else:
            notes.append(f"{distinct:,} distinct{scope}")
    return notes, False


def _range(whole: _Column, brief: Brief) -> list[str]:
    """Return a remark on a numeric column's ends, which show an impossible value or a code for a missing one."""
    column = whole.start(_COUNTED_ROWS)
    ends = column.cells.min(), column.cells.max()
    if len(column.cells) <= brief.rows or any(end is None or str(end) in ("nan", "<NA>") for end in ends):
        return []
    low, high = (_rounded(brief.entry(column.name, end)) for end in ends)
    scope = f" in the first {_COUNTED_ROWS:,} rows" if len(whole.cells) > _COUNTED_ROWS else ""
    return [f"always {low}{scope}" if ends[0] == ends[1] else f"from {low} to {high}{scope}"]


def _rounded(number: str) -> str:
    """Shorten a float with many decimals to six digits."""
    return f"{float(number):.6g}" if re.fullmatch(r"-?\d{1,5}\.\d{5,}(e.*)?", number) else number


def _of_texts(column: _Column, brief: Brief) -> list[str]:
    """Return remarks on a column of text. They say if they come from a sample, which may miss an odd cell."""
    count = _TEXTS_IN_DETAIL if brief.detailed else _TEXTS
    cells = column.spread(count)
    notes = pitfalls.of_texts(column.name, cells, brief)
    is_sample = len(column.cells) // count > 1 and not brief.is_former
    return [f"{note} (in a sample of {len(cells):,})" for note in notes] if is_sample else notes


def index_text(index: Any, brief: Brief) -> str:
    if type(index).__name__ == "RangeIndex":
        return ""
    names = [name for name in index.names if name is not None]
    sample = brief.sample(index[: brief.rows].tolist(), len(index))
    if _has_personal_level(index, brief):
        sample = f", which {PERSONAL}"
    repeats = " with repeated labels" if brief.values and not index[:_CHECKED_ROWS].is_unique else ""
    return f", index {brief.names(names, len(names)) or 'unnamed'} ({brief.dtype(index.dtype)}){repeats}{sample}"


def _has_personal_level(index: Any, brief: Brief) -> bool:
    levels = index.levels if index.nlevels > 1 else [index]
    return any(_is_personal(level.name, level, brief) for level in levels)


def series_text(series: Any, brief: Brief, *, has_samples: bool = True) -> str:
    """Describe a series, an index or a column's array. A row's name is its label, so no name is above doubt."""
    is_pandas, name = _is_pandas(series), getattr(series, "name", None)
    has_index = is_pandas and hasattr(series, "iloc")
    cells = series.iloc if has_index else series
    title = f" {brief.brief(name)}" if name is not None and brief.shows(name, doubtful=True) else ""
    text = f"{title}, {len(series):,} × {brief.dtype(series.dtype)}"
    notes: list[str] = []
    has_all = False
    rows = _ROWS_IN_DETAIL if brief.detailed else _CHECKED_ROWS
    is_personal = _is_personal(name, series, brief)
    if is_personal:
        notes = [PERSONAL]
    elif has_index or not is_pandas:
        notes, has_all = _notes(_Column(name, series), rows, brief, has_statistics=has_samples)
        if brief.values and rows < len(series):
            but = "" if brief.is_former else ", except for missing values"
            notes.append(f"only the first {rows:,} were checked{but}")
    if brief.values and has_samples and len(series) and not has_all and not is_personal:
        first = cells[: brief.items].tolist() if is_pandas else cells[: brief.items].to_list()
        text += f": {listed((brief.entry(name, cell) for cell in first), len(series))}"
    index = index_text(series.index, brief).replace(",", ";", 1) if has_index and has_samples else ""
    return "; ".join([text, *notes]) + index


def without_secrets(frame: Any, brief: Brief) -> Any:
    """Return the frame, or a copy in which each column of secrets holds a mask."""
    for position, name in enumerate(frame.columns[:10_000]):
        if type(name) is str and (kind_of_name(name) or role_of_name(name)):
            first = frame.iloc[:20, position] if _is_pandas(frame) else frame[name][:20]
            if any(brief.is_secret_field(name, cell) for cell in first.to_list()):
                frame = _with_column_of(frame, position, mask_for(name))
    return frame


def without_people(frame: Any, brief: Brief) -> Any:
    """Return a small frame, or a copy in which each column or index that identifies people is withheld."""
    names = list(frame.columns)
    for position, (name, cells) in enumerate(list(_columns(frame))):
        if _is_personal(name, cells, brief, names):
            frame = _with_column_of(frame, position, WITHHELD)
    if _is_pandas(frame) and _has_personal_level(frame.index, brief):
        levels = without_people(frame.index.to_frame(index=False, allow_duplicates=True), brief)
        return frame.set_index([cells for _, cells in levels.items()])
    return frame


def _with_column_of(frame: Any, position: int, text: str) -> Any:
    if _is_pandas(frame):
        frame = frame.copy(deep=False)
        frame.isetitem(position, text)
        return frame
    import polars

    return frame.with_columns(polars.lit(text).alias(frame.columns[position]))
