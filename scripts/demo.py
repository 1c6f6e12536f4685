"""Runs the quickstart notebook, prints what the agent did, and saves an HTML copy."""

import os
import sys
from pathlib import Path

import nbclient
import nbconvert
import nbformat

ROOT = Path(__file__).resolve().parents[1]
FIRST_RUN = {
    "local": "A first run downloads 3 GB.",
    "local:small": "A first run downloads 6.2 GB, and needs 8.2 GB of disk, of which it keeps 2.1 GB.",
    "local:tiny": "A first run downloads 270 MB.",
}


def main() -> None:
    notebook = nbformat.read(ROOT / "notebooks" / "quickstart.ipynb", as_version=4)
    model = os.environ.get("SQUILLA_MODEL") or "local"
    print(f"Running the quickstart on {model}.", FIRST_RUN.get(model, ""), flush=True)
    try:
        nbclient.execute(notebook, cwd=str(ROOT / "notebooks"), timeout=None, extra_arguments=["--log-level=ERROR"])
    except nbclient.exceptions.CellExecutionError as error:
        sys.exit(f"{error.ename}: {error.evalue}")

    shown = []
    for cell in notebook.cells:
        if cell.source.startswith("%%agent"):
            shown += [output.data["text/plain"] for output in cell.outputs if "data" in output]
            print(f"\n{cell.source}\n\n{shown[-1]}")
    page = ROOT / "build" / "quickstart.html"
    page.parent.mkdir(exist_ok=True)
    page.write_text(nbconvert.HTMLExporter().from_notebook_node(notebook)[0], encoding="utf-8")
    print(f"\nHTML copy: {page}")
    if not any(line.split()[:2] == ["ok", "read_file"] for text in shown for line in text.splitlines()):
        sys.exit("The model answered without reading the file.")


if __name__ == "__main__":
    main()
