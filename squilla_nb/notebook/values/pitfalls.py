"""Finds what is easy to miss in a column: numbers, dates or gaps stored as text, mixed types, and repeated keys."""

import re
from collections.abc import Sequence
from typing import Any

from .brief import Brief

_KEY_NAME = re.compile(r"(?i:(^|[\W_])(id|key|uuid|guid)$)|[a-z](Id|ID|Key)$")
_NUMBER = re.compile(r"[-+−]?[$€£¥]? ?(?=[.,]?\d)(\d{1,3}([,. ]\d{3})+|\d*)([.,]\d+)?([eE][-+]?\d+)? ?[%€]?")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){{1,2}}|\d\d?[ -]{_MONTH}[ -](\d\d){{1,2}}"
    rf"|{_MONTH} \d\d?,? \d{{4}})([T ,]+\d\d?:\d\d.*)?",
    re.IGNORECASE,
)
_GAPS = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "-", "--", "?", "."])
_MOST = 0.8  # of a column's texts, which must be numbers or dates


def is_key(name: object) -> bool:
    return isinstance(name, str) and bool(_KEY_NAME.search(name))


def of_key(known: int, distinct: int) -> str:
    return "unique" if distinct == known else f"not unique ({distinct:,} distinct)"


def of_texts(name: object, cells: Sequence[Any], brief: Brief) -> list[str]:
    """Return remarks on some cells of a column of text, none of which is missing."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    if not texts:
        return []
    notes = []
    if len(texts) < len(cells):
        notes.append(f"mixed types ({', '.join(sorted({type(cell).__name__ for cell in cells})[:4])})")
    stripped = {text: text[:100].strip() for text in texts}
    gaps = [text for text, bare in stripped.items() if bare.lower() in _GAPS]
    filled = [text for text in texts if text not in gaps]
    # A key, or a code with leading zeros, is text on purpose.
    is_code = is_key(name) or any(re.match(r"0\d+$", bare) for bare in stripped.values())
    for what, form in [("dates", _DATE), *([] if is_code else [("numbers", _NUMBER)])]:
        odd = {text: None for text, bare in stripped.items() if text not in gaps and not form.fullmatch(bare)}
        if filled and sum(text not in odd for text in filled) >= _MOST * len(filled):
            return [*notes, f"{what} stored as text{_some(', but for ', name, [*odd, *gaps], brief)}"]
    if gaps and brief.values:
        notes.append(f"may mean missing{_some(': ', name, gaps, brief)}")
    if brief.detailed and brief.values and (alike := _alike(stripped)):
        notes.append(f"differing only in case or spaces{_some(': ', name, alike, brief)}")
    return notes


def _alike(stripped: dict[str, str]) -> list[str]:
    """Return the first two texts that are one but for case and the spaces around them."""
    seen: dict[str, str] = {}
    for text, bare in stripped.items():
        if len(text) < 100 and seen.setdefault(bare.casefold(), text) != text:
            return [seen[bare.casefold()], text]
    return []


def _some(start: str, name: object, texts: Sequence[str], brief: Brief) -> str:
    shown = ", ".join(brief.entry(name, text) for text in texts[:3])
    return f"{start}{shown}{', …' if len(texts) > 3 else ''}" if texts and brief.values else ""
