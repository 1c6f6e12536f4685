"""Tells from a saved notebook alone what has been edited since a turn was answered."""

import json
from collections.abc import Mapping

from ..features.masking import Masker
from ..journal.notebook_identity import is_distinctive
from ..journal.record import Record
from ..text.turn_source import TurnSource
from .notebook_file import SavedCell
from .sources import AgentMagic
from .turn_output import TurnOutput


def changed_since(cell: SavedCell, magic: AgentMagic | None, output: TurnOutput, by_id: Mapping[str, SavedCell]) -> str:
    """Return what has changed since this output was made, or "". The turn would say so if it ran again."""
    record = output.record
    if not isinstance(record, Record):
        return ""
    if magic and magic.parts and (change := _change_of_code(magic.parts, record)):
        return change
    for then in record.depends_on("code above"):
        above = by_id.get(then.place or "") if is_distinctive(then.place) else None
        if above and _ran_after(above, cell) and _has_other_code(above, then.digest):
            return f"cell {above.number} has since been run with other code"
    return ""


def code_that_worked(record: Record) -> list[str]:
    """Return a turn's code, less scratch code and what it put into other cells."""
    ran = (call for call in record.every_call if (call.name, call.status, call.cell_id) == ("run_python", "ok", None))
    arguments = (json.loads(call.arguments) for call in ran)
    return [str(given.get("code", "")).strip("\n") for given in arguments if not given.get("scratch")]


def is_replaced(parts: TurnSource, record: Record) -> bool:
    """Return whether the cell holds older code than its record, as it could not be rewritten."""
    return not parts.is_edited and record.replaces == parts.code_digest


def _change_of_code(parts: TurnSource, record: Record) -> str:
    if not parts.sections:
        return "its code is gone from the cell" if record.in_cell else ""
    if is_replaced(parts, record) or _lines(parts.code) == _lines("\n".join(code_that_worked(record))):
        return ""

    from ..notebook.replay.playback import holds  # it imports IPython, which is slow

    lasting = [section for section in parts.sections if not section.is_scratch]
    in_other_cells = {call.id for call in record.every_call if call.cell_id}
    is_same = holds(lasting, record, in_other_cells) or holds(lasting, record, set())
    return "" if is_same else "its code has been edited since it was answered"


def _lines(code: str) -> list[str]:
    return [line for line in code.split("\n") if line.strip() and not line.startswith("#")]


def _ran_after(above: SavedCell, cell: SavedCell) -> bool:
    return above.count is not None and cell.count is not None and above.count > cell.count


def _has_other_code(cell: SavedCell, digest: str) -> bool:
    """A record's digest is of masked code, and only the kernel knew its secrets. So a cell with one is passed."""
    from ..notebook.flow.syntax import structure_digest  # it imports IPython, which is slow

    return Masker().for_digest(cell.source) == cell.source and structure_digest(cell.source) != digest
