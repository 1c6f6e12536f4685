"""Finds and reads the saved .ipynb of the notebook that this kernel runs."""

import contextlib
import dataclasses
import functools
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...text.notebook_file import MAX_SIZE
from .cells import DAMAGE, Cell, CellRun, Origin, normalised
from .request import NBVAL_NOTEBOOK
from .runner import INPUT_VARIABLE, located, runner

_IDS_LOOKED_FOR = 5
_SHARE_IF_NAMED, _SHARE_IF_FOUND = 0.5, 0.8  # of the cells that have run, which a file without their ids must hold


@dataclass(frozen=True)
class NotebookSnapshot:
    """A notebook's cells as the link or a file showed them at one time."""

    cells: Sequence[Cell]
    time: float
    origin: Origin
    path: Path | None


def cells_from(cells: Iterable[Any]) -> list[Cell]:
    """Read cells from JSON, without their pictures, and with no id twice. Raises one of `DAMAGE`."""
    found: dict[str, Cell] = {}
    for number, data in enumerate(cells, 1):
        cell = Cell.from_json(data, f"cell{number}")
        if cell.outputs.displays:
            cell = dataclasses.replace(cell, outputs=dataclasses.replace(cell.outputs, displays=()))
        if cell.id in found:  # a merge in git can leave that
            cell = dataclasses.replace(cell, id=f"cell{number}", id_is_made_up=True)
        found[cell.id] = cell
    return list(found.values())


def named_path(shell: Any) -> Path | None:
    """Return the notebook's path as the front end gave it, or None. It is out of date after a rename."""
    if program := runner():  # its kernel inherits the hints of any notebook from which it was started
        return program.notebook
    injected = shell.user_ns.get(INPUT_VARIABLE)
    if isinstance(injected, str) and (path := _injected_path(injected)):
        return path
    hints = [
        os.environ.get(NBVAL_NOTEBOOK),
        shell.user_ns.get("__vsc_ipynb_file__"),
        shell.user_ns.get("__session__"),
        os.environ.get("JPY_SESSION_NAME"),
    ]
    paths = (hint for hint in hints if isinstance(hint, str) and hint.endswith(".ipynb") and os.path.isabs(hint))
    return next(map(Path, paths), None)


@functools.cache
def _injected_path(typed: str) -> Path | None:
    """Return the notebook that papermill's caller has named. It is looked for once, as a cell may change the folder."""
    return located(typed, Path.cwd(), None) or located(os.path.basename(typed), Path.cwd(), None)


def whole_cell(path: Path, id: str) -> Any:
    """Return a saved cell's JSON, with its pictures, or None."""
    with contextlib.suppress(OSError, *DAMAGE):
        cells = json.loads(path.read_bytes())["cells"]
        bare = cells_from({**data, "outputs": ()} for data in cells)
        return next((data for data, cell in zip(cells, bare, strict=True) if cell.id == id), None)
    return None


class SavedNotebooks:
    """The saved notebooks near the kernel. Each is parsed again only when it has changed."""

    def __init__(self) -> None:
        self._parsed: dict[Path, tuple[object, NotebookSnapshot | None]] = {}
        self._last_found: Path | None = None

    def find(
        self, named: Path | None, folders: Sequence[Path], runs: Sequence[CellRun], running: CellRun
    ) -> NotebookSnapshot | None:
        """Return the file that holds the cells that have run: by their ids, or else by their sources."""
        ids = {run.key for run in runs if run.request.id_is_saved}
        expected = self._read(named, ()) if named else None
        if expected and any(cell.id == running.key for cell in expected.cells):
            return expected
        own_ids = {run.key for run in runs if run.key in ids and run.request.client == running.request.client}
        clues = ("squilla", "%agent", *[run.key for run in runs if run.key in ids][:_IDS_LOOKED_FOR])
        paths = dict.fromkeys(path for folder in folders for path in sorted(folder.glob("*.ipynb")) if path != named)
        others = [snapshot for path in paths if (snapshot := self._read(path, clues))]

        def likeness(snapshot: NotebookSnapshot) -> tuple[int, int, float, bool] | None:
            held = {cell.id for cell in snapshot.cells if not cell.id_is_made_up}
            share, is_expected = _share_held(snapshot, runs, running), snapshot.path in (named, self._last_found)
            by_source = share > 0 if snapshot.path == self._last_found else share >= _SHARE_IF_FOUND
            by_source |= snapshot is expected and share >= _SHARE_IF_NAMED
            if held & ids or (by_source and not (held and ids)):
                return len(held & own_ids), len(held & ids), 2 if snapshot is expected else share, is_expected
            return None

        ranked = [(rank, snapshot) for snapshot in filter(None, [expected, *others]) if (rank := likeness(snapshot))]
        best = [snapshot for rank, snapshot in ranked if rank == max(rank for rank, _ in ranked)]
        found = best[0] if len(best) == 1 else None  # of two copies, neither can be told to be this one
        self._last_found = found.path if found else self._last_found
        return found

    def _read(self, path: Path, clues: Sequence[str]) -> NotebookSnapshot | None:
        """Return a file's cells, or None if it is damaged, too large, or has none of the clues in it."""
        try:
            status = path.stat()
            stamp = status.st_ino, status.st_size, status.st_mtime_ns
            known, snapshot = self._parsed.get(path, (None, None))
            if known in ((stamp, None), (stamp, clues)):
                return snapshot
            self._parsed[path] = (stamp, None), None
            if status.st_size > MAX_SIZE or not path.is_file():
                return None
            data = path.read_bytes()
            if clues and not any(clue.encode() in data for clue in clues):
                self._parsed[path] = (stamp, clues), None
                return None
            snapshot = NotebookSnapshot(cells_from(json.loads(data)["cells"]), status.st_mtime, "file", path)
        except (OSError, *DAMAGE):
            return None
        self._parsed[path] = (stamp, None), snapshot
        return snapshot


def _share_held(snapshot: NotebookSnapshot, runs: Sequence[CellRun], running: CellRun) -> float:
    """Return the share of the cells that have run whose source the file holds. The running one may be unsaved."""
    sources = {normalised(cell.source) for cell in snapshot.cells if cell.kind == "code"}
    held = [
        (run, any(normalised(source) in sources for source in (run.source, *run.earlier_sources)))
        for run in runs
        if run.source.strip()
    ]
    counted = [is_held for run, is_held in held if is_held or run is not running or run.request.cell_id is None]
    return sum(counted) / len(counted) if counted else 0
