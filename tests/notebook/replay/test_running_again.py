"""Running an agent cell again, unchanged or reworded, and undo that lasts through Run All."""

import shutil

import pytest
from support.kernel import needs_clicks
from support.page import code, markdown
from support.server import by_prompt

LOAD = "import pandas as pd\ndf = pd.DataFrame({'w': [4200.0]})"
TO_KG = [("run_python", {"code": "df['w'] /= 1000"})]
DATABASE = "import sqlite3\ndb = sqlite3.connect(':memory:')\ndb.execute('create table t (n)');"
ROWS = "db.execute('select count(*) from t').fetchone()[0]"


def python(source):
    return [("run_python", {"code": source})]


@pytest.fixture
def weight(kernel):
    return lambda: kernel.value("df.w[0].item()")


@pytest.fixture
def converted(page, server):
    """Opens a notebook whose second cell has converted grams to kilograms."""

    def run(source="link"):
        server.script(TO_KG, "Converted.")
        nb = page("%squilla approve ask\n" + LOAD, "pass\n%agent -o said convert to kg", source=source)
        nb.run(0), nb.run(1, answers=["a"])
        return nb

    return run


@pytest.mark.parametrize("source", ["link", "file", "log"])
def test_an_unchanged_cell_runs_nothing_and_run_all_runs_it_once(converted, kernel, server, weight, source):
    nb = converted(source)
    for _ in range(2):
        kernel.run("del said")
        again = nb.run(1)
        assert "» Its code was not run again: it already changed df" in again.text and "Stale" not in again.text
        assert (weight(), kernel.value("said"), again.prompts) == (4.2, "Converted.", [])
    for restart in (False, True):
        restart and nb.restart()
        assert "Stale" not in nb.run_all()[1].text and weight() == 4.2
    assert len(server.requests) == 2


def test_it_shows_its_plots_again_and_can_still_be_undone(page, server, weight):
    server.script(python("df['w'] /= 1000; df.plot();"))
    nb = page(LOAD, "%agent -y convert $`df` and plot")
    first = nb.run_all()[1]
    assert nb.run(1).shown("image/png") == first.shown("image/png") != [] and len(server.requests) == 2
    assert nb.add("%squilla undo").printed.startswith("Restored: df.") and weight() == 4200


def test_a_result_that_was_changed_further_asks_first(converted, weight):
    nb = converted()
    nb.add("df['w'] += 1")
    nb.edit(1, "-o said ", "")
    declined = nb.run(1, answers=[""])
    assert "already changed df. Run its code again" in declined.prompts[0] and weight() == 5.2
    assert "a second time on df, as you chose" in nb.run(1, answers=["y"]).text and weight() == 0.0052
    nb.add("df = df.assign(w=7000.0)")
    assert nb.run(1, "pass\n%agent -y convert to kg", answers=[""]).prompts and weight() == 7000


def test_a_cell_above_that_loads_other_data_makes_it_afresh(converted, weight):
    nb = converted()
    nb.run(0, LOAD.replace("4200", "9000")), nb.edit(1, "-o said ", "")
    again = nb.run(1)
    assert (weight(), again.prompts) == (9, []) and "Stale: `df`: column `w` differs" in again.text


def test_a_cut_and_pasted_cell_is_the_same_cell(converted, weight):
    nb = converted()
    source = nb.sources[1]
    nb.delete(1)
    assert "not run again" in nb.add(source).text and weight() == 4.2


@needs_clicks
def test_an_insert_or_an_append_is_not_repeated(page, kernel, server, folder):
    server.script(python("db.execute('insert into t values (1)');"), "In.", python("open('log', 'a').write('x');"))
    nb = page(DATABASE, "%agent -y insert", "%agent -y log it")
    nb.run_all()
    assert "already changed db" in nb.run(1).text and "changed log" in nb.run(2).text
    assert (kernel.value(ROWS), (folder / "log").read_text()) == (1, "x")
    nb.run_all()
    assert (kernel.value(ROWS), (folder / "log").read_text()) == (1, "x")
    nb.edit(1, "\ninsert\n", "\ndo nothing\n")
    assert "Started over. Restored: db." in nb.run(1).text and kernel.value(ROWS) == 0


def test_a_turn_that_only_made_names_replays_and_undo_still_removes_them(page, kernel, server):
    server.script(python("mark('ran'); n, rows = 1, [1]"))
    nb = page("%agent -y make")
    nb.run(0), (kernel.folder / "ran").unlink(), nb.run(0)
    assert (kernel.folder / "ran").exists()
    nb.add("%squilla undo")
    assert kernel.value("{'n', 'rows'} & {*globals()} == set()")


