"""%agent, %%agent and %squilla in a real kernel."""

import os
import re
import subprocess
import sys
import types

import pytest
from support import ROOT
from support.kernel import WIDGET, Kernel, needs_clicks
from support.server import status
from support.system import not_on_windows

from squilla_nb import Agent
from squilla_nb.notebook import nbval_plugin

LITERAL = (
    "{v: k for k, v in d.items()} \\frac{a}{b} $HOME $a {a} } 'it\"s\n>>> x = 1\n... y\nIn [1]: z\n  indented \x0c end?"
)


def test_a_turn_shows_its_answer_and_calls_and_binds_its_text(kernel, server, folder):
    (folder / "a.txt").write_text("seven")
    server.script([("read_file", {"path": "a.txt"})], "It says **seven**.")
    cell = kernel.run("%%agent -o said\nRead a.txt", cell_id="a")
    calls = "Done · 1 tool · m\n  ok        read_file a.txt\n  » Created said · undo with %squilla undo"
    assert cell.text == f"{calls}\n\nIt says **seven**."
    assert "<strong>seven</strong>" in cell.html and len(cell.outputs) == 1
    assert kernel.value("said") == "It says **seven**."
    assert not any(message["msg_type"] == "comm_open" for message in cell.messages)  # nobody is there


@needs_clicks
def test_a_live_widget_becomes_static_output_and_is_closed(kernel):
    cell = kernel.run("%agent hello", stdin=True)
    assert any(WIDGET in message["content"].get("data", ()) for message in cell.messages)
    assert [set(output["data"]) for output in cell.outputs] == [{"text/html", "text/markdown", "text/plain"}]
    assert not kernel.widgets


@pytest.mark.parametrize(
    ("code", "prompt"),
    [
        (f"%%agent\n{LITERAL}", LITERAL),
        (f"%%time\n%%agent\n{LITERAL}", LITERAL),
        ("%%agent\n>>> pasted\n>>> lines", ">>> pasted\n>>> lines"),
        ("\n# a comment\n%%agent -y first\r\nsecond\r\n", "first\nsecond"),
        ("%%agent only the line", "only the line"),
        (r"%agent what's in C:\new\table {100} $x?", r"what's in C:\new\table {100} $x?"),
        ("b = 1\nif b:\n    %agent what's {a}?\nc = 2", "what's {a}?"),
        ("%agent -y -- -y is a flag\\", "-y is a flag\\"),
        ("%agent -5 degrees -y", "-5 degrees -y"),
        ("def f(b):\n    %agent $`a` and $`b + 1`\nf(4)", "3 and 5"),
        ("%%capture\n%agent nested?", "nested?"),
        ("get_ipython().run_cell('%%agent\\nnested');", "nested"),
    ],
    ids=range(12),
)
def test_the_prompt_arrives_as_it_was_typed(kernel, server, code, prompt):
    kernel.run("a = 3")
    kernel.run(code, stdin=True)
    assert server.said("user")[0].rpartition("</kernel>\n\n")[2] == prompt


def test_a_magic_inside_a_string_stays_a_string(kernel, server):
    kernel.run('text = """\n%agent why?\n"""')
    assert (kernel.value("text"), server.requests) == ("\n%agent why?\n", [])


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("%agent --modle x hi", 'Did you mean "--model"'),
        ("%agent -m", "-m needs a value"),
        ("%agent -m gpt hi", 'no provider "gpt"'),
        ("%agent -m $`df` hi", "not int"),
        ("%agent -t mrak hi", 'Did you mean "mark"'),
        ("%agent -t df hi", "must be a function"),
        ("%agent -t mark, hi", "no spaces"),
        ("%agent -o 2x hi", "can't be a variable"),
        ("%agent --deadline soon hi", "number of seconds"),
        ("%agent -o 'x hi", "closing ' is missing"),
        ("%agent show $`dff`", 'Did you mean "df"'),
        ("%agent -y", "no prompt"),
        ("%%agent", "no prompt"),
        ("%agent first line\nand it's second", "use %%agent"),
        ("%load_ext squilla_nb\n%%agent\nWhat's in it, then", "must be the first line"),
        ("%squilla reset\n\n%%agent -y\nhi", "must be the first line"),
        ("%agent --plan --each [1] hi", "--plan is for one turn"),
        ("%agent --plan -t mark hi", "mark may change things"),
        ("%agent --plan -t write_file hi", "write_file may change things"),
        ("%squilla compact now", "compact off"),
        ("%squilla modle", 'Did you mean "model"'),
        ("%squilla model nonesuch:x", "no provider"),
        ("%squilla model openai-chat:a b", "one word too many"),
        ("%squilla approve yes", "ask, auto, all or none"),
        ("%squilla tools remove read_fil", 'Did you mean "read_file"'),
        ("%squilla tools add mark nonesuch", "no function"),
        ("%squilla reset now", "takes nothing"),
    ],
)
def test_bad_input_is_one_line_and_changes_nothing(kernel, server, code, says):
    before = kernel.run("df = 1\n%agent first\n%squilla status").printed
    cell = kernel.attempt(code)
    assert (cell.status, len(cell.outputs)) == ("error", 1)
    assert says in cell.error and "\n" not in cell.error
    assert (kernel.run("%squilla status").printed, len(server.requests)) == (before, 1)


