"""A prompt is literal text, but for each $`expression`."""

import re
from collections.abc import Mapping
from typing import Any

from ..core.errors import UsageError, suggest
from ..core.messages import Message
from ..core.results import summary
from ..core.text import clip, encodable, one_line

EXPRESSION = re.compile(r"(?<!`)\$`([^`\n]+)`")


def evaluate(expression: str, namespace: Mapping[str, Any], written: str) -> Any:
    try:
        return eval(expression.strip(), dict(namespace))
    except Exception as error:
        names = [name for name in namespace if not name.startswith("_")]
        hint = suggest(error.name or "", names) if isinstance(error, NameError) else ""
        raise UsageError(f"{written} failed: {one_line(summary(error), 200)}.{hint} Nothing was sent.") from None


def message_for(text: str, namespace: Mapping[str, Any]) -> Message:
    def value(found: re.Match[str]) -> str:
        result = evaluate(found[1], namespace, found[0])
        return clip(result if isinstance(result, str) else repr(result), 100_000)

    return Message("user", encodable(EXPRESSION.sub(value, text)))
