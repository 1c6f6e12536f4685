"""Describes an open workbook: its sheets, their sizes and their first rows, since a header may lie under a title."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .... import _private
from ....features.people import WITHHELD, role_of_column
from ....text import plural, sheet_size
from .. import library_of
from ..brief import Brief
from .tables import the_part

_ROOM, _ROOM_IN_DETAIL = 1_200, 12_000  # characters
_MEASURED, _MEASURED_IN_DETAIL = 500_000, 20_000_000  # bytes of a workbook's XML
_SEARCHED = 30  # rows, among which the first filled ones are looked for


@dataclass(frozen=True)
class _Sheet:
    rows: Callable[[int], Iterable[Sequence[Any]]]  # gives the first ones, of so many columns
    size: str = ""
    is_hidden: bool = False


def excel_file(value: Any, brief: Brief) -> str:
    book = value.book
    if reader := {"openpyxl": openpyxl_book, "xlrd": xlrd_book}.get(library_of(type(book))):
        return reader(book, brief)
    return _described(value.sheet_names, lambda _: _Sheet(lambda _: ()), brief)


def openpyxl_book(book: Any, brief: Brief) -> str:
    def size(found: Any) -> str:
        if brief.is_former:
            stated = _private.openpyxl_size(found)
            return sheet_size.size_in_words(*stated) if stated else ""
        shared_by = 1 if brief.part else min(len(book.worksheets), 8)
        return sheet_size.measured(found, (_MEASURED_IN_DETAIL if brief.detailed else _MEASURED) // shared_by)

    def sheet(name: str) -> _Sheet:
        found = book[name]
        rows = functools.partial(_private.openpyxl_rows, found, _SEARCHED)
        return _Sheet(rows, size(found), found.sheet_state != "visible")

    names = [sheet.title for sheet in book.worksheets]
    try:
        return _described(names, sheet, brief)
    except ValueError as error:
        if "closed" not in str(error):
            raise
        return f", closed, {plural(len(names), 'sheet')}: {brief.names(names, len(names))}"


def xlrd_book(book: Any, brief: Brief) -> str:
    def sheet(name: str) -> _Sheet:
        if not book.sheet_loaded(name):
            return _Sheet(lambda _: ())
        found = book.sheet_by_name(name)

        def rows(columns: int) -> Iterable[Sequence[Any]]:
            return (found.row_values(number, 0, columns) for number in range(min(found.nrows, _SEARCHED)))

        return _Sheet(rows, sheet_size.size_in_words(found.nrows, found.ncols), bool(found.visibility))

    return _described(book.sheet_names(), sheet, brief)


def _described(names: Sequence[str], read: Callable[[str], _Sheet], brief: Brief) -> str:
    if brief.part is not None:
        name = the_part(names, "sheet", brief)
        return "\n" + _sheet_text(name, read(name), _SEARCHED, brief)
    lines, room = [f", {plural(len(names), 'sheet')}"], _ROOM_IN_DETAIL if brief.detailed else _ROOM
    rest = list(filter(brief.shows, names))
    while rest and room > 0:
        name = rest.pop(0)
        lines.append(_sheet_text(name, read(name), 6 if brief.detailed else 3, brief))
        room -= len(lines[-1]) + 50  # each costs a read of the file, however little it shows
    if left := len(names) - len(lines) + 1:
        others = brief.names(rest, left)
        lines.append(f"    Others: {others}. inspect_variable with ['SHEET'] after this name gives one.")
    return "\n".join(lines)


def _sheet_text(name: str, sheet: _Sheet, most: int, brief: Brief) -> str:
    """Describe a sheet. Without `values` it has no rows, as nothing says which of them is the header."""
    size = f", {sheet.size}" if sheet.size else ""
    lines = [f"    {brief.brief(name)}{size}{', hidden' if sheet.is_hidden else ''}"]
    headers: dict[int, list[Any]] = {}  # all that stands above a cell, since any of it may be its column's name
    rows = [list(row) for row in sheet.rows(brief.columns)] if brief.values else []
    personal = _personal_cells(rows, brief)
    for number, row in enumerate(rows, 1):
        filled = [at for at, cell in enumerate(row) if cell not in (None, "")]
        if filled and len(lines) <= most:
            cells = (
                WITHHELD if (number, at) in personal else _cell_text(row[at], headers.get(at, []), brief)
                for at in range(filled[-1] + 1)
            )
            lines.append(f"        row {number}: {', '.join(cells)}")
            for at in filled:
                headers.setdefault(at, []).append(row[at])
    return "\n".join(lines)


def _personal_cells(rows: Sequence[Sequence[Any]], brief: Brief) -> set[tuple[int, int]]:
    """Return the row numbers and column positions of the cells that identify people. Any row may be the header."""
    found: set[tuple[int, int]] = set()
    for at in range(max(map(len, rows), default=0)):
        filled = {number: row[at] for number, row in enumerate(rows, 1) if at < len(row) and row[at] not in (None, "")}
        headers = [number for number, cell in filled.items() if role_of_column(cell)]
        for header in [*headers, 0]:
            below = {number: cell for number, cell in filled.items() if number > header}
            if brief.is_personal(filled.get(header), below.values(), rows[header - 1] if header else ()):
                found |= {(number, at) for number in below}
                break
    return found


def _cell_text(cell: Any, above: list[Any], brief: Brief) -> str:
    if cell in (None, ""):
        return ""
    plain = brief.brief(cell)
    short = (name for name in above if isinstance(name, str) and len(name) < 30)
    return next((text for name in short if (text := brief.entry(name, cell)) != plain), plain)
