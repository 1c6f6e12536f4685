"""Writes single values and labels shortly, within what the privacy level allows. All summaries are built from these."""

import itertools
import re
import types
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ...features import masking_legacy, secrets
from ...features.masking import Mask, mask_for
from ...features.people import WITHHELD, identifies_people, role_of_column
from ...text import one_line
from . import kind_of, library_of
from .labels import Labels
from .personal import Identities
from .value_types import is_cache, slots_of, state_of

CONTAINERS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset, "dict": dict}
_BRACKETS = {"list": ("[", "]"), "tuple": ("(", ")")}
_SHAPED = ("pandas frame", "polars frame", "pandas series", "polars series", "array")


def type_name(value: object) -> str:
    library, name = library_of(type(value)), type(value).__name__
    return name if library in ("builtins", "__main__") else f"{library}.{name}"


def listed(items: Iterable[str], total: int, noun: str = "more") -> str:
    """Join some of `total` items, and count the rest."""
    shown = list(items)
    return ", ".join(shown + ([f"… {total - len(shown):,} {noun}"] if total > len(shown) else []))


def fields_of(value: Any) -> dict[str, Any] | None:
    """Return what repr() shows of a dataclass, a pydantic model, an attrs class, a named tuple or a namespace."""
    kind, exact = kind_of(value), type(value)
    if kind == "tuple":
        names = getattr(exact, "_fields", None)
        return dict(zip(names, tuple.__iter__(value), strict=False)) if isinstance(names, tuple) else None
    if kind not in ("record", "other"):
        return None
    declared = getattr(exact, "__dataclass_fields__", {}).values() or getattr(exact, "__attrs_attrs__", ())
    if not (declared or kind == "record" or exact is types.SimpleNamespace):
        return None
    state = state_of(value, slots_of(exact))
    names = [field.name for field in declared if field.repr] if declared else list(state)
    return {
        name: state[name]
        for name in names
        if name in state and not str(name).startswith("__") and (declared or not is_cache(exact, name, state[name]))
    }


@dataclass(frozen=True)
class Brief:
    """How much to say of a value. Without `values`, only types, shapes, and the labels that don't come from data."""

    mask: Mask
    values: bool = True
    labels: Labels | None = None  # needed without `values`; if it is missing, no label is shown
    reshaped: bool = False  # the value was made by turning data into labels
    detailed: bool = False
    ranges: bool = False  # a numeric column gives its least and greatest values, even in a short summary
    part: str | None = None  # the one table or sheet to describe
    rows: int = 3
    columns: int = 24
    items: int = 6
    width: int = 80  # characters of one string
    is_former: bool = False  # word it as version 0.2.0 did, to compare with its records; this is never sent

    @property
    def withholds_people(self) -> bool:
        """Whether examples that identify people are left out. A value that the user puts in a prompt has no labels."""
        return self.values and self.labels is not None and not self.is_former

    def is_personal(self, name: object, examples: Iterable[Any], beside: Iterable[object] = ()) -> bool:
        return self.withholds_people and identifies_people(name, examples, beside)

    def without_people(self, text: str) -> str:
        """Return the text without the values of the user's variables that identify people."""
        return self.identities.withheld_from(text) if self.withholds_people else text

    @property
    def identities(self) -> Identities:
        return self.labels.identities if self.labels and self.withholds_people else Identities({})

    def is_secret(self, name: str, value: object) -> bool:
        return (masking_legacy.is_secret if self.is_former else secrets.is_secret)(name, value)

    def is_secret_field(self, name: object, value: object) -> bool:
        rule = masking_legacy.is_secret_field if self.is_former else secrets.is_secret_field
        return type(name) is str and rule(name, value)

    def shows(self, label: object, *, doubtful: bool = False) -> bool:
        """Whether a label may be sent. A `doubtful` one often comes from data, so it must be a known column's."""
        return self.values or bool(self.labels and self.labels.allows(label, doubtful=doubtful or self.reshaped))

    def names(self, labels: Iterable[Any], total: int, *, doubtful: bool = False) -> str:
        """List the first labels that may be sent, and count the rest."""
        first = itertools.islice(labels, self.columns)
        return listed((self.brief(label) for label in first if self.shows(label, doubtful=doubtful)), total)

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
        if (fields := self._fields(value)) is not None:
            return f"{type(value).__name__}({self._pairs(fields, depth, '=') if depth else '…'})"
        if kind not in CONTAINERS:
            return self._opaque(value)
        opener, closer = _BRACKETS.get(kind, ("{", "}"))
        size = CONTAINERS[kind].__len__(value)
        if not depth and size:
            return f"{opener}…{closer}"
        if kind == "dict":
            return f"{{{self._pairs(value, depth, ': ')}}}"
        first = itertools.islice(CONTAINERS[kind].__iter__(value), self.items)
        return f"{opener}{listed((self.brief(item, depth - 1) for item in first), size)}{closer}"

    def entry(self, name: object, value: Any, depth: int = 1) -> str:
        """Write the value of a field or a column, or a mask if that is a secret or identifies someone."""
        if self.is_secret_field(name, value):
            return mask_for(str(name))
        is_list = type(value) in (list, tuple, set)
        if role_of_column(name) and self.is_personal(name, itertools.islice(value, 30) if is_list else [value]):
            return WITHHELD
        return self.brief(value, depth)

    def sample(self, items: Iterable[Any], total: int) -> str:
        return f": {listed((self.brief(item, 1) for item in items), total)}" if self.values and total else ""

    def dtype(self, dtype: Any) -> str:
        """Return a type as text. Without `values`, its categories and fields are left out, since they may be data."""
        text = str(dtype)
        if not self.values and re.search(r"(?i)['\"{]|struct", text):
            text = text.partition("(")[0].partition("<")[0].strip("[{") or "fields"
        return one_line(text, self.width)

    def _fields(self, value: Any) -> Mapping[str, Any] | None:
        return fields_of(value)

    def _opaque(self, value: Any) -> str:
        shape = f" {' × '.join(f'{size:,}' for size in value.shape)}".rstrip() if kind_of(value) in _SHAPED else ""
        return f"<{type_name(value)}{shape}>"

    def _text(self, scalar: Any) -> str:
        return one_line(self.mask(str(scalar)), self.width)

    def _pairs(self, mapping: Any, depth: int, link: str) -> str:
        pairs = (
            f"{key if link == '=' else self.brief(key, 1)}{link}{self.entry(key, item, depth - 1)}"
            for key, item in itertools.islice(dict.items(mapping), self.items)
        )
        return listed(pairs, dict.__len__(mapping))