def test_a_cell_magic_below_the_line_that_loads_us_says_what_to_do(kernel, server):
    kernel.run("%unload_ext squilla_nb")
    assert "must be the first line" in kernel.attempt("%load_ext squilla_nb\n%%agent\nWhy?").error
    kernel.run('text = """\n%%agent\nwhy?\n"""')
    assert (kernel.value("text"), server.requests) == ("\n%%agent\nwhy?\n", [])


def test_the_bare_command_is_a_guide_and_nbval_compares_what_it_did(kernel):
    collector = types.SimpleNamespace(sanitize_patterns={})
    nbval_plugin.pytest_collectstart(collector)

    def compared(text):
        for pattern, replacement in collector.sanitize_patterns.items():
            text = re.sub(pattern, replacement, text)
        return text

    guide, listing = kernel.run("%squilla").printed, kernel.run("%squilla help").printed
    assert guide.startswith("  » 1. Choose a model") and guide.endswith(listing) and "%squilla compact" in listing
    released = (ROOT / "tests" / "fixtures" / "help_of_0_2.txt").read_text(encoding="utf-8")
    assert compared(guide) == compared(listing) == compared(released) != compared("%squilla wait\n    Changed.\n")
    assert compared("Model: a:b (your saved default)\n") == compared("Model: local (none is named)\n")


def test_a_model_error_is_one_line_and_leaves_the_conversation_and_the_variable(kernel, server):
    server.script(status(401))
    cell = kernel.attempt("%agent -o x lost")
    assert cell.error.startswith("ModelError: 127.0.0.1") and "\n" not in cell.error
    assert cell.text.startswith("Failed")
    kernel.run("%agent next")
    assert (len(server.said("user")), kernel.value("'x' in globals()")) == (1, False)


def test_a_model_for_one_turn_shares_the_conversation(kernel, server):
    kernel.run("from squilla_nb.testing import ScriptedModel\nscript = ScriptedModel(['Written.'])")
    cell = kernel.run("%agent -m $`script` one")
    assert "Scripted model" in cell.text and "Scripted model" in cell.html.partition("</summary>")[0]
    kernel.run(f"%agent --model=openai-chat:a:b:c --base-url {server.url} two")
    kernel.run("%agent three")
    assert [request["model"] for request in server.requests] == ["a:b:c", "m"]
    assert server.said("assistant") == ["Written.", "done"]


def test_tools_can_be_added_removed_and_offered_for_one_turn(kernel, server):
    def offered():
        return {item["function"]["name"] for item in server.requests[-1]["tools"]}

    kernel.run(
        "def f(): return 1\ndef g(): return 2\n%squilla tools add f\n%squilla tools remove exec_command, list_dir"
    )
    kernel.run("%agent -t g,list_dir go")
    assert {"f", "g", "list_dir"} <= offered() and "exec_command" not in offered()
    server.script([("f", {})])
    kernel.run("def f(): return 'new'\n%agent go")
    assert offered() & {"f", "g", "list_dir"} == {"f"} and server.said("tool") == ["new"]
    assert "read_file" in kernel.run("%squilla tools").printed


def test_history_status_reset_and_config(kernel, server):
    server.script([("list_dir", {})], "Empty.")
    kernel.run("%config Squilla.max_iterations = 1\n%agent look")
    assert kernel.run("%squilla history").printed == "1. [cut_short, m] look\n   calls: list_dir ok\n   → Empty.\n"
    kernel.run("%reload_ext squilla_nb")
    assert (
        "1 turn, last answered by m\n  » Used: 20 tokens in (0 cached), 4 out\n"
        in kernel.run("%squilla status").printed
    )
    kernel.run("%squilla reset  # afresh\n%agent anew")
    assert len(server.said("user")) == 1


