"""The kernel's end of the link to our front-end extensions. `frontend/static/link.js` is JupyterLab's."""

import abc
import itertools
import threading
import time
from typing import Any

from ... import _private
from ...runtime.executors.kernel import LOOK_FOR_SIGNALS
from ...runtime.scopes import Scope
from ...types.errors import ToolError

VERSION = 1
READ_TIMEOUT = 0.8  # seconds
CHANGE_TIMEOUT = 8.0  # enough for a reload, after which JupyterLab holds its messages for 3 s
_READ_AGAIN = 1.0  # a request that is sent during a reload is lost
_TIMEOUT_WHILE_SILENT = 0.1


class NoAnswer(Exception):
    """The page did not answer in time. It may be closed, or busy."""


class Link(abc.ABC):
    """Sends requests to one notebook in one tab or window. Its methods block, and work on any thread."""

    hears_answers = True

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._waiting: dict[int, tuple[threading.Event, dict[str, Any]]] = {}
        self._is_silent = False

    @property
    def is_closed(self) -> bool:
        """Whether it is known that no answer will come."""
        return False

    def send(self, from_cell: str, operation: str, **arguments: Any) -> None:
        """Send a request without waiting for its answer."""
        self._transmit({"number": next(self._numbers), "from": from_cell, "operation": operation, **arguments})

    def ask(self, from_cell: str, operation: str, timeout: float, scope: Scope, **arguments: Any) -> Any:
        """Send a request and return its result. Raises NoAnswer, or ToolError if the page refuses."""
        number, answered, answer = next(self._numbers), threading.Event(), dict[str, Any]()
        request = {"number": number, "from": from_cell, "operation": operation, **arguments}
        give_up = time.monotonic() + (_TIMEOUT_WHILE_SILENT if self._is_silent else timeout)
        self._waiting[number] = answered, answer
        try:
            self._transmit(request)
            sent = time.monotonic()
            while not answered.wait(min(LOOK_FOR_SIGNALS, max(0, give_up - time.monotonic()))):
                if scope.is_set or self.is_closed or time.monotonic() >= give_up:
                    self._is_silent = not scope.is_set
                    raise NoAnswer
                if operation == "read" and time.monotonic() > sent + _READ_AGAIN:
                    self._transmit(request)
                    sent = time.monotonic()
        finally:
            del self._waiting[number]
        if "error" in answer:
            raise ToolError(f"Nothing was changed: {answer['error']}.")
        return answer.get("result")

    @abc.abstractmethod
    def _transmit(self, request: dict[str, Any]) -> None: ...

    def _on_answer(self, message: dict[str, Any]) -> None:
        self._is_silent = False
        if isinstance(number := message.get("number"), int) and (waiting := self._waiting.get(number)):
            answered, answer = waiting
            answer.update(message)
            answered.set()


class CommLink(Link):
    """The link to JupyterLab or Notebook 7, over one of the kernel's comms."""

    def __init__(self, shell: Any, comm_id: str) -> None:
        super().__init__()
        self._comm = _private.silent_comm(shell, comm_id)
        self.hears_answers = _private.on_early_message(self._comm, self._on_answer)

    def _transmit(self, request: dict[str, Any]) -> None:
        self._comm.send(request)
