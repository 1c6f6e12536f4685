"""A view as a tree of named pieces of HTML, and the edits that turn one such tree into the next.

`frontend/static/live.js` applies the edits.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

SLOT = "<!--slot-->"  # where a part's children go; nothing follows it inside its element


class Part(NamedTuple):
    """One element. On a live page it stays the same element for as long as its key is there."""

    key: str
    html: str
    children: Sequence["Part"] = ()


def joined(parts: Iterable[Part]) -> str:
    """Return the parts as one piece of HTML."""
    return "".join(part.html.replace(SLOT, joined(part.children)) for part in parts)


def _strings(key: str, children: Sequence[Part]) -> Iterator[tuple[str, str]]:
    """Yield each part's HTML under its key, and the keys of its children under that key and a slash."""
    yield f"{key}/", " ".join(child.key for child in children)
    for child in children:
        yield child.key, child.html
        if SLOT in child.html:
            yield from _strings(child.key, child.children)


def _edit(old: str, new: str) -> list[int | str]:
    """Return how much of the old text's start and end stay, in JavaScript's units, and the text between them."""
    from rapidfuzz.distance import Postfix, Prefix

    start = Prefix.similarity(old, new)
    end = Postfix.similarity(old[start:], new[start:])
    kept = (new[:start], new[len(new) - end :])
    return [*(len(text.encode("utf-16-le", "surrogatepass")) // 2 for text in kept), new[start : len(new) - end]]


class Patcher:
    """Remembers what the page has been sent."""

    def __init__(self) -> None:
        self._sent: dict[str, str] = {}
        self._number = 0

    def patch(self, parts: Sequence[Part], *, whole: bool) -> dict[str, Any] | None:
        """Return the message that brings a page up to date, or None if it is. A whole one needs no earlier message."""
        before, now = {} if whole else self._sent, dict(_strings("", parts))
        edits = {key: _edit(before.get(key, ""), text) for key, text in now.items() if before.get(key) != text}
        if not edits:
            return None
        self._sent, self._number = now, self._number + 1
        return {"number": self._number, "whole": whole, "edits": edits, "gone": list(before.keys() - now.keys())}
