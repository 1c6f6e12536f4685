"""Takes a range of lines, or those that match, from a stream. Every read is bounded, as a line may be huge."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple, TextIO

from ...text.textfile import Encoding
from ...types.errors import ToolError

MAX_READ = 28_000  # characters
_PIECE = 1_000_000  # characters
_SHOWN_OF_A_LINE = 300  # characters


class Range(NamedTuple):
    start: int
    lines: int
    column: int
    room: int = MAX_READ  # characters


def excerpt(stream: TextIO, name: str, wanted: Range, passed: int = 0, also: str = "") -> str:
    """Return the lines in the range, with a note on how to read on.

    `passed` lines come ahead of the stream's first, and `also` is the other arguments that reading on needs.
    """
    start, count, column, room = wanted
    piece = "\n"
    while (left := start - 1 - passed) > 0:
        # So many characters can't hold more line ends than are left to pass.
        last, piece = piece, stream.read(min(left, _PIECE)) if left > 1_000 else stream.readline(_PIECE)
        if not piece:
            raise ToolError(f"{name} has only {passed + (not last.endswith(chr(10))):,} lines.")
        passed += piece.count("\n")
    skipped = 0
    while skipped < column - 1:
        piece = stream.readline(min(column - 1 - skipped, _PIECE))
        if not piece or piece.endswith("\n"):
            raise ToolError(f"Line {start} of {name} ends before column {column:,}.")
        skipped += len(piece)

    kept: list[str] = []
    while line := stream.readline(room + 1):
        if len(line) > room and not kept:
            return f"{line[:room]}\n[line {start} goes on; read on with {also}start={start}, column={column + room}]"
        if len(line) > room or len(kept) == count:
            end = start + len(kept) - 1
            return f"{''.join(kept)}[lines {start} to {end}; read on with {also}start={end + 1}]"
        kept.append(line)
        room -= len(line)
    if not kept and start > 1:
        raise ToolError(f"{name} has only {passed:,} lines.")
    return "".join(kept) or ("(empty)" if also else "(empty file)")


def with_guess(text: str, encoding: Encoding) -> str:
    """Add a note if the encoding that was found for this text may be wrong."""
    if not (encoding.is_guess or "\ufffd" in text):
        return text
    note = f"[read as {encoding.name}, which is a guess; if the text looks wrong, read it again with encoding]"
    return text.removesuffix("\n") + "\n" + note


def matching_lines(stream: TextIO, regex: re.Pattern[str]) -> Iterator[str]:
    """Yield each matching line after its number. Of a long line, only the part around the match."""
    number = 1
    while line := stream.readline(_PIECE):
        text = unicodedata.normalize("NFC", line.removesuffix("\n"))
        if match := regex.search(text):
            start = max(0, match.start() - _SHOWN_OF_A_LINE // 3) if len(text) > _SHOWN_OF_A_LINE else 0
            more = "…" if len(text) > start + _SHOWN_OF_A_LINE else ""
            yield f"{number}: {'…' if start else ''}{text[start : start + _SHOWN_OF_A_LINE]}{more}"
        number += line.endswith("\n")
