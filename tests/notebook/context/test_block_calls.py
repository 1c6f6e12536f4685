"""What becomes of a small model's block in a notebook. The replies here are scripted."""

import pytest
from support.confinement import needs_confinement
from support.kernel import needs_clicks
from support.server_kinds import as_llama_cpp

from squilla_nb.notebook.context.block_calls import terms_for
from squilla_nb.notebook.context.intent import Intent, intent_of
from squilla_nb.types.messages import CallRequest, Message

INTENTS = {
    Intent.SHOW: [
        "Show me the code to drop the duplicates.",
        "How do I merge these?",
        "Why did that fail, and what should I write instead?",
        "Write a loop that deletes the files, but don't run it.",
    ],
    Intent.LOOK: [
        "What is the mean mass?",
        "Count the penguins of each species.",
        "Plot mass against flipper length.",
        "Fit a line. What is its slope?",
        "By how much did it change?",
        "Show the country code of each row.",
        "Combien y a-t-il de manchots ?",
    ],
    Intent.WORK: [
        "Add a column mass_kg.",
        "Can you drop the rows with gaps?",
        "Convert the masses to kg. What is the mean?",
        "Find the heavy ones, and call them heavy.",
        "Show me the code to drop the duplicates, and run it.",
        "Ajoute une colonne.",
    ],
}


@pytest.mark.parametrize(("prompt", "intent"), [(text, key) for key, texts in INTENTS.items() for text in texts])
def test_the_intent_of_a_prompt(prompt, intent):
    assert intent_of(prompt) is intent


def looked(code, result="", failed=False):
    call = CallRequest(code, "run_python", {"code": code, "scratch": True})
    return [Message("assistant", "", (call,)), Message("tool", result, call_id=code, name="run_python", failed=failed)]


ASK, DO = Message("user", "What is it?"), Message("user", "Add it.")
LOAD = "df = read_csv('a.csv')"
LOADED = Message("user", f"<kernel>\nIn [1]:\n{LOAD}\n</kernel>\n\nHello")
FAILED_AT_2 = "KeyError: 'x'\nTraceback (most recent call last):\n  <cell>, line 2, in <module>"


@pytest.mark.parametrize(
    ("messages", "block", "code", "is_scratch"),
    [
        ([ASK], "df['a'] = 1\nprint(df)", None, True),
        ([DO], "df.to_csv('out.csv')", None, False),
        ([LOADED, DO], f"{LOAD}\ndf['a'] = 1", "df['a'] = 1", False),
        ([LOADED, Message("user", "Reload it.")], f"{LOAD}\nprint(df)", None, False),
        ([ASK], "!ls", None, False),
        ([DO], "df['a'] = 1", None, False),
        ([DO], "heavy = df[df.a > 1]", None, False),
        ([DO], "print(df.a)", None, True),
        ([ASK], "total = df.a.sum()", "total = df.a.sum()\ntotal", True),
        ([ASK], "print(np.mean(df.a))", "import numpy as np\nprint(np.mean(df.a))", True),
        ([ASK, *looked("a = df.a\nb = df.b\nprint(a)")], "print(a)", "a = df.a\nprint(a)", True),
        ([ASK, *looked("a = 1\nb = df['x']", FAILED_AT_2, True)], "print(a, b)", "a = 1\nprint(a, b)", True),
        ([ASK, *looked("df['a'] *= 2")], "print(df.a)", "df['a'] *= 2\nprint(df.a)", True),
        ([ASK, *looked("df['a'] *= 2")], "df['a'] *= 2\nprint(df.a)", None, True),
        ([ASK, *looked("df['a'] = f(df)\ndf['b'] = df.a.dt")], "df['a'] = f(df)\nprint(df.a)", None, True),
        ([ASK, *looked("a = 1\na += 1\na += 1")], "print(a)", "a = 1\na += 1\na += 1\nprint(a)", True),
        ([ASK, *looked("df['a'] *= 2\nn = 3"), DO], "df['b'] = n", "n = 3\ndf['b'] = n", False),
        ([ASK, *looked("df = df.dropna()\nn = len(df)"), ASK], "print(n)", None, True),
        ([ASK, *looked("x", "Not run. Else, call it again without scratch.", True)], "print(df)", None, False),
    ],
)
def test_a_block_is_completed_and_is_scratch_code_unless_it_is_meant_to_last(messages, block, code, is_scratch):
    arguments = terms_for(messages, {"df"}).arguments_for(block)
    assert (arguments["code"], arguments.get("scratch", False)) == (code or block, is_scratch)


