"""Repairs a call or a typed answer when its schema makes the meaning unambiguous. The rest is left to validation."""

import contextlib
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from ...types.messages import CallRequest
from ...types.tool import Tool
from .. import loose_json
from .fences import unfenced, without_fences
from .forms import ARGUMENT_KEYS

Schema = dict[str, Any]

_SYNONYMS = {
    "path": ("file", "filename", "filepath"),
    "code": ("script", "source"),
    "command": ("cmd",),
    "content": ("contents", "text"),
}
_TYPES_THAT_TAKE = {  # a schema with no type takes anything
    type(None): {None, "null"},
    bool: {None, "boolean"},
    int: {None, "integer", "number"},
    float: {None, "number"},
    str: {None, "string"},
    list: {None, "array"},
    dict: {None, "object"},
}
_ANSWER_KEYS = ("value", "answer", "result", "label")
_ABSENT = object()


def _letters(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def _only(candidates: Iterable[Any]) -> Any:
    found = list(candidates)
    return found[0] if len(found) == 1 else None


def tool_named(name: str, tools: Sequence[Tool]) -> Tool | None:
    """Return the tool that a name means, whatever its case, separators, namespace or trailing brackets."""
    for tool in tools:
        if tool.name == name:
            return tool
    plain = re.sub(r"^(functions?|tools?|default_api)[.:/]+|(\(\)|<\|.*|:\d+)$", "", name.strip())
    meant: Tool | None = _only(tool for tool in tools if _letters(tool.name) == _letters(plain))
    return meant


def repair_call(call: CallRequest, tools: Sequence[Tool]) -> CallRequest:
    if (tool := tool_named(call.name, tools)) is None:
        return call
    try:
        arguments = _fitted(_renamed(_unwrapped(call.arguments, tool.schema), tool), tool.schema, tool.schema)
    except (AttributeError, TypeError, RecursionError):  # a server's schema can have any shape
        arguments = call.arguments
    return without_fences(CallRequest(call.id, tool.name, arguments, call.fault), [tool])


def repair_answer(text: str, schema: Schema) -> str:
    """Return a typed answer as the JSON that was meant. One that is valid already stays as it was written."""
    return _without_needless_object(_as_valid_json(text, schema), schema)


def _as_valid_json(text: str, schema: Schema) -> str:
    """Rewrite a list or an object that is in Python's spelling, if it is of the kind that the schema asks for."""
    code = unfenced(text).strip()
    with contextlib.suppress(ValueError, RecursionError):
        json.loads(code)
        return text
    with contextlib.suppress(ValueError, AttributeError, TypeError, RecursionError):
        if isinstance(value := loose_json.loads(code), dict | list) and _options_accepting(value, schema, schema):
            return json.dumps(value, ensure_ascii=False)
    return text


def _without_needless_object(text: str, schema: Schema) -> str:
    """Take a typed answer out of a needless object, such as {"value": 3} or a filled-in copy of its schema."""
    try:
        written = loose_json.loads(unfenced(text).strip())
        if not isinstance(written, dict):
            return text
        added = {key: value for key, value in written.items() if value != schema.get(key, _ABSENT)}
        ((key, value),) = added.items()
        is_schema_copy = len(added) < len(written) and not _may_have_a_type(schema)
        is_wrapper = is_schema_copy or not _options_accepting(written, schema, schema)
        may_be_a_message = "error" in key.casefold() or (isinstance(value, str) and key not in _ANSWER_KEYS)
        is_answer = is_wrapper and not may_be_a_message and _options_accepting(value, schema, schema)
    except (ValueError, AttributeError, TypeError, RecursionError):
        return text
    return json.dumps(value, ensure_ascii=False) if is_answer else text


def _may_have_a_type(schema: Schema) -> bool:
    """Return whether an object with "type": "object" in it could be the answer itself."""
    others = schema.get("additionalProperties", "properties" not in schema and schema.get("type") == "object")
    return (
        "type" in schema.get("properties", ())
        or others is True
        or bool(others and _options_accepting("", others, schema))
    )


def _is_open(schema: Schema) -> bool:
    """Return whether a tool takes arguments of any name, so that an unknown one is not a mistake."""
    return bool(schema.get("additionalProperties") or schema.get("patternProperties"))


def _unwrapped(arguments: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """Take the arguments out of a needless {"arguments": ...}."""
    if len(arguments) != 1 or _is_open(schema):
        return arguments
    ((name, inner),) = arguments.items()
    is_wrapper = name in (*ARGUMENT_KEYS, "properties", "kwargs") and name not in schema["properties"]
    return inner if is_wrapper and isinstance(inner, dict) and schema["properties"] else arguments


def _renamed(arguments: dict[str, Any], tool: Tool) -> dict[str, Any]:
    parameters = list(tool.schema["properties"])
    if _is_open(tool.schema) or all(name in parameters for name in arguments):
        return arguments
    tools_words = re.split(r"[_-]", tool.name.casefold())

    def spellings(parameter: str) -> set[str]:
        """Return the names that a model may use for a parameter, such as file_path for the path of read_file."""
        plain = _letters(parameter)
        return {plain, str(parameters.index(parameter)), *_SYNONYMS.get(plain, ()), *(w + plain for w in tools_words)}

    free = [parameter for parameter in parameters if parameter not in arguments]
    unknown = [name for name in arguments if name not in parameters]
    meant = {name: _only(option for option in free if _letters(name) in spellings(option)) for name in unknown}
    unique = {name: option for name, option in meant.items() if option and list(meant.values()).count(option) == 1}
    return {unique.get(name, name): value for name, value in arguments.items()}


def _options(schema: Schema, root: Schema) -> list[Schema]:
    """Return the schemas of which a value must fit one, with references followed."""
    if reference := schema.get("$ref"):
        return _options(root.get("$defs", {}).get(reference.rpartition("/")[2], {}), root)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return [option for choice in choices for option in _options(choice, root)]
    kinds = schema.get("type")
    return [schema | {"type": kind} for kind in kinds] if isinstance(kinds, list) else [schema]


def _options_accepting(value: Any, schema: Schema, root: Schema) -> list[Schema]:
    """Return the schema's options that take a value of this type."""
    return [option for option in _options(schema, root) if option.get("type") in _TYPES_THAT_TAKE[type(value)]]


def _fitted(value: Any, schema: Schema, root: Schema) -> Any:
    if not (options := _options_accepting(value, schema, root)):
        value = _converted(value, schema, root)
        options = _options_accepting(value, schema, root)
    if len(options) != 1:
        return value
    (option,) = options
    if isinstance(value, list) and "prefixItems" not in option:
        return [_fitted(item, option.get("items", {}), root) for item in value]
    if isinstance(value, dict):
        properties, required = option.get("properties", {}), option.get("required", ())
        return {
            name: _fitted(item, properties[name], root) if name in properties else item
            for name, item in value.items()
            # A null that an optional argument can't take means that it is not given.
            if item is not None or name in required or _options_accepting(None, properties.get(name, {}), root)
        }
    if isinstance(value, str) and value not in (choices := option.get("enum", [value])):
        return _only(choice for choice in choices if str(choice).casefold() == value.strip().casefold()) or value
    return value


def _converted(value: Any, schema: Schema, root: Schema) -> Any:
    """Return a value of the wrong type as the right one: JSON that was sent as text, or one item without its list."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            if _options_accepting(parsed := loose_json.loads(value), schema, root):
                return parsed
    may_be_several = isinstance(value, str) and (not value.strip() or re.search(r"[,;\n\[]", value))
    array = _only(_options_accepting([], schema, root))
    if array and value is not None and not may_be_several and _options_accepting(value, array.get("items", {}), root):
        return [value]
    return value
