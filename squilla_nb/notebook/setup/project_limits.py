"""`[tool.squilla]` in a project's pyproject.toml. It can only tighten settings, so a clone's needs nobody's trust."""

import math
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...journal.modes import PRIVACY_LEVELS
from ...text import one_line, textfile, visible
from ...types.errors import UsageError, suggest

MAX_FILE = 1_000_000  # characters
_APPROVALS = ("all", "auto", "ask", "none")  # the loosest first
_MENTIONS_US = re.compile(r"""\btool["']?\s*\.\s*["']?squilla|(?:^|[{,])\s*squilla\s*[=.]""", re.MULTILINE)


def _strictness_of_approval(value: Any) -> float:
    return _APPROVALS.index(value) if value in _APPROVALS else 0  # a function may approve anything


_STRICTNESS: dict[str, Callable[[Any], float]] = {
    "privacy": PRIVACY_LEVELS.index,
    "budget": lambda dollars: -math.inf if dollars is None else -dollars,
    "approve": _strictness_of_approval,
}
NAMES = tuple(_STRICTNESS)


@dataclass(frozen=True)
class Limit:
    """The loosest value that a project allows for one setting."""

    name: str
    value: Any
    path: Path

    @property
    def note(self) -> str:
        """What to tell a user who has asked for a looser value."""
        return f"{self.path} sets {self.name} to {self.value}, and a notebook can't loosen that."


def limits_for(folder: Path) -> list[Limit]:
    """Return the limits of each pyproject.toml in this folder and above it. Raises UsageError for a bad one."""
    return [limit for above in (folder, *folder.parents) for limit in _limits_in(above / "pyproject.toml")]


def overriding(limits: Iterable[Limit], name: str, value: Any) -> Limit | None:
    """Return the strictest limit that is stricter than this value of a setting, or None if the value stands."""
    strictness = _STRICTNESS[name]
    stricter = [limit for limit in limits if limit.name == name and strictness(limit.value) > strictness(value)]
    return max(stricter, key=lambda limit: strictness(limit.value), default=None)


def _limits_in(path: Path) -> Iterator[Limit]:
    for name, value in _table_in(path).items():
        if name not in NAMES:
            hint = suggest(name, NAMES) or " A project can set privacy, budget and approve."
            raise UsageError(f'{path}: [tool.squilla] has no setting "{visible(one_line(name, 60))}".{hint}')
        if expected := _expected(name, value):
            raise UsageError(f"{path}: {name} in [tool.squilla] is {one_line(repr(value), 60)}. Set it to {expected}.")
        yield Limit(name, value, path)


def _expected(name: str, value: Any) -> str:
    """Return what a setting takes, or "" if the value is one of those."""
    if name == "budget":
        return "" if type(value) in (int, float) and 0 <= value < math.inf else "a number of dollars, such as 2.5"
    choices = PRIVACY_LEVELS if name == "privacy" else _APPROVALS
    return "" if value in choices else f"one of {', '.join(map(repr, choices))}"


def _table_in(path: Path) -> dict[str, Any]:
    """Return the file's [tool.squilla]. A file that never mentions it is none of our business, even if damaged."""
    text = _text_of(path)
    if not _MENTIONS_US.search(text):
        return {}
    if len(text) > MAX_FILE:
        raise UsageError(f"{path} is over the limit of {MAX_FILE:,} characters. Shorten it.")
    try:
        tools = tomllib.loads(text).get("tool")
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}. Mend it, as it may limit what is sent.") from None
    tools = tools if isinstance(tools, dict) else {}
    for name in tools.keys() & {"squilla_nb", "squilla-nb"}:
        raise UsageError(f"{path}: [tool.{name}] is not read. Name it [tool.squilla].")
    table = tools.get("squilla", {})
    if not isinstance(table, dict):
        raise UsageError(f"{path}: tool.squilla is not a table. Write [tool.squilla], with the settings below it.")
    return table


def _text_of(path: Path) -> str:
    try:
        return (textfile.start_of(path, MAX_FILE + 1) or "") if path.is_file() else ""
    except OSError as error:
        raise UsageError(f"{path} can't be read ({error.strerror}). Mend that, as it may limit what is sent.") from None
