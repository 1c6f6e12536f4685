"""A turn's code stands in its cell: writing it, and each way in which cell and record can then stand."""

import itertools
import re

import pytest
from support.analysis import CONVERT, LOAD, PROMPT, python, sent
from support.kernel import needs_clicks
from support.page import code, markdown
from support.server import chunks_of, status

pytestmark = needs_clicks
DIVIDER = r"# ---- agent code [0-9a-f]{6}\.[0-9a-f]{6} ----"
KG = [4.0, 5.0]


def unattended(nb, index):
    """Run a cell as a saved file's, with nobody there."""
    nb.save()
    return nb.kernel.attempt(nb.sources[index], cell_id=nb.id(index))


def test_the_code_is_written_below_the_prompt_and_replays_from_there(analysis, server, masses):
    nb = analysis
    assert re.fullmatch(f"{PROMPT}\n{DIVIDER}\n{re.escape(CONVERT)}", nb.sources[1])
    blocks = re.findall("(?s)<pre[^>]*>(.*?)</pre>", nb.cells[1]["outputs"][0]["data"]["text/html"])
    assert "4.5" in blocks and "masses" not in "".join(blocks)
    before = nb.sources
    for _ in range(2):
        assert "Replayed" in nb.run(1).text
        nb.run_all(), nb.restart()
        assert "Stale" not in nb.run_all()[1].text
        assert (masses(), nb.sources, len(server.requests)) == (KG, before, 2)

    server.script("Yes.")
    nb.add("%%agent\nIs that right?")
    assert sent(server).count("m / 1000") == 1 and "----" not in sent(server)
    assert nb.sources[2] == "%%agent\nIs that right?"


def test_a_line_magic_becomes_a_cell_magic_and_other_cells_are_left(page, server, kernel):
    server.script(python("a = 1"), "One.", python("b = 2"), "Two.", python("c = 3"), "Three.")
    off = "%config Squilla.code_in_cell = False"
    nb = page("# first\n%agent -y -o said make a ", "x = 0\n%agent -y make b", off, "%agent -y make c")
    nb.run_all()
    assert re.fullmatch(f"# first\n%%agent -y -o said\nmake a\n{DIVIDER}\na = 1", nb.sources[0])
    assert nb.sources[1:] == ["x = 0\n%agent -y make b", off, "%agent -y make c"]
    assert "write" not in nb.buttons(1) and nb.press(3, "write") == ""
    assert nb.sources[3].endswith("----\nc = 3") and "write" not in nb.buttons(3)
    nb.restart(), nb.run_all()
    assert kernel.value("a, b, c, said") == (1, 2, 3, "One.") and len(server.requests) == 6


def test_what_goes_in_of_failures_scratch_work_and_other_tools(page, server, kernel):
    server.script(
        python("unused = 0\nn = 42  # the count\nn.nope"),
        [("write_file", {"path": "helper.txt", "content": "7"})],
        python("n + 0.25", scratch=True) + python("type(n)", scratch=True),
        python("m = n * int(open('helper.txt').read())"),
        "It is 42.25.",
    )
    nb = page("%agent -y go")
    live = nb.run(0)
    assert nb.sources[0].split("----\n", 1)[1] == (
        "n = 42  # the count\n\n# The agent wrote helper.txt\n# ---- agent scratch ----\n# n + 0.25\n"
        "# ---- agent code ----\nm = n * int(open('helper.txt').read())"
    )
    nb.restart()
    again = nb.run(0)
    assert kernel.value("m, 'unused' in dir()") == (294, False)
    assert [line for line in again.text.split("\n") if "»" not in line] == [
        line for line in live.text.split("\n") if "»" not in line
    ]

    nb.strip_outputs(), (kernel.folder / "helper.txt").unlink(), nb.restart()
    kernel.run("%config Squilla.model = ''")
    failed = nb.run(0, check=False, answers=["y"])  # where scratch code can't be confined
    assert "needs helper.txt" in failed.printed and "FileNotFoundError" in failed.error


@pytest.mark.parametrize(
    "source",
    ["x = '''\n# ---- agent code ----\n'''", "for n in (1, 0):\n    rows.append(1 / n)"],
    ids=["a divider", "half applied"],
)
def test_code_that_a_cell_cannot_stand_for_stays_in_the_record(page, server, kernel, source):
    server.script(python(source, "x = len(rows)"), "Done.")
    nb = page("rows = []", "%agent -y go")
    nb.run_all()
    state = kernel.value("rows, x")
    nb.restart(), nb.run_all()
    assert nb.sources[1] == "%agent -y go" and kernel.value("rows, x") == state


