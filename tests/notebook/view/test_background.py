"""Background turns, in real kernels."""

import os
import subprocess
import sys

import nbclient
import nbformat
import pytest
from support.kernel import PRELUDE, needs_clicks
from support.server import by_prompt, hang, status

HELD = """\
def held(name: str):
    mark(f"{name}.began")
    while not os.path.exists(name) and not is_interrupted():
        print("from", name)
        time.sleep(0.01)
    return name
def until_it_wants_the_kernel():
    from squilla_nb.runtime.executors.kernel import kernel_thread
    while not kernel_thread.next_job(bool):
        time.sleep(0.005)
safe = tool(held, concurrency="safe", name="safe")
%squilla tools add held safe"""


def python(code):
    return [("run_python", {"code": code})]


@pytest.fixture(autouse=True)
def tools_that_wait(kernel):
    kernel.run(HELD)
    yield
    if not kernel.cells:
        kernel.run("%squilla stop")


@pytest.mark.parametrize("stdin", [True, False], ids=["widget", "headless"])
def test_the_cell_returns_at_once_and_its_own_output_gets_the_ending(kernel, server, folder, stdin):
    plot = "import matplotlib.pyplot as plt; plt.plot([1]);"
    server.script([("held", {"name": "a"})], python(plot), "[1, 2]")
    cell = kernel.run("%%agent --bg -y -o h --type list[int]\nCount", stdin=stdin)
    kernel.until_file("a.began")
    assert kernel.value("h.status, repr(h)") == ("running", "<background turn h: running>")
    assert "h: running" in kernel.run("%squilla status").printed
    (folder / "a").touch()
    kernel.until(lambda: "Done · 2 tools" in cell.text)
    assert len(cell.outputs) == 1 and "data:image/png" in cell.html and cell.outputs[0]["metadata"]["squilla_record"]
    assert kernel.run("print(h.result(), await h, h.status)").printed == "[1, 2] [1, 2] ok\n" and not kernel.widgets
    assert kernel.run("%squilla wait").printed == "h: ok → [1, 2]\n"
    assert "No background turn is left" in kernel.run("%squilla wait").printed


def test_it_starts_from_a_copy_of_the_conversation_and_joins_it_when_done(kernel, server, folder):
    server.otherwise = by_prompt(
        {"slow": [[("safe", {"name": "a"})], "Slow."], "front": [[("list_dir", {})], "Front."]}
    )
    kernel.run("%agent first")
    kernel.run("%agent --bg -o h slow")
    kernel.until_file("a.began")
    kernel.run("%agent front")  # its call gets the same id from the server
    assert [text for text in server.said("assistant") if text] == ["done"]
    (folder / "a").touch()
    kernel.run("h.result()")
    assert [text for text in server.said("assistant") if text] == ["done"]
    kernel.run("%agent last")
    assert [text for text in server.said("assistant") if text] == ["done", "Slow.", "Front."]  # as their cells stand
    assert "60 tokens in" in kernel.run("%squilla status").printed


@pytest.mark.parametrize("pause", ["time.sleep(0.5)", "await asyncio.sleep(0.5)", "%agent other"])
def test_its_code_runs_between_cells_and_never_inside_one(kernel, server, folder, pause):
    server.otherwise = by_prompt(
        {"go": [[("safe", {"name": "a"})], python("x = 1; mark('ran')")], "other": [python("time.sleep(0.5)")]}
    )
    kernel.run("%agent --bg -y -o h go")
    kernel.until_file("a.began")
    assert kernel.run(f"mark('a')\n{pause}\nprint('x' in globals())").printed == "False\n"
    kernel.until_file("ran")  # with no cell running


@pytest.mark.parametrize(
    "wait", ["h.result()", "await h", "await asyncio.gather(h)", "%squilla wait h", "x = 0\n%squilla wait"]
)
def test_a_cell_that_waits_runs_its_code_and_an_interrupt_there_stops_it(kernel, server, folder, wait):
    server.script([("safe", {"name": "a"})], python("kept = 1; mark('ran'); time.sleep(60)"))
    own = kernel.run("%agent --bg -y -o h go", stdin=True)
    kernel.run("def release(_): get_ipython().events.unregister('pre_run_cell', release); mark('a')")
    kernel.run("get_ipython().events.register('pre_run_cell', release)")
    cell = kernel.start(wait)
    kernel.until_file("ran")
    kernel.interrupt()
    assert kernel.finish(cell).status == "error"
    kernel.until(lambda: "Interrupted · 1 finished, 1 cancelled" in own.text)
    assert kernel.value("h.status, kept") == ("cancelled", 1) and kernel.attempt("h.result()").error == "Interrupted."


