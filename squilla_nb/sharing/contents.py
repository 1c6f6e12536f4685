"""All the text that a saved cell holds, shown or not, in a form that is quick to search."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..journal.record import MARKER
from ..text import as_on_screen
from ..text.outputs import joined
from .notebook_file import SavedCell, as_object

SOURCE, OUTPUT, RECORD, METADATA = "its source", "an output", "a turn's record", "its metadata"
_EMBEDDED = re.compile(r";base64,[\w+/=\s]{100,}+", re.ASCII)
_BINARY_FIELDS = ("base64", "bdata", "signatures")
_MARKUP = ("text/html", "image/svg+xml")
_NUMBERS = frozenset((int, float, bool, type(None)))
_LONG = 4_000  # characters; in a longer text, lines that differ only in their digits are searched once
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_TAG = re.compile(r"<[^<>]*>")
_EXAMPLES = 40  # rows of a table that are judged by its header


@dataclass(frozen=True)
class Content:
    """A text, with the columns of any tables in its HTML or its JSON. `where` is one of this module's constants."""

    where: str
    text: str
    tables: tuple[dict[str, list[str]], ...] = ()
    may_print_tables: bool = False


def contents_of(cell: SavedCell) -> Iterator[Content]:
    holds_data = cell.kind != "code" or bool(re.search(r"\"{3}|'{3}|^%%writefile", cell.source))
    yield Content(SOURCE, _without_files(cell.source), may_print_tables=holds_data)
    if cell.metadata:
        yield json_content(METADATA, cell.metadata)
    for output in cell.outputs:
        if output["output_type"] in ("stream", "error"):
            lines = [output.get("text"), output.get("evalue"), *_as_list(output.get("traceback"))]
            text = as_on_screen(_without_repeats("\n".join(map(joined, lines))))
            yield Content(OUTPUT, text, may_print_tables=output["output_type"] == "stream")
        yield from display_contents(output["data"])
        if record := as_object(output["metadata"].get(MARKER)):
            yield json_content(RECORD, record)


def json_content(where: str, value: Any) -> Content:
    """Return the strings in some JSON. Each field of an object has its name, as that may show it to be a secret."""
    texts: dict[str, None] = {}
    columns: dict[str, list[str]] = {}
    waiting = [("", value)]
    while waiting:
        name, item = waiting.pop()
        if isinstance(item, dict):
            waiting += [pair for pair in item.items() if isinstance(pair[1], str | list | dict)]
        elif name in _BINARY_FIELDS:
            continue
        elif isinstance(item, list):
            if not _NUMBERS.issuperset(map(type, item)):
                waiting += [(name, part) for part in item if isinstance(part, str | list | dict)]
        elif where == RECORD:
            texts[item.replace("\\n", "\n").replace('\\"', '"') if name == "arguments" else item] = None
        elif isinstance(item, str):
            texts[f'"{name}": "{item}"'] = None
            columns.setdefault(name, []).append(item)
    table = {name: values[:_EXAMPLES] for name, values in columns.items() if name != "name" and len(values) > 1}
    text = _without_repeats(_without_files("\n\n".join(texts)))
    return Content(where, text, (table,) if where == OUTPUT else (), may_print_tables=where == RECORD)


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def display_contents(data: dict[str, Any]) -> Iterator[Content]:
    pages = [_of_markup(joined(data[kind])) for kind in _MARKUP if kind in data]
    yield from pages
    is_a_table = any(page.tables for page in pages) and "dataframe" in joined(data.get("text/html"))[:1_000]
    for kind, value in data.items():
        if kind.endswith("json"):
            yield json_content(OUTPUT, value)
        elif kind not in _MARKUP and (kind.startswith("text/") or kind.endswith("javascript")):
            text = _without_repeats(_without_files(joined(value)))
            yield Content(OUTPUT, text, may_print_tables=kind in ("text/plain", "text/markdown") and not is_a_table)


def _of_markup(page: str) -> Content:
    page = _without_files(page)
    tables = tuple(map(_columns, page.split("<table")[1:]))
    page = _without_repeats(page)
    addresses = re.findall(r'(?:href|src)="([^"]*)"', page)
    words = _TAG.sub("", re.sub(r"</(?:t[dh]|div|pre|p|li|text)>", "\n", page))
    text = html.unescape(re.sub(r"\n\s*\n", "\n", "\n".join([words, *addresses])))
    return Content(OUTPUT, text, tables, may_print_tables="<pre" in page and not tables)


def _columns(table: str) -> dict[str, list[str]]:
    """Return the first values of each column of an HTML table, by its name. pandas names an index in a second row."""
    rows: list[list[str]] = []
    end = 0
    while len(rows) < _EXAMPLES and (stop := table.find("</tr>", end)) >= 0:
        cells = re.split(r"<t[hd]\b[^>]*>", table[end:stop])[1:]
        rows.append([html.unescape(_TAG.sub("", cell)).strip().strip('"') for cell in cells])
        end = stop + 1
    headers = max(1, table.partition("</thead>")[0].count("</tr>")) if "</thead>" in table else 1
    names = [next(filter(None, column), "") for column in zip(*rows[:headers], strict=False)]
    body = [row for row in rows[headers:] if len(row) == len(names)]
    return {
        name: [row[at] for row in body if row[at] not in ("...", "…", "NaN", "None")] for at, name in enumerate(names)
    }


def _without_files(text: str) -> str:
    return _EMBEDDED.sub("", text) if ";base64," in text else text


def _without_repeats(text: str) -> str:
    """Return a long text with one line of each shape. Logs and tables of numbers have few."""
    if len(text) <= _LONG:
        return text
    data = text.encode("utf-8", "replace")
    shapes = data.translate(_DIGITS_AS_ZERO).split(b"\n")
    return b"\n".join(dict(zip(shapes, data.split(b"\n"), strict=True)).values()).decode()
