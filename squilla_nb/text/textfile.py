"""Reads text files in any common encoding and with any line ending, including notebooks."""

import codecs
import contextlib
import errno
import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from . import notebook_file

SNIFFED = 20_000_000  # bytes; the encoding of a larger file is told from its start

# Browsers mean these supersets by chardetng's names. Python's codecs of the same names lack characters such as ①.
_CODECS = {"Shift_JIS": "cp932", "EUC-KR": "cp949", "GBK": "gb18030", "Big5": "cp950"}
_BINARY_KINDS = {
    b"%PDF-": "a PDF document",
    b"PK\x03\x04": "a ZIP archive, as Excel, Word and .npz files are",
    b"PAR1": "a Parquet table",
    b"\x89HDF": "an HDF5 or NetCDF file",
    b"\x93NUMPY": "a NumPy array",
    b"\x1f\x8b": "compressed with gzip",
    b"SQLite format 3\0": "a SQLite database",
    b"\xd0\xcf\x11\xe0": "an old Excel or Word file",
    b"ARROW1": "an Arrow or Feather table",
}


@dataclass(frozen=True)
class Encoding:
    """One of Python's codecs. Those for files with a byte-order mark read and write the mark themselves."""

    name: str = "utf-8"

    @property
    def is_guess(self) -> bool:
        return not self.name.startswith("utf")

    @property
    def bom(self) -> bytes:
        """The byte-order mark that this codec writes, if any."""
        return "".encode(self.name)

    @property
    def _errors(self) -> str:
        """The codec error handler that lets undecodable bytes survive a round trip."""
        return "surrogatepass" if self.name.startswith(("utf-16", "utf-32")) else "surrogateescape"

    def decode(self, data: bytes) -> str:
        return data.decode(self.name, self._errors)

    def encode(self, text: str, like: bytes = b"") -> bytes:
        """Encode the text, in the byte order of the data that it replaces."""
        if self.name in ("utf-16", "utf-32") and like and not like.startswith(self.bom):
            return f"\ufeff{text}".encode(f"{self.name}-be", self._errors)
        return text.encode(self.name, self._errors)


def sniff(data: bytes) -> Encoding | None:
    """Return the encoding of these bytes, or None if they are not text.

    chardet knows the forms of Unicode, with or without a byte-order mark. chardetng is better at the older encodings.
    """
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(data, encoding_era=era, max_bytes=SNIFFED, compat_names=False)
    name = found["encoding"]
    if data.startswith(tuple(_BINARY_KINDS)) or (name is None and b"\0" in data):
        return None
    if name == "ascii":
        return Encoding()
    return Encoding(name if name and name.startswith("utf") else _older_encoding(data, name))


def _older_encoding(data: bytes, by_chardet: str | None) -> str:
    """Return chardetng's answer. It is told to expect Western text, or £3 would read as Ł3, and µm as Chinese.

    That hint would also overrule Polish or Turkish, so it yields where chardet reads the same alphabet.
    """
    from chardetng_py import EncodingDetector

    detector = EncodingDetector()
    detector.feed(data, last=len(data) < SNIFFED)
    names = (detector.guess(tld=domain, allow_utf8=True) for domain in (None, b"edu"))
    unhinted, western = (_CODECS.get(name, name.replace("windows-", "cp")) for name in names)
    text = data.decode(unhinted, "replace")
    agree = by_chardet and len(text) == len(data) and data.decode(by_chardet, "replace") == text
    return codecs.lookup(unhinted if agree else western).name


def binary_kind(head: bytes) -> str:
    return next((kind for magic, kind in _BINARY_KINDS.items() if head.startswith(magic)), "a binary file")


def line_ending(text: str) -> str:
    crlf = text.count("\r\n")
    counts = {"\n": text.count("\n") - crlf, "\r\n": crlf, "\r": text.count("\r") - crlf}
    return max(counts, key=counts.__getitem__)


def with_line_ending(text: str, ending: str) -> str:
    return re.sub(r"\r\n|\r|\n", ending, text)


def encoding_of(path: Path) -> Encoding | None:
    """Return a file's encoding, or None if it is not text."""
    with path.open("rb") as file:
        return sniff(file.read(SNIFFED))


def open_text(path: Path, named: str = "") -> tuple[TextIO, Encoding] | None:
    """Open a file as text with "\\n" line ends, in the encoding that is named or found. None if it is binary."""
    is_notebook = path.suffix == ".ipynb"
    if is_notebook and path.stat().st_size > notebook_file.MAX_SIZE:
        raise _too_large(f"{notebook_file.MAX_SIZE // 10**6} MB")
    encoding = Encoding(named) if named else encoding_of(path)
    if encoding is None:
        return None
    if is_notebook:
        text = path.read_text(encoding.name, "replace")
        if text.count('"cell_type"') > notebook_file.MAX_CELLS:
            raise _too_large(f"{notebook_file.MAX_CELLS:,} cells")
        if notebook := notebook_file.parse(text):
            return io.StringIO(notebook_file.as_text(notebook), newline=None), encoding
    return path.open(encoding=encoding.name, errors="replace"), encoding


def start_of(path: Path, most: int) -> str | None:
    """Return a settings file's first characters, or None if it is binary. UTF-8 is spared the slow detector."""
    with contextlib.suppress(UnicodeError), path.open(encoding="utf-8-sig") as stream:
        if "\0" not in (text := stream.read(most)):
            return text
    if (opened := open_text(path)) is None:
        return None
    with opened[0] as other:
        return other.read(most)


def _too_large(limit: str) -> OSError:
    return OSError(errno.EFBIG, f"Over the limit of {limit} for notebooks, so open it with Python's nbformat")
