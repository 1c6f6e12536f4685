"""A turn per item, through the Python API."""

import asyncio
import dataclasses
import enum
import itertools
import json
import pickle
import subprocess
import sys
import threading
import time

import pandas as pd
import polars as pl
import pydantic
import pytest
from support import until, wait_until
from support.maps import DOLLAR_EACH, answering, asked, journalled
from support.server import hang, status
from support.turns import Gates, of, served

from squilla_nb import Agent, AgentConfig, CancelToken, errors, events, tool
from squilla_nb.testing import ScriptedModel, call


def echo(prompt="$`item`", items=(), **options):
    return Agent(ScriptedModel(lambda prompt: prompt)).map_sync(prompt, items, **options)


async def test_results_are_in_input_order_whatever_order_they_end_in_and_so_many_run_at_once():
    gates = Gates()
    agent = Agent(
        ScriptedModel(lambda n: [[call("hold", name=n)], n * 2]), tools=[tool(gates.hold, concurrency="safe")]
    )
    task = asyncio.create_task(agent.map("$`item`", iter("abcd"), concurrency=3))
    await gates.expect("a", "b", "c")
    gates.open("c")
    await gates.expect("a", "b", "d")
    gates.open("*")
    assert await task == ["aa", "bb", "cc", "dd"] and agent.history == ()


async def test_an_item_gets_its_prompt_and_the_schema_and_no_conversation(server):
    agent = served(answering(server, lambda _: "7"))
    await agent.run("a secret plan")
    assert await agent.map("Count in $`item`, `$x` {y}", ["a $`b`"], output_type=int) == [7]
    (said,) = server.requests[-1]["messages"]
    assert said["content"].startswith("Count in a $`b`, `$x` {y}\n\n[Your final") and '"integer"' in said["content"]


async def test_items_share_the_mutex_lock():
    gates = Gates()
    agent = Agent(ScriptedModel(lambda n: [[call("hold", name=n)], n]), tools=[gates.hold])
    task = asyncio.create_task(agent.map("$`item`", ["a", "b"]))
    await gates.expect("a")
    gates.open("*")
    await task


def test_rows_go_whole_or_by_column_with_missing_values_as_null():
    frame = pd.DataFrame(
        {"n": [1, 2], "x": [0.5, None], "items": ["é", None], "a b": pd.to_datetime(["2020-01-02", None])}
    )
    assert [json.loads(row) for row in echo("$`item`", frame)] == [
        {"n": 1, "x": 0.5, "items": "é", "a b": "2020-01-02T00:00:00"},
        {"n": 2, "x": None, "items": None, "a b": None},
    ]
    assert echo("$`item.items` $`item['n']` $`item[['x']]`", frame) == ['é 1 {"x": 0.5}', 'null 2 {"x": null}']
    assert echo("Say", pl.DataFrame({"n": [1]})) == ['Say\n\n{"n": 1}']
    assert echo(lambda row: f"{dict(row)['n'] + row.n}", frame) == ["2", "4"]


class Size(enum.Enum):
    BIG = "big"


@dataclasses.dataclass
class Label:
    size: Size
    count: int
    cost: str


def test_a_frame_has_a_column_per_field_on_the_inputs_index_with_its_duplicates(server):
    answering(server, lambda n: "no" if n == "2" else json.dumps({"size": "big", "count": int(n), "cost": "high"}))
    agent, column = served(server, prices=DOLLAR_EACH), pd.Series([1, 2, 1], index=["x", "x", "y"])
    results = agent.map_sync("$`item`", column, output_type=Label)
    assert results == [Label(Size.BIG, 1, "high"), None, Label(Size.BIG, 1, "high")] and asked(server).count("1") == 2
    assert list(results.errors) == [1] and "no valid Label in 3 tries" in results.errors[1]
    frame = pickle.loads(pickle.dumps(results)).to_frame()
    assert list(frame) == ["size", "count", "cost", "error", "cost_", "model"] and list(frame.index) == ["x", "x", "y"]
    assert frame["count"].tolist() == [1, pd.NA, 1] and frame["cost_"].tolist() == [1, 3, 1]
    assert frame.iloc[0][["size", "model"]].tolist() == ["big", "m"] and frame.error.notna().tolist() == [0, 1, 0]
    in_polars = agent.map_sync("$`item`", pl.Series([1, 2, 1]), output_type=Label).to_frame()
    assert in_polars["count"].to_list() == [1, None, 1] and not server.requests


