"""An answer as Markdown for a document, with its unsourced numbers marked."""

import contextlib
import json
import re
from collections.abc import Collection

from . import visible
from .inert import fenced, inert, literal

MARK = "†"
TOP_HEADING = 3  # the level of an answer's largest heading, so that it stays below the author's own


def answer_as_markdown(answer: str, unsourced: Collection[str] = ()) -> str:
    """Return the answer as Markdown that stays text. A line below it explains any marks."""
    if _is_typed(answer):
        body = fenced(visible(answer.strip()), "json")
    elif unsourced:
        written = "|".join(map(re.escape, sorted(unsourced, key=len, reverse=True)))
        number = re.compile(rf"(?<![\w.,#])(?:{written})(?![.,]?\d|\w)")
        body = inert(answer, lambda words: number.sub(rf"\g<0>{MARK}", words), TOP_HEADING)
    else:
        body = inert(answer, top_heading=TOP_HEADING)
    if not unsourced:
        return body
    return f"{body}\n\n*{MARK} Not found in any output: {literal(', '.join(unsourced))}*"


def _is_typed(answer: str) -> bool:
    with contextlib.suppress(ValueError, RecursionError):
        return isinstance(json.loads(answer), list | dict)
    return False