def test_an_interrupt_just_before_a_cell_awaits_is_not_held_up_by_the_turns_code(kernel, server):
    server.script([("safe", {"name": "a"})], python("time.sleep(600)"))
    kernel.run("import signal\n%agent --bg -y -o h go")
    cell = kernel.start("mark('a'); until_it_wants_the_kernel(); signal.raise_signal(signal.SIGINT)\nawait h")
    assert kernel.finish(cell, timeout=20).status == "error"
    assert kernel.value("h.status, h.turn.calls[1].status") == ("cancelled", "skipped")


@pytest.mark.parametrize("other", ["mark('other')\nwhile True: time.sleep(0.05)", "%agent -y other"])
def test_interrupting_another_cell_leaves_it_running(kernel, server, folder, other):
    command = "python wait.py&& echo fine"
    (folder / "wait.py").write_text(
        "import os, time\nopen('a.began', 'w').close()\nwhile not os.path.exists('a'): time.sleep(0.01)"
    )
    server.otherwise = by_prompt(
        {"go": [[("exec_command", {"command": command})]], "other": [[("safe", {"name": "other"})]]}
    )
    kernel.run("%agent --bg -y -o h go")
    kernel.until_file("a.began")
    cell = kernel.start(other)
    kernel.until(lambda: list(folder.glob("other*")))
    kernel.interrupt()
    assert kernel.finish(cell).status == "error" and kernel.value("h.status") == "running"
    assert kernel.run("mark('a'); print(h.result())").printed == "done\n" and server.said("tool") == ["fine"]


def test_a_call_that_waits_for_the_kernel_has_not_begun_and_its_timeout_has_not_either(kernel, server):
    kernel.run("quick = tool(lambda: 'in time', name='quick', run_in='kernel', timeout=0.2)")
    server.script([("quick", {})], "ok", [("quick", {})])
    kernel.run("%agent --bg -t quick -o h go\nuntil_it_wants_the_kernel(); time.sleep(0.3)")
    assert kernel.value("h.result() and h.turn.calls[0].result") == "in time"
    kernel.run("%agent --bg -t quick -o h again\nuntil_it_wants_the_kernel()\n%squilla stop")
    assert kernel.value("h.turn.calls[0].status, h.turn.calls[0].started") == ("skipped", None)


def test_an_interrupt_stops_code_that_holds_an_otherwise_idle_kernel(kernel, server):
    server.script(python("mark('ran'); time.sleep(60)"))
    own = kernel.run("%agent --bg -y -o h go")
    kernel.until_file("ran")
    kernel.interrupt()
    kernel.until(lambda: "cancelled run_python" in own.text)
    kernel.until(lambda: kernel.value("h.status") != "running")  # the output is drawn just before the turn ends
    assert kernel.value("h.status") == "cancelled"


def test_one_lock_covers_both_and_a_foreground_turn_never_deadlocks_on_it(kernel, server, folder):
    behind = [[("safe", {"name": "a"})], python("log.append('behind')"), [("held", {"name": "b"})]]
    server.otherwise = by_prompt({"go": behind, "front": [python("log.append('front')")]})
    kernel.run("log = []\n%agent --bg -y -o h go")
    kernel.run("mark('a'); until_it_wants_the_kernel()\n%agent -y front")
    kernel.until_file("b.began")
    cell = kernel.start("%agent -y --fresh front", stdin=True)
    kernel.until(lambda: "waits for another turn" in kernel.screen)
    (folder / "b").touch()
    kernel.finish(cell)
    assert kernel.value("log") == ["behind", "front", "front"]


def test_a_tool_that_began_during_a_cell_keeps_its_lines_after_that_cell(kernel, server):
    kernel.run(
        "@tool(concurrency='safe')\ndef late():\n    mark('began')\n"
        "    while not os.path.exists('go'): time.sleep(0.005)\n    print('said', 'late')"
    )
    server.script([("late", {})])
    own = kernel.run("%agent --bg -t late -o h go\nwhile not os.path.exists('began'): time.sleep(0.005)")
    assert kernel.run("mark('go'); h.result();").printed == "" and "said late" in own.html


def test_turns_that_outlast_their_cells_leave_no_wrappers_on_the_kernels_output(kernel, server, folder):
    kernel.run("def depth(method): return 1 + depth(method.__wrapped__) if hasattr(method, '__wrapped__') else 0")
    depths = "[depth(get_ipython().display_pub.publish), depth(__import__('sys').stdout.write)]"
    before = kernel.value(depths)
    for name in "abc":
        server.script([("safe", {"name": name})])
        kernel.run(f"%agent --bg -o h {name}")
        kernel.until_file(f"{name}.began")
        kernel.run(f"mark({name!r}); h.result()")
    assert kernel.value(depths) == before


