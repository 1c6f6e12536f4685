"""Reads printed text as a terminal would leave it, and shortens it at line ends."""

import re
from collections.abc import Iterable

from . import as_on_screen, one_line, plural

LONGEST_LINE = 1_500  # characters of one line, in a text that has to be cut
_UP = re.compile(r"\x1b\[(\d{0,4})A")
_RULE = re.compile(r"^([-=_─━])\1{9,}$", re.MULTILINE)
_PADDING = re.compile(r"(?<=\S) {3,}")
_EARLIER_CUT = re.compile(r"\[….*\]")
_WARNING = re.compile(r"^\S[^\n]{0,400}?:\d+: (\w*Warning: .*)(?:\n  .*)?\n?", re.MULTILINE)


def as_seen(text: str) -> str:
    """Return the text without colour codes, and with only the last state of each progress bar, nested ones included."""
    if "\x1b[" not in text or not _UP.search(text):
        return as_on_screen(text)
    lines, row = [""], 0
    for number, piece in enumerate(_UP.split(text.replace("\x1b[2K", "\r"))):
        if number % 2:
            row = max(0, row - int(piece or 1))
            continue
        for index, written in enumerate(piece.split("\n")):
            row += index > 0
            lines += [""] * (row + 1 - len(lines))
            if index and written.strip("\r"):
                lines[row] = ""
            lines[row] += written
    return "\n".join(line.rstrip() for line in as_on_screen("\n".join(lines)).split("\n")).rstrip("\n") + "\n"


def with_short_warnings(text: str) -> str:
    """Return the text with each distinct warning at its end, in one line and without its path."""
    if "Warning: " not in text or not (warnings := dict.fromkeys(_WARNING.findall(text))):
        return text
    lines = [one_line(warning, 200) for warning in list(warnings)[:3]]
    lines += [f"[and {plural(len(warnings) - 3, 'other warning')}]"] if len(warnings) > 3 else []
    return "\n".join([_WARNING.sub("", text).rstrip("\n"), *lines]).lstrip("\n")


def fitted_output(text: str, limit: int, advice: str = "") -> str:
    """Shorten an output to about `limit` characters. Its warnings and its padding go first, and then whole lines."""
    if len(text) > limit:
        text = with_short_warnings(text)
    if len(text) > limit:
        text = _PADDING.sub("  ", _RULE.sub(r"\1\1\1", text))
    return fitted(text, limit, advice)


def fitted(text: str, limit: int, advice: str = "") -> str:
    """Shorten a text to its first and last lines, about `limit` characters in all, and say what is left out."""
    if len(text) <= limit:
        return text
    lines = [_short_line(line, min(LONGEST_LINE, limit * 2 // 3), advice) for line in text.split("\n")]
    if len(lines) < 2 or sum(map(len, lines)) + len(lines) <= limit:
        return "\n".join(lines)
    head = lines[: max(1, _how_many_fit(lines, limit * 2 // 3))]
    rest = lines[len(head) :]
    tail = rest[len(rest) - _how_many_fit(reversed(rest), limit - sum(len(line) + 1 for line in head)) :]
    if not (left_out := rest[: len(rest) - len(tail)]):
        return "\n".join(lines)
    over = "over " if any(map(_EARLIER_CUT.fullmatch, left_out)) else ""
    return "\n".join([*head, f"[… {over}{plural(len(left_out), 'line')} left out{advice} …]", *tail])


def ends_of(text: str, limit: int) -> tuple[str, str]:
    """Return a text's start and end, `limit` characters at most. Each stops at a line end, if one is near."""
    half = limit // 2
    head, tail = text[:half], text[len(text) - half :]
    head_end, tail_start = head.rfind("\n"), tail.find("\n") + 1
    return head[:head_end] if head_end > half // 2 else head, tail[tail_start:] if tail_start < half // 2 else tail


def _how_many_fit(lines: Iterable[str], room: int) -> int:
    count = 0
    for line in lines:
        if (room := room - len(line) - 1) < 0:
            break
        count += 1
    return count


def _short_line(line: str, limit: int, advice: str) -> str:
    """Cut the middle out of a long line, at spaces where it has any."""
    if len(line) <= limit + 100:
        return line
    head, tail = line[: limit * 2 // 3], line[len(line) - limit // 3 :]
    head, tail = head.rpartition(" ")[0] or head, tail.partition(" ")[2] or tail
    return f"{head} [… {len(line) - len(head) - len(tail):,} characters left out{advice} …] {tail}"