@pytest.mark.parametrize("cell", ["pass\n%agent convert it to kg", "pass\n%agent --fresh convert to kg"])
def test_a_changed_cell_asks_and_starts_over(converted, server, weight, cell):
    nb = converted()
    server.script(TO_KG)
    again = nb.run(1, cell, answers=[""])
    assert "The last run of this cell changed df. Start over" in again.prompts[0]
    assert weight() == 4.2 and "» Started over. Restored: df." in again.text and "4200" in server.said("user")[0]


@pytest.mark.parametrize(("answer", "second"), [("", "means = df.w.mean() / 1000"), ("k", "means = means / 1000")])
def test_run_all_passes_whether_the_first_run_is_kept_or_not(page, kernel, server, answer, second):
    server.script(python("means = df.w.mean()"), "There.", python(second), "In kg.")
    nb = page(LOAD, "pass\n%agent mean by species")
    nb.run(0), nb.run(1, answers=["a"])
    nb.run(1, "pass\n%agent mean by species, in kg", answers=[answer])
    assert nb.sources[1:-1] == (["means = df.w.mean()"] if answer else [])
    for restart in (False, True):
        restart and nb.restart()
        assert "Stale" not in nb.run_all()[-1].text and kernel.value("means.item()") == 4.2


def test_without_the_link_keeping_says_that_run_all_will_not_rebuild_it(converted, weight):
    nb = converted("file")
    assert "Run All won't rebuild it" in nb.run(1, "pass\n%agent and now?", answers=["k"]).text and weight() == 4.2


def test_approving_all_starts_over_unasked_but_leaves_files(page, kernel, server, folder):
    server.script([*python("n = 1"), ("write_file", {"path": "out.txt", "content": "x"})])
    nb = page("%agent -y write")
    nb.run(0)
    again = nb.run(0, "%agent -y think again")
    assert "Removed n. Left as they are: out.txt." in again.text and (folder / "out.txt").exists()
    assert "Left as they are: out.txt" in server.said("user")[-1] and not again.prompts


def test_what_was_taken_back_returns_if_the_new_run_fails_or_is_undone(page, kernel, server, folder, weight):
    write = ("write_file", {"path": "out.txt", "content": "x"})
    server.script([*python("import numpy as np; df['w'] /= 1000; big = np.ones(10**6)"), write])
    nb = page(f"%config Squilla.undo_limit_mb = 1\n%config Squilla.max_retries = 0\n{LOAD}", "%agent -y convert")
    nb.run_all()

    def is_back():
        return (weight(), kernel.value("len(big)"), (folder / "out.txt").exists()) == (4.2, 10**6, True)

    assert "NameError" in nb.run(1, "pass\n%agent about $`big`", answers=[""], check=False).error and is_back()
    failed = nb.run(1, "pass\n%agent --base-url http://127.0.0.1:1/v1 other", answers=[""], check=False)
    assert "what the last one made is back" in failed.text and is_back()
    server.script(python("df['w'] *= 2"))
    nb.run(1, "pass\n%agent double", answers=["", "y"])
    assert weight() == 8400 and not (folder / "out.txt").exists()
    undone = nb.add("%squilla undo").printed
    assert "What this turn started over from is back" in undone and is_back()
    assert undone.count("df") == 1 and "big" in undone


def test_asking_again_does_not_show_the_model_its_last_answer(page, kernel, server):
    server.script("Lima.", "Quito.", "Cusco.", "Arequipa.", "Done.")
    nb = page("%agent -o city name a town", "%agent --fresh -o city improve on city")
    nb.run(0), nb.run(0, "%agent --fresh -o city name a town")
    assert "Lima" not in str(server.requests[-1]) and kernel.value("city") == "Quito."
    kernel.run("city = 'Mine'"), nb.run(0)
    assert "Mine" in server.said("user")[-1]
    nb.run(1), nb.run(1)
    assert "- city: str" in server.said("user")[-1] and "Arequipa" in server.said("user")[-1]


def test_what_was_taken_back_is_still_held_after_a_replay(page, kernel, server):
    server.script(python("first = 1"), "One.", python("second = 2"), "Two.")
    nb = page("%agent -y one")
    nb.run(0), nb.run(0, "%agent -y two"), nb.run(0), nb.add("%squilla undo")
    assert kernel.value("first, 'second' in globals()") == (1, False)


def test_keep_then_run_all_twice_converts_once(converted, server, weight):
    nb = converted()
    nb.add("%squilla keep")
    sources = nb.sources
    assert "Stale" not in nb.run(1).text and weight() == 4.2
    for _ in range(2):
        assert not any("Stale" in ran.text for ran in nb.run_all()) and (weight(), nb.sources) == (4.2, sources)
    server.script(python("other = 1"))
    nb.add("%agent -y something else")
    assert nb.run(3).printed.startswith("df['w'] /= 1000") and len(nb.cells) == len(sources) + 1