def test_two_that_print_while_a_third_cell_runs_each_keep_their_own_lines(kernel, server):
    server.otherwise = by_prompt({name: [[("safe", {"name": name})]] for name in "ab"})
    a, b = (kernel.run(f"%agent --bg {name}", stdin=True) for name in "ab")
    kernel.until_file("a.began"), kernel.until_file("b.began")
    third = kernel.run("for _ in range(20): print('mine'); time.sleep(0.01)\nmark('a'); mark('b')\n%squilla wait")
    assert third.printed == "mine\n" * 20 + "bg1: ok → done\nbg2: ok → done\n" and len(third.shown("text/plain")) == 0
    assert "from a" in a.html and "from b" not in a.html and "from b" in b.html and "from a" not in b.html
    kernel.run("%agent next")
    assert "from a" not in server.said("user")[-1]


def test_a_misspelt_name_steers_no_turn(kernel, server):
    server.otherwise = by_prompt({name: [[("safe", {"name": name})]] for name in ("north", "bg1")})
    for name in ("north", "bg1"):
        kernel.run(f"%agent --bg -o {name} {name}")
        kernel.until_file(f"{name}.began")
    for slip in ("nroth", "nort", "North", "north:", "morth", "north2", "bg2"):
        assert (
            f'Did you mean "{"bg1" if slip == "bg2" else "north"}"' in kernel.attempt(f"%squilla steer {slip} x").error
        )
    kernel.run("%squilla steer not that\n%squilla steer -- worth a look")
    for name in ("north", "bg1"):
        kernel.run(f"mark({name!r}); {name}.result()")
        assert server.said("user")[1:] == ["not that", "worth a look"]


def test_steer_and_stop_reach_all_or_one_by_name(kernel, server, folder):
    server.otherwise = by_prompt({name: [[("safe", {"name": name})]] for name in "abc"})
    for name in "abc":
        kernel.run(f"%agent --bg -o {name} {name}")
        kernel.until_file(f"{name}.began")
    kernel.run("%squilla steer in {metres} #1?\n%squilla steer a only you\nb.steer('and you')\n%squilla stop c")
    assert kernel.value("a.status, c.status") == ("running", "cancelled")
    for name, last in [("a", "only you"), ("b", "and you")]:
        kernel.run(f"mark({name!r}); {name}.result()")
        assert server.said("user")[-2:] == ["in {metres} #1?", last]
    assert "nothing was sent" in kernel.run("%squilla steer a more").printed
    assert 'No background turn is named "d". There are: a, b, c.' in kernel.attempt("%squilla wait d").error
    assert "nothing to say" in kernel.attempt("%squilla steer a").error


def test_a_failure_shows_in_its_own_cell_and_fails_the_wait(kernel, server):
    server.script(status(400))
    own = kernel.run("%agent --bg -o h go")
    assert kernel.attempt("%squilla wait").error.startswith("ModelError: 127.0.0.1")
    assert "Failed" in own.text and "answered 400" in own.text and kernel.value("h.status") == "failed"


@pytest.mark.parametrize("waiting", [False, pytest.param(True, marks=needs_clicks)], ids=["idle", "waiting"])
def test_its_approvals_are_buttons_in_its_own_widget(kernel, server, waiting):
    server.script(python("x = 5"))
    kernel.show_widgets()
    own = kernel.run("%agent --bg -o h go", stdin=True)
    kernel.control("Run")
    kernel.until(lambda: "waits for approval" in kernel.run("%squilla status h").printed)
    cell = kernel.start("%squilla wait" if waiting else "pass", stdin=True)
    kernel.click("Run")
    kernel.until(lambda: "Done" in own.text)
    assert not kernel.finish(cell).prompts and kernel.value("x") == 5


@pytest.mark.parametrize(("wait", "drawn"), [("h.result()", True), ("await h", False)], ids=["blocking", "no widgets"])
def test_a_wait_that_no_click_can_reach_asks_in_its_own_cell(kernel, server, wait, drawn):
    server.script(python("x = 5"))
    if drawn:
        kernel.show_widgets()
    kernel.run("%agent --bg -o h go", stdin=True)
    kernel.until(lambda: "Approve run_python?" in kernel.screen and ("<button" in kernel.screen) == drawn)
    kernel.answers.append("y")
    assert len(kernel.run(wait, stdin=True).prompts) == 1 and kernel.value("x") == 5 and not kernel.widgets


def test_undo_takes_back_its_changes_and_none_of_the_users(kernel, server, folder):
    server.script(python("rows.append(1); its = 1"), [("held", {"name": "a"})], python("rows.append(3); len(other)"))
    kernel.run("rows, other = [], []\n%agent --bg -y -o h go")
    kernel.until_file("a.began")
    kernel.run("mark('a'); time.sleep(0.3); mine = 1; rows.append(2); other.append(9)")
    kernel.run("h.result()\n%squilla undo")
    assert kernel.value("rows, other, mine, 'its' in globals()") == ([1, 2], [9], 1, False)


