"""The document from each of its sources, and the conversation that it gives."""

import json
import time

import pytest
from support.kernel import needs_clicks
from support.page import code, markdown

each_source = pytest.mark.parametrize("source", ["link", "file", "log"])
with_markdown = pytest.mark.parametrize("source", ["link", "file"])


def sent(server):
    return json.dumps(server.requests[-1]["messages"])


def answers(server):
    return [text for text in server.said("assistant") if text]


@each_source
def test_deleted_cells_and_old_versions_are_not_sent(page, server, source):
    server.script("One.", "Two.", "Three.")
    nb = page("x = 'old'", "scratch = 99", "%agent one", "%agent two", "%agent three", source=source)
    nb.run_all(), nb.delete(3), nb.delete(1), nb.run(0, "x = 'new'"), nb.add("%agent four")
    assert answers(server) == ["One.", "Three."] and "x = 'new'" in sent(server)
    assert "x = 'old'" not in sent(server) and "scratch = 99" not in sent(server)


@with_markdown
def test_moving_and_inserting_cells_changes_the_conversation(page, server, source):
    server.script("One.", "Two.", "Between.")
    nb = page("%agent one", "%agent two", source=source)
    nb.run_all(), nb.add("%agent between", 1)
    assert answers(server) == ["One."]
    nb.cells.reverse()
    nb.add("%agent last")
    assert answers(server) == ["Two.", "Between.", "One."]


@with_markdown
def test_a_notebook_that_only_grows_keeps_earlier_messages_identical(page, server, source):
    nb = page(markdown("Notes."), "x = 1", "%agent one", source=source)
    nb.run_all(), nb.add("y = 2"), nb.add("%agent two"), nb.add("%agent three")
    first, second, third = (request["messages"] for request in server.requests)
    assert second[: len(first)] == first and third[: len(second)] == second


@with_markdown
def test_after_a_restart_the_turns_back_to_the_last_reset_are_sent_without_running(page, server, kernel, source):
    server.script("Before.", [("run_python", {"code": "made = 1"})], "After.")
    nb = page("%agent one", "%squilla reset", "%agent -y two", source=source)
    nb.run_all(), nb.restart(), nb.add("%agent Where were we?")
    assert answers(server) == ["After."] and "The kernel is new" in sent(server)
    assert not kernel.value("'made' in globals()")


@with_markdown
def test_the_outline_says_which_cells_have_not_run_or_were_edited(page, server, source):
    nb = page("a = 1", "b = 2", "1 / 0", source=source)
    nb.run(0), nb.run(2, check=False)
    nb.cells[0]["source"] = "a = 5"
    nb.add("%agent look")
    first, second, third = server.said("user")[0].partition("state):\n")[2].split("\n")[:3]
    assert "edited after it ran: a = 5" in first and "not run in this kernel" in second and "failed" in third


def test_a_cell_that_the_prompt_names_goes_whole_from_a_long_notebook(page, server):
    long = "\n".join(f"line_{n} = {n}" for n in range(200))
    nb = page(*(f"v{n} = {n}" for n in range(3)), long, *(f"w{n} = '{'x' * 200}'" for n in range(300)))
    nb.add("%agent Explain cell 4")
    assert long in server.said("user")[0] and len(server.said("user")[0]) < 40_000


@with_markdown
def test_below_samples_markdown_and_outputs_are_withheld_and_secrets_are_masked_at_any_level(page, server, source):
    cells = [markdown("The mean was 41.5"), "print(7 * 1111)", "api_key = 'abcdefghijklmnop'"]
    nb = page(*cells, source=source)
    nb.run(1), nb.add("%agent look")
    assert "41.5" in sent(server) and "7777" in sent(server) and "abcdefghijklmnop" not in sent(server)
    nb.cells[-1] = code("%squilla privacy schema")  # it has not run
    assert "Privacy is schema" in nb.add("%agent look again").text
    assert "41.5" not in sent(server) and "7777" not in sent(server) and "7 * 1111" in sent(server)


