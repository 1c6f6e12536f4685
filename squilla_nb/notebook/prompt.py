"""A prompt is literal text, but for each $`expression`."""

import builtins
import re
from collections.abc import Callable, Mapping
from typing import Any

from ..core.errors import UsageError, suggest
from ..core.messages import Image, Message
from ..core.results import summary
from ..core.text import clip, encodable, one_line
from ..journal.compare import steady
from .values import details, kind_of
from .values.content import content_digest
from .values.summaries import Summariser, type_name

EXPRESSION = re.compile(r"\$`([^`\n]+)`")
_EXPRESSION_OR_CODE = re.compile(rf"{EXPRESSION.pattern}|`[^`\n]*`")  # in `a$` and `b`, nothing is evaluated


def evaluate(expression: str, namespace: Mapping[str, Any], written: str) -> Any:
    try:
        return eval(expression.strip(), dict(namespace))
    except Exception as error:
        names = [name for name in [*namespace, *vars(builtins)] if not name.startswith("_")]
        hint = suggest(error.name or "", names) if isinstance(error, NameError) else ""
        raise UsageError(f"{written} failed: {one_line(summary(error), 200)}.{hint} Nothing was sent.") from None


def message_for(text: str, namespace: Mapping[str, Any], mask: Callable[[str], str]) -> tuple[Message, list[str]]:
    """The message, and a steady digest of each value that went in whole."""
    images: list[Image] = []
    wholes: list[str] = []

    def replace(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        expression, value = found[1].strip(), evaluate(found[1], namespace, found[0])
        if isinstance(value, str):
            wholes.extend([content_digest(mask(value))] if len(value) <= details.MAX_TEXT else [])
            return clip(mask(value), details.MAX_TEXT)
        try:
            if image := details.picture_of(value, f"`{expression}`"):
                images.append(image)
                return f"`{expression}` (attached as an image)"
            whole = details.whole(value)
        except Exception as error:
            raise UsageError(
                f"{found[0]} can't be shown ({one_line(summary(error), 200)}). Nothing was sent."
            ) from None
        if whole is None:
            return _block(expression, "a summary, as it is too large", details.at_length(value, Summariser(mask)))
        wholes.append(content_digest(steady(mask(whole)) if kind_of(value) == "other" else value, mask))
        extent = "its repr()" if kind_of(value) == "other" else "whole"
        return _block(expression, f"a {type_name(value)}, {extent}", whole) if "\n" in whole else whole

    return Message("user", encodable(_EXPRESSION_OR_CODE.sub(replace, text)), images=tuple(images)), wholes


def _block(expression: str, extent: str, body: str) -> str:
    return f"`{expression}` ({extent}):\n<value>\n{body.rstrip()}\n</value>\n"
