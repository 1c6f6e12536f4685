"""What makes an answer stale and what doesn't, whose records are whose, and refresh."""

import shutil

import pytest
from support.page import markdown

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
        [python("df.w.max()"), "It is 110.5.", "As I said, 110.5."],
        "110.5 came from an earlier answer",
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
    note = next(line for line in again.text.split("\n") if line.startswith("  » Since this answer"))
    assert all(words in note for words in ["lists other files", "cell 1 changed", "1 turn that it never saw"])


def test_a_kept_cell_has_not_changed_until_its_code_does(page, server):
    server.script(python("x = 20\nprint(x)"), "Done.", "It is even.")
    nb = page("%agent -y make x", "%squilla keep")
    nb.run(0), nb.run(1), nb.add("y = 1"), nb.add("%agent what about x?")
    nb.run(3), nb.run(4)
    nb.restart()
    again = nb.run_all()[-1]
    assert "Replayed" in again.text and "changed" not in again.text
    nb.run(1, "x = 10 + 10\nprint(x)")
    assert "cell 2 changed" in nb.run(4).text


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
