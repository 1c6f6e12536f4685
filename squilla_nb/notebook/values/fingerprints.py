"""Fingerprints of values and files that another kernel or machine agrees with, and words for how two differ.

Floats count to about ten digits, line ends don't count, and a library's own objects count by their type.
"""

import contextlib
import inspect
import itertools
import math
import os
import re
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from ... import _private, _system
from ...journal.record import digest
from ...text import one_line
from ..flow.syntax import structure_digest
from . import kind_of, library_of, pieces
from .figures import drawn_in
from .fitted import parameters_of
from .pieces import Check
from .survey import MAPPINGS, SEQUENCES
from .value_types import is_cache, is_users_type, nature_of, slots_of, state_of

MAX_FILE = 2_000_000_000  # bytes; of a larger file, its size and an even sample of as many count
UNREADABLE = "unreadable"
_BLOCK = 1 << 20
_MOST_COLUMNS = 200  # of a wider frame, a record doesn't tell the columns apart
_DEEPEST = 20
_MISSING = ("NoneType", "NAType", "NaTType")
_RANDOM_NAME = re.compile(r"(?<=/tmp)[a-z0-9_]{8}")  # as tempfile draws it
_Mask = Callable[[str], str]


def fingerprint(value: Any, mask: _Mask = str, check: Check = pieces.never_stop, *, sees_models: bool = True) -> str:
    """Return a value's fingerprint, or UNREADABLE. Before format 4, a fitted model counted by its type alone.

    That of a frame is "DIGEST:ROWS:COLUMNS", with six digits for each column's name and eight for its content.
    """
    try:
        hasher = _Hasher(mask, check, sees_models)
        if kind_of(value) in ("pandas frame", "polars frame"):
            rows, columns, labels = hasher.table(value)
            told = "".join(f"{digest(name)[:6]}{total:08x}" for name, total in columns)
            return f"{digest(labels, told)[:16]}:{rows}:{told if len(columns) <= _MOST_COLUMNS else ''}"
        return digest(hasher.token(value, 0))[:16]
    except Exception:  # such as an odd column type
        return UNREADABLE


def file_fingerprint(path: Path, check: Check = pieces.never_stop) -> str:
    """Return a file's fingerprint, or "" if there is none to read."""
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            size = path.stat().st_size
            with path.open("rb") as file:
                total = _total(_blocks_of(file, size), check)
            return f"{total:08x}" if size <= MAX_FILE else f"{size}:{total:08x}"
    return ""


def _blocks_of(file: IO[bytes], size: int) -> Iterator[bytes]:
    for start in range(0, size, _BLOCK * math.ceil(size / MAX_FILE or 1)):
        file.seek(start)
        yield file.read(_BLOCK).replace(b"\r", b"")


def difference(then: str, now: str, value: Any) -> str:
    """Say how a frame differs from the one that had the first fingerprint, or return "" if that can't be told."""
    if then.count(":") != 2 or now.count(":") != 2:
        return ""
    (_, rows_then, old), (_, rows_now, new) = then.split(":"), now.split(":")
    if rows_then != rows_now:
        return f"it had {rows_then} rows, and now has {rows_now}"
    before, after = (
        {told[at : at + 6]: told[at + 6 : at + 14] for at in range(0, len(told), 14)} for told in (old, new)
    )
    if not (before and after):
        return ""
    names = {digest(str(name))[:6]: f"`{one_line(str(name), 40)}`" for name in value.columns}
    differing = [names[key] for key in after if before.get(key, after[key]) != after[key]]
    added, gone = [names[key] for key in after if key not in before], len(before.keys() - after.keys())
    said = [_of_columns(differing, "differs", "differ"), _of_columns(added, "is new", "are new")]
    said.append("a column is gone" if gone == 1 else f"{gone} columns are gone" if gone else "")
    return ", and ".join(filter(None, said)) or "its index or the order of its columns differs"


def _of_columns(names: list[str], one: str, several: str) -> str:
    listed = ", ".join(names[:4]) + (f" and {len(names) - 4:,} more" if len(names) > 4 else "")
    return "" if not names else f"column {listed} {one}" if len(names) == 1 else f"columns {listed} {several}"


def _total(blocks: Iterable[Any], check: Check) -> int:
    total = 0
    for block in blocks:
        check()
        total = zlib.crc32(block, total)
    return total


def _rounded(floats: Any) -> Any:
    """Return floats as integers that are equal where the floats agree to 32 bits, or narrow ones to 16."""
    import numpy

    dropped = 20 if floats.itemsize >= 8 else 36
    with numpy.errstate(all="ignore"):
        wide = numpy.add(floats, 0.0, dtype="f8", casting="unsafe")  # which makes -0.0 into 0.0
    if (missing := numpy.isnan(wide)).any():
        wide[missing] = numpy.nan
    bits = wide.view("u8")
    bits += numpy.uint64(1 << (dropped - 1))
    bits >>= numpy.uint64(dropped)
    return bits


