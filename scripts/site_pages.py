"""A MkDocs hook that lays the site out as the repository is, so that the same links work in both.

It adds the Markdown files at the top, and each example notebook as a page with its saved outputs.
"""

import html
import json
import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[1]
PAGES = ("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/**/*.*", "notebooks/*.ipynb")
OUTPUTS = "<!-- outputs -->"  # holds their place while the page is converted, since Markdown would alter them


class NotebookFile(File):
    def is_documentation_page(self) -> bool:
        return True


def on_files(files: Files, config: MkDocsConfig) -> Files:
    site = Files(file for file in files if file.src_dir != config.docs_dir)  # the theme's own
    for path in sorted(path for pattern in PAGES for path in ROOT.glob(pattern)):
        kind = NotebookFile if path.suffix == ".ipynb" else File
        site.append(kind(path.relative_to(ROOT).as_posix(), str(ROOT), config.site_dir, config.use_directory_urls))
    return site


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    if isinstance(page.file, NotebookFile):
        return "\n\n".join(_as_markdown(cell) for cell in _cells(page))
    # In a table's code, GitHub needs "|" escaped, and MkDocs would show the backslash.
    return re.sub(r"(?m)^\|.*", lambda row: row[0].replace(r"\|", "|"), markdown)


def on_page_content(content: str, page: Page, **_: Any) -> str:
    if not isinstance(page.file, NotebookFile):
        return content
    outputs = (cell["outputs"] for cell in _cells(page) if cell["cell_type"] == "code")
    return re.sub(OUTPUTS, lambda _: "".join(map(_as_html, next(outputs))), content)


def _cells(page: Page) -> list[dict[str, Any]]:
    return json.loads(page.file.content_string)["cells"]


def _as_markdown(cell: dict[str, Any]) -> str:
    source = "".join(cell["source"])
    if cell["cell_type"] != "code":
        return source
    language = "text" if re.match("%%?agent", source) else "python"
    return f"````{language}\n{source}\n````\n\n{OUTPUTS}"


def _as_html(output: dict[str, Any]) -> str:
    data = {kind: "".join(value) for kind, value in output.get("data", {}).items()}
    if "text/html" in data:  # in a shadow tree, out of reach of the theme's styles
        return f'<div><template shadowrootmode="open">{data["text/html"]}</template></div>'
    if "image/png" in data:
        return f'<p><img alt="A plot" src="data:image/png;base64,{data["image/png"].strip()}"></p>'
    text = data.get("text/plain") or "".join(output.get("text") or output.get("evalue", ""))
    return f'<pre style="white-space:pre-wrap;font-size:.85em;padding:0 1.2em">{html.escape(text)}</pre>'
