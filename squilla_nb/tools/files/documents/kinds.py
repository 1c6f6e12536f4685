"""Tells a document's kind by its first bytes, and opens it with that kind's reader."""

import contextlib
import mmap
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from ....text import textfile
from . import compressed, parquet, pdf, word, workbooks
from .parts import FileDocument, Unreadable, damage_reported, encrypted

_STARTS = {
    "pdf": rb"%PDF-",
    "zip": rb"PK\x03\x04",
    "ole": rb"\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1",
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd",
}
_OFFICE = (".xlsx", ".xlsm", ".xltx", ".xls", ".docx", ".doc")
_SUFFIXES = (*_OFFICE, ".pdf", ".parquet", ".zip", ".gz", ".bz2", ".xz", ".zst")


def kind_of(path: Path) -> str | None:
    """Return the kind of a regular file, or None if it is no document. Text is text, whatever its name says."""
    with path.open("rb") as file:
        head, suffix = file.read(1024), path.suffix.lower()
    kind = next((kind for kind, start in _STARTS.items() if re.match(start, head, re.DOTALL)), None)
    if kind in ("zip", "ole") and suffix not in (*_SUFFIXES, ""):  # these also hold slides, arrays and models
        return None
    if kind is None and suffix == ".pdf" and b"%PDF-" in head:
        return "pdf"
    return "damaged" if kind is None and suffix in _SUFFIXES and textfile.encoding_of(path) is None else kind


@contextlib.contextmanager
def opened(path: Path, kind: str, encoding: str = "", *, all_of_it: bool = False) -> Iterator[FileDocument]:
    """Open a document, in a process that has limits. Any failure while it is open is raised as a ToolError."""
    with damage_reported(), path.open("rb") as file:
        match kind:
            case "pdf":
                yield pdf.open_pdf(file)
            case "parquet":
                yield parquet.open_parquet(file)
            case "zip":
                names = zipfile.ZipFile(file).namelist()
                if "xl/workbook.xml" in names:
                    yield workbooks.open_xlsx(file)
                elif any(re.fullmatch(r"word/document\d*\.xml", name) for name in names):
                    yield word.open_docx(file)
                else:
                    yield compressed.open_zip(file, encoding, all_of_it=all_of_it)
            case "ole":
                _refuse_all_but_a_workbook(path, file)
                yield workbooks.open_xls(path)
            case "damaged":
                if file.read(4) == b"PARE":  # Parquet's mark when it is encrypted, which may also start a text
                    raise encrypted()
                raise Unreadable(f"is damaged, or is no {path.suffix} file: it doesn't start as one does.")
            case _:
                yield compressed.open_compressed(path, kind, encoding, all_of_it=all_of_it)


def _refuse_all_but_a_workbook(path: Path, file: IO[bytes]) -> None:
    """Office keeps its old formats in this container, and its new ones when they have a password."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data.find("EncryptedPackage".encode("utf-16-le")) >= 0:
            raise encrypted()
    if path.suffix.lower().startswith(".doc"):
        raise Unreadable("is in Word's old format. Ask the user to save it as .docx or PDF.")
