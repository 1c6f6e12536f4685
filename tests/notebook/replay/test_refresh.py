"""Answers that are out of date, the Refresh that mends them, and renewing by the same method."""

import pytest
from support.analysis import CONVERT, HEAVIER, LOAD, numbers, python, sent
from support.kernel import needs_clicks
from support.page import markdown
from support.server import by_prompt, chunks_of, hang, status

pytestmark = needs_clicks


@pytest.fixture
def chain(page, server):
    """Turns make a, then b from it, and then answer from b. A fourth needs none of them."""
    steps = ["a = n + 1", "b = a * 10", "print(b)", "print(other)"]
    answers = ["Made a.", "Made b.", "It is 20.", "It is 77."]
    server.script(*(reply for step, answer in zip(steps, answers, strict=True) for reply in (python(step), answer)))
    prompts = ["%%agent -y\nfirst", "%%agent -y\nsecond", "%%agent -y\nthird", "other = 77", "%%agent -y\nfourth"]
    nb = page("import math\nfrom math import sqrt\ndef f(): pass", "n = 1", *prompts)
    nb.run_all()
    return nb


def test_an_early_change_marks_what_depends_on_it_and_one_refresh_mends_it(chain, server, kernel):
    nb = chain
    nb.run(0), nb.run(1)
    assert nb.plan_refresh()["cells"] == []
    nb.run(1, "n = 2")
    kernel.until(lambda: nb.mark(4))
    assert nb.mark(2) == "Out of date: `n` has changed since it ran." and "`b` is out of date" in nb.mark(4)
    assert not nb.mark(6) and nb.buttons(4)[0] == "refresh"
    assert "Cell 5 is out of date" in nb.add("%squilla status").printed

    server.script("Made a.", "Made b.", "It is 30.")
    ran = nb.refresh()
    assert list(ran) == [2, 3, 4] and "Renewed: 20 → 30." in ran[4].text
    assert kernel.value("b") == 30 and len(server.requests) == 8 + 3
    kernel.until(lambda: not nb.mark(4))
    nb.restart()
    assert not any("Stale" in cell.text for cell in nb.run_all()) and len(server.requests) == 11


def test_a_turn_says_that_what_it_used_is_out_of_date_and_run_all_clears_that(chain, server):
    nb = chain
    server.script(python("a = n + 5"), "Made a.", "Noted.")
    nb.edit(2, "first", "first, but by five"), nb.run(2)
    assert "`b` is out of date, so this answer is too." in nb.run(4).text
    nb.add("%agent hello")
    assert "Out of date, as cells that they depend on have changed: b." in sent(server)
    nb.run_all()
    assert [row["why"] for row in nb.plan_refresh()["cells"]][:2] == ["its answer is stale"] * 2


def test_a_deleted_cell_marks_at_once_and_what_cannot_be_rebuilt_is_refused(chain, kernel):
    nb = chain
    nb.delete(1), nb.say_order()
    kernel.until(lambda: nb.mark(1))
    assert "undone or deleted" in nb.mark(1)
    assert nb.plan_refresh() == {"cells": [], "refusal": nb.plan_refresh()["refusal"]}
    assert "cell 2 needs `n`" in nb.plan_refresh()["refusal"]


def test_a_refresh_makes_afresh_what_is_changed_in_place(page, server, masses):
    server.script(python("masses[:] = [m / unit for m in masses]\nopen('out.txt', 'w').write('x');"), "Done.", "Done.")
    nb = page(LOAD, "unit = 1000", "%agent -y convert", "masses.append(1)")
    nb.run_all(), nb.run(1, "unit = 500")
    plan = nb.plan_refresh()
    assert numbers(plan) == [1, 3, 4] and plan["cells"][1]["writes"] == "out.txt"
    nb.refresh(plan)
    assert masses() == [8, 10, 1] and nb.plan_refresh()["cells"] == []


