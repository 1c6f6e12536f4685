"""An Excel workbook's sheets as CSV, where line N is row N."""

import datetime
import functools
import io
import itertools
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

from ....text import sheet_size
from .parts import (
    DocumentPart,
    FileDocument,
    Text,
    Unreadable,
    csv_line,
    encrypted,
    needing,
    refuse_if_too_large,
    stream_of,
)

_MAIN = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_MOST_ROWS = 1_048_576
_MEASURED = 8_000_000  # bytes of XML, in all sheets


def open_xlsx(file: IO[bytes]) -> FileDocument:
    refuse_if_too_large(zipfile.ZipFile(file))
    book = _load(file, values=False)
    values = functools.cache(lambda: _load(file, values=True))

    def part(sheet: Any) -> DocumentPart:
        size = sheet_size.measured(sheet, _MEASURED // len(book.worksheets))
        return _sheet(sheet.title, size, sheet.sheet_state != "visible", lambda: _xlsx_rows(sheet, values))

    return FileDocument([part(sheet) for sheet in book.worksheets], "sheet")


def _load(file: IO[bytes], *, values: bool) -> Any:
    """Open a workbook whose rows are parsed as they are read. Its formulas give their saved `values`, or themselves."""
    with needing("openpyxl", "an Excel workbook"):
        from openpyxl.reader.excel import ExcelReader
        from openpyxl.xml.constants import SHARED_STRINGS

    class Reader(ExcelReader):  # type: ignore[misc]
        def read_strings(self) -> None:
            if found := self.package.find(SHARED_STRINGS):
                self.shared_strings = _SharedStrings(self.archive.open(found.PartName[1:]))

    warnings.filterwarnings("ignore", module="openpyxl")  # this runs in a process of its own
    reader = Reader(file, read_only=True, data_only=values, keep_links=False)
    reader.read()
    return reader.wb


class _SharedStrings:
    """The one table that holds the text of all sheets, parsed only as far as it is used. openpyxl parses all of it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._items = (node for _, node in ElementTree.iterparse(file) if node.tag == f"{_MAIN}si")
        self._known: list[str] = []

    def __getitem__(self, index: int) -> str:
        for item in itertools.islice(self._items, max(0, index + 1 - len(self._known))):
            runs = [item, *item.findall(f"{_MAIN}r")]
            self._known.append("".join(run.findtext(f"{_MAIN}t", "") for run in runs))
            item.clear()
        return self._known[index]


def _xlsx_rows(sheet: Any, values: Callable[[], Any]) -> Iterator[list[object]]:
    """Yield the rows. A formula gives its saved value, or else itself: only a spreadsheet program saves a value."""
    from openpyxl.utils.escape import unescape

    saved: Iterator[tuple[int, Any]] | None = None
    for number, cells in _numbered(sheet):
        row = [cell.value for cell in cells]
        if any(cell.data_type == "f" for cell in cells):
            saved = saved or _numbered(values()[sheet.title])
            results = next(results for other, results in saved if other == number)
            row = list(map(_value_or_formula, results, row))
        yield [unescape(value) if isinstance(value, str) else value for value in row]


def _numbered(sheet: Any) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # or a wrong declared size would cut off rows
    for number, cells in enumerate(sheet.iter_rows()):
        if number >= _MOST_ROWS:
            raise Unreadable(f"has a row past Excel's limit of {_MOST_ROWS:,}. Ask the user for a sound copy.")
        yield number, cells


def _value_or_formula(result: Any, written: object) -> object:
    is_empty_text = result.data_type == "str"
    return result.value if result.value is not None or is_empty_text else getattr(written, "text", written)


def open_xls(path: Path) -> FileDocument:
    with needing("xlrd", "an old Excel workbook"):
        import xlrd

    try:
        book = xlrd.open_workbook(str(path), on_demand=True, ragged_rows=True, logfile=io.StringIO())
    except xlrd.XLRDError as error:
        raise (encrypted() if "encrypted" in str(error) else error) from None

    def value(cell: Any) -> object:
        if cell.ctype == xlrd.XL_CELL_DATE:
            moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
            return moment.time() if 0 <= cell.value < 1 else moment
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    def rows(name: str) -> Iterator[list[object]]:
        return (list(map(value, row)) for row in book.sheet_by_name(name).get_rows())

    return FileDocument(
        [_sheet(name, "", False, functools.partial(rows, name)) for name in book.sheet_names()], "sheet"
    )


def _sheet(name: str, size: str, is_hidden: bool, rows: Callable[[], Iterable[list[object]]]) -> DocumentPart:
    heading = f'{"hidden " * is_hidden}sheet "{name}"{", " * bool(size)}{size}'
    return DocumentPart(name, heading, lambda _: Text(stream_of(_lines(rows()))))


def _lines(rows: Iterable[list[object]]) -> Iterator[str]:
    """Yield the rows as CSV, without the empty cells that end a row or the empty rows that end the sheet."""
    empty = 0
    for row in rows:
        cells = list(map(_as_text, row))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield "\n" * empty + csv_line(cells)
        empty = 0 if cells else empty + 1


def _as_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"  # Excel's own precision
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)
