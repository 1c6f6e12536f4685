"""Tells which turns of a saved notebook were undone."""

from collections.abc import Iterator, Mapping

from ..journal.record import TurnMark
from ..journal.store import Journal
from ..text.outputs import joined
from .notebook_file import SavedCell, SavedNotebook
from .sources import commands
from .turn_output import TurnOutput

_Place = tuple[SavedCell, int | None]  # a turn's cell, and the position of its output
_Outputs = Mapping[SavedCell, Mapping[int, TurnOutput]]


def undone_turns(notebook: SavedNotebook, outputs: _Outputs) -> set[_Place]:
    """Return the places of the turns that were undone.

    A turn's latest mark decides. Marks reach the cells only through our extension, so the journal is read too.
    Where a "%squilla undo" left none, it is followed as the kernel would have.
    """
    if not any(outputs.values()):
        return set()
    marks = sorted([*_marks_in_cells(notebook), *_marks_in_journal(notebook)], key=lambda mark: mark.time)
    latest = {id: mark.kind for mark in marks if mark.kind in ("undo", "undone", "redone") for id in mark.turns}
    bound = {(mark.by or "").partition(" ")[0] for mark in marks if mark.kind == "undo"}
    undone = set(_undone_by_commands(outputs, bound))
    for cell, shown in outputs.items():
        for position, output in shown.items():
            if output.says_undone or latest.get(output.record.id if output.record else "", "redone") != "redone":
                undone.add((cell, position))
    return undone


def _marks_in_cells(notebook: SavedNotebook) -> Iterator[TurnMark]:
    for cell in notebook.cells:
        if isinstance(listed := cell.mark.get("marks"), list):
            yield from filter(None, map(TurnMark.from_json, listed))


def _marks_in_journal(notebook: SavedNotebook) -> Iterator[TurnMark]:
    journal = Journal(notebook.path.parent / ".squilla" / "journal.jsonl", own_folder=True)
    marks = (TurnMark.from_json(entry.mark) for entry in journal.read() if entry.mark)
    return (mark for mark in marks if mark and mark.notebook == notebook.path.name)


def _undone_by_commands(outputs: _Outputs, bound: set[str]) -> Iterator[_Place]:
    """Follow the cells in the order in which they ran. An undo takes back the latest turns that changed something."""
    undoable: list[_Place] = []
    for cell in sorted(outputs, key=lambda cell: cell.count or 0):
        undoable += [(cell, position) for position, output in outputs[cell].items() if output.changed_something]
        counts = [rest for name, rest in commands(cell.source) if name == "undo"]
        if counts and cell.id not in bound and _undid_something(cell):
            count = max(int(rest) if rest.isdecimal() and len(rest) < 10 else 1 for rest in counts)
            yield from undoable[-count:] if count else ()


def _undid_something(cell: SavedCell) -> bool:
    printed = "".join(joined(output.get("text")) for output in cell.outputs)
    return bool(printed) and "Nothing to undo." not in printed