@pytest.mark.parametrize(
    "metadata",
    [{"colab": {"cell_id": "Xy12"}}, {"cellId": "vscode-notebook-cell:/home/someone/a.ipynb#W1sZmlsZQ%3D%3D"}],
    ids=["Colab", "VS Code"],
)
def test_other_front_ends_ids_let_a_cell_replay_and_no_path_is_stored(kernel, server, folder, metadata):
    cells = [kernel.run("%agent go", stdin=True, **metadata) for _ in range(2)]
    assert len(server.requests) == 1 and "Replayed" in cells[1].text
    assert "someone" not in json.dumps(cells[0].outputs) + (folder / ".squilla" / "journal.jsonl").read_text("utf-8")


def test_a_renamed_file_is_found_by_its_ids_and_corrected_by_what_has_run_since(page, server, kernel, folder):
    nb = page(markdown("Use metres."), "x = 'saved'", source="file")
    nb.run_all()
    (folder / "a.ipynb").rename(folder / "b.ipynb")
    nb.source = "log"  # it is not saved again
    nb.run(1, "x = 'unsaved'"), nb.add("%agent look")
    assert all(words in sent(server) for words in ("Use metres.", "x = 'unsaved'", "b.ipynb"))
    assert "x = 'saved'" not in sent(server)


def test_without_ids_the_file_is_found_by_the_sources_that_have_run(kernel, server, folder):
    for name, words in (("a", "alpha = 1"), ("b", "beta = 2")):
        cells = [markdown(f"About {name}."), *(code(f"{words} + {n}") for n in range(30)), code("%agent look")]
        (folder / f"{name}.ipynb").write_text(json.dumps({"cells": cells}))
    for n in range(30):
        kernel.run(f"beta = 2 + {n}")
    kernel.run("%agent look")
    assert "About b." in sent(server) and "About a." not in sent(server)


@pytest.mark.parametrize("damage", [lambda text: text[:200], lambda _: "", lambda _: '{"cells": [1]}', lambda _: "[]"])
def test_a_broken_file_is_passed_over(page, server, folder, damage):
    nb = page(markdown("Use metres."), "x = 1", source="file")
    nb.run_all()
    (folder / "a.ipynb").write_text(damage((folder / "a.ipynb").read_text()))
    nb.source = "log"
    nb.add("%agent look")
    assert "x = 1" in sent(server) and "Notebook: the cells that have run" in nb.add("%squilla status").printed


def test_another_notebook_under_our_name_is_passed_over(page, server, folder):
    nb = page("x = 1", "y = 2", source="file")
    nb.run_all()
    (folder / "a.ipynb").write_text(json.dumps({"cells": [markdown("Someone else's."), code("z = 3")]}))
    nb.source = "log"
    nb.add("%agent look")
    assert "Someone else's" not in sent(server) and "y = 2" in sent(server)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_another_editor_saves_it_gives_the_same_cells(page, server, folder, encoding):
    nb = page(markdown("Use °C.\r\nAlways."), "x = 1", source="file")
    nb.run_all()
    (folder / "a.ipynb").write_text((folder / "a.ipynb").read_text(encoding="utf-8"), encoding, newline="\r\n")
    nb.source = "log"
    nb.add("%agent look")
    assert "Use °C.\nAlways." in server.said("user")[0]


@needs_clicks
def test_a_link_that_does_not_answer_gives_way_to_the_saved_file(page, server):
    nb = page(markdown("Use metres."), "x = 1")
    nb.run_all(), nb.save()
    assert "on the screen" in nb.add("%squilla status").printed
    nb.answers_the_link = False
    time.sleep(0.01)
    nb.add("%agent look")
    assert "Use metres." in sent(server) and "edit_cell" not in json.dumps(server.requests[-1]["tools"])
    assert "as last saved" in nb.add("%squilla status").printed


@with_markdown
def test_a_turn_above_a_reset_gets_the_earlier_answers_and_its_context_anew(page, server, source):
    server.script("One.", "Two.")
    nb = page("x = 'needle'", "%agent one", "%agent two", "%squilla reset", source=source)
    nb.run_all(), nb.add("%agent three", 3)
    *earlier, last = server.said("user")
    assert answers(server) == ["One.", "Two."] and earlier == ["one", "two"]
    assert "x = 'needle'" in last
