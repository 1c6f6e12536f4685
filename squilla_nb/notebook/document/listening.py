"""Collects what one run of a cell prints and displays, at little cost to a cell that prints in a tight loop."""

import contextlib
import sys
import threading
from collections.abc import Callable
from typing import Any

from ...runtime.context import current_call
from ...runtime.interception import intercepted
from ...runtime.output import Output
from .capture import as_display, note_formatted

_GATHERED = 128  # writes that are passed on together


class OutputListener:
    """Listens from its making until `close()`. What tools print is theirs, and is left out."""

    def __init__(self, shell: Any) -> None:
        self.is_paused = False
        self.output = Output()
        self.steady = Output()  # plain text only, and no stderr, whose warnings differ from machine to machine
        self._printed: list[Any] = []
        self._warned: list[Any] = []
        self._lock, self._stack = threading.RLock(), contextlib.ExitStack()
        for stream, own, other in (
            (sys.stdout, self._printed, self._warned),
            (sys.stderr, self._warned, self._printed),
        ):
            self._stack.enter_context(intercepted(stream, "write", list.append, self._gatherer(own, other)))
        for owner, method in ((shell.display_pub, "publish"), (shell.displayhook, "write_format_data")):
            self._stack.enter_context(intercepted(owner, method, self._note_bundle, self._current))
        self._stack.enter_context(intercepted(shell.display_pub, "clear_output", self._note_clear, self._current))
        self._stack.enter_context(intercepted(shell.display_formatter, "format", note_formatted, self._current))

    def close(self) -> None:
        self._stack.close()
        self._pass_on()

    def _gatherer(self, own: list[Any], other: list[Any]) -> Callable[[], list[Any] | None]:
        def gathered() -> list[Any] | None:
            if other or len(own) > _GATHERED:
                self._pass_on()
            return None if self.is_paused or current_call() else own

        return gathered

    def _pass_on(self) -> None:
        with self._lock:
            for pieces, outputs in ((self._printed, [self.output, self.steady]), (self._warned, [self.output])):
                taken = pieces[:]
                del pieces[: len(taken)]
                try:
                    text = "".join(taken)
                except TypeError:  # someone wrote bytes, which the stream then refused
                    text = "".join(piece for piece in taken if isinstance(piece, str))
                for output in outputs if text else ():
                    output.write(text)

    def _current(self) -> Output | None:
        return None if self.is_paused or current_call() else self.output

    def _note_clear(self, *_: Any, **__: Any) -> bool:
        self.output.clear_displays()
        return False

    def _note_bundle(self, _: Output, data: dict[str, Any], metadata: Any = None, **options: Any) -> bool:
        self._pass_on()
        display_id, is_update = (options.get("transient") or {}).get("display_id"), options.get("update")
        if data.keys() == {"text/plain"} and not display_id:
            self.output.write(f"{data['text/plain']}\n")
        elif not is_update or self.output.has_display(display_id):
            self.output.display(as_display(data, metadata), display_id)
        if "text/plain" in data and not is_update:
            self.steady.write(f"{data['text/plain']}\n")
        return False
