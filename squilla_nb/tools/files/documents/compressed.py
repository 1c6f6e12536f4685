"""Text that is compressed with gzip, bzip2, xz or Zstandard, or is in a ZIP archive."""

import bz2
import functools
import gzip
import io
import itertools
import lzma
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from ....text import plural, textfile
from ..guarded import holds_keys
from .parts import (
    MAX_EXPANDED,
    DocumentPart,
    FileDocument,
    Text,
    TooLarge,
    Unreadable,
    bytes_of,
    encrypted,
    needing,
    whole,
)

_PIECE = 100_000  # bytes


def _open_zstd(path: Path) -> Any:
    with needing("pyarrow", "compressed with Zstandard"):
        import pyarrow

    return pyarrow.CompressedInputStream(path.open("rb"), "zstd")


OPENERS: dict[str, Callable[[Path], Any]] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open, "zstd": _open_zstd}


def open_compressed(path: Path, method: str, encoding: str, *, all_of_it: bool) -> FileDocument:
    opener = functools.partial(OPENERS[method], path)
    return whole("", functools.partial(_text, opener, encoding, all_of_it))


def open_zip(file: IO[bytes], encoding: str, *, all_of_it: bool) -> FileDocument:
    archive = zipfile.ZipFile(file)
    items = [item for item in archive.infolist() if not item.is_dir() and not item.filename.startswith("__MACOSX/")]
    if all_of_it and sum(item.file_size for item in items) > MAX_EXPANDED:
        raise TooLarge

    def opened(item: zipfile.ZipInfo) -> IO[bytes]:
        if holds_keys(Path(item.filename)):
            raise Unreadable("may hold keys, so it is not read from an archive.")
        if item.flag_bits & 1:
            raise encrypted()
        try:
            return archive.open(item)
        except NotImplementedError:
            raise Unreadable("is compressed in a way that Python can't read. Unpack it with unzip or 7z.") from None

    def part(item: zipfile.ZipInfo) -> DocumentPart:
        text = functools.partial(_text, functools.partial(opened, item), encoding, False)
        return DocumentPart(item.filename, f'file "{item.filename}", {plural(item.file_size, "byte")}', text)

    return FileDocument(list(map(part, items)), "file")


def _text(opener: Callable[[], IO[bytes]], named: str, all_of_it: bool, _: int) -> Text:
    """Open compressed text. If `all_of_it` will be read, text that is too large is refused before any is."""
    pieces = _expanded(opener)
    head = b"".join(itertools.islice(pieces, textfile.SNIFFED // _PIECE))
    if head[257:262] == b"ustar":
        raise Unreadable("holds a tar archive. Unpack it with Python code, then read its files.")
    if (encoding := textfile.Encoding(named) if named else textfile.sniff(head)) is None:
        raise Unreadable(f"holds what is not text ({textfile.binary_kind(head)}). Unpack it with Python code.")
    for _piece in _expanded(opener) if all_of_it else ():
        pass
    data = bytes_of(itertools.chain([head], pieces))
    return Text(io.TextIOWrapper(data, encoding.name, "replace"), encoding=encoding)


def _expanded(opener: Callable[[], IO[bytes]]) -> Iterator[bytes]:
    size = 0
    with opener() as file:
        while piece := file.read(_PIECE):
            if (size := size + len(piece)) > MAX_EXPANDED:
                raise TooLarge
            yield piece
