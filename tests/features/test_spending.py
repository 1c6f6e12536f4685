"""A turn and its sub-agents share one budget. The models are scripted."""

import itertools

import pytest
from support.server import chunks_of
from support.turns import served

from squilla_nb import Agent, AgentConfig, errors, tool, tools

HALF_A_DOLLAR = {"m": (50_000, 0)}  # for each request, as the server counts 10 tokens


@tool(concurrency="safe")
def search(page: int) -> int:
    return page


def searches_for_ever(server, subagents=0, call=lambda page: ("search", {"page": page})):
    pages = itertools.count()
    if subagents:
        server.script([*[("sessions_spawn", {"task": "search"})] * subagents, ("sessions_wait", {})])
    server.otherwise = lambda exchange: exchange.stream(chunks_of([call(next(pages))]))


@pytest.mark.parametrize("subagents", [0, 10])
@pytest.mark.parametrize(("prices", "requests"), [(HALF_A_DOLLAR, 6), ({}, 100)], ids=["priced", "no price"])
async def test_it_ends_at_the_budget_however_many_ask_at_once(server, subagents, prices, requests):
    searches_for_ever(server, subagents)
    turn = await served(server, [search, *tools.sessions()], prices=prices, budget=3, max_iterations=500).run("go")
    assert (turn.status, len(server.requests)) == ("cut_short", requests)
    assert "budget" in turn.reason and (not prices or turn.usage.cost == 3)


async def test_a_program_has_no_budget_by_default_and_each_turn_has_its_own(server):
    searches_for_ever(server)
    assert (await served(server, [search], prices=HALF_A_DOLLAR, max_iterations=20).run("go")).usage.cost > 10
    agent = served(server, [search], prices=HALF_A_DOLLAR, budget=1)
    assert [(await agent.run("go")).usage.cost for _ in range(2)] == [1, 1]


async def test_what_was_paid_for_replays(server, folder):
    searches_for_ever(server, subagents=10)
    options = {"tools": [search, *tools.sessions()], "journal": "j.jsonl", "base_url": server.url}
    config = AgentConfig(prices=HALF_A_DOLLAR, budget=3)
    first, again = [await Agent("openai-chat:m", config=config, **options).run("go") for _ in range(2)]
    assert (again.replayed, again.stale, again.reason, len(server.requests)) == (True, (), first.reason, 6)


async def test_a_typed_turn_that_runs_out_gives_no_value(server):
    searches_for_ever(server)
    with pytest.raises(errors.InvalidOutput, match=r"budget of \$1"):
        await served(server, [search], prices=HALF_A_DOLLAR, budget=1).run("go", output_type=str)


async def test_a_budget_of_nothing_sends_nothing(server):
    with pytest.raises(errors.SquillaError, match="budget"):
        await served(server, budget=0).run("go")
    assert not server.requests


@pytest.mark.parametrize("budget", [-1, "5", True, float("nan")])
def test_a_budget_is_a_number_of_dollars(budget):
    with pytest.raises(errors.UsageError, match="budget must be"):
        AgentConfig(budget=budget)


def test_a_cell_asks_at_five_dollars_even_with_yes_and_unattended_it_ends(kernel, server):
    searches_for_ever(server, call=lambda page: ("run_python", {"code": str(page)}))
    kernel.run(f"%config Squilla.prices = {HALF_A_DOLLAR}")
    kernel.answers.extend(["y", "n"])
    cell = kernel.run("%agent -y Search.", stdin=True)
    assert ["$5.00" in cell.prompts[0], "$10.00" in cell.prompts[1], len(server.requests)] == [True, True, 20]
    assert "Cut short" in kernel.run("%agent -y --budget 1 Search on.").text and len(server.requests) == 22