@pytest.mark.parametrize("is_interrupted", [True, False])
def test_a_refresh_takes_up_a_renewal_that_did_not_finish(analysis, server, kernel, masses, is_interrupted):
    nb = analysis
    nb.run(0, HEAVIER)

    def interrupts(exchange):
        kernel.interrupt()
        hang()(exchange)

    server.script(interrupts if is_interrupted else status(400))
    stopped = nb.refresh(check=False)[1]
    assert stopped.status == "error" and "Not found in any output" not in stopped.text
    assert numbers(nb.plan_refresh())[-1:] == [2] and nb.buttons(1)[0] == "refresh"
    server.script("The mean is 5.5 kg.")
    assert "Renewed: 4.5 → 5.5." in nb.refresh()[1].text
    assert masses() == [4, 7] and nb.plan_refresh()["cells"] == []
    assert nb.press(1, "undo") == "Restored: masses." and masses() == [4000, 7000]


@pytest.mark.parametrize("rewrites", [False, True])
def test_a_renewal_names_a_file_of_its_own_that_still_has_an_old_number(page, server, rewrites):
    def write(total):
        return [("write_file", {"path": "summary.md", "content": f"They weigh {total} g."})]

    server.script(python("print(sum(masses))"), write(9000), "It is 9000.")
    nb = page(LOAD, "%agent -y sum up")
    nb.run_all(), nb.run(0, HEAVIER)
    server.script(*[[("read_file", {"path": "summary.md"})], write(11000)] * rewrites, "It is 11000.")
    renewed = nb.refresh()[1].text
    assert "Renewed: 9000 → 11000" in renewed and ("summary.md still says 9000." in renewed) != rewrites


def test_a_renewal_is_one_request_with_the_code_the_new_results_and_the_old_answer(analysis, server, masses):
    nb, written = analysis, analysis.sources[1]
    nb.cells.append(markdown("They weigh 4.5 kg."))
    nb.run(0, HEAVIER)
    assert "Stale" in nb.run(1).text and nb.buttons(1)[0] == "refresh"
    server.script("The mean is 5.5 kg.")
    renewed = nb.refresh()[1]
    assert not renewed.prompts and len(server.requests) == 3 and masses() == [4, 7]
    assert server.said("tool") == ["5.5"] and CONVERT in sent(server) and "The mean is 4.5 kg." in sent(server)
    assert "Renewed: 4.5 → 5.5." in renewed.text and "Markdown cell 3 still says 4.5." in renewed.text
    assert "mean is 4.5" not in str(renewed.outputs) and nb.sources[1] == written
    assert nb.press(1, "undo") == "Restored: masses." and masses() == [4000, 7000]


@pytest.mark.parametrize("source", ["link", "file"])
def test_code_that_no_longer_fits_is_mended_and_the_change_is_shown(page, server, kernel, source):
    server.script(python("total = row['a']"), python("print(total)"), "It is 11.")
    nb = page("row = {'a': 11}", "%agent -y sum", source=source)
    nb.run_all(), nb.run(0, "row = {'A': 12}"), kernel.run("%squilla refresh")
    server.script(python("total = row['A']\nprint(total)"), "It is 12.")
    renewed = nb.run(1)
    assert "KeyError" in sent(server, -2) and "print(total)" in sent(server, -2)
    assert "Its code had to change" in renewed.html and "Renewed: 11 → 12." in renewed.text
    assert source == "file" or nb.sources[1].endswith("----\ntotal = row['A']\nprint(total)")
    nb.restart()
    assert "Stale" not in nb.run_all()[1].text and kernel.value("total") == 12


def test_an_old_result_of_a_command_is_not_given_to_the_model_as_new(page, server, folder):
    (folder / "d.csv").write_text("1\n")
    server.script([("exec_command", {"command": "cat d.csv"})], "One line.", "I must count again.")
    nb = page("%agent -y count")
    nb.run(0), (folder / "d.csv").write_text("1\n2\n"), nb.run(0, wish="renew")
    assert server.said("tool") == ["Not run again, so its old result is left out."]


def test_a_renewal_does_not_apply_the_code_twice_if_the_model_repeats_it(analysis, server, masses):
    nb, written = analysis, analysis.sources[1]
    server.script(python(CONVERT), "It is 5.5.")
    nb.run(0, HEAVIER)
    assert nb.run(1, wish="renew").text.endswith("It is 5.5.")
    assert masses() == [4, 7] and nb.sources[1] == written and server.requests[-1]["tool_choice"] == "none"


