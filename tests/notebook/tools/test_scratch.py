"""Scratch code in a real kernel: where it runs, and what the user is asked."""

import itertools
import json

import pytest
from support.confinement import needs_confinement, scratch
from support.server import by_prompt

from squilla_nb.journal.compat import read_record
from squilla_nb.journal.store import Journal

_turns = itertools.count()
ROUTING = "__import__('importlib').import_module('squilla_nb.notebook.tools.scratch.routing')"


@pytest.fixture
def turn(kernel, server):
    """Runs one reply's calls. Returns the cell, with the calls' results."""

    def run(calls, answers="", flags=""):
        server.script(calls, "Done.")
        kernel.answers.extend(answers)
        requests = len(server.requests)
        cell = kernel.run(f"%agent {flags} Question {next(_turns)}", stdin=True)
        assert len(server.requests) == requests + 2 and not kernel.answers
        cell.results = server.said("tool")[-len(calls) :]
        return cell

    return run


def lasting(code):
    return "run_python", {"code": code}


def recorded_calls(folder):
    entries = Journal(folder / ".squilla" / "journal.jsonl").read()
    return [call for entry in entries for call in read_record(entry.data).every_call]


@needs_confinement
def test_it_needs_no_approval_changes_nothing_and_sees_only_the_calls_before_it(kernel, turn):
    kernel.run("rows = [1]")
    calls = [*scratch("rows.append(9); rows"), lasting("rows.append(2)"), *scratch("rows"), lasting("rows.append(3)")]
    cell = turn(calls, "yy")
    assert cell.results[0] == "[1, 9]\n[This was scratch code, so its changes to rows were not kept.]"
    assert cell.results[2] == "[1, 2]" and kernel.value("rows") == [1, 2, 3]
    assert cell.html.count("squilla-scratch") == 2 and "It seems to change rows." in cell.prompts[0]


# Each waits until the test has seen all of them running, so none can end unless they overlap.
WAITS = "print('waiting', 6 * {0})\nwhile not os.path.exists('go'): time.sleep(0.01)"


@needs_confinement
@pytest.mark.parametrize("by_sub_agents", [False, True])
def test_calls_overlap_and_print_as_they_go(by_sub_agents, kernel, server, folder):
    calls = scratch(WAITS.format(101), WAITS.format(102))
    spawns = [("sessions_spawn", {"task": "one"}), ("sessions_spawn", {"task": "two"}), ("sessions_wait", {})]
    scripts = {"parent": [spawns if by_sub_agents else calls], "one": [calls[:1]], "two": [calls[1:]]}
    server.otherwise = by_prompt(scripts)
    kernel.run("%config Squilla.heartbeat_interval = 0.02")
    kernel.show_widgets()
    cell = kernel.start("%agent parent", stdin=True)
    kernel.until(lambda: "waiting 606" in kernel.screen and "waiting 612" in kernel.screen)
    (folder / "go").touch()
    assert kernel.finish(cell).status == "ok" and not cell.prompts


@needs_confinement
@pytest.mark.parametrize("source", ["link", "file", "log"])
def test_the_last_plot_stays_on_every_front_end_and_after_a_restart(page, server, source):
    draw = "import matplotlib.pyplot as plt\nplt.plot({});"
    server.script(scratch(draw.format("[0]")), scratch(draw.format("data")), "Drawn.")
    notebook = page("data = [1, 3]", "%agent Plot it.", source=source)
    (plot,) = notebook.run_all()[1].shown("image/png")
    notebook.restart()
    replayed = notebook.run_all()[1]
    assert replayed.shown("image/png") == [plot] and "Stale" not in replayed.text and len(server.requests) == 3


@needs_confinement
def test_tables_stand_in_the_order_of_their_calls_whichever_ends_first(page, server):
    show = "from IPython.display import HTML; time.sleep({}); HTML('<p>table {}</p>')"
    server.script(scratch(show.format(0.3, 1), show.format(0, 2)), "Done.")
    notebook = page("%agent Show them.")
    for _ in ("asked", "replayed"):
        assert notebook.run(0).shown("text/html")[1:] == ["<p>table 1</p>", "<p>table 2</p>"]


