"""Reads and edits saved notebooks, in any version that nbformat knows."""

import re
from typing import Any

from . import outputs, paragraphs
from .screen import fitted_output

MAX_SIZE = 100_000_000  # bytes
MAX_CELLS = 20_000
_ONE_OUTPUT = 6_000  # characters of a cell's outputs
_EMBEDDED = re.compile(r"data:([\w.+-]+/[\w.+-]+);base64,[\w+/=]{100,}")


def parse(text: str) -> Any:
    """Return the notebook in version 4, or None if Jupyter could not open it."""
    import nbformat

    try:
        notebook = nbformat.convert(nbformat.reader.reads(text), 4)
        as_text(notebook)
    except Exception:  # nbformat lets through whatever a damaged file causes
        return None
    return notebook


def as_text(notebook: Any) -> str:
    """Return the notebook's cells, and the text of their outputs. A pasted picture becomes a placeholder."""
    parts = []
    for number, cell in enumerate(notebook.cells, 1):
        source = _EMBEDDED.sub(lambda found: f"[{found[1]}, embedded and left out]", cell.source)
        parts.append(f"# Cell {number} ({cell.cell_type})\n{source}\n")
        if text := _text_of(_sendable_outputs(cell)):
            advice = f"; Python's nbformat gives all, in cells[{number - 1}].outputs"
            parts.append(f"# Output\n{fitted_output(text, _ONE_OUTPUT, advice)}\n")
    return "\n".join(parts)


def replace_in_cells(notebook: Any, pattern: re.Pattern[str], new: str) -> tuple[str, int]:
    """Replace text in the cells' sources. Returns the file's new text, and the number of replacements."""
    import nbformat

    count = 0
    for cell in notebook.cells:
        cell.source, places = pattern.subn(lambda _: new, cell.source)
        count += places
    return nbformat.v4.writes(notebook) + "\n", count


def _sendable_outputs(cell: Any) -> Any:
    """Return the cell's outputs, or none if they may show a result that the user refused to send."""
    shown = cell.get("outputs", ())
    records = (output.get("metadata", {}).get("squilla_record", {}) for output in shown)
    is_private = cell.get("metadata", {}).get("squilla", {}).get("withheld") or any(r.get("private") for r in records)
    return () if is_private else shown


def _text_of(shown: Any) -> str:
    errors = [f"{output['ename']}: {output['evalue']}" for output in shown if output["output_type"] == "error"]
    return paragraphs(outputs.of_cell(shown), *errors)
