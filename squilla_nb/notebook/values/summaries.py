"""Summarises values at a bounded cost. Nothing here computes a lazy object or calls an unknown type's repr()."""

import dataclasses
import inspect
import itertools
from collections.abc import Iterable
from typing import Any, Self

from ... import _private, _registry
from ...features.masking import mask_for
from ...text import one_line, plural
from ...types.tool import Tool
from . import attributes_of, frames, kind_of, library_of, objects, personal
from .brief import CONTAINERS, Brief, fields_of, listed, type_name
from .labels import has_named_columns
from .value_types import is_cache, slots_of, state_of

_FRAMES = ("pandas frame", "polars frame")


class Summariser(Brief):
    """Describes a value briefly, by default for a turn's context."""

    def from_plugin(self, value: Any, *, detailed: bool) -> str | None:
        """Return a plug-in's description of the value, masked, if there is one."""
        text = _registry.summarise(value, detailed=detailed, values=self.values)
        return text and self.mask(text)

    def __call__(self, value: Any) -> str:
        if text := self.from_plugin(value, detailed=False):
            return text
        try:
            return self._described(value, kind_of(value))
        except Exception:  # a subclass may break anything
            return type_name(value)

    def _described(self, value: Any, kind: str) -> str:
        if text := objects.summary(value, self):
            return text
        if type(value) is Tool and kind_of(value.function) == "function":
            return f"tool{self._function(value.function)}"
        if (fields := fields_of(value)) is not None:
            return f"{type_name(value)}{self._of_fields(fields)}"
        if kind in _FRAMES:
            return type_name(value) + frames.frame_text(value, self)
        if kind.endswith("series"):
            return type_name(value) + frames.series_text(value, self)
        if kind in CONTAINERS or kind in ("str", "bytes"):
            return self._sized(value, kind)
        return f"{type_name(value)}{getattr(self, f'_{kind}')(value)}"

    def for_variable(self, name: str) -> Self:
        """Return the summariser for a variable and its parts, which knows whether its labels come from data."""
        is_reshaped = not self.values and self.labels is not None and name in self.labels.reshaped
        return dataclasses.replace(self, reshaped=True) if is_reshaped else self

    def is_personal_throughout(self, name: str, value: Any) -> bool:
        """Whether a list or an array identifies people. Unlike a frame, it is not described column by column."""
        if kind_of(value) == "array":
            return self.withholds_people and bool(personal.personal_columns(name, value))
        return type(value) in (list, tuple, set) and self.is_personal(name, itertools.islice(value, 30))

    def variable(self, name: str, value: Any) -> str:
        if self.is_secret(name, value) and kind_of(value) not in ("function", "type", "module"):
            return f"{type_name(value)} {mask_for(name)}"
        if self.is_personal_throughout(name, value):
            return f"{dataclasses.replace(self, values=False)(value)}; it {frames.PERSONAL}"
        return self.without_people(self.for_variable(name)(value))

    def _sized(self, value: Any, kind: str) -> str:
        size = {**CONTAINERS, "str": str, "bytes": bytes}[kind].__len__(value)
        head = f"{type_name(value)}, {plural(size, {'str': 'character', 'bytes': 'byte'}.get(kind, 'item'))}"
        held = self._held(value, kind) if kind in ("list", "tuple", "dict") else []
        items = dict.values(value) if kind == "dict" else CONTAINERS[kind].__iter__(value) if held else ()
        has_only_frames = held and all(kind_of(item) in _FRAMES for item in itertools.islice(items, self.columns))
        return "\n".join([f"{head}: {self.brief(value)}" if self.values and not has_only_frames else head, *held])

    def _of_fields(self, fields: dict[str, Any]) -> str:
        first = list(itertools.islice(fields.items(), self.columns))
        if self.values:
            parts = (f"{name}={self.entry(name, item)}" for name, item in first)
        else:
            parts = (f"{name} ({type_name(item)})" for name, item in first if self.shows(name))
        head = f" with {listed(parts, len(fields))}" if fields else ""
        paths = ((f".{name}" if self.shows(name) else "", item) for name, item in first)
        return "\n".join([head, *self._frames_among(paths)])

    def _held(self, container: Any, kind: str) -> list[str]:
        """Return lines on the frames that a container holds. A dict's keys are values."""
        pairs: Iterable[tuple[Any, Any]] = (
            dict.items(container) if kind == "dict" else enumerate(CONTAINERS[kind].__iter__(container))
        )
        first = [(key, item) for key, item in itertools.islice(pairs, self.columns) if kind_of(item) in _FRAMES]
        is_shown = self.values or kind != "dict"
        lines = self._frames_among((f"[{self.brief(key, 1)}]" if is_shown else "", item) for key, item in first)
        if lines and CONTAINERS[kind].__len__(container) > self.columns and not self.is_former:
            lines.append(f"    Only the first {self.columns} items were looked at.")
        return lines

    def _frames_among(self, items: Iterable[tuple[str, Any]]) -> list[str]:
        """Return a line for each set of columns among the frames, with the paths and lengths of those that have it."""
        groups: dict[str, list[str]] = {}
        for path, frame in items:
            if kind_of(frame) in _FRAMES:
                first = itertools.islice(zip(frame.columns, frame.dtypes, strict=True), self.columns)
                shown = (pair for pair in first if self.shows(pair[0], doubtful=has_named_columns(frame)))
                columns = listed((f"{self.brief(name)} {self.dtype(dtype)}" for name, dtype in shown), frame.shape[1])
                groups.setdefault(columns, []).append(f"{path or 'a frame'} ({plural(len(frame), 'row')})")
        lines = [f"    {listed(paths[: self.items], len(paths))}: {columns}" for columns, paths in groups.items()]
        return lines[: 2 * self.items] + (["    … and more"] if len(lines) > 2 * self.items else [])

    def _scalar(self, value: Any) -> str:
        return f" = {self.brief(value)}" if self.values else ""

    def _other(self, value: Any) -> str:
        state = state_of(value, slots_of(type(value)))
        public = (name for name in state if isinstance(name, str) and not name.startswith("_"))
        names = [name for name in public if not is_cache(type(value), name, state[name])]
        return f" with {listed(filter(self.shows, names[: self.items]), len(names))}" if names else ""

    def _module(self, value: Any) -> str:
        return f" {attributes_of(value).get('__name__', '')}"

    def _type(self, value: type) -> str:
        fields = list(inspect.get_annotations(value))
        shown = filter(self.shows, fields[: self.columns])
        return f" (a class with fields {listed(shown, len(fields))})" if fields else " (a class)"

    def _function(self, value: Any) -> str:
        code = value.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        about = one_line((value.__doc__ or "").strip().partition("\n")[0], self.width)
        return f"({listed(names[: self.columns], len(names))}){f': {about}' if about else ''}"

    def _array(self, array: Any) -> str:
        first = array.flat[: self.items]
        items = first.ravel() if array.dtype.kind in "mM" else first.ravel().tolist()
        return f", shape {array.shape}, {self.dtype(array.dtype)}{self.sample(items, array.size)}"

    def _tensor(self, tensor: Any) -> str:
        head = f", shape {tuple(tensor.shape)}, {tensor.dtype}, on {tensor.device}"
        if tensor.device.type != "cpu" or tensor.is_sparse or not tensor.numel():
            return head  # reading would wait for the device
        row = tensor.detach()[(0,) * (tensor.dim() - 1)].reshape(-1)
        return head + self.sample(row[: self.items].tolist(), tensor.numel())

    def _xarray(self, data: Any) -> str:
        sizes = ", ".join(f"{name}: {size:,}" for name, size in data.sizes.items())
        own = data.data_vars if type(data).__name__ == "Dataset" else {data.name or "values": data}
        parts = [*own.items(), *data.coords.items()]
        lines = [f" ({sizes})"]
        for name, part in parts[: self.columns]:
            variable, sample = part.variable, " (not loaded)"
            if _private.xarray_is_loaded(variable):
                sample = self.sample(variable.values.flat[: self.rows], variable.size)
            label = name if name in data.dims or self.shows(name) else "(private)"
            lines.append(f"    {label} ({', '.join(map(str, variable.dims))}) {variable.dtype}{sample}")
        return "\n".join(lines + ([f"    … {len(parts) - self.columns:,} more"] if len(parts) > self.columns else []))

    def _lazy(self, value: Any) -> str:
        if library_of(type(value)) == "polars":
            return " (lazy, not computed)"  # even its columns may take a read of its source
        if hasattr(type(value), "dtypes"):
            first = itertools.islice(value.dtypes.items(), self.columns)
            pairs = [f"{self.brief(name)} {dtype}" for name, dtype in first if self.shows(name)]
            return f" (lazy, not computed), columns {listed(pairs, len(value.dtypes))}"
        shape = f", shape {value.shape}, {value.dtype}" if hasattr(type(value), "chunks") else ""
        return f" (lazy, not computed){shape}"
