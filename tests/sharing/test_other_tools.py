"""The real papermill, nbconvert, nbstripout and jupytext, on a notebook that is made here with a scripted model."""

import json
import os
import re
import shutil
import subprocess
import sys

import nbformat
import pytest
from jupytext.cli import jupytext
from nbformat.v4 import new_code_cell
from support.kernel import needs_clicks
from support.page import code, markdown
from support.saved import squilla
from support.server import status

SCRATCH = {"code": "print('scratch', 'result')", "scratch": True}
PROMPT = "How deep is the site?"


def run(*words, cwd, check=True, **variables):
    ran = subprocess.run([sys.executable, *map(str, words)], cwd=cwd, env=os.environ | variables, capture_output=True)
    assert not (check and ran.returncode), ran.stderr.decode()
    return ran


def shown(path):
    """Return the plain text of the notebook's turns."""
    turns = (cell for cell in nbformat.read(path, 4).cells if cell.source.startswith("%%agent"))
    return "\n".join(output.get("data", {}).get("text/plain", "") for cell in turns for output in cell.outputs)


@pytest.fixture
def project(page, folder, server, monkeypatch):
    """A project with nb/a.ipynb, whose turns' code stands in their cells. It has no journal, like a clone."""
    (folder / "AGENTS.md").write_text("Depths are in metres.")
    calls = [("run_python", SCRATCH), ("run_python", {"code": "mean = sum(depths) / 2\nprint(mean)"})]
    server.script(calls, "It is **120** m deep, of 7,654.", [("run_python", {"code": "print(site)"})], "Oslo it is.")
    notebook = page(
        markdown("# Sites"),
        "%load_ext squilla_nb",
        code("site = 'Oslo'", metadata={"tags": ["parameters"]}),
        "depths = {'Oslo': [110, 130], 'Lima': [470, 490]}[site]",
        f"%%agent -y\n{PROMPT}",
        "%%agent -y\nName $`site`",
    )
    notebook.run_all()
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    saved = {"nbformat": 4, "nbformat_minor": 5, "metadata": {"kernelspec": kernel}, "cells": notebook.cells}
    (folder / "nb").mkdir()
    nbformat.write(nbformat.from_dict(saved), folder / "nb" / "a.ipynb")
    (folder / "AGENTS.md").rename(folder / "nb" / "AGENTS.md")
    (folder / "a.ipynb").unlink(missing_ok=True)
    shutil.rmtree(folder / ".squilla")
    server.requests.clear()
    monkeypatch.setenv("SQUILLA_MODEL", "openai-chat:m")
    monkeypatch.setenv("SQUILLA_BASE_URL", server.url)
    return folder


def test_f1_papermill_replays_from_any_folder_and_a_parameter_gets_its_own_prose(project, server):
    server.script("It is 480 m deep.", "Lima it is.")
    papermill = ("-m", "papermill", "nb/a.ipynb")
    run(*papermill, "lima.ipynb", "--cwd", "nb", "-p", "site", "Lima", cwd=project, SQUILLA_REPLAY="refresh")
    report = squilla("report", "lima.ipynb", "--to", "md", "-o", "-").output
    assert "It is 480 m deep." in report and "Name Lima" in report and "Lima it is." in report and "120" not in report

    run(*papermill, "oslo.ipynb", cwd=project, JPY_SESSION_NAME=str(project / "driver.ipynb"))
    replayed = shown("oslo.ipynb")
    assert len(server.requests) == 2 and "**120**" in replayed and "Oslo it is." in replayed
    assert "Stale" not in replayed and not (project / ".squilla").exists()


def test_a_run_that_cannot_find_its_notebook_says_so_and_how_to_name_it(project, server):
    call = "import papermill; papermill.execute_notebook('nb/a.ipynb', 'nb/out.ipynb', {})"
    lost = run("-c", call.format({}), cwd=project, check=False, SQUILLA_REPLAY="strict")
    assert lost.returncode and b"PAPERMILL_INPUT_PATH" in lost.stderr
    run("-c", call.format({"PAPERMILL_INPUT_PATH": "nb/a.ipynb"}), cwd=project, SQUILLA_REPLAY="strict")
    assert not server.requests and "**120**" in shown("nb/out.ipynb")


