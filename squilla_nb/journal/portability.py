"""Lets a record be replayed in another folder, and on a system with other path separators and line ends."""

import hashlib
import json
import os
import re
from pathlib import Path

_LARGEST_CONVERTED = 20_000_000  # bytes, which is the most that a file tool edits


def _spellings(folder: str) -> str:
    """Return a regex for a folder. In code, a Windows one may have slashes or doubled backslashes."""
    if folder.startswith("/"):
        return re.escape(folder)
    return "(?i:" + r"(?:\\{1,2}|/)".join(map(re.escape, folder.split("\\"))) + ")"


def names_folder(arguments: str, folder: str) -> bool:
    """Whether a call's arguments, as JSON, name this folder."""
    text = json.dumps(json.loads(arguments), ensure_ascii=False).replace("\\\\", "\\")
    return len(folder) > 3 and re.search(_spellings(folder), text) is not None


def relocated(text: str, folder: str | None) -> str:
    """Return an argument with the recorded folder replaced by the working one.

    Paths get forward slashes, which work on every system and need no escaping in code.
    """
    if folder is None or folder == os.getcwd():
        return text
    below = "()" if folder.startswith("/") else r"""([\\/][^'"\n]*)?"""
    here = Path.cwd().as_posix()
    return re.sub(_spellings(folder) + below, lambda found: here + re.sub(r"\\+", "/", found[1] or ""), text)


def states_with_other_line_ends(path: Path) -> set[str]:
    """Return the hashes that a file would have with LF and with CRLF, as git and Python convert them on Windows."""
    try:
        if not path.is_file() or path.stat().st_size > _LARGEST_CONVERTED:
            return set()
        plain = path.read_bytes().replace(b"\r\n", b"\n")
    except OSError:
        return set()
    return {hashlib.sha256(data).hexdigest() for data in (plain, plain.replace(b"\n", b"\r\n"))}
