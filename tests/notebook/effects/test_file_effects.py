"""Undo and replay can be trusted with files and databases, in a real kernel. The model is scripted."""

import os
import signal
import sqlite3
import stat

import pytest
from support.server import Exchange, Loopback, hang
from support.system import not_on_windows

from squilla_nb.notebook.effects.copies import undo_folder

DIVIDE = "import pandas as pd\nm = pd.read_csv('m.csv'); m['g'] /= 1000; m.to_csv('m.csv', index=False)"
CONNECT = "import sqlite3\ndb = sqlite3.connect('d.db')"


def python(*sources):
    return [("run_python", {"code": source}) for source in sources]


def shell(command):
    return [("exec_command", {"command": command})]


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".ipynb")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths if ".squilla" not in path.parts}


def rows():
    with sqlite3.connect("d.db") as connection:
        found = [g for (g,) in connection.execute("select g from t")]
    connection.close()
    return found


@pytest.fixture
def grams(folder):
    (folder / "m.csv").write_text("g\n1000\n")
    return lambda: float((folder / "m.csv").read_text().split()[1])


@pytest.fixture
def database(folder):
    connection = sqlite3.connect("d.db")
    connection.executescript("pragma journal_mode=wal; create table t (g); insert into t values (1000.0), (2000.0);")
    connection.close()


@pytest.fixture
def asked(page, server):
    """Opens a notebook, runs its cells, and has the model make these calls."""

    def run(calls, *above, flags="-y"):
        server.script(calls, "Done.")
        notebook = page(*above, f"%agent {flags} go")
        notebook.save()
        notebook.first = notebook.run_all()[-1]
        return notebook

    return run


@pytest.mark.parametrize(
    ("above", "code"),
    [([], DIVIDE), ([DIVIDE.partition(";")[0]], "m['g'] /= 1000; m.to_csv('m.csv', index=False)")],
    ids=["the turn reads it", "a cell reads it"],
)
def test_a_file_is_not_divided_twice_after_a_restart(asked, kernel, grams, above, code):
    nb = asked(python(code), *above)
    assert "wrote m.csv" in nb.first.text and "all is as it left it" in nb.run(-1).text
    nb.restart()
    declined = nb.run_all(answers=["n"])[-1]
    assert "already changed m.csv" in declined.prompts[0] and grams() == 1
    nb.restart(), kernel.run("%squilla approve all"), [nb.run(index) for index in range(len(above))]
    unattended = kernel.attempt(nb.sources[-1], cell_id=nb.id(-1))
    assert "nobody is here to ask" in unattended.error and grams() == 1
    nb.run(-1, answers=["y"])
    assert grams() == 0.001


def test_a_file_that_a_later_turn_built_on_is_not_divided_twice_even_for_a_co_author(asked, server, grams, folder):
    nb = asked(python(DIVIDE))
    server.script(python("open('m.csv', 'a').write('7\\n');"))
    nb.add("%agent -y append"), nb.save()
    for log in (undo_folder() / "writes").iterdir():
        log.unlink()
    nb.restart()
    ran = nb.run_all(answers=["n"])
    assert ran[0].prompts and not ran[1].prompts and (folder / "m.csv").read_text().split() == ["g", "1.0", "7"]


@pytest.mark.parametrize("writes", ["1000", "5000"])
def test_a_file_that_a_cell_above_makes_afresh_is_divided_unasked(asked, grams, writes):
    nb = asked(python(DIVIDE), "open('m.csv', 'w').write('g\\n1000\\n');")
    nb.cells[0]["source"] = nb.sources[0].replace("1000", writes)
    nb.restart(), nb.run_all()
    assert grams() == int(writes) / 1000


UPDATES = {
    "a connection": ([CONNECT], "db.execute('update t set g = g / 1000'); db.commit()"),
    "its own": ([], f"{CONNECT}\nwith db: db.execute('UPDATE t SET g = g / 1000')"),
    "SQLAlchemy": (
        ["import sqlalchemy as sa\nengine = sa.create_engine('sqlite:///d.db')"],
        "with engine.begin() as c: c.execute(sa.text('update t set g = g / 1000'))",
    ),
}


