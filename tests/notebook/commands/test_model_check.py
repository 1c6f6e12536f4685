"""%squilla model --check"""

import json

from support.server import chunks_of, status

CALL = [("get_reading", {"station": "north"})]


def reads_it_out(exchange):
    exchange.stream(chunks_of(f"It is {exchange.body['messages'][-1]['content']}."))


def test_it_says_what_works_and_what_to_set_and_sends_nothing_of_the_notebook(kernel, server):
    server.script(CALL, reads_it_out, CALL, reads_it_out)
    printed = kernel.run("needle = 7\n%squilla model --check").printed
    assert all(
        says in printed for says in ["» It answers: m", "» Tools work", "window is unknown", "No price is known"]
    )
    settings = "%config Squilla.prices = {'other': (1e3, 0)}\n%config Squilla.context_window = 9_000"
    printed = kernel.run(f"{settings}\n%squilla model openai-chat:other --check").printed
    assert "9,000 tokens" in printed and "This check cost $0.020" in printed
    assert "needle" not in json.dumps(server.requests) and "0 turns" in kernel.run("%squilla status").printed


def test_it_names_the_step_that_fails(kernel, server):
    server.script(status(401), "I have no tools.", CALL, "Sunny.", CALL, status(400))
    for says in ["first request failed.", "no valid call", "did not use the result", "sending the result failed"]:
        assert says in kernel.run("%squilla model --check").printed
    assert "Not checked" in kernel.run("%config Squilla.replay = 'strict'\n%squilla model --check").printed
    assert len(server.requests) == 6
