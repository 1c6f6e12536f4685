"""The confined executor. Each guard is tried on files, sockets and processes that the test has made."""

import asyncio
import contextlib
import ctypes
import mmap
import os
import random
import select
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from support import until
from support.confinement import needs_confinement

from squilla_nb.runtime.context import CallContext
from squilla_nb.runtime.executors.confined import why_unavailable
from squilla_nb.runtime.executors.confined.terms import Confinement, Deadlock, Obstacle, Refusal
from squilla_nb.runtime.output import Output
from squilla_nb.runtime.scopes import Scope, Stopped, interruption
from squilla_nb.types.errors import ToolError

resource = pytest.importorskip("resource")
pytestmark = needs_confinement
HERE = "squilla_nb.runtime.executors.confined"


async def confined(function, output=None, scope=None, **terms):
    from squilla_nb.runtime.executors.confined.running import run_confined
    from squilla_nb.runtime.executors.confined.supervisor import Listener

    async def on_this_thread(job):
        try:
            job.value = job.context.run(job.work)
        except Exception as error:
            job.error = error

    call = CallContext("", scope or Scope(), output or Output())
    listener = Listener(call.output, lambda display: display, lambda note: None)
    return await run_confined(lambda _: repr(function()), Confinement(**terms), call, listener, on_this_thread)