@pytest.mark.parametrize(("above", "code"), UPDATES.values(), ids=UPDATES)
def test_an_update_is_not_applied_twice_and_is_undone_after_a_restart(asked, database, above, code):
    nb = asked(python(code), *above)
    assert "rote d.db" in nb.first.text
    for _ in range(2):
        assert "Stale" not in nb.run_all(answers=["n"])[-1].text and rows() == [1, 2]
        nb.restart()
    assert nb.add("%squilla undo").printed.startswith("Restored: d.db.") and rows() == [1000, 2000]


@pytest.mark.parametrize("connect", [CONNECT, CONNECT.replace("d.db", ":memory:")], ids=["a file", "in memory"])
@pytest.mark.parametrize("ending", ["", "; db.commit()"], ids=["uncommitted", "committed"])
def test_a_delete_is_undone_through_the_open_connection(asked, kernel, connect, ending):
    setup = "db.executescript('pragma journal_mode=wal; create table t (g); insert into t values (1), (2)');"
    nb = asked(python(f"db.execute('delete from t'){ending}"), f"{connect}\n{setup}")
    nb.add("%squilla undo")
    assert kernel.value("db.execute('select * from t').fetchall()") == [(1,), (2,)]


def test_an_ordinary_replay_asks_nothing(asked, server, database, folder):
    server.pages["/page"] = {"a": 1}
    code = python(
        "df = pd.read_sql('select * from t', db); df.to_csv('out.csv'); df.to_excel('out.xlsx')",
        "df.to_sql('copy', sqlite3.connect('other.db'), if_exists='replace'); df.to_parquet('out.parquet')",
        f"import httpx, subprocess; httpx.get('{server.address}/page'); subprocess.run(['true'])\n!echo hello",
    )
    nb = asked(code, f"import pandas as pd\n{CONNECT}")
    for restart in (False, True, True):
        restart and nb.restart()
        written = os.stat("out.csv").st_mtime_ns
        again = nb.run_all()[-1]
        assert (
            os.stat("out.csv").st_mtime_ns > written and "Stale" not in again.text and "not run again" not in again.text
        )


def test_an_old_approval_deletes_no_other_folder(asked, kernel, folder):
    for name in ("tmp", "results"):
        (folder / name).mkdir(), (folder / name / "a").write_text(name)
    nb = asked(python("import shutil; shutil.rmtree(folder)"), "folder = 'tmp'")
    assert "Deleted tmp/a" in nb.first.text
    nb.run(0, "folder = 'results'")
    assert "would overwrite or delete results/a" in nb.run(1, answers=["n"]).prompts[0]
    assert "nobody is here" in kernel.attempt(nb.sources[1], cell_id=nb.id(1)).error
    assert files(folder) == {"results/a": b"results"}
    nb.run(1, answers=["y"]), nb.add("%squilla undo")
    assert files(folder) == {"results/a": b"results", "tmp/a": b"tmp"}


def test_a_replay_is_aborted_at_a_file_that_nobody_foresaw_and_then_asks(asked, folder):
    (folder / "a.log").write_text("a")
    code = "import glob\nfor name in glob.glob('*.log'):\n    try: os.remove(name)\n    except Exception: pass"
    nb = asked(python(code))
    (folder / "a.log").write_text("a"), (folder / "mine.log").write_text("mine")
    assert "Stopped before it touched mine.log" in nb.run(0, check=False).error and (folder / "mine.log").exists()
    assert "mine.log" in nb.run(0, answers=["y"]).prompts[0] and not files(folder)


class Counter(Exchange):
    def do_POST(self):
        self.server.posts += 1
        self.respond(200, {})


REPEATS = {
    "a loop over files": (
        "import glob\nfor name in glob.glob('*.csv'):\n"
        "    text = open(name).read()\n    open(name, 'w').write(text + 'x')",
        "open('m.csv').read().count('x')",
    ),
    "a method": ("boxes[0].bump()", "count"),
    "a POST": ("reply = client.post(address)", "posts"),
    "a POST by urllib": ("urllib.request.urlopen(address, b'').close()", "posts"),
    "a program": ("import subprocess, sys; subprocess.run([sys.executable, 'add.py'])", "len(open('added').read())"),
}
ABOVE = """import httpx, urllib.request
client, count = httpx.Client(), 0
class Box:
    def bump(self):
        global count
        count += 1
boxes = [Box()]"""


