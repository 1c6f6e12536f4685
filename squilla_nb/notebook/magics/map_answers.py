"""What a map's output keeps: its record, and a fold in which a reader can open all that the record holds."""

import dataclasses
from collections.abc import Iterator, Mapping

from ...journal.map_record import Item, MapRecord
from ...journal.record import Record, encoded
from ...text import plural
from ..view import markup

MAX_RECORD = 10_000_000  # bytes; about 45,000 short answers


def within_limit(record: MapRecord) -> MapRecord:
    """Return the record, or if it is too large for an output, one that only says how many results there are."""
    if len(encoded(record.as_json())) <= MAX_RECORD:
        return record
    count = max(len(record.items), record.left_out or 0)
    return dataclasses.replace(record, items=(), server_errors=(), outdated={}, setups={}, left_out=count)


def fold(record: MapRecord, names: Mapping[str, str]) -> str:
    """Return the HTML of every answer, failure and call in the record. `names` has each key's row, in order."""
    items = {item.key: item for item in (*record.items, *record.server_errors)}
    if not (items or record.jobs):
        return ""
    lines = []
    pictures = []
    for key, name in names.items():
        if item := items.get(key):
            lines += _lines(item, name)
            calls = item.turn.every_call if item.turn else []
            pictures += [markup.picture(image.media_type, image.base64) for call in calls for image in call.images]
    lines += [
        f"Batch {job.id or job.token} at {job.service} has {plural(len(job.keys), 'request')}." for job in record.jobs
    ]
    lines += sorted(
        {f"Asked with squilla_nb {s.version} {s.access} {s.fields}".strip() for s in record.setups.values()}
    )
    title = f'<summary style="cursor:pointer;font-size:12px">All {plural(len(items), "saved result")}</summary>'
    body = markup.scrolling(markup.code("\n".join(lines)) + "".join(pictures), 320)
    return f'<details class="squilla-all-answers" style="margin-top:4px">{title}{body}</details>'


def _lines(item: Item, name: str) -> list[str]:
    outcome = f"failed: {item.failure}" if item.failure else item.text
    steps = [step for turn in item.turn.family for step in _steps(turn) if step] if item.turn else []
    return [f"{name}: {outcome}", *(f"    {step}" for step in steps if step != item.text)]


def _steps(turn: Record) -> Iterator[str]:
    """Yield all the text in the record of an item's turn, less its sub-agents'."""
    yield from (said.text for said in turn.first)
    for round in turn.rounds:
        yield round.text
        for call in round.calls:
            yield f"{call.name}({call.arguments}) → {call.result}"
        yield from (said.text for said in round.then)
    yield turn.failure or ""
