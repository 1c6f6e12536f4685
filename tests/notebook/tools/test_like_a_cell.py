"""The agent's code runs as the user's would, and records of earlier releases replay as they were made."""

import pathlib
import re
import shutil
import sys

import pytest
from support.kernel import Kernel
from support.page import code

AGG = (
    "import matplotlib; matplotlib.use('Agg')\nimport matplotlib.pyplot as plt\nplt.plot([1, 2]); plt.savefig('a.png')"
)
NESTED_BARS = """\
from tqdm import tqdm
bar = dict(mininterval=0, bar_format='{desc} {n}/{total}')
for i in tqdm(range(2), 'outer', **bar):
    for j in tqdm(range(30), 'inner', **bar): pass"""
POOL = "import multiprocessing\ndef work(n): print('item', n, flush=True)\n"
POOL += "pool = multiprocessing.get_context('fork').Pool(2)\npool.map(work, range(4));"
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs fork, or a kernel that watches descriptors")


def results(kernel, server, *sources):
    server.script([("run_python", {"code": source}) for source in sources])
    kernel.last = kernel.run("%agent -y --fresh go")
    return server.said("tool")[-len(sources) :]


def test_the_users_plots_go_on_after_the_agent_chooses_a_backend_for_files(kernel, server):
    """This is first, so that the agent's code is the first to import matplotlib."""
    for source in (AGG, AGG, "%matplotlib agg\nplt.plot([1, 2]);", f"{AGG}\n1 / 0"):
        results(kernel, server, source)
        assert len(kernel.last.shown("image/png")) == 1
        mine = kernel.run("plt.plot([3]); print(len(plt.gca().lines))")
        assert (len(mine.shown("image/png")), mine.printed) == (1, "1\n")


def test_a_backend_that_the_user_chose_stays(kernel, server):
    kernel.run("import matplotlib.pyplot as plt\nplt.switch_backend('svg')")
    try:
        results(kernel, server, AGG)
        assert kernel.value("plt.get_backend()") == "svg"
    finally:
        kernel.run("%matplotlib inline")


def test_autoreload_sees_a_module_that_the_agent_has_imported_and_edited(kernel, server, folder):
    (folder / "edited.py").write_text("def f(): return 1\n")
    kernel.run("%load_ext autoreload\n%autoreload 2")
    edit = "open('edited.py', 'w').write('def f(): return 22'); os.utime('edited.py', (time.time() + 5,) * 2)"
    try:
        assert results(kernel, server, "from edited import f; f()", edit, "f()")[::2] == ["1", "22"]
    finally:
        kernel.run("%autoreload 0")


@needs_posix
def test_forked_workers_print_to_the_call_and_afterwards_to_the_user(kernel, server):
    (result,) = results(kernel, server, POOL)
    assert sorted(result.strip().split("\n")) == ["[Worker processes printed:]", *(f"item {n}" for n in range(4))]
    assert kernel.last.printed == ""
    kernel.cells[kernel.last.id] = made_the_pool = kernel.last  # ipykernel sends a fork's lines to that cell
    later = kernel.run("pool.map(work, [7]); pool.close(); pool.join()")
    kernel.until(lambda: "item 7" in made_the_pool.printed + later.printed)
    kernel.cells.clear()


@needs_posix
def test_the_workers_of_a_tool_that_returns_a_value_print_for_the_user_only(kernel, server):
    kernel.run(f"def spread():\n    exec({POOL + ' pool.close(); pool.join()'!r}, globals())\n    return 'all done'")
    server.script([("spread", {})])
    assert "item 3" in kernel.run("%agent -y -t spread go").html and server.said("tool") == ["all done"]