@pytest.mark.parametrize(("code", "times"), REPEATS.values(), ids=REPEATS)
def test_a_second_run_repeats_nothing(asked, kernel, grams, folder, code, times):
    (folder / "add.py").write_text("open('added', 'a').write('x')")
    with Loopback(Counter) as site:
        site.posts = 0
        nb = asked(python(code), f"{ABOVE}\naddress = '{site.address}'")
        assert "not run again" in nb.run(1).text
        nb.restart(), nb.run_all(answers=["n"])
        assert (site.posts if times == "posts" else kernel.value(times)) == 1
        if times == "posts":
            nb.edit(1, " -y", " -y --rerun"), nb.run(1)
            assert site.posts == 2 and "Undo can't take back a POST to 127.0.0.1" in nb.add("%squilla undo").printed


def test_a_file_that_the_user_filled_in_is_not_overwritten_unasked(asked, kernel, folder):
    nb = asked(python("pathlib.Path('labels.csv').write_text('id,label')"))
    (folder / "labels.csv").write_text("id,label\n1,mine")
    assert "has changed since this notebook wrote it" in nb.run(0, answers=[""]).prompts[0]
    assert "mine" in (folder / "labels.csv").read_text()
    nb.restart(), kernel.run("%squilla approve all")
    assert "ran again, though it would overwrite labels.csv" in kernel.run(nb.sources[0], cell_id=nb.id(0)).text
    kernel.run("%squilla undo")
    assert "mine" in (folder / "labels.csv").read_text()


UNDONE = {
    "a deletion": python("os.remove('m.csv')"),
    "a name imported earlier": python("remove('m' + chr(46) + 'csv')"),
    "a loop": python("for path in pathlib.Path().rglob('*.txt'): path.write_text('new')"),
    "threads": python("with ThreadPoolExecutor() as pool: pool.map(os.remove, ['sub/a.txt', 'big.bin'][::-1])"),
    "a large file": python("open('big.bin', 'w').close()"),
    "a new file": python("open('new', 'w').close()", "open('new', 'a').write('x')"),
    "a moved folder": python("os.rename('sub', 'other')"),
    "a C library": python("for name in ['p']: pd.DataFrame({'a': [1]}).to_parquet(f'{name}.parquet')"),
    "scratch work": [("run_python", {"code": "os.remove('m.csv')", "scratch": True})],
    "a shell line": python("!echo x > m.csv"),
    "a command": shell("echo x >> m.csv"),
}
if os.name != "nt":
    UNDONE |= {
        "rm": shell("rm -r sub *.csv"),
        "sed": shell("cd sub && sed -i s/a/b/ a.txt"),
        "mv": shell("mv m.csv sub"),
    }


@pytest.mark.parametrize("calls", UNDONE.values(), ids=UNDONE)
def test_undo_restores_files_also_after_a_restart(asked, server, grams, folder, calls):
    (folder / "sub").mkdir(), (folder / "sub" / "a.txt").write_text("a"), (folder / "p.parquet").write_text("old")
    (folder / "big.bin").write_bytes(b"7" * 25_000_001)
    before = files(folder)
    above = "import pandas as pd\nfrom os import remove\nfrom concurrent.futures import ThreadPoolExecutor"
    nb = asked(calls, above)
    assert files(folder) != before and "doesn't cover" not in nb.first.text
    nb.restart(), nb.add("%squilla undo")
    assert files(folder) == before


def test_a_list_of_many_dicts_is_restored(asked, kernel):
    nb = asked(python("for row in rows: row['n'] = 0"), "rows = [{'n': n} for n in range(300_000)]")
    nb.add("%squilla undo")
    assert kernel.value("rows[-1]") == {"n": 299_999}