@pytest.mark.parametrize("is_stubborn", [False, True])
def test_nor_if_it_repeats_the_code_ahead_of_a_new_call(analysis, server, masses, is_stubborn):
    look = python("print(max(masses))")
    mixed = [*python(CONVERT), *look]
    server.script(mixed, mixed if is_stubborn else look, "It is 5.5.")
    analysis.run(0, HEAVIER), analysis.add("%squilla approve all")
    assert analysis.run(1, wish="renew").text.endswith("It is 5.5.")
    assert masses() == [4, 7] and ("7.0" in server.said("tool")[-1]) != is_stubborn


def test_a_small_model_that_copies_its_old_number_is_sent_back(page, server):
    look = python("print(sum(masses))")
    server.script(look, "It is 9000.", "It is 9000.", "It is 11000.")
    nb = page("%config Squilla.context_window = 8000", "masses = [4000, 5000]", "%%agent -y\ntotal")
    nb.run_all(), nb.run(1, HEAVIER)
    assert nb.run(2, wish="renew").text.endswith("It is 11000.")


def test_a_turn_with_a_sub_agent_is_renewed_from_its_code(page, server, kernel, masses):
    scripts = {"go": [[("sessions_spawn", {"task": "help"})], [("sessions_wait", {})], "It is 4.5."]}
    server.otherwise = by_prompt(scripts | {"help": [python(CONVERT), "It is 4.5."]})
    nb = page(LOAD, "%agent -y go")
    nb.run_all(), nb.run(0, HEAVIER)
    asked = len(server.requests)
    server.script("It is 5.5.")
    assert "4.5 → 5.5" in nb.run(1, wish="renew").text
    assert masses() == [4, 7] and len(server.requests) == asked + 1


def test_a_stale_answer_never_binds_out_unasked(page, server, kernel):
    server.script(python("print(len(rows))"), "1")
    nb = page("rows = [1]", "%agent -y --type int --out n count", source="file")
    nb.run_all(), nb.run(0, "rows = [1, 2]\ndel n"), nb.save()
    failed = kernel.attempt(nb.sources[1], cell_id=nb.id(1))
    assert "SQUILLA_REPLAY=refresh" in failed.error and not kernel.value("'n' in dir()")
    assert "Stale" in nb.run(1, answers=["k"]).text and kernel.value("n") == 1
    server.script("2")
    nb.run(1, answers=[""])
    assert kernel.value("n") == 2 and "Stale" not in nb.run(1).text


def test_refresh_mode_renews_each_stale_answer_and_leaves_the_notebooks_own(analysis, server, kernel, masses):
    nb = analysis
    nb.save(), nb.restart(), kernel.run("%config Squilla.replay = 'refresh'")
    kernel.run(HEAVIER, cell_id=nb.id(0))
    server.script("The mean is 5.5 kg.")
    assert kernel.run(nb.sources[1], cell_id=nb.id(1)).text.endswith("The mean is 5.5 kg.")
    nb.restart()
    replayed = nb.run_all()[1].text
    assert replayed.endswith("The mean is 4.5 kg.") and "Stale" not in replayed and len(server.requests) == 3


def test_a_start_over_that_no_copy_serves_is_rebuilt_first(analysis, server, masses):
    nb = analysis
    nb.add("masses.append(1.0)"), nb.edit(1, "to kg", "to kilograms")
    refused = nb.run(1, answers=[""], check=False)
    assert "run cells 1, 2, 3 again" in refused.error and masses() == [4, 5, 1] and len(server.requests) == 2
    server.script(python(CONVERT), "Done.")
    nb.refresh(nb.offered, answers=["", "y"])
    assert masses() == [4, 5, 1] and nb.plan_refresh()["cells"] == []


