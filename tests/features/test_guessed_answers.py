"""A small model's guess is withdrawn, and it is sent back to its code."""

import json

import pytest
from support.server_kinds import as_vllm


def code(text):
    return [("run_python", {"code": text})]


def test_a_number_in_no_output_is_withdrawn_and_neither_it_nor_the_note_is_kept(kernel, server):
    as_vllm(server)
    server.script(code("print('n = 220')"), "The slope is 0.57.", code("97 / 200"), "The slope is 0.485.")
    cell = kernel.run("%agent -y What is the slope?")
    assert "no output holds the answer" in server.said("user", 2)[-1]
    assert "0.485" in cell.text and "0.57" not in cell.text + cell.html
    assert "0.57" not in json.dumps(server.requests) and "Don't answer" not in json.dumps(server.requests[3])


def test_an_answer_after_failed_code_is_asked_for_again_but_only_once(kernel, server):
    as_vllm(server)
    server.script(code("print(9).sum()"), "Run `(9).sum()` instead.", "It is 8.")
    assert "It is 8." in kernel.run("%agent -y How many?").text
    assert len(server.requests) == 3 and "that code failed" in server.said("user")[-1]


@pytest.mark.parametrize(
    "answer", ["5,076.02 g", "5076.01 g", "89.5%", "Two of the 3 kinds, in 2008.", "Try `df.head(25)`.", "Gentoo."]
)
def test_an_answer_with_a_source_stands(kernel, server, answer):
    as_vllm(server)
    server.script(code("print(5076.016260, 308 / 344)"), answer)
    kernel.run("%agent -y And in 2008?")
    assert len(server.requests) == 2


def test_a_count_is_no_source_for_a_hundred_times_as_much(kernel, server):
    as_vllm(server)
    server.script(code("print(437, 'birds')"), "They weigh 43700 g.", "I don't know.")
    assert "43700" not in kernel.run("%agent -y How heavy?").text and len(server.requests) == 3


def test_it_is_left_alone_after_a_denial_with_a_large_window_or_when_scripted(kernel, server):
    server.script("It is 0.57.", code("1"), "Perhaps 0.58.")
    kernel.run("%agent Guess\n%config Squilla.context_window = 8_000\n%agent Compute")
    assert len(server.requests) == 3
    kernel.run("from squilla_nb.testing import ScriptedModel\nmodel = ScriptedModel(['It is 0.59.'])")
    assert "0.59" in kernel.run("%agent -m $`model` Guess").text


@pytest.mark.parametrize(("printed", "requests"), [("df.rate.max()", 3), ("df.state[0], df.rate.max()", 2)])
def test_a_name_that_is_only_among_a_columns_samples_is_a_guess(kernel, server, printed, requests):
    pytest.importorskip("pandas")
    as_vllm(server)
    kernel.run("import pandas as pd\ndf = pd.DataFrame({'state': ['Ala' + 'bama', 'Utah'], 'rate': [1.5, 2.5]})")
    server.script(code(f"print({printed})"), "Alabama, with 2.5.", "Utah.")
    kernel.run("%agent -y Which is highest?")
    assert len(server.requests) == requests