def test_undo_after_a_turn_that_only_ran_a_program_leaves_the_turn_before(asked, server, kernel):
    nb = asked(python("n = 1"))
    server.script(shell("python -c pass"))
    nb.add("%agent -y run it")
    assert "Undo can't take back the program python" in nb.add("%squilla undo").printed and kernel.value("n") == 1


def test_out_is_named_and_restored_however_often_it_ran(asked, kernel):
    nb = asked(python("1"), "results = [1, 2]", flags="-y --out results")
    assert "Rebound results" in nb.first.text
    nb.run(1), nb.add("%squilla undo")
    assert kernel.value("results") == [1, 2]


def test_with_no_room_for_a_copy_the_user_is_asked_first(page, server, kernel, grams, folder):
    nb = page("%config Squilla.undo_disk_mb = 0", "%agent -y go")
    server.script(python("os.remove('m.csv')"), "No.", python(*["os.remove(chr(109) + '.csv')"] * 2), "Yes.")
    assert "no room to save a copy of m.csv" in nb.run_all(answers=["n"])[1].prompts[0] and grams() == 1000
    agreed = nb.run(1, "%agent -y go on", answers=["y"])
    assert "Stopped before it touched m.csv" in server.said("tool")[0] and not files(folder)
    assert "Undo doesn't cover m.csv (there was no room for a copy)" in agreed.text


def test_the_oldest_copies_go_first(page, server, folder):
    for name in "abc":
        (folder / name).write_bytes(bytes(900_001))
        server.script(python(f"os.remove('{name}')"), "Gone.")
    nb = page("%config Squilla.undo_disk_mb = 2", *(f"%agent -y remove {name}" for name in "abc"), "%squilla undo 3")
    assert "Restored: c, b.\nCould not restore: a (its copy has made room" in nb.run_all()[-1].printed
    assert str(undo_folder()) in nb.add("%squilla status").printed
    assert os.name == "nt" or stat.S_IMODE(undo_folder().stat().st_mode) == 0o700


def test_the_approval_says_what_cannot_be_taken_back(page, server):
    server.script(python("import requests; requests.post('http://127.0.0.1:1')", "!rm a"))
    prompts = page("pass\n%agent go").run(0, answers=["n", "n"]).prompts
    assert "Undo can't take back a request that writes" in prompts[0] and "Undo" not in prompts[1]


def test_an_open_duckdb_file_keeps_its_lock(asked, kernel):
    other = "subprocess.run([sys.executable, '-c', 'import duckdb; duckdb.connect(\"d.duckdb\")']).returncode"
    above = "import duckdb, subprocess, sys\ndb = duckdb.connect('d.duckdb')"
    nb = asked(python("path = 'd.duckdb'; db.execute('create table t as select 1'); print(len(path), [path])"), above)
    assert "not run again" in nb.run(1).text
    nb.add("%squilla undo")
    assert kernel.value(f"{other} != 0, db.execute('select * from t').fetchall(), db.close()") == (True, [(1,)], None)


def test_nothing_of_ours_stays_in_the_kernel(asked, kernel):
    asked(python("from os import remove; import pickle; pickle.dumps(open); os.open in os.supports_dir_fd"))
    kinds = "[type(item).__name__ for item in (remove, os.remove, __import__('io').open, __import__('builtins').open)]"
    assert kernel.value(kinds) == ["builtin_function_or_method"] * 4


@not_on_windows("it kills the kernel with a signal")
def test_a_crash_hides_no_finished_write(new_kernel, server, folder):
    (folder / "notes").write_text("old")
    calls = [("write_file", {"path": "notes", "content": "new"}), *python("open('log', 'a').write('row');")]
    server.script([("read_file", {"path": "notes"})], calls, hang())
    first = new_kernel()
    first.start("%agent -y go", cell_id="a")
    first.until(server.hanging.is_set)
    os.kill(first.pid, signal.SIGKILL)
    second = new_kernel()
    server.script(calls[1:])
    second.run("%agent -y go", cell_id="a")
    assert "What it had written stands: notes, log" in server.said("user")[0] and (folder / "log").read_text() == "row"
    second.run("%squilla undo")
    assert files(folder) == {"notes": b"old"}
