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


def _matching_lines(stream: TextIO, regex: re.Pattern[str], doubts: set[str]) -> Iterator[str]:
    """Yield each matching line after its number. Of a long line, only the part around the first match.

    Each reason why a match may have been missed is added to `doubts`, in words that follow the file's name.
    """
    number = 1
    matched = 0  # the number of the last line that matched
    while line := stream.readline(_PIECE):
        text = unicodedata.normalize("NFC", line.removesuffix("\n"))
        if len(line) == _PIECE:
            doubts.add(f"across the pieces of a line, as it has one of over {_PIECE:,} characters.")
        if "\ufffd" in text and not regex.pattern.isascii():
            doubts.add("where its characters could not be read. Try read_file with encoding.")
        if number != matched and (match := regex.search(text)):
            matched = number
            start = max(0, match.start() - _SHOWN_OF_A_LINE // 3) if len(text) > _SHOWN_OF_A_LINE else 0
            more = "…" if len(text) > start + _SHOWN_OF_A_LINE else ""
            yield f"{number}: {'…' if start else ''}{text[start : start + _SHOWN_OF_A_LINE]}{more}"
        number += line.endswith("\n")


def search_text(
    stream: TextIO, encoding: Encoding | None, regex: re.Pattern[str], place: str, skipped: list[str]
) -> Iterator[str]:
    """Yield the matching lines after their place, and then add to `skipped` why others may have been missed."""
    doubts: set[str] = set()
    has_match = False
    for line in _matching_lines(stream, regex, doubts):
        has_match = True
        yield f"{place}:{line}"
    if encoding and encoding.is_guess and not has_match and not regex.pattern.isascii():
        doubts.add(f"in any encoding but {encoding.name}, which is a guess. Check it with read_file.")
    skipped += [f"{place} {doubt}" for doubt in sorted(doubts)]