@needs_confinement
def test_an_interrupt_ends_it_inside_c_code(kernel, server):
    server.script(scratch("print('began', 6 * 101); sum(range(10**15))"))
    kernel.run("%config Squilla.heartbeat_interval = 0.02")
    kernel.show_widgets()
    cell = kernel.start("%agent go", stdin=True)
    kernel.until(lambda: "began 606" in kernel.screen)
    kernel.interrupt()
    assert "1 cancelled" in kernel.finish(cell).html and kernel.value("6 * 7") == 42


@needs_confinement
def test_magics_that_look_and_await_work_as_in_a_cell(kernel, turn):
    kernel.run("def double(n): 'Twice n.'")
    cell = turn(scratch("%time 6 * 7", "double?", "%who function", "await asyncio.sleep(0.001, 42)", "1 / 0"))
    expected = ["Wall time", "Twice n.", "double", "42", "<cell>, line 1"]
    assert [words in result for words, result in zip(expected, cell.results, strict=True)] == [True] * 5


LIBRARIES = """import duckdb, matplotlib.pyplot as plt, numpy as np, pandas as pd, polars as pl, pyarrow as pa, sqlite3
from sklearn.cluster import KMeans
from statsmodels.regression.linear_model import OLS
df = pd.DataFrame({"a": np.arange(3000.0), "b": np.arange(3000) % 2})
df.to_parquet("d.parquet")
duck, lite = duckdb.connect("d.duckdb"), sqlite3.connect("d.db")
duck.sql("create table t as select * from df")
lite.execute("pragma journal_mode = wal"); df.to_sql("t", lite)"""
USES = {
    "int(df.groupby('b').a.count().sum())": "3000",
    "int((np.eye(400) @ np.linalg.inv(np.eye(400))).sum())": "400",
    "pa.Table.from_pandas(pd.read_parquet('d.parquet')).group_by('b').aggregate([]).num_rows": "2",
    "duck.sql('select count(*) from t').fetchall()": "[(3000,)]",
    "lite.execute('select count(*) from t').fetchone()": "(3000,)",
    "len(set(KMeans(2, n_init=1).fit(df).labels_))": "2",
    "round(float(OLS(df.a * 2, df.a).fit().params.iloc[0]))": "2",
    "plt.plot(df.a);": "[Shown to the user: <Figure size 640x480 with 1 Axes>]",
}


@needs_confinement
def test_it_works_after_the_kernel_has_used_the_usual_libraries_and_polars_asks(kernel, turn, server):
    kernel.run("\n".join([LIBRARIES, *USES, "table = pl.from_pandas(df).sort('a')"]))
    assert turn(scratch(*USES)).results == list(USES.values())
    assert "data:image/png" in json.dumps(server.requests[-1])

    for column, starts in (("a", 1), ("b", 0)):  # the second is not even tried
        kernel.run("seen = []\n%config Squilla.hooks = [lambda event, seen=seen: seen.append(type(event).__name__)]")
        cell = turn(scratch(f"table.sort('{column}', descending=True).height"), "y")
        assert "uses polars" in cell.prompts[0] and cell.results == ["3000"]
        assert kernel.value("seen[:seen.index('ToolRerouted')].count('ToolStarted')") == starts
    cell = turn(scratch("duck.sql('delete from t')"), "n")
    assert "as ordinary code" in cell.prompts[0] and kernel.value("duck.sql('from t').shape") == (3000, 2)
    kernel.run("duck.close(); lite.close()")


@needs_confinement
def test_what_it_read_is_in_its_effect_and_makes_the_answer_stale(page, server, folder):
    (folder / "2020.csv").write_text("1")
    server.script(scratch("open(f'{2000 + year}.csv').read()"), "It is one.")
    notebook = page("year = 20", "pass", "%agent What is it?")
    notebook.run_all()
    [call] = recorded_calls(folder)
    assert (call.effect.read, call.effect.files_read, call.approved) == (("year",), ("2020.csv",), False)
    assert "squilla-stale" not in notebook.run_all()[2].html
    (folder / "2020.csv").write_text("2")
    assert "squilla-stale" in notebook.run_all()[2].html and len(server.requests) == 2


