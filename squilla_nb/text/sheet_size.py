"""Measures an Excel sheet from its cells. The size that a file states is often wrong."""

import functools
import re

from .. import _private
from . import plural

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]{1,3})(\d+)"[^<>]*(?<!/)>')
_END_OF_CELLS = re.compile(rb"</(?:\w+:)?sheetData>|<(?:\w+:)?sheetData ?/>")
_ANY_VALUE = re.compile(rb"<(?:\w+:)?(?:v|is)>")


def size_in_words(rows: int, columns: int) -> str:
    return f"{plural(rows, 'row')} × {plural(columns, 'column')}"


def measured(sheet: object, most: int) -> str:
    """Describe the size of an openpyxl sheet, from up to `most` bytes of its XML. Returns "" if it can't be told."""
    xml = _private.openpyxl_xml(sheet, most)
    if xml is None:
        return size_in_words(*_private.openpyxl_size(sheet) or (0, 0))
    cells = _FILLED_CELL.findall(xml)
    is_whole = bool(_END_OF_CELLS.search(xml))
    if not cells:  # cells need not say where they are
        return size_in_words(0, 0) if is_whole and not _ANY_VALUE.search(xml) else ""
    rows = int(cells[-1][1])
    columns = max(map(_column_number, {letters for letters, _ in cells}))
    if is_whole:
        return size_in_words(rows, columns)
    stated_rows, _ = _private.openpyxl_size(sheet) or (0, 0)
    stated = f" (the file states {plural(stated_rows, 'row')})" if stated_rows > rows else ""
    return f"at least {size_in_words(rows, columns)}{stated}"


def _column_number(letters: bytes) -> int:
    return functools.reduce(lambda total, letter: 26 * total + letter - ord("A") + 1, letters, 0)
