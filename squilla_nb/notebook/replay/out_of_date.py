"""Words why a cell is out of date."""

from collections.abc import Set

from ...text import few
from ..flow.freshness import Cause, Freshness

_OF_A_VARIABLE = {
    "changed": "`{}` has changed since it ran",
    "gone": "the code that made `{}` was undone or deleted",
    "out of date": "`{}` is out of date",
    "lost": "`{}` was made afresh, without its change",
    "overwritten": "`{}` no longer holds what it gave",
}


def described(cause: Cause) -> str:
    if cause.name.isidentifier():
        return _OF_A_VARIABLE[cause.kind].format(cause.name)
    return f"an output that it rests on {'has changed' if cause.kind == 'changed' else 'is out of date'}"


def mark(cause: Cause | None) -> str:
    """Return what an answer shows. One whose variable was merely overwritten is still right."""
    return f"Out of date: {described(cause)}." if cause and cause.kind != "overwritten" else ""


def note(names: Set[str]) -> str:
    """Return what a turn says that has just used these out-of-date variables."""
    verb = "are" if len(names) > 1 else "is"
    return f"{few(f'`{name}`' for name in sorted(names))} {verb} out of date, so this answer is too." if names else ""


def for_model(freshness: Freshness) -> str:
    names = sorted(freshness.names())
    advice = "If you use one, say so: the user can press Refresh to rebuild it."
    return f"Out of date, as cells that they depend on have changed: {few(names, 20)}. {advice}" if names else ""
