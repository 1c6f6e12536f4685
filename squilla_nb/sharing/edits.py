"""Tells from a saved notebook alone what has been edited since a turn was answered."""

from collections.abc import Mapping

from ..features.masking import Masker
from ..journal.belonging import is_distinctive
from ..journal.record import Record
from ..text.turn_source import digest_of
from .notebook_file import SavedCell
from .sources import AgentMagic
from .turn_output import TurnOutput


def changed_since(cell: SavedCell, magic: AgentMagic | None, output: TurnOutput, by_id: Mapping[str, SavedCell]) -> str:
    """Return what has changed since this output was made, or "". The turn would say so if it ran again."""
    record = output.record
    if not isinstance(record, Record):
        return ""
    if magic and magic.parts and record.in_cell and not record.replaces:
        if not magic.parts.sections:
            return "its code is gone from the cell"
        if digest_of(magic.parts.sections) != record.in_cell.digest:
            return "its code has been edited since it was answered"
    for then in record.depends_on("code above"):
        above = by_id.get(then.place or "") if is_distinctive(then.place) else None
        if above and _ran_after(above, cell) and _has_other_code(above, then.digest):
            return f"cell {above.number} has since been run with other code"
    return ""


def _ran_after(above: SavedCell, cell: SavedCell) -> bool:
    return above.count is not None and cell.count is not None and above.count > cell.count


def _has_other_code(cell: SavedCell, digest: str) -> bool:
    """A record's digest is of masked code, and only the kernel knew its secrets. So a cell with one is passed."""
    from ..notebook.flow.syntax import structure_digest  # it imports IPython, which is slow

    return Masker().for_digest(cell.source) == cell.source and structure_digest(cell.source) != digest