def test_an_undo_that_no_copy_serves_offers_to_rebuild(analysis, server, masses):
    nb = analysis
    server.script(python("masses.append(1.0)"), "Added.", "Added.")
    nb.add("%agent -y add one")
    assert "run cells 1, 3 again" in nb.press(1, "undo")
    nb.refresh(nb.offered)
    on_screen = masses()
    nb.restart(), nb.run_all()
    assert on_screen == masses() == [4000, 5000, 1]


# Turns whose code is only in a record


@pytest.fixture
def recorded(page, server):
    def run(*replies, flags=""):
        server.script(*replies)
        nb = page(LOAD, f"pass\n%agent -y {flags}convert")
        nb.run_all()
        return nb

    return run


def test_a_kept_turns_answer_is_stale_when_the_data_changes(recorded):
    nb = recorded(python(CONVERT), "The mean is 4.5 kg.")
    nb.press(1, "keep")
    assert "Stale" not in nb.run(1).text + nb.run_all()[1].text
    nb.edit(0, "5000", "7000")
    assert "Stale" in nb.run_all()[1].text


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("wish", ["fresh", None])
def test_asking_again_after_keep_converts_once(recorded, server, masses, wish, restarts):
    nb = recorded(python(CONVERT), "Done.", python(CONVERT), "Again.")
    nb.press(1, "keep")
    if restarts:
        nb.restart(), nb.run(0)
    nb.run(1, nb.sources[1] + ("" if wish else " please"), wish=wish)
    assert masses() == [4, 5] and len(nb.cells) == 2
    nb.restart(), nb.run_all()
    assert masses() == [4, 5]


def test_keep_takes_along_what_later_code_needs_of_a_failed_call(recorded, kernel):
    nb = recorded(python("unit = 1000"), python("half = unit / 2\nhalf.nope"), python("out = half + 1"), "Done.")
    nb.press(1, "keep"), nb.restart(), nb.run_all()
    assert kernel.value("out") == 501


def test_keep_it_binds_the_old_answer_too(page, server, kernel):
    server.script(python("x = 1"), "3", python("y = best + x"), "Done.")
    nb = page("pass\n%agent --type int -o best pick")
    nb.run(0, answers=["y"]), nb.run(0, "pass\n%agent go on", answers=["k", "y"])
    nb.restart(), nb.run_all()
    assert kernel.value("y") == 4


def test_an_undone_turn_stays_undone_through_a_refresh(recorded, kernel, server, masses):
    nb = recorded(python(CONVERT), "The mean is 4.5 kg.")
    nb.press(1, "undo"), nb.edit(0, "5000", "7000"), nb.add("%squilla refresh"), nb.run_all()
    assert masses() == [4000, 7000] and len(server.requests) == 2


def test_an_undo_in_an_unattended_run_outlasts_its_cell(page, server, kernel, masses):
    server.script(python(CONVERT), "Done.")
    nb = page(LOAD, "%agent -y convert", "%squilla undo", source="file")
    for _ in range(2):
        nb.save(), nb.restart()
        for source in nb.sources:
            kernel.run(source)
        assert masses() == [4000, 5000]
        nb.cells[2:] = []


# Cells that a turn wrote


def test_a_replay_says_that_its_work_on_cells_is_gone(page, server):
    nb = page("x = 1 +", "%agent -y fix")
    edit = ("edit_cell", {"cell": nb.id(0), "source": "x = 1"})
    server.script([edit, ("add_cell", {"source": "y = 2"})], "Fixed.")
    nb.run(1)
    assert "is gone" not in nb.run(1).text
    nb.cells[0]["source"] = "x = 1 +"
    nb.delete(2)
    assert "Its work is gone: 1 cell that it added is deleted; cell 1 is as it was before." in nb.run(1).text


def test_built_cells_are_in_order_run_alone_and_are_replaced_by_asking_again(page, server, kernel):
    nb = page("%agent -y build", "end = 0")
    adding = [("add_cell", {"source": s, "after": nb.id(1), "run": True}) for s in ("a = base + 1", "b = a + 1")]
    for wish in (None, "fresh"):
        server.script(python("base = 1", "print('a look')"), adding, "Built.")
        nb.run(0, wish=wish)
        assert nb.sources[1:] == ["end = 0", "base = 1", "a = base + 1", "b = a + 1"]
        assert "base" not in nb.sources[0]
    nb.delete(0), nb.restart(), nb.run_all()
    assert kernel.value("b") == 3


