"""A map finishes through outages and bad rows, and its failures can be read and asked again."""

import asyncio
import itertools

import pytest
from support import until
from support.maps import DOLLAR_EACH, answering, asked, journalled
from support.server import delta, hang, status
from support.turns import of, served

from squilla_nb import errors, events

TOO_LONG = status(400, {"error": {"message": "No.", "code": "context_length_exceeded"}})


@pytest.fixture(autouse=True)
def short_pauses(no_backoff, monkeypatch):
    monkeypatch.setattr("squilla_nb.mapping.queue.LONGEST_PAUSE", 0.02)


def notices(seen):
    return [event.text for event in of(events.Notice, seen) if event.progress is None]


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize("after", [0, 20, 48])
@pytest.mark.parametrize("code", [500, 429])
def test_an_outage_pauses_the_map_and_it_then_finishes_with_no_holes(server, code, after, concurrency):
    numbers, seen = itertools.count(), []

    def answer(n):
        pauses = [event for event in of(events.Notice, seen) if event.progress == 0]
        return status(code) if next(numbers) >= after and len(pauses) < 4 else n

    agent = served(answering(server, answer), hooks=[seen.append], max_retries=1)
    assert agent.map_sync("$`item`", range(60), concurrency=concurrency) == list(map(str, range(60)))
    paused, resumed = notices(seen)
    assert "paused, to wait until the server answers or 10 minutes" in paused and "answered again" in resumed


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize("bad", [range(7, 8), range(12), range(0, 39, 4), range(39, 40)])
def test_rows_that_always_get_a_servers_error_fail_alone(server, bad, concurrency):
    answering(server, lambda n: status(500) if int(n) in bad else n)
    results = served(server, max_retries=1).map_sync("$`item`", range(40), concurrency=concurrency)
    assert list(results.errors) == list(bad) and sum(map(bool, results)) == 40 - len(bad)


def test_unattended_it_gives_up_after_its_stated_time_and_keeps_what_it_has(server, monkeypatch):
    monkeypatch.setattr("squilla_nb.mapping.queue.UNATTENDED_PATIENCE", 0.06)
    answering(server, lambda n: n if int(n) < 5 else status(503))
    with pytest.raises(errors.ModelError, match=r"gave up, as it waits at most 0\.001 minutes.*503") as caught:
        served(server).map_sync("$`item`", range(500), concurrency=1)
    assert caught.value.turn.value[:6] == [*"01234", None] and not caught.value.turn.value.errors


async def test_a_stop_ends_a_pause_at_once(server):
    seen = []
    server.otherwise = status(429, retry_after="500")
    agent = served(server, hooks=[seen.append])
    task = asyncio.create_task(agent.map("$`item`", range(8)))
    await until(lambda: any("The next try is in 500 s" in event.text for event in of(events.Notice, seen)))
    agent.interrupt()
    with pytest.raises(errors.Cancelled):
        await task


def test_an_item_that_has_written_is_not_started_again(server):
    written = []

    def write(text: str):
        written.append(text)

    def answer(n):
        return n if n != "0" else status(500) if written else [("write", {"text": n})]

    results = served(answering(server, answer), [write]).map_sync("$`item`", range(9))
    assert list(results.errors) == [0] and written == ["0"]


@pytest.mark.parametrize("total", [31, 90])
def test_when_the_first_thirty_rows_are_too_long_only_they_fail_and_that_is_remembered(server, total):
    rows = [f"{n}{' long' * (n < 30)}" for n in range(total)]
    agent = served(answering(server, lambda n: TOO_LONG if "long" in n else n))
    results = agent.map_sync("$`item`", rows)
    assert list(results.errors) == list(range(30)) and results[30:] == rows[30:] and len(asked(server)) == total
    assert "This item is too long" in results.errors[0] and "reset" not in results.errors[0]
    assert agent.map_sync("$`item`", rows).errors == results.errors and not server.requests


def test_a_stray_call_is_refused_and_its_row_goes_on(server):
    server.script([("search", {})])
    assert served(answering(server)).map_sync("$`item`", ["a", "b"], concurrency=1) == ["A", "B"]


@pytest.mark.parametrize(("again", "how"), [(["a", "a", "b"], "retry"), (["a"], "retry"), (["a"], "fresh")])
def test_a_retry_changes_the_failed_row_and_not_its_twin(server, folder, again, how):
    server.script("good", status(400), "other", "mended")
    assert journalled(server).map_sync("$`item`", ["a", "a", "b"], concurrency=1) == ["good", None, "other"]
    assert journalled(server, replay="strict").map_sync("$`item`", ["a", "a"], retry=True) == ["good", None]
    journalled(server).map_sync("$`item`", again, **{how: True})
    assert journalled(server).map_sync("$`item`", ["a", "a", "b"], retry=True) == ["good", "mended", "other"]
    assert len(server.requests) == 4


