"""read_file for a document: chooses the parts that were asked for, and as much of them as fits."""

import functools
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ....text import clip, one_line, paragraphs, plural
from ....types.errors import ToolError, suggest
from ....types.messages import Result
from ..excerpts import MAX_READ, Range, excerpt, with_guess
from . import kinds, limits
from .parts import DocumentPart, FileDocument, Unreadable, damage_reported

_MOST_PREVIEWED = 20  # sheets, or files of an archive
_PREVIEW = 30  # lines
_MAX_NAMES = 4_000  # characters


@dataclass(frozen=True)
class ReadRequest:
    path: Path
    name: str
    kind: str
    part: str
    range: Range
    encoding: str


def read(request: ReadRequest) -> Result:
    return limits.in_own_process(functools.partial(_read_within_limits, request))


def _read_within_limits(request: ReadRequest) -> Result:
    limits.enforce(limits.MAX_SECONDS, lambda reason: Result(f"{request.name} {reason}", "error"))
    try:
        with kinds.opened(request.path, request.kind, request.encoding) as document:
            return Result(_text(document, request))
    except Unreadable as error:
        return Result(f"{request.name} {error}", "error")
    except ToolError as error:
        return Result(str(error), "error")


def _text(document: FileDocument, request: ReadRequest) -> str:
    parts, unit = _chosen(document, request), document.unit
    if not parts:
        raise Unreadable(f"has no {unit}s.")
    if len(parts) == 1:
        try:
            return _excerpt(parts[0], request, request.range, names_part=len(document.parts) > 1)
        except Unreadable as error:
            raise Unreadable(f"({parts[0].heading}) {error}" if unit else str(error)) from None
    if request.range.start > 1 or request.range.column > 1:
        example = _quoted(parts[1].name)
        raise ToolError(f"start and column count within one {unit}. Choose it with part, as in part={example}.")
    return _pages(parts, request) if unit == "page" else _overview(document, request)


def _chosen(document: FileDocument, request: ReadRequest) -> Sequence[DocumentPart]:
    parts, unit, wanted = document.parts, document.unit, request.part
    if not wanted.strip() or not unit:
        return parts
    if named := [part for part in parts if part.name == wanted]:
        return named[:1]
    if named := [part for part in parts if part.name.strip().casefold() == wanted.strip().casefold()]:
        return named[:1]
    numbers = re.fullmatch(r"(?:pages? *)?(\d{1,9})(?: *([-–]) *(\d{0,9}))?", wanted.strip().lower())
    if unit == "page" and numbers:
        first = int(numbers[1])
        last = int(numbers[3] or len(parts)) if numbers[2] else first
        if first and (pages := parts[first - 1 : last]):
            return pages
    if unit == "page":
        raise ToolError(f'{request.name} has {plural(len(parts), "page")}. Give part as "1", or a range such as "1-3".')
    hint = suggest(wanted, [part.name for part in parts])
    raise ToolError(f'{request.name} has no {unit} "{one_line(wanted, 80)}".{hint} Its {unit}s: {_names(parts)}.')


def _excerpt(part: DocumentPart, request: ReadRequest, wanted: Range, *, names_part: bool = True) -> str:
    name = f"{request.name} ({part.heading})" if part.name else request.name
    wanted = wanted._replace(room=min(wanted.room, MAX_READ - len(part.heading[: MAX_READ // 2])))
    with damage_reported():
        stream, skipped, encoding = part.open(wanted.start)
        text = excerpt(stream, name, wanted, skipped, f"part={_quoted(part.name)}, " if names_part else "")
    text = with_guess(text, encoding) if encoding and not request.encoding else text
    return f"[{part.heading}]\n{text}" if part.heading else text


def _pages(pages: Sequence[DocumentPart], request: ReadRequest) -> str:
    """Return as many whole pages as fit. Raises if none of them has text."""
    texts: list[str] = []
    failures: list[Unreadable] = []
    room, lines = MAX_READ, request.range.lines
    for page in pages:
        try:
            text = _excerpt(page, request, request.range)
        except Unreadable as error:
            text = f"[{page.heading} {error}]"
            failures.append(error)
        room, lines = room - len(text), lines - text.count("\n")
        if texts and min(room, lines) < 0:
            break
        texts.append(text)
    rest = pages[len(texts) :]
    more = f'[read on with part="{rest[0].name}-{rest[-1].name}"]' if rest else ""
    if len(failures) >= len(texts) and not any(text.count("\n") for text in texts):
        raise Unreadable(f"(pages {pages[0].name} to {pages[len(texts) - 1].name}) {failures[0]} {more}".strip())
    return paragraphs(*texts, more)


def _overview(document: FileDocument, request: ReadRequest) -> str:
    """Return the names of the sheets or files, and the start of each."""
    parts, previewed = document.parts, document.parts[:_MOST_PREVIEWED]
    texts = [f"[{plural(len(parts), document.unit)}: {_names(parts)}. Choose one with part.]"]
    if len(previewed) < len(parts):
        texts.append(f"[Only the first {len(previewed)} are shown below.]")
    room = (MAX_READ - _MAX_NAMES) // len(previewed) - 200  # the heading and the note on reading on take the rest
    for part in previewed:
        try:
            texts.append(_excerpt(part, request, Range(1, min(request.range.lines, _PREVIEW), 1, room)))
        except Unreadable as error:
            texts.append(f"[{part.heading} {error}]")
    return paragraphs(*texts)


def _names(parts: Sequence[DocumentPart]) -> str:
    return clip(", ".join(_quoted(part.name) for part in parts), _MAX_NAMES)


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
