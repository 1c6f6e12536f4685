"""Copies that put a value back in place, so that every other name for it and view of it is restored too."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from . import attributes_of
from .pieces import Check, never_stop, plain_frame
from .survey import MAPPINGS, SEQUENCES, Survey, random_state, survey
from .value_types import slots_of, state_of

_Restore = Callable[[], object]


class Snapshot:
    """A shallow copy of each part of a surveyed value. It can be restored more than once."""

    def __init__(self, found: Survey, check: Check = never_stop) -> None:
        self.parts, self.size = [part for part, _ in found.parts], found.size
        self._uncopied = [part for part, nature in found.parts if nature in ("figure", "pickled")]
        self._uncopied_digest = survey([self._uncopied], check).digest
        self._restores: list[_Restore] = []
        for part, nature in found.parts:
            check()
            if nature in _COPIERS:
                self._restores.append(_COPIERS[nature](part))
            if nature in ("object", "array", "tuple", *SEQUENCES, *MAPPINGS) and type(part).__module__ != "builtins":
                self._restores.append(_attributes(part))

    def covers_all(self, check: Check) -> bool:
        """Whether the parts that can't be put back, such as figures, are unchanged."""
        return survey([self._uncopied], check).digest == self._uncopied_digest

    def restore(self) -> None:
        for restore in self._restores:
            restore()


def _sequence(kind: Any, part: Any) -> _Restore:
    items = list(kind.__iter__(part))

    def restore() -> None:
        kind.clear(part)
        (kind.update if kind is set else kind.extend)(part, items)

    return restore


def _mapping(kind: Any, part: Any) -> _Restore:
    items = list(kind.items(part))

    def restore() -> None:
        kind.clear(part)
        for key, item in items:
            kind.__setitem__(part, key, item)

    return restore


def _buffer(part: Any) -> _Restore:
    return functools.partial(part.__setitem__, slice(None), part[:])


def _array(part: Any) -> _Restore:
    import numpy

    is_writable, copy = part.flags.writeable, numpy.array(part, order="K") if part.flags.writeable else part

    def restore() -> None:
        part.flags.writeable = True
        if part.dtype != copy.dtype:
            part.dtype = copy.dtype
        if part.shape != copy.shape:
            numpy.ndarray.resize(part, copy.shape, refcheck=part.size != copy.size)
        numpy.ndarray.view(part, numpy.ndarray)[...] = copy

    return restore if is_writable else never_stop


def _pandas(part: Any) -> _Restore:
    import pandas

    kind: Any = pandas.Series if isinstance(part, pandas.Series) else pandas.DataFrame
    name, copy = part.name if kind is pandas.Series else None, _deep(plain_frame(part))
    attrs, allows_duplicates = dict(part.attrs), part.flags.allows_duplicate_labels
    own = {name: item for name, item in attributes_of(part).items() if not name.startswith("_")}

    def restore() -> None:
        frame = _deep(copy)
        # Calling __init__ is the one public way to replace all of a frame, columns and index included.
        kind.__init__(part, frame.iloc[:, 0].copy() if kind is pandas.Series else frame)
        if kind is pandas.Series:
            part.name = name
        part.attrs, part.flags.allows_duplicate_labels = attrs, allows_duplicates
        for added in [key for key in vars(part) if not key.startswith("_")]:
            del vars(part)[added]
        vars(part).update(own)

    return restore


def _deep(frame: Any) -> Any:
    """Return a copy of a frame without its attrs, which pandas would copy with the user's own code."""
    import pandas

    bare = pandas.DataFrame(frame, copy=False)
    bare.attrs = {}
    return bare.copy()


def _polars(part: Any) -> _Restore:
    import polars

    if isinstance(part, polars.Series):
        column = polars.Series.clone(part)
        return lambda: polars.Series.__init__(part, column.name, column.clone())
    frame = polars.DataFrame(part).clone()
    return lambda: polars.DataFrame.__init__(part, frame.clone())


def _random(part: Any) -> _Restore:
    state = random_state(part)
    if hasattr(part, "bit_generator"):
        return functools.partial(setattr, part.bit_generator, "state", state)
    return functools.partial(part.set_state if hasattr(part, "set_state") else part.setstate, state)


def _attributes(part: Any) -> _Restore:
    slots = slots_of(type(part))
    state = state_of(part, slots)

    def restore() -> None:
        with contextlib.suppress(AttributeError):  # it has only slots
            held = object.__getattribute__(part, "__dict__")
            held.clear()
            held.update({name: item for name, item in state.items() if name not in slots})
        for name, slot in slots.items():
            with contextlib.suppress(AttributeError):
                slot.__set__(part, state[name]) if name in state else slot.__delete__(part)

    return restore


_COPIERS: dict[str, Callable[[Any], _Restore]] = {
    **{nature: functools.partial(_sequence, kind) for nature, kind in SEQUENCES.items()},
    **{nature: functools.partial(_mapping, kind) for nature, kind in MAPPINGS.items()},
    "buffer": _buffer,
    "array": _array,
    "pandas": _pandas,
    "polars": _polars,
    "random": _random,
}
