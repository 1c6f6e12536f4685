"""The author's Markdown for a report: without what it hides, and with its pictures inside it."""

import base64
import mimetypes
import re
import urllib.parse
from collections.abc import Callable
from pathlib import Path

from ...text.outputs import joined
from ..notebook_file import SavedCell, as_object
from .outputs import PICTURES

MAX_PICTURE = 20_000_000  # bytes
_BLOCK = r"^[ \t>]*(?P<fence>`{3,}+|~{3,}+)[^`\n]*$(?s:.*?)(?:(?P<end>^[ \t>]*(?P=fence))|\Z)"
_CODE = rf"(?P<code>{_BLOCK}|(?P<ticks>`++)[^\n]*?(?P=ticks))"
_COMMENT = r"<!--(?s:.*?)(?:-->|\Z)|^\[[^\]\n]*\]: *(?:#|<>) .*"
_PICTURE = r"(?P<start>!\[[^\]\n]*\]\(\s*|<img\b[^<>]*?\bsrc=[\"'])(?P<address><[^<>\n]+>|[^\s\"')]+)"
_PARTS = re.compile(f"{_CODE}|{_PICTURE}|{_COMMENT}", re.MULTILINE)


def authors_markdown(cell: SavedCell, folder: Path, root: Path, mask: Callable[[str], str]) -> tuple[str, list[str]]:
    """Return the cell's Markdown, and the pictures that could not be put into it. Files are read only below `root`."""
    missing = []
    pictures: dict[str, str] = {}

    def rewritten(found: re.Match[str]) -> str:
        if found["code"]:  # an open block would turn the next answer's code into markup
            return f"{found[0]}\n{found['fence']}" if found["fence"] and not found["end"] else found[0]
        if not found["address"]:
            return ""
        name = urllib.parse.unquote(found["address"].strip("<>"))
        address = name if name.startswith("data:") else _attached(cell, name) or _from_file(folder / name, root)
        if not address:
            missing.append(name)
            return found[0]
        pictures[key := f"\0{len(pictures)}\0"] = address
        return found["start"] + key

    text = mask(_PARTS.sub(rewritten, cell.source.replace("\0", "")))  # a mask in a picture would break it
    return re.sub(r"\0\d+\0", lambda found: pictures[found[0]], text).strip(), missing


def _attached(cell: SavedCell, name: str) -> str:
    bundle = as_object(cell.attachments.get(name.removeprefix("attachment:")))
    kind = next((kind for kind in PICTURES if kind in bundle), None)
    return f"data:{kind};base64,{''.join(joined(bundle[kind]).split())}" if kind else ""


def _from_file(path: Path, root: Path) -> str:
    try:
        real = path.resolve()
        kind = mimetypes.guess_type(real)[0]
        if kind not in PICTURES or not real.is_relative_to(root.resolve()):
            return ""
        if not real.is_file() or real.stat().st_size > MAX_PICTURE:
            return ""
        return f"data:{kind};base64,{base64.b64encode(real.read_bytes()).decode()}"
    except (OSError, ValueError, RuntimeError):  # the caller names it as missing
        return ""
