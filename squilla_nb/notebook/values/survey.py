"""Walks all that a value holds, and makes an exact digest of it that is good within this kernel."""

import collections
import itertools
import marshal
import pickle
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from . import attributes_of, pieces
from .figures import drawn_in
from .pieces import Check
from .value_types import is_cache, is_users_type, nature_of, slots_of, state_of

MAX_PARTS = 1_000_000  # lists, dicts, arrays and other objects in one value
_NUMBERS, _TEXTS = {int, float, bool, complex, type(None)}, {str, bytes}
_BYTES_PER_PART = 200
SEQUENCES: dict[str, Any] = {"list": list, "set": set, "deque": collections.deque}
MAPPINGS: dict[str, Any] = {"dict": dict, "ordered dict": collections.OrderedDict}


@dataclass(frozen=True)
class Survey:
    """What a walk found. `digest` is None if it failed, and then nothing is known."""

    digest: int | None
    parts: Sequence[tuple[Any, str]] = ()  # each with its nature; the value itself is first
    size: int = 0  # bytes that a copy would take
    sees_all: bool = False  # false if it holds something opaque, such as a connection


class _MetOpaque(Exception):
    pass


def survey(roots: Sequence[Any], check: Check = pieces.never_stop) -> Survey:
    """Survey some values together.

    If they lead to something opaque, libraries' objects are not looked into: a connection pool is not data.
    """
    try:
        try:
            return _Walk(check, enters_libraries=True).over(roots)
        except _MetOpaque:
            return _Walk(check, enters_libraries=False).over(roots)
    except Exception:  # too many parts, an odd column type, or another thread that is changing it
        return Survey(None)


def random_state(generator: Any) -> Any:
    if hasattr(generator, "bit_generator"):
        return generator.bit_generator.state
    return generator.get_state(legacy=False) if hasattr(generator, "get_state") else generator.getstate()


