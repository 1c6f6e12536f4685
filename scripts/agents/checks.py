"""Uses one real agent from a real kernel, as a user would. `python -m scripts.agents` runs this with no network."""

import socket
import sys
import time
from pathlib import Path

import psutil

from tests.support import is_running, wait_until
from tests.support.kernel import Kernel
from tests.support.page import Page
from tests.support.server import status

from .setups import AGENTS

PRELUDE = """\
%load_ext squilla_nb
import os, pathlib, time
turns = []
%config Squilla.hooks = [lambda event: hasattr(event, "turn") and turns.append(event.turn)]
%squilla model "acp:{command}"
"""


class Checks:
    """Each check goes on in the notebook that the earlier ones left."""

    def __init__(self, name, server, kernel):
        self.name, self.server, self.kernel, self.folder = name, server, kernel, kernel.folder
        self.page = Page(kernel, PRELUDE.format(command=name + server.arguments), ["rate = 2"], source="file")
        self.page.run(0)

    def calls(self):
        return self.kernel.value("[(call.name, call.status) for call in turns[-1].calls]")

    def two_reads_and_run_python_with_one_approval(self):
        (self.folder / "a.txt").write_text("weighs 1234")
        (self.folder / "b.txt").write_text("weighs 5678")
        reads = [("read_file", {"path": name}) for name in ("a.txt", "b.txt")]
        self.server.script(reads, [("run_python", {"code": "total = rate * (1234 + 5678)\ntotal"})], "It is 13824.")
        cell = self.page.add("%%agent\nAdd up the two files, times the rate.", answers=["y"])
        expect(self.calls(), [("read_file", "ok"), ("read_file", "ok"), ("run_python", "ok")])
        expect((len(cell.prompts), self.kernel.value("total")), (1, 13824))
        expect([text in self.server.sent() for text in ("weighs 1234", "weighs 5678", "13824", "rate: ")], [True] * 4)
        expect(self.kernel.value("turns[-1].text"), "It is 13824.")

    def a_typed_answer_in_the_same_session(self):
        self.server.script("[1234, 5678]")
        self.page.add("%%agent --out weights --type list[int]\nList the weights.")
        expect((self.kernel.value("weights"), "<earlier>" in self.server.sent()), ([1234, 5678], False))

    def its_own_shell_approved(self):
        self.server.script([("shell", "touch allowed")], "Made.")
        cell = self.page.add("%%agent\nMake a file.", answers=["y"])
        expect((len(cell.prompts), "touch allowed" in cell.printed), (1, True))
        expect((self.calls(), (self.folder / "allowed").exists()), ([(f"{self.name}-execute", "ok")], True))

    def its_own_shell_denied_with_a_reason(self):
        self.server.last_resort = "I left it."
        self.server.script([("shell", "touch denied")])
        self.page.add("%%agent\nMake another.", answers=["one is plenty"])
        expect((self.calls(), (self.folder / "denied").exists()), ([(f"{self.name}-execute", "denied")], False))
        expect("one is plenty" in self.server.sent(), True)

    def a_call_of_70_seconds(self):
        self.server.script([("run_python", {"code": "time.sleep(70); 6 * 7070", "scratch": True})], "Done.")
        cell = self.kernel.start("%%agent -y\nTake your time.", stdin=True)
        expect(self.kernel.finish(cell, timeout=120).status, "ok")
        expect(self.calls(), [("run_python", "ok")])
        was_told_afterwards = "=== tool ===\\n42420" in self.server.sent()  # in a transcript, as it had given up
        expect(("42420" in self.server.sent(), was_told_afterwards), (True, False))

    def a_steer_during_a_call(self):
        wait = "touch waiting; until [ -e steered ]; do sleep 0.1; done"
        self.server.last_resort = "In grams."
        self.server.script([("exec_command", {"command": wait})])
        self.kernel.run("%%agent --bg -y\nWeigh it.", stdin=True)
        self.kernel.until_file("waiting")
        self.kernel.run("%squilla steer Use grams, please.")
        (self.folder / "steered").touch()
        self.kernel.run("%squilla wait")
        expect((self.calls(), "Use grams, please." in self.server.sent()), ([("exec_command", "ok")], True))

    def an_error_of_its_model(self):
        self.server.last_resort = status(400, {"error": {"message": "No such model here"}})
        cell = self.page.add("%%agent\nAnd now?", check=False)
        self.server.last_resort = "Done."
        self.page.delete(-1)
        expect((cell.status, "No such model here" in cell.error), ("error", True))

    def an_interrupt_of_our_tool(self):
        self.server.script([("run_python", {"code": "pathlib.Path('began').touch(); time.sleep(600)"})])
        self._interrupt_at("began")
        expect(self.calls(), [("run_python", "cancelled")])

    def an_interrupt_of_its_own_shell(self):
        self.server.script([("shell", "touch running && sleep 600")])
        sleeping = self._interrupt_at("running")
        expect((self.calls(), len(sleeping)), ([(f"{self.name}-execute", "cancelled")], 1))
        wait_until(lambda: not is_running(sleeping[0]), timeout=5)

    def _interrupt_at(self, file):
        """Interrupt a turn once this file is there, and return the ids of the `sleep` commands that it had started."""
        cell = self.kernel.start("%%agent -y\nWait a while.", stdin=True)
        self.kernel.until_file(file)
        time.sleep(0.5)
        children = psutil.Process(self.kernel.pid).children(recursive=True)
        sleeping = [child.pid for child in children if child.name() == "sleep"]
        self.kernel.interrupt()
        expect(self.kernel.finish(cell, timeout=5).reply["ename"], "TurnInterrupted")
        return sleeping

    def a_strict_replay_without_the_agent(self):
        (self.folder / "allowed").unlink()
        self.page.restart()
        self.kernel.run("path, os.environ['PATH'] = os.environ['PATH'], ''\n%config Squilla.replay = 'strict'")
        self.page.run_all()
        expect(self.kernel.value("total, weights, {turn.replayed for turn in turns}"), (13824, [1234, 5678], {True}))
        expect((self.folder / "allowed").exists(), False)
        self.kernel.run("os.environ['PATH'] = path\n%config Squilla.replay = 'auto'")

    def a_follow_up_after_that_restart(self):
        self.server.script("Still 13824.")
        self.page.add("%%agent\nWhat was the total?")
        expect([text in self.server.sent() for text in ("<earlier>", "weighs 5678")], [True, True])

    def choosing_its_model(self):
        if not self.server.another_model:
            return "skipped: with a server of its own, it has one model"
        self.kernel.run(f"%config Squilla.extra_body = {{'model': '{self.server.another_model}'}}")
        self.server.script([("run_python", {"code": "total * 1001"})], "It is large.")
        cell = self.page.add("%%agent --effort high\nScale the total.", answers=["y"])
        expect((self.calls(), len(cell.prompts), "13837824" in self.server.sent()), ([("run_python", "ok")], 1, True))
        name = self.server.another_model.rpartition("/")[2]
        expect(f'"model": "{name}"' in self.server.sent() or f"/models/{name}:" in self.server.sent(), True)

    def no_sign_in(self):
        if not self.server.sign_in:
            return "skipped: it needs none for its free models"
        (home := Path.home() / "another").mkdir()
        with Kernel(home, HOME=str(home)) as kernel:
            kernel.run("%load_ext squilla_nb")
            error = kernel.attempt(f"%agent -m acp:{self.name} Hello.").error
        assert f'Run "{self.server.sign_in}" in a terminal' in error, error

    def it_ends_with_the_kernel(self):
        children = psutil.Process(self.kernel.pid).children(recursive=True)
        expect(bool(children), True)
        psutil.Process(self.kernel.pid).kill()
        wait_until(lambda: not any(is_running(child.pid) for child in children), timeout=10)


def expect(found, wanted):
    assert found == wanted, f"{found!r} is not {wanted!r}"


def refuse_a_network():
    if [interface for _, interface in socket.if_nameindex() if psutil.net_if_stats()[interface].isup] != ["lo"]:
        sys.exit('The agents would contact their makers from here. Run "python -m scripts.agents".')


def main(name):
    refuse_a_network()
    (folder := Path.home() / "work").mkdir()
    with AGENTS[name]() as server, Kernel(folder, **server.configure()) as kernel:
        print(f"{server.package}, with a scripted model:", flush=True)
        checks = Checks(name, server, kernel)
        for check in [key for key in vars(Checks) if not key.startswith("_") and key != "calls"]:
            began = time.monotonic()
            outcome = getattr(checks, check)() or f"ok, {time.monotonic() - began:.1f} s"
            expect(server.faults, [])
            print(f"  {check.replace('_', ' ')}: {outcome}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
