"""Decides how scratch code stands in a plain cell, where nothing confines it or takes it back."""

import ast
import re
from collections.abc import Iterable, Sequence

from ....text.turn_source import commented
from ...document.cells import Cell, Document
from ...flow.facts import facts_of
from ...flow.names import imported_by
from ...flow.syntax import statements

_WHY_COMMENTED = "# This was scratch code. Here it might change your variables or files, so it is commented out."


def as_plain_code(code: str, document: Document) -> str:
    """Return scratch code, commented out unless it seems only to look. `document` is seen from its turn."""
    others = [source for cell in document.cells for source in _code_in(cell)]
    prompts = [
        cell.turn_source.head if cell.turn_source else cell.source for cell in document.below if cell.asks_the_agent
    ]
    return code if only_looks(code, others, prompts) else f"{_WHY_COMMENTED}\n{commented(code)}"


def only_looks(code: str, others: Sequence[str], prompts: Sequence[str]) -> bool:
    """Return whether code seems to change nothing, and assigns no name that other code or a later prompt uses."""
    facts = facts_of(code)
    reaches_out = facts.commands or facts.magics or facts.sends or facts.writes_sql
    if facts.may_change or reaches_out or any(path.use not in ("names", "reads") for path in facts.paths):
        return False
    imports = {pair for source in (code, *others) for pair in _imports_in(source)}
    if any(len({what for name, what in imports if name == alias}) > 1 for alias in facts.aliases):
        return False
    used = facts.reads.union(*(facts_of(source).reads for source in others), re.findall(r"\w+", " ".join(prompts)))
    return used.isdisjoint(facts.binds - facts.aliases)


def _code_in(cell: Cell) -> list[str]:
    if cell.turn_source:
        return [section.code for section in cell.turn_source.sections]
    return [cell.source] if cell.kind == "code" else []


def _imports_in(source: str) -> Iterable[tuple[str, str]]:
    """Yield each name that an import binds, with what it stands for."""
    for node in statements(source):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias, dotted in zip(node.names, imported_by(node), strict=True):
                name = alias.asname or alias.name.partition(".")[0]
                yield name, name if isinstance(node, ast.Import) and not alias.asname else dotted