def _without_random_name(text: str) -> str:
    """Return a temporary path without the parts that differ in each run and on each machine. Other text stays."""
    path = text.replace(os.sep, "/")
    if not _RANDOM_NAME.search(path):
        return text
    rest = path.removeprefix(Path(tempfile.gettempdir()).as_posix())
    return _RANDOM_NAME.sub("", rest, count=1) if rest != path and rest.startswith("/tmp") else text


class _Hasher:
    def __init__(self, mask: _Mask, check: Check, sees_models: bool) -> None:
        self._mask, self._check, self._sees_models = mask, check, sees_models
        self._natures: dict[int, str] = {}
        self._seen: dict[int, tuple[Any, str]] = {}  # the value is held, so that no other takes its id

    def token(self, value: Any, depth: int) -> str:
        """Return a short text that stands for the value's content."""
        kind = type(value)
        if kind is str:
            if len(value) >= 1_000:
                return self._of_long_text(value)
            text = _system.as_on_posix(value) if "\\" in value else value
            return self._mask(_without_random_name(text) if "tmp" in text else text).replace("\r", "")
        if kind is float:
            return "nan" if value != value else f"{value + 0.0:.10g}"
        if kind is int or kind is bool:
            return hex(value)
        if (nature := self._natures.get(id(kind))) is None:
            nature = self._natures[id(kind)] = nature_of(value)
        if nature == "scalar":
            if library_of(kind) == "numpy" and value.dtype.kind in "iufbU":
                return self.token(value.item(), depth)
            text = value.as_posix() if isinstance(value, Path) else str(value)
            text = text.replace(Path.cwd().as_posix(), ".")
            return "nan" if kind.__name__ in _MISSING else _without_random_name(text)
        if id(value) not in self._seen and depth < _DEEPEST:
            self._seen[id(value)] = value, "itself"
            total = _total(self._blocks(value, nature, depth + 1), self._check)
            self._seen[id(value)] = value, f"{kind.__name__}{total:x}"
        return self._seen.get(id(value), (value, kind.__name__))[1]

    def _of_long_text(self, text: str) -> str:
        blocks = (part.replace("\r", "").encode("utf-8", "replace") for part in pieces.of_sliceable(text, 1 << 20))
        return f"str{_total(blocks, self._check):x}"

    def _items(self, items: Iterable[Any], depth: int) -> Iterator[bytes]:
        for piece in pieces.of_items(items):
            yield "".join([f"{self.token(item, depth)}\0" for item in piece]).encode("utf-8", "replace")

    def _blocks(self, value: Any, nature: str, depth: int) -> Iterator[Any]:
        kind = kind_of(value)
        if nature == "set" or kind == "frozenset":
            yield from self._items(sorted(self.token(item, depth) for item in frozenset(value)), depth)
        elif nature in SEQUENCES or nature == "tuple":
            yield from self._items(SEQUENCES.get(nature, tuple).__iter__(value), depth)
        elif nature in MAPPINGS and not dict.__contains__(value, "__builtins__"):
            pairs = (f"{self.token(key, depth)}\1{self.token(item, depth)}" for key, item in dict.items(value))
            yield from self._items(sorted(pairs), depth)  # one that was filled from a set has no steady order
        elif nature == "buffer" or kind == "bytes":
            yield from pieces.of_sliceable(memoryview(value), 1 << 20)
        elif nature == "array":
            yield repr(value.shape).encode()
            yield from self._of_array(value, depth)
            if type(value).__name__ == "MaskedArray":
                yield self.token(value.mask, depth).encode()
        elif nature in ("pandas", "polars"):
            yield repr(self.table(value)).encode("utf-8", "replace")
        elif kind == "pandas series":  # an index, or a column's array
            yield from self._items(value, depth)
        elif kind == "tensor" and value.device.type != "meta":
            yield from self._of_array(value.detach().cpu().float().numpy(), depth)
        elif kind == "xarray":
            yield from self._items(_arrays_of(value), depth)
        elif self._sees_models and (fitted := parameters_of(value)) is not None:
            yield self.token(fitted, depth).encode()
        elif nature == "figure":
            yield from self._items(drawn_in(value), depth)
        elif library_of(type(value)) == "PIL" and hasattr(value, "tobytes"):
            yield value.tobytes()
        elif kind == "function" and value.__module__ == "__main__":
            with contextlib.suppress(OSError):
                yield structure_digest(self._mask(inspect.getsource(value))).encode()
        elif nature == "object" and is_users_type(type(value)):
            state = state_of(value, slots_of(type(value)))
            own = {name: item for name, item in state.items() if not is_cache(type(value), name, item)}
            yield self.token({name: own[name] for name in own if not str(name).startswith("__")}, depth).encode()

    def _of_array(self, array: Any, depth: int = 1) -> Iterator[Any]:
        for piece in pieces.of_array(array):
            match piece.dtype.kind:
                case "f":
                    yield _rounded(piece)
                case "c":
                    yield _rounded(piece.view(piece.real.dtype))
                case "i" | "u" | "b":
                    yield piece.astype("i8", copy=False)
                case "M" | "m":  # pandas' own unit depends on its version
                    yield piece.astype(f"{piece.dtype.kind}8[us]").view("i8")
                case _:
                    yield self._of_cells(piece.tolist(), depth)

    def _of_cells(self, cells: list[Any], depth: int = 1) -> bytes:
        """Return a piece of a column as text. Its strings are not masked, as that is slow."""
        if set(map(type, cells)) != {str}:
            cells = [cell if type(cell) is str else self.token(cell, depth) for cell in cells]
        return "\0".join([*cells, ""]).replace("\r", "").encode("utf-8", "replace")

    def table(self, value: Any) -> tuple[int, list[tuple[str, int]], list[int]]:
        """Return a frame's or a series' number of rows, each column's name and sum, and the sums of its index."""
        if nature_of(value) == "polars":
            import polars

            frame = polars.DataFrame(value)
            names, columns = frame.columns, list(map(self._of_polars, frame.get_columns()))
        else:
            frame = pieces.plain_frame(value)
            names, columns = list(frame.columns), [self._of_pandas(column) for _, column in frame.items()]
            columns += [self._of_index(frame.index, level) for level in range(frame.index.nlevels)]
        totals = [0] * len(columns)
        for number, block in pieces.side_by_side(columns, self._check):
            totals[number] = zlib.crc32(block, totals[number])
        return len(frame), list(zip(map(str, names), totals, strict=False)), totals[len(names) :]

    def _of_pandas(self, column: Any) -> Iterator[Any]:
        if (array := pieces.as_numpy(column)) is not None:
            yield from self._of_array(array)
        elif column.dtype.name == "category":
            yield from itertools.chain(self._of_array(column.array.codes), self._of_pandas(column.dtype.categories))
        elif column.dtype.kind in "iufb":
            for cells in pieces.of_sliceable(column.array):
                yield cells.isna().astype(bool).tobytes()
                yield from self._of_array(cells.to_numpy("f8" if column.dtype.kind == "f" else "i8", na_value=0))
        else:
            yield from (self._of_cells(cells.astype(object).tolist()) for cells in pieces.of_sliceable(column.array))

    def _of_index(self, index: Any, level: int) -> Iterator[Any]:
        """Yield an index's content. Whether evenly spaced labels are kept as a range depends on pandas' version."""
        for part in pieces.of_sliceable(index):
            labels = part.get_level_values(level)
            numbers = None if type(labels).__name__ == "RangeIndex" else pieces.as_numpy(labels)
            steps = numbers[1:] - numbers[:-1] if numbers is not None and numbers.dtype.kind == "i" else None
            if type(labels).__name__ == "RangeIndex" or (steps is not None and (steps == steps[:1]).all()):
                yield f"{labels[0]} to {labels[-1]}".encode()
            else:
                yield from self._of_pandas(labels)

    def _of_polars(self, column: Any) -> Iterator[Any]:
        kind = column.dtype
        is_number = kind.is_float() or kind.is_integer() or kind.is_temporal()
        is_number = is_number and pieces.has_numpy() and str(kind) not in ("Int128", "UInt128")
        # Each conversion is slow to start, so a column that NumPy can view without a copy goes whole.
        is_viewed = is_number and column.n_chunks() == 1 and not column.null_count()
        for cells in [column] if is_viewed else pieces.of_sliceable(column):
            if is_number:
                yield from self._of_array(cells.to_physical().to_numpy())
            else:
                yield self._of_cells(cells.to_list())


def _arrays_of(value: Any) -> Iterator[Any]:
    """Yield the names and arrays of a Dataset or DataArray. One that has not been loaded gives only its name."""
    is_dataset = hasattr(type(value), "data_vars")
    variables = value.variables if is_dataset else {"": value.variable, **value.coords.variables}
    for name in sorted(variables, key=str):
        yield str(name)
        if _private.xarray_is_loaded(variables[name]):
            yield variables[name].values
