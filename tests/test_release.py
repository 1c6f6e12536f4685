"""What users wrote and stored with each release still works. The releases made the fixtures: never remake them."""

import inspect
import json
import os
import pathlib
import pickle
import shutil
import subprocess
import sys
import time

import nbformat
import pytest
from support import public_api

from squilla_nb import events

FIXTURES = pathlib.Path(__file__).parent / "fixtures"
FIRST, SECOND = RELEASES = [FIXTURES / "release_cab7672", FIXTURES / "release_f8aa4ff"]
STRICT = {"SQUILLA_REPLAY": "strict", "SQUILLA_APPROVE": "all"}
NOTEBOOKS = sorted(FIXTURES.glob("release_*/*/*.ipynb"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture
def api(release):
    return json.loads((release / "api.json").read_bytes())


def test_every_name_is_still_there_and_no_tool_needs_more_arguments(api):
    today = public_api.describe()
    for group, names in api["names"].items():
        assert set(names) <= set(today["names"][group]), group
    for name, required in api["required arguments"].items():
        assert set(today["required arguments"][name]) <= set(required), name


def test_each_function_takes_what_it_took_and_anything_new_is_optional(api):
    today = public_api.describe()["signatures"]
    for name, then in api["signatures"].items():
        now = today[name]
        by_position = [parameter for parameter in then if "POSITIONAL" in parameter["kind"]]
        assert now[: len(by_position)] == by_position, name
        assert all(parameter in now for parameter in then), name
        assert all(parameter["default"] is not None for parameter in now if parameter not in then), name


def test_the_magics_keep_their_flags_commands_and_settings(kernel, api):
    magics = api["magics"]
    help_text = kernel.value("get_ipython().find_line_magic('agent').getdoc()")
    commands, settings = kernel.run("%squilla help").printed, kernel.run("%config Squilla").printed
    assert [flag for flag in magics["flags"] if f"\n{flag} " not in inspect.cleandoc(help_text)] == []
    assert [name for name in magics["commands"] if f"%squilla {name}" not in commands] == []
    assert [name for name in magics["settings"] if f"Squilla.{name}=" not in settings] == []


def test_a_program_replays_its_journal(folder, release):
    shutil.copy(release / "journal.jsonl", folder)
    ran = subprocess.run(
        [sys.executable, FIRST / "program.py"], env=os.environ | STRICT, capture_output=True, text=True
    )
    assert (ran.stdout, ran.stderr) == ((release / "program.out").read_text(), "")


def test_pickled_values_load():
    turn, results, config, event = pickle.loads((FIRST / "values.pickle").read_bytes())
    assert (turn.text, turn.calls[0].status, list(results), config.max_retries) == ("Done.", "ok", [4, 4], 1)
    assert isinstance(event, events.TurnStarted)


def test_a_notebooks_pickled_turn_and_results_load_and_can_be_pickled_again():
    loaded = pickle.loads((SECOND / "values.pickle").read_bytes())
    for turn, results in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert (turn.text, turn.calls[0].result, len(turn.messages)) == ("There are 3 sites.", "3", 4)
        assert (list(results), results.errors) == ([True, False, False], {})
        assert results.to_frame().iloc[:, 0].tolist() == [True, False, False]


@pytest.mark.parametrize("name", ["cells", "many", "undo"])
def test_a_stripped_notebook_runs_from_its_journal_as_it_did(page, folder, name):
    shutil.copy(SECOND / "notebooks" / "sites.csv", folder)
    (folder / ".squilla").mkdir()
    shutil.copy(SECOND / "notebooks" / "journal.jsonl", folder / ".squilla")
    saved = nbformat.read(SECOND / "notebooks" / f"{name}.ipynb", as_version=4).cells
    printed = saved[-1].outputs[0].text
    ran = page(*saved[1:], name=f"{name}.ipynb").run_all(answers=["a"])
    assert ran[-1].printed == printed
    assert not any("Stale" in cell.text for cell in ran)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: f"{path.parents[1].name}-{path.stem}")
@pytest.mark.kernel
def test_a_notebook_passes_strict_nbval(folder, notebook):
    pytest.importorskip("statsmodels", reason="it needs the examples extra")
    if notebook.stem == "tour" and time.get_clock_info("monotonic").resolution > 0.001:
        pytest.skip("its own tools fill a dict after equal sleeps, which end in another order on a coarse clock")
    for path in [notebook, *notebook.parent.glob("*.txt"), *notebook.parent.glob("*.csv")]:
        shutil.copy(path, folder)
    command = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", notebook.name]
    settings = {"SQUILLA_REPLAY": "strict"} if SECOND in notebook.parents else STRICT  # its cells have -y
    ran = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout
