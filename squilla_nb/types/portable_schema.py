"""Rewrites a JSON Schema into the subset that providers accept. Values are still validated against the original."""

import json
import math
from collections.abc import Mapping
from typing import Any

_UNIONS = ("anyOf", "oneOf", "allOf")
_DEFINITIONS = ("$defs", "definitions")
_HOLD_A_SCHEMA = ("items", "additionalProperties", "not", "contains", "propertyNames")
_MOST_PARTS = 5_000  # after references are expanded, which can multiply them
_KEPT_IN_ANSWERS = ("type", "description", "enum")


class NotPortable(Exception):
    """A schema can't be put in that subset. The message says why."""


def for_tool(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Return a tool's schema as one object, with references expanded, `items` on each array, and only valid JSON."""
    expander = _Expander(schema)
    root = _as_one_object(expander.root())
    if root.get("type") != "object":
        raise NotPortable("its arguments are not an object")
    return _without_the_obvious(root) | expander.definitions()


def for_answer(schema: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """Return a schema that a server can hold a reply to, with closed objects and every field required, or None.

    Bounds and formats are left out, since servers refuse many of them. The prompt still gives them.
    """
    try:
        return _closed(_Expander(schema).root()) if schema else None
    except NotPortable:
        return None


class _Expander:
    """Copies a schema with each reference replaced by its target. Only a reference to itself must stay."""

    def __init__(self, whole: Mapping[str, Any]) -> None:
        self._whole, self._parts = whole, 0
        self._recursive: list[str] = []

    def root(self) -> dict[str, Any]:
        try:
            return dict(self._copy(self._whole, ("#",)))
        except (TypeError, ValueError, AttributeError, RecursionError):
            raise NotPortable("its schema is malformed") from None

    def definitions(self) -> dict[str, Any]:
        """Return the `$defs` that the references left in the copy need."""
        copies = {}
        for number, reference in enumerate(self._recursive):  # the list may grow meanwhile
            copies[f"part{number}"] = self._copy(self._target(reference), (reference,))
        return {"$defs": copies} if copies else {}

    def _target(self, reference: str) -> Any:
        start, *steps = reference.split("/")
        found: Any = self._whole if start == "#" else None
        for step in steps:
            name = step.replace("~1", "/").replace("~0", "~")
            found = found.get(name) if isinstance(found, Mapping) else None
        if not isinstance(found, Mapping):
            raise NotPortable(f"its schema refers to {reference[:80]}, which it does not hold")
        return found

    def _copy(self, schema: Any, inside: tuple[str, ...]) -> Any:
        if isinstance(schema, bool):
            return schema
        self._parts += 1
        if self._parts > _MOST_PARTS:
            raise NotPortable(f"its schema has over {_MOST_PARTS:,} parts")
        copy: dict[str, Any] = {}
        for key, value in schema.items():
            if key in ("properties", "patternProperties"):
                copy[key] = {name: self._copy(item, inside) for name, item in value.items()}
            elif key in (*_UNIONS, "prefixItems") or (key == "items" and isinstance(value, list)):
                copy["prefixItems" if key == "items" else key] = [self._copy(item, inside) for item in value]
            elif key in _HOLD_A_SCHEMA:
                copy[key] = self._copy(value, inside)
            elif key not in (*_DEFINITIONS, "$ref", "discriminator") and _is_json(value):
                copy[key] = value
        if (reference := schema.get("$ref")) is None:
            return _with_items(copy)
        if reference not in inside:
            return self._copy(self._target(reference), (*inside, reference)) | copy
        if reference not in self._recursive:
            self._recursive.append(reference)
        return {"$ref": f"#/$defs/part{self._recursive.index(reference)}"}


def _without_the_obvious(arguments: dict[str, Any]) -> dict[str, Any]:
    """Leave out what a model assumes anyway: empty defaults, and that there are no other arguments."""
    lean = {key: value for key, value in arguments.items() if (key, value) != ("additionalProperties", False)}
    if "properties" in lean:
        lean["properties"] = {name: _without_empty_default(part) for name, part in lean["properties"].items()}
    return lean


def _without_empty_default(argument: Any) -> Any:
    if not isinstance(argument, dict) or json.dumps(argument.get("default", 0)) not in ("null", "false", '""', "[]"):
        return argument
    lean = {key: value for key, value in argument.items() if key != "default"}
    kinds = [kind for kind in lean.get("anyOf", ()) if kind != {"type": "null"}]
    if argument["default"] is None and kinds and all(isinstance(kind, dict) for kind in kinds):
        del lean["anyOf"]  # leaving the argument out says null
        return (kinds[0] if len(kinds) == 1 else {"anyOf": kinds}) | lean
    return lean


def _is_json(value: Any) -> bool:
    """Return false for a value that holds an infinity or a NaN, which JSON lacks."""
    if isinstance(value, dict | list | tuple):
        return all(map(_is_json, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float) or math.isfinite(value)


def _with_items(schema: dict[str, Any]) -> dict[str, Any]:
    """Give an array its `items`. A tuple's are any of its members, whose order goes into the description."""
    if members := schema.pop("prefixItems", None):
        kinds = [member for index, member in enumerate(members) if member not in members[:index]]
        schema["items"] = kinds[0] if len(kinds) == 1 else {"anyOf": kinds}
        if len(kinds) > 1:
            _describe(schema, f"In order: {json.dumps(members)}")
    elif "array" in (schema.get("type") or ()):
        schema.setdefault("items", {})
    return schema


def _as_one_object(schema: dict[str, Any]) -> dict[str, Any]:
    """Merge the branches of a union at the root, which Anthropic and OpenAI refuse, into one object."""
    for union in _UNIONS:
        branches = [_as_one_object(branch) for branch in schema.pop(union, ()) if isinstance(branch, dict)]
        if not (branches := [branch for branch in branches if branch.get("type", "object") == "object"]):
            continue
        properties = dict(schema.get("properties", {}))
        for name, part in (pair for branch in branches for pair in branch.get("properties", {}).items()):
            properties[name] = part if properties.get(name, part) == part else {"anyOf": [properties[name], part]}
        wanted = [branch.get("required", []) for branch in branches]
        needed_by = any if union == "allOf" else all
        required = [name for name in properties if needed_by(name in names for names in wanted)]
        required = list(dict.fromkeys([*schema.get("required", ()), *required]))
        schema |= {"type": "object", "properties": properties, "required": required}
        if union != "allOf" and any(names != wanted[0] for names in wanted):
            _describe(schema, f"Give one of these sets of arguments: {json.dumps(wanted)}")
    return {key: value for key, value in schema.items() if key not in ("not", "enum")}


def _describe(schema: dict[str, Any], sentence: str) -> None:
    schema["description"] = f"{schema.get('description', '')} {sentence}".lstrip()


def _closed(schema: Any) -> dict[str, Any]:
    if not isinstance(schema, dict) or not schema.keys() & {"type", "anyOf", "oneOf", "enum", "const"}:
        raise NotPortable("a value may be anything, or holds its own kind")
    closed = {key: schema[key] for key in _KEPT_IN_ANSWERS if key in schema}
    if "const" in schema:
        closed["enum"] = [schema["const"]]
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        closed["anyOf"] = list(map(_closed, branches))
    if "items" in schema:
        closed["items"] = _closed(schema["items"])
    if schema.get("type") == "object":
        if not schema.get("properties") or schema.get("additionalProperties"):
            raise NotPortable("an object may have any keys")
        properties = {name: _closed(part) for name, part in schema["properties"].items()}
        closed |= {"properties": properties, "required": list(properties), "additionalProperties": False}
    return closed
