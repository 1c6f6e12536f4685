"""What makes an answer stale and what doesn't, whose records are whose, and refresh."""

import contextlib
import shutil
import sqlite3

import pytest
from support.page import code, markdown

LOAD = "import dataclasses, pandas as pd, matplotlib.pyplot as plt\ndf = pd.read_csv('data.csv')"
PLOT = "df.plot();"


def python(source, **more):
    return [("run_python", {"code": source, **more})]


def stale(cell):
    return next((line for line in cell.text.split("\n") if line.startswith("Stale")), "")


@pytest.fixture
def data(folder):
    def write(middle):
        (folder / "data.csv").write_text("\n".join(map(str, ["w", *[20] * 1500, middle, *[20] * 1500])))

    write(110.5)
    return write


CHANGED_DATA = {
    "its own plot": ([LOAD, "%agent -y plot"], [python(PLOT)], "`df`: column `w` differs"),
    "the plot above": ([LOAD, PLOT, "%agent why?"], [], "`df`: column `w` differs"),
    "a figure": ([LOAD, "figs = [df.plot().figure]", "pass", "%agent see $`figs[0]`"], [], "`figs[0]` has changed"),
    "a summary": ([LOAD, "%agent see $`pd.read_csv('data.csv')`"], [], "`pd.read_csv('data.csv')` has changed"),
    "no timing": (
        ["def top(): return max(map(float, open('data' + chr(46) + 'csv').read().split()[1:]))", "%agent -y go"],
        [python("print('Mean runtime:', top())")],
        'was "Mean runtime: 110.5", now "Mean runtime: 220.5"',
    ),
    "slots": (
        [LOAD, "fit = dataclasses.make_dataclass('F', ['top'], slots=True)(df.w.max())", "pass", "%agent is fit good?"],
        [],
        "`fit` has changed",
    ),
    "two cells up": ([LOAD, "print(df.w.max())", "pass", "%agent top?"], ["It is 110.5."], "110.5 came from a cell"),
    "a variable's value": (
        [LOAD, "top = df.w.max()", "pass", "%agent well?"],
        ["It is 110.5."],
        "110.5 came from `top`",
    ),
    "quoted later": (
        [LOAD, "%agent -y top?", "%agent in words?"],
        [python("df.w.max() * 3"), "It is 331.5.", "As I said, 331.5."],
        "331.5 came from an earlier answer",
    ),
    "a file": (["%agent -y plot"], [python(f"{LOAD}\n{PLOT}")], "the file data.csv has changed"),
    "scratch work": ([LOAD, "%agent -y skewed?"], [python("df.skew()", scratch=True)], "`df`: column `w` differs"),
}


@pytest.mark.parametrize("case", CHANGED_DATA)
def test_changed_data_makes_it_stale_and_one_refresh_renews_it(page, kernel, server, data, case):
    cells, replies, says = CHANGED_DATA[case]
    server.script(*replies)
    nb = page(*cells)
    nb.run_all(), nb.restart()
    assert not any(map(stale, nb.run_all()))
    data(220.5), nb.restart()
    assert says in stale(nb.run_all()[-1])
    kernel.run("%config Squilla.replay = 'strict'")
    assert "Stale: " in nb.run_all(check=False)[-1].error
    kernel.run("%config Squilla.replay = 'auto'")
    nb.add("%squilla refresh"), nb.delete(-1)
    assert "Replayed" not in nb.run_all()[-1].text


@pytest.mark.parametrize("source", ["link", "log"])
def test_an_edited_formula_is_stale_and_a_comment_is_not(page, source):
    nb = page("def area(r): return 3.14 * r**2", "%agent is that right?", source=source)
    nb.run_all()
    nb.run(0, "# Of a circle\ndef area(r):\n    return 3.14 * (r ** 2)")
    assert not stale(nb.run(1))
    nb.run(0, "def area(r): return 3.14 * r")
    assert "the code of the cell above has changed" in stale(nb.run(1))


