"""What a person needs to recognise each of a map's rows: its text, and an id that lasts when the table is sorted."""

import hashlib
import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ..text import encodable
from ..types.messages import Image, Message

_ROWS_FOR_A_TEMPLATE = 20


@dataclass(frozen=True)
class Rendered:
    """An item's message, and the parts of the item that went into it, by name.

    `is_exact` is false where the parts may hold more than was sent, as with a dict or an object.
    """

    message: Message
    parts: Mapping[str, str]
    is_exact: bool = True


@dataclass(frozen=True)
class Rows:
    """Each row's id and masked text, and the pictures of those that have any. A pickle keeps only the ids."""

    ids: tuple[str, ...]
    texts: tuple[str, ...] | None = None
    pictures: Mapping[int, tuple[Image, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, rendered: Sequence[Rendered], mask: Callable[[str], str]) -> "Rows":
        start, end = _shared_ends([item.message.text for item in rendered])
        ids = []
        texts = []
        twins: Counter[str] = Counter()
        for item in rendered:
            whole = item.message.text
            own = whole[start : len(whole) - end].strip()
            text = _text_of(item.parts)
            id = _id_of(text or own, item.message.images)
            twins[id] += 1
            ids.append(id if twins[id] == 1 else f"{id}_{twins[id]}")
            is_only_a_key = len(own) > 2 * len(text) + 50  # as in $`abstracts[item]`
            texts.append(mask(own if own and (is_only_a_key or not item.is_exact) else text))
        pictures = {at: item.message.images for at, item in enumerate(rendered) if item.message.images}
        return cls(tuple(ids), tuple(texts), pictures)


def template_of(rendered: Sequence[Rendered]) -> str | None:
    """Return the prompt as it was sent, with {name} for each part of an item, or None if the rows don't show it."""
    templates: Counter[str] = Counter()
    distinct = {item.message.text: item for item in rendered[: 50 * _ROWS_FOR_A_TEMPLATE]}
    tried = list(distinct.values())[:_ROWS_FOR_A_TEMPLATE]
    for item in tried:
        text = item.message.text
        for name, part in item.parts.items():
            before, found, after = text.rpartition(part) if part else ("", "", "")
            text = f"{before}{{{name}}}{after}" if found else text
        templates[text] += 1
    return next((text for text, count in templates.most_common(1) if count > max(1, len(tried) / 2)), None)


def _text_of(parts: Mapping[str, str]) -> str:
    lines = parts.values() if len(parts) == 1 else [f"{name}: {part}" for name, part in parts.items()]
    return encodable("\n".join(lines))


def _id_of(text: str, images: Sequence[Image]) -> str:
    """Return a digest that starts with a letter, so that no spreadsheet takes it for a number."""
    content = "\0".join([text.replace("\r\n", "\n"), *(image.base64 for image in images)])
    return "r" + hashlib.sha256(content.encode("utf-8", "replace")).hexdigest()[:12]


def _shared_ends(texts: Sequence[str]) -> tuple[int, int]:
    """Return the lengths of the start and the end that all the texts share. Each stops between words."""
    start = common_start(texts)
    kept = max(start.rfind(" "), start.rfind("\n")) + 1
    end = texts[0][kept:] if texts else ""
    for text in texts:
        if not text.endswith(end, kept):
            end = common_start([end[::-1], text[kept:][::-1]])[::-1]
    spaces = [at for at in (end.find(" "), end.find("\n")) if at >= 0]
    return kept, len(end) - min(spaces, default=len(end))


def common_start(texts: Sequence[str]) -> str:
    pairs = zip(min(texts, default=""), max(texts, default=""), strict=False)  # these two differ soonest
    return "".join(one for one, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