def test_the_history_says_which_turn_was_undone(converted):
    nb = converted()
    assert "Undone" not in nb.add("%squilla history").printed
    nb.add("%squilla undo")
    assert "  » Undone" in nb.add("%squilla history").printed


@pytest.mark.parametrize("source", ["link", "file", "log"])
def test_an_undone_turn_stays_undone_with_its_undo_cell_or_without(converted, server, weight, source):
    nb = converted(source)
    nb.add("%squilla undo")
    nb.restart()
    assert nb.run_all()[2].printed.startswith("Restored: df.") and weight() == 4200
    nb.delete(2)
    for restart in (False, True):
        restart and nb.restart()
        assert "This turn was undone" in nb.run_all()[1].text and weight() == 4200
    nb.add("%agent next")
    assert server.said("assistant") == []


def test_undo_travels_with_the_notebook(converted, folder, weight):
    nb = converted()
    nb.add("%squilla undo"), nb.delete(2), nb.save()
    shutil.rmtree(folder / ".squilla")
    nb.restart(), nb.run_all()
    assert weight() == 4200


def test_undo_in_a_copy_leaves_the_original_alone(converted, page, weight):
    nb = converted("file")
    nb.save()
    copy = page(*(code(cell["source"], id=cell["id"]) for cell in nb.cells), source="file", name="copy.ipynb")
    copy.run_all(), copy.add("%squilla undo"), copy.delete(2), copy.save()
    nb.restart(), nb.run_all()
    assert weight() == 4.2


def test_running_the_turn_again_after_an_undo_takes_the_undo_back(converted, weight):
    nb = converted()
    nb.add("%squilla undo"), nb.run(1), nb.delete(2), nb.restart(), nb.run_all()
    assert weight() == 4.2


def test_an_undo_cell_never_hits_another_turn(converted, server, folder, weight):
    nb = converted()
    nb.add("%squilla undo")
    server.script(python("df['w'] /= 100"))
    nb.run(1, "%agent -y convert to hectograms"), nb.save()
    for forgets in (False, True):
        forgets and shutil.rmtree(folder / ".squilla")
        nb.restart()
        assert "stays bound to the turn that it first undid" in nb.run_all()[2].printed and weight() == 42


def test_undo_covers_cells_and_leaves_those_that_the_user_has_edited(page, kernel, server):
    calls = [("edit_cell", {"cell": "a", "source": "x = 2", "run": True}), ("delete_cell", {"cell": "note"})]
    server.script([*calls, ("add_cell", {"source": "y = 1", "run": True}), ("add_cell", {"source": "z = 1"})])
    nb = page(markdown("A note.", id="note"), code("x = 1", id="a"), "%agent -y tidy")
    assert "added 2 cells · edited 1 cell · removed 1 cell" in nb.run_all()[1].text
    nb.cells[-1]["source"] = "z = 'mine'"
    said = nb.add("%squilla undo").printed
    assert nb.sources == ["A note.", "x = 1", "%agent -y tidy", "z = 'mine'", "%squilla undo"]
    assert kernel.value("x, 'y' in globals()") == (1, False) and "Left alone, as changed since: cell 4" in said


def test_a_pilots_calls_are_not_repeated_by_the_full_map(page, kernel, server):
    server.otherwise = by_prompt({f"store {n}": [[("insert", {})]] for n in range(10)})
    table = DATABASE.replace("':memory:'", "':memory:', check_same_thread=False")
    ask = "%agent -t insert -o done --each range(10) {} store $`item`"
    nb = page(
        f"{table}\ndef insert(): db.execute('insert into t values (1)')", ask.format("--sample 4"), ask.format("")
    )
    for restart in (False, False, True):
        restart and nb.restart()
        assert "The calls of 4 items had run here" in nb.run_all()[2].text and kernel.value(ROWS) == 10
    nb.run(2)
    assert (kernel.value(ROWS), len(server.requests)) == (10, 20)


@pytest.mark.parametrize(("answer", "runs"), [("y", 2), ("n", 1)])
def test_an_interrupted_command_is_never_reported_as_done(kernel, server, folder, answer, runs):
    job = "open('runs', 'a').write('x')\nimport os, time\nif not os.path.exists('quick'):\n"
    (folder / "job.py").write_text(f"{job}    open('begun', 'w').close(); time.sleep(600)")
    command = [("exec_command", {"command": "python job.py"})]
    server.script(command, command, "Finished.")
    cell = kernel.start("%agent -y Run the job.", stdin=True)
    kernel.until_file("begun")
    kernel.interrupt()
    kernel.finish(cell)
    (folder / "quick").touch()
    kernel.answers.append(answer)
    again = kernel.run("%agent -y Run the job.", stdin=True)
    assert "did not finish" in again.prompts[0] and (folder / "runs").read_text() == "x" * runs
    assert ("denied" in again.text) is (answer == "n")