@pytest.mark.parametrize("fresh", [False, True])
async def test_a_fresh_run_that_was_stopped_is_finished_before_another_begins(server, folder, fresh):
    await journalled(answering(server, lambda n: "old")).map("$`item`", list("abcd"))
    answering(server, lambda n: "new" if n < "c" else hang())
    task = asyncio.create_task((agent := journalled(server)).map("$`item`", list("abcd"), fresh=True, concurrency=1))
    await until(server.hanging.is_set)
    agent.interrupt()
    with pytest.raises(errors.Cancelled):
        await task
    answering(server, lambda n: "new").requests.clear()
    assert await journalled(server).map("$`item`", list("abcd"), fresh=fresh) == ["new"] * 4
    assert asked(server) == ["c", "d"]
    await journalled(server).map("$`item`", list("abcd"), fresh=True)
    assert asked(server) == list("abcd")


def test_a_fresh_run_that_cannot_ask_leaves_the_results(server, folder, caplog):
    def run(**options):
        return journalled(server, prices=DOLLAR_EACH).map_sync("$`item`", list("ab"), budget=2, **options)

    answering(server)
    assert run() == run(fresh=True) == ["A", "B"] and "The earlier results stand" in caplog.text
    server.otherwise = status(401)
    with pytest.raises(errors.ModelError, match="401"):
        journalled(server).map_sync("$`item`", list("ab"), fresh=True)
    assert run() == ["A", "B"]
    with pytest.raises(errors.UsageError, match="Choose one"):
        run(fresh=True, retry=True)


def test_a_cell_names_failures_by_label_and_cause_and_retries_them(lab, server):
    answering(server, lambda n: TOO_LONG if n in "bc" else n.upper())
    lab("a", "import pandas as pd; rows = pd.Series(list('abc'), index=[10, 'x7', 30])")
    cell = lab("b", "%%agent --each rows --out labels\n$`item`")
    assert "» 2 items failed, at index x7, 30: " in cell.text and "add --retry" in cell.text
    assert "10: A\nx7: failed" in cell.html and "0: A\n1: failed" in cell.text
    asked(answering(server))
    assert "failed" not in lab("b", "%%agent --each rows --out labels --retry\n$`item`").text
    assert asked(server) == ["b", "c"]


@pytest.mark.parametrize("bad", [(5, 20, 40), (57, 58, 59)])
def test_rows_that_always_get_a_servers_error_never_look_like_an_outage(server, folder, bad):
    def run(replay=None, **options):
        agent = journalled(server, replay=replay, max_retries=1)
        return list(agent.map_sync("$`item`", range(60), concurrency=1, **options).errors)

    answering(server, lambda n: status(500) if int(n) in bad else n)
    assert run() == list(bad) and asked(server)
    assert run() == run(retry=True) == list(bad) and set(asked(server)) == set(map(str, bad))
    assert run("strict") == list(bad) and not server.requests
    answering(server)
    assert run() == run("strict") == []


def test_bad_rows_with_no_history_are_told_from_an_outage_by_a_row_that_had_worked(server):
    seen = []
    answering(server, lambda n: n if n == "good" else status(500))
    agent = served(server, hooks=[seen.append], max_retries=1)
    agent.map_sync("$`item`", ["good"])
    assert list(agent.map_sync("$`item`", ["good", *"abc"]).errors) == [1, 2, 3] and not notices(seen)


async def test_a_stop_during_a_pause_names_the_rows_that_had_failed(server):
    seen = []
    agent = served(answering(server, lambda n: status(503)), hooks=[seen.append], max_retries=1)
    task = asyncio.create_task(agent.map("$`item`", range(3)))
    await until(lambda: any(event.is_paused for event in of(events.MapProgress, seen)))
    agent.interrupt()
    with pytest.raises(errors.Cancelled) as stopped:
        await task
    assert list(stopped.value.turn.value.errors) == [0, 1, 2]


@pytest.mark.parametrize("reply", ["not a number", status(400), status(401), TOO_LONG])
def test_a_map_with_no_answer_fails_and_so_does_its_replay(server, folder, reply):
    answering(server, lambda _: reply)
    for _ in range(2):
        with pytest.raises(errors.ModelError, match="No item got an answer") as failed:
            journalled(server).map_sync("$`item`", range(3), output_type=int)
        assert list(failed.value.turn.value.errors) == [0, 1, 2]


@pytest.mark.parametrize("kind", [None, str, int])
def test_a_reply_that_the_token_limit_cut_off_is_no_rows_answer(server, kind):
    def cut(exchange):
        exchange.stream(
            [delta(content="12"), {"choices": [{"index": 0, "delta": {}, "finish_reason": "length"}]}, "[DONE]"]
        )

    results = served(answering(server, lambda n: cut if n == "1" else "7")).map_sync(
        "$`item`", [0, 1], output_type=kind
    )
    assert results[1] is None and list(results.errors) == [1]
