"""Tells which records belong to a notebook, so that the same prompt in another one is a new question."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .record import Home
from .store import Entry

_KIN = 4  # ids of a notebook's first cells that a record keeps


def is_distinctive(id: str | None) -> bool:
    """Whether a cell's id tells it from other notebooks' cells. nbstripout numbers each notebook's from 0, anew."""
    return bool(id) and not re.fullmatch(r"(?:cell-?)?\d{1,7}(?:#\d+)?", id or "")


@dataclass(frozen=True)
class Notebook:
    """The notebook that asks: its path, and the ids of its cells in order."""

    path: Path
    cells: Sequence[str]

    @property
    def home(self) -> Home:
        return Home(self.path.name, tuple(self.cells[:_KIN]))

    def own(self, entries: Sequence[Entry]) -> list[Entry]:
        """Return the entries that are this notebook's, a copy's or a renamed one's, and those that may be."""
        ids = set(filter(is_distinctive, self.cells))
        ours = {entry.id for entry in entries if entry.notebook == self.path or entry.in_named_journal}
        theirs = {entry.id for entry in entries if entry.notebook}

        def belongs(entry: Entry) -> bool:
            home = entry.home
            if (
                entry.id in ours
                or (entry.cell or "").partition("#")[0] in ids
                or (home and not ids.isdisjoint(home.cells))
            ):
                return True
            has_ids = bool(ids and home and any(map(is_distinctive, home.cells)))
            if home is None:
                return entry.id not in theirs
            if home.name == self.path.name:  # each new notebook is given the same name
                return not (home.name.startswith("Untitled") and has_ids)
            return not has_ids and not (self.path.parent / home.name).exists()

        return list(filter(belongs, entries))
