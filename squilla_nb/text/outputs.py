"""Reads an output as text for a model, from the best of its MIME types.

The user's cells, the agent's code, what tools return and saved notebooks are all read here.
"""

import contextlib
import html
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from . import encodable, one_line, paragraphs
from .html_output import html_text
from .screen import as_seen

_SAYS_NOTHING = re.compile(r"<[^<>\n]*(?: object| at 0x[0-9a-fA-F]+)>|<class '[\w.]+'>|")
_WRAPPED_TABLE = re.compile(r"  \\$", re.MULTILINE)  # pandas prints a wide frame in blocks
_WIDGET = "application/vnd.jupyter.widget-view+json"
_PROGRESS_BAR = re.compile(r"\[00:00(?:<\?)?, \?\w+/s\]")  # a widget's text is its first state
_SVG_TEXT = re.compile(r">([^<>]+)</(?:text|tspan)>")


def readable(bundle: Mapping[str, Any]) -> str:
    """Return the content of a MIME bundle as text. A picture gives only its caption."""
    plain = as_seen(joined(bundle.get("text/plain"))).rstrip("\n")
    if _WIDGET in bundle and _PROGRESS_BAR.search(plain):
        return ""
    rich = ""
    if bundle.keys() - {"text/plain", "image/png"}:
        from . import charts  # slow to import, and most programs display nothing

        with contextlib.suppress(Exception):  # anything may have written the bundle
            rich = charts.in_bundle(bundle) or _rich(bundle, plain)
    if rich or plain:
        return encodable(rich or plain)
    is_only_script = all(
        "javascript" in kind or kind in ("text/html", "text/plain") or "bokehjs" in kind for kind in bundle
    )
    return "" if is_only_script else f"[{', '.join(kind for kind in bundle if kind != 'text/plain')}]"


def _rich(bundle: Mapping[str, Any], plain: str) -> str:
    """Return the content of the best type other than plain text, or "" if plain text is best."""
    page, markdown = joined(bundle.get("text/html")), joined(bundle.get("text/markdown")).strip()
    if "bk-notebook-logo" in page:  # "Loading BokehJS"
        return ""
    if "\n" in plain:
        return html_text(page) if "<table" in page and _WRAPPED_TABLE.search(plain) else ""
    if _SAYS_NOTHING.fullmatch(plain):
        latex = "" if "<table" in page else joined(bundle.get("text/latex")).strip()
        return markdown or latex or _json(bundle) or html_text(page) or _svg(bundle)
    only_adorns = "image/png" in bundle or f"<pre>{html.escape(plain)}</pre>" in page  # as scikit-learn's diagrams do
    text = markdown or ("" if only_adorns else html_text(page))
    return text if plain in text else paragraphs(plain, text)


def _json(bundle: Mapping[str, Any]) -> str:
    data = bundle.get("application/json", bundle.get("application/geo+json", ""))
    return "" if data == "" else json.dumps(data, ensure_ascii=False, default=str)


def _svg(bundle: Mapping[str, Any]) -> str:
    words = [word for found in _SVG_TEXT.findall(joined(bundle.get("image/svg+xml"))) if (word := found.strip())]
    return f"[A drawing with the words: {one_line(html.unescape(', '.join(words)), 2_000)}]" if words else ""


def joined(text: object) -> str:
    """Return an output's text, which a saved notebook holds as a list of lines."""
    return text if isinstance(text, str) else "".join(map(str, text)) if isinstance(text, list) else ""


def of_cell(outputs: Iterable[Mapping[str, Any]]) -> str:
    """Return the text of a cell's outputs, given as an .ipynb file holds them. Errors are left out."""
    texts, printed = [], ""
    for output in outputs:
        if output["output_type"] == "stream":
            printed += joined(output["text"])
        elif text := readable(output.get("data") or {}):
            texts += [as_seen(printed), text]
            printed = ""
    return encodable(paragraphs(*texts, as_seen(printed)))