def test_text_typed_during_the_turn_is_never_overwritten(page, server):
    nb = page("%%agent -y\ngo")

    def answer(exchange):
        nb.cells[0]["source"] += " on"
        exchange.stream(chunks_of("Done."))

    server.script(python("x = 1"), answer)
    nb.run(0)
    assert nb.sources == ["%%agent -y\ngo on"]


def test_a_run_that_was_queued_before_the_write_is_an_ordinary_replay(analysis, kernel, masses):
    nb = analysis
    link = {"version": 1, "comm": nb._comm}
    queued = kernel.run(PROMPT, cell_id=nb.id(1), stdin=True, client=nb._comm, squilla_link=link)
    assert "Replayed" in queued.text and masses() == KG


def test_edited_code_runs_in_place_of_the_last_run_and_is_stale(analysis, server, masses):
    nb = analysis
    nb.edit(1, "/ 1000", "/ 100")
    for _ in range(2):
        assert "Stale: its code was edited" in nb.run(1).text
        assert masses() == [40, 50]
    nb.edit(1, "/ 100 ", "/ 1000 "), nb.edit(1, "print(", "# a comment is no edit\nprint(")
    assert "Stale" not in nb.run_all()[1].text
    assert masses() == KG and len(server.requests) == 2


def test_edited_code_is_renewed_as_it_stands_and_never_dropped_unasked(analysis, server, masses):
    nb = analysis
    nb.edit(1, "/ 1000", "/ 100")
    edited = nb.sources[1]
    server.script("The mean is 45.0.")
    assert "Renewed: 4.5 → 45.0." in nb.run(1, wish="renew").text
    assert nb.sources[1] == edited and "Stale" not in nb.run_all()[1].text and masses() == [40, 50]

    nb.edit(1, "%%agent\nConvert", "%%agent -y\nPlease convert")
    assert "You have edited this cell's code" in unattended(nb, 1).error
    server.script("Fine.")
    assert "You have edited" in nb.run(1, answers=["k"]).prompts[0]
    assert nb.sources[1] == edited and "----" not in nb.sources[2]


def test_with_its_record_gone_the_code_runs_and_the_model_writes_the_answer(analysis, server, masses):
    nb, before = analysis, analysis.sources
    nb.strip_outputs(), nb.restart()
    server.script("It is 4.5 kg.")
    answered = nb.run_all()[1]
    assert answered.text.endswith("It is 4.5 kg.") and not answered.prompts
    assert server.said("tool") == ["4.5"] and sent(server).count("m / 1000") == 1
    nb.restart()
    assert "Replayed" in nb.run_all()[1].text
    assert (masses(), nb.sources, len(server.requests)) == (KG, before, 3)


def test_with_no_record_and_no_model_the_code_has_still_run(analysis, server, kernel, masses):
    nb = analysis
    nb.strip_outputs(), nb.restart()
    server.script(status(401))
    assert "could not be asked" in nb.run_all()[1].text and masses() == KG
    kernel.run("%config Squilla.model = ''")
    unanswered = nb.run(1)
    assert "choose a model" in unanswered.text and masses() == KG
    assert re.search(r'class="squilla-row" open>.*<pre[^>]*>4\.5', unanswered.html)

    nb.edit(1, "%%agent", "%%agent -o said"), nb.run(0)
    assert "give said its value" in unattended(nb, 1).error and masses() == KG
    kernel.run("%config Squilla.replay = 'strict'"), nb.run(0)
    assert "No record fits" in nb.run(1, check=False).error
    kernel.run("%config Squilla.replay = 'auto'\n%squilla approve none"), nb.edit(1, " -o said", "")
    assert "Denied" in nb.run(1, check=False).error and masses() == [4000, 5000]


def test_someone_elses_cell_needs_no_approval_but_the_rest_of_their_record_does(page, server, kernel, tmp_path):
    server.script([("write_file", {"path": "a.txt", "content": "1"})], python("x = 1"), "Done.")
    nb = page("%%agent\ngo")
    nb.run(0, answers=["y", "y"]), nb.restart(), (kernel.folder / "a.txt").unlink()
    journal = kernel.folder / ".squilla" / "journal.jsonl"
    journal.write_text(re.sub(r'"id":"call_\d+"', '"id":"same"', journal.read_text()))
    own = kernel.value("os.environ['JUPYTER_DATA_DIR']")
    kernel.run(f"os.environ['JUPYTER_DATA_DIR'] = {str(tmp_path)!r}")
    try:
        asked = nb.run(0, answers=["y"]).prompts
    finally:
        kernel.run(f"os.environ['JUPYTER_DATA_DIR'] = {own!r}")
    assert len(asked) == 1 and "write_file" in asked[0] and kernel.value("x") == 1


