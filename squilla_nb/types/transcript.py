"""Renders a request as readable text, and estimates its size in tokens."""

import json
import re

from .messages import Message
from .model import Request
from .tool import Tool

_TOKENS_PER_IMAGE = 1_000
# Approximates a tokenizer: short runs of letters, digits or punctuation, and other scripts by the character.
_TOKEN = re.compile(r" ?[A-Za-z]{1,8}|\d{1,2}| ?[!-/:-@\[-`{-~]{1,2}|\s+|.")


def estimate(text: str) -> int:
    """Estimate the text's number of tokens, to within about a fifth of what real tokenizers count."""
    sample = text[:20_000]
    return len(_TOKEN.findall(sample)) * len(text) // max(1, len(sample))


def tool_text(tool: Tool) -> str:
    return f"{tool.name}: {tool.description}\n  {json.dumps(tool.plainest_schema, ensure_ascii=False)}"


def message_text(message: Message) -> str:
    calls = [
        f"[call {call.name} {json.dumps(call.arguments, ensure_ascii=False, default=repr)}]" for call in message.calls
    ]
    images = [f"[image: {image.description}]" for image in message.images]
    return "\n".join(filter(None, [f"=== {message.role} ===", message.text, *calls, *images]))


def message_tokens(message: Message) -> int:
    if "tokens" not in message.encoded:
        message.encoded["tokens"] = estimate(message_text(message)) + _TOKENS_PER_IMAGE * len(message.images)
    return int(message.encoded["tokens"])


def _preamble(request: Request) -> str:
    return "\n".join(["=== system ===", request.system, "", "=== tools ===", *map(tool_text, request.tools)])


def as_text(request: Request) -> str:
    return "\n\n".join([_preamble(request), *map(message_text, request.messages)])


def tokens_in(request: Request) -> int:
    return estimate(_preamble(request)) + sum(map(message_tokens, request.messages))