def test_settings_come_from_the_environment(new_kernel, server):
    kernel = new_kernel(SQUILLA_APPROVE="all", SQUILLA_MODEL="openai-chat:env", SQUILLA_BASE_URL=server.url)
    kernel.run("%unload_ext squilla_nb\nget_ipython().magics_manager.registry.pop('AgentMagics')\n%load_ext squilla_nb")
    server.script([("run_python", {"code": "1 + 1"})])
    kernel.run("%agent go")
    assert (server.requests[0]["model"], server.said("tool")) == ("env", ["2"])


def test_the_python_api_ignores_the_magics_default_model(monkeypatch):
    monkeypatch.setenv("SQUILLA_MODEL", "nonesuch:x")
    assert Agent()._model.label == Agent("local")._model.label


def test_each_magic_has_help_and_completion(kernel, server):
    for code, words in (("%agent?", "--deadline"), ("%%agent?", "--deadline"), ("%squilla?", "history")):
        assert words in kernel.run(code).reply["payload"][0]["data"]["text/plain"]
    cases = {
        "%squilla hi": "history",
        "%squilla approve a": "ask",
        "%squilla tools add mar": "mark",
        "%agent --dea": "--deadline",
    }
    for code, word in (cases | {"%%agent --too": "--tools"}).items():
        reply = kernel.client.complete(code, reply=True, timeout=60)["content"]
        assert any((code[: reply["cursor_start"]] + match).endswith(f" {word}") for match in reply["matches"]), code
    assert not server.requests


@not_on_windows("file names have no locale there")
def test_text_is_unchanged_under_a_locale_that_is_not_utf8(new_kernel, server, folder):
    text = "données 数据 → 🧪"
    for _ in range(2):
        kernel = new_kernel(LC_ALL="C", PYTHONCOERCECLOCALE="0", PYTHONUTF8="0", SQUILLA_REPLAY="off")
        assert kernel.value("__import__('sys').getfilesystemencoding()") == "ascii"
        calls = [
            ("write_file", {"path": text, "content": text}),
            ("read_file", {"path": text}),
            ("glob_search", {"pattern": "d*数*"}),
        ]
        calls += [("exec_command", {"command": f"cat '{text}'"}), ("run_python", {"code": f"print('{text}')"})]
        server.script([*calls, ("grep_search", {"pattern": "数据"})], text)
        assert kernel.run(f"%agent -y {text}").text.endswith(text)
        assert server.said("user")[0].endswith(text)
        assert server.said("tool")[1:] == [text] * 4 + [f"{text}:1: {text}"]
    assert os.listdir(os.fsencode(folder)) == [text.encode()]


def test_terminal_ipython_gets_text(server, folder):
    server.script([("run_python", {"code": "x = await asyncio.sleep(0, 6) * 7"})], "Set \x1b[2Jit.")
    lines = ["import asyncio", "%load_ext squilla_nb", f"%squilla model openai-chat:m --base-url {server.url}"]
    script = "\n".join([*lines, "%agent -y what's x?", "print('x is', x)"])
    argv = [sys.executable, "-m", "IPython", "--quick", "--HistoryManager.enabled=False", "--simple-prompt"]
    shown = subprocess.run(argv, input=script, capture_output=True, text=True, check=True).stdout
    assert all(words in shown for words in ["ok        run_python", "Set \\x1b[2Jit.\nDone", "x is 42"]), shown


@pytest.mark.parametrize(
    ("typed", "status"),
    [
        ("%%agent", "incomplete"),
        ("%%agent -y\nWhat's (this?", "incomplete"),
        ("%%agent\nWhat's (this?\n\n", "complete"),
        ("%agent What's (this?", "complete"),
    ],
)
def test_a_terminal_waits_for_the_prompt_of_a_cell_magic(kernel, typed, status):
    assert kernel.value(f"get_ipython().check_complete({typed!r})[0]") == status


@pytest.mark.kernel
def test_loading_the_extension_imports_no_http_client(folder):
    with Kernel(folder) as kernel:
        kernel.run("%load_ext squilla_nb\nimport sys")
        assert kernel.value("'httpx' in sys.modules") is False