@pytest.mark.parametrize(
    ("prompt", "items", "options", "says"),
    [
        ("$`item`", "abc", {}, "one string"),
        ("$`item`", {"a": 1}, {}, r"\.values\(\)"),
        ("$`item`", 3, {}, "not int"),
        ("$`item`", itertools.count(), {}, "over 100,000 items, or no end"),
        ("$`item`", range(10**30), {}, "over 100,000 items"),
        ("$`item`", (1 // n for n in (1, 0)), {}, "Reading the items failed: ZeroDivisionError"),
        ("$`item`", pl.LazyFrame({"a": [1]}), {}, "collect"),
        ("$`item`", pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "two columns named 'a'"),
        ("$`item`", ["ok", "x" * 200_001], {}, "At item 1: It has 200,001 characters"),
        ("$`item`", [object()], {}, "can't be sent as text"),
        ("$`item.titel`", pd.DataFrame({"title": ["a"]}), {}, "no column 'titel', only title"),
        ("$`item` $`__import__('os').getcwd()`", ["a"], {}, "give a function as the prompt"),
        (lambda item: None, ["a"], {}, "must be some text"),
        ("$`item`", ["a"], {"concurrency": 0}, "concurrency must be"),
        ("$`item`", ["a"], {"sample": 0.5}, "sample must be"),
        ("$`item`", ["a"], {"budget": "5"}, "number of dollars"),
        ("$`item`", ["a"], {"budget": 5}, "A budget needs a price, and none is known for m"),
    ],
)
def test_bad_input_is_refused_before_any_request(server, prompt, items, options, says):
    with pytest.raises(errors.UsageError, match=says):
        served(server).map_sync(prompt, items, **options)
    assert not server.requests


def test_no_items_give_no_results_and_need_no_model():
    results = Agent("anthropic").map_sync("$`item`", pd.DataFrame({"a": []}), output_type=Label)
    assert results == [] and results.to_frame().shape == (0, 6)


def test_of_forty_a_retry_pays_for_the_one_that_failed_for_a_passing_reason(server, folder):
    items, broken = [f"n{n}" for n in range(40)], {"n7": status(503), "n9": status(400)}
    answering(server, lambda n: broken.get(n, n.upper()))
    first = journalled(server, max_retries=0).map_sync("$`item`", items)
    assert sum(map(bool, first)) == 38 and list(first.errors) == [7, 9] and len(asked(server)) == 40
    broken.clear()
    again = journalled(server).map_sync("$`item`", items)
    assert asked(server) == ["n7"] and again[7] == "N7" and again.errors == {9: first.errors[9]}
    moved = journalled(server).map_sync("$`item`", ["new", *reversed(items), "n0"])
    assert asked(server) == ["n0", "new"] and moved[:2] == ["NEW", "N39"]
    assert journalled(server).map_sync("$`item`", ["n9"], fresh=True) == ["N9"] and asked(server) == ["n9"]
    assert not journalled(server, replay="strict").map_sync("$`item`", items).errors
    with pytest.raises(errors.ReplayError, match="strict replay makes no request"):
        journalled(server, replay="strict").map_sync("$`item`", ["other"])
    journalled(server, replay="off").map_sync("$`item`", ["n1"])
    journalled(server).map_sync("$`item`!", ["n1"])
    assert asked(server) == ["n1", "n1!"]


@pytest.mark.parametrize("code", [401, 400])
def test_a_fault_that_hits_every_item_ends_the_map_early_and_is_not_remembered(server, code):
    agent = served(answering(server, lambda _: status(code)))
    with pytest.raises(errors.ModelError, match=f"failures in a row. The last: .* answered {code}"):
        agent.map_sync("$`item`", range(500), concurrency=2)
    assert len(asked(server)) < 20
    with pytest.raises(errors.ModelError, match="No item got an answer"):
        agent.map_sync("$`item`", range(2))
    answering(server)
    assert agent.map_sync("$`item`", range(3)) == ["0", "1", "2"]


def test_a_stored_answer_that_a_new_validator_refuses_is_asked_again(server):
    def kind(most):
        return pydantic.create_model(
            "N", n=(int, ...), __validators__={"v": pydantic.field_validator("n")(lambda n: 1 // (n <= most) * n)}
        )

    agent = served(answering(server, lambda n: json.dumps({"n": int(n)})))
    agent.map_sync("$`item`", [1, 5], output_type=kind(9))
    server.requests.clear()
    assert list(agent.map_sync("$`item`", [1, 5], output_type=kind(3)).errors) == [1] and set(asked(server)) == {"5"}


def test_a_sample_projects_the_cost_and_its_results_are_reused(server, caplog):
    agent, items = served(answering(server), prices=DOLLAR_EACH), list("abcde")
    pilot = agent.map_sync("$`item`", items, sample=2)
    assert pilot == ["A", "B", None, None, None] and not pilot.errors and pilot.to_frame().error[4] == "Not run"
    assert "sample of 2 from 5 items. It cost $2.00, so all would cost about $5.00." in caplog.text
    assert agent.map_sync("$`item`", items) == list("ABCDE") and asked(server) == items
    assert agent.map_sync("$`item`", items, sample=2) == pilot


def test_a_budget_covers_all_runs_of_a_question_and_a_larger_one_goes_on(server, folder, caplog):
    def run(budget, items="abcdef", **options):
        agent = journalled(answering(server), prices=DOLLAR_EACH, **options)
        return "".join(result or "-" for result in agent.map_sync("$`item`", list(items), budget=budget, concurrency=1))

    assert run(2.5) == "ABC---" and "The budget of $2.5 is reached, with 3 items left" in caplog.text
    assert run(2.5) == "ABC---" and run(2.5, "xyz") == "---" and len(asked(server)) == 3
    assert run(100) == "ABCDEF" and asked(server) == list("def")
    assert run(2.5, replay="strict") == "ABC---" and run(1) == "ABCDEF"


def test_a_budget_stops_a_map_whose_server_reports_no_usage():
    agent = Agent(ScriptedModel(str.upper), config=AgentConfig(prices={"scripted": (1, 1)}))
    with pytest.raises(errors.UsageError, match="reported no usage") as stopped:
        agent.map_sync("$`item`", list("abc"), budget=1, concurrency=1)
    assert stopped.value.turn.value == ["A", None, None]


@pytest.mark.parametrize("how", ["interrupt", "token", "task", "deadline"])
async def test_a_stop_keeps_what_had_finished_and_the_next_run_pays_for_the_rest(server, how):
    seen, token = [], CancelToken()
    agent = served(answering(server, lambda n: n.upper() if n < "c" else hang()), hooks=[seen.append])
    options = {"concurrency": 2, "cancel": token, "deadline": 1.5 if how == "deadline" else None}
    task = asyncio.create_task(agent.map("$`item`", list("abcdef"), **options))
    await until(lambda: len(server.requests) == 4)
    {"interrupt": agent.interrupt, "token": token.cancel, "task": task.cancel}.get(how, list)()
    with pytest.raises((errors.Cancelled, errors.DeadlineExceeded, asyncio.CancelledError)):
        await task
    partial = seen[-1].turn.value
    assert partial == ["A", "B", None, None, None, None] and not partial.errors and len(asked(server)) == 4
    answering(server)
    assert await agent.map("$`item`", list("abcdef")) == list("ABCDEF") and asked(server) == list("cdef")


def test_a_killed_process_has_kept_its_finished_items(server, folder):
    answering(server, lambda n: n if int(n) < 30 else hang())
    (folder / "j.jsonl").touch()
    code = f"import squilla_nb; squilla_nb.Agent('openai-chat:m', base_url='{server.url}', journal='j.jsonl')"
    with subprocess.Popen([sys.executable, "-c", f"{code}.map_sync('$`item`', range(50), concurrency=4)"]) as process:
        try:
            wait_until(lambda: len(server.requests) == 34, 60)  # all that it can send, so none arrives after the kill
            wait_until(lambda: (folder / "j.jsonl").read_text("utf-8").count('"key"') == 30)
        finally:
            process.kill()
    with (folder / "j.jsonl").open("a") as journal:
        journal.write('{"squilla_record":2,"id":"cut off')
    answering(server).requests.clear()
    assert journalled(server).map_sync("$`item`", range(50)) == list(map(str, range(50)))
    assert asked(server) == list(map(str, range(30, 50)))


@pytest.mark.parametrize("refused", [1, 7])
def test_a_burst_of_429s_pauses_the_whole_map_and_halves_it_once_and_it_then_recovers(server, refused):
    numbers, all_in_flight, refused_at, later, seen = itertools.count(), threading.Barrier(8, timeout=30), [], [], []

    def answer(n):
        if (number := next(numbers)) >= 8:
            later.append(time.monotonic())
            wait_until(lambda: of(events.MapProgress, seen)[-1].done >= 8 - refused)
            return n
        all_in_flight.wait()
        if number < refused:
            refused_at.append(time.monotonic())
            return status(429, retry_after="0.3")
        wait_until(lambda: len(of(events.RetryScheduled, seen)) == refused)
        return n

    results = served(answering(server, answer), hooks=[seen.append]).map_sync("$`item`", range(60), concurrency=8)
    assert results == list(map(str, range(60)))
    assert min(later) >= min(refused_at) + 0.3
    at_once = {event.done: event.at_once for event in of(events.MapProgress, seen)}
    # These answers were on their way already, and say nothing of the new pace.
    assert {at_once[done] for done in range(1, 9 - refused)} == {4}
    assert at_once[60] == 8


def test_a_map_that_is_still_refused_halves_again_at_no_cost_to_the_items_retries(server):
    seen = []
    server.script(*[status(429, retry_after="0")] * 4)
    results = served(server, hooks=[seen.append], max_retries=1).map_sync("$`item`", ["one"], concurrency=64)
    assert results == ["done"] and of(events.MapProgress, seen)[-1].at_once == 4


@pytest.mark.parametrize(("retries", "wait", "requests"), [(2, "0", 3 + 1 + 2), (0, "0", 1), (2, "3600", 1)])
def test_a_server_that_always_refuses_is_asked_only_so_often(server, retries, wait, requests):
    server.otherwise = status(429, retry_after=wait)
    with pytest.raises(errors.ModelError, match="No item got an answer"):
        served(server, max_retries=retries).map_sync("$`item`", ["one"], concurrency=8)
    assert len(server.requests) == requests


async def test_a_replay_runs_the_items_calls_again_in_their_recorded_order(folder):
    log, delays = [], {}

    @tool(concurrency="safe")
    async def think(name: str):
        await (asyncio.sleep(delays[name]) if delays else until(lambda: name == "b" or log))

    def note(name: str):
        log.append(name)
        return len(log)

    def run(replay):
        model = ScriptedModel(lambda n: [[call("think", name=n)], [call("note", name=n)], n * 2])
        return Agent(model, tools=[think, note], journal="j.jsonl", replay=replay).map("$`item`", ["a", "b"])

    assert await run("auto") == ["aa", "bb"] and log == ["b", "a"]
    log.clear()
    delays.update(a=0.0, b=0.1)
    assert await run("strict") == ["aa", "bb"] and log == ["b", "a"]
    with pytest.raises(errors.ReplayError, match=r"Stale: note\(b\) gave another result"):
        await run("strict")
