import asyncio
import os
import subprocess
import sys
import sysconfig

import pip
import pytest
from support import is_running, until, wait_until
from support.system import SLEEP, SLEEP_WITH_PID, WINDOWS, kill, not_on_windows, on_windows
from support.turns import calls_of, scripted

from squilla_nb import errors, tools
from squilla_nb.testing import call

in_bash = not_on_windows("its command is for bash")


def run(command, **arguments):
    return calls_of([call("exec_command", command=command, **arguments)], tools.builtin())[0]


@in_bash
def test_a_command_gives_both_streams_as_a_terminal_would_show_them(folder):
    made = run(r"printf '\033[31mred\033[0m é\n1%%\r100%%\n'; echo oops >&2; printf '\377'; cat")
    assert (made.status, made.result) == ("ok", "red é\n100%\noops\n\ufffd")


@on_windows
def test_cmd_gives_both_streams_in_its_own_code_page_or_in_utf_8(folder):
    (folder / "données 1.txt").touch()
    made = run('echo café& dir /b "données 1.txt"& echo oops>&2& python -c "print(chr(26481))"& exit 3')
    assert made.result == "Failed: exit code 3.\ncafé\ndonnées 1.txt\noops\n東"


@on_windows
def test_the_model_is_told_of_cmd_and_of_what_it_cannot_run(folder):
    (shell,) = [item for item in tools.builtin() if item.name == "exec_command"]
    assert "Windows cmd.exe" in shell.description
    assert "cmd.exe runs one line" in run("echo a\necho b").result


@in_bash
def test_a_failure_gives_its_exit_code_first(folder):
    assert (run("echo why; exit 3").result, run("kill -9 $$").result) == (
        "Failed: exit code 3.\nwhy",
        "Failed: killed by SIGKILL.",
    )


def test_a_command_that_leaves_a_child_returns_at_once_and_says_so(folder):
    made = run(f"start /b {SLEEP_WITH_PID}& echo started" if WINDOWS else "sleep 600 & echo $! > pid; echo started")
    wait_until((folder / "pid").exists)
    pid = int((folder / "pid").read_text())
    assert is_running(pid)
    kill(pid)
    assert made.result.startswith(f"started\n[Still running in the background: pid {pid}.")


def test_a_timeout_keeps_the_output(folder):
    made = run(f"echo so far&& {SLEEP}", timeout=5 if WINDOWS else 0.5)
    assert (made.status, made.result.split("\n")[1]) == ("timed_out", "so far")


IN_BASH = [
    f"echo began; set -m; ({child}) & echo $! > p; sleep 0.1; mv p pid; wait"
    for child in ["sleep 600", "trap '' TERM; sleep 600", "timeout 600 sleep 600", "yes"]
]
IN_CMD = [f"echo began& {SLEEP_WITH_PID}", f"echo began& start /b {SLEEP_WITH_PID}& {SLEEP}"]


@pytest.mark.parametrize("command", IN_CMD if WINDOWS else IN_BASH)
async def test_a_stop_ends_all_that_a_command_started(folder, command):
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
    (folder / "other").mkdir()
    for name in ("python", "pip"):
        script = folder / "other" / (f"{name}.cmd" if WINDOWS else name)
        script.write_text("@echo another\n" if WINDOWS else "#!/bin/sh\necho another\n")
        script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder / 'other'}{os.pathsep}{os.defpath}")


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
