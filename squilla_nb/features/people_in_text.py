"""Withholds what identifies people from a text: the columns of printed tables, and e-mail addresses and the like."""

import itertools
import re
from collections.abc import Iterator, Sequence

from .people import IDENTIFIER, WITHHELD, identifies_people

_Span = tuple[int, int]
_DELIMITERS = "┆|\t,;"
_EXAMPLES = 30
_END_OF_SERIES = re.compile(r"(?:Name: (.{1,200}?), )?(?:Length: \d+, )?dtype: \S+")
_NO_VALUE = re.compile(r"[\s.…:=─═╪╞╡-]*|str|cat|date|i64|f64|NaN|NaT|None|null|<NA>")  # also polars' types


def without_identifiers(text: str) -> str:
    """Return the text without e-mail addresses, and telephone, card and national numbers in well-known forms."""
    return IDENTIFIER.sub(WITHHELD, text)


def without_personal_columns(text: str) -> str:
    """Return the text without the cells of its tables' columns that identify people."""
    lines = text.split("\n")
    for delimiter in _DELIMITERS:
        if delimiter in text:
            lines = list(_in_delimited_tables(lines, delimiter))
    return "\n".join(_in_aligned_tables(lines))


def _in_delimited_tables(lines: list[str], delimiter: str) -> Iterator[str]:
    cell = re.compile(rf'(?:^[│]?|(?<=[{delimiter}]))(?:"[^"]{{0,500}}"(?=[{delimiter}]|$)|[^{delimiter}│]*)')
    split = [(line, [found.span() for found in cell.finditer(line)] if delimiter in line else []) for line in lines]
    is_rule = re.compile("[╞├]").match  # polars draws one below its header
    table: list[tuple[str, list[_Span]]] = []
    for line, spans in split:
        if table and (is_rule(line) or len(spans) == len(table[0][1])):
            table.append((line, [] if is_rule(line) else spans))
            continue
        yield from _withheld(table)
        table = [(line, spans)] if spans else []
        yield from [] if spans else [line]
    yield from _withheld(table)


def _in_aligned_tables(lines: list[str]) -> Iterator[str]:
    """Yield the lines. pandas pads those of a table to one length, and aligns each column to the right."""
    done = 0
    for _, group in itertools.groupby(lines, key=len):
        block = list(group)
        title = lines[done - 1] if done else ""
        done += len(block)
        if footer := _END_OF_SERIES.fullmatch("".join(lines[done : done + 1])):
            yield from _in_series(block, title.strip(), footer[1])
            continue
        if len(block) < 2 or not any("  " in line for line in block):
            yield from block
            continue
        filled = "".join(" " if set(column) == {" "} else "x" for column in zip(*block, strict=True))
        spans: list[_Span] = []
        for found in re.finditer("x+", filled):
            is_continued = len(spans) > 1 and block[0][slice(*spans[-1])].isspace()  # values with a space in line
            spans.append((spans.pop()[0] if is_continued else found.start(), found.end()))
        yield from _withheld([(line, spans) for line in block])


def _in_series(lines: list[str], index_name: str, name: str | None) -> Iterator[str]:
    """Yield the lines of a pandas series, each a label and a value. In a frame's row, the labels name the values."""
    pairs = [(label.strip(), value.strip()) for label, _, value in (line.rpartition("   ") for line in lines)]
    labels, values = ([pair[at] for pair in pairs[:_EXAMPLES] if not _NO_VALUE.fullmatch(pair[at])] for at in (0, 1))
    hides_labels = identifies_people(index_name, labels)
    hides_values = identifies_people(name, values)
    for line, (label, value) in zip(lines, pairs, strict=True):
        is_field = name is not None and identifies_people(label, [value], labels)
        if label and (hides_labels or hides_values or is_field):
            line = f"{WITHHELD if hides_labels else label}    {WITHHELD if hides_values or is_field else value}"
        yield line


def _withheld(table: Sequence[tuple[str, list[_Span]]]) -> Iterator[str]:
    """Yield a table's lines. Each comes with where its cells are, and the first is the header."""
    rows = [[line[start:end].strip(' "│') for start, end in spans] for line, spans in table]
    if len(rows) < 2:
        yield from (line for line, _ in table)
        return
    header = rows[0]
    has_index_name = not header[0] and len(rows[1]) > 1 and not any(rows[1][1:])
    first = 2 if has_index_name else 1
    names = [rows[1][0], *header[1:]] if has_index_name else header
    some = [row for row in rows[first : first + _EXAMPLES] if row]
    personal = [
        at
        for at, name in enumerate(names[:200])
        if identifies_people(name, [row[at] for row in some if not _NO_VALUE.fullmatch(row[at])], names[:200])
    ]
    for number, (line, spans) in enumerate(table):
        for at in reversed(personal) if spans and number >= first else ():
            if not _NO_VALUE.fullmatch(rows[number][at]):
                start, end = spans[at]
                line = line[:start] + line[start:end].replace(rows[number][at], WITHHELD) + line[end:]
        yield line
