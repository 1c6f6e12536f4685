"""Marks and Refresh for maps and background turns."""

import pytest
from support.analysis import HEAVIER, LOAD, numbers, python
from support.kernel import needs_clicks
from support.server import by_prompt, chunks_of, hang

pytestmark = needs_clicks


# Maps


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_refresh_asks_a_map_about_the_new_rows_before_its_answers_are_used(page, server, kernel, is_stopped):
    def answer(exchange):
        exchange.stream(chunks_of("true" if "cod" in str(server.said("user")) else "false"))

    def interrupts(exchange):
        kernel.interrupt()
        hang()(exchange)

    server.otherwise = answer
    label = "%%agent --each names --type bool --out is_fish -j 1\n$`question` $`item`"
    cells = ["question = 'A fish?'", "names = ['cod', 'cat']", label, "pairs = dict(zip(names, is_fish))"]
    nb = page(*cells)
    nb.run_all(), nb.run(2)
    assert nb.plan_refresh()["cells"] == []
    nb.run(1, "names = ['dog', 'cod', 'cat']")
    kernel.until(lambda: nb.mark(2) == "Out of date: `names` has changed since it ran.")
    if is_stopped:
        server.script(interrupts)
        nb.refresh(check=False)
    assert list(nb.refresh()) == [2, 3] and len(server.requests) == 3 + is_stopped
    assert kernel.value("pairs") == {"dog": False, "cod": True, "cat": False}
    assert nb.plan_refresh()["cells"] == []
    nb.run(0, "question = 'A bird?'")
    assert numbers(nb.plan_refresh()) == [3, 4]


def test_a_map_is_not_out_of_date_for_the_column_that_its_answers_became(page, server):
    server.otherwise = by_prompt({}, "true")
    label = "%%agent --each rows --type bool --out is_fish\nA fish? $`item['name']`"
    nb = page("rows = [{'name': 'cod'}]", label, "rows[0]['is_fish'] = is_fish[0]")
    nb.run_all(), nb.run(1)
    assert nb.plan_refresh()["cells"] == []
    nb.run(0, "rows = [{'name': 'eel'}]")
    assert numbers(nb.plan_refresh()) == [2, 3]


def test_a_map_that_could_not_begin_stays_out_of_date(page, server, kernel):
    server.otherwise = by_prompt({}, "true")
    nb = page("names = ['cod']", "%%agent --each names --type bool --out is_fish\nA fish?", "%squilla status")
    nb.run_all(), nb.run(0, "names = ['eel', 'cat']")
    nb.add("%config Squilla.replay = 'strict'")
    assert nb.run(1, check=False).status == "error"
    assert numbers(nb.plan_refresh()) == [2]


# Background turns


def test_a_refresh_makes_afresh_what_a_background_turn_made(page, server, kernel):
    server.script(python("total = sum(masses)"), "Added up.")
    nb = page(LOAD, "%agent -y --bg --out job add up", "%squilla wait", "half = total / 2")
    nb.run_all()
    assert nb.plan_refresh()["cells"] == []
    nb.run(0, HEAVIER)
    kernel.until(lambda: nb.mark(1) == "Out of date: `masses` has changed since it ran.")
    assert "Stale" in nb.refresh()[1].text and numbers(nb.plan_refresh()) == [2, 4]
    server.script(python("total = sum(masses)"), "Added up again.")
    nb.refresh()
    assert kernel.value("half") == 5500 and nb.plan_refresh()["cells"] == []
