"""Small operations on text that several layers share."""

import re
from collections.abc import Iterable

FROM_A_SAMPLE = " (in a sample)"  # follows a figure in a chart's description that does not cover all of its data
_ANSI = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\ufeff]")


def encodable(text: str) -> str:
    """Replace lone surrogates, which no server, widget or notebook file accepts."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def as_on_screen(text: str) -> str:
    """Return the text as a terminal would leave it: no colour codes, and only each progress bar's last state."""
    text = _ANSI.sub("", text)
    if "\r" not in text:
        return text
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))


def visible(text: str) -> str:
    """Escape the control characters that could hide or reorder other text."""
    return _UNSEEN.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str, limit: int) -> str:
    line = " ".join(text[: limit * 8].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def clip(text: str, limit: int, advice: str = "") -> str:
    """Shorten a long text to its head and tail, about `limit` characters in all, around a note of what is left out."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out{advice} …]\n{text[len(text) - half :]}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def few(names: Iterable[str], most: int = 12) -> str:
    """Join the first names with commas, and count the rest."""
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def paragraphs(*parts: str | None) -> str:
    """Join the parts that have any text, each starting on a line of its own."""
    return "\n".join(part.rstrip("\n") for part in parts if part and part.strip())
