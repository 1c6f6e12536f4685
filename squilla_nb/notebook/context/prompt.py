"""Turns a prompt into a message, replacing each $`expression` with its value."""

import builtins
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ...features.masking import Mask
from ...journal.plain_digests import steady
from ...mapping.items import EXPRESSION_OR_CODE, Row, as_text, mentions_item, with_item
from ...runtime.results import summary
from ...text import clip, encodable, one_line
from ...types.errors import UsageError, suggest
from ...types.messages import Image, Message
from ..values import details, kind_of, objects
from ..values.brief import type_name
from ..values.content import content_digest
from ..values.summaries import Summariser


def evaluate(expression: str, namespace: Mapping[str, Any], written: str) -> Any:
    return _evaluated(expression.strip(), dict(namespace), written)


def _evaluated(code: Any, namespace: dict[str, Any], written: str) -> Any:
    try:
        return eval(code, namespace)
    except Exception as error:
        names = [name for name in [*namespace, *vars(builtins)] if not name.startswith("_")]
        hint = suggest(error.name or "", names) if isinstance(error, NameError) else ""
        raise UsageError(f"{written} failed: {one_line(summary(error), 200)}.{hint} Nothing was sent.") from None


class FilledPrompt(NamedTuple):
    """A prompt with its values filled in."""

    message: Message
    wholes: list[str]  # a digest of each value that went in whole, and so is a part of the question
    others: dict[str, Any]  # by expression, those that went in as a summary or a picture
    former_wholes: list[str]  # as earlier releases, which masked more, made them


def filled_in(text: str, namespace: Mapping[str, Any], mask: Mask, digest_mask: Mask) -> FilledPrompt:
    others: dict[str, Any] = {}
    images: list[Image] = []
    wholes: list[str] = []
    former_wholes: list[str] = []

    def note_whole(digest: Callable[[Mask], str]) -> None:
        wholes.append(digest(mask))
        former_wholes.append(digest(digest_mask))

    def replace(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        expression, value = found[1].strip(), evaluate(found[1], namespace, found[0])
        if isinstance(value, str):
            if len(value) <= details.MAX_TEXT:
                note_whole(lambda mask: content_digest(mask(value)))
                return value  # it is masked with its message, whose digests need it as it is
            others[expression] = value
            return clip(mask(value), details.MAX_TEXT)
        try:
            if image := details.picture_of(value, f"`{expression}`", mask):
                images.append(image)
                others[expression] = value
                return f"`{expression}` (attached as an image)"
            whole = details.whole(value)
        except Exception as error:
            raise UsageError(
                f"{found[0]} can't be shown ({one_line(summary(error), 200)}). Nothing was sent."
            ) from None
        if whole is None:
            others[expression] = value
            return _block(expression, "a summary, as it is too large", details.at_length(value, Summariser(mask)))
        note_whole(lambda mask: content_digest(steady(mask(whole)) if kind_of(value) == "other" else value, mask))
        if objects.has_summariser(value):  # its repr() says little, but remains what tells one question from another
            return _block(expression, "a summary", details.at_length(value, Summariser(mask)))
        extent = "its repr()" if kind_of(value) == "other" else "whole"
        return _block(expression, f"a {type_name(value)}, {extent}", whole) if "\n" in whole else whole

    filled = encodable(EXPRESSION_OR_CODE.sub(replace, text))
    return FilledPrompt(Message("user", filled, images=tuple(images)), wholes, others, former_wholes)


def item_renderer(
    text: str, namespace: Mapping[str, Any], mask: Mask, digest_mask: Mask
) -> tuple[Callable[[Any], Message], list[str], list[str]]:
    """Return a function that makes an item's message, and both digests of the other values, each evaluated once."""
    text, scope = with_item(text), dict(namespace)
    fixed: dict[str, Message] = {}
    varying: dict[str, Any] = {}
    wholes: list[str] = []
    former_wholes: list[str] = []
    for found in EXPRESSION_OR_CODE.finditer(text):
        if found[1] and mentions_item(found[1]):
            varying[found[0]] = _evaluated("compile(code, '<prompt>', 'eval')", {"code": found[1].strip()}, found[0])
        elif found[0] not in fixed:
            fixed[found[0]], digests, _, former_digests = filled_in(found[0], namespace, mask, digest_mask)
            wholes += digests
            former_wholes += former_digests

    def render(item: Any) -> Message:
        images = [image for message in fixed.values() for image in message.images]
        scope["item"] = item

        def replace(found: re.Match[str]) -> str:
            if found[0] in fixed:
                return fixed[found[0]].text
            value = _evaluated(varying[found[0]], scope, found[0])
            if not isinstance(value, str | Row) and (image := details.picture_of(value, "the item", mask)):
                images.append(image)
                return "(the attached image)"
            return as_text(value)

        filled = EXPRESSION_OR_CODE.sub(replace, text)
        return Message("user", encodable(filled), images=tuple(images))

    return render, wholes, former_wholes


def _block(expression: str, extent: str, body: str) -> str:
    return f"`{expression}` ({extent}):\n<value>\n{body.rstrip()}\n</value>\n"
