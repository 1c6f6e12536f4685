"""Writes out a database's tables, reading only as many of them as there is room for."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

from ....features.people import WITHHELD
from ....text import one_line, plural
from ....types.errors import ToolError, suggest
from ..brief import Brief, listed

_T = TypeVar("_T")
_ROOM, _ROOM_IN_DETAIL = 1_200, 12_000  # characters for tables; a third as many go to the names of the rest
_FEW = 12  # tables, of each of which some rows are shown in detail
_READ_ROWS, _FEW_VALUES = 500, 8  # among so many rows, a column with so few texts has them listed


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    is_key: bool = False
    refers_to: str = ""  # a table


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    size: str = ""  # such as "12 rows" or "view"
    rows: Sequence[Sequence[Any]] = ()  # the first ones
    query: str = ""  # of a view


def patience(brief: Brief) -> float:
    """Return the seconds that a database has to answer."""
    return 10 if brief.detailed else 1


def within(seconds: float, work: Callable[[], _T]) -> _T:
    """Run the work on another thread. Raises TimeoutError if it takes longer, and leaves it to finish there."""
    future: Future[_T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="squilla-look", daemon=True).start()
    return future.result(seconds)


def quoted(*parts: str) -> str:
    """Return a name as SQL."""
    return ".".join('"{}"'.format(part.replace('"', '""')) for part in parts)


def the_part(names: Sequence[str], noun: str, brief: Brief) -> str:
    """Return the name of the table or sheet that a path asks for, in any case."""
    wanted = brief.part or ""
    found = wanted if wanted in names else next((name for name in names if name.lower() == wanted.lower()), None)
    if found is None:
        raise ToolError(f'It has no {noun} "{wanted}".{suggest(wanted, list(filter(brief.shows, names)))}')
    return found


def described(names: Sequence[str], read: Callable[[str, int], Table], brief: Brief) -> str:
    """Describe the tables. `read` gives one, with up to so many of its rows."""
    if brief.part is not None:
        name = the_part(names, "table", brief)
        return "\n" + _table_text(name, read(name, _READ_ROWS if brief.values else 0), 10, brief)
    lines = [f", {plural(len(names), 'table')}"]
    rows = _READ_ROWS if brief.detailed and brief.values and len(names) <= _FEW else 0
    room = whole_room = _ROOM_IN_DETAIL if brief.detailed else _ROOM
    rest = list(filter(brief.shows, names))
    while rest and room > 0:
        name = rest.pop(0)
        lines.append(_table_text(name, read(name, rows), 3, brief))
        room -= len(lines[-1])
    if left := len(names) - len(lines) + 1:
        room = whole_room // 3 + min(0, room)
        first = (name for name in rest if (room := room - len(name) - 2) > 0)
        lines.append(f"    Others: {listed(first, left)}. inspect_variable with ['TABLE'] after this name gives one.")
    return "\n".join(lines)


def _table_text(name: str, table: Table, rows: int, brief: Brief) -> str:
    shown = [column for column in table.columns[: brief.columns] if brief.shows(column.name)]
    columns = listed((_column_text(column, brief) for column in shown), len(table.columns))
    lines = [f"    {_name(name)}{f' ({table.size})' if table.size else ''}: {columns}"]
    names = [column.name for column in table.columns[: brief.columns]]
    personal = {
        at for at, name in enumerate(names) if brief.is_personal(name, (row[at] for row in table.rows[:30]), names)
    }
    for row in table.rows[:rows]:
        cells = (WITHHELD if at in personal else brief.entry(name, row[at]) for at, name in enumerate(names))
        lines.append(f"        {', '.join(cells)}")
    for at, column in enumerate(table.columns[: brief.columns] if len(table.rows) > rows else ()):
        texts = dict.fromkeys(row[at] for row in table.rows if isinstance(row[at], str) and at not in personal)
        if 0 < len(texts) <= min(_FEW_VALUES, len(table.rows) // 2):
            found = ", ".join(dict.fromkeys(brief.entry(column.name, text) for text in texts))
            lines.append(f"        {_name(column.name)}, in the first {len(table.rows)} rows: {found}")
    if table.query and brief.detailed and brief.values:
        lines.append(f"        {one_line(table.query, 1_000 if brief.part else 200)}")
    return "\n".join(lines)


def _column_text(column: Column, brief: Brief) -> str:
    refers = f"→ {_name(column.refers_to)}" if column.refers_to and brief.shows(column.refers_to) else ""
    parts = _name(column.name), brief.dtype(column.type), "(primary key)" if column.is_key else "", refers
    return " ".join(filter(None, parts))


def _name(name: str) -> str:
    return name if all(part.isidentifier() for part in name.split(".")) else quoted(" ".join(name[:100].splitlines()))