def test_harmless_changes_make_nothing_stale(page, server, folder, data):
    (folder / "scratch.csv").touch()
    server.script([("list_dir", {})], [("read_file", {"path": "data.csv"})], "It is a table of a few weights.")
    nb = page(markdown("Weights."), LOAD, "df.head()", "a = 1", "print('ready')", "%agent give a summary")
    for index in (1, 2, 3, 4, 2, 5):
        nb.run(index)
    nb.delete(3), (folder / "scratch.csv").unlink(), (folder / "todo.txt").touch(), nb.add("%agent inserted", 3)
    nb.cells[0]["source"] = "Weights, in grams."
    nb.restart()
    again = nb.run_all()[-1]
    assert not stale(again) and "Replayed" in again.text


def test_a_kept_cell_makes_nothing_stale_until_its_result_changes(page, server):
    server.script(python("x = 20\nprint(x)"), "Done.", "It is even.")
    nb = page("pass\n%agent -y make x", "%squilla keep")
    nb.run(0), nb.run(1), nb.add("y = 1"), nb.add("%agent what about x?")
    nb.run(3), nb.run(4)
    nb.restart()
    again = nb.run_all()[-1]
    assert "Replayed" in again.text and "changed" not in again.text
    nb.run(1, "x = 21\nprint(x)")
    assert "`x`" in stale(nb.run(4))


def test_a_new_file_of_the_kind_that_it_read_all_of_is_stale(page, server, folder):
    for name in "ab":
        (folder / f"{name}.md").write_text(name)
    server.script([("list_dir", {})], [("read_file", {"path": f"{name}.md"}) for name in "ab"])
    nb = page("%agent review the papers")
    nb.run(0), (folder / "c.md").touch()
    assert "list_dir" in stale(nb.run(0))


def test_a_variable_that_the_turn_makes_or_reaches_by_another_name_is_no_input(page, server):
    server.script(python("rows.append(2); total = 0"), python("total += sum(alias)"), "See `total`.")
    nb = page("rows = alias = [1]", "total = 'left over'", "pass", "%agent -y put the sum in total")
    nb.run_all(), nb.delete(1), nb.restart()
    assert not stale(nb.run_all()[-1])


def test_settings_count_only_where_the_notebook_sets_them(page, kernel):
    nb = page("%config Squilla.extra_body = {'seed': 1}", "%agent hello")
    nb.run_all(), nb.restart()
    kernel.run("%unload_ext squilla_nb\nget_ipython().magics_manager.registry.pop('AgentMagics')")
    kernel.run("get_ipython().config.Squilla.effort = 'high'\n%load_ext squilla_nb")  # as ipython_config.py would
    assert not stale(nb.run_all()[1])
    nb.run(0, "%config Squilla.extra_body = {'seed': 2}")
    assert "extra_body has changed" in stale(nb.run(1))


@pytest.mark.parametrize("restart", [False, True])
def test_one_refresh_and_one_run_all_make_every_turn_current(page, kernel, server, folder, data, restart):
    first = [
        python("top = df.w.max(); top"),
        "110.5",
        "So 110.5.",
        [("read_file", {"path": "data.csv"})],
        "Read.",
        "Hi.",
    ]
    server.script(*first)
    nb = page("%squilla approve all\n" + LOAD, "%agent top?", "%agent again?", "%agent read", "%agent hello")
    nb.run_all(), data(220.5), nb.save()
    restart and nb.restart()
    nb.add("%squilla refresh", 0), nb.delete(0)
    server.script(*(reply.replace("110", "220") if isinstance(reply, str) else reply for reply in first[:-1]))
    ran = nb.run_all()[1:]
    assert [cell.text.rpartition("\n")[2] for cell in ran] == ["220.5", "So 220.5.", "Read.", "Hi."]
    assert not any(stale(cell) or cell.prompts for cell in ran) and len(server.requests) == 11
    assert [len(cell.shown("text/plain")) for cell in ran] == [1] * 4
    data(330.5), nb.restart()
    assert stale(nb.run_all()[1]) and len(server.requests) == 11


SAVE = python("pathlib.Path('out.txt').touch()")


