"""Run All, in real kernels. A new session in the same kernel stands for a restart, except where that matters."""

import json
import os
import shutil
import subprocess
import sys

import nbformat
import pytest
from support.kernel import Kernel, execute, needs_clicks
from support.protocols import Anthropic

LOAD = "rows = [int(n) for n in open('data.txt').read().split()]"


def replayed(cell):
    return "Replayed, with no model call" in cell.text


def stale(cell):
    return next((line for line in cell.text.split("\n") if line.startswith("Stale")), "")


def test_a_replay_rebuilds_the_kernel_binds_the_value_and_is_marked(lab, kernel, server, folder):
    steps = [
        ("run_python", {"code": "time.sleep(0.3); total = sum(rows)"}),
        ("exec_command", {"command": "echo once>> log"}),
    ]
    server.script([*steps, ("propose_cell", {"code": "total"})], "6")
    lab("load", LOAD)
    first = lab("a", "%agent -y --type int -o n Sum it")
    record = first.outputs[0]["metadata"]["squilla_record"]
    assert "[1, 2, 3]" not in json.dumps(record) and (folder / ".squilla" / ".gitignore").read_text() == "*\n"
    lab.restart()
    lab("load", LOAD)
    again = lab("a", "%agent --type int --out m --deadline 30 Sum it")
    assert replayed(again) and "Not re-run: exec_command" in again.text and "not re-run" in again.html
    assert (kernel.value("total, m"), (folder / "log").read_text(), len(server.requests)) == ((6, 6), "once\n", 2)
    assert again.outputs[0]["metadata"]["squilla_record"] == record and not again.prompts and not again.reply["payload"]
    assert "Sum it" in kernel.run("%squilla journal").printed
    kernel.run("%squilla journal clear")
    assert not replayed(lab("a", "%agent -y --type int Sum it", check=False))


@pytest.mark.parametrize("ids", [True, False], ids=["by cell id", "by order"])
def test_deleting_a_scratch_turn_or_running_cells_between_breaks_nothing(lab, server, ids):
    server.script("One.", "Scratch.", "Two.", "Three.")
    for id, code in [
        ("load", LOAD),
        ("a", "%agent go"),
        ("s", "%agent scratch"),
        ("b", "%agent go"),
        ("c", "%agent go"),
    ]:
        lab(id, code)
    lab.restart()
    cells = [
        lab(id if ids else None, code)
        for id, code in [("load", LOAD), ("x", "print(1)"), *((id, "%agent go") for id in "abc")]
    ]
    assert [(cell.text.rpartition("\n")[2], stale(cell)) for cell in cells[2:]] == [
        ("One.", ""),
        ("Two.", ""),
        ("Three.", ""),
    ]
    assert len(server.requests) == 4


def test_fix_it_in_a_new_cell_or_after_another_error_is_a_new_question(lab):
    lab("bad", "1 / 0", check=False)
    lab("a", "%agent fix it")
    assert replayed(lab("a", "%agent fix it")) and not replayed(lab("b", "%agent fix it"))
    lab.restart()
    lab("bad", "1 / 0", check=False)
    assert replayed(lab("pasted", "%agent fix it"))  # by the same earlier turns
    lab("bad", "[][0]", check=False)
    assert not replayed(lab("pasted", "%agent fix it"))


def test_a_value_that_went_in_whole_is_part_of_the_question(lab):
    for value, expected in [("{'a', 'b'}", False), ("{'b', 'a'}", True), ("{'a', 'c'}", False)]:
        lab("v", f"x = {value}")
        assert replayed(lab("a", "%agent See $`x`")) == expected
    assert not replayed(lab("a", "%agent --fresh See $`x`"))


FRAME = "import pandas as pd\ndf = pd.DataFrame({'n': [0] * 5000 + rows + [0] * 5000, 's': 'x'})"


@pytest.mark.parametrize(
    ("before", "prompt", "answer", "says"),
    [
        (f"{LOAD}\n{FRAME}\ndel rows", "Describe df", "Fine.", "Stale: `df`: column `n` differs. To"),
        (f"{LOAD}\n{FRAME}\ndel rows", "Describe $`df`", "Fine.", "Stale: `df`: column `n` differs. To"),
        (LOAD, "What is there?", "Only `rows`.", "`rows` has changed"),
        (f"{LOAD}\nprint(sum(rows))", "Why?", "So.", "the output of the cell above has changed"),
        ("open('AGENTS.md', 'w').write(open('data.txt').read());", "Why?", "So.", "AGENTS.md has changed"),
    ],
    ids=range(5),
)
def test_each_dependency_makes_a_replay_stale(lab, kernel, server, folder, before, prompt, answer, says):
    def run_all(check=True):
        lab("load", before)
        kernel.answers.append("k")  # keep the old value
        return lab("a", f"%agent -o said {prompt}", check)

    server.script(answer)
    run_all()
    assert stale(run_all()) == ""
    (folder / "data.txt").write_text("1 2 4")
    cell = run_all()
    assert says in stale(cell) and "Refresh" in stale(cell) and says in cell.html and cell.text.endswith(answer)
    kernel.run("del said\n%config Squilla.replay = 'strict'")
    cell = run_all(check=False)
    assert (
        says in cell.error and not kernel.value("'said' in globals()") and cell.outputs[0]["metadata"]["squilla_record"]
    )
    assert len(server.requests) == 1


