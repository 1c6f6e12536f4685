"""Passes an agent's calls on to its notebook, and gives a handle for any that outlasts the agent's patience."""

import itertools
import threading
from pathlib import Path
from typing import Any

from .finding import Unreachable, chosen, real, serving_now
from .kernel_connection import KernelConnection, RemoteCall, failure


def _own_tool(name: str, description: str, argument: str, kind: str, *, only_reads: bool) -> dict[str, Any]:
    schema = {"type": "object", "properties": {argument: {"type": kind}}, "required": [argument]}
    return {
        "name": name,
        "description": description,
        "inputSchema": schema,
        "annotations": {"readOnlyHint": only_reads},
    }


_WAIT = _own_tool("wait_for_call", "Go on waiting for a call that has not ended.", "id", "integer", only_reads=True)
_STOP = _own_tool("stop_call", "Stop a call that has not ended.", "id", "integer", only_reads=False)
_USE = _own_tool("use_notebook", "Choose among several notebooks that are serving.", "path", "string", only_reads=True)


def _said(text: str) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": text}], "isError": False}


class Forwarder:
    """After `patience` seconds a call gives a handle. If nobody waits for as long again, it counts as forgotten."""

    def __init__(self, notebook: Path | None, patience: float) -> None:
        self.client = "An agent"
        self._is_fixed = notebook is not None
        self._named = notebook and real(notebook)
        self._patience = patience
        self._kernel: KernelConnection | None = None
        self._numbers = itertools.count(1)
        self._open: dict[int, RemoteCall] = {}  # those whose results the agent has not had
        self._forgetting: dict[int, threading.Timer] = {}

    @property
    def notebooks_tools(self) -> list[dict[str, Any]] | None:
        return self._kernel.tools if self._kernel else None

    def tools(self) -> list[dict[str, Any]]:
        """List the notebook's tools. With none serving, list the usual ones, as few agents ask for them twice."""
        try:
            tools = self._connected().tools
        except Unreachable:
            from ..notebook.serving.toolset import usual_listing

            tools = usual_listing()
        return [*tools, _WAIT, _STOP, *([] if self._is_fixed else [_USE])]

    def start(self, name: str, arguments: dict[str, Any]) -> RemoteCall | dict[str, Any]:
        """Begin what a tool asks for. Return the call to wait for, or else the result."""
        try:
            if name == _USE["name"] and not self._is_fixed:
                return self._use(arguments.get("path"))
            if name in (_WAIT["name"], _STOP["name"]):
                return self._resume(arguments.get("id"), stops=name == _STOP["name"])
            call = self._connected().start(next(self._numbers), name, arguments)
        except Unreachable as error:
            return failure(str(error))
        self._open[call.id] = call
        return call

    def wait(self, call: RemoteCall) -> dict[str, Any]:
        """Return a call's result, or its handle if it takes too long."""
        if call.ended.wait(self._patience):
            self._open.pop(call.id, None)
            return call.result
        self._forgetting[call.id] = timer = threading.Timer(self._patience, call.tell, ["unwatched"])
        timer.daemon = True
        timer.start()
        return _said(
            f"Call {call.id} has not ended: it {call.state}. Don't repeat it. Call wait_for_call(id={call.id}) now, "
            f"or stop_call(id={call.id}). If nobody waits for {self._patience:g} s, a call that has not begun expires."
        )

    def _resume(self, id: object, *, stops: bool) -> RemoteCall | dict[str, Any]:
        call = self._open.get(int(str(id))) if str(id).isdecimal() else None
        if call is None:
            known = ", ".join(map(str, self._open)) or "none"
            return failure(f"No open call has the id {id!r:.40}. The open calls are: {known}.")
        if timer := self._forgetting.pop(call.id, None):
            timer.cancel()
        call.tell("stop" if stops else "watched")
        return call

    def _use(self, path: object) -> dict[str, Any]:
        if not isinstance(path, str) or not path.strip() or "\0" in path:
            return failure("path must be the path of a notebook that is serving.")
        notebook = chosen(serving_now(), real("."), real(path))
        if self._kernel is None or self._kernel.notebook != notebook:
            kernel = KernelConnection.to(notebook, self.client)
            if self._kernel:
                self._kernel.peer.close()
            self._kernel, self._named = kernel, notebook.path
        return _said(f"You now work in {notebook.path}. Start with read_notebook.")

    def _connected(self) -> KernelConnection:
        """Return the connection. After one is lost and the agent is told, only the same notebook takes its place."""
        if self._kernel is None or self._kernel.is_loss_told:
            notebook = chosen(serving_now(), real("."), self._named)
            self._kernel = KernelConnection.to(notebook, self.client)
            self._named = notebook.path if notebook.path.suffix == ".ipynb" else None
        return self._kernel
