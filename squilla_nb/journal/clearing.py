"""Picks one notebook's lines out of a journal that several may share."""

from collections.abc import Sequence, Set
from pathlib import Path

from .notebook_identity import is_distinctive
from .store import Entry


def lines_of(entries: Sequence[Entry], path: Path | None, cells: Set[str], met: Set[str]) -> list[Entry]:
    """Return the entries that are surely this notebook's, with the marks on them.

    Args:
        path: The notebook's, if it is known.
        cells: The ids of its cells.
        met: The ids of the records that its kernel has written or replayed.
    """
    cells = set(filter(is_distinctive, cells))

    def was_made_here(entry: Entry) -> bool:
        if entry.home is None or path is None:
            return entry.id in met or (entry.cell or "").partition("#")[0] in cells
        shares_cells = not cells.isdisjoint(entry.home.cells)
        if entry.home.name == path.name:  # each new notebook is given the same name
            return shares_cells or entry.id in met or not path.name.startswith("Untitled")
        return shares_cells and not (path.parent / entry.home.name).exists()  # it has been renamed

    ids = {entry.id for entry in entries if not (entry.mark or entry.retired or entry.newer) and was_made_here(entry)}

    def is_about_them(mark: object) -> bool:
        match mark:
            case {"notebook": str(name)} if path:
                return name == path.name
            case {"turns": list(turns)}:
                return any(str(turn).partition(" ")[0] in ids for turn in turns)
        return False

    return [entry for entry in entries if (is_about_them(entry.mark) if entry.mark else entry.id in ids)]
