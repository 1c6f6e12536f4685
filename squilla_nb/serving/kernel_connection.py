"""The command's end of its connection to a serving kernel. `notebook/serving/clients.py` is the other."""

import threading
from dataclasses import dataclass, field
from typing import Any

from ..runtime.private_socket import Peer
from .finding import HOW_TO_SERVE, ServingNotebook, Unreachable

VERSION = 1
_WELCOME_TIMEOUT = 10.0  # seconds
_BUSY = "The notebook's kernel is too busy to answer. Nothing was run. Call again in a while."
_GONE = (
    "The notebook's kernel was restarted or shut down, so its variables are gone. "
    'Once "%squilla serve" has run there again, start with read_notebook.'
)


def failure(text: str) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": text}], "isError": True}


@dataclass(eq=False)
class RemoteCall:
    """A call that the kernel has been sent. `result` is MCP's, and is set when it has `ended`."""

    id: int
    kernel: "KernelConnection"
    state: str = "waits for the kernel"
    result: dict[str, Any] = field(default_factory=dict)
    ended: threading.Event = field(default_factory=threading.Event)

    def tell(self, kind: str) -> None:
        """Say "stop", or that the call is "watched" or "unwatched"."""
        self.kernel.peer.send(kind=kind, id=self.id)

    def end(self, result: dict[str, Any]) -> None:
        self.result = result
        self.ended.set()


class KernelConnection:
    def __init__(self, notebook: ServingNotebook, peer: Peer) -> None:
        self.notebook, self.peer = notebook, peer
        self.tools: list[dict[str, Any]] = []
        self.why_lost = ""  # set once the connection has ended
        self.is_loss_told = False
        self._calls: dict[int, RemoteCall] = {}
        self._lock, self._welcomed = threading.Lock(), threading.Event()

    @classmethod
    def to(cls, notebook: ServingNotebook, client: str) -> "KernelConnection":
        """Connect, and learn the notebook's tools. Raises Unreachable."""
        try:
            kernel = cls(notebook, Peer.at(notebook.address, notebook.token))
        except TimeoutError:
            raise Unreachable(_BUSY) from None
        except ConnectionError:
            raise Unreachable(f"{notebook.path} is no longer serving. {HOW_TO_SERVE}") from None
        kernel.peer.send(kind="hello", client=client, version=VERSION)
        threading.Thread(target=kernel._listen, daemon=True).start()
        if not kernel._welcomed.wait(_WELCOME_TIMEOUT) or kernel.why_lost:
            kernel.peer.close()
            raise Unreachable(kernel.why_lost or _BUSY)
        return kernel

    def start(self, id: int, name: str, arguments: dict[str, Any]) -> RemoteCall:
        with self._lock:
            if self.why_lost:
                self.is_loss_told = True
                raise Unreachable(f"Not run. {self.why_lost}")
            self._calls[id] = call = RemoteCall(id, self)
        self.peer.send(kind="call", id=id, name=name, arguments=arguments)
        return call

    def _listen(self) -> None:
        reason = _GONE
        for message in self.peer.messages():
            match message:
                case {"kind": "tools", "tools": list(tools)}:
                    self.tools = tools
                    self._welcomed.set()
                case {"kind": "state", "id": int(id), "state": str(state)} if id in self._calls:
                    self._calls[id].state = state
                case {"kind": "result", "id": int(id), "result": dict(result)} if id in self._calls:
                    self._calls.pop(id).end(result)
                case {"kind": "goodbye", "reason": str(reason)}:
                    break
        with self._lock:
            self.why_lost = reason
            self.is_loss_told = bool(self._calls)
        for call in self._calls.values():
            call.end(failure(f"The call did not finish. {reason}"))
        self._welcomed.set()
