"""`approve auto`, the narrower "Always", and Squilla.approve = function."""

import os
import sqlite3
from pathlib import Path
from types import SimpleNamespace

import pytest

from squilla_nb.features.masking import Masker
from squilla_nb.notebook.effects.namespace import KernelNamespace
from squilla_nb.notebook.tools.forecast import Forecaster


@pytest.fixture
def forecast(folder):
    for name in ("old.csv", ".env"):
        Path(name).touch()
    namespace = {"os": os, "rows": [1], "big": bytearray(2 * 10**6), "api_key": "k3Jx9" * 5, "up": "../a.csv"}
    namespace |= {"db": sqlite3.connect(":memory:"), "server": type("Connection", (), {"__module__": "psycopg"})()}
    exec("def tidy():\n    rows.clear()", namespace)
    shell = SimpleNamespace(user_ns=namespace, user_global_ns=namespace, user_ns_hidden={})
    forecaster = Forecaster(shell, Masker(), lambda: 1)
    yield lambda code: forecaster.of_code(KernelNamespace(shell).facts(code), None, lambda: None)
    namespace["db"].close()


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("len(big)", ""),
        ("import numpy as np, urllib.parse; from os import path", ""),
        ("rows.append(2); total = sum(rows)", "It seems to change rows, and create total."),
        ("big = 0", "It seems to change big."),
        ("table.to_csv('new.csv'); table.to_csv('old.csv')", "It seems to write new.csv, and overwrite old.csv."),
        ("os.remove('old.csv')", "It seems to delete old.csv."),
        ("open('old.csv', 'a')", "It seems to add to old.csv."),
        ("table.to_dict('records'); pd.to_datetime('2020/01/02')", ""),
        ("db.execute('delete from t')", "It seems to change db, and write to a database."),
        ("server.query('select 1')", ""),
        ("%time total = 1", "It seems to create total."),
    ],
)
def test_what_undo_can_take_back_is_told_and_is_no_concern(code, words, forecast):
    found = forecast(code)
    assert " ".join(found.lines(is_scratch=False, is_auto=True)) == words
    assert not (found.concerns or found.irreversible)


@pytest.mark.parametrize(
    ("code", "concern"),
    [
        ("!rm old.csv", "start a program"),
        ("%pip install x", "start a program"),
        ("%%bash\nls", "start a program"),
        ("os.system(command)", "start a program"),
        ("from subprocess import run; run(words)", "start a program"),
        ("from os import system; system(line)", "start a program"),
        ("os.kill(1, 0)", "call os.kill"),
        ("%%script ruby\n1", "use the magic %script"),
        ("%squilla approve all", "use the magic %squilla"),
        ("import requests as r; r.get(address)", "use the network"),
        ("import urllib.request", "use the network"),
        ("table = read_csv('https://example.org/a.csv')", "use the network"),
        ("server.query('delete from t')", "write to a database that undo can't restore"),
        ("table.to_csv(up)", "outside the working folder"),
        ("shutil.rmtree('.')", "delete the working folder"),
        ("open('.git/config.txt', 'w')", "holds settings"),
        ("open('AGENTS.md', 'a')", "holds settings"),
        ("open('.env').read()", "read the key file .env"),
        ("connect(api_key)", "use the secret api_key"),
        ("big[0] = 1", "change big, which can't be copied"),
    ],
)
def test_anything_else_is_a_concern(code, concern, forecast):
    assert [concern in found for found in forecast(code).concerns] == [True]


def python(*codes):
    return [("run_python", {"code": code}) for code in codes]


@pytest.mark.parametrize("how", ["auto", "always"])
def test_only_what_undo_cannot_take_back_asks(how, kernel, server, folder):
    kernel.run("%squilla approve auto" if how == "auto" else "pass")
    server.script(python("x = 1", "open('a.txt', 'w').close()", "!rm a.txt", "x += 1"), "Done.")
    kernel.answers.extend("n" if how == "auto" else "an")
    question = kernel.run("%agent go", stdin=True).prompts[-1]
    assert "You are asked because it seems to start a program" in question and "always" not in question
    assert kernel.value("x") == 2 and (folder / "a.txt").exists() and not kernel.answers


def test_unattended_auto_covers_files_in_the_working_folder_and_no_command(kernel, server, folder):
    writes = [("write_file", {"path": path, "content": "a"}) for path in ("a", "../b", ".vscode/tasks.json")]
    server.script([*writes, ("exec_command", {"command": "ls"}), *python("x = 1")], "Done.")
    kernel.run("%squilla approve auto\n%agent go")
    assert [said.startswith("Denied") for said in server.said("tool")] == [False, True, True, True, False]
    assert "outside the working folder" in server.said("tool")[1]


def test_a_function_judges_each_call(kernel, server):
    kernel.run(
        "class Judge:\n    asked = None\n"
        "    def judge(self, call): self.asked = call; return 'x' in call.preview or 'Only x.'\n"
        "judge = Judge()\n%config Squilla.approve = judge.judge\n%config Squilla.confine = False"
    )
    server.script([*python("x = 1", "y = 1"), ("run_python", {"code": "x", "scratch": True})], "Done.")
    kernel.run("%agent go")
    assert server.said("tool")[1:] == ["The user denied this call: Only x.", "1"]
    assert "Squilla.confine is off" in kernel.value("judge.asked.reason")
    assert "the function judge" in kernel.run("%squilla approve").printed


def test_a_bad_setting_names_the_choices(kernel):
    cell = kernel.attempt("%config Squilla.approve = 'sometimes'")
    assert "ask, auto, all, none, or a function" in cell.printed + cell.error


@pytest.mark.parametrize("setting", ["'auto'", "lambda call: True"])
def test_a_notebook_cannot_approve_someone_elses_record(setting, page, server, kernel):
    server.script(python("x = 1"), "Done.")
    notebook = page(f"%config Squilla.approve = {setting}", "%agent go", source="log")
    notebook.run_all()
    secret = Path(kernel.value("os.environ['JUPYTER_DATA_DIR']"), "notebook_secret")
    secret.write_bytes(os.urandom(32).hex().encode())
    notebook.restart()
    assert len(notebook.run_all(answers=["n"], check=False)[1].prompts) == 1
    assert kernel.value("'x' in globals()") is False