@pytest.mark.parametrize("source", ["link", "file"])
@pytest.mark.parametrize(("first", "second"), [("a.ipynb", "b.ipynb"), ("Untitled.ipynb", "Untitled.ipynb")])
def test_the_same_prompt_in_another_notebook_is_a_new_question(page, server, folder, source, first, second):
    server.script(SAVE)
    nb = page("%agent -y save it", source=source, name=first)
    nb.save(), nb.run(0), (folder / "out.txt").unlink()
    first == second or nb.save()
    other = page("%agent -y save it", source=source, name=second)
    other.save()
    assert "Replayed" not in other.run(0).text and not (folder / "out.txt").exists()


def test_a_renamed_notebook_and_a_named_journal_keep_their_records(page, server, folder):
    nb = page("pass", "%agent hello", source="file")
    nb.run_all(), (folder / "a.ipynb").unlink(), nb.delete(1)
    nb.name = "renamed.ipynb"
    nb.restart(), nb.run(0)
    assert "Replayed" in nb.add("%agent hello").text
    for name in "bc":
        page("%squilla journal team.jsonl", "%agent shared", source="file", name=f"{name}.ipynb").run_all()
    assert len(server.requests) == 2


@pytest.mark.parametrize("stops_before_we_load", [False, True])
def test_records_survive_a_run_all_that_stops_early_and_a_save(page, kernel, server, folder, stops_before_we_load):
    load = "%unload_ext squilla_nb\nget_ipython().magics_manager.registry.pop('AgentMagics')\n%load_ext squilla_nb"
    nb = page("pass", "%agent hello")
    nb.run_all(), nb.save(), shutil.rmtree(folder / ".squilla"), nb.restart()
    if stops_before_we_load:  # Jupyter makes a checkpoint when it opens a notebook
        (folder / ".ipynb_checkpoints").mkdir()
        shutil.copy(folder / "a.ipynb", folder / ".ipynb_checkpoints" / "a-checkpoint.ipynb")
    else:
        kernel.run(load, stdin=True)
    nb.cells[1]["outputs"] = []
    nb.save(), nb.restart(), kernel.run(load, stdin=True)
    assert "Replayed" in nb.run_all()[1].text and len(server.requests) == 1


def test_a_number_with_no_source_is_marked_and_the_others_say_where_they_are_from(page, server):
    server.script(python("print(4201.754)"), "Of **344** birds, the mean is 4,202 g and the median is 4,050 g.")
    nb = page("print(344)", "%agent -y summarise")
    for _ in range(2):
        turn = nb.run_all()[1]
        assert "  » Not found in any output: 4,050\n" in turn.text
        assert '<span title="From the result of run_python">4,202</span>' in turn.html
        assert 'title="From the cell In [' in turn.html and turn.html.count("squilla-unsourced") == 1


def test_the_numbers_of_a_stale_answer_are_just_stale(page, server):
    server.script(python("print(mean)"), "It is 4,202 g.")
    nb = page("mean = 4201.754", "%agent -y summarise")
    nb.run_all(), nb.run(0, "mean = 3105.2")
    turn = nb.run(1)
    assert "Stale" in turn.text and "Not found" not in turn.text and "squilla-unsourced" not in turn.html


SQL = "import sqlite3, pandas as pd\ndb = sqlite3.connect('d.db')"
FIT = "from sklearn import linear_model as lm, model_selection as ms\nx = [[n] for n in range(9)]\n"
FIT += "fit = ms.GridSearchCV(lm.Ridge(), {'alpha': [1]}, cv=3).fit(x, [n * slope for n in range(9)])"
SLOPE = "slope = float(open('slope').read())"


def write(name, text):
    return lambda folder: (folder / name).write_text(text)


def change_rows(folder):
    with contextlib.closing(sqlite3.connect(folder / "d.db")) as db, db:
        db.execute("update t set w = 2")


SEEN = {
    "a command's file": (["%agent -y go"], [[("exec_command", {"command": "cat slope"})]], write("slope", "2")),
    "globbed files": (
        ["%agent -y go"],
        [python("rows = [path.read_text() for path in pathlib.Path().glob('*.txt')]")],
        write("a.txt", "other"),
    ),
    "a new file of their kind": (
        ["%agent -y go"],
        [python("rows = [path.read_text() for path in pathlib.Path().glob('*.txt')]")],
        write("b.txt", "b"),
    ),
    "a query": ([SQL, "%agent -y go"], [python("pd.read_sql('select * from t', db).plot();")], change_rows),
    "a sign": (
        [SLOPE, "print('r =', round(slope / 1.2, 2))", "pass", "%agent -y go"],
        [python("1"), "It is 0.83."],
        write("slope", "-1"),
    ),
    "a fitted model": ([SLOPE, FIT, "pass", "%agent -y `fit`?"], [python("1")], write("slope", "-1")),
    "an output further up": (["print(open('slope').read())", "pass", "%agent well?"], [], write("slope", "-1")),
    "a variable that came with it": ([SLOPE, "pass", "%agent well?"], [], write("slope", "-1")),
}