@needs_confinement
def test_a_value_is_measured_as_it_was_read_though_a_later_call_changes_it(page, server):
    server.script([*scratch("len(rows)"), lasting("globals()['ro' + 'ws'].clear()")], "Some.")
    notebook = page("rows = list(range(200_000))", "pass", "%agent -y How many?", source="log")
    notebook.run_all()
    assert "squilla-stale" not in notebook.run_all()[2].html
    notebook.run(0, "rows = list(range(1, 200_001))")
    assert "`rows` has changed" in notebook.run(2).text


@needs_confinement
def test_secrets_are_not_in_the_copy(kernel, turn):
    kernel.run("api_key = 'k3Jx9' * 5\nlogin = {'user': 'ann', 'password': 'q7!Zp2' * 2}\nplain = 1")
    kernel.run("os.environ['TEST_API_KEY'] = 'Zt81Qw' * 4")
    code = "[name in globals() for name in 'api_ key,log in,pla in'.replace(' ', '').split(',')]"
    cell = turn(scratch(code, "[name for name in os.environ if name.startswith('TEST_API')]", "len(In)"))
    kernel.run("del os.environ['TEST_API_KEY']")
    assert cell.results == ["[False, False, True]", "[]", "0"]


PEOPLE = "import pandas as pd; df = pd.DataFrame({'email': ['ann@example.org', 'bo@example.org']})"
SERVER = "db = type('Connection', (), {'__module__': 'psycopg', 'rows': 2})()"
OUTSIDE = "import glob; mark('../a.txt'); mark('../b.txt')"
QUESTIONS = {
    "a key file": ("open('.env', 'w').write('AB')", "len(open('.env').read())", "as it reads .env"),
    "outside": ("open('../out', 'w').write('AB')", "len(open('../out').read())", "as it reads /"),
    "a listing outside": (OUTSIDE, "len(glob.glob('..' + os.sep + '?.txt'))", "as it reads /"),
    "a pattern in a query": (OUTSIDE, "len(\"from '../*.txt'\") - 13", "as it reads ../*.txt"),
    "a secret": ("api_key = 'k3Jx9' * 5", "api_key.count('k') - 3", "names the secret api_key"),
    "a server": (SERVER, "db.rows", "uses a database server, through db"),
    "a program": ("pass", "!echo 2", "starts a program"),
    "the network": ("import socket", "socket.socket().close() or 2", "uses the network"),
    "people": (PEOPLE, "len(df)", "It runs confined, but it reads df"),
    "turned off": ("%config Squilla.confine = False", "2", "Squilla.confine is off"),
}


@needs_confinement
@pytest.mark.parametrize(("setup", "code", "why"), QUESTIONS.values(), ids=QUESTIONS)
def test_one_question_says_why_and_the_code_is_taken_back(setup, code, why, kernel, turn):
    kernel.run(f"{setup}\nrows = [1]")
    cell = turn(scratch(f"rows.append(2)\n{code}"), "y")
    assert why in cell.prompts[0] and cell.results[0].split()[0] == "2" and kernel.value("rows") == [1]
    assert turn(scratch(code), "n").results == ["The user denied this call."]


def test_a_system_that_cannot_confine_asks_and_says_so(kernel, turn, server):
    kernel.run(f"_was = {ROUTING}.why_unavailable; {ROUTING}.why_unavailable = lambda: 'this is a test'\nx = 1")
    try:
        cell = turn(scratch("x = 2; x"), "y")
        assert "no approval" not in server.said("system")[0]
        assert "» Scratch code is not confined, as this is a test" in kernel.run("%squilla status").printed
        turn([("list_dir", {})], flags="--plan")
        assert "run_python" not in json.dumps(server.requests[-1]["tools"])
    finally:
        kernel.run(f"{ROUTING}.why_unavailable = _was")
    assert "can't run confined, as this is a test" in cell.prompts[0] and (cell.results, kernel.value("x")) == (
        ["2"],
        1,
    )


@needs_confinement
def test_an_engine_on_a_sqlite_file_is_read_unasked(kernel, turn):
    kernel.run("import sqlalchemy; engine = sqlalchemy.create_engine('sqlite:///d.db'); engine.connect().close()")
    assert turn(scratch("engine.connect().exec_driver_sql('select 6 * 7').scalar()")).results == ["42"]
    kernel.run("engine.dispose()")


