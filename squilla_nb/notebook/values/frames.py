"""Summarises the frames and series of pandas and polars, with what would trip up an analysis of them."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

from ...features.masking import mask_for
from ...features.secrets import is_secret_field, kind_of_name
from ...text import plural
from . import library_of, pitfalls
from .brief import Brief, listed
from .labels import has_named_columns

_CHECKED_CELLS, _CHECKED_ROWS, _ROWS_IN_DETAIL = 1_200_000, 200_000, 1_000_000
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
    for (name, cells), (_, few) in zip(_columns(checked), _columns(samples), strict=True):
        if not (is_counted or brief.shows(name, doubtful=has_named_columns(frame))):
            private.append(brief.dtype(cells.dtype))
            continue
        notes, has_all = _notes(_Column(name, cells), brief, has_statistics=has_samples and shown <= _DETAILED_COLUMNS)
        distinct = {} if has_all else dict.fromkeys(brief.entry(name, cell) for cell in few.to_list())
        sample = f", such as {', '.join(itertools.islice(distinct, brief.rows))}" if distinct else ""
        lines.append("; ".join([f"    {brief.brief(name)} {brief.dtype(cells.dtype)}{sample}", *notes]))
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
        yield f"Only the first {len(checked):,} rows were checked."


def _notes(column: _Column, brief: Brief, *, has_statistics: bool) -> tuple[list[str], bool]:
    """Return remarks on a column, and whether they name all its values."""
    notes: list[str] = []
    with contextlib.suppress(Exception):  # lists in cells, or an odd type
        name, missing = column.name, column.missing() if brief.values else 0
        notes += [f"{missing:,} missing"] if missing else []
        if column.is_text:
            notes += pitfalls.of_texts(name, column.spread(_TEXTS_IN_DETAIL if brief.detailed else _TEXTS), brief)
        known, is_key = len(column.cells) - missing, pitfalls.is_key(name)
        if not brief.values or known < 2 or not (is_key or (brief.detailed and has_statistics)):
            return notes, False
        distinct = column.distinct()
        if is_key:
            notes.append(pitfalls.of_key(known, distinct))
        elif distinct <= _FEW_VALUES:
            return [*notes, ", ".join(f"{brief.entry(name, cell)} ×{count:,}" for cell, count in column.counts())], True
        elif column.is_ordered():
            low, high = (brief.entry(name, end) for end in (column.cells.min(), column.cells.max()))
            notes.append(f"{distinct:,} distinct, from {low} to {high}")
        else:
            notes.append(f"{distinct:,} distinct")
    return notes, False


def index_text(index: Any, brief: Brief) -> str:
    if type(index).__name__ == "RangeIndex":
        return ""
    names = [name for name in index.names if name is not None]
    sample = brief.sample(index[: brief.rows].tolist(), len(index))
    repeats = " with repeated labels" if brief.values and not index[:_CHECKED_ROWS].is_unique else ""
    return f", index {brief.names(names, len(names)) or 'unnamed'} ({brief.dtype(index.dtype)}){repeats}{sample}"


def series_text(series: Any, brief: Brief, *, has_samples: bool = True) -> str:
    """Describe a series, an index or a column's array. A row's name is its label, so no name is above doubt."""
    is_pandas, name = _is_pandas(series), getattr(series, "name", None)
    has_index = is_pandas and hasattr(series, "iloc")
    cells = series.iloc if has_index else series
    title = f" {brief.brief(name)}" if name is not None and brief.shows(name, doubtful=True) else ""
    text = f"{title}, {len(series):,} × {brief.dtype(series.dtype)}"
    notes: list[str] = []
    has_all = False
    if has_index or not is_pandas:
        checked = cells[: _ROWS_IN_DETAIL if brief.detailed else _CHECKED_ROWS]
        notes, has_all = _notes(_Column(name, checked), brief, has_statistics=has_samples)
        if brief.values and len(checked) < len(series):
            notes.append(f"only the first {len(checked):,} were checked")
    if brief.values and has_samples and len(series) and not has_all:
        first = cells[: brief.items].tolist() if is_pandas else cells[: brief.items].to_list()
        text += f": {listed((brief.entry(name, cell) for cell in first), len(series))}"
    index = index_text(series.index, brief).replace(",", ";", 1) if has_index and has_samples else ""
    return "; ".join([text, *notes]) + index


def without_secrets(frame: Any) -> Any:
    """Return the frame, or a copy in which each column of secrets holds a mask."""
    for position, name in enumerate(frame.columns[:10_000]):
        if type(name) is not str or not kind_of_name(name):
            continue
        first = frame.iloc[:20, position] if _is_pandas(frame) else frame[name][:20]
        if not any(is_secret_field(name, cell) for cell in first.to_list()):
            continue
        if _is_pandas(frame):
            frame = frame.copy(deep=False)
            frame.isetitem(position, mask_for(name))
        else:
            import polars

            frame = frame.with_columns(polars.lit(mask_for(name)).alias(name))
    return frame
