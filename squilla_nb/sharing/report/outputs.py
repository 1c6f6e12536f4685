"""Turns a saved output into one for readers, with the few MIME types that every format can show."""

import base64
import re
from collections.abc import Callable
from typing import Any

from ...features.masking import within
from ...text import as_on_screen, charts, encodable, visible
from ...text.html_output import html_text
from ...text.inert import inert, literal, table
from ...text.outputs import joined
from ...text.safe_html import cleaned

PLOTLY = "application/vnd.plotly.v1+json"
PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml")
_SAYS_NOTHING = re.compile(r"\[?<[^\n]*(?: object| at 0x[0-9a-fA-F]+|Axes[^\n]*)>\]?|Text\([-\d.]+, [-\d.]+, .*\)|")
_TABLE = re.compile(r"(<table\b.*?</table>)", re.DOTALL)

Bundle = dict[str, Any]
Mask = Callable[[str], str]


def is_interactive(output: dict[str, Any]) -> bool:
    """Return whether it is a chart or a widget that has no picture of itself."""
    data = output["data"]
    is_live = charts.is_in(data) or "application/vnd.jupyter.widget-view+json" in data
    return is_live and data.keys().isdisjoint(PICTURES)


def for_readers(output: dict[str, Any], mask: Mask) -> Bundle:
    """Return what a reader is shown of an output. It is empty for warnings, scripts and the like."""
    if output["output_type"] == "stream":
        return _plain(joined(output.get("text")), mask) if output.get("name") == "stdout" else {}
    if output["output_type"] == "error":  # its traceback holds code and paths
        return _plain(f"{output.get('ename')}: {joined(output.get('evalue'))}", mask)
    data = output["data"]
    if kind := next((kind for kind in PICTURES if kind in data), None):
        return {kind: mask(joined(data[kind])) if "svg" in kind else _only_base64(joined(data[kind]))}
    if is_interactive(output):
        return _chart(data, mask)
    plain = joined(data.get("text/plain")).strip()
    page = joined(data.get("text/html"))
    if page and "text-repr-fallback" not in page and "bk-notebook-logo" not in page:  # scikit-learn's, and Bokeh's
        return html_bundle(page, mask)
    if markdown := joined(data.get("text/markdown") or data.get("text/latex")):
        return {"text/markdown": inert(mask(encodable(markdown)))}
    return {} if _SAYS_NOTHING.fullmatch(plain) else _plain(joined(data.get("text/plain")), mask)


def html_bundle(page: str, mask: Mask) -> Bundle:
    """Return clean HTML, with the same as Markdown for the formats that show no HTML."""
    page = cleaned(encodable(page))
    pieces = re.split(r'(<img\b[^>]*\bsrc="data:[^>]*>)', page)
    pieces[::2] = map(mask, pieces[::2])
    markdown = [_picture_as_markdown(piece) if at % 2 else _as_markdown(piece) for at, piece in enumerate(pieces)]
    if not any(markdown):
        return {}
    return {"text/html": "".join(pieces), "text/markdown": "\n\n".join(filter(None, markdown))}


def picture_address(bundle: Bundle) -> str:
    """Return the bundle's picture as a data: URL, or "" if it has none."""
    kind = next((kind for kind in PICTURES if kind in bundle), None)
    if kind is None:
        return ""
    data = base64.b64encode(bundle[kind].encode("utf-8", "replace")).decode() if "svg" in kind else bundle[kind]
    return f"data:{kind};base64,{data}"


def _only_base64(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9+/=]+", "", text)


def _plain(text: str, mask: Mask) -> Bundle:
    text = visible(mask(as_on_screen(encodable(text)))).strip("\n")
    return {"text/plain": text} if text.strip() else {}


def _chart(data: Bundle, mask: Mask) -> Bundle:
    """Return the words for a chart, with its data if it is Plotly's. A widget gives nothing."""
    if not charts.is_in(data):
        return {}
    try:
        words = charts.in_bundle(data)
    except (KeyError, TypeError, ValueError, AttributeError, IndexError):  # anything may have written the bundle
        words = ""
    lines = mask(words).split("\n")[:1]
    bundle: Bundle = {"text/markdown": f"*{literal(' '.join(['An interactive chart is left out here.', *lines]))}*"}
    return bundle | ({PLOTLY: within(data[PLOTLY], mask)} if isinstance(data.get(PLOTLY), dict) else {})


def _picture_as_markdown(tag: str) -> str:
    address = tag.partition('src="')[2].partition('"')[0]
    return f"![]({''.join(address.split())})"


def _as_markdown(page: str) -> str:
    blocks = []
    for at, piece in enumerate(_TABLE.split(page)):
        lines = html_text(piece).split("\n")
        blocks += [literal(line) for line in lines if line and not (at % 2 and line.startswith("| "))]
        if at % 2 and (rows := [line[2:-2].split(" | ") for line in lines if line.startswith("| ")]):
            headers = piece.partition("</thead>")[0].count("<tr") if "</thead>" in piece else 0
            blocks.append(_table(rows, headers))
    return "\n\n".join(blocks)


def _table(rows: list[list[str]], headers: int) -> str:
    """Return a table in Markdown, which has room for one row of headers."""
    width = max(map(len, rows))
    cells = [[literal(cell.replace("\\|", "|")) for cell in row] + [""] * (width - len(row)) for row in rows]
    header = [" ".join(filter(None, (row[at] for row in cells[:headers]))) for at in range(width)]
    return table([header, *cells[headers:]])