@needs_posix
@pytest.mark.kernel
def test_other_processes_print_to_the_call_and_our_requests_and_colours_stay_out(folder, server, monkeypatch):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # with it, ipykernel ignores what other processes write
    with Kernel(folder) as kernel:
        kernel.run(f"%load_ext squilla_nb\n%squilla model openai-chat:m --base-url {server.url}")
        kernel.run("import logging, rich.pretty; logging.basicConfig(level=logging.INFO); rich.pretty.install()")
        kernel.run("{'mine': [1, None]}")
        child = "import subprocess, sys; subprocess.run([sys.executable, '-c', 'print(6 * 7)']);"
        own_request = f"import httpx; httpx.get('{server.url}/models', trust_env=False);"
        printed, coloured, logged = results(kernel, server, child, "{'a': [1, None]}", own_request)
        assert (printed, coloured) == ("\n[Worker processes printed:]\n42", "{'a': [1, None]}")
        assert "Output:\n{'mine': [1, None]}" in server.said("user")[0] and "\x1b" not in server.said("user")[0]
        assert kernel.last.printed == "" and "HTTP Request: GET" in logged
        assert "HTTP Request: GET" in kernel.run(own_request).printed


def test_nested_progress_bars_give_their_last_states(kernel, server):
    kernel.run(NESTED_BARS)
    last_states = "inner 30/30\ninner 30/30\nouter 2/2"
    assert results(kernel, server, NESTED_BARS) == [last_states]
    assert f"Output:\n{last_states}\n\n" in server.said("user")[0]


def test_a_shell_command_that_fails_gives_its_status_and_the_code_goes_on(kernel, server):
    in_a_function = "def f(word):\n    !echo {word}\nf('local')"
    assert results(kernel, server, "!exit 1", "!exit 3\n!echo next\n5", "6", in_a_function) == [
        "[The command's exit status was 1]",
        "[The command's exit status was 3]\nnext\n5",
        "6",
        "local",
    ]


# Release e3f7cac made rendering_1.jsonl from these cells, with CALLS and ANSWER scripted. Never remake it.
EARLIER = [
    "import pandas as pd\nfrom IPython.display import Markdown\n"
    "def table(): return pd.DataFrame({'a': [1, 2]})\nword = 'hi'",
    "bar = display(Markdown('a'), display_id=True)\nshown = display(40 * 121, display_id=True); shown.update('done')",
    "%agent -y -t table go",
    "plt.plot([1, 2]); plt.close('all')\nprint(plt.get_backend())",
]
CALLS = [
    ("run_python", {"code": source}) for source in ("display(Markdown(word))", "table()", NESTED_BARS, "!exit 1", AGG)
]
CALLS.append(("table", {}))
ANSWER = "There were 4840."


def earlier_notebook(page):
    return page(*(code(source, id=f"cell-{n}") for n, source in enumerate(EARLIER)))


def test_a_record_of_the_earlier_rendering_passes_strict_and_still_sees_a_change(page, kernel, server, folder):
    (folder / ".squilla").mkdir()
    shutil.copy(pathlib.Path(__file__).with_name("rendering_1.jsonl"), folder / ".squilla" / "journal.jsonl")
    nb = earlier_notebook(page)
    kernel.run("os.environ['SQUILLA_REPLAY'] = 'strict'")
    try:
        nb.restart()
        *_, turn, after = nb.run_all(answers=["y"] * 5)
        assert "Replayed" in turn.text and after.printed == "Agg\n" and not turn.shown("image/png")
        nb.cells[0]["source"] = EARLIER[0].replace("[1, 2]", "[1, 3]")
        nb.restart()
        assert re.search(r"Stale: .*table\(\) gave another result", nb.run_all(check=False, answers=["y"] * 5)[2].error)
    finally:
        kernel.run("del os.environ['SQUILLA_REPLAY']\n%matplotlib inline")
    assert not server.requests


def test_a_new_record_replays_and_is_stale_when_a_displays_content_or_an_exit_status_changes(page, server, folder):
    (folder / "n.txt").write_text("0")
    hidden = "n = open('n.' + 'txt'[::-1]).read()\n"  # so that only the results can tell
    sources = [f"{hidden}from IPython.display import Markdown\nMarkdown(n)", f"{hidden}!exit {{n}}"]
    server.script([("run_python", {"code": source}) for source in sources])
    nb = page("%agent -y go")
    nb.run_all()
    nb.restart()
    assert "Replayed" in (text := nb.run_all()[0].text) and "Stale" not in text
    (folder / "n.txt").write_text("1")
    nb.restart()
    assert nb.run_all()[0].text.count("gave another result") == 2
