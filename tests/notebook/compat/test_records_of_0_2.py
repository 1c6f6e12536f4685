"""Version 0.2.0 masked other things, gave examples of every column and stated wrong sizes. Its records still hold.

That release made records_of_0_2.jsonl from these cells, with a scripted model. Never remake it.
"""

import json
import pathlib
import shutil

import pytest
from support.documents import rewrite, write_workbook
from support.page import code

DATA = """
import numpy as np, pandas as pd
people = pd.DataFrame({"full_name": ["Ann Quimby", "Bo Quist"], "phone": [4722334455, 4799887766]})
long = pd.DataFrame({"time": np.where(np.arange(250_000) % 10, 1.0, np.nan), "cost": "12"})
credentials, book = ["Registered Nurse", "Midwife"], pd.ExcelFile("a.xlsx")
dsn = "UID=ann;PWD=sunshine;"
"""
CELLS = [
    DATA,
    "%agent -y Look at the data, with password=Winter2024#lab.",
    "%agent --each [1] --out labels Label $`item` for $`dsn`",
]
REPLIES = [
    [
        *(("inspect_variable", {"name": name}) for name in ("people", "people.phone", "long", "credentials", "book")),
        ("run_python", {"code": "print(dsn, credentials)"}),
        ("grep_search", {"pattern": "password", "glob": "*.yaml"}),
    ],
    "About 20,000 times are missing. Try `connect(password='example1')`.",
    "one",
]


def opened(page, folder, data=DATA):
    write_workbook(folder / "a.xlsx", May=[["n"], [1], [2]])
    rewrite(folder / "a.xlsx", "xl/worksheets/sheet1.xml", lambda xml: xml.replace(b"A1:A3", b"A1:A1"))
    (folder / "config.yaml").write_text("password: moonlight\n")
    return page(*(code(source, id=f"cell{number}") for number, source in enumerate([data, *CELLS[1:]])))


@pytest.fixture
def journal(folder):
    (folder / ".squilla").mkdir()
    shutil.copy(pathlib.Path(__file__).with_name("records_of_0_2.jsonl"), folder / ".squilla" / "journal.jsonl")


def test_they_replay_strictly_and_what_they_sent_then_is_not_sent_again(journal, page, server, folder):
    nb = opened(page, folder)
    nb.kernel.run("%config Squilla.replay = 'strict'")
    shown = "".join(cell.text for cell in nb.run_all(answers=["a"]))
    assert shown.count("Replayed") == 2 and "Stale" not in shown and "Since this answer" not in shown
    assert "password='example1'" in shown and not server.requests
    nb.add("%config Squilla.replay = 'auto'\n%agent And now?")
    assert "sunshine" not in json.dumps(server.requests) and "moonlight" not in json.dumps(server.requests)
    assert "'full_name'" in server.said("tool")[0] and "Quimby" not in "".join(server.said("tool"))


def test_a_change_in_a_column_that_is_now_withheld_is_still_seen(journal, page, folder):
    nb = opened(page, folder, DATA.replace("Quist", "Quill"))
    assert "inspect_variable(people) gave another result" in nb.run_all(answers=["a"])[1].text
