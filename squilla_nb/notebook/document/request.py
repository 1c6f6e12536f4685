"""What the front end says about the cell that it asks the kernel to run."""

from dataclasses import dataclass
from typing import Any

from ...journal.record import storable_cell_id

NBVAL_NOTEBOOK = "SQUILLA_NOTEBOOK"  # the environment variable in which our nbval plugin names the notebook
VSCODE_CELL = "vscode-notebook-cell:"  # how the URI starts that VS Code sends for a cell's id


@dataclass(frozen=True)
class ExecuteRequest:
    client: str = ""  # tells tabs and consoles apart
    cell_id: str | None = None  # JupyterLab, Colab and VS Code send one; nbclient, papermill and nbval don't
    id_is_saved: bool = False  # whether the .ipynb knows the cell by this id
    deleted: tuple[str, ...] = ()
    link: Any = None  # what our extension added
    is_from_vscode: bool = False
    is_obsolete: bool = False  # since it was queued, a turn has deleted its cell, or run and replaced it

    @classmethod
    def running_in(cls, shell: Any) -> "ExecuteRequest":
        message = getattr(shell, "parent_header", {})
        metadata = message.get("metadata") or {}
        colab, deleted = metadata.get("colab"), metadata.get("deletedCells")
        given = metadata.get("cellId") or (colab.get("cell_id") if isinstance(colab, dict) else None)
        is_from_vscode = str(given).startswith(VSCODE_CELL)
        link = metadata.get("squilla_link")
        if is_from_vscode and isinstance(link, dict):
            given = link.get("cell", given)
        cell_id = storable_cell_id(given) if given and isinstance(given, str) else None
        return cls(
            str(message.get("header", {}).get("session", "")),
            cell_id,
            cell_id is not None and cell_id == given,
            tuple(map(str, deleted)) if isinstance(deleted, list) else (),
            link,
            is_from_vscode,
            is_from_vscode and "squilla_skip" in metadata,
        )