def test_a_stale_turn_still_runs_its_code_and_refresh_asks_again_even_after_a_restart(lab, kernel, server, folder):
    server.script([("run_python", {"code": "total = sum(rows); total"})], "Six.", "Hello.", "Seven.")
    cells = [("load", LOAD), ("a", "%agent -y Sum it")]
    for cell in cells:
        lab(*cell)
    lab("hello", "%agent hello")
    (folder / "data.txt").write_text("1 2 4")
    assert 'was "6", now "7"' in stale([lab(*cell) for cell in cells][1]) and kernel.value("total") == 7
    assert kernel.run("%squilla refresh").printed.startswith("1 stale turn")
    lab.restart()
    assert [lab(*cell) for cell in cells][1].text.endswith("Seven.")
    later = lab("hello", "%agent hello")
    assert "Renewed" in later.text  # it was told of `total`


@pytest.mark.parametrize("mode", ["auto", "off"])
def test_running_a_cell_again_replaces_its_turn_and_later_ones_are_sent_with_a_remark(lab, kernel, server, mode):
    kernel.run(f"%config Squilla.replay = '{mode}'")
    server.script("Old A.", "B.", "New A.")
    lab("a", "%agent a"), lab("b", "%agent b"), lab("a", "%agent a, edited")
    assert server.said("assistant") == []
    lab("c", "%agent c")
    assert server.said("assistant") == ["New A.", "B."]
    assert 'Your answer to "b" may be stale' in server.said("user")[-1]
    lab("b", "%agent b"), lab("d", "%agent d")
    assert len(server.said("assistant")) == 3 and (kernel.folder / ".squilla").exists() == (mode == "auto")


def test_run_all_twice_in_one_kernel_leaves_the_conversation_as_it_was(lab, kernel, server):
    cells = [("a", "for n in range(2):\n    %agent item $`n`"), ("b", "%agent b")]
    first = [lab(*cell) for cell in cells] and kernel.run("%squilla history").printed
    assert not any(stale(lab(*cell)) for cell in cells)
    assert (kernel.run("%squilla history").printed, len(server.requests)) == (first, 3)


@pytest.mark.kernel
def test_cells_around_the_one_that_loads_us_count_the_same_on_a_second_run(folder, server):
    load = f"%load_ext squilla_nb\n%squilla model openai-chat:m --base-url {server.url}"
    before = "import sys; print('early'); print('warning', file=sys.stderr); 7"
    for cells in ([before, load], [f"print('early')\n{load}\nprint('late')"]):
        with Kernel(folder) as kernel:
            for expected in (False, True):
                *_, turn = [
                    kernel.run(code, cell_id=f"{len(cells)}-{n}")
                    for n, code in enumerate([*cells, f"%agent {len(cells)}"])
                ]
                assert (replayed(turn), stale(turn)) == (expected, "")
    assert "late" in server.said("user")[0].partition("→ Output:")[2]


@needs_clicks
def test_another_users_replay_asks_by_button(lab, kernel, server, folder):
    server.script([("run_python", {"code": "x = 1"})])
    lab("a", "%agent -y go")
    journal = folder / ".squilla" / "journal.jsonl"
    journal.write_text(json.dumps(json.loads(journal.read_text()) | {"signatures": ["someone else's"]}))
    lab.restart()
    kernel.show_widgets()
    cell = kernel.start("%agent go", cell_id="a", stdin=True)
    kernel.click("Run")
    assert replayed(kernel.finish(cell)) and kernel.value("x") == 1 and not kernel.widgets


def test_a_warning_that_shows_only_once_does_not_make_a_replay_stale(lab, server):
    code = "import pandas as pd, numpy as np\nprint(np.mean([]))\n"
    code += "pd.Timestamp('2020-01-01 00:00:00.000000001').to_pydatetime()"
    server.script([("run_python", {"code": code})])
    assert "Warning" in lab("a", "%agent -y go").html
    assert stale(lab("a", "%agent go")) == ""


