"""A real ipykernel, driven as a front end drives it."""

import os
import subprocess
import sys
import time
import uuid
from collections import deque
from dataclasses import dataclass, field

import ipykernel
import pytest
import zmq
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

from .live_view import LiveScene

POLL = 0.05 if sys.platform == "win32" else 0.002  # seconds; under Wine, each look at a socket is costly
TIMEOUT = int(os.environ.get("TEST_TIMEOUT", "60"))  # seconds for which a test waits for a kernel
TAKES_CLICKS = ipykernel.version_info >= (7, 4)
WIDGET = "application/vnd.jupyter.widget-view+json"

# Makes a kernel as good as new, in a fraction of a restart's time. Each %reset collects garbage, so what is
# left, which is the imported libraries, is frozen: later resets need not walk it again.
FORGET = """%reset -f
%reset -f in
%unload_ext squilla_nb
get_ipython().magics_manager.registry.pop('AgentMagics', None); get_ipython().config.pop('Squilla', None)
[plots.close('all') for name, plots in [*__import__('sys').modules.items()] if name == 'matplotlib.pyplot'];
__import__('gc').collect(); __import__('gc').freeze()"""

PRELUDE = """\
%load_ext squilla_nb
import asyncio, os, pathlib, threading, time
from squilla_nb import Agent, errors, is_interrupted, tool
%squilla model openai-chat:m --base-url {url}
def mark(name): pathlib.Path(name).touch()
"""

# How long the kernel waits to hear that widgets work. This front end knows at once whether it runs them.
PATIENCE = "__import__('importlib').import_module('squilla_nb.notebook.view.views').WAIT_FOR_WIDGETS = {seconds}"

needs_clicks = pytest.mark.skipif(not TAKES_CLICKS, reason="buttons need ipykernel 7.4")


@dataclass
class Cell:
    """A cell as a notebook would hold it, and the messages behind that."""

    id: str
    outputs: list = field(default_factory=list)
    messages: list = field(default_factory=list)
    prompts: list = field(default_factory=list)
    reply: dict | None = None
    idle: bool = False
    is_unanswered: bool = False  # it has asked for input that the test did not expect

    @property
    def status(self):
        return self.reply["status"]

    @property
    def printed(self):
        return "".join(output.get("text", "") for output in self.outputs)

    @property
    def error(self):
        return "\n".join(line for output in self.outputs for line in output.get("traceback", ()))

    def shown(self, kind):
        return [output["data"][kind] for output in self.outputs if kind in output.get("data", ())]

    @property
    def text(self):
        return "\n".join(self.shown("text/plain"))

    @property
    def html(self):
        return "\n".join(self.shown("text/html"))


def execute(folder, cells):
    """Run All with nobody there, in a kernel of its own."""
    import nbclient
    import nbformat

    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    return nbclient.execute(notebook, cwd=str(folder))


