"""Takes code out of the Markdown fence that a model has put around it."""

import dataclasses
import re
from collections.abc import Collection
from typing import Any

from ...types.messages import CallRequest
from ...types.tool import Tool

_CODE_ARGUMENTS = ("code", "command", "script", "sql")
_CODE_FILES = (".py", ".r", ".jl", ".sql", ".sh", ".js", ".ts")
_OPENING = re.compile(r"\s*+(`{3,}+|~{3,}+)[ \t]*+[\w+#.{}-]*+[ \t]*+\r?\n")
_ON_ONE_LINE = re.compile(r"\s*+```(?:(?:python|bash|sql) )?([^`\n]+)```\s*+")


def unfenced(text: str) -> str:
    """Return what is inside a text that is one fenced block, closed or not. Any other text stays as it is."""
    if short := _ON_ONE_LINE.fullmatch(text):
        return short[1].strip()
    if not (opening := _OPENING.match(text)):
        return text
    fence = opening[1]
    code = text[opening.end() :].rstrip().removesuffix(fence)
    has_another_block = re.search(rf"^[ \t]*+{fence}", code, re.MULTILINE)
    return text if has_another_block else code.rstrip()


def without_fences(call: CallRequest, tools: Collection[Tool]) -> CallRequest:
    """Return the call with each argument that is code out of its fence."""
    for name, value in call.arguments.items():
        if isinstance(value, str) and any(_is_code(name, call.arguments, t) for t in tools if t.name == call.name):
            call = dataclasses.replace(call, arguments=call.arguments | {name: unfenced(value)})
    return call


def _is_code(name: str, arguments: dict[str, Any], tool: Tool) -> bool:
    if name == "content":
        return str(arguments.get("path")).lower().endswith(_CODE_FILES)
    if name == "source":  # a cell that is not run may be Markdown, which only its tool can tell
        return bool(tool.policy.code and arguments.get("run")) and arguments.get("kind") != "markdown"
    return name in _CODE_ARGUMENTS