@needs_confinement
def test_below_samples_it_asks_and_is_still_confined(kernel, turn):
    kernel.run("%squilla privacy schema")
    cell = turn(scratch("os.getppid()"), "yy")
    assert "privacy level" in cell.prompts[0] and cell.results == [str(kernel.value("os.getpid()"))]


def test_approve_none_denies_it(kernel, turn):
    kernel.run("%squilla approve none")
    assert turn(scratch("1")).results[0].startswith("Denied")


@needs_confinement
def test_unattended_it_runs_confined_or_not_at_all(kernel, server, folder):
    server.script(scratch("6 * 7", "mark('a')"), "Done.")
    kernel.run("%agent go")
    looked, wrote = server.said("tool")
    assert looked == "42" and wrote.startswith("Denied") and "changes a" in wrote and not (folder / "a").exists()


def test_code_that_writes_a_file_is_offered_as_ordinary_code_and_recorded_as_that(kernel, turn, folder):
    cell = turn(scratch("n = open('a.txt', 'w').write('abc')"), "y")
    assert "as ordinary code" in cell.prompts[0] and "ran as ordinary code" in cell.results[0]
    [call] = recorded_calls(folder)
    assert "scratch" not in call.arguments and (call.replay, call.approved, kernel.value("n")) == ("run", True, 3)
    kernel.run("%squilla undo")
    assert not (folder / "a.txt").exists() and kernel.value("'n' in globals()") is False


@pytest.mark.parametrize("confines", [pytest.param(True, marks=needs_confinement), False])
def test_a_value_over_the_limit_for_undo_is_not_changed_for_good(confines, kernel, turn):
    kernel.run(f"%config Squilla.undo_limit_mb = 0\n%config Squilla.confine = {confines}\nbig = bytearray(10**6)")
    assert turn(scratch("memoryview(big)[0] = 7; big[0]"), flags="-y").results[0].startswith("7")
    assert kernel.value("big[0]") == 0


def test_a_value_that_cannot_be_copied_is_changed_only_if_somebody_agrees(kernel, turn):
    kernel.run("%config Squilla.confine = False\nrows = (n for n in range(9))")
    assert turn(scratch("next(rows)"), flags="-y").results[0].startswith("Not run.")
    cell = turn(scratch("next(rows)"), "y")
    assert "No copy of rows can be kept" in cell.prompts[0] and kernel.value("next(rows)") == 1


@needs_confinement
def test_a_plan_measures_and_never_falls_back(kernel, turn, folder):
    kernel.run("x = 1\n%squilla approve all")
    results = turn([lasting("x += 1; x"), *scratch("mark('a')", "!touch a")], flags="--plan").results
    assert results[0].startswith("2\n[This was scratch") and all("can only look" in text for text in results[1:])
    assert kernel.value("x") == 1 and not (folder / "a").exists()


@needs_confinement
def test_a_file_beyond_the_quick_search_is_read_unasked(turn, folder):
    for name in (".env", *range(1_100)):
        (folder / str(name)).write_text("x")
    assert turn(scratch("print('once'); open(str(500 + 500)).read()")).results == ["once\n'x'"]


@needs_confinement
def test_the_users_own_modules_can_be_imported_but_not_the_files_beside_them(kernel, turn, folder):
    for name in ("helper_of_test.py", "notes.txt"):
        (folder.parent / name).write_text("answer = 42")
    kernel.run(f"import sys; sys.path.append({str(folder.parent)!r})")
    cell = turn(scratch("import helper_of_test; helper_of_test.answer", "open('../notes.txt').read()"), "n")
    kernel.run("sys.path.pop()")
    assert cell.results == ["42", "The user denied this call."]


@needs_confinement
def test_a_background_turn_waits_for_the_users_cell_and_sees_its_result(kernel, server):
    server.script(scratch("x"), "Done.")
    kernel.run("x = 'before'\n%agent --bg --out job go\ntime.sleep(0.3); x = 'after'")
    kernel.run("job.result()")
    assert server.said("tool") == ["'after'"]


def test_a_model_that_keeps_repeating_one_look_is_warned_and_then_stopped(kernel, server):
    server.otherwise = [("run_python", {"code": "6 * 7", "scratch": True})]
    cell = kernel.run("%agent -y go")
    assert len(server.requests) == 5 and "the same result in 5 rounds" in cell.text
