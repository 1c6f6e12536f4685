"""Reads the HTML of an output as text, with its tables as rows of cells."""

import re
from dataclasses import dataclass, field
from html.parser import HTMLParser

MAX_HTML = 300_000  # characters that are read, not counting scripts, styles and embedded files
_UNREAD = re.compile(r"<(script|style|svg)\b(?:[^<]++|<(?!/\1))*+(?:</\1\s*>)?|data:[\w/+.-]+;base64,[\w+/=\s]*+", re.I)
_BLOCKS = {"p", "div", "br", "hr", "ul", "ol", "dt", "dd", "section", "details", "summary", "caption", "blockquote"}
_WIDEST_SPAN = 200


@dataclass
class _Table:
    rows: list[list[str]] = field(default_factory=list)
    taken: set[tuple[int, int]] = field(default_factory=set)  # the places that a spanning cell covers

    def begin_cell(self, rows: int, columns: int) -> None:
        self.rows = self.rows or [[]]
        number, row = len(self.rows) - 1, self.rows[-1]
        while (number, len(row)) in self.taken:
            row.append("")
        self.taken |= {(number + down, len(row)) for down in range(1, rows)}
        self.taken |= {(number, len(row) + across) for across in range(1, columns)}
        row.append("")

    def text(self) -> str:
        rows = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in self.rows]
        width = max(map(len, rows), default=0)
        return "\n".join(f"| {' | '.join(row + [''] * (width - len(row)))} |" for row in rows if any(row))


class _HtmlReader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._tables: list[_Table] = []
        self._is_preformatted = False

    def _write(self, text: str) -> None:
        if self._tables and self._tables[-1].rows and self._tables[-1].rows[-1]:
            self._tables[-1].rows[-1][-1] += text
        else:
            self.pieces.append(text)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = dict(attrs)
        if tag == "table":
            self._tables.append(_Table())
        elif tag == "tr" and self._tables:
            self._tables[-1].rows.append([])
        elif tag in ("td", "th") and self._tables:
            self._tables[-1].begin_cell(_span(given.get("rowspan")), _span(given.get("colspan")))
        elif tag in ("img", "iframe", "audio", "video"):
            about = given.get("alt") or given.get("src")
            self._write(f"[{tag}: {about[:200]}]" if about else f"[{tag}]")
        elif heading := re.fullmatch(r"h([1-6])", tag):
            self._write(f"\n{'#' * int(heading[1])} ")
        else:
            self._is_preformatted |= tag == "pre"
            self._write({"li": "\n- ", "pre": "\n", "sup": "^", "sub": "_"}.get(tag, "\n" if tag in _BLOCKS else ""))

    def handle_endtag(self, tag: str) -> None:
        if tag == "table" and self._tables:
            self._write(f"\n{self._tables.pop().text()}\n")
        elif tag in _BLOCKS or re.fullmatch(r"pre|h[1-6]", tag):
            self._is_preformatted &= tag != "pre"
            self._write("\n")

    def handle_data(self, data: str) -> None:
        if not self._is_preformatted:
            data = re.sub(r"\s+", " ", data)
            data = data.lstrip() if not self._tables and (not self.pieces or self.pieces[-1][-1:] == "\n") else data
        if data:
            self._write(data)

    def close(self) -> None:
        super().close()
        while self._tables:
            self.handle_endtag("table")


def _span(written: str | None) -> int:
    return min(int(written), _WIDEST_SPAN) if written and re.fullmatch(r"[0-9]{1,6}", written) else 1


def html_text(html: str) -> str:
    """Return what this HTML says, without its scripts and styles."""
    reader, html = _HtmlReader(), _UNREAD.sub("", html)
    reader.feed(html if len(html) <= MAX_HTML else html[:MAX_HTML].rpartition("<")[0] or html[:MAX_HTML])
    reader.close()
    lines = [line.rstrip() for line in "".join(reader.pieces).split("\n") if line.strip()]
    rest = [f"[{len(html) - MAX_HTML:,} more characters of HTML were not read]"] if len(html) > MAX_HTML else []
    return "\n".join([*lines, *rest])