@pytest.fixture
def world(folder):
    """Things that code might change, and a way to see them all."""
    with contextlib.ExitStack() as stack:
        for name in ("a", "open", "mapped"):
            Path(name).write_text("text")
        Path("empty").mkdir()
        w = SimpleNamespace(values=[1], file=stack.enter_context(open("open", "r+b", buffering=0)))
        with open("mapped", "r+b") as file:
            w.mapped = stack.enter_context(mmap.mmap(file.fileno(), 0))
        w.shared = stack.enter_context(mmap.mmap(-1, 4))
        w.memfd = ctypes.CDLL(None).memfd_create(b"test", 0)  # conda's Python has no os.memfd_create
        stack.callback(os.close, w.memfd)
        w.db = stack.enter_context(contextlib.closing(sqlite3.connect("d.db", isolation_level=None)))
        w.db.execute("create table t (n)")
        w.tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        w.unix = stack.enter_context(socket.create_server("socket", family=socket.AF_UNIX))
        w.udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        w.udp.bind(("127.0.0.1", 0))
        w.tcp_address, w.udp_address = w.tcp.getsockname(), w.udp.getsockname()
        w.near, w.far = map(stack.enter_context, socket.socketpair())
        w.other = stack.enter_context(subprocess.Popen(["sleep", "60"]))
        stack.callback(w.other.kill)

        def state():
            files = {
                path.name: (path.stat().st_mode, path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
                for path in folder.iterdir()
            }
            arrived = select.select([w.tcp, w.unix, w.udp, w.far], [], [], 0)[0]
            memory = w.values.copy(), w.mapped[:], w.shared[:], os.fstat(w.memfd).st_size
            other = w.other.poll() or (psutil.Process(w.other.pid).nice(), resource.prlimit(w.other.pid, 7))
            return files, arrived, memory, w.file.tell(), other

        w.state = state
        yield w


def connected(family, address):
    with socket.socket(family) as client:
        client.connect(address)


def sent(address):
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.sendto(b"x", address)


CHANGES = {
    "a variable": lambda w: w.values.append(2),
    "a file": lambda w: Path("a").write_text("new"),
    "a new file": lambda w: Path("b").touch(),
    "a file's length": lambda w: os.close(os.open("a", os.O_RDONLY | os.O_TRUNC)),
    "a file's length, by name": lambda w: os.truncate("a", 0),
    "a file's name": lambda w: os.rename("a", "b"),
    "a file's mode": lambda w: os.chmod("a", 0o600),
    "a file's time": lambda w: os.utime("a", (1, 1)),
    "a deleted file": lambda w: os.remove("a"),
    "a deleted folder": lambda w: os.rmdir("empty"),
    "a link": lambda w: os.link("a", "b"),
    "an open file": lambda w: w.file.write(b"new"),
    "an open file's mode": lambda w: os.fchmod(w.file.fileno(), 0o600),
    "an open file's position": lambda w: w.file.read(),
    "a mapped file": lambda w: w.mapped.write(b"new"),
    "shared memory": lambda w: w.shared.write(b"new"),
    "a file in memory": lambda w: Path(f"/proc/self/fd/{w.memfd}").write_text("new"),
    "an open database": lambda w: w.db.execute("insert into t values (1)"),
    "TCP": lambda w: connected(socket.AF_INET, w.tcp_address),
    "UDP": lambda w: sent(w.udp_address),
    "a named socket": lambda w: connected(socket.AF_UNIX, "socket"),
    "an open socket": lambda w: w.near.send(b"x"),
    "a signal": lambda w: (os.kill(w.other.pid, signal.SIGKILL), time.sleep(0.1)),
    "a priority": lambda w: os.setpriority(os.PRIO_PROCESS, w.other.pid, 19),
    "a limit": lambda w: resource.prlimit(w.other.pid, 7, (99, 99)),
    "a program": lambda w: subprocess.run(["touch", "b"]),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
async def test_the_system_keeps_a_copy_from_changing(change, world, folder, monkeypatch):
    monkeypatch.setattr(f"{HERE}.child.RefusalWatch", lambda *_: lambda *_: None)  # so that only the system refuses
    before, output = world.state(), Output()
    with contextlib.suppress(Refusal):
        await confined(lambda: (print("began"), change(world)), output, readable=[str(folder)])
    assert output.text().strip() == "began" and world.state() == before
    change(world)
    assert world.state() != before


@pytest.mark.parametrize("name", ["a file", "a file's length", "a file's length, by name", "TCP", "a signal"])
async def test_the_first_landlock_is_enough(name, world, folder, monkeypatch):
    monkeypatch.setattr("py_landlock.get_abi_version", lambda: 1)
    await test_the_system_keeps_a_copy_from_changing(CHANGES[name], world, folder, monkeypatch)


async def test_a_copy_reads_what_is_open_or_granted_and_has_a_folder_of_its_own(world, folder):
    def work():
        (own := Path(tempfile.gettempdir(), "own")).write_text("mine")
        seen = Path("a").read_text(), world.file.read(), world.mapped[:], world.db.execute("select 1").fetchone()
        return str(own), own.read_text(), *seen

    own, *seen = eval(await confined(work, readable=[str(folder / "a")]))
    assert seen == ["mine", "text", b"text", b"text", (1,)]
    await until(lambda: not Path(own).parent.exists())


@pytest.mark.parametrize("watches", [True, False])
async def test_no_other_file_is_read_by_any_name(watches, folder, monkeypatch):
    if not watches:
        monkeypatch.setattr(f"{HERE}.child.RefusalWatch", lambda *_: lambda *_: None)
    Path("key").write_text("secret")
    Path("granted").mkdir()
    Path("granted/link").symlink_to("../key")
    Path("link").symlink_to("key")
    terms = {"readable": [str(folder / "granted"), str(folder / "link")], "listable": [str(folder)]}
    with open("key") as handle:
        for read in [Path(name).read_text for name in ("key", "link", "granted/link")] + [handle.read]:
            with pytest.raises(Refusal):
                await confined(read, is_secret_file=lambda path: path.endswith("key"), **terms)


@pytest.mark.parametrize(
    ("kind", "name"), [("write", "a file"), ("write", "a file's mode"), ("network", "TCP"), ("other", "a signal")]
)
async def test_a_refusal_that_the_work_swallows_is_still_told(kind, name, world):
    def work():
        with contextlib.suppress(BaseException):
            CHANGES[name](world)
        return "all is well"

    with pytest.raises(Refusal) as caught:
        await confined(work)
    assert caught.value.kind == kind


@pytest.mark.parametrize("step", ["child.detach", "paths.restrict", "system_calls.restrict"])
async def test_if_a_safeguard_fails_no_work_runs(step, folder, monkeypatch):
    monkeypatch.setattr(f"{HERE}.{step}", lambda *_: 1 / 0)
    output = Output()
    with pytest.raises(Obstacle, match="could not be confined"):
        await confined(lambda: print("ran"), output)
    assert not output.text()


def eat():
    held = []
    while True:
        held.append(b"x" * 1_000_000)
        time.sleep(0.001)


def flood():
    while True:
        print("x" * 100_000)


@pytest.mark.parametrize(
    ("work", "terms", "words"),
    [
        (eat, {"memory": 50_000_000}, "lack of memory: it may take 50 MB"),
        (flood, {}, "output passed 32 MB"),
        (lambda: time.sleep(60), {"seconds": 0.1}, "more than 0.1 s"),
        (lambda: (signal.signal(signal.SIGSEGV, signal.SIG_DFL), ctypes.string_at(0)), {}, "killed by SIGSEGV"),
        (lambda: os._exit(3), {}, "exit code 3"),
        (lambda: 1 / 0, {}, "ZeroDivisionError"),
    ],
    ids=["memory", "output", "time", "a crash", "an exit", "an error"],
)
async def test_bad_work_fails_alone(work, terms, words):
    descriptors, children = psutil.Process().num_fds(), set(psutil.Process().children())
    with pytest.raises(ToolError, match=words):
        await confined(work, **terms)
    await until(lambda: set(psutil.Process().children()) <= children and psutil.Process().num_fds() <= descriptors)


async def test_a_copy_draws_the_random_numbers_that_its_parent_would():
    assert await confined(random.random) == repr(random.random())


async def test_a_copy_stays_one_process():
    with pytest.raises(Refusal):
        await confined(os.fork)


async def test_a_lock_that_another_thread_held_is_a_deadlock_and_a_timed_wait_is_none():
    with (lock := threading.Lock()):
        with pytest.raises(Deadlock):
            await confined(lock.acquire)
        assert await confined(lambda: lock.acquire(timeout=0.3)) == "False"


async def test_a_stop_ends_c_code_and_keeps_what_it_printed():
    output, scope, children = Output(), Scope(), set(psutil.Process().children())
    running = asyncio.create_task(confined(lambda: (print("so far"), sum(range(10**15))), output, scope))
    await until(output.text)
    scope.stop(interruption())
    with pytest.raises(Stopped):
        await running
    await until(lambda: set(psutil.Process().children()) <= children)


async def test_a_thread_that_stays_in_c_code_is_named_and_nothing_forks(monkeypatch):
    monkeypatch.setattr(f"{HERE}.running.WAITS_FOR_USERS_THREAD", 0.05)
    libc, lock = ctypes.CDLL(None), ctypes.c_int()
    libc.pthread_spin_init(ctypes.byref(lock), 0)
    libc.pthread_spin_lock(ctypes.byref(lock))
    thread = threading.Thread(target=libc.pthread_spin_lock, args=[ctypes.byref(lock)], name="trainer")
    thread.start()
    try:
        await asyncio.sleep(0.05)
        with pytest.raises(Obstacle, match='"trainer" is busy'):
            await confined(lambda: 1)
    finally:
        libc.pthread_spin_unlock(ctypes.byref(lock))
        thread.join()
    assert await confined(lambda: 1) == "1"


def no_landlock():
    raise sys.modules["py_landlock"].LandlockDisabledError("disabled")


def test_a_system_without_landlock_says_so(monkeypatch):
    monkeypatch.setattr("py_landlock.get_abi_version", no_landlock)
    assert "does not offer Landlock" in why_unavailable.__wrapped__()


def test_a_system_without_libseccomp_says_so():
    code = f"""import ctypes.util, {HERE} as confined
find = ctypes.util.find_library
ctypes.util.find_library = lambda name: None if name == "seccomp" else find(name)
print(confined.why_unavailable())"""
    assert "libseccomp is missing" in subprocess.check_output([sys.executable, "-c", code], text=True)
