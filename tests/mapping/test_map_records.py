"""Paid answers are kept, travel with the notebook, and stay with the map that got them."""

import html
import itertools
import json
import shutil

import pytest
from support.maps import answering, asked, journalled
from support.server import by_prompt

from squilla_nb.journal.store import Journal

LIMIT = "__import__('squilla_nb.notebook.magics.map_answers', fromlist=['_']).MAX_RECORD = {}"
ROWS = "rows = list('abc')"


def numbered(server):
    """Give every request an answer of its own."""
    numbers = itertools.count()
    return answering(server, lambda row: f"{row}{next(numbers)}")


def hand_over(notebook, folder):
    """Leave only the saved notebook, as a co-author gets it."""
    notebook.save()
    shutil.rmtree(folder / ".squilla")
    notebook.restart()


def test_a_record_of_over_a_megabyte_replays_from_the_notebook_and_every_answer_can_be_opened(page, server, folder):
    answering(server, lambda n: f"<b>{n}</b> {'long ' * 18_000}end{n}")
    notebook = page("%%agent --each range(12) --out labels\n$`item`")
    first = notebook.run(0)
    record = first.outputs[0]["metadata"]["squilla_record"]
    assert len(json.dumps(record)) > 1_050_000 and len(asked(server)) == len(record["items"]) == 12
    assert all(html.escape(item["text"]) in first.html for item in record["items"])
    hand_over(notebook, folder)
    assert "Replayed" in notebook.run(0).text and not server.requests


def test_the_output_shows_the_calls_and_the_unsampled_rows_that_its_record_holds(page, server):
    server.otherwise = by_prompt({row: [[("look", {"word": row})], f"said {row}"] for row in "abcdefg"})
    source = "%%agent -t look --each list('abcdefg') {}\n$`item`"
    notebook = page("def look(word: str): return 'x' * 20_000 + f'hidden {word}'", source.format(""))
    notebook.run_all()
    cell = notebook.run(1, source.format("--sample 1"))
    items = cell.outputs[0]["metadata"]["squilla_record"]["items"]
    results = [item["turn"]["rounds"][0]["calls"][0]["result"] for item in items]
    assert len(results) == 7 and all(html.escape(result, quote=False) in cell.html for result in results)
    assert "6: said g" in cell.html


def test_past_the_limit_a_co_author_is_asked_and_an_unattended_run_never_pays(page, kernel, server, folder, request):
    kernel.run(LIMIT.format(500))
    request.addfinalizer(lambda: kernel.run(LIMIT.format(10**7)))
    source = "%%agent --each list('abcdef') --out labels\n$`item`"
    notebook = page(source)
    first = notebook.run(0)
    assert "only in the journal" in first.text and not first.outputs[0]["metadata"]["squilla_record"]["items"]
    assert "Replayed" in notebook.run(0).text and len(asked(server)) == 6

    hand_over(notebook, folder)
    assert "too many to save" in kernel.attempt(source).error
    assert "too many to save" in notebook.run(0, check=False, answers=["n"]).error
    hand_over(notebook, folder) if (folder / ".squilla").exists() else notebook.save()
    assert "too many to save" in kernel.attempt(source).error and not server.requests
    assert "6 results" in notebook.run(0, answers=["y"]).prompts[0] and len(asked(server)) == 6
    assert not notebook.run(0).prompts and not server.requests


@pytest.mark.parametrize("other", ["rows[1:2] --out p2", "rows --out p2", "rows --out p1"])
def test_another_cells_fresh_run_leaves_a_maps_answers(page, kernel, server, folder, other):
    numbered(server)
    notebook = page(ROWS, "%%agent -j 1 --each rows --out p1\n$`item`", f"%%agent --fresh --each {other}\n$`item`")
    notebook.run_all()
    for _ in range(2):
        notebook.run(0)
        notebook.run(1)
        assert kernel.value("p1") == ["a0", "b1", "c2"]
        hand_over(notebook, folder)


def test_a_map_keeps_the_answers_that_it_took_from_a_pilot_and_its_own_fresh_ones(page, kernel, server):
    numbered(server)
    pilot, whole = "%%agent --each rows --sample 1 --out p {}\n$`item`", "%%agent -j 1 --each rows -o q {}\n$`item`"
    notebook = page(ROWS, pilot.format(""), whole.format(""))
    notebook.run_all()
    notebook.run(1, pilot.format("--fresh"))
    notebook.run(2)
    assert kernel.value("p, q") == (["a3", None, None], ["a0", "b1", "c2"])
    notebook.run(2, whole.format("--fresh"))
    notebook.delete(2)
    notebook.add(whole.format(""))
    assert kernel.value("q") == ["a4", "b5", "c6"]


def test_a_programs_spot_check_leaves_its_map_and_a_fresh_map_lasts_as_rows_are_added(server, folder):
    def run(rows, **options):
        return journalled(server).map_sync("$`item`", list(rows), concurrency=1, **options)

    numbered(server)
    assert run("abc") == ["a0", "b1", "c2"]
    assert run("b", fresh=True) == run("b") == ["b3"]
    assert run("abc") == run("abcd")[:3] == ["a0", "b1", "c2"]
    assert run("abcd", fresh=True) == run("abcde")[:4] == run("abcde")[:4] == ["a5", "b6", "c7", "d8"]


@pytest.mark.parametrize("room_at", ["c", "the next run"])
def test_answers_that_met_a_full_disk_are_written_once_it_has_room(server, folder, monkeypatch, room_at):
    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as disk:
        disk.setattr(Journal, "append", full)
        agent = journalled(answering(server, lambda row: (row == room_at and disk.undo()) or row.upper()))
        agent.map_sync("$`item`", list("abc"), concurrency=1)
    if room_at == "the next run":
        agent.map_sync("$`item`", list("abc"))
    assert journalled(server, replay="strict").map_sync("$`item`", list("abc")) == list("ABC")
    assert len(server.requests) == 3
