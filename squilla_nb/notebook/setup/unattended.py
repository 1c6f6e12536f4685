"""What an unattended run must be told when it can't be as it is in the notebook's own Jupyter."""

import os
from pathlib import Path

from ..document.cells import Document
from ..document.runner import INPUT_VARIABLE, runner

_NOT_FOUND = (
    "The notebook's file was not found, so its saved answers, and its folder's AGENTS.md and settings, are not used. "
    f"Run it from its own folder, or give papermill its path as the parameter {INPUT_VARIABLE}."
)
_CLEARED = "papermill has cleared this notebook's saved answers, as it is its output too. Give it another output file."


def why_records_are_missing(document: Document) -> str:
    """Return why this run has none of the notebook's saved answers, or "" if it has them."""
    program = runner()
    if program and program.has_cleared_its_input:
        return _CLEARED
    return _NOT_FOUND if document.path is None and document.running.place is None else ""


def about_the_folder(document: Document) -> str:
    """Return a note if papermill runs the notebook in another folder, where its relative paths mean other files."""
    program = runner()
    if not (program and document.path and program.command.cwd is None):
        return ""
    if os.path.realpath(document.path.parent) == os.path.realpath(Path.cwd()):
        return ""
    return f"This run is not in the notebook's folder. If it uses files beside it, add --cwd {document.path.parent}"
