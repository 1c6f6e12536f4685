"""A notebook's maps in its exports."""

import re
from collections import defaultdict

from ....text import one_line
from ....text.inert import fenced, inert
from ...document.cells import Document
from ...history.map_entries import MapEntry
from ...history.state import NotebookState

_LABEL_METHOD = re.compile(r"\.(review|agreement|shares|compare|correct|methods)\(")


def maps_after_turns(state: NotebookState) -> defaultdict[int, list[str]]:
    """Return each map's section of Markdown, by the number of turns above it."""
    sections = defaultdict(list)
    turns = 0
    for entry in (item.entry for item in state.placed if item.is_current):
        turns += entry.turn is not None
        if entry.map:
            sections[turns].append(_section(entry.map))
    return sections


def _section(entry: MapEntry) -> str:
    items = f"`{entry.items}`" if entry.items else "a table or list"
    facts = [f"Asked of each item of {items}: {entry.outcome}.", *entry.counts, f"*Model: {entry.model}*"]
    made = entry.results is not None and entry.results._provenance
    facts += [made.caveat] if made and made.caveat else []
    return "\n\n".join(["## Map", fenced(entry.prompt, "text"), *(inert(one_line(fact, 2_000)) for fact in facts)])


def checks_labels(document: Document) -> bool:
    """Return whether a cell seems to call a method that an export's own copy of a map's results lacks."""
    return any(cell.kind == "code" and _LABEL_METHOD.search(cell.source) for cell in document.cells)


def with_label_methods(entry: MapEntry) -> str:
    """Return the code that gives a map's exported results those methods, for which it needs this package."""
    if not (entry.out and entry.results is not None):
        return ""
    return (
        "# Checking labels needs squilla_nb, though no model.\n"
        "from squilla_nb.mapping.results import restored\n\n"
        f"{entry.out} = restored({entry.out}, {entry.results._as_literals()!r})"
    )
