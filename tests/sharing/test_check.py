"""squilla check."""

import json
import subprocess
import sys

import pandas as pd
import pytest
import yaml
from nbformat.v4 import new_markdown_cell
from support import ROOT
from support.saved import PNG, answered, cell, error, frame, printed, save, shown, squilla, turn
from support.system import WINDOWS

from squilla_nb.notebook.flow.syntax import structure_digest
from squilla_nb.sharing.check import check
from squilla_nb.sharing.notebook_file import read_notebook

KEY = "sk-ant-" + "a1B2c3D4e5F6g7H8i9J0kLmN"
PEOPLE = pd.DataFrame({"patient_name": ["Ann Larsen", "Omar Haddad"], "age": [41, 57]})
NAMES = ["Ann Larsen", "Omar Haddad", "Maria Rossi"]
UNDONE = {"marks": [{"kind": "undone", "turns": ["t1"], "time": 1}]}


def with_code(kind, code, **options):
    output = answered("A", code=[{"code": "x = 1"}], **options)
    output["metadata"]["squilla_record"]["in_cell"] = {"digest": "bbbbbb"}
    return cell(f"%%agent\nA\n# ---- agent {kind} aaaaaa.bbbbbb ----\n{code}", output)


CASES = {
    "an answer": (turn("Sum it"), []),
    "flags and spacing": (cell("%agent -y --type list[int]  Sum\tit", answered("Sum it")), []),
    "stale": (turn("Sum it", head="Done · m\nStale: df has changed. To get a current answer, ask."), ["stale"]),
    "stale by its mark": (turn("Sum it", squilla_stale=True), ["stale"]),
    "reworded": (cell("%agent Don't Sum it", answered("Sum it")), ["stale"]),
    "its prompt deleted": (cell("x = 1", answered("Sum it")), []),
    "one of two prompts deleted": (cell("%agent A", answered("A"), answered("B")), ["stale"]),
    "failed": (turn("Sum it", "", error("ModelError", "No key."), head="Failed · m"), ["failed"]),
    "failed before it began": (cell("%agent --each Sum it", error("UsageError", "No Sum.")), ["failed"]),
    "interrupted": (turn("Sum it", head="Interrupted · m"), ["failed"]),
    "cut short": (turn("Sum it", head="Cut short · m"), ["failed"]),
    "unanswered": (cell("# a note\n%%time\n%%agent\nSum it"), ["unanswered"]),
    "the second unanswered": (cell("%agent A\n%agent B", answered("A")), ["unanswered"]),
    "still running": (cell("%agent --bg Go", shown({"text/plain": "Running in the background."})), ["unanswered"]),
    "in a loop": (cell("for x in 'ab':\n    %agent A", answered("A"), answered("A")), []),
    "in a function": (cell("def ask():\n    %agent A"), []),
    "in a string": (cell('help = """\n%agent A\n"""'), []),
    "captured": (cell("%%capture\n%%agent\nA"), []),
    "undone": (cell("%agent A", answered("A", squilla_stale=True), squilla=UNDONE), []),
    "unsourced": (turn("A", "It is 42.", head="Done · m\n  » Not found in any output: 42"), ["unsourced"]),
    "code in an output": (turn("A", code=[{"code": "x = 1"}]), ["code"]),
    "scratch code": (turn("A", code=[{"code": "x", "scratch": True}]), []),
    "code in its cell": (with_code("code", "x = 1"), []),
    "a comment added to it": (with_code("code", "x=1  # mine"), []),
    "edited code": (with_code("code", "x = 2"), ["stale"]),
    "deleted code": (with_code("code", ""), ["stale", "code"]),
    "undone in its cell": (with_code("undone", "# x = 1", squilla_stale=True), []),
    "a damaged divider": (with_code("code -", "x = 1"), ["failed"]),
    "a key in code": (cell(f"key = '{KEY}'"), ["secret"]),
    "a key in a prompt": (cell(f"%agent Use {KEY} now", answered("Use [masked:key] now")), ["secret"]),
    "a key in a failed prompt": (cell(f"%agent {KEY}", error("E", KEY)), ["failed", "secret"]),
    "a key in Markdown": (new_markdown_cell(f"<!-- {KEY} -->"), ["secret"]),
    "a key in a long log": (cell("go()", printed("step 1\n" * 9_000 + KEY + "\nstep 2" * 9_000)), ["secret"]),
    "a key in a record": (turn("A", code=[{"code": "x", "scratch": True}], result=KEY), ["secret"]),
    "a key in a link": (cell("x", shown({"text/html": f'<a href="https://a.org/?k={KEY}">a</a>'})), ["secret"]),
    "a key in metadata": (cell("x", note=KEY), ["secret"]),
    "a password in JSON": (cell("x", shown({"application/json": {"db": {"password": "Larsen-7"}}})), ["secret"]),
    "a password in an error": (cell("x", error("E", "postgresql://ann:Larsen-7@db/x")), ["secret"]),
    "a key of the environment": (cell("x", printed("got plainwordsnoform")), ["secret"]),
    "a mask": (cell("x", printed("password = '[masked:password]'")), []),
    "a key that is looked up": (cell("api_key = os.environ['API_KEY']"), []),
    "a picture": (cell("x", shown({"image/png": PNG + KEY})), []),
    "a frame of people": (cell("df", frame(PEOPLE)), ["people"]),
    "people as the index": (cell("df", frame(PEOPLE.set_index("patient_name"))), ["people"]),
    "a styled frame": (cell("df", shown({"text/html": PEOPLE.style.to_html()})), ["people"]),
    "a printed frame": (cell("df", printed(repr(PEOPLE))), ["people"]),
    "people in a record": (turn("A", code=[{"code": "x", "scratch": True}], result=PEOPLE.to_csv()), ["people"]),
    "people in a chart": (cell("x", shown({"application/vnd.plotly.v1+json": {"text": NAMES}})), ["people"]),
    "an address in a prompt": (cell("%agent Write to Larsen@example.org"), ["unanswered", "people"]),
    "allowed people": (cell("df", frame(PEOPLE), printed(KEY), tags=["squilla-allow-people"]), ["secret"]),
    "a frame of places": (cell("df", frame(pd.DataFrame({"site": ["Oslo", "Lima"], "depth": [1.5, 2]}))), []),
    "code about people": (cell("first_name, email = row\nlast_name, phone = other"), []),
}