def test_a_record_over_a_megabyte_stays_in_the_journal_and_says_so(lab, server):
    server.script([("run_python", {"code": f"# {str(n % 10) * 28_000}"}) for n in range(40)])
    cell = lab("a", "%agent -y go")
    assert "over 1 MB" in cell.text and not cell.outputs[0]["metadata"] and replayed(lab("a", "%agent go"))


def test_a_named_journal_takes_the_records_and_broken_notebooks_cost_nothing(lab, kernel, folder):
    (folder / "broken.ipynb").write_bytes(b'\xff{"squilla_record": {"squilla_record": 1, "id')
    (folder / "empty.ipynb").touch()
    (folder / "folder.ipynb").mkdir()
    lab("a", "%agent go")
    kernel.run("%squilla journal team/agent.jsonl")
    assert replayed(lab("a", "%agent go"))
    shutil.rmtree(folder / ".squilla")
    lab.restart()
    kernel.run("%squilla journal team/agent.jsonl")
    assert replayed(lab(None, "%agent go")) and os.listdir(folder / "team") == ["agent.jsonl"]


def test_a_replay_at_a_lower_privacy_level_lets_no_result_into_the_conversation(lab, kernel, server):
    server.script([("read_file", {"path": "data.txt"}), ("exec_command", {"command": "cat data.txt"})])
    lab("a", "%agent -y go")
    kernel.run("%squilla privacy schema")
    assert replayed(lab("a", "%agent go"))
    lab("b", "%agent next")
    assert "1 2 3" not in json.dumps(server.requests[-1])


@pytest.mark.kernel
def test_the_notebook_alone_replays_for_a_co_author_with_no_key(folder, tmp_path, monkeypatch):
    (folder / "data.txt").write_text("1 2 3")
    monkeypatch.setenv("SQUILLA_APPROVE", "all")
    with Anthropic() as claude, monkeypatch.context() as author:
        author.setenv("ANTHROPIC_BASE_URL", claude.address)
        author.setenv("ANTHROPIC_API_KEY", "made-up-key-0123456789")
        claude.script([("list_dir", {}), ("run_python", {"code": "names = {str(n) for n in rows}"})], "See `names`.")
        notebook = execute(
            folder,
            ["%load_ext squilla_nb", "%squilla model anthropic", LOAD, "%agent Name the rows", "%squilla status"],
        )
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    shutil.copy(folder / "data.txt", elsewhere)
    nbformat.write(notebook, elsewhere / "renamed.ipynb")
    before = (elsewhere / "renamed.ipynb").read_bytes()
    argv = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", "renamed.ipynb"]
    env = os.environ | {"SQUILLA_REPLAY": "strict", "JUPYTER_DATA_DIR": str(tmp_path / "theirs")}
    report = subprocess.run(argv, cwd=elsewhere, env=env, capture_output=True, text=True).stdout
    assert "5 passed" in report and (elsewhere / "renamed.ipynb").read_bytes() == before, report


@pytest.mark.kernel
def test_two_notebooks_with_one_question_each_keep_their_own_answer(folder, server):
    cells = [f"%load_ext squilla_nb\n%squilla model openai-chat:m --base-url {server.url}", "%agent --fresh go"]
    for name in ("older", "newer"):
        server.script(name)
        notebook = execute(folder, cells)
        notebook.cells[1].source = "%agent go"
        nbformat.write(notebook, folder / f"{name}.ipynb")
    report = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env"], capture_output=True, text=True
    )
    assert "4 passed" in report.stdout and len(server.requests) == 2, report.stdout


def test_an_unwritable_folder_warns_once_and_a_cell_still_replays(lab, folder):
    (folder / ".squilla").touch()
    first, again = lab("a", "%agent go"), lab("a", "%agent go")
    assert ["can't be written" in cell.text for cell in (first, again)] == [True, False] and replayed(again)


def test_the_kernel_survives_saves_of_a_large_notebook_as_turns_start(kernel, folder):
    saves = "import pathlib\nwhile True: pathlib.Path('big.ipynb').write_bytes(b'\"squilla_' * 3_000_000)"
    kernel.run("from squilla_nb.testing import ScriptedModel\nmodel = ScriptedModel(lambda prompt: 'Hello.')")
    with subprocess.Popen([sys.executable, "-c", saves]) as saver:
        try:
            kernel.until_file("big.ipynb")
            for number in range(30):
                assert "Hello." in kernel.run(f"%agent -m $`model` Question {number}").text
        finally:
            saver.kill()
