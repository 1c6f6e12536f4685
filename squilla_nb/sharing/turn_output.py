"""Reads the output that a turn left in a saved notebook.

How a turn ended is read from its plain text. Every release words that alike, because nbval compares it.
"""

import html
import json
import re
from dataclasses import dataclass
from typing import Any

from ..journal.compat import read_record
from ..journal.map_record import MapRecord
from ..journal.record import MARKER, STALE_MARKER, VERSION, Record
from ..text import encodable, one_line
from ..text.outputs import joined
from .notebook_file import as_object

_HEADING = re.compile(r"(Done|Cut short|Interrupted|Failed)(?: · (.*))?")
_MAP_COUNTS = re.compile(r"(?:[\d,]+ of )?[\d,]+ items?(?:, [\d,]+ failed)?")
_UNSOURCED = re.compile(r'class="squilla-unsourced"[^>]*>([^<]*)<')
_UNSOURCED_NOTE = re.compile(r"^  » Not found in any output: (.*)", re.MULTILINE)
_AFTER_THE_ANSWER = re.compile(r"(?:^|\n\n)(?:Proposed cell, not run:|This \w+ cell could not be placed, as the .*)\n")
_STALE = re.compile(r"^Stale: (.*?)(?:\. To .*)?$", re.MULTILINE)
_SCRIPTED = re.compile(r"^Scripted model: .*", re.MULTILINE)


class UnreadableRecord(Exception):
    """An output's record can't be read. The message ends a sentence that starts "The record"."""


@dataclass(frozen=True)
class TurnOutput:
    ending: str  # "Done", "Cut short", "Interrupted" or "Failed"
    model: str
    caveat: str
    answer: str  # of a map, its first results
    map_counts: str  # such as "39 of 40 items, 1 failed"; empty unless it is a map
    stale: str  # why it is, or ""
    unsourced: tuple[str, ...]
    changed_something: bool
    says_undone: bool
    record: Record | MapRecord | None
    html: str


def read_turn_output(output: dict[str, Any]) -> TurnOutput | None:
    """Return what a turn's output says, or None for any other output. Raises UnreadableRecord."""
    page = joined(output["data"].get("text/html"))
    if not page.startswith('<div class="squilla-timeline"') and MARKER not in output["metadata"]:
        return None
    record = _record(output["metadata"][MARKER]) if MARKER in output["metadata"] else None
    head, _, body = encodable(joined(output["data"].get("text/plain"))).partition("\n\n")
    if (heading := _HEADING.match(head)) is None:
        return None
    facts = (heading[2] or "").split(" · ")
    scripted = _SCRIPTED.search(head)
    return TurnOutput(
        ending=heading[1],
        model=facts[-1],
        caveat=(record and record.caveat) or (scripted[0] if scripted else ""),
        answer=_answer(record) if isinstance(record, Record) else _AFTER_THE_ANSWER.split(body)[0],
        map_counts=facts[0] if _MAP_COUNTS.fullmatch(facts[0]) else "",
        stale=_why_stale(head, output["metadata"]),
        unsourced=_unsourced(head, page),
        changed_something=" · undo with %squilla undo" in head,
        says_undone="\n  » This turn was undone" in head,
        record=record,
        html=page,
    )


def _record(stored: object) -> Record | MapRecord:
    fields = as_object(stored)
    version = fields.get(MARKER)
    if isinstance(version, int) and version > VERSION:
        raise UnreadableRecord(f"is from a newer squilla_nb (format {version}). Run: pip install -U squilla-nb")
    data = json.dumps(stored, ensure_ascii=False).encode("utf-8", "replace")
    try:
        return MapRecord.from_json(data) if "items" in fields else read_record(data)
    except (ValueError, RecursionError):
        raise UnreadableRecord("is damaged. Run that cell again, or clear its output.") from None


def _answer(record: Record) -> str:
    """Return the last reply, after any answers that the user's steering followed."""
    *earlier, last = record.rounds
    steered = [round for round in earlier if not round.calls and any(said.steered for said in round.then)]
    return "\n\n".join(round.text for round in [*steered, last] if round.text)


def _why_stale(head: str, metadata: dict[str, Any]) -> str:
    if found := _STALE.search(head):
        return one_line(found[1], 300)
    return "something that it rests on has changed" if metadata.get(STALE_MARKER) else ""


def _unsourced(head: str, page: str) -> tuple[str, ...]:
    """The note is cut short if there are many, and the HTML marks none in a typed answer. So both are read."""
    noted = [number for line in _UNSOURCED_NOTE.findall(head) for number in line.split(", ") if "…" not in number]
    return tuple(dict.fromkeys([*noted, *map(html.unescape, _UNSOURCED.findall(page))]))
