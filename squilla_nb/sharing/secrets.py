"""Knows the secrets that a saved notebook may hold: those in this environment, and those that its code spells out."""

from ..features.masking import Masker, spelt_out
from .notebook_file import SavedNotebook


def masker_for(notebook: SavedNotebook) -> Masker:
    sources = (cell.source for cell in notebook.cells if cell.kind == "code")
    masker = Masker(lambda: (suspect for source in sources for suspect in spelt_out(source)))
    masker.refresh()
    return masker
