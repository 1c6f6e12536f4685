"""Writes a report with nbconvert. `ReportExporter` is what `jupyter nbconvert --to squilla` runs."""

import html
import importlib.resources
import importlib.util
import json
import re
import secrets
from pathlib import Path
from typing import Any

import traitlets
from nbconvert.exporters import Exporter, NotebookExporter, TemplateExporter
from nbformat import v4

from ...text.answers import MARK
from ...text.inert import fenced
from ...types.errors import UsageError
from ..notebook_file import notebook_from
from .document import Block, Report, UnfitNotebook, document_of
from .outputs import PLOTLY, picture_address
from .rendering import from_markdown, highlighted

_TEMPLATES = importlib.resources.files(__package__) / "templates"
_MARKED_NUMBER = re.compile(rf"(?<![\w&#])([-−]?\d[\d.,]*(?: ?%|\w{{0,2}})){MARK}")


def rendered(report: Report, to: str) -> tuple[str, list[str]]:
    """Return the report's text in one of the formats, and the warnings for its author."""
    charts = sorted({block.cell for block in report.blocks if PLOTLY in block.bundle})
    plotly = _plotly_script() if charts and to == "html" else ""
    why = "Install plotly to include it." if to == "html" else "Use HTML, or show it as a picture."
    lost = [] if plotly or to == "ipynb" else [f"cell {cell}: a Plotly chart is left out. {why}" for cell in charts]
    if to == "ipynb":
        heading = Block("prose", "\n\n".join([f"# {report.title}", *report.byline.values()]))
        text, _ = NotebookExporter().from_notebook_node(_as_notebook([heading, *report.blocks]))
    else:
        template = (_TEMPLATES / ("report.html.j2" if to == "html" else "report.md.j2")).read_text(encoding="utf-8")
        exporter = TemplateExporter(raw_template=template, filters=_FILTERS)
        facts = {"to": to, "title": report.title, "byline": report.byline, "plotly": plotly}
        style = (_TEMPLATES / "report.css").read_text(encoding="utf-8")
        resources = {**facts, "style": style, "nonce": secrets.token_hex(16)}
        text, _ = exporter.from_notebook_node(_as_notebook(report.blocks), resources)
    return str(text).strip() + "\n", [*report.warnings, *lost]


class ReportExporter(Exporter):
    """The report as HTML. nbconvert's own steps, such as --execute, come first."""

    export_from_notebook = "Report"  # its name in JupyterLab's export menu
    output_mimetype = "text/html"
    code = traitlets.Bool(False, help="Include the code, yours and the agent's.").tag(config=True)

    @traitlets.default("file_extension")
    def _html_by_default(self) -> str:
        return ".html"

    def from_notebook_node(self, nb: Any, resources: Any = None, **options: Any) -> tuple[Any, dict[str, Any]]:
        nb, resources = super().from_notebook_node(nb, resources, **options)
        about = resources["metadata"]
        path = Path(about.get("path") or "", f"{about.get('name') or 'Notebook'}.ipynb")
        try:
            text, warnings = rendered(document_of(notebook_from(nb, path), with_code=self.code), "html")
        except (UnfitNotebook, UsageError) as error:
            if hasattr(self.parent, "convert_notebooks"):  # nbconvert's command, which would print a traceback
                raise SystemExit(str(error)) from None
            raise
        for warning in warnings:
            self.log.warning(warning)
        return text, resources


def _as_notebook(blocks: list[Block]) -> Any:
    """Return a notebook with a cell for each block, which is tagged with its role."""
    cells = []
    for number, block in enumerate(blocks, 1):
        cell: dict[str, Any] = {"id": f"cell-{number}", "source": block.text, "metadata": {"tags": [block.role]}}
        if block.role in ("code", "output"):
            outputs = [{"output_type": "display_data", "data": block.bundle, "metadata": {}}] if block.bundle else []
            cell |= {"cell_type": "code", "execution_count": None, "outputs": outputs}
        else:
            cell["cell_type"] = "markdown"
        if block.role == "output":
            cell["metadata"]["jupyter"] = {"source_hidden": True}
        cells.append(cell)
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = {"nbformat": 4, "nbformat_minor": 5, "metadata": {"kernelspec": kernel}, "cells": cells}
    return v4.to_notebook(notebook)


def _plotly_script() -> str:
    """Return Plotly's own JavaScript, or "" if it is not installed."""
    if importlib.util.find_spec("plotly") is None:
        return ""
    return (importlib.resources.files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")


def _labelled(question: str) -> str:
    """Put a label into a quoted question. Word shows a quotation only as an indent."""
    starts_with_words = re.match(r"> (?!\d+\. )\w", question)
    return f"> **Question:** {question[2:]}" if starts_with_words else f"> **Question:**\n>\n{question}"


def _inline_html(markdown: str) -> str:
    return from_markdown(markdown).strip().removeprefix("<p>").removesuffix("</p>")


def _with_marked_numbers(page: str) -> str:
    """Underline each number that has the mark, in the text between the tags."""
    parts = re.split(r"(<[^<>]*>)", page)
    span = rf'<span class="unsourced" title="Not found in any output">\1</span><sup>{MARK}</sup>'
    parts[::2] = (_MARKED_NUMBER.sub(span, part) for part in parts[::2])
    return "".join(parts)


_FILTERS = {
    "fenced": fenced,
    "highlighted": highlighted,
    "inline_html": _inline_html,
    "labelled": _labelled,
    "picture_address": picture_address,
    "plotly_json": lambda bundle: html.escape(json.dumps(bundle[PLOTLY])) if PLOTLY in bundle else "",
    "safe_html": from_markdown,
    "with_marked_numbers": _with_marked_numbers,
    "yaml_text": lambda text: json.dumps(text, ensure_ascii=False),
}
