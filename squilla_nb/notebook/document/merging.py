"""Makes the document from a snapshot of the notebook and from what the kernel has seen."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

from .cells import Cell, CellRun, Document, Outputs, normalised
from .saved import NotebookSnapshot


def merged(
    snapshot: NotebookSnapshot | None, runs: Sequence[CellRun], running: CellRun, deleted: Mapping[str, float]
) -> Document:
    """Return the snapshot's cells, corrected by the runs and deletions since, and the cells that it lacks.

    `runs` are in the order of each cell's first run, which stands in for the order where the snapshot has none.
    """
    saved = snapshot.cells if snapshot else ()
    as_of = snapshot.time if snapshot else 0
    run_of = _paired(saved, runs)
    lacking = [run for run in _unpaired(runs, run_of, running, snapshot) if run is running or run.key not in deleted]
    before = _gaps(saved, run_of, lacking)
    cells: list[Cell] = []
    for index, cell in enumerate(saved):
        cells += map(_from_run, before.get(index, ()))
        run = run_of.get(index)
        if run is running or deleted.get(cell.id, 0) <= as_of:
            cells.append(_corrected(cell, run, as_of) if run else cell)
    cells += map(_from_run, before.get(len(saved), ()))
    here = next(index for index, cell in enumerate(cells) if cell.run is running)
    origin, path = (snapshot.origin, snapshot.path) if snapshot else ("log", None)
    return Document(cells, here, origin, as_of, path, frozenset(deleted))


def _paired(saved: Sequence[Cell], runs: Sequence[CellRun]) -> dict[int, CellRun]:
    """Return each cell's run, by the cell's index. Runs whose ids the snapshot can't know are paired by source."""
    index_of = {cell.id: index for index, cell in enumerate(saved) if not cell.id_is_made_up}
    run_of = {index_of[run.key]: run for run in runs if run.request.cell_id in index_of}
    by_source = [run for run in runs if run.request.cell_id is None or not run_of]
    free: defaultdict[str, list[int]] = defaultdict(list)
    for index, cell in enumerate(saved if by_source else ()):
        if cell.kind == "code" and index not in run_of and cell.source.strip():
            free[normalised(cell.source)].append(index)
    last = -1
    for run in by_source:
        choices = (free[normalised(source)] for source in (run.source, *run.earlier_sources))
        if same := next(filter(None, choices), None):
            last = next((index for index in same if index > last), same[0])
            same.remove(last)
            run_of[last] = run
    return run_of


def _unpaired(
    runs: Sequence[CellRun], run_of: Mapping[int, CellRun], running: CellRun, snapshot: NotebookSnapshot | None
) -> list[CellRun]:
    """Return the runs of cells that the snapshot lacks, but for other clients' and those that it shows to be gone."""
    paired, client = set(run_of.values()), running.request.client
    with_ids = {
        normalised(source) for run in runs if run.request.cell_id for source in (run.source, *run.earlier_sources)
    }
    is_notebooks_client = any(run.request.client == client for run in paired)

    def stays(run: CellRun) -> bool:
        ran_before_we_were_loaded = not run.request.client and run.request.cell_id is None
        if ran_before_we_were_loaded and normalised(run.source) in with_ids:
            return False
        if snapshot is None:
            return True
        if ran_before_we_were_loaded or (run.request.cell_id and is_notebooks_client):
            return run.request.client in ("", client) and run.began > snapshot.time
        return run.request.client == client

    return [run for run in runs if run not in paired and (run is running or stays(run))]


def _gaps(saved: Sequence[Cell], run_of: Mapping[int, CellRun], lacking: Sequence[CellRun]) -> dict[int, list[CellRun]]:
    """Return the lacking cells, by the index that they go before: the end, unless they ran between two neighbours."""
    code = [index for index, cell in enumerate(saved) if cell.kind == "code" and cell.source.strip()]
    following = dict(itertools.pairwise(code))
    index_of = {run: index for index, run in run_of.items()}
    gap_of: dict[CellRun, int] = {}
    previous, between = -1, []
    for run in sorted([*index_of, *lacking], key=lambda run: run.began) if lacking else ():
        if run not in index_of:
            between.append(run)
            continue
        if following.get(previous) == index_of[run]:
            gap_of |= dict.fromkeys(between, previous + 1)
        previous, between = index_of[run], []
    before: dict[int, list[CellRun]] = {}
    for run in lacking:
        before.setdefault(gap_of.get(run, len(saved)), []).append(run)
    return before


def _from_run(run: CellRun) -> Cell:
    """Return a run as a cell. Documents share it, as each magic reads a new one and some are kept."""
    if run.as_cell is None or run.as_cell.outputs is not run.outputs or run.as_cell.source != run.source:
        made_up = run.request.cell_id is None
        run.as_cell = Cell(run.key, "code", run.source, run.count, run.outputs, id_is_made_up=made_up, run=run)
    return run.as_cell


def _corrected(cell: Cell, run: CellRun, as_of: float) -> Cell:
    if run.ended is None or run.ended > as_of:
        source = cell.source if run.began < as_of else run.source
        return dataclasses.replace(cell, kind="code", source=source, count=run.count, outputs=run.outputs, run=run)
    if cell.kind != "code":
        return cell
    # The log has the same outputs with a shorter traceback and with the pictures, unless the user has cleared them.
    same = cell.count == run.count and cell.outputs != Outputs()
    return dataclasses.replace(cell, outputs=run.outputs if same else cell.outputs, run=run)
