"""Hashes a value exactly. A question is known by this for the values in its prompt.

It must never change, or stored digests would not match.
"""

import contextlib
import hashlib
import inspect
import marshal
import pickle
from collections.abc import Callable
from typing import Any

from ... import _private
from . import attributes_of, kind_of

_NUMBERS = {int, float, bool, type(None)}
_DEEPEST = 20


def content_digest(value: Any, mask: Callable[[str], str] = str) -> str:
    """Hash a value's content. For a lazy object or an unknown type, only the type's name counts."""
    total = hashlib.sha256()

    def add(*parts: Any) -> None:
        for part in parts:
            total.update(part.encode("utf-8", "replace") if isinstance(part, str) else part)
            total.update(b"\0")

    def add_array(array: Any) -> None:
        add(str(array.shape), array.dtype.kind)
        if array.dtype.hasobject:
            walk(array.ravel().tolist(), 1)
        else:
            add(array.ravel().view("u1") if type(array).__name__ == "ndarray" else array.tobytes())

    def add_column(cells: Any) -> None:
        if type(cells.dtype).__module__.startswith("numpy") and cells.dtype.kind in "iufb":
            add_array(cells.to_numpy())
        else:  # as text, since pandas' types for strings and times differ between its versions
            add("\0".join(cells.astype(str).fillna("nan").tolist()))

    def walk(value: Any, depth: int) -> None:
        kind = kind_of(value) if depth < _DEEPEST else "other"
        add(type(value).__name__)
        if kind == "scalar":
            add(hex(value) if type(value) is int else str(value))
        elif kind in ("str", "bytes"):
            add(mask(value) if kind == "str" and len(value) < 1_000 else value)  # a co-author has other keys
        elif kind in ("list", "tuple") and _NUMBERS.issuperset(map(type, value)):
            add(marshal.dumps(list(value), 2))
        elif kind in ("set", "frozenset"):
            add(*sorted(content_digest(item, mask) for item in value))
        elif kind in ("list", "tuple", "dict", "record"):
            if id(value) not in path:
                path.add(id(value))
                for item in (
                    attributes_of(value).items() if kind == "record" else value.items() if kind == "dict" else value
                ):
                    walk(item, depth + 1)
                path.remove(id(value))
        elif kind == "array":
            add_array(value)
        elif kind == "tensor" and value.device.type != "meta":
            add_array(value.detach().cpu().double().numpy())
        elif kind == "pandas frame" or (kind == "pandas series" and hasattr(value, "iloc")):
            frame = value if kind == "pandas frame" else value.to_frame()
            levels = [(name, frame.index.get_level_values(level)) for level, name in enumerate(frame.index.names)]
            for name, cells in [*levels, *frame.items()]:
                add(str(name))
                add_column(cells)
        elif kind in ("pandas series", "polars series"):
            add(*map(str, value))
        elif kind == "polars frame":
            add(value.write_ndjson())
        elif kind == "xarray":
            for name, part in sorted(
                (value.variables if hasattr(type(value), "data_vars") else {"": value.variable}).items()
            ):
                add(str(name), str(part.shape))
                if _private.xarray_is_loaded(part):
                    add_array(part.values)
        elif kind == "function":
            add(inspect.getsource(value))

    path: set[int] = set()
    try:
        walk(value, 0)
    except Exception:  # an odd subclass or column type; a less steady digest is better than one that misses a change
        with contextlib.suppress(Exception):
            add(pickle.dumps(value))
    return total.hexdigest()[:32]
