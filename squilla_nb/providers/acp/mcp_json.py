"""Our tools and their results as MCP's JSON, for the bridge and for a served notebook."""

import json
from typing import Any

from ...types.messages import Result
from ...types.portable_schema import NotPortable
from ...types.tool import Tool


def listed(tool: Tool) -> dict[str, Any]:
    hints = {"readOnlyHint": tool.policy.only_reads}
    return {"name": tool.name, "description": tool.description, "inputSchema": _schema(tool), "annotations": hints}


def answer(result: Result) -> dict[str, Any]:
    images = [{"type": "image", "data": image.base64, "mimeType": image.media_type} for image in result.images]
    text = {"type": "text", "text": _not_a_bare_value(result.text)}
    return {"content": [text, *images], "isError": result.status != "ok"}


def _not_a_bare_value(text: str) -> str:
    """Label a result such as 42 or [1, 2]. Gemini CLI parses any that is JSON, and fails unless that is an object."""
    try:
        return text if isinstance(json.loads(text, parse_int=str), dict) else f"Result: {text}"
    except (ValueError, RecursionError):
        return text


def _schema(tool: Tool) -> dict[str, Any]:
    """Return the schema in the form that every model takes, if it has one. Otherwise the agent must cope with it."""
    try:
        return tool.portable_schema
    except NotPortable:
        return tool.schema
