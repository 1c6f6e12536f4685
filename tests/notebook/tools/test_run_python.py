"""The agent's code, and the user's tools, in a real kernel."""

import json

import pytest


def results(kernel, server, *codes, flags="", cell="%%agent -y {}\ngo"):
    server.script([("run_python", {"code": code}) if isinstance(code, str) else code for code in codes])
    kernel.last = kernel.run(cell.format(flags))
    return server.said("tool")[-len(codes) :]


def test_code_runs_in_the_users_namespace_and_leaves_in_out_and_underscore_alone(kernel, server):
    kernel.run("x = 20\n'mine'")
    inputs, outputs = kernel.value("len(In), len(Out)")
    assert results(kernel, server, "y = x + 1\nprint('out')\nprint('err', file=__import__('sys').stderr)\ny * 2") == [
        "out\nerr\n42"
    ]
    assert kernel.value("y, _, len(In), len(Out)") == (21, "mine", inputs + 2, outputs)
    assert kernel.last.printed == ""


@pytest.mark.parametrize("cell", ["%%agent -y {}\ngo", "%%time\n%%agent -y {}\ngo"], ids=["awaited", "blocking"])
def test_magics_await_and_nested_loops_work_and_asyncio_stays_unpatched(kernel, server, cell):
    nested = "asyncio.get_event_loop().run_until_complete(asyncio.sleep(0, {}))"
    codes = {
        "!echo shell": "shell",
        "%who_ls int": "[]",
        "await asyncio.sleep(0.01, 1)": "1",
        "asyncio.run(asyncio.sleep(0, 2))": "2",
        nested.format(3): "3",
        f"await asyncio.sleep(0)\n{nested.format(4)}": "4",
        "5;": "(no output)",
        "import json; json.loads('6')": "6",
    }
    assert results(kernel, server, *codes, cell=cell) == list(codes.values())
    kernel.run("async with asyncio.timeout(30): await asyncio.sleep(0)")
    assert kernel.value("[hasattr(it, '_nest_patched') for it in (asyncio, asyncio.get_event_loop())]") == [
        False,
        False,
    ]


def test_an_error_gives_its_traceback_and_what_was_printed(kernel, server):
    failed, unparsed, help = results(kernel, server, "print('a')\ndef f(): 1 / 0\nf()", "print(", "len?")
    assert failed == (
        "ZeroDivisionError: division by zero\nTraceback (most recent call last):\n"
        "  <cell>, line 3, in <module>\n    f()\n  <cell>, line 2, in f\n    def f(): 1 / 0\nIt had printed:\na"
    )
    assert unparsed.startswith("SyntaxError") and "Return the number of items" in help


@pytest.mark.parametrize("code", ["exit()", "quit()", "import sys; sys.exit(1)", "get_ipython().ask_exit()"])
def test_exit_is_an_error_and_the_kernel_lives(kernel, server, code):
    results(kernel, server, f"{code}\nafter = 1")
    assert "error     run_python" in kernel.last.text and not kernel.last.reply["payload"]
    assert kernel.value("'after' in globals()") is False


def test_plots_and_tables_reach_the_user_and_plots_the_model(kernel, server):
    plot = "import matplotlib.pyplot as plt\nfig, ax = plt.subplots()\nax.plot([1, 2])\nfig"
    results(kernel, server, plot, "import pandas\npandas.DataFrame({'a': [1]})")
    assert len(kernel.last.shown("image/png")) == 1 and "<table" in kernel.last.shown("text/html")[1]
    assert json.dumps(server.requests[-1]).count("data:image/png") == 1


def test_kernel_code_keeps_its_order(kernel, server):
    assert results(kernel, server, "time.sleep(0.2); x = 'loaded'", "print(x)")[1] == "loaded"


def test_objects_tied_to_the_kernels_thread_or_loop_work(kernel, server):
    kernel.run(
        "import sqlite3\ndb = sqlite3.connect(':memory:')\nhome = asyncio.get_event_loop()\n"
        "def query(): return db.execute('select 7').fetchone()[0]\n"
        "async def at_home(): return asyncio.get_running_loop() is home"
    )
    assert results(kernel, server, "query()", ("query", {}), ("at_home", {}), flags="-t query,at_home") == [
        "7",
        "7",
        "true",
    ]
    kernel.run(f"agent = Agent('openai-chat:m', base_url='{server.url}', tools=[query])")
    for way in ("agent.run_sync('go')", "await agent.run('go')", "[event async for event in agent.run_turn('go')]"):
        assert results(kernel, server, ("query", {}), cell=f"{way};") == ["7"]


def test_after_cd_files_shell_and_code_all_mean_the_same_file(kernel, server, folder):
    (folder / "sub").mkdir()
    calls = [
        ("read_file", {"path": "a.txt"}),
        ("exec_command", {"command": "cat a.txt"}),
        "print(open('a.txt').read())",
    ]
    for place in (".", "sub"):
        (folder / place / "a.txt").write_text(f"in {place}")
        kernel.run(f"%cd -q {place}")
        assert results(kernel, server, *calls, ("grep_search", {"pattern": "sub|[.]"}))[:3] == [f"in {place}"] * 3
    assert server.said("tool")[-1] == "a.txt:1: in sub"


def test_a_function_from_a_cell_runs_in_a_process(kernel, server):
    kernel.run(
        "factor = 3\n@tool(run_in='process')\ndef far(n: int):\n"
        "    print('working')\n    return [n * factor, os.getpid()]"
    )
    value, pid = json.loads(results(kernel, server, ("far", {"n": 2}), flags="-t far")[0])
    assert (value, pid == kernel.pid, "working" in kernel.last.html) == (6, False, True)


def test_a_turn_works_after_the_user_has_applied_nest_asyncio(new_kernel, server):
    kernel = new_kernel()
    kernel.run("%agent warm\nimport nest_asyncio; nest_asyncio.apply()")
    assert results(kernel, server, "1 + 1", ("exec_command", {"command": "echo 3"}), cell="pass\n%agent -y {}go") == [
        "2",
        "3",
    ]


def test_the_agents_code_cannot_start_a_turn(kernel, server):
    assert "can't start" in results(kernel, server, "%agent again")[0]
    assert len(server.requests) == 2


def test_the_users_own_thread_still_prints_to_the_cell(kernel, server):
    kernel.run("go, said = threading.Event(), threading.Event()")
    speaker = "threading.Thread(target=lambda: (go.wait(), print('mine'), said.set())).start()\n%agent -y {}go"
    assert results(kernel, server, "go.set(); said.wait(); print('theirs')", cell=speaker) == ["theirs"]
    assert kernel.last.printed == "mine\n"
