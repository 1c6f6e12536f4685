"""How earlier releases worded summaries and inspect_variable's results. Their records hold digests of these texts.

What it inherits is still worded as it was. A test pins all of it, so a change there must leave an override here.
"""

import ast
import contextlib
import dataclasses
import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any

from ...features.masking import Mask, Masker
from ...features.secrets import looks_secret
from ...journal.record import Record
from ...runtime.results import summary
from ...text import clip, one_line, plural
from ...types.errors import ToolError, suggest
from ..values import attributes_of, kind_of, library_of, variables
from ..values.brief import CONTAINERS, listed, type_name
from ..values.summaries import Summariser

_HIDDEN = "(value left out: it looks like a secret)"
_LONGEST = 20_000  # characters
_STATISTICS_UP_TO = 1_000_000  # rows


class FormerSummariser(Summariser):
    def _described(self, value: Any, kind: str) -> str:
        if kind in CONTAINERS or kind in ("str", "bytes"):
            return self._sized(value, kind)
        return f"{type_name(value)}{getattr(self, '_' + kind.replace(' ', '_'))(value)}"

    def variable(self, name: str, value: Any) -> str:
        hide = looks_secret(name, value) and kind_of(value) not in ("function", "type", "module")
        return f"{type_name(value)} {_HIDDEN}" if hide else self(value)

    def shows(self, label: object, *, doubtful: bool = False) -> bool:
        return True

    def entry(self, name: object, value: Any, depth: int = 1) -> str:
        return "(secret)" if type(name) is str and looks_secret(name, value) else self.brief(value, depth)

    def dtype(self, dtype: Any) -> str:
        return one_line(str(dtype) if self.values else str(dtype).partition("(categories")[0], self.width)

    def _fields(self, value: Any) -> Mapping[str, Any] | None:
        return attributes_of(value) if kind_of(value) == "record" else None

    def _opaque(self, value: Any) -> str:
        return f"<{type_name(value)}>"

    def _held(self, container: Any, kind: str) -> list[str]:
        return []

    def _record(self, value: Any) -> str:
        return f": {self.brief(value)}" if self.values else self._other(value)

    def _other(self, value: Any) -> str:
        names = [name for name in attributes_of(value) if isinstance(name, str) and not name.startswith("_")]
        return f" with {listed(names[: self.items], len(names))}" if names else ""

    def _table(self, shape: Sequence[int], columns: Iterable[tuple[Any, Any, Iterable[Any]]], note: str = "") -> str:
        lines = [f", {plural(shape[0], 'row')} × {plural(shape[1], 'column')}{note}"]
        for name, dtype, cells in columns:
            distinct = dict.fromkeys(self.entry(name, cell, 1) for cell in cells if self.values)
            sample = ", ".join(itertools.islice(distinct, self.rows))
            lines.append(f"    {self.brief(name)} {self.dtype(dtype)}{f', such as {sample}' if sample else ''}")
        if shape[1] >= len(lines):
            lines.append(f"    … {shape[1] - len(lines) + 1:,} more columns")
        return "\n".join(lines)

    def _pandas_frame(self, frame: Any) -> str:
        """Describe a frame's columns. Samples also come from further down, since sorted data repeats at the top."""
        spread = range(self.rows, len(frame), max(1, len(frame) // 12))
        rows = frame.iloc[[*range(min(self.rows, len(frame))), *spread]].iloc[:, : self.columns]
        columns = ((name, cells.dtype, cells.tolist()) for name, cells in rows.items())
        return self._table(frame.shape, columns, self._index(frame.index))

    def _index(self, index: Any) -> str:
        if type(index).__name__ == "RangeIndex":
            return ""
        names = ", ".join(self.brief(name) for name in index.names if name is not None)
        sample = self.sample(index[: self.rows].tolist(), len(index))
        return f", index {names or 'unnamed'} ({index.dtype}){sample}"

    def _pandas_series(self, series: Any) -> str:
        is_series = hasattr(series, "iloc")
        first = (series.iloc if is_series else series)[: self.items].tolist()
        name = "" if getattr(series, "name", None) is None else f" {self.brief(series.name)}"
        index = self._index(series.index).replace(",", ";", 1) if is_series else ""
        return f"{name}, {len(series):,} × {series.dtype}{self.sample(first, len(series))}{index}"

    def _polars_frame(self, frame: Any) -> str:
        columns = frame.head(self.rows).get_columns()[: self.columns]
        return self._table(frame.shape, ((cells.name, cells.dtype, cells.to_list()) for cells in columns))

    def _polars_series(self, series: Any) -> str:
        sample = self.sample(series.head(self.items).to_list(), len(series))
        return f" {self.brief(series.name)}, {len(series):,} × {self.dtype(series.dtype)}{sample}"


def summaries_as_in(
    record: Record | None, shell: Any, masker: Masker | None, summariser: Callable[[], Summariser]
) -> dict[str, str]:
    """Return the summaries of the variables that gave a record's numbers, as its release would word them."""
    names = {item.place or "" for item in record.depends_on("number in variable")} if record else set()
    if record is None or record.rendering >= 3 or not names:
        return {}
    if record.rendering == 1:
        return former_summaries(shell, names, masker.for_digest if masker else str, summariser().values)
    return summaries_of_0_2(shell, names, masker, summariser())


def former_summaries(shell: Any, names: Set[str], mask: Mask, values: bool) -> dict[str, str]:
    """Return the context's lines on these variables. Those on functions and classes are as they were."""
    summariser = FormerSummariser(mask, values)
    named = ((name, value) for name, value in variables(shell) if name in names)
    return {
        name: clip(summariser.variable(name, value), 1_800)
        for name, value in named
        if kind_of(value) not in ("function", "type")
    }


def summaries_of_0_2(shell: Any, names: Set[str], masker: Masker | None, summariser: Summariser) -> dict[str, str]:
    """As former_summaries, for the records of version 0.2.0. There is no masker if secrets are not masked."""
    former = dataclasses.replace(summariser, mask=masker.formerly if masker else str, is_former=True)
    return {
        name: clip(former.variable(name, value), 1_800)
        for name, value in variables(shell)
        if name in names and kind_of(value) not in ("function", "type")
    }


def _at_length(value: Any, summariser: FormerSummariser) -> str:
    """A long summary. It says what it leaves out."""
    if text := summariser.from_plugin(value, detailed=True):
        return clip(text, _LONGEST)
    kind = kind_of(value)
    wide = kind.endswith("frame") and value.shape[1] > 40
    larger = dataclasses.replace(
        summariser, rows=2 if wide else 5, columns=200, items=30, width=200 if kind != "str" else 4_000
    )
    parts = [larger(value)]
    with contextlib.suppress(Exception):
        parts += _extras(value, kind, larger)
    return clip(summariser.mask("\n".join(parts)), _LONGEST)


def _extras(value: Any, kind: str, summariser: FormerSummariser) -> list[str]:
    if kind in ("function", "type"):
        return [inspect.getsource(value)]
    if kind == "lazy" and library_of(type(value)) == "polars":
        return [f"Columns: {', '.join(value.collect_schema().names())}"]
    if not summariser.values:
        return []
    if kind == "other":
        try:
            return [clip(summariser.mask(repr(value)), 2_000), f"Attributes: {summariser.brief(attributes_of(value))}"]
        except Exception as error:
            return [f"Its repr() raised {summary(error)}"]
    if kind in ("pandas frame", "pandas series") and hasattr(value, "iloc"):
        frame = (value.to_frame() if kind == "pandas series" else value).iloc[:_STATISTICS_UP_TO, :40]
        title = f"Only those samples are shown. Over {len(frame):,} rows and {frame.shape[1]} columns:"
        return [title, *(_statistics(name, cells, summariser) for name, cells in frame.items())]
    if kind in ("polars frame", "polars series"):
        frame = (value.to_frame() if kind == "polars series" else value).head(_STATISTICS_UP_TO)[:, :40]
        title = f"Only those samples are shown. Over {len(frame):,} rows and {frame.width} columns:"
        return [title, *(f"    {cells.name!r}: {cells.null_count():,} missing" for cells in frame.get_columns())]
    if kind == "array" and type(value).__name__ == "ndarray" and value.dtype.kind in "iuf" and 0 < value.size <= 10**8:
        known = value[value == value]
        return [f"{value.size - known.size:,} NaN; from {known.min()} to {known.max()}"]
    return []


def _statistics(name: object, cells: Any, summariser: FormerSummariser) -> str:
    facts = [f"{int(cells.isna().sum()):,} missing"]
    with contextlib.suppress(TypeError):  # lists in cells
        counts = cells.value_counts()
        facts.append(f"{len(counts):,} distinct")
        if not len(counts) or looks_secret(str(name), counts.index[0]):
            pass
        elif len(counts) <= 8:
            facts.append(", ".join(f"{summariser.brief(value)} ×{count:,}" for value, count in counts.items()))
        elif cells.dtype.kind in "iufmM":
            facts.append(f"from {summariser.brief(cells.min())} to {summariser.brief(cells.max())}")
    return f"    {summariser.brief(name)}: {', '.join(facts)}"


def _look_up(path: str, namespace: Mapping[str, Any]) -> tuple[Any, bool]:
    """The value at a name with literal subscripts, and whether it looks secret. It runs no code of the model's."""
    keys: list[Any] = []
    try:
        node = ast.parse(path.strip(), mode="eval").body
        while isinstance(node, ast.Subscript):
            keys.insert(0, ast.literal_eval(node.slice))
            node = node.value
        if not isinstance(node, ast.Name):
            raise ValueError
    except (SyntaxError, ValueError):
        raise ToolError("Give a name, or one with literal subscripts such as df['age']. Else use run_python.") from None
    if node.id not in namespace:
        raise ToolError(f'There is no variable "{node.id}".{suggest(node.id, namespace)}')
    value = namespace[node.id]
    secret = looks_secret(node.id, value)
    for key in keys:
        kind = kind_of(value)
        try:
            if kind == "dict":
                value = dict.copy(value)[key]  # a defaultdict would grow
            elif kind in ("list", "tuple", "array", "pandas frame", "polars frame", "xarray"):
                value = value[key]
            else:
                raise ToolError(f"A {type_name(value)} can't be subscripted here. Use run_python.")
        except ToolError:
            raise
        except Exception:
            raise ToolError(f"That {type_name(value)} has no item {key!r}.") from None
        secret = secret or (isinstance(key, str) and looks_secret(key, value))
    return value, secret and kind_of(value) not in ("function", "type", "module")


def inspected(path: str, namespace: Mapping[str, Any], summariser: FormerSummariser) -> str:
    value, secret = _look_up(path, namespace)
    return f"{type_name(value)} {_HIDDEN}" if secret else _at_length(value, summariser)
