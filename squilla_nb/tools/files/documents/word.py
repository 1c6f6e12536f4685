"""A Word file's text as Markdown: headings, lists, tables and notes, with tracked changes accepted."""

import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any

from .parts import FileDocument, Text, Unreadable, needing, refuse_if_too_large, stream_of, whole

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_MATH_TEXT = "{http://schemas.openxmlformats.org/officeDocument/2006/math}t"
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"  # a second copy of a text box
_LEFT_OUT = {f"{_W}del", f"{_W}moveFrom", f"{_W}pPr", _FALLBACK}
_CHARACTERS = {f"{_W}tab": "\t", f"{_W}br": "\n", f"{_W}cr": "\n", f"{_W}noBreakHyphen": "-"}
_NOTES = ("footnote", "endnote", "comment")
_MARKS = {f"{_W}{kind}Reference": kind for kind in _NOTES}
_RAISED = {"superscript": "^", "subscript": "_"}


def open_docx(file: IO[bytes]) -> FileDocument:
    refuse_if_too_large(archive := zipfile.ZipFile(file))
    with needing("python-docx", "a Word file"):
        import docx
        from docx.oxml import parse_xml

    document = docx.Document(file)
    styles = {style.style_id: (style.name or "").lower() for style in document.styles}
    lines = list(_blocks(document.element.body, styles))  # the whole tree is in memory already
    for kind in (kind for kind in _NOTES if f"word/{kind}s.xml" in archive.namelist()):
        notes = ((note.get(f"{_W}id"), _flat(note)) for note in parse_xml(archive.read(f"word/{kind}s.xml")))
        lines += [f"[{kind} {number}]: {text}" for number, text in notes if text]
    if not lines:
        raise Unreadable("has no text. It is blank, or holds only pictures.")
    return whole("", lambda _: Text(stream_of(f"{line}\n" for line in lines)))


def _blocks(parent: Any, styles: dict[str, str]) -> Iterator[str]:
    for block in _nearest(parent, "p", "tbl"):
        if block.tag == f"{_W}tbl":
            yield from map(_row, _nearest(block, "tr"))
        elif text := _text(block).strip():
            yield _prefix(block, styles) + text


def _nearest(parent: Any, *names: str) -> Iterator[Any]:
    """Yield the outermost elements with these names, looking through wrappers such as a form's fields."""
    for child in parent:
        if child.tag in (_W + name for name in names):
            yield child
        elif child.tag not in _LEFT_OUT:
            yield from _nearest(child, *names)


def _row(row: Any) -> str:
    cells: list[str] = []
    for cell in _nearest(row, "tc"):
        merged = min(int(_setting(cell, "tcPr", "gridSpan") or 1), 64)  # Word's widest table
        cells += [_flat(cell).replace("|", "\\|"), *[""] * (merged - 1)]
    return f"| {' | '.join(cells)} |"


def _prefix(paragraph: Any, styles: dict[str, str]) -> str:
    style = styles.get(_setting(paragraph, "pPr", "pStyle"), "")
    if heading := re.fullmatch(r"title|heading (\d)", style):
        return "#" * int(heading[1] or 1) + " "
    is_item = style.startswith(("list bullet", "list number")) or paragraph.find(f"{_W}pPr/{_W}numPr") is not None
    return "- " if is_item else ""


def _setting(element: Any, group: str, name: str) -> str:
    found = element.find(f"{_W}{group}/{_W}{name}")
    return "" if found is None else str(found.get(f"{_W}val", ""))


def _flat(element: Any) -> str:
    return " ".join(_text(element).split())


def _text(element: Any) -> str:
    """Return the text within an element. python-docx's own leaves out insertions, form fields and equations."""
    if element.tag in (f"{_W}t", _MATH_TEXT):
        return str(element.text or "")
    if element.tag in _MARKS:
        return f"[{_MARKS[element.tag]} {element.get(f'{_W}id')}]"
    text = _CHARACTERS.get(element.tag) or "".join(_text(child) for child in element if child.tag not in _LEFT_OUT)
    if element.tag == f"{_W}r" and text.strip() and not text.startswith("["):
        return _RAISED.get(_setting(element, "rPr", "vertAlign"), "") + text  # or 10 to the 3 would read as 103
    return f"{text}\n" if element.tag == f"{_W}p" else text
