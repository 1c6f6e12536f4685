"""The classes that an answer's type allows, and how people and spreadsheets write them."""

import contextlib
import enum
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

_LONGEST_SCALE = 20  # whole numbers between two bounds that still count as classes
# A spreadsheet saves TRUE and FALSE in its own language.
_YES = {"yes", "y", "true", "t", "1", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "sant", "истина"}
_NO = {"no", "n", "false", "f", "0", "falsch", "faux", "falso", "onwaar", "falskt", "ложь"}


def parts_of(schema: Mapping[str, Any] | None) -> dict[str, Mapping[str, Any]]:
    """Return the schema of each field of an answer. One without fields has the single field "value"."""
    if schema is None:
        return {"value": {"type": "string"}}
    whole = next(iter(_choices(schema, schema)), schema)
    parts = whole.get("properties") or {"value": schema}
    return {name: {"anyOf": _choices(part, schema)} for name, part in parts.items()}


def _choices(part: Mapping[str, Any], root: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Return the alternatives that a schema allows, with references followed."""
    if "$ref" in part:
        return _choices(root.get("$defs", {}).get(part["$ref"].rpartition("/")[2], {}), root)
    alternatives = part.get("anyOf") or part.get("oneOf") or part.get("allOf")
    return [choice for inner in alternatives for choice in _choices(inner, root)] if alternatives else [part]


def listed_in(part: Mapping[str, Any]) -> list[Any] | None:
    """Return all the values that one of `parts_of` allows, or None if there is no end of them."""
    values: list[Any] = []
    for choice in part.get("anyOf", [part]):
        kind = choice.get("type")
        if "enum" in choice or "const" in choice:
            values += choice["enum"] if "enum" in choice else [choice["const"]]
        elif kind in ("boolean", "null"):
            values += [True, False] if kind == "boolean" else [None]
        elif kind == "integer" and choice.get("maximum", 1e9) - choice.get("minimum", -1e9) < _LONGEST_SCALE:
            values += range(int(choice["minimum"]), int(choice["maximum"]) + 1)
        else:
            return None
    return values


def label_fields(schema: Mapping[str, Any] | None) -> dict[str, list[Any]]:
    """Return the classes of each field that has a fixed list of them."""
    return {name: values for name, part in parts_of(schema).items() if (values := listed_in(part))}


def name_of(label: Any) -> str:
    """Return a class as it is written in a CSV and shown to people."""
    if isinstance(label, bool):
        return "yes" if label else "no"
    return "none" if label is None else str(label)


def folded(text: str) -> str:
    """Return a label without what people and models vary: its case, its spaces and a full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


class Classes:
    """A field's classes. If its type lists none, `values` are those that the model gave, and `open_type` is set."""

    def __init__(self, values: Sequence[Any], open_type: str | None = None) -> None:
        self.values = list(values)
        self.open_type = open_type
        self._by_name = {name_of(value): value for value in reversed(self.values)}
        self._by_folded_name: dict[str, list[Any]] = {}
        for value in self.values:
            self._by_folded_name.setdefault(folded(name_of(value)), []).append(value)

    def read(self, given: Any) -> Any:
        """Return the class that a person means. Raises ValueError if the type has no such class."""
        if isinstance(given, enum.Enum):
            given = given.value
        text = str(given).strip()
        if text in self._by_name:
            return self._by_name[text]
        loose = folded(text)
        alike = self._by_folded_name.get(loose, [])
        if len(alike) == 1 or (alike and self.open_type):
            return alike[0]
        number = _number_in(loose)
        spelling = loose if number is None else f"{number:g}"
        for value in self.values:
            if _means(value, spelling, number):
                return value
        if self.open_type == "string":
            self._by_folded_name[loose] = [text]  # later spellings of it are the same class
            return text
        if number is not None and (self.open_type == "number" or (self.open_type and number.is_integer())):
            return int(number) if self.open_type == "integer" else number
        raise ValueError(text)


def _means(value: Any, spelling: str, number: float | None) -> bool:
    """Return whether a label is another way to write this class."""
    if isinstance(value, bool):
        return spelling in (_YES if value else _NO)
    if value is None:
        return spelling == "null"
    name = folded(str(value))
    if name in ("true", "false", "yes", "no"):
        return spelling in (_YES if name in _YES else _NO)
    return number is not None and _number_in(name) == number


def _number_in(text: str) -> float | None:
    """Return the number in a label. A comma is a decimal one, unless three digits follow it."""
    whole, comma, decimals = text.partition(",")
    with contextlib.suppress(ValueError):
        number = float(f"{whole}.{decimals}" if comma and len(decimals) != 3 else text)
        return number if number - number == 0 else None
    return None
