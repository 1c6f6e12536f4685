"""A scripted outside agent as a notebook's model."""

import os
import re
import subprocess
import sys

import nbclient
import nbformat
import psutil
import pytest
from support import is_running, wait_until

SHELL = {"kind": "execute", "title": "make data", "rawInput": {"command": "make data"}}


def choose(outside):
    return f"%squilla model '{outside.spec}'"


def python(code):
    return ["call", "run_python", {"code": code}]


def test_it_works_on_live_objects_with_one_approval_cell_tools_and_undo(page, outside):
    notebook = page(choose(outside), "rate = 2")
    notebook.run_all()
    outside.script([python("rate *= 5"), ["call", "add_cell", {"source": "print(rate)"}], "It is 10."])
    cell = notebook.add("%%agent\nRaise the rate.", answers=["y"])
    assert (len(cell.prompts), notebook.kernel.value("rate"), notebook.sources[-1]) == (1, 10, "print(rate)")
    assert "rate: int" in outside.prompts[0] and "live Jupyter notebook" in outside.prompts[0]
    assert re.search("» .* outside undo", cell.text)
    offered = {item["name"] for item in outside.got("tools")[0]}
    assert "edit_cell" in offered and "sessions_spawn" not in offered
    notebook.add("%squilla undo")
    assert notebook.kernel.value("rate") == 2


def test_it_starts_afresh_only_when_the_turns_above_are_not_its_history(page, outside):
    outside.script(["Apples."], ["Pears."], ["Plums."], ["Figs."], ["Dates."])
    notebook = page(choose(outside), "%agent First?", "size = 1", "%agent Second?", "%agent Third?")
    notebook.run_all()
    assert len(outside.got("session/new")) == 1 and "First?" not in outside.prompts[1]
    notebook.delete(3)
    notebook.add("%agent Fourth?")
    assert [word in outside.prompts[3] for word in ("Apples.", "Pears.", "Plums.")] == [True, False, True]
    assert (len(outside.got("started")), len(outside.got("session/new"))) == (1, 2)
    notebook.restart()
    notebook.run(0)
    notebook.add("%agent Fifth?")
    assert "Figs." in outside.prompts[4] and len(outside.got("started")) == 2


def test_its_plots_and_the_prompts_images_reach_it(kernel, outside):
    draw = "from IPython.display import display; from PIL import Image; display(Image.new('RGB', (40, 40)))"
    outside.script([python(draw), "Black."])
    kernel.run(choose(outside))
    kernel.run("%agent -y Draw.")
    kernel.run("from PIL import Image\nphoto = Image.new('RGB', (50, 50))")
    kernel.run("%agent What is in $`photo`?")
    assert [block["type"] for block in outside.got("result")[0]["content"]] == ["text", "image"]
    assert [block["type"] for block in outside.got("session/prompt")[1]["prompt"]] == ["text", "image"]


def test_what_it_cannot_keep_is_refused_before_it_starts(kernel, outside):
    kernel.run(choose(outside))
    refusals = {
        "--plan": "--plan can't",
        "--each [1] $`item`": "A map needs",
        "--tools sessions_spawn": "our sub-agents",
    }
    for flags, words in refusals.items():
        assert words in kernel.attempt(f"%agent {flags} Go.").error
    assert "whole command in quotes" in kernel.attempt("%squilla model acp:goose acp").error
    kernel.run("%squilla privacy schema")
    assert "privacy level can't be kept" in kernel.attempt("%agent Go.").error and not outside.got("started")


def test_a_background_turn_gets_a_program_of_its_own_and_only_one_is_kept(kernel, outside):
    outside.script([["mark", "began"], ["until", "go"], "Slow."], ["Quick."])
    kernel.run(choose(outside))
    kernel.run("%agent --bg --out slow Take your time.")
    kernel.until(lambda: outside.has("began"))
    assert "Quick." in kernel.run("%agent Meanwhile?").text
    outside.mark("go")
    assert "Slow." in kernel.run("%squilla wait").printed
    wait_until(lambda: list(map(is_running, outside.got("started"))) == [True, False])


def test_an_interrupt_stops_kernel_code_and_the_agent_ends_with_the_kernel(new_kernel, outside):
    kernel = new_kernel()
    kernel.run(choose(outside))
    assert kernel.value("{'acp', 'mcp', 'uvicorn'} & set(__import__('sys').modules) or None") is None
    outside.script([python("mark('began'); time.sleep(600)"), ["wait"]])
    cell = kernel.start("%agent -y Wait.", stdin=True)
    kernel.until_file("began")
    kernel.interrupt()
    assert kernel.finish(cell).reply["ename"] == "TurnInterrupted" and not cell.printed
    assert "done" in kernel.run("%agent Go on.").text
    (pid,) = outside.got("started")
    psutil.Process(kernel.pid).kill()
    wait_until(lambda: not is_running(pid))


@pytest.mark.kernel
def test_strict_nbval_passes_where_the_agent_is_not_installed(outside, folder, tmp_path, monkeypatch):
    arguments = outside.spec.removeprefix("acp:")
    (programs := tmp_path / "programs").mkdir()
    program = programs / ("my-agent.cmd" if sys.platform == "win32" else "my-agent")
    program.write_text(f"@{arguments}" if sys.platform == "win32" else f"#!/bin/sh\nexec {arguments}")
    program.chmod(0o755)
    plan = ["update", "plan", {"entries": [{"content": "Sum", "status": "pending"}]}]
    outside.script([plan, "First.", ["own", SHELL, "made"], python("total = sum(sizes)\ntotal"), "It is 60."], ["60"])
    cells = ["%load_ext squilla_nb\n%squilla model acp:my-agent", "sizes = [10, 20, 30]", "%agent -y Add them."]
    cells += ["%agent --out again --type int Again?", "total, again"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(programs), prepend=os.pathsep)
        nbclient.execute(notebook, cwd=str(folder))
    assert notebook.cells[-1].outputs[0].data["text/plain"] == "(60, 60)"
    (elsewhere := tmp_path / "elsewhere").mkdir()
    nbformat.write(notebook, elsewhere / "a.ipynb")
    token = outside.got("session/new")[0]["mcpServers"][0]["headers"][0]["value"].split()[1]
    assert token not in nbformat.writes(notebook)
    monkeypatch.setenv("SQUILLA_REPLAY", "strict")
    argv = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", "a.ipynb"]
    report = subprocess.run(argv, capture_output=True, text=True, cwd=elsewhere).stdout
    assert "5 passed" in report and len(outside.got("started")) == 1, report