def test_running_its_cell_again_stops_the_earlier_run(lab, kernel, server):
    server.script([("list_dir", {})], hang(), "Second.")
    lab("a", "%agent --bg -o h go")
    assert server.hanging.wait(30)
    kernel.run("old = h")
    lab("a", "%agent --bg -o h go")
    assert kernel.value("h.result(), old.status") == ("Second.", "cancelled")
    assert kernel.run("%squilla history").printed == "1. [ok, m] go\n   → Second.\n"


def test_a_failure_no_longer_fails_the_wait_once_its_cell_has_been_run_again(lab, kernel, server):
    server.script(status(400), "Second.")
    lab("a", "%agent --bg go")
    kernel.until(lambda: "failed" in kernel.run("%squilla status").printed)
    lab("a", "%agent --bg go")
    assert kernel.run("%squilla wait").printed == "bg2: ok → Second.\n"


@pytest.mark.parametrize("ids", [True, False], ids=["by cell id", "by order"])
def test_it_replays_before_its_cell_returns_and_nothing_around_it_is_stale(lab, kernel, server, folder, ids):
    server.otherwise = by_prompt({"sum rows": [[("safe", {"name": "a"})], python("total = 6"), "Six."]})
    cells = ["rows = [1, 2, 3]", "%agent --bg -y -o h sum rows", "rows.append(4)", "%agent front"]
    cells += ["mark('a')\n%squilla wait", "%agent last"]
    first = [lab(str(n) if ids else None, code) for n, code in enumerate(cells)]
    for restart in [True, False] if ids else [True]:
        if restart:
            lab.restart()
            kernel.run(HELD.replace('print("from", name)', "pass") + "\n%config Squilla.replay = 'strict'")
        for n, code in enumerate(cells):
            again = lab(str(n) if ids else None, code)
            assert again.printed == first[n].printed and ("Replayed" in again.text) == ("%agent" in code)
            assert n != 1 or kernel.value("h.status, total") == ("ok", 6)
    assert len(server.requests) == 5


def test_nbclient_saves_its_ending_and_nbval_checks_that(server, folder):
    server.script(python("import matplotlib.pyplot as plt; plt.plot([1]);"), "Drawn.")
    cells = [PRELUDE.format(url=server.url), "%%agent --bg -y -o h\nPlot", "%squilla steer h Hm", "%squilla wait"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.execute(notebook, cwd=str(folder))
    assert notebook.cells[1].outputs[0].data["text/plain"].startswith("Done · 1 tool")
    (elsewhere := folder / "elsewhere").mkdir()
    nbformat.write(notebook, elsewhere / "a.ipynb")
    argv, env = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env"], {"SQUILLA_REPLAY": "strict"}
    report = subprocess.run(argv, cwd=elsewhere, env=os.environ | env, capture_output=True, text=True).stdout
    assert "4 passed" in report, report


def test_in_a_terminal_its_ending_is_printed_after_the_next_cell(server, folder):
    server.script(python("x = 5"), "Five.")
    typed = f"%load_ext squilla_nb\n%squilla model openai-chat:m --base-url {server.url}\n"
    typed += "%agent --bg -y -o h go\nh.result(), x\n"
    argv = [sys.executable, "-m", "IPython", "--simple-prompt", "--no-banner", "--HistoryManager.enabled=False"]
    shown = subprocess.run(argv, input=typed, capture_output=True, text=True).stdout
    assert "('Five.', 5)" in shown and "Done · 1 tool" in shown, shown


def test_what_its_tool_prints_stays_in_the_call_after_the_user_has_run_a_cell(kernel, server, folder):
    kernel.run("def loud():\n    held('a')\n    print('at last')\n%squilla tools add loud")
    server.script([("loud", {})])
    cell = kernel.run("%agent --bg -y Go")
    kernel.until_file("a.began")
    kernel.run("mine = 1")
    (folder / "a").touch()
    kernel.until(lambda: "Done" in cell.text)
    assert "at last" in cell.html and not cell.printed


@pytest.mark.parametrize("stdin", [True, False], ids=["widget", "headless"])
def test_what_a_call_prints_after_its_cell_has_returned_reaches_the_model(kernel, server, folder, stdin):
    waits = "while not os.path.exists('go'):\n        time.sleep(0.01)\n    time.sleep(0.5)"
    kernel.run(f"def chatter():\n    {waits}\n    print('late words')")
    server.script([("chatter", {})], "Heard.")
    starts = "%agent --bg -y -t chatter Go\ntime.sleep(0.5)"  # so the call begins while its cell still runs
    cell = kernel.run(starts, stdin=stdin)
    (folder / "go").touch()
    kernel.until(lambda: "Heard." in cell.text)
    assert "late words" in server.said("tool")[0] and len(cell.outputs) == 1