class _Walk:
    def __init__(self, check: Check, *, enters_libraries: bool) -> None:
        self._check, self._enters_libraries = check, enters_libraries
        self._parts: list[tuple[Any, str]] = []
        self._numbers: dict[int, int] = {}  # each part's place in the walk, by its id
        self._natures: dict[int, str] = {}  # by the type's id
        self._slots: dict[int, dict[str, Any]] = {}
        self._sum = self._size = 0

    def over(self, roots: Sequence[Any]) -> Survey:
        self._add_items(roots[:1])
        for root in roots[1:]:
            self._token(root)
        for part, nature in self._parts:  # it grows as we go
            self._check()
            self._size += _BYTES_PER_PART
            self._visit(part, nature)
        return Survey(self._sum, self._parts, self._size, self._enters_libraries)

    def _nature(self, value: Any) -> str:
        kind = type(value)
        if (nature := self._natures.get(id(kind))) is None:
            nature = nature_of(value)
            if nature == "object" and not self._enters_libraries and not is_users_type(kind):
                nature = "opaque"
            self._natures[id(kind)], self._slots[id(kind)] = nature, slots_of(kind)
        if nature == "dict" and dict.__contains__(value, "__builtins__"):
            return "fixed"  # a module's or the user's namespace
        if nature == "opaque" and kind.__module__ == "_io" and value.closed:
            return "fixed"
        return nature

    def _token(self, value: Any) -> object:
        """Return what stands for a value in its holder, and queue it if it has content of its own."""
        if (number := self._numbers.get(id(value))) is not None:
            return [number]
        nature = self._nature(value)
        if nature == "scalar":
            return hex(value) if type(value) is int else repr(value)
        if nature == "opaque" and self._enters_libraries:
            raise _MetOpaque
        if nature in ("fixed", "opaque"):
            return (id(value), None)
        if len(self._parts) >= MAX_PARTS:
            raise OverflowError
        self._numbers[id(value)] = len(self._parts)
        self._parts.append((value, nature))
        return [len(self._parts) - 1]

    def _add(self, data: Any) -> None:
        self._check()
        self._sum = zlib.crc32(data, self._sum)

    def _add_text(self, *facts: object) -> None:
        self._add(repr(facts).encode("utf-8", "replace"))

    def _add_items(self, items: Iterable[Any]) -> None:
        for piece in pieces.of_items(items):
            self._size += 8 * len(piece)
            kinds = set(map(type, piece))
            if kinds <= _TEXTS:
                piece = [hash(tuple(piece))]
            elif not kinds <= _NUMBERS:
                piece = [
                    item if type(item) in _NUMBERS else (hash(item),) if type(item) in _TEXTS else self._token(item)
                    for item in piece
                ]
            self._add(marshal.dumps(piece, 2))  # later versions of marshal encode which objects are shared

    def _add_piece(self, piece: Any) -> None:
        if isinstance(piece, bytes | memoryview):
            self._add(piece)
        elif not piece.dtype.hasobject:
            self._add(piece.view("u1") if piece.itemsize else b"")
        else:
            self._add_items(itertools.chain.from_iterable(piece.tolist()) if piece.dtype.names else piece.tolist())

    def _visit(self, part: Any, nature: str) -> None:
        self._add(type(part).__name__.encode())
        if nature in SEQUENCES:
            items = SEQUENCES[nature].__iter__(part)
            self._add_items(sorted(items, key=_place_in_a_set) if nature == "set" else items)
        elif nature == "tuple":
            self._add_items((tuple if issubclass(type(part), tuple) else frozenset).__iter__(part))
        elif nature in MAPPINGS:
            self._size += 24 * dict.__len__(part)
            self._add_items(itertools.chain.from_iterable(MAPPINGS[nature].items(part)))
        elif nature == "buffer":
            with memoryview(part) as view:
                self._size += view.nbytes
                self._add(view)
        elif nature == "array":
            self._size += part.nbytes * (not part.dtype.hasobject)
            self._add_array(part)
        elif nature == "pandas":
            self._add_pandas(part)
        elif nature == "polars":
            self._add_polars(part)
        elif nature == "figure":
            for drawn in drawn_in(part):
                self._add_array(drawn) if hasattr(drawn, "strides") else self._add_text(drawn)
        elif nature in ("random", "pickled"):
            self._add(pickle.dumps(random_state(part) if nature == "random" else part))
        if nature in ("object", "array", "tuple", *SEQUENCES, *MAPPINGS) and type(part).__module__ != "builtins":
            state = state_of(part, self._slots[id(type(part))])
            named = sorted((name for name in state if not is_cache(type(part), name, state[name])), key=str)
            self._add_items([*named, *(state[name] for name in named)])

    def _add_array(self, array: Any) -> None:
        self._add_text(array.shape, array.dtype)
        for piece in pieces.of_array(array):
            self._add_piece(piece)

    def _add_pandas(self, value: Any) -> None:
        frame, columns = pieces.plain_frame(value), []
        for labels in (frame.index, frame.columns):
            self._add_text(list(labels.names), getattr(labels, "freq", None), len(labels))
            if type(labels).__name__ == "RangeIndex":
                self._add_text(labels.start, labels.step)
            elif labels.nlevels > 1:
                columns += [*map(_cells, labels.levels), *map(pieces.of_array, labels.codes)]
            else:
                columns.append(_cells(labels))
        for _, column in frame.items():
            self._add_text(str(column.dtype))
            self._size += column.array.nbytes
            columns.append(_cells(column))
        size = self._size
        for _, piece in pieces.side_by_side(columns, self._check):
            self._add_piece(piece)
        self._size = size  # a copy shares the objects in its cells
        own = {name: item for name, item in attributes_of(value).items() if not name.startswith("_")}
        self._add_items([*itertools.chain(*value.attrs.items(), *own.items()), value.flags.allows_duplicate_labels])

    def _add_polars(self, value: Any) -> None:
        import polars

        frame = polars.DataFrame(value)
        self._size += int(frame.estimated_size())
        self._add_text(frame.schema, frame.height)
        for column in frame.get_columns():
            is_plain = pieces.has_numpy() and column.dtype.is_float() and not column.null_count()
            for cells in pieces.of_sliceable(column, 8 * pieces.ROWS):
                self._add_piece(cells.to_numpy()) if is_plain else self._add_text(cells.hash().implode().hash().item())


def _place_in_a_set(item: Any) -> int:
    """Return a key that orders equal sets alike, whatever their history."""
    return hash(item) if type(item) in _NUMBERS or type(item) in _TEXTS else id(item)


def _cells(column: Any) -> Iterator[Any]:
    """Yield the content of a pandas column or index, as arrays and buffers."""
    if (array := pieces.as_numpy(column)) is not None:
        yield from pieces.of_array(array)
    elif column.dtype.name == "category":
        yield bytes([bool(column.dtype.ordered)])
        yield from pieces.of_array(column.array.codes)
        yield from _cells(column.dtype.categories)
    elif getattr(column.dtype, "storage", "").startswith("pyarrow"):
        for chunk in column.array.__arrow_array__().chunks:
            yield f"{chunk.offset} {len(chunk)}".encode()
            for buffer in filter(None, chunk.buffers()):
                yield from pieces.of_sliceable(memoryview(buffer), 8 * pieces.ROWS)
    else:
        yield from map(pickle.dumps, pieces.of_sliceable(column.array))
