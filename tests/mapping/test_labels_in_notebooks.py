"""Maps and their labels in a real kernel: the output, hand edits, the history, exports and the next turn."""

import nbclient
import nbformat
from support.maps import answering

ROWS = "import pandas as pd\nrows = pd.Series(['cod', 'eel', 'oak', 'ray'], index=[7, 8, 9, 10])"
MAP = "%%agent --each rows --type bool --out fish\nIs it a fish? $`item`"


def opened(page, server, *cells):
    answering(server, lambda prompt: "false" if "oak" in prompt else "true")
    notebook = page(ROWS, MAP, *cells)
    return notebook, notebook.run_all()


def test_a_map_shows_its_counts_and_sets_hand_edits_aside_when_it_runs_again(page, kernel, server):
    notebook, ran = opened(page, server)
    assert "» Counts: yes 3 (75%), no 1 (25%)." in ran[1].text and "fish.to_series()" in ran[1].text
    assert "edit" not in notebook.run(1).text
    for _ in range(2):
        kernel.run("fish[0] = False")
        assert "your 1 edit is in fish_edited." in notebook.run(1).text
    assert kernel.value("fish[0], fish_edited[0]") == (True, False)


def test_a_map_is_in_the_history_the_export_and_what_the_next_turn_is_told(page, server, folder):
    notebook, _ = opened(page, server)
    for is_restored in (False, True):
        history = notebook.add("%squilla history").printed
        assert "4 items answered" in history and "Is it a fish?" in history
        notebook.add(f"%squilla export out{is_restored}.md")
        assert "Is it a fish?" in (folder / f"out{is_restored}.md").read_text("utf-8")
        notebook.add(f"%agent What was asked? {is_restored}")
        assert "".join(server.said("user")).count("Is it a fish? $`item`") == 1
        notebook.save()
        notebook.restart()


def test_an_unattended_review_waits_for_nobody_and_an_export_can_check_the_labels(page, kernel, server, folder):
    notebook, _ = opened(page, server)
    unattended = kernel.run("fish.review('checked.csv')")
    assert list(unattended.outputs[0]["data"]) == ["text/plain"] and "checked.csv" in unattended.text
    sheet = folder / "checked.csv"
    sheet.write_text(sheet.read_text("utf-8").replace(',"",', ',"yes",'), "utf-8")
    here = notebook.add("fish.review('checked.csv')\nprint(fish.methods('checked.csv'))").printed
    notebook.add("%squilla export out.ipynb")
    exported = nbclient.execute(nbformat.read(folder / "out.ipynb", as_version=4), cwd=str(folder))
    assert "accuracy was 75.0%" in here and exported.cells[-1].outputs[0].text == here
