"""Text files as people really save them: any common encoding, any line ending, and notebooks."""

import codecs
import io
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from .text import as_on_screen, clip

SNIFFED = 65_536  # bytes
MAX_NOTEBOOK = 100_000_000  # bytes

_BOMS = [
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
]
_LEGACY = ["gb18030", "cp932", "euc_jp", "cp949", "big5", "cp1251", "cp1253", "cp1255", "cp1256", "cp1252"]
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


def _as_western(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    stray = error.object[error.start : error.start + 1]
    return stray.decode("cp1252", "ignore") or stray.decode("latin-1"), error.start + 1


codecs.register_error("squilla-western", _as_western)


@dataclass(frozen=True)
class Encoding:
    name: str = "utf-8"
    bom: bytes = b""

    @property
    def is_guess(self) -> bool:
        return not self.name.startswith("utf")

    @property
    def _errors(self) -> str:
        """Bytes that don't decode survive a round trip."""
        return "surrogatepass" if self.name.startswith(("utf-16", "utf-32")) else "surrogateescape"

    def decode(self, data: bytes) -> str:
        return data[len(self.bom) :].decode(self.name, self._errors)

    def encode(self, text: str) -> bytes:
        return self.bom + text.encode(self.name, self._errors)


def sniff(data: bytes) -> Encoding | None:
    """The encoding of a file that starts with these bytes, or None if it is not text."""
    for bom, name in _BOMS:
        if data.startswith(bom):
            return Encoding(name, bom)
    head = data[:SNIFFED]
    if head.startswith(tuple(_BINARY_KINDS)):
        return None
    controls = len(re.findall(rb"[\x01-\x07\x0e-\x19]", head))
    if nulls := head.count(0):
        if wide := _wide_without_bom(head):
            return wide
        if controls or b"\n" not in head or nulls > len(head) / 4:  # fixed-width exports pad text with a few
            return None
    if controls > max(2, len(head) // 20):
        return None
    as_utf8 = codecs.getincrementaldecoder("utf-8")("replace").decode(data, final=len(data) < SNIFFED)
    invalid = as_utf8.count("\ufffd") - data.count("\ufffd".encode())
    if invalid <= 0 or len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) > 2 * invalid:
        return Encoding()
    return Encoding(_legacy(data))


def _wide_without_bom(head: bytes) -> Encoding | None:
    even, odd = head[::2].count(0), head[1::2].count(0)
    name = "utf-16-le" if odd > even else "utf-16-be"
    text = head[: len(head) // 2 * 2].decode(name, "replace")
    lopsided = max(even, odd) > 4 * min(even, odd) and max(even, odd) >= len(text) / 4
    return Encoding(name) if lopsided and not re.search(r"[\x00-\x08\x0e-\x19]", text) else None


def _legacy(data: bytes) -> str:
    """Western text has its accents one by one among ASCII letters. Detectors often mistake it, so it goes first."""
    sample = b"\n".join(re.findall(rb"[^\n]{0,200}[\x80-\xff][^\n]{0,200}", data[:1_000_000])[:300])
    runs = re.findall(rb"(?:[\x80-\xff][\x40-\x7e]?(?=[\x80-\xff])|[\x80-\xff])+", sample)
    if sum(len(run) for run in runs if len(run) >= 4) * 2 < sum(map(len, runs)):
        return "cp1252"
    import charset_normalizer

    whole_lines = data[:1_000_000].rpartition(b"\n")[0] if len(data) >= SNIFFED else data
    match = charset_normalizer.from_bytes(whole_lines or data, cp_isolation=_LEGACY).best()
    return match.encoding if match else "cp1252"


def binary_kind(head: bytes) -> str:
    return next((kind for magic, kind in _BINARY_KINDS.items() if head.startswith(magic)), "a binary file")


def line_ending(text: str) -> str:
    crlf = text.count("\r\n")
    counts = {"\n": text.count("\n") - crlf, "\r\n": crlf, "\r": text.count("\r") - crlf}
    return max(counts, key=counts.__getitem__)


def with_line_ending(text: str, ending: str) -> str:
    return re.sub(r"\r\n|\r|\n", ending, text)


def open_text(path: Path) -> tuple[TextIO, Encoding] | None:
    """The file's text with "\\n" line ends, read as it is asked for. None if it is binary."""
    if path.suffix == ".ipynb" and (cells := _notebook_text(path)) is not None:
        return io.StringIO(cells, newline=None), Encoding()
    with path.open("rb") as start:
        encoding = sniff(start.read(SNIFFED))
    if encoding is None:
        return None
    file = path.open("rb")
    file.seek(len(encoding.bom))
    errors = "squilla-western" if encoding.name in ("utf-8", "cp1252") else "replace"
    return io.TextIOWrapper(file, encoding.name, errors), encoding


def _notebook_text(path: Path) -> str | None:
    """A notebook's cells and the text of their outputs. None if it is damaged or too large to parse."""
    if path.stat().st_size > MAX_NOTEBOOK:
        return None
    try:
        parts = []
        for number, cell in enumerate(json.loads(path.read_bytes())["cells"], 1):
            parts.append(f"# Cell {number} ({cell['cell_type']})\n{''.join(cell['source'])}\n")
            if outputs := "\n".join(_output_text(output) for output in cell.get("outputs", ())):
                parts.append(f"# Output\n{clip(outputs, 2_000)}\n")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None
    return "\n".join(parts)


def _output_text(output: dict[str, Any]) -> str:
    if output["output_type"] == "error":
        return f"{output['ename']}: {output['evalue']}"
    data = output.get("data", {})
    return as_on_screen("".join(output.get("text") or data.get("text/plain") or f"[{', '.join(data)}]")).rstrip("\n")