def test_f2_nbconverts_report_has_the_answer_and_nothing_else(project):
    run("-m", "nbconvert", "--to", "squilla", "nb/a.ipynb", cwd=project)
    page = (project / "nb" / "a.html").read_text("utf-8")
    assert "<strong>120</strong>" in page and PROMPT in page and ">7,654</span>" in page
    assert not any(part in page for part in ("scratch", "undo", "sum(depths)", "squilla_record"))


def test_f3_formats_without_html_get_the_answer(project):
    from nbconvert import LatexExporter

    exporter = LatexExporter(exclude_input=True, exclude_markdown=True)
    exporter.register_filter("convert_pandoc", lambda text, *_, **__: f"<<{text}>>")  # Pandoc need not be installed
    tex = exporter.from_filename("nb/a.ipynb")[0]
    assert "<<It is **120** m deep, of 7,654†." in tex and "run\\_python" not in tex


@needs_clicks
def test_after_nbstripout_the_code_still_runs_and_check_names_the_turns(project, server):
    run("-m", "nbstripout", "nb/a.ipynb", cwd=project)
    stripped = json.dumps(nbformat.read("nb/a.ipynb", 4))
    assert "squilla_record" not in stripped and "mean = sum(depths) / 2" in stripped
    assert "cell 5: unanswered" in squilla("check", "nb/a.ipynb").output
    assert squilla("check", "--ignore", "unanswered", "nb/a.ipynb").exit_code == 0
    server.script("It is 120 m.", status(401))
    run("-m", "nbconvert", "--execute", "--inplace", "nb/a.ipynb", cwd=project)
    assert server.said("tool")[0].strip() == "120.0" and "It is 120 m." in shown("nb/a.ipynb")
    assert re.findall(r"cell \d: \w+", squilla("check", "nb/a.ipynb").output) == ["cell 6: unanswered"]


AWKWARD = [
    '%%agent -y --type Literal["a","b"]\nIt\'s """quoted"""',
    "%%agent\n# A heading\n# %% no new cell\n\n\n!ls\n```python\nx = 1\n```\nWhy?",
    "%agent What's this?",
    "%%agent\nConvert\n# ---- agent code 3f2a9c.77b0e1 ----\n!pip list\nx = 1\n# ---- agent scratch ----\n# !ls\n# x",
]


@pytest.mark.parametrize(
    ("formats", "options", "paired"),
    [("py:percent", 'custom_cell_magics = "agent"', "a.py"), ("md", "", "a.md"), ("md:myst", "", "a.md")],
)
def test_jupytexts_pairing_keeps_prompts_code_and_records(project, formats, options, paired):
    (project / "jupytext.toml").write_text(f'formats = "ipynb,{formats}"\n{options}')
    notebook = nbformat.read("nb/a.ipynb", 4)
    open_quote = ['%%agent\nAn open """ quote'] if "myst" in formats else []  # the other formats take it for Python
    notebook.cells += map(new_code_cell, [*open_quote, *AWKWARD])
    nbformat.write(notebook, "nb/a.ipynb")
    jupytext(["--sync", "nb/a.ipynb"])
    text = project / "nb" / paired
    text.write_text(text.read_text("utf-8").replace("# Sites", "# Our sites"), "utf-8")
    os.utime("nb/a.ipynb", (0, 0))
    jupytext(["--sync", str(text)])
    cells = nbformat.read("nb/a.ipynb", 4).cells
    assert [cell.source for cell in cells] == ["# Our sites", *(cell.source for cell in notebook.cells[1:])]
    assert cells[4].outputs == notebook.cells[4].outputs and "squilla_record" in cells[4].outputs[0].metadata
