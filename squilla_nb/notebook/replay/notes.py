"""What a turn's output says about its record and its replay."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...journal.record import MARKER, MAX_IN_OUTPUT, STALE_MARKER, Record, encoded
from ...journal.replaying import Replay
from ...journal.staleness import banner
from ...journal.turn_journal import TurnJournal
from ...text import one_line, plural
from ...types.messages import Turn
from ..document.cells import Document
from ..document.log import code_digest
from ..view.drawing import REPLAYED
from ..view.state import Ending
from . import renewed

_LONGEST_FILE = 200_000  # bytes in which a renewal looks for its old numbers


def with_replay(
    ending: Ending, replay: Replay, stored: dict[str, Any] | None, how_to_renew: str, *, in_journal: bool
) -> Ending:
    notes = []
    if ending.turn.replayed:
        not_run = (call for call in replay.not_run.values() if call.started is not None)
        skipped = dict.fromkeys(
            call.name for call in not_run if call.replay != "never" and call.id not in replay.skipped
        )
        if not replay.is_derived:
            notes.append(REPLAYED + (f" Not re-run: {', '.join(skipped)}." if skipped else ""))
        if replay.left_alone:
            notes.append(f"Not written, as changed since: {', '.join(dict.fromkeys(replay.left_alone))}.")
    metadata: dict[str, Any] = {MARKER: stored} if stored else {}
    if stored and len(encoded(stored)) > MAX_IN_OUTPUT:
        where = "so it is only in the journal, and won't travel with the notebook" if in_journal else "and was not kept"
        notes.append(f"This turn's record is over 1 MB, {where}.")
        metadata = {}
    metadata |= {STALE_MARKER: True} if ending.turn.stale else {}
    return dataclasses.replace(
        ending,
        notes=[*notes, *ending.notes, *replay.store.new_warnings()],
        banner=banner(ending.turn.stale, how_to_renew),
        metadata=metadata,
        recorded=replay.calls,
        not_run=replay.not_run,
    )


def about_renewal(turn: Turn, journal: TurnJournal, document: Document) -> list[str]:
    """Return what a renewal has changed, or why code that had no answer still has none."""
    if journal.playback is None or turn.status not in ("ok", "cut_short"):
        return []
    if not journal.playback.has_answer:
        return [] if journal.was_renewed else [renewed.why_unanswered(journal.unanswered)]
    old = journal.playback.record.rounds[-1].text
    return list(renewed.notes(old, turn.text, _prose(turn, document))) if journal.was_renewed else []


def _prose(turn: Turn, document: Document) -> Iterator[tuple[str, str]]:
    """Yield the name and text of each Markdown cell, and of each file whose words the turn's model wrote."""
    for number, cell in enumerate(document.cells, 1):
        if cell.kind == "markdown":
            yield f"Markdown cell {number}", cell.source
    writes = (call for call in turn.calls if call.name in ("write_file", "edit_file") and call.status == "ok")
    for name in dict.fromkeys(str(call.arguments.get("path")) for call in writes):
        with contextlib.suppress(OSError, ValueError):
            if (path := Path(name)).is_file() and path.stat().st_size < _LONGEST_FILE:
                yield one_line(name, 100), path.read_text(encoding="utf-8")


def about_lost_work(record: Record, document: Document) -> str:
    """Return a note if what the turn did to cells has since been taken back, or ""."""
    if record.notebook is None or document.origin == "log":
        return ""
    before = {edit.id: edit.before for edit in reversed(record.notebook.edits)}
    after = {edit.id: edit.after for edit in record.notebook.edits}
    now = {id: (cell := document.get(id)) and code_digest(cell.source) for id in before}
    taken_back = [id for id in before if now[id] == before[id] != after[id]]
    deleted = sum(before[id] is None for id in taken_back)
    if deleted and any(cell.mark.get("turn") == record.id and cell.id not in before for cell in document.cells):
        deleted = 0  # they have only been given other ids
    parts = [f"{plural(deleted, 'cell')} that it added {'are' if deleted > 1 else 'is'} deleted"] if deleted else []
    parts += [f"cell {document.position_of(id)} is as it was before" for id in taken_back if before[id]]
    return f"Its work is gone: {'; '.join(parts)}. To have it done again, use Ask again or --fresh." if parts else ""
