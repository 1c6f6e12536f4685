"""Decides whether an unattended run may replay someone else's call: only if the saved notebook shows it."""

import contextlib
import json
import re
from collections.abc import Iterator
from html.parser import HTMLParser
from typing import Any

from ...engine.approval import Approval, Approver
from ...journal.portability import relocated
from ...journal.record import MARKER
from ...text import visible
from ...text.outputs import joined
from ..document.cells import DAMAGE, Document, same_source

_ADVICE = "Run the notebook by hand once, to see and approve its code. If you trust it, set SQUILLA_APPROVE=all."
_PLAIN_FOLDER = re.compile(r"""(?:/|[A-Za-z]:\\|\\\\)[^'"#\n]*""")  # so moving it can't turn text into code
_TAGS = ("div", "details", "pre", "span")
# The styles that our own outputs put on code and around it. Any other may hide it.
_PLAIN_STYLE = re.compile(
    r"(?:margin|padding)(?:-\w+)?:(?:\d\d?(?:px)? ?){1,4}|border(?:-\w+)?:[^;]*|font-size:1[23]px|line-height:1\.4"
    r"|font-family:ui-monospace,Menlo,Consolas,monospace|position:relative|max-height:\d{3}px|overflow:auto"
    r"|background:(?:none|rgba\(128,128,128,\.\d+\))|white-space:pre-wrap|word-break:break-word"
    r"|color:(?:inherit|#(?![ef].[ef].[ef])\w{6}|color-mix\(in srgb,#\w{6} 60%,currentColor\))|"
)


def approve_if_shown(document: Document) -> Approver:
    """Return an approver for the calls whose arguments can be read in the running cell's saved output."""
    blocks: list[str] | None = None

    async def approve(approval: Approval) -> str | None:
        nonlocal blocks
        blocks = _shown_blocks(document) if blocks is None else blocks
        if blocks and all(_is_shown(name, value, blocks) for name, value in approval.arguments.items()):
            return None
        return f"Denied: it is from someone else's record, and the saved cell doesn't show it. {_ADVICE}"

    return approve


def _is_shown(name: str, value: Any, blocks: list[str]) -> bool:
    text = visible(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).strip()
    return any(block.strip() == text or block.removeprefix(f"{name}:").strip() == text for block in blocks)


def _shown_blocks(document: Document) -> list[str]:
    """Return the code that the running cell's saved output shows, with its folder moved here as a replay moves it."""
    reader = _CodeBlocks()
    folders = set()
    with contextlib.suppress(OSError, *DAMAGE):
        for output in _saved_turns(document):
            reader.feed(joined(output["data"].get("text/html")))
            folders.add(str(output["metadata"][MARKER].get("folder")))
    if reader.has_style_sheet:
        return []
    moved = [relocated(block, folder) for folder in filter(_PLAIN_FOLDER.fullmatch, folders) for block in reader.blocks]
    return reader.blocks + moved


def _saved_turns(document: Document) -> Iterator[dict[str, Any]]:
    """Yield the outputs of the running cell's turns, as they were saved."""
    if document.path is None:
        return
    running = document.running
    cells = json.loads(document.path.read_bytes())["cells"]
    same = [cell for cell in cells if same_source(joined(cell["source"]), running.source)]
    for cell in [cell for cell in same if cell.get("id") == running.id] or same:
        yield from (output for output in cell.get("outputs", ()) if MARKER in output.get("metadata", ()))


class _CodeBlocks(HTMLParser):
    """Collects the text of each <pre> that nothing hides."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks: list[str] = []
        self.has_style_sheet = False
        self._open: list[tuple[str, bool]] = []  # each element's tag, and whether it is plain

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.has_style_sheet |= tag in ("style", "link", "script")
        if tag not in ("img", "br", "hr"):
            self._open.append((tag, tag in _TAGS and all(_is_plain(name, value or "") for name, value in attrs)))
        if tag == "pre":
            self.blocks.append("")

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)  # a browser leaves <div/> open

    def handle_endtag(self, tag: str) -> None:
        if self._open and self._open[-1][0] == tag:
            self._open.pop()

    def handle_data(self, data: str) -> None:
        if any(tag == "pre" for tag, _ in self._open) and all(is_plain for _, is_plain in self._open):
            self.blocks[-1] += data


def _is_plain(attribute: str, value: str) -> bool:
    if attribute == "style":
        return all(_PLAIN_STYLE.fullmatch(rule.strip()) for rule in value.split(";"))
    if attribute == "class":
        return all(name.startswith("squilla-") for name in value.split())
    return attribute in ("open", "tabindex", "role") or attribute.startswith("aria-")
