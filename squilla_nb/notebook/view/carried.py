"""Shows what an output's record holds and the rest of the output doesn't, so that a notebook hides nothing."""

import contextlib
import html
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...journal.abridging import GAP
from ...journal.record import MARKER, Record, validator
from ...text import one_line, visible
from . import drawing, markup
from .state import Timeline

TITLE = "Also saved here, for replay"
LONGEST_EARLIER = 20_000  # characters that are drawn of a reply before the answer


def fold(timeline: Timeline, metadata: Mapping[str, Any], drawn: str) -> str:
    """Return a folded list of what only the record in `metadata` holds. `drawn` is the rest of the output's HTML."""
    replies = ["".join(row.text) for row in timeline.replies]  # Markdown is not drawn letter for letter
    prose = [*(text for text in replies if len(text) <= LONGEST_EARLIER), *replies[-1:]]
    shown = html.unescape(re.sub("<[^>]*>", "", drawn))
    parts = []
    for record in _records(metadata.get(MARKER)):
        for title, text in _texts(record):
            pieces = (visible(piece).strip() for piece in GAP.split(text))
            if (
                text not in prose
                and text.strip() not in timeline.in_cell
                and not all(piece in shown for piece in pieces)
            ):
                parts.append(drawing.remark(title) + markup.code(text))
        pictures = (image for call in record.calls for image in call.images if image.base64 not in drawn)
        parts += [markup.picture(image.media_type, image.base64) for image in pictures]
    if not parts:
        return ""
    summary = f'<summary style="cursor:pointer;font-size:12px;opacity:.7">{TITLE}</summary>'
    return f'<details class="squilla-carried">{summary}{markup.scrolling("".join(parts), 420)}</details>'


def _records(stored: Any) -> Iterator[Record]:
    """Yield a turn's record with its sub-agents'. A map's listing shows its own."""
    with contextlib.suppress(ValueError):  # there is none, it is a map's, or a newer release made it
        yield from validator(Record).validate_python(stored).family


def _texts(record: Record) -> Iterator[tuple[str, str]]:
    """Yield each text of a record, after its title."""
    yield "The prompt", record.prompt
    yield from (("A message to the model", said.text) for said in record.first)
    for round in record.rounds:
        yield "A reply", round.text
        for call in round.calls:
            name = one_line(call.name, 64)
            for argument, value in json.loads(call.arguments).items():
                if isinstance(value, bool):
                    continue
                text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
                yield f"{name}: {one_line(argument, 64)}", text
            yield f"{name}: result", call.result
        yield from (("A message to the model", said.text) for said in round.then)
    yield "Why it failed", record.failure or ""
    yield "The working directory", record.folder or ""
    yield from (("A cell", cell.source) for cell in (record.notebook.unplaced if record.notebook else ()))
    yield "Digests of", ", ".join(_names(record))


def _names(record: Record) -> list[str]:
    """Return the names of the variables, files and expressions of which the record has a digest."""
    names = set(
        record.digests("variable", "variable above", "named variable", "old variable", "value", "file", "named file")
    )
    names.update(item.place or "" for item in record.depends_on("number in variable"))
    for effect in (call.effect for call in record.calls if call.effect):
        names.update(
            effect.read, effect.variables, effect.files_read, effect.outside, (item.path for item in effect.files)
        )
    return sorted(names)
