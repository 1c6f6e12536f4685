"""Says what is out of date, and plans the Refresh that mends it. Nothing here runs a cell."""

import contextlib
from collections.abc import Set
from typing import Any

from ...text import few, one_line
from ...types.errors import ToolError
from ..document.cells import Cell, Document
from ..document.link import NoAnswer
from ..flow.facts import facts_of
from ..flow.freshness import Freshness, Rebuild
from ..flow.paths import WRITING
from ..history.state import NotebookState
from ..replay.out_of_date import described
from ..session import Session


def status_lines(session: Session, state: NotebookState) -> list[str]:
    """Return a line for each cell that is out of date."""
    document, causes = state.document, session.flow.freshness().causes
    places = (cell.place for cell in document.cells if cell.place in causes)
    return [f"Cell {document.position_of(key)} is out of date: {described(causes[key])}." for key in places if key]


def plan(session: Session, state: NotebookState, asked_from: str | None = None) -> dict[str, Any]:
    """Return what a Refresh would run, for the page. If not all can be rebuilt, it is what this one cell needs."""
    document, freshness = state.document, session.flow.freshness()
    stale = {document.cells[item.index].place or "" for item in state.placed if item.entry.is_stale}
    rebuild = freshness.rebuild(stale | freshness.causes.keys())
    if rebuild.missing and asked_from:
        rebuild = freshness.rebuild({asked_from})
    else:  # a turn that failed before it did anything is no step of the graph
        keys = {*stale, *rebuild.keys}
        rebuild = Rebuild([key for cell in document.cells if (key := cell.place) and key in keys], rebuild.missing)
    return _for_page(session, state, freshness, rebuild, stale)


def offer(session: Session, state: NotebookState, wanted: Set[str]) -> str:
    """Offer to rebuild what no copy can bring back. Return what to tell the user."""
    freshness = session.flow.freshness()
    rebuild = freshness.rebuild(wanted)
    if rebuild.missing or not rebuild.keys:
        return _refusal(state.document, rebuild)
    with contextlib.suppress(NoAnswer, ToolError):
        session.documents.change(
            state.run, "offerRefresh", wait=False, plan=_for_page(session, state, freshness, rebuild, set())
        )
    numbers = [str(state.document.position_of(key)) for key in rebuild.keys]
    return f"To rebuild it, run {'cells' if numbers[1:] else 'cell'} {few(numbers, 20)} again, in that order."


def _refusal(document: Document, rebuild: Rebuild) -> str:
    needs = [f"cell {document.position_of(key)} needs `{name}`" for key, name in rebuild.missing]
    if not needs:
        return ""
    return f"It can't be rebuilt: {few(needs)}, which no cell above makes afresh. Add a cell that does, and run it."


def _for_page(
    session: Session, state: NotebookState, freshness: Freshness, rebuild: Rebuild, stale: Set[str]
) -> dict[str, Any]:
    document = state.document
    if rebuild.missing:
        return {"cells": [], "refusal": _refusal(document, rebuild)}
    rows = []
    for key, cell in ((key, cell) for key in rebuild.keys if (cell := document.get(key))):
        cause = freshness.causes.get(key)
        why = described(cause) if cause else "its answer is stale" if key in stale else "the others need it afresh"
        rows.append(
            {
                "id": cell.id,
                "number": document.position(cell),
                "title": session.mask(_title(cell)),
                "why": why,
                "seconds": session.flow.seconds.get(key, 0),
                "writes": session.mask(few(_writes(session, cell))),
            }
        )
    return {"cells": rows}


def _title(cell: Cell) -> str:
    lines = [line for line in cell.source.split("\n") if line.strip() and not line.startswith("%%agent")]
    return one_line(lines[0].removeprefix("%agent") if lines else cell.source, 70)


def _writes(session: Session, cell: Cell) -> list[str]:
    """Return the files and the outside effects that a cell seems to have."""
    code = cell.turn_source.code if cell.turn_source else "" if cell.is_ours else cell.source
    facts = facts_of(code)
    found = sorted(use.text for use in facts.paths if use.use in WRITING)
    found += ["to a database"] * facts.writes_sql + ["to a server"] * facts.sends
    found += [f"through {program}" for program in facts.unknown_programs]
    if (run := session.runs.by_place.get(cell.place or "")) and not found:
        found = [change.path for effect in run.changes.effects.values() for change in effect.files]
        found += run.changes.outside
    return list(dict.fromkeys(found))
