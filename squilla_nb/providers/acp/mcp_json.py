"""Our tools and their results as MCP's JSON, for the bridge and for a served notebook."""

import json
from typing import Any

from ...types.messages import Result
from ...types.tool import Tool


def listed(tool: Tool) -> dict[str, Any]:
    hints = {"readOnlyHint": tool.policy.only_reads}
    return {
        "name": tool.name,
        "description": tool.description,
        "inputSchema": tool.plainest_schema,
        "annotations": hints,
    }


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
