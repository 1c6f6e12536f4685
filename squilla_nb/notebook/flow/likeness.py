"""Tells whether one piece of code does all that another does."""

import ast
from collections.abc import Iterable

from .facts import facts_of
from .syntax import is_import, statements


def dumps(parts: Iterable[ast.stmt]) -> list[str]:
    return [ast.dump(statement) for statement in parts]


def has_effect(statement: ast.stmt) -> bool:
    """Whether the statement binds or changes anything, an import aside."""
    facts = facts_of([statement])
    return not is_import(statement) and (facts.may_change or bool(facts.binds))


def stands_in(source: str, cell_source: str) -> bool:
    """Whether the cell has all that this code does. If the code only looks, the cell must have all of it."""
    wanted = list(filter(has_effect, statements(source))) or statements(source)
    return bool(wanted) and set(dumps(wanted)) <= set(dumps(statements(cell_source)))