def test_deleted_code_is_put_back_or_asked_for_afresh(analysis, server, masses):
    nb, written = analysis, analysis.sources[1]
    nb.cells[1]["source"] = PROMPT
    assert "deleted from its cell" in unattended(nb, 1).error
    nb.run(0), nb.run(1, answers=[""])
    assert nb.sources[1] == written and masses() == KG

    server.script(python("masses[:] = [m * 0.001 for m in masses]"), "Again.")
    nb.run(1, PROMPT, answers=["a", "", "y"])
    assert nb.sources[1].endswith("0.001 for m in masses]") and masses() == KG


@pytest.mark.parametrize("at", ["# ----", "masses[:]", "print("])
def test_a_split_cell_runs_nothing_twice(analysis, server, masses, at):
    nb = analysis
    upper, lower = nb.sources[1][: nb.sources[1].index(at)], nb.sources[1][nb.sources[1].index(at) :]
    nb.cells[1]["source"] = lower  # JupyterLab leaves the id and the outputs with the lower half
    nb.cells.insert(1, code(upper))
    nb.run(1)
    assert masses() == KG
    nb.restart(), nb.run_all()
    assert masses() == KG and len(server.requests) == 2
    nb.run(0, "masses = [4000.0, 7000.0]"), nb.run(1, wish="renew"), nb.run_all()
    assert masses() == [4, 7]


def test_starting_over_replaces_the_code_and_the_old_wording_brings_it_back(analysis, server, masses):
    nb, written = analysis, analysis.sources[1]
    server.script(python("masses[:] = [m / 500 for m in masses]"), "In pounds.")
    nb.edit(1, "to kg", "to pounds")
    assert "Started over. Restored: masses." in nb.run(1, answers=["", "y"]).text
    assert masses() == [8, 10] and "1000" not in nb.sources[1]
    nb.edit(1, "to pounds", "to kg"), nb.run(1, answers=[""])
    assert (masses(), nb.sources[1], len(server.requests)) == (KG, written, 4)

    server.script("No code.")
    nb.edit(1, "to kg", "nothing"), nb.run(1, answers=[""])
    assert "----" not in nb.sources[1] and masses() == [4000, 5000]


@pytest.mark.parametrize("restarts", [False, True])
def test_keep_it_moves_the_whole_turn_above(page, server, kernel, masses, restarts):
    server.script(python(CONVERT), "4.5", python("total = sum(masses) + best"), "Summed.")
    nb = page(LOAD, "%%agent --type float -o best\nConvert.")
    nb.run(0), nb.run(1, answers=["y"])
    written = nb.sources[1]
    nb.edit(1, " --type float -o best\nConvert.", "\nNow sum.")
    if restarts:
        nb.restart(), kernel.run("masses, best = [4.0, 5.0], 4.5")
    nb.run(1, answers=["k", "y"])
    assert nb.sources[1] == written and nb.sources[2].endswith("----\ntotal = sum(masses) + best")
    assert restarts or nb.cells[1]["outputs"][0]["data"]["text/plain"].endswith("4.5")
    assert "Convert." in sent(server)
    assert restarts or nb.plan_refresh()["cells"] == []
    nb.restart(), nb.run_all()
    assert kernel.value("total") == 13.5 and len(server.requests) == 4


def test_a_reworded_duplicate_just_drops_the_copied_code(analysis, server, masses):
    nb = analysis
    server.script("Two.")
    nb.add(nb.sources[1].replace("Convert to kg, and give the mean.", "How many?"))
    assert nb.sources[2] == "%%agent\nHow many?" and masses() == KG and CONVERT in nb.sources[1]


def test_code_that_could_not_be_rewritten_gives_way_to_the_newer_record(analysis, server, masses):
    nb = analysis
    nb.source = "file"
    server.script(python("masses[:] = [m / 500 for m in masses]"), "In pounds.")
    nb.edit(1, "to kg", "to pounds")
    assert "Delete it" in nb.run(1, answers=["", "y"]).text
    nb.restart()
    assert "Delete it" in nb.run_all()[1].text and masses() == [8, 10]
    nb.source = "link"
    assert "Delete it" not in nb.run_all()[1].text and "500" in nb.sources[1] and "1000" not in nb.sources[1]


def test_a_divider_with_no_digests_belongs_to_the_prompt_as_it_stands(page, server, kernel):
    server.script("It is 42.", "Still 42.")
    nb = page("%%agent\nWhat is it?\n# ---- agent code ----\nx = 6 * 7\nx")
    nb.run(0), nb.run(0)
    assert server.said("tool") == ["42"] and len(server.requests) == 1
    nb.edit(0, "What is it?", "And now?"), nb.run(0)
    assert "x = 6 * 7" in nb.sources[0] and len(server.requests) == 2


