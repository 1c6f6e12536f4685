"""Keeps a confined copy's displays from acting in the browser, where a script or a picture's address would be free."""

import re
from typing import Any

from ....runtime.executors.confined.terms import Obstacle
from ....text import charts, encodable
from ....text.inert import inert
from ....text.safe_html import cleaned
from ....types.images import MEDIA_TYPES
from ....types.messages import Display

_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]*")
_LIVE_IN_SVG = re.compile(
    r"""<(?:\w+:)?(?:script|foreignObject|set|animate)|<!ENTITY|<\?xml-stylesheet|\son\w+\s*=|@import|\\
    |href\s*=\s*+(?!["'](?:\#|data:image/png))|url\((?!\#)""",
    re.IGNORECASE | re.VERBOSE,
)
_LIVE_IN_LATEX = re.compile(r"<[A-Za-z!/]|\\(?:href|url|style|class|cssId|require|includegraphics|def|(re)?newcommand)")


def screened(display: Display) -> Display:
    """Return a display with only its text, tables and pictures. Raises Obstacle for a chart, which needs a script."""
    if charts.is_in(display.data):
        raise Obstacle("shows an interactive chart, which runs a script in the browser")
    data = {kind: _inert(kind, encodable(value)) for kind, value in display.data.items() if isinstance(value, str)}
    data = {kind: value for kind, value in data.items() if value}
    metadata = {kind: size for kind in MEDIA_TYPES if (size := _size_in(display.metadata.get(kind)))}
    return Display(data or {"text/plain": "[An output that needs a script]"}, metadata, encodable(display.words))


def _inert(kind: str, value: str) -> str:
    """Return what may be shown of one form of a display, or ""."""
    match kind:
        case "text/plain":
            return value
        case "text/html":
            return "" if "<input" in value else cleaned(value)  # fold-outs are a jumble without their style sheet
        case "text/markdown":
            return inert(value)
        case "text/latex":
            return "" if _LIVE_IN_LATEX.search(value) else value
        case "image/svg+xml":
            return "" if _LIVE_IN_SVG.search(value) else value
    return value if kind in MEDIA_TYPES and _BASE64.fullmatch(value) else ""


def _size_in(metadata: Any) -> dict[str, int]:
    given = metadata if isinstance(metadata, dict) else {}
    return {side: given[side] for side in ("width", "height") if type(given.get(side)) is int}
