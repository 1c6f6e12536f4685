"""Real child processes, on whichever system the tests run."""

import subprocess
import sys

import pytest
from support import is_running, until, wait_until
from support.system import command_line, kill

from squilla_nb import _system
from squilla_nb.runtime.executors.piped import PipedChild

ECHO = """import sys
print("warming up\\nready", file=sys.stderr, flush=True)
for line in sys.stdin.buffer:
    sys.stdout.buffer.write(line); sys.stdout.buffer.flush()
print("bye", end="")"""

# The grandchild leaves its parent's process group, where there are any, as `timeout` does.
FAMILY = """import os, subprocess, sys, time
apart = {"process_group": 0} if os.name == "posix" else {}
print(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], **apart).pid, flush=True)
time.sleep(600)"""

OWNER = """import asyncio, sys
from squilla_nb.runtime.executors.piped import PipedChild
async def main():
    print(await PipedChild([sys.executable, "-c", sys.argv[1]]).receive(), flush=True)
    await asyncio.sleep(600)
asyncio.run(main())"""


async def test_lines_of_any_length_go_both_ways_and_closing_lets_the_program_finish():
    child = PipedChild([sys.executable, "-c", ECHO])
    sent = ["é\u2028東京", "x" * 1_000_000, ""]
    for line in sent:
        child.send(line)
    assert [await child.receive() for _ in sent] == sent
    await child.close(30)
    child.send("too late")
    assert [await child.receive() for _ in range(3)] == ["bye", None, None]
    assert (child.returncode, child.last_words()) == (0, "ready")


async def test_ending_a_child_ends_what_it_started():
    child = PipedChild([sys.executable, "-c", FAMILY])
    grandchild = await child.receive()
    assert is_running(grandchild)
    await child.close(0)
    await until(lambda: child.gone.is_set)
    assert not is_running(grandchild)


def test_children_die_with_a_process_that_is_killed():
    with subprocess.Popen([sys.executable, "-c", OWNER, FAMILY], stdout=subprocess.PIPE) as owner:
        grandchild = int(owner.stdout.readline())
        assert is_running(grandchild)
        kill(owner.pid)
    wait_until(lambda: not is_running(grandchild))


async def test_a_missing_program_is_an_error():
    with pytest.raises(FileNotFoundError):
        PipedChild(["no-such-program"])


def test_a_command_is_split_as_its_system_quotes_it():
    argv = [r"C:\Program Files\node\npx.cmd", r"D:\données\a.js", "--name=a b", "O'Brien", ""]
    assert _system.split_command(command_line(argv)) == argv
    assert _system.split_command("""run 'a b' --c="d e" """) == ["run", "a b", "--c=d e"]
    with pytest.raises(ValueError, match="quotation"):
        _system.split_command('run "a')