class Kernel:
    def __init__(self, folder, python=sys.executable, **env):
        self.folder = folder
        for attempts_left in (2, 1, 0):
            try:
                self._launch(python, env, patience=15 if attempts_left and sys.platform != "win32" else 90)
                break
            except RuntimeError:  # another process may take one of its ports before it binds them
                self.__exit__()
                if not attempts_left:
                    raise
        self.pid = self.manager.provisioner.pid
        self.cells = {}
        self.ended = deque(maxlen=50)  # their displays can still be updated
        self.widgets = {}  # the open ones' scenes, by id
        self.runs_widgets, self._greeted, self._listening = False, set(), []
        self.drops_updates = False  # as VS Code and jupyter-server-nbmodel do
        self.answers = deque()  # for input()
        self.on_comm = None  # is given each comm message's id and data

    def _launch(self, python, env, patience):
        self.manager = KernelManager()
        argv = [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}", "--HistoryManager.enabled=False"]
        self.manager._kernel_spec = KernelSpec(argv=argv, language="python")
        self.manager.start_kernel(cwd=str(self.folder), env=os.environ | env, stderr=subprocess.DEVNULL)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(timeout=patience)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        # In this order, since Wine spins on a socket that closes just as its owner is killed.
        self.manager.shutdown_kernel(now=True)
        self.client.stop_channels()

    def start(self, code, *, stdin=False, cell_id=None, client=None, history=True, **metadata):
        content = {"code": code, "silent": False, "allow_stdin": stdin, "stop_on_error": True, "store_history": history}
        metadata |= {"cellId": cell_id} if cell_id else {}
        message = self.client.session.msg("execute_request", content, metadata=metadata)
        message["header"]["session"] = client or message["header"]["session"]
        self.client.shell_channel.send(message)
        self.cells[message["msg_id"]] = cell = Cell(message["msg_id"])
        return cell

    def finish(self, cell, timeout=60):
        self.until(lambda: cell.reply and cell.idle, timeout)
        self.ended.append(cell)
        return self.cells.pop(cell.id)

    def attempt(self, code, **options):
        while True:
            cell = self.start(code, **options)
            self.until(lambda cell=cell: cell.reply or cell.is_unanswered)
            assert not cell.is_unanswered, f"the test has no answer to: {cell.prompts[-1]}\n{cell.printed}"
            if self.finish(cell).status != "aborted":  # a kernel drops the cells that arrive just after an error
                return cell

    def run(self, code, **options):
        cell = self.attempt(code, **options)
        assert cell.status == "ok", cell.error or cell.status
        return cell

    def value(self, expression):
        """The expression's value, which must be a literal."""
        import ast

        return ast.literal_eval(self.run(f"print(ascii(({expression})))").printed)

    def interrupt(self):
        self.manager.interrupt_kernel()

    def until(self, condition, timeout=TIMEOUT):
        give_up = time.monotonic() + timeout
        while not (found := condition()):
            assert time.monotonic() < give_up, f"the kernel never got there: {[c.outputs for c in self.cells.values()]}"
            self._pump()
        return found

    def until_file(self, name):
        self.until((self.folder / name).exists)

    def show_widgets(self):
        """From now on, run each widget as a browser does."""
        self.finish(self.start(PATIENCE.format(seconds=60), history=False))
        self.runs_widgets = True

    @property
    def screen(self):
        """The HTML of the views that are live, as widgets or in place."""
        cells = [*self.cells.values(), *self.ended]
        in_place = [
            o["data"].get("text/html", "") for c in cells for o in c.outputs if "squilla_live" in o.get("metadata", ())
        ]
        drawn = [scene.html() for id, scene in self.widgets.items() if id in self._greeted]
        return "".join([*drawn, *in_place])

    def control(self, label):
        """Wait for a button or a box, and return its widget's id and its message."""

        def found():
            for id in self._listening:
                self._say_hello(id)
            for id, scene in self.widgets.items():
                if says := scene.says(label):
                    return id, says

        return self.until(found)

    def click(self, label, text=""):
        id, says = self.control(label)
        self.say(id, **says, text=text)

    def say(self, widget, **message):
        self.send_comm(widget, {"method": "custom", "content": {"id": uuid.uuid4().hex, **message}})

    def _say_hello(self, id):
        if id not in self._greeted:
            self._greeted.add(id)
            self.say(id, kind="hello", host="anywidget")

    def send_comm(self, id, data):
        self.client.shell_channel.send(self.client.session.msg("comm_msg", {"comm_id": id, "data": data}))

    def _pump(self):
        channels = self.client.iopub_channel, self.client.shell_channel, self.client.stdin_channel
        ready, _, _ = zmq.select([channel.socket for channel in channels], [], [], POLL)
        for channel in channels:
            if channel.socket in ready:
                self._take(channel.get_msg(timeout=0))

    def _take(self, message):
        kind, content = message["msg_type"], message["content"]
        if kind == "comm_open":
            self.widgets[content["comm_id"]] = LiveScene()
        elif kind == "comm_msg":
            if content["data"].get("method") == "custom" and "whole" in content["data"]["content"]:  # a live view's
                self.widgets[content["comm_id"]].receive(content["data"]["content"])
            if self.on_comm:
                self.on_comm(content["comm_id"], content["data"])
        elif kind == "comm_close":
            self.widgets.pop(content["comm_id"], None)
        elif kind == "update_display_data" and not self.drops_updates:
            for cell in [*self.cells.values(), *self.ended]:
                cell.outputs = [content if o.get("transient") == content["transient"] else o for o in cell.outputs]
        if kind == "display_data" and "squilla_live" in content["metadata"]:
            self._listening = list(self.widgets)[-1:]  # one that has only been opened may not be listening yet
            for id in self._listening if self.runs_widgets else ():
                self._say_hello(id)
        parent = message["parent_header"].get("msg_id")
        if (cell := self.cells.get(parent) or next((c for c in self.ended if c.id == parent), None)) is None:
            return
        cell.messages.append(message)
        if kind == "execute_reply":
            cell.reply = content
        elif kind == "status":
            cell.idle = content["execution_state"] == "idle"
        elif kind in ("stream", "display_data", "execute_result", "error"):
            cell.outputs.append(content)
        elif kind == "clear_output":
            cell.outputs = []
        elif kind == "input_request":
            cell.prompts.append(content["prompt"])
            cell.is_unanswered = not self.answers
            if self.answers:
                self.client.input(self.answers.popleft())
