"""Finds the row that a line of a CSV, or a row of another map, stands for."""

import functools
from collections.abc import Iterable

from ...text import one_line
from .column import LabelColumn
from .sheet import ID, ROW, TEXT, Sheet

_NAMED = 8


class RowFinder:
    def __init__(self, column: LabelColumn) -> None:
        self._column = column

    @functools.cached_property
    def _by_id(self) -> dict[str, int]:
        rows = self._column.rows
        return {id: position for position, id in enumerate(rows.ids)} if rows else {}

    @functools.cached_property
    def _by_name(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, key in enumerate(self._column.keys):
            positions.setdefault(str(key), []).append(position)
        return positions

    def positions_in(self, sheet: Sheet) -> list[int | None]:
        """Return the position of each line's row, or None where the map has no such row."""
        return [self.find(*line) for line in zip(sheet.cells(ID), sheet.cells(ROW), sheet.cells(TEXT), strict=True)]

    def find(self, id: str, name: str, text: str) -> int | None:
        """Return the position of the row with this id, or else of the only one with this name, if its text fits.

        An id changes with the columns that the prompt uses, and a name when the table is sorted and numbered anew.
        """
        position = self._by_id.get(id.casefold())
        if position is not None:
            return position
        named = self._by_name.get(name, [])
        if len(named) != 1:
            return None
        texts = self._column.rows and self._column.rows.texts
        if not (id or text):
            return named[0]
        own = texts[named[0]] if texts else ""
        return named[0] if _is_part_of(text, own) or _is_part_of(own, text) else None


def _is_part_of(few: str, many: str) -> bool:
    """Return whether one row's text has some of the columns of the other's."""
    lines = [line.strip() for line in many.splitlines()]
    held = {*lines, *(line.partition(": ")[2] for line in lines)}
    return bool(few.strip()) and all(line.strip() in held for line in few.splitlines())


def listed(names: Iterable[object]) -> str:
    """Return the first few names, for an error."""
    texts = [one_line(str(name), 40) for name in names]
    more = f" and {len(texts) - _NAMED:,} more" if len(texts) > _NAMED else ""
    return ", ".join(texts[:_NAMED]) + more