def test_a_renewal_is_not_given_the_old_outputs_of_the_cells_that_the_turn_built(page, server, kernel):
    total = "total = sum(masses)\nprint(total)"
    server.script([("add_cell", {"source": total, "run": True})], "They weigh 9000.0 g.")
    nb = page(LOAD, "%agent -y build")
    nb.run_all()
    for mass in (7000.0, 8000.0):
        nb.run(0, f"masses = [4000.0, {mass}]")
        server.script(python(total, scratch=True), f"They weigh {4000 + mass} g.")
        asked = len(server.requests)
        renewed = nb.refresh()[1]
        first = server.said("tool", asked)[0]
        assert first.startswith(f"[Added cell {nb.id(2)[:8]}.]") and first.count("its old output is left out") == 1
        assert "9000" not in first and f"→ {4000 + mass}" in renewed.text
        assert (nb.sources[2:], kernel.value("total")) == ([total], 4000 + mass)
        nb.restart()
        assert "Stale" not in nb.run_all()[1].text


@pytest.mark.parametrize("restarts", [False, True])
def test_asking_again_replaces_the_cells_that_a_renewed_turn_had_built_and_mended(page, server, restarts):
    def mend(exchange):
        exchange.stream(chunks_of([("edit_cell", {"cell": nb.id(3), "source": "print(total)", "run": True})]))

    adding = [("add_cell", {"source": s, "run": True}) for s in ("total = sum(masses)", "print(totl)", "mine = 1")]
    server.script(adding, mend, "They weigh 9000.0 g.")
    nb = page(LOAD, "%agent -y build")
    nb.run_all(), nb.run(0, HEAVIER), nb.edit(4, "1", "2")
    server.script("They weigh more.", [("add_cell", {"source": "anew = 1"})], "Built.")
    assert "Renewed" in nb.refresh()[1].text
    if restarts:
        nb.restart(), nb.run(0)
    nb.run(1, wish="fresh")
    assert nb.sources[2:] == ["anew = 1", "mine = 2"]


def test_starting_over_removes_the_cells_that_a_renewed_turn_was_kept_as(page, server):
    server.script(python("total = sum(masses)", "half = total / 2"), "Done.", "Done again.", "Noted.")
    nb = page(f"%config Squilla.code_in_cell = False\n{LOAD}", "%agent -y add up")
    nb.run_all(), nb.press(1, "keep")
    assert "half" in nb.sources[-1]
    nb.edit(0, "5000", "7000"), nb.run(0)
    assert "Renewed" in nb.refresh()[1].text
    nb.run(1, "%agent -y something else")
    assert nb.sources[2:] == []


def test_only_showing_the_answer_asks_no_model_that_might_run_the_code_after_all(page, server, folder):
    logs = "with open('log.txt', 'a') as file:\n    file.write('x')\nprint(sum(masses))"
    server.script(python(logs), "It is 9000.")
    nb = page(LOAD, "%agent -y log it")
    nb.run_all(), nb.run(0, HEAVIER)
    shown = nb.refresh(answers=["n"])[1]
    assert "Stale" in shown.text and len(server.requests) == 2 and (folder / "log.txt").read_text() == "x"
    server.script("It is 11000.")
    assert "Renewed: 9000 → 11000." in nb.refresh(answers=["y"])[1].text and (folder / "log.txt").read_text() == "xx"


def test_a_replay_whose_code_now_fails_offers_refresh(analysis, server, kernel):
    nb = analysis
    nb.cells[0]["source"] = "weights = [4000.0, 7000.0]"
    nb.restart()
    assert "The replay stopped" in nb.run_all(check=False)[1].error and nb.buttons(1)[0] == "refresh"
    server.script(python(CONVERT.replace("masses", "weights")), "The mean is 5.5 kg.")
    assert list(nb.refresh(answers=["y"])) == [1] and kernel.value("weights") == [4, 7]
    assert nb.plan_refresh()["cells"] == []
