"""Tools on a real Dask cluster with worker processes. Tools are local functions, which go by value as a cell's do."""

import asyncio
import os
import pathlib
import socket
import threading
import time

import dask
import pytest
from distributed import Client, LocalCluster
from support import until
from support.system import WINDOWS, kill
from support.turns import calls_of, of, scripted, statuses

from squilla_nb import errors, events, is_interrupted, tool
from squilla_nb.testing import call


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        # Else Dask gives up on a worker for good if it is restarting from one kill 15 s after another.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(2)
    return cluster


def test_calls_run_on_the_workers_with_their_prints_errors_and_worker_names(client, folder):
    async def meet(name: str, other: str):
        (folder / name).touch()
        while not (folder / other).exists():
            await asyncio.sleep(0.01)
        print("met", other)
        return {"pid": os.getpid(), "stopped": is_interrupted()} if name == "a" else 1 / 0

    seen, both = [], [call("meet", name="a", other="b"), call("meet", name="b", other="a")]
    a, b = calls_of(both, [tool(meet, concurrency="safe", run_in=client)], hooks=[seen.append])
    assert a.result in [f'{{"pid": {pid}, "stopped": false}}' for pid in client.run(os.getpid).values()]
    assert b.status == "error" and b.result.startswith("ZeroDivisionError") and "met a" in b.result
    assert sorted(event.worker for event in of(events.ToolPlaced, seen)) == ["worker 0", "worker 1"]
    assert "met b\n" in [event.printed for event in of(events.ToolFinished, seen)]


async def test_a_stop_reaches_running_calls_and_cancels_queued_ones(client, folder, monkeypatch):
    if WINDOWS:  # under Wine the round trip can be so slow that the calls are abandoned
        monkeypatch.setattr("squilla_nb.runtime.executors.cluster._NETWORK", 30)

    def work(name: str):
        (folder / name).touch()
        print("at", name)
        while name != "polite" or not is_interrupted():
            time.sleep(0.01)
        return "wound up"

    names = ["polite", "deaf"]
    agent = scripted([[call("work", name=n) for n in names], "?"], [tool(work, concurrency="safe", run_in=client)])
    queued = scripted([[call("work", name="queued")]], [tool(work, run_in=client)])
    task = asyncio.create_task(agent.run("go"))
    await until(lambda: len(os.listdir(folder)) == 2)
    behind = asyncio.create_task(queued.run("go"))
    await until(lambda: len(client.futures) == 3)
    queued.interrupt()
    with pytest.raises(errors.Cancelled) as first:
        await behind
    agent.interrupt()
    with pytest.raises(errors.Cancelled) as second:
        await task
    polite, deaf = second.value.turn.calls
    assert statuses(first.value.turn) == ["skipped"] and statuses(second.value.turn) == ["cancelled", "cancelled"]
    assert "wound up" in polite.result and "at deaf" in deaf.result
    client.gather(client.map(time.sleep, [0.05, 0.051]))  # both workers are free, and have been through their queues
    assert sorted(os.listdir(folder)) == sorted(names)


async def test_a_call_that_cant_be_ended_is_abandoned_with_what_it_printed(client, folder):
    listener = socket.create_server(("127.0.0.1", 0))
    address = listener.getsockname()

    def stuck():
        print("reading")
        with socket.create_connection(address) as connection:
            return connection.recv(1)

    seen = []
    agent = scripted([[call("stuck")]], [tool(stuck, run_in=client)], hooks=[seen.append], heartbeat_interval=0.05)
    task = asyncio.create_task(agent.run("go"))
    await until(lambda: any(event.output for event in of(events.ToolHeartbeat, seen)))
    agent.interrupt()
    with pytest.raises(errors.Cancelled) as stopped:
        await task
    with listener:
        listener.accept()[0].close()
    assert statuses(stopped.value.turn) == ["abandoned"] and "reading" in stopped.value.turn.calls[0].result


@pytest.mark.parametrize(
    ("policy", "runs", "status"),
    [({}, 1, "error"), ({"key": lambda: "k"}, 1, "error"), ({"concurrency": "safe"}, 2, "ok")],
    ids=["mutex", "keyed", "safe"],
)
async def test_a_lost_worker_never_makes_a_mutex_call_run_twice(client, folder, policy, runs, status):
    log = folder / "log"

    def charge():
        with log.open("a") as file:
            file.write(f"{os.getpid()}\n")
        time.sleep(60 if log.read_text().count("\n") == 1 else 0)
        return "charged"

    agent = scripted([[call("charge")], "ok"], [tool(charge, run_in=client, **policy)])
    task = asyncio.create_task(agent.run("go"))
    await until(lambda: log.exists() and log.read_text())
    kill(log.read_text())
    (made,) = (await task).calls
    assert (len(log.read_text().split()), made.status) == (runs, status)
    assert status == "ok" or "worker was lost" in made.result


def test_a_tool_that_cant_be_sent_and_a_closed_client_say_so(client):
    lock = threading.Lock()
    with Client(client.scheduler.address, set_as_default=False) as closed:
        mine = [tool(lambda: str(lock), name="held", run_in=client), tool(lambda: 1, name="late", run_in=closed)]
    held, late = calls_of([call("held"), call("late")], mine)
    assert "can't be sent to another process" in held.result and "Check that the client is connected" in late.result
    assert "its scheduler and its workers have squilla_nb" in late.result
    with pytest.raises(errors.UsageError, match="or a Dask Client, not LocalCluster"):
        tool(lambda: 1, name="f", run_in=client.cluster)


def test_in_a_kernel_a_cells_function_runs_there_is_interrupted_and_replays(client, kernel, server, folder):
    kernel.run(f"""\
from distributed import Client
client, SCALE = Client({client.scheduler.address!r}), 7
@tool(run_in=client)
def scaled(n: int):
    pathlib.Path({str(folder)!r}, f"began{{n}}").touch()
    while n < 0 and not is_interrupted():
        time.sleep(0.01)
    return n * SCALE""")
    server.script([("scaled", {"n": 6})], "42", [("scaled", {"n": -1})])
    assert "worker " in kernel.run("%agent -t scaled Six", cell_id="a").html and server.said("tool") == ["42"]
    pathlib.Path("began6").unlink()
    assert "Replayed" in kernel.run("%agent -t scaled Six", cell_id="a").text and os.path.exists("began6")
    cell = kernel.start("%agent -t scaled Forever")
    kernel.until_file("began-1")
    kernel.interrupt()
    assert "cancelled scaled" in kernel.finish(cell).text
    kernel.run("client.close()")
