import asyncio
import os
import signal
import subprocess
import sys
import sysconfig

import pip
import pytest
from support import is_running, until
from support.system import WINDOWS
from support.turns import calls_of, scripted

from squilla_nb import errors, tools
from squilla_nb.testing import call


def run(command, **arguments):
    return calls_of([call("exec_command", command=command, **arguments)], tools.builtin())[0]


def test_a_command_gives_both_streams_as_a_terminal_would_show_them(folder):
    made = run(r"printf '\033[31mred\033[0m é\n1%%\r100%%\n'; echo oops >&2; printf '\377'; cat")
    assert (made.status, made.result) == ("ok", "red é\n100%\noops\n\ufffd")


def test_a_failure_gives_its_exit_code_first(folder):
    assert (run("echo why; exit 3").result, run("kill -9 $$").result) == (
        "Failed: exit code 3.\nwhy",
        "Failed: killed by SIGKILL.",
    )


def test_a_command_that_leaves_a_child_returns_at_once_and_says_so(folder):
    made = run("sleep 600 & echo $! > pid; echo started")
    pid = int((folder / "pid").read_text())
    assert is_running(pid)
    os.kill(pid, signal.SIGKILL)
    assert made.result.startswith(f"started\n[Still running in the background: pid {pid}.")


def test_a_timeout_keeps_the_output(folder):
    made = run("echo so far; sleep 600", timeout=0.5)
    assert (made.status, made.result.split("\n")[1]) == ("timed_out", "so far")


@pytest.mark.parametrize("child", ["sleep 600", "trap '' TERM; sleep 600", "timeout 600 sleep 600", "yes"])
async def test_a_stop_ends_all_that_a_command_started(folder, child):
    command = f"echo began; set -m; ({child}) & echo $! > p; sleep 0.1; mv p pid; wait"
    agent = scripted([[call("exec_command", command=command)]], tools.builtin())
    task = asyncio.create_task(agent.run("go"))
    await until((folder / "pid").exists)
    agent.interrupt()
    with pytest.raises(errors.Cancelled) as caught:
        await task
    (made,) = caught.value.turn.calls
    assert (made.status, "began" in made.result) == ("cancelled", True)
    assert not is_running((folder / "pid").read_text())


def test_a_failure_that_prints_nothing_still_gives_its_exit_code(folder):
    made = run("exit 1")
    assert (made.status, made.result) == ("error", "Failed: exit code 1.")


@pytest.fixture
def another_python(folder, monkeypatch):
    """Leaves only another environment's python and pip on the PATH."""
    for name in ("python", "pip"):
        (folder / name).write_text("#!/bin/sh\necho another\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.defpath}")


def test_python_and_pip_are_the_kernels_own(another_python):
    assert run('python -c "import sys; print(sys.prefix)"').result == sys.prefix
    assert os.path.dirname(pip.__file__) in run("pip --version").result


def test_an_environment_without_pip_never_gets_another_ones(another_python, folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    python = next((folder / "bare").glob("*/python.exe" if WINDOWS else "bin/python"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "executable", str(python))
        patch.setattr(sysconfig, "get_path", lambda name: str(python.parent))
        assert "No module named pip" in run("pip --version").result
