"""Finds the recorded calls whose code now stands in a cell."""

import difflib
import itertools
import json
from collections.abc import Sequence, Set

from ...journal.record import Record, RecordedCall
from ...types.messages import Call, every_call
from ..document.cells import Cell, Document
from ..document.log import code_digest
from ..flow.facts import facts_of
from ..flow.likeness import stands_in
from .entries import TurnEntry
from .turn_code import is_scratch

_ALIKE = 0.6  # a kept cell that the user has edited is still about this much like its code


def code_of(call: RecordedCall) -> str:
    """Return the code of a call of run_python that worked or was kept, and that a replay would run, or ""."""
    is_kept = (call.name, call.replay) == ("run_python", "run") and (call.status == "ok" or call.cell_id)
    return str(json.loads(call.arguments).get("code", "")) if is_kept else ""


def _resembles(code: str, cell: Cell) -> bool:
    words = code.split()[:2_000]
    blocks = difflib.SequenceMatcher(None, words, cell.source.split()[:4_000], autojunk=False).get_matching_blocks()
    return stands_in(code, cell.source) or sum(block.size for block in blocks) > _ALIKE * len(words)


def split_off_to(record: Record, document: Document) -> Cell | None:
    """Return the plain cell that now has the code which stood in the turn's own, as after splitting that."""
    sources = (cell.turn_source for cell in document.cells)
    if record.in_cell is None or any(s and s.sections and s.code_digest == record.in_cell.digest for s in sources):
        return None
    codes = [code for call in record.every_call if not call.cell_id and (code := code_of(call))]
    for cell in [*document.below, *reversed(document.above)]:
        is_plain = cell.kind == "code" and not cell.asks_the_agent and cell.mark.get("turn") in (None, record.id)
        if is_plain and (f".{record.in_cell.digest} ----" in cell.source or any(_is_copied(c, cell) for c in codes)):
            return cell
    return None


def _is_copied(code: str, cell: Cell) -> bool:
    return bool(facts_of(code).makes & facts_of(cell.source).makes or code in cell.source) and _resembles(code, cell)


def calls_in_cells(record: Record, document: Document) -> set[str]:
    """Return the ids of the record's calls whose code stands in a cell, as far as the document shows."""
    below = [cell for cell in document.below if cell.is_users_code]
    is_kept = any(cell.mark.get("kept") and cell.mark.get("turn") == record.id for cell in document.cells)
    is_kept = (is_kept and record.in_cell is None) or split_off_to(record, document) is not None
    after_keep = [cell for keep, cell in itertools.pairwise(document.below) if keep.commands("keep")]

    def is_in_a_cell(call: RecordedCall, code: str) -> bool:
        if is_kept or (call.cell_id and not document.shows_gone(call.cell_id)):
            return True
        if call.offered:
            return document.as_of < call.offered / 1000 or any(_resembles(code, cell) for cell in below)
        return bool(record.notebook and not record.in_cell) and any(
            stands_in(code, cell.source) for cell in after_keep[:1]
        )

    return {call.id for call in record.every_call if (code := code_of(call)) and is_in_a_cell(call, code)}


def unedited_cells(document: Document, turns: Set[str], records: Sequence[Record]) -> list[Cell]:
    """Return the cells that these turns built or were kept as, and that the user has not edited.

    A renewed turn has a new id, which its cells don't bear, so its record is asked too.
    """
    marked = [cell for cell in document.cells if cell.mark and cell.mark.get("digest") == code_digest(cell.source)]
    homes = {call.cell_id for record in records for call in record.every_call}
    ids = {*turns, *(cell.mark.get("turn") for cell in marked if cell.id in homes and cell.mark.get("kept"))}
    edits = [edit for record in records if record.notebook for edit in record.notebook.edits]
    added = {edit.id for edit in edits if edit.before is None}
    written = {(edit.id, edit.after) for edit in edits if edit.id in added}
    own = {cell.id for cell in marked if cell.mark.get("turn") in ids}
    return [cell for cell in document.cells if cell.id in own or (cell.id, code_digest(cell.source)) in written]


def names_in_cells(record: Record, document: Document) -> set[str]:
    """Return the variables that the turn's cells make or change, those that it was kept as included."""
    in_cells = calls_in_cells(record, document)
    names = set(record.notebook.owned if record.notebook else ())
    for call in record.every_call:
        if call.id in in_cells:
            names.update(facts_of(code_of(call)).makes, call.effect.variables if call.effect else ())
    return names


def calls_of_the_turn(entry: TurnEntry, document: Document) -> list[Call]:
    """Return a turn's calls, but for those that cells own. `document` is seen from its cell."""
    assert entry.turn is not None
    calls = list(every_call(entry.turn))
    if (record := entry.record) is None:
        return [call for call in calls if call.id.removesuffix(f"_{entry.turn.id[:6]}") not in entry.left_to_cells]
    in_cells = calls_in_cells(record, document)
    gone = [
        call
        for call in record.every_call
        if call.id in in_cells or (call.replay == "never" and call.reads is not None and not is_scratch(call))
    ]
    left_to_cells = [(call.name, json.loads(call.arguments)) for call in gone]
    return [call for call in calls if (call.name, call.arguments) not in left_to_cells]
