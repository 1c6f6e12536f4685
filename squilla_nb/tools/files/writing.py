"""Changes to a file: planned first, so that what is approved is what is written, then written atomically."""

import contextlib
import io
import os
import re
import secrets
import shutil
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ... import _system
from ...text import encodable, notebook_file, textfile
from ...text.textfile import Encoding
from ...types.errors import ToolError
from . import diffs
from .workspace import Workspace, shown

MAX_EDITED = 20_000_000  # bytes
MAX_PLACES = 200_000  # that one edit replaces
_ABOUT_NOTEBOOKS = (
    "A notebook is JSON on disk, unlike what read_file shows. "
    "Change text within one cell with edit_file, or the rest with Python code and nbformat."
)


@dataclass(frozen=True)
class Change:
    """A planned write. `before` is the old text: None for a new file, and a placeholder for a binary or huge one."""

    path: Path
    before: str | None
    after: str
    data: bytes
    note: str = ""

    def diff(self) -> str:
        before, after = (
            textfile.with_line_ending(encodable(text), "\n").removesuffix("\n").split("\n") if text else []
            for text in (self.before, self.after)
        )
        source = "(new file)" if self.before is None else shown(self.path)
        lines = list(diffs.hunks(before, after)) or ["(no line changes)"]
        return "\n".join([f"--- {source}", f"+++ {shown(self.path)}", *lines])


def _current(workspace: Workspace, path: Path) -> tuple[str, Encoding, bytes] | None:
    """The file's text, encoding and bytes, or None if it is binary or too large."""
    if workspace.require_file(path) > MAX_EDITED:
        return None
    data = path.read_bytes()
    if encoding := textfile.sniff(data):
        with contextlib.suppress(UnicodeError):
            if encoding.encode(text := encoding.decode(data), like=data) == data:
                return text, encoding, data
    return None


def plan_write(workspace: Workspace, path: Path, content: str) -> Change:
    """Plan to replace a whole file. One that exists keeps its encoding and line ends."""
    if path.suffix == ".ipynb" and notebook_file.parse(content) is None:
        raise ToolError(f"Not written: Jupyter could not open {workspace.name(path)}. {_ABOUT_NOTEBOOKS}")
    if not path.exists():
        return Change(path, None, content, content.encode("utf-8", "replace"))
    if workspace.changed_since_seen(path):
        raise ToolError(f"{workspace.name(path)} has changed since you read it. Read it again, then write.")
    if (current := _current(workspace, path)) is None:
        before = f"({path.stat().st_size:,} bytes, which are binary or too many to show)"
        return Change(path, before, content, content.encode("utf-8", "replace"))
    before, encoding, data = current
    if (ending := textfile.line_ending(before)) != "\n":
        content = textfile.with_line_ending(content, ending)
    try:
        return Change(path, before, content, encoding.encode(content, like=data))
    except UnicodeEncodeError:
        note = f" It is now UTF-8, since {encoding.name} can't hold this text."
        return Change(path, before, content, content.encode("utf-8", "replace"), note)


def _tolerant_pattern(text: str) -> re.Pattern[str]:
    """Return a regex that matches the text with any line ends, and with accents composed or decomposed."""

    def forms(character: str) -> str:
        apart = unicodedata.normalize("NFD", character)
        return (
            r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"
            if character == "\n"
            else re.escape(character)
            if apart == character
            else f"(?:{character}|{re.escape(apart)})"
        )

    return re.compile("".join(map(forms, textfile.with_line_ending(text, "\n"))))


def plan_edit(workspace: Workspace, path: Path, old: str, new: str, everywhere: bool) -> Change:
    """Plan to replace text. Every other byte stays as it is; in a notebook, every other cell and output does."""
    name = workspace.name(path)
    if not old:
        raise ToolError("old is empty. Give the text to replace, or use write_file.")
    if (current := _current(workspace, path)) is None:
        raise ToolError(f"{name} is binary, or over the limit of {MAX_EDITED:,} bytes. Change it with Python code.")
    before, encoding, data = current
    pattern = _tolerant_pattern(old)
    ending = textfile.line_ending(before)
    replacement = textfile.with_line_ending(new, ending)
    _refuse_growth_past_the_limit(name, before, pattern, replacement)
    after, count = pattern.subn(lambda _: replacement, before)
    if path.suffix == ".ipynb" and (notebook := notebook_file.parse(before)):
        edited, in_cells = notebook_file.replace_in_cells(notebook, pattern, textfile.with_line_ending(new, "\n"))
        if not in_cells and (not count or notebook_file.parse(after) is None):
            raise ToolError(f"The old text is in no one cell of {name}. {_ABOUT_NOTEBOOKS}")
        # Replacing in the JSON itself is kept where it means the same, as it leaves the file's layout alone.
        if in_cells and notebook_file.parse(after) != notebook:
            after, count = textfile.with_line_ending(edited, ending), in_cells
    if not count:
        raise ToolError(f"The old text is not in {name}. Read the file, and copy the text exactly.")
    if count > 1 and not everywhere:
        raise ToolError(f"The old text is in {name} {count} times. Add lines around it, or set everywhere.")
    try:
        note = f" Replaced {count} places." if count > 1 else ""
        return Change(path, before, after, encoding.encode(after, like=data), note)
    except UnicodeEncodeError as error:
        character = error.object[error.start]
        raise ToolError(f'{name} is in {encoding.name}, which has no "{character}". Use another character.') from None


def _refuse_growth_past_the_limit(name: str, text: str, pattern: re.Pattern[str], replacement: str) -> None:
    """Raise before a replacement in many places fills the memory."""
    size = len(text)
    for count, found in enumerate(pattern.finditer(text), 1):
        size += len(replacement) - len(found[0])
        if count > MAX_PLACES or size > 2 * MAX_EDITED:
            raise ToolError(
                f"Not changed: an edit is limited to {MAX_PLACES:,} places, and a result of {2 * MAX_EDITED:,} "
                f"characters. Change {name} with Python code."
            )


def write_atomically(path: Path, data: bytes | IO[bytes]) -> None:
    """Write a file so that readers never see a part of it. It keeps its mode and, if permitted, its owner."""
    existing = path.stat() if path.exists() else None
    if existing and not os.access(path, os.W_OK):
        raise PermissionError(13, "The file is read-only")
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".squilla-{secrets.token_hex(6)}.tmp")
    try:
        with open(
            temporary, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if existing else 0o666)
        ) as file:
            shutil.copyfileobj(io.BytesIO(data) if isinstance(data, bytes) else data, file)
            file.flush()
            os.fsync(file.fileno())
        if existing:
            _system.keep_owner(temporary, existing)
            shutil.copymode(path, temporary)
        _system.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)
