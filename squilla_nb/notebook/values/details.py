"""Describes a value in detail, when the user or the model has asked for it by name."""

import ast
import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ...features.secrets import looks_secret
from ...runtime.results import summary
from ...text import clip
from ...types import images
from ...types.errors import ToolError, suggest
from ...types.messages import Image
from . import attributes_of, kind_of, library_of
from .summaries import HIDDEN, Summariser, type_name

MAX_TEXT = 200_000  # characters of a string that go into a prompt whole
MAX_WHOLE = 10_000  # characters of any other value
_MAX_CELLS = 2_000
_STATISTICS_UP_TO = 1_000_000  # rows


def at_length(value: Any, summariser: Summariser) -> str:
    """A long summary. It says what it leaves out."""
    if text := summariser.from_plugin(value, detailed=True):
        return clip(text, 2 * MAX_WHOLE)
    kind = kind_of(value)
    wide = kind.endswith("frame") and value.shape[1] > 40
    larger = dataclasses.replace(
        summariser, rows=2 if wide else 5, columns=200, items=30, width=200 if kind != "str" else 4_000
    )
    parts = [larger(value)]
    with contextlib.suppress(Exception):
        parts += _extras(value, kind, larger)
    return clip(summariser.mask("\n".join(parts)), 2 * MAX_WHOLE)


def _extras(value: Any, kind: str, summariser: Summariser) -> list[str]:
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


def _statistics(name: object, cells: Any, summariser: Summariser) -> str:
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


def look_up(path: str, namespace: Mapping[str, Any]) -> tuple[Any, bool]:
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


def inspected(path: str, namespace: Mapping[str, Any], summariser: Summariser) -> str:
    value, secret = look_up(path, namespace)
    return f"{type_name(value)} {HIDDEN}" if secret else at_length(value, summariser)


def whole(value: Any) -> str | None:
    """Return a small value in full as text, or None if it is too large or can't be shown in full."""
    kind, text = kind_of(value), None
    if kind == "scalar":
        text = None if type(value) is int and value.bit_length() > 10_000 else str(value)
    elif kind in ("pandas frame", "pandas series") and hasattr(value, "to_csv"):
        plain_index = type(value.index).__name__ == "RangeIndex" and value.index.name is None
        text = value.to_csv(index=not plain_index, lineterminator="\n") if value.size <= _MAX_CELLS else None
    elif kind == "polars frame":
        text = repr(value.to_dicts()) if value.height * value.width <= _MAX_CELLS else None
    elif kind in ("pandas series", "polars series"):
        text = repr(list(value)) if len(value) <= _MAX_CELLS else None
    elif kind in ("array", "tensor"):
        size = value.size if kind == "array" else value.numel()
        dates = kind == "array" and value.dtype.kind in "mM"
        text = repr((value.astype(str) if dates else value).tolist()) if size <= _MAX_CELLS else None
    elif kind in ("function", "type"):
        with contextlib.suppress(OSError, TypeError):
            text = inspect.getsource(value)
    elif kind not in ("lazy", "xarray") and _is_small(value, [_MAX_CELLS]):
        text = repr(value)
    return text if text is not None and len(text) <= MAX_WHOLE else None


def _is_small(value: Any, room: list[int], nested: bool = False) -> bool:
    kind = kind_of(value)
    room[0] -= 1
    if kind in ("str", "bytes"):
        return len(value) <= MAX_WHOLE
    if kind in ("list", "tuple", "set", "frozenset", "dict"):
        items = value.values() if kind == "dict" else value
        return len(value) <= room[0] > 0 and all(_is_small(item, room, True) for item in items)
    return not nested or kind in ("scalar", "record", "other")  # a frame's repr() leaves things out


def picture_of(value: Any, description: str, mask: Callable[[str], str]) -> Image | None:
    """Return an image of a matplotlib figure or axes, or of anything with a PNG or JPEG repr. Otherwise None."""
    image = images.picture_of(value, description) if kind_of(value) == "other" else None
    return image and dataclasses.replace(image, description=mask(image.description))
