"""What users wrote and stored with release cab7672 still works. That release made the fixtures: never remake them."""

import inspect
import json
import os
import pathlib
import pickle
import shutil
import subprocess
import sys
import time

import pytest
from support import public_api

from squilla_nb import events

RELEASE = pathlib.Path(__file__).parent / "fixtures" / "release_cab7672"
API = json.loads((RELEASE / "api.json").read_bytes())
STRICT = {"SQUILLA_REPLAY": "strict", "SQUILLA_APPROVE": "all"}
NOTEBOOKS = sorted(RELEASE.glob("*/*.ipynb"))


def test_every_name_is_still_there_and_no_tool_needs_more_arguments():
    today = public_api.describe()
    for group, names in API["names"].items():
        assert set(names) <= set(today["names"][group]), group
    for name, required in API["required arguments"].items():
        assert set(today["required arguments"][name]) <= set(required), name


@pytest.mark.parametrize("name", API["signatures"])
def test_a_function_takes_what_it_took_and_anything_new_is_optional(name):
    then, now = API["signatures"][name], public_api.describe()["signatures"][name]
    by_position = [parameter for parameter in then if "POSITIONAL" in parameter["kind"]]
    assert now[: len(by_position)] == by_position
    assert all(parameter in now for parameter in then)
    assert all(parameter["default"] is not None for parameter in now if parameter not in then)


def test_the_magics_keep_their_flags_commands_and_settings(kernel):
    magics = API["magics"]
    help_text = kernel.value("get_ipython().find_line_magic('agent').__doc__")
    commands, settings = kernel.run("%squilla help").printed, kernel.run("%config Squilla").printed
    assert [flag for flag in magics["flags"] if f"\n{flag} " not in inspect.cleandoc(help_text)] == []
    assert [name for name in magics["commands"] if f"%squilla {name}" not in commands] == []
    assert [name for name in magics["settings"] if f"Squilla.{name}=" not in settings] == []


def test_a_program_replays_its_journal(folder):
    shutil.copy(RELEASE / "journal.jsonl", folder)
    ran = subprocess.run(
        [sys.executable, RELEASE / "program.py"], env=os.environ | STRICT, capture_output=True, text=True
    )
    assert (ran.stdout, ran.stderr) == ((RELEASE / "program.out").read_text(), "")


def test_pickled_values_load():
    turn, results, config, event = pickle.loads((RELEASE / "values.pickle").read_bytes())
    assert (turn.text, turn.calls[0].status, list(results), config.max_retries) == ("Done.", "ok", [4, 4], 1)
    assert isinstance(event, events.TurnStarted)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=[path.stem for path in NOTEBOOKS])
def test_a_notebook_passes_strict_nbval(folder, notebook):
    pytest.importorskip("statsmodels", reason="it needs the examples extra")
    if notebook.stem == "tour" and time.get_clock_info("monotonic").resolution > 0.001:
        pytest.skip("its own tools fill a dict after equal sleeps, which end in another order on a coarse clock")
    for path in [notebook, *notebook.parent.glob("*.txt")]:
        shutil.copy(path, folder)
    command = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", notebook.name]
    ran = subprocess.run(command, env=os.environ | STRICT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout
