"""The readable text of a web page or a PDF."""

import codecs
import contextlib
import io
import logging
import re
from html.parser import HTMLParser
from urllib.parse import urljoin

from ...runtime.results import summary
from ...text import textfile
from ...types.errors import ToolError

MAX_PAGES = 300
_UNREAD = {"script", "style", "noscript", "template", "svg", "iframe", "nav", "footer", "select", "button"}
_BLOCKS = {
    "p",
    "div",
    "section",
    "article",
    "main",
    "ul",
    "ol",
    "dl",
    "dt",
    "dd",
    "table",
    "blockquote",
    "figure",
    "br",
    "hr",
}
_OPENERS = {"li": "\n- ", "tr": "\n", "td": " | ", "th": " | ", **{f"h{n}": f"\n\n{'#' * n} " for n in range(1, 7)}}

# Without their marks, these would run into the text before them and change its meaning.
_MARKED = {"sup": ("^{", "}"), "sub": ("_{", "}"), **dict.fromkeys(["del", "s", "strike"], ("~~", "~~"))}


def decoded(data: bytes, charset: str | None) -> str | None:
    """Decode by the BOM, the header's charset, the <meta> tag or a guess, in that order. None if it is binary."""
    if (sniffed := textfile.sniff(data[: textfile.SNIFFED])) is None:
        return None
    meta = re.search(rb"""<meta[^>]{0,200}charset=["']?([\w-]+)""", data[:4_096], re.IGNORECASE)
    for name in [] if sniffed.bom else filter(None, [charset, meta and meta[1].decode()]):
        with contextlib.suppress(LookupError, UnicodeError):
            western = codecs.lookup(name).name in ("iso8859-1", "ascii")  # often claimed of UTF-8 and of cp1252
            if not western:
                return data.decode(name, "replace")
    return data.decode(sniffed.name, "replace")


class _Page(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._url = url
        self._skipping: list[str] = []
        self._link: tuple[str, int] | None = None
        self._preformatted = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = dict(attrs)
        if self._skipping:
            self._skipping += [tag] if tag == self._skipping[0] else []
        elif tag in _MARKED:
            self.pieces.append(_MARKED[tag][0])
        elif tag == "math" and given.get("alttext"):
            self.pieces.append(f"${given['alttext']}$")
            self._skipping = [tag]
        elif tag in _UNREAD:
            self._skipping = [tag]
        elif tag == "a" and (href := given.get("href")) and not href.startswith(("#", "javascript:")):
            with contextlib.suppress(ValueError):
                self._link = urljoin(self._url, href), len(self.pieces)
        elif tag == "pre":
            self._preformatted = True
            self.pieces.append("\n\n```\n")
        elif tag == "img":
            self.pieces.append(f"[image: {given['alt']}]" if given.get("alt") else "")
        else:
            self.pieces.append(_OPENERS.get(tag, "\n" if tag in _BLOCKS else ""))

    def handle_endtag(self, tag: str) -> None:
        if self._skipping:
            self._skipping = self._skipping[1:] if tag == self._skipping[0] else self._skipping
        elif tag in _MARKED:
            self.pieces.append(_MARKED[tag][1])
        elif tag == "a" and self._link:
            (href, start), self._link = self._link, None
            if label := "".join(self.pieces[start:]).strip():
                self.pieces[start:] = [f"[{label}]({href})"]
        elif tag == "pre":
            self._preformatted = False
            self.pieces.append("\n```\n")
        elif tag in _BLOCKS or tag == "title" or re.fullmatch(r"h\d", tag):
            self.pieces.append("\n\n" if tag != "div" else "\n")

    def handle_data(self, data: str) -> None:
        if not self._skipping:
            after_space = not self.pieces or self.pieces[-1][-1:].isspace()
            flowing = re.sub(r"\s+", " ", data)
            self.pieces += filter(None, [data if self._preformatted else flowing.lstrip() if after_space else flowing])


def page_text(html: str, url: str) -> str:
    """Return a page as Markdown-like text, with headings, lists, tables, code and links, but no scripts or menus."""
    page = _Page(url)
    page.feed(html)
    page.close()
    lines = "\n".join(line.rstrip() for line in "".join(page.pieces).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", lines).strip() or "(The page has no text without JavaScript.)"


def pdf_text(data: bytes) -> str:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.ERROR)  # this runs in a process of its own
    try:
        pages = pypdf.PdfReader(io.BytesIO(data)).pages
        texts = [page.extract_text().strip() for page in pages[:MAX_PAGES]]
    except Exception as error:
        raise ToolError(f"The PDF can't be read ({summary(error)}). Save it with http_request.") from None
    if not any(texts):
        raise ToolError("The PDF has no text; it may be a scan. Save it with http_request.")
    rest = [f"[{len(pages) - MAX_PAGES:,} more pages were not read]"] if len(pages) > MAX_PAGES else []
    return "\n\n".join([*(f"[page {number}]\n{text}" for number, text in enumerate(texts, 1)), *rest])
