"""What every kind of document is read as: named parts, each of which is lines of text."""

import contextlib
import csv
import io
import types
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TextIO

from ....runtime.results import summary
from ....text import one_line
from ....text.textfile import Encoding
from ....types.errors import ToolError

MAX_EXPANDED = 500_000_000  # bytes


class Unreadable(ToolError):
    """Says why a document can't be read, in words that follow its name."""


class TooLarge(Unreadable):
    def __init__(self) -> None:
        super().__init__(f"expands past the limit of {MAX_EXPANDED // 10**6} MB. Read it in pieces with Python code.")


class Text(NamedTuple):
    stream: TextIO
    skipped: int = 0  # the number of lines ahead of the stream's first
    encoding: Encoding | None = None  # that of compressed text


@dataclass(frozen=True)
class DocumentPart:
    """A page, a sheet, a file in an archive, or the whole of a document that has no parts."""

    name: str
    heading: str
    open: Callable[[int], Text]  # takes the first line that is wanted, and may start anywhere up to it


@dataclass(frozen=True)
class FileDocument:
    parts: Sequence[DocumentPart]
    unit: str = ""  # "page", "sheet" or "file"; empty if it has just one part, with no name


def whole(heading: str, open: Callable[[int], Text]) -> FileDocument:
    return FileDocument([DocumentPart("", heading, open)])


def stream_of(pieces: Iterable[str]) -> TextIO:
    """Return a stream that takes the next piece only when it is read."""
    data = (piece.encode("utf-8", "replace") for piece in pieces)
    return io.TextIOWrapper(bytes_of(data), "utf-8")


def bytes_of(pieces: Iterable[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_Pieces(filter(None, pieces)))


class _Pieces(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._left = pieces, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(self._left))
        buffer[:size], self._left = self._left[:size], self._left[size:]
        return size


_CSV = csv.writer(types.SimpleNamespace(write=str), lineterminator="\n")


def csv_line(cells: Iterable[str]) -> str:
    """Return a row as one line, so that line numbers are row numbers. A line end in a cell is written as \\n."""
    return str(_CSV.writerow("\\n".join(cell.splitlines()) for cell in cells))


def refuse_if_too_large(archive: zipfile.ZipFile) -> None:
    """Raise if the archive's XML is past the limit. zipfile never gives more of a file than its declared size."""
    if sum(item.file_size for item in archive.infolist() if item.filename.endswith((".xml", ".rels"))) > MAX_EXPANDED:
        raise TooLarge


@contextlib.contextmanager
def needing(package: str, kind: str) -> Iterator[None]:
    """Wrap an import, to name the package if it is missing."""
    try:
        yield
    except ImportError:
        raise Unreadable(f'is {kind}, which needs the package {package}. Run "%pip install {package}".') from None


@contextlib.contextmanager
def damage_reported() -> Iterator[None]:
    """Turn a library's errors into Unreadable. Parsers raise errors of every type on bad input."""
    try:
        yield
    except ToolError:
        raise
    except MemoryError:
        raise Unreadable("needs more memory than there is. Read it in pieces with Python code.") from None
    except PermissionError:
        raise Unreadable("can't be opened: permission is denied, or another program has locked it.") from None
    except Exception as error:
        cause = one_line(summary(error), 150)
        raise Unreadable(f"is damaged or cut short ({cause}). Ask the user for a sound copy.") from None


def encrypted() -> Unreadable:
    return Unreadable("is encrypted with a password. Ask the user for a copy without one.")