@pytest.mark.parametrize(("saved", "kinds"), CASES.values(), ids=CASES)
def test_each_kind_is_found_in_its_cell_and_no_value_is_printed(folder, monkeypatch, saved, kinds):
    monkeypatch.setenv("LAB_PASSWORD", "plainwordsnoform")
    findings = check(read_notebook(folder / save(new_markdown_cell("# Title"), saved)))
    assert [(finding.cell, finding.kind) for finding in findings] == [(2, kind) for kind in kinds]
    ran = squilla("check", "a.ipynb")
    assert ran.exit_code == bool(set(kinds) - {"unsourced", "code"})
    assert ran.output.count("a.ipynb: cell 2: ") == len(kinds)
    assert not any(value in ran.output for value in (KEY[7:], "Larsen", "plainwords"))


def test_papermills_parameters_are_searched_too(folder):
    ran = squilla("check", save(papermill={"parameters": {"db_password": "Larsen-7"}}))
    assert ran.exit_code == 1 and "a.ipynb: metadata: secret" in ran.output


def test_a_kind_can_be_ignored_for_stripped_notebooks(folder):
    assert squilla("check", "--ignore", "unanswered", save(cell("%agent A"))).exit_code == 0


def with_record(record):
    return json.dumps({"cells": [turn("A", squilla_record=record)]})


@pytest.mark.parametrize("command", ["check", "report"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "not found" if WINDOWS else "No such file"),
        ("", "not JSON"),
        ("a,b\n1,2", "not JSON"),
        ("\udcff\udcfe\udc80", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ('{"cells": [\n<<<<<<< HEAD\n', "merge conflict"),
        ("[1]", "no list of cells"),
        ('{"nbformat": 3, "worksheets": []}', "format 3"),
        ('{"cells": [{"cell_type": "code", "source": "", "outputs": [1]}]}', "cell 1"),
        (with_record({"squilla_record": 99}), "newer squilla_nb"),
        (with_record({"squilla_record": 3, "id": "a"}), "record in cell 1 is damaged"),
        (with_record("text"), "record in cell 1 is damaged"),
    ],
    ids=range(12),
)
def test_bad_input_gives_one_line_with_the_file_and_the_cause(folder, command, content, cause):
    if content is not None:
        (folder / "bad.ipynb").write_bytes(content.encode("utf-8", "surrogateescape"))
    ran = squilla(command, "bad.ipynb")
    (line,) = ran.output.splitlines()
    assert ran.exit_code == 2 and "bad.ipynb" in line and cause in line
    assert not list(folder.glob("*report*"))


def test_a_bad_file_does_not_hide_the_others_findings(folder):
    ran = squilla("check", ".", save(cell("%agent A")))
    assert ran.exit_code == 2 and "is not a file" in ran.output and "cell 1: unanswered" in ran.output


def test_earlier_releases_notebooks_are_read():
    paths = sorted((ROOT / "tests" / "fixtures").glob("release_*/*/*.ipynb"))
    found = {
        (path.name, item.cell, item.kind) for path in paths for item in check(read_notebook(path)) if item.is_problem
    }
    stopped = {("stop.ipynb", 9, "failed"), ("stop.ipynb", 17, "failed"), ("label.ipynb", 10, "failed")}
    assert found == {*stopped, ("many.ipynb", 6, "secret")}


def test_the_hooks_command_runs_without_ipython_or_nbconvert():
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text(encoding="utf-8"))
    arguments = [*hook["entry"].split()[1:], ROOT / "notebooks" / "tutorial.ipynb"]
    command = [sys.executable, "-X", "importtime", "-m", "squilla_nb", *arguments]
    ran = subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "no problems" in ran.stdout and "click" in imported
    assert imported.isdisjoint({"IPython", "nbconvert", "nbformat", "httpx", "squilla_nb.notebook.session"})


def test_a_prompt_that_a_paired_script_would_break_is_noted(folder):
    def kinds(**settings):
        path = save(turn('An open """'), turn("A\n# %% b"), turn('"""Closed"""'), jupytext=settings)
        return [(finding.cell, finding.kind) for finding in check(read_notebook(folder / path))]

    assert kinds(formats="ipynb,py:percent") == [(1, "pairing"), (2, "pairing")]
    assert kinds(formats="ipynb,md") == kinds(formats="ipynb,py", custom_cell_magics="agent") == [(1, "pairing")]
    assert kinds(formats="ipynb,md:myst") == kinds() == []


@pytest.mark.parametrize(
    ("source", "count", "kinds"), [("x = 2", 3, ["stale"]), ("x=1  # so", 3, []), ("x = 2", 1, [])]
)
def test_an_answer_is_stale_once_the_cell_above_has_run_with_other_code(folder, source, count, kinds):
    above = {**cell(source), "id": "above", "execution_count": count}
    asked = {**turn("A"), "execution_count": 2}
    rests_on = {"kind": "code above", "name": "", "digest": structure_digest("x = 1"), "place": "above"}
    asked["outputs"][0]["metadata"]["squilla_record"]["dependencies"] = [rests_on]
    assert [finding.kind for finding in check(read_notebook(folder / save(above, asked)))] == kinds
