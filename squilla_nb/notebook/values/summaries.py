"""Summarises values at a bounded cost. Nothing here computes a lazy object or calls an unknown type's repr()."""

import inspect
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ... import _private, _registry
from ...features.secrets import looks_secret
from ...text import one_line, plural
from . import attributes_of, kind_of, library_of

_CONTAINERS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset, "dict": dict}
_BRACKETS = {"list": ("[", "]"), "tuple": ("(", ")")}
HIDDEN = "(value left out: it looks like a secret)"


def type_name(value: object) -> str:
    library, name = library_of(type(value)), type(value).__name__
    return name if library in ("builtins", "__main__") else f"{library}.{name}"


def _listed(items: Iterable[str], total: int, noun: str = "more") -> str:
    shown = list(items)
    return ", ".join(shown + ([f"… {total - len(shown):,} {noun}"] if total > len(shown) else []))


@dataclass(frozen=True)
class Summariser:
    """Describes a value briefly, by default for a turn's context. Without `values`, only types, shapes and columns."""

    mask: Callable[[str], str]
    values: bool = True
    rows: int = 3
    columns: int = 24
    items: int = 6
    width: int = 80  # characters of one string

    def from_plugin(self, value: Any, *, detailed: bool) -> str | None:
        """Return a plug-in's description of the value, masked, if there is one."""
        text = _registry.summarise(value, detailed=detailed, values=self.values)
        return text and self.mask(text)

    def __call__(self, value: Any) -> str:
        if text := self.from_plugin(value, detailed=False):
            return text
        try:
            kind = kind_of(value)
            if kind in _CONTAINERS or kind in ("str", "bytes"):
                return self._sized(value, kind)
            return f"{type_name(value)}{getattr(self, '_' + kind.replace(' ', '_'))(value)}"
        except Exception:  # a subclass may break anything
            return type_name(value)

    def variable(self, name: str, value: Any) -> str:
        hide = looks_secret(name, value) and kind_of(value) not in ("function", "type", "module")
        return f"{type_name(value)} {HIDDEN}" if hide else self(value)

    def brief(self, value: Any, depth: int = 2) -> str:
        """Much like repr(), but short."""
        kind = kind_of(value)
        if kind == "scalar":
            return "(a huge number)" if type(value) is int and value.bit_length() > 1_000 else self._text(value)
        if kind in ("str", "bytes"):
            base: Any = str if kind == "str" else bytes
            start = base.__getitem__(value, slice(self.width + 600))  # a key must be masked before it is cut
            text = self.mask(start) if kind == "str" else start
            return repr(text[: self.width]) + ("…" if len(text) > self.width else "")
        if kind not in _CONTAINERS and kind != "record":
            return f"<{type_name(value)}>"
        if kind == "record":
            return f"{type(value).__name__}({self._pairs(attributes_of(value), depth, '=') if depth else '…'})"
        opener, closer = _BRACKETS.get(kind, ("{", "}"))
        size = _CONTAINERS[kind].__len__(value)
        if not depth and size:
            return f"{opener}…{closer}"
        if kind == "dict":
            return f"{{{self._pairs(value, depth, ': ')}}}"
        first = itertools.islice(_CONTAINERS[kind].__iter__(value), self.items)
        return f"{opener}{_listed((self.brief(item, depth - 1) for item in first), size)}{closer}"

    def _text(self, scalar: Any) -> str:
        return one_line(self.mask(str(scalar)), self.width)

    def _entry(self, name: object, value: Any, depth: int) -> str:
        return "(secret)" if type(name) is str and looks_secret(name, value) else self.brief(value, depth)

    def _pairs(self, mapping: dict[Any, Any], depth: int, link: str) -> str:
        pairs = (
            f"{key if link == '=' else self.brief(key, 1)}{link}{self._entry(key, item, depth - 1)}"
            for key, item in itertools.islice(dict.items(mapping), self.items)
        )
        return _listed(pairs, dict.__len__(mapping))

    def _sample(self, items: Iterable[Any], total: int) -> str:
        return f": {_listed((self.brief(item, 1) for item in items), total)}" if self.values and total else ""

    def _sized(self, value: Any, kind: str) -> str:
        size = {**_CONTAINERS, "str": str, "bytes": bytes}[kind].__len__(value)
        head = f"{type_name(value)}, {plural(size, {'str': 'character', 'bytes': 'byte'}.get(kind, 'item'))}"
        return f"{head}: {self.brief(value)}" if self.values else head

    def _scalar(self, value: Any) -> str:
        return f" = {self.brief(value)}" if self.values else ""

    def _record(self, value: Any) -> str:
        return f": {self.brief(value)}" if self.values else self._other(value)

    def _other(self, value: Any) -> str:
        names = [name for name in attributes_of(value) if isinstance(name, str) and not name.startswith("_")]
        return f" with {_listed(names[: self.items], len(names))}" if names else ""

    def _module(self, value: Any) -> str:
        return f" {attributes_of(value).get('__name__', '')}"

    def _type(self, value: type) -> str:
        fields = list(inspect.get_annotations(value))
        return f" (a class with fields {_listed(fields[: self.columns], len(fields))})" if fields else " (a class)"

    def _function(self, value: Any) -> str:
        code = value.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        about = one_line((value.__doc__ or "").strip().partition("\n")[0], self.width)
        return f"({_listed(names[: self.columns], len(names))}){f': {about}' if about else ''}"

    def _table(self, shape: Sequence[int], columns: Iterable[tuple[Any, Any, Iterable[Any]]], note: str = "") -> str:
        lines = [f", {plural(shape[0], 'row')} × {plural(shape[1], 'column')}{note}"]
        for name, dtype, cells in columns:
            distinct = dict.fromkeys(self._entry(name, cell, 1) for cell in cells if self.values)
            sample = ", ".join(itertools.islice(distinct, self.rows))
            lines.append(f"    {self.brief(name)} {self._dtype(dtype)}{f', such as {sample}' if sample else ''}")
        if shape[1] >= len(lines):
            lines.append(f"    … {shape[1] - len(lines) + 1:,} more columns")
        return "\n".join(lines)

    def _dtype(self, dtype: Any) -> str:
        """Return a dtype as text. Without `values`, an enum's categories are left out, since they are data."""
        return one_line(str(dtype) if self.values else str(dtype).partition("(categories")[0], self.width)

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
        sample = self._sample(index[: self.rows].tolist(), len(index))
        return f", index {names or 'unnamed'} ({index.dtype}){sample}"

    def _pandas_series(self, series: Any) -> str:
        is_series = hasattr(series, "iloc")
        first = (series.iloc if is_series else series)[: self.items].tolist()
        name = "" if getattr(series, "name", None) is None else f" {self.brief(series.name)}"
        index = self._index(series.index).replace(",", ";", 1) if is_series else ""
        return f"{name}, {len(series):,} × {series.dtype}{self._sample(first, len(series))}{index}"

    def _polars_frame(self, frame: Any) -> str:
        columns = frame.head(self.rows).get_columns()[: self.columns]
        return self._table(frame.shape, ((cells.name, cells.dtype, cells.to_list()) for cells in columns))

    def _polars_series(self, series: Any) -> str:
        sample = self._sample(series.head(self.items).to_list(), len(series))
        return f" {self.brief(series.name)}, {len(series):,} × {self._dtype(series.dtype)}{sample}"

    def _array(self, array: Any) -> str:
        first = array.flat[: self.items]
        items = first.ravel() if array.dtype.kind in "mM" else first.ravel().tolist()
        return f", shape {array.shape}, {self._dtype(array.dtype)}{self._sample(items, array.size)}"

    def _tensor(self, tensor: Any) -> str:
        head = f", shape {tuple(tensor.shape)}, {tensor.dtype}, on {tensor.device}"
        if tensor.device.type != "cpu" or tensor.is_sparse or not tensor.numel():
            return head  # reading would wait for the device
        row = tensor.detach()[(0,) * (tensor.dim() - 1)].reshape(-1)
        return head + self._sample(row[: self.items].tolist(), tensor.numel())

    def _xarray(self, data: Any) -> str:
        sizes = ", ".join(f"{name}: {size:,}" for name, size in data.sizes.items())
        own = data.data_vars if type(data).__name__ == "Dataset" else {data.name or "values": data}
        parts = [*own.items(), *data.coords.items()]
        lines = [f" ({sizes})"]
        for name, part in parts[: self.columns]:
            variable, sample = part.variable, " (not loaded)"
            if _private.xarray_is_loaded(variable):
                sample = self._sample(variable.values.flat[: self.rows], variable.size)
            lines.append(f"    {name} ({', '.join(map(str, variable.dims))}) {variable.dtype}{sample}")
        return "\n".join(lines + ([f"    … {len(parts) - self.columns:,} more"] if len(parts) > self.columns else []))

    def _lazy(self, value: Any) -> str:
        if library_of(type(value)) == "polars":
            return " (lazy, not computed)"  # even its columns may take a read of its source
        if hasattr(type(value), "dtypes"):
            pairs = [
                f"{self.brief(name)} {dtype}" for name, dtype in itertools.islice(value.dtypes.items(), self.columns)
            ]
            return f" (lazy, not computed), columns {_listed(pairs, len(value.dtypes))}"
        shape = f", shape {value.shape}, {value.dtype}" if hasattr(type(value), "chunks") else ""
        return f" (lazy, not computed){shape}"
