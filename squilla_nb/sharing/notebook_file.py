"""Reads a notebook's cells from its JSON. nbformat would take longer to import than this takes to run."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..journal.store import MAX_NOTEBOOK
from ..text import encodable
from ..text.outputs import joined
from ..types.errors import UsageError


@dataclass(frozen=True, eq=False)
class SavedCell:
    """A cell of a saved notebook. `number` counts from 1, and includes Markdown cells."""

    number: int
    id: str
    kind: str
    source: str
    count: int | None
    outputs: list[dict[str, Any]]
    metadata: dict[str, Any]
    attachments: dict[str, Any]

    @property
    def tags(self) -> list[str]:
        tags = self.metadata.get("tags")
        return [str(tag) for tag in tags] if isinstance(tags, list) else []

    @property
    def mark(self) -> dict[str, Any]:
        """Our own metadata."""
        return as_object(self.metadata.get("squilla"))


@dataclass(frozen=True)
class SavedNotebook:
    path: Path
    cells: list[SavedCell]
    metadata: dict[str, Any]


def as_object(value: object) -> dict[str, Any]:
    """Return a JSON object as it is, and an empty one for any other value."""
    return value if isinstance(value, dict) else {}


def read_notebook(path: Path) -> SavedNotebook:
    """Read a notebook's file. Raises UsageError, with one line that names the file and the cause."""
    try:
        if path.exists() and not path.is_file():
            raise UsageError(f"{path} is not a file. Name a notebook, such as analysis.ipynb.")
        if path.stat().st_size > MAX_NOTEBOOK:
            raise UsageError(f"{path} is over the limit of {MAX_NOTEBOOK // 10**6} MB. Clear its largest outputs.")
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path} can't be read: {error.strerror}.") from None
    try:
        parsed = json.loads(data)
    except (ValueError, RecursionError) as error:
        if b"\n<<<<<<< " in data:
            raise UsageError(f"{path} holds a merge conflict. Resolve that first.") from None
        raise UsageError(f"{path} is not a notebook, or is damaged: it is not JSON ({error}).") from None
    return notebook_from(parsed, path)


def notebook_from(parsed: Any, path: Path) -> SavedNotebook:
    """Return the notebook that this JSON holds. Raises UsageError."""
    version = as_object(parsed).get("nbformat")
    if isinstance(version, int) and version != 4:
        raise UsageError(f"{path} is in notebook format {version}, and only 4 is read. Save it again in Jupyter.")
    if not isinstance(as_object(parsed).get("cells"), list):
        raise UsageError(f"{path} is not a notebook: it has no list of cells.")
    cells = []
    for number, data in enumerate(parsed["cells"], 1):
        if not _is_a_cell(data):
            raise UsageError(f"{path} is damaged: cell {number} is not in Jupyter's format. Restore an earlier copy.")
        cells.append(_cell(number, data))
    return SavedNotebook(path, cells, as_object(parsed.get("metadata")))


def _is_a_cell(data: Any) -> bool:
    if not (isinstance(data, dict) and "cell_type" in data and isinstance(data.get("source"), str | list)):
        return False
    outputs = data.get("outputs", [])
    return isinstance(outputs, list) and all("output_type" in as_object(output) for output in outputs)


def _cell(number: int, data: dict[str, Any]) -> SavedCell:
    metadata = as_object(data.get("metadata"))
    count = data.get("execution_count")
    return SavedCell(
        number,
        str(data.get("id") or metadata.get("id") or ""),
        str(data["cell_type"]),
        encodable(joined(data["source"])).replace("\r\n", "\n"),
        count if isinstance(count, int) else None,
        [
            {**output, "data": as_object(output.get("data")), "metadata": as_object(output.get("metadata"))}
            for output in data.get("outputs", ())
        ],
        metadata,
        as_object(data.get("attachments")),
    )
