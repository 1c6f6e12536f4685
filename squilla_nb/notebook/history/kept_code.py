"""Finds the recorded calls whose code now stands in a cell."""

import difflib
import itertools
import json

from ...journal.record import Record, RecordedCall
from ..document.cells import Cell, Document
from ..flow.facts import facts_of
from ..flow.likeness import stands_in

_ALIKE = 0.6  # a kept cell that the user has edited is still about this much like its code


def code_of(call: RecordedCall) -> str:
    """Return the code of a call of run_python that worked and that a replay would run, or ""."""
    is_kept = (call.name, call.status, call.replay) == ("run_python", "ok", "run")
    return str(json.loads(call.arguments).get("code", "")) if is_kept else ""


def _resembles(code: str, cell: Cell) -> bool:
    words = code.split()[:2_000]
    blocks = difflib.SequenceMatcher(None, words, cell.source.split()[:4_000], autojunk=False).get_matching_blocks()
    return stands_in(code, cell.source) or sum(block.size for block in blocks) > _ALIKE * len(words)


def calls_in_cells(record: Record, document: Document) -> set[str]:
    """Return the ids of the record's calls whose code stands in a cell, as far as the document shows."""
    below = [cell for cell in document.below if cell.is_users_code]
    is_kept = any(cell.mark.get("kept") and cell.mark.get("turn") == record.id for cell in document.cells)
    after_keep = [cell for keep, cell in itertools.pairwise(document.below) if keep.commands("keep")]

    def is_in_a_cell(call: RecordedCall, code: str) -> bool:
        if is_kept or (call.cell_id and not document.shows_gone(call.cell_id)):
            return True
        if call.offered:
            return document.as_of < call.offered / 1000 or any(_resembles(code, cell) for cell in below)
        return bool(record.notebook) and any(stands_in(code, cell.source) for cell in after_keep[:1])

    return {call.id for call in record.every_call if (code := code_of(call)) and is_in_a_cell(call, code)}


def names_in_cells(record: Record, document: Document) -> set[str]:
    """Return the variables that the turn's cells make or change, those that it was kept as included."""
    in_cells = calls_in_cells(record, document)
    codes = (code_of(call) for call in record.every_call if call.id in in_cells)
    return set(record.notebook.owned if record.notebook else ()).union(*(facts_of(code).makes for code in codes))
