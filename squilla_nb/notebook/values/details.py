"""Describes a value in detail, when the user or the model has asked for it by name."""

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ...features.masking import mask_for
from ...runtime.results import summary
from ...text import clip, plural
from ...types import images
from ...types.messages import Image
from . import frames, kind_of, library_of, objects
from .brief import CONTAINERS, fields_of, listed, type_name
from .paths import look_up
from .summaries import Summariser
from .value_types import slots_of, state_of

MAX_TEXT = 200_000  # characters of a string that go into a prompt whole
MAX_WHOLE = 10_000  # characters of any other value
_MAX_CELLS = 2_000


def inspected(path: str, namespace: Mapping[str, Any], summariser: Summariser) -> str:
    """Describe the value at a path. A small one is given whole."""
    found = look_up(path, namespace, summariser)
    if found.secret:
        return f"{type_name(found.value)} {mask_for(found.secret)}"
    summariser = summariser.for_variable(found.root)
    reshaped = summariser.reshaped or found.reshaped
    if found.value is namespace[found.root] and summariser.is_personal_throughout(found.root, found.value):
        return summariser.variable(found.root, found.value)
    if found.is_personal:
        return f"{type_name(found.value)}; it may come from a column that {frames.PERSONAL}"
    text = at_length(found.value, dataclasses.replace(summariser, part=found.part, reshaped=reshaped))
    return summariser.without_people(text)


def at_length(value: Any, summariser: Summariser) -> str:
    """A long summary. It says what it leaves out."""
    if text := summariser.from_plugin(value, detailed=True):
        return clip(text, 2 * MAX_WHOLE)
    kind = kind_of(value)
    wide = kind.endswith("frame") and value.shape[1] > 40
    rows, width = 2 if wide else 5, MAX_WHOLE if kind == "str" else 200
    larger = dataclasses.replace(summariser, detailed=True, rows=rows, columns=200, items=30, width=width)
    text = objects.summary(value, larger)
    with contextlib.suppress(Exception):  # a subclass may break anything
        text = text or (_in_full(value, kind, larger) if larger.values else None)
    if not text:
        text = larger(value)
        with contextlib.suppress(Exception):
            text = "\n".join([text, *_extras(value, kind, larger)])
    return clip(summariser.mask(text), 2 * MAX_WHOLE)


def _in_full(value: Any, kind: str, summariser: Summariser) -> str | None:
    """Return a small table, array or container with all its content, or None if it is not one."""
    is_series = kind == "polars series" or (kind == "pandas series" and hasattr(value, "iloc"))
    if is_series or kind.endswith("frame"):
        frame = value.to_frame("value" if value.name in (None, "") else value.name) if is_series else value
        is_small = frame.shape[0] * frame.shape[1] <= _MAX_CELLS
        rows = (
            _as_csv(frames.without_people(frames.without_secrets(frame, summariser), summariser)) if is_small else None
        )
        describe = frames.series_text if is_series else frames.frame_text
        return rows and f"{type_name(value)}{describe(value, summariser, has_samples=False)}\nAll rows:\n{rows}"
    if kind == "array" and (cells := whole(value)):
        return f"{type_name(value)}, shape {value.shape}, {summariser.dtype(value.dtype)}: {cells}"
    if kind == "pandas series" and len(value) <= _MAX_CELLS:  # an index
        text = dataclasses.replace(summariser, items=_MAX_CELLS)(value)
    elif kind in CONTAINERS and _is_small(value, [_MAX_CELLS]):
        content = dataclasses.replace(summariser, items=_MAX_CELLS, width=MAX_WHOLE).brief(value, depth=20)
        text = f"{type_name(value)}, {plural(len(value), 'item')}: {content}"
    else:
        return None
    return text if len(text) <= MAX_WHOLE else None


def _as_csv(frame: Any) -> str | None:
    if not 0 < frame.shape[0] * frame.shape[1] <= _MAX_CELLS:
        return None
    text = frame.write_csv() if kind_of(frame) == "polars frame" else whole(frame)
    return text.rstrip("\n") if text and len(text) <= MAX_WHOLE else None


def _extras(value: Any, kind: str, summariser: Summariser) -> list[str]:
    if kind in ("function", "type"):
        return [inspect.getsource(value)]
    if kind == "lazy" and library_of(type(value)) == "polars":
        names = value.collect_schema().names()
        return [f"Columns: {listed(filter(summariser.shows, names), len(names))}"]
    if not summariser.values:
        return []
    if kind == "other" and fields_of(value) is None:
        state = state_of(value, slots_of(type(value)))
        try:
            return [clip(summariser.mask(repr(value)), 2_000), f"Attributes: {summariser.brief(state)}"]
        except Exception as error:
            return [f"Its repr() raised {summary(error)}"]
    if kind.endswith(("frame", "series")) and len(value) > summariser.rows:
        return ["These are samples. A slice, such as [:20] after its name, gives rows."]
    if kind == "array" and type(value).__name__ == "ndarray" and value.dtype.kind in "iuf" and 0 < value.size <= 10**8:
        known = value[value == value]
        return [f"{value.size - known.size:,} NaN; from {known.min()} to {known.max()}"]
    return []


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