@pytest.mark.parametrize(("failures", "is_due"), [(0, False), (1, True), (3, False)])
def test_after_an_error_a_block_is_due_until_the_model_may_give_up(failures, is_due):
    assert terms_for([ASK, *looked("x", FAILED_AT_2, True) * failures], ()).is_due is is_due


def block(code, language="python"):
    return f"```{language}\n{code}\n```"


@needs_confinement
def test_looking_needs_no_click_work_asks_and_code_to_be_shown_does_not_run(kernel, server):
    as_llama_cpp(server, supports_tool_calls=False)
    kernel.run("masses = [4, 5]")
    server.script(block("ls", "bash"), block("masses.append(0)\nprint(sum(masses))"), "It is 9.")
    assert "It is 9." in kernel.run("%%agent\nWhat is the total?", stdin=True).text
    shown = kernel.run("%squilla context").printed
    assert "tools" not in server.requests[0] and server.said("system")[0] in shown and "Output:\n9" in shown
    assert "only Python runs" in server.said("user")[1] and "JSON" not in server.said("user")[1]
    assert server.said("user")[2].startswith("Output:\n9")

    server.script(block("masses.clear()"))
    assert "masses.clear()" in kernel.run("%agent -y Show me the code to empty it.").text
    assert kernel.value("masses") == [4, 5]

    server.script(block("masses.append(6)"), "Added.")
    kernel.answers.append("y")
    assert kernel.run("%agent Add 6.", stdin=True).prompts and kernel.value("masses") == [4, 5, 6]


@needs_clicks
def test_a_block_is_written_into_its_cell_and_replays(page, server, kernel):
    as_llama_cpp(server, supports_tool_calls=False)
    server.script(block("m.append(6.5)"), "Added.", block("print(sum(m))"), "It is 15.5.")
    nb = page("m = [4, 5]", "%%agent -y\nAdd 6.5.", "%%agent -y\nWhat is the total?")
    nb.run_all()
    assert nb.sources[1].endswith("----\nm.append(6.5)") and nb.sources[2].endswith("----\n# print(sum(m))")
    nb.restart()
    assert all("Replayed" in cell.text and "Stale" not in cell.text for cell in nb.run_all()[1:])
    assert kernel.value("m") == [4, 5, 6.5] and len(server.requests) == 4


@pytest.mark.parametrize(
    ("block", "failed", "expected"),
    [
        ("df['m'] /= 1000\nprint(df.m.mean())", False, {"code": "print(df.m.mean())", "scratch": True}),
        ('df["m"] /= 1000  # again\ndf["n"] = 1', False, {"code": "df['n'] = 1"}),
        ("df['m'] /= 1000", False, {"code": 'print("That code has already run.")', "scratch": True}),
        ("df['m'] /= 1000", True, {"code": "df['m'] /= 1000"}),
        ("df['m'] /= 10", False, {"code": "df['m'] /= 10"}),
    ],
)
def test_a_change_that_the_next_block_copies_is_not_applied_twice(block, failed, expected):
    messages = [
        Message("user", "Convert m to kg.", prompt="Convert m to kg."),
        Message("assistant", "", (CallRequest("1", "run_python", {"code": "df['m'] /= 1000"}),)),
        Message("tool", "(no output)", call_id="1", name="run_python", failed=failed),
    ]
    for since in ([], looked("df.shape")):
        assert terms_for([*messages, *since], {"df"}).arguments_for(block) == expected