def test_a_damaged_cell_runs_nothing(analysis, masses):
    nb = analysis
    nb.run(0)
    assert "two versions" in nb.run(1, nb.sources[1] + nb.sources[1].removeprefix(PROMPT), check=False).error
    assert masses() == [4000, 5000]


def test_undo_comments_the_code_out_and_redo_brings_it_back(analysis, server, kernel, masses):
    nb, written = analysis, analysis.sources[1]
    for _ in range(2):
        assert nb.press(1, "undo") == "Restored: masses."
        assert re.search(r"agent undone .*\n# masses\[:\] = .*\n# print", nb.sources[1])
        nb.run(0, "masses = [4000.0, 7000.0]"), kernel.run("%squilla refresh")
        assert "Stale" not in nb.run(1, wish="renew").text and masses() == [4000, 7000]
        nb.run(0, LOAD), nb.run(1, wish="redo")
        assert (masses(), nb.sources[1], len(server.requests)) == (KG, written, 2)

    nb.press(1, "undo"), nb.strip_outputs(), nb.restart(), kernel.run("%config Squilla.replay = 'strict'")
    nb.run_all(), kernel.run("%config Squilla.replay = 'auto'")
    server.script("Hello.", "Afresh.")
    nb.add("%agent hello")
    assert masses() == [4000, 5000] and "1000" not in sent(server) and "Convert to" not in sent(server)
    nb.edit(1, "to kg", "it"), nb.run(1)
    assert "----" not in nb.sources[1]


def test_deleting_an_undo_cell_comments_the_code_out(analysis, kernel, masses):
    nb = analysis
    nb.add("%squilla undo"), nb.run_all()
    assert CONVERT in nb.sources[1] and masses() == [4000, 5000] and nb.plan_refresh()["cells"] == []
    nb.delete(2), nb.say_order()
    kernel.until(lambda: "agent undone" in nb.sources[1])
    nb.run(1, wish="redo")
    assert masses() == KG


def test_keep_as_cells_leaves_no_turn_and_undo_brings_it_back(analysis, server, masses):
    nb, written = analysis, analysis.sources
    for _ in range(2):
        nb.press(1, "keep")
        assert [cell["cell_type"] for cell in nb.cells] == ["code", "markdown", "code", "markdown"]
        assert nb.sources[2] == CONVERT and "not updated" in nb.sources[3]
        assert nb.plan_refresh()["cells"] == []
        nb.add("%squilla undo"), nb.delete(-1)
        assert nb.sources == written and masses() == KG
        assert "Replayed" in nb.run(1).text and masses() == KG

    first = nb.add("%squilla keep").printed.split("\n")[0]
    nb.restart()
    assert nb.run_all()[-1].printed.split("\n")[0] == first
    assert masses() == KG and len(server.requests) == 2


def test_nothing_is_kept_until_the_page_says_so(page, server, masses):
    server.script(python(CONVERT), "Done.")
    nb = page(LOAD, "pass\n%agent -y convert", markdown("end"))
    nb.run_all()
    nb.answers_the_link = False
    assert "did not answer" in nb.add("%squilla keep").printed
    nb.delete(-1)
    nb.answers_the_link = True
    nb.restart(), nb.run_all()
    assert len(nb.cells) == 3 and masses() == KG


@pytest.mark.parametrize("start", ["%%agent -y\n", "%agent -y "])
def test_writing_the_code_changes_no_earlier_message_so_the_prompt_cache_holds(page, server, start):
    nb = page("x = 1")
    nb.run(0)
    for number in range(3):
        server.script(python(f"y{number} = x + {number}"), "Done.")
        nb.add(f"{start}Step {number}.")
    assert all("agent code" in source for source in nb.sources[1:])
    for earlier, later in itertools.pairwise(request["messages"] for request in server.requests):
        assert later[: len(earlier)] == earlier


def test_undo_is_still_offered_once_a_second_run_has_skipped_the_code(analysis, masses):
    nb = analysis
    assert all("not run again" in nb.run(1).text for _ in range(2))
    assert nb.press(1, "undo") == "Restored: masses." and masses() == [4000, 5000]
    assert "agent undone" in nb.sources[1] and "undo" not in nb.buttons(1)


def test_undo_removes_a_database_that_only_the_turns_own_connection_had_open(page, server, folder):
    makes = "con = sqlite3.connect('new.db')\npandas.DataFrame({'m': masses}).to_sql('birds', con)"
    server.script(python(makes), "Stored.")
    nb = page(f"import sqlite3, pandas\n{LOAD}", "%agent -y store them")
    nb.run_all(), nb.edit(0, "5000", "7000"), nb.run(0)
    assert nb.plan_refresh()["cells"][0]["writes"] == "to a database"
    assert nb.press(1, "undo") == "Removed con, new.db." and not (folder / "new.db").exists()