@pytest.mark.parametrize(("cells", "replies", "change"), SEEN.values(), ids=SEEN)
def test_what_an_answer_rests_on_makes_it_stale_only_when_it_changes(page, server, folder, cells, replies, change):
    (folder / "slope").write_text("1"), (folder / "a.txt").write_text("a")
    with contextlib.closing(sqlite3.connect("d.db")) as db:
        db.executescript("create table t (w); insert into t values (1)")
    server.script(*replies)
    nb = page(*cells)
    nb.run_all(), nb.restart()
    assert not stale(nb.run_all()[-1])
    change(folder), nb.restart()
    assert stale(nb.run_all()[-1])


def test_the_note_above_counts_for_a_turn_that_made_no_call(page, server):
    server.script("Heavy.", python("1"))
    nb = page("pass", markdown("In grams."), "%agent heavy?", markdown("In grams."), "%agent -y compute")
    nb.run_all()
    nb.cells[1]["source"] = nb.cells[3]["source"] = "In ounces."
    assert ["the note above has changed" in stale(cell) for cell in nb.run_all()[1:]] == [True, False]


def test_a_file_of_over_200_mb_is_stale_only_when_it_is_edited(page, server, folder):
    with (folder / "big.bin").open("wb") as file:
        file.truncate(201_000_000)
    server.script(python("start = open('big.bin', 'rb').read(1)"))
    nb = page("%agent -y go")
    assert not stale(nb.run(0)) and not stale(nb.run(0))
    with (folder / "big.bin").open("r+b") as file:
        file.seek(150_000_000), file.write(b"x")
    assert "the file big.bin has changed" in stale(nb.run(0))


def test_a_method_of_the_same_name_and_a_timed_cell_raise_no_false_alarm(page, server):
    server.script(python("n = letters('banana'); rows.append(n)"))
    nb = page("def letters(s): return s.count('a')", "count = 1", "%%time\nrows = [count > 0]", "pass", "%agent -y go")
    nb.run_all(), nb.run(1, "count = 2")
    again = nb.run_all()[-1]
    assert not stale(again) and "second time" not in again.text and "not run again" not in again.text


@pytest.mark.parametrize("uses_it", ["y = double()", "%time y = x * 2"])
def test_code_that_needs_a_written_cell_through_a_function_or_a_magic_becomes_a_cell(page, server, kernel, uses_it):
    server.script([("add_cell", {"source": "x = 21", "run": True})], python(uses_it))
    nb = page("def double(): return x * 2", "%agent -y go")
    nb.run_all(), nb.restart(), nb.run_all()
    assert kernel.value("y") == 42


def test_numbered_ids_share_no_answer_between_notebooks_and_lose_none_when_they_shift(page, server):
    def numbered(*sources, name):
        return page(*(code(source, id=str(number)) for number, source in enumerate(sources)), name=name)

    server.script("Of a.", "Of b.")
    for name in ("a.ipynb", "b.ipynb"):
        nb = numbered("x = 1", "%agent hello", name=name)
        nb.save()
        assert nb.run_all()[1].text.endswith(f"Of {name[0]}.")
    nb = numbered("y = 2", "x = 1", "%agent hello", name="b.ipynb")
    again = nb.run_all()[2]
    assert "Replayed" in again.text and again.text.endswith("Of b.") and not stale(again)


def test_a_record_does_not_grow_with_the_turns_before_it(page, server):
    nb = page(*["%agent next"] * 24)
    sizes = [len(str(cell.outputs[0]["metadata"])) for cell in nb.run_all()]
    assert sizes[-1] <= sizes[10] + 10
