"""Collects what a call's code shows, as the outputs that a cell with that code would have."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from ...features.masking import within
from ...runtime.context import own_call
from ...runtime.interception import intercepted
from ...runtime.output import KEPT_AT_EACH_END, MAX_DISPLAYS, Output
from ...runtime.results import describe
from ...text import as_on_screen, encodable
from ...types.images import MEDIA_TYPES
from ...types.messages import Display
from ..document.capture import as_display

_collecting: ContextVar["CellOutputs | None"] = ContextVar("squilla_cell_outputs", default=None)


def note_result(value: Callable[[], Display]) -> None:
    """Add the code's last value to the outputs that are being collected, if any are."""
    if outputs := _collecting.get():
        outputs._add("execute_result", value())


class CellOutputs:
    def __init__(self) -> None:
        self.error: BaseException | None = None
        self._pieces: list[tuple[str, Output | Display]] = []  # a stream's name and text, or an output's type and data
        self._places: dict[str, int] = {}  # by display id

    @contextlib.contextmanager
    def collecting(self, shell: Any) -> Iterator[None]:
        """Collect what the running call shows during the block. It still reaches the call's own output."""
        own = own_call().output

        def own_output() -> Output | None:
            return own if own_call().output is own else None

        listeners: list[tuple[object, str, Callable[..., bool]]] = [
            (sys.stdout, "write", functools.partial(self._on_text, "stdout")),
            (sys.stderr, "write", functools.partial(self._on_text, "stderr")),
            (shell.display_pub, "publish", self._on_display),
            (shell.display_pub, "clear_output", self._on_clear),
        ]
        with contextlib.ExitStack() as stack:
            for owner, method, take in listeners:
                stack.enter_context(intercepted(owner, method, take, own_output))
            stack.callback(_collecting.reset, _collecting.set(self))
            try:
                yield
            except BaseException as error:
                self.error = error
                raise
            finally:
                self._on_text("stdout", own, own.workers.text())

    def as_json(self, count: int | None, mask: Callable[[str], str]) -> list[dict[str, Any]]:
        """Return the outputs as an .ipynb file holds them."""
        outputs: list[dict[str, Any]] = []
        for kind, piece in self._pieces:
            if isinstance(piece, Output):
                outputs.append({"output_type": "stream", "name": kind, "text": mask(piece.text())})
            elif piece.data:
                data = {key: item if key in MEDIA_TYPES else within(item, mask) for key, item in piece.data.items()}
                counted = {"execution_count": count} if kind == "execute_result" else {}
                outputs.append({"output_type": kind, "data": data, "metadata": dict(piece.metadata), **counted})
        if self.error is not None:
            lines = mask(encodable(as_on_screen(describe(self.error)))).split("\n")
            name, value = type(self.error).__name__, lines[0].partition(": ")[2]
            outputs.append({"output_type": "error", "ename": name, "evalue": value, "traceback": lines})
        return outputs

    def _add(self, kind: str, piece: Output | Display) -> None:
        if len(self._pieces) < 10 * MAX_DISPLAYS:
            self._pieces.append((kind, piece))

    def _on_text(self, name: str, _: Output, text: object) -> bool:
        if isinstance(text, str) and text:
            if not self._pieces or self._pieces[-1][0] != name:
                self._add(name, Output())
            if isinstance(stream := self._pieces[-1][1], Output):
                stream.write(text[: 4 * KEPT_AT_EACH_END])
        return False

    def _on_display(self, _: Output, data: dict[str, Any], metadata: Any = None, **options: Any) -> bool:
        display_id, display = (options.get("transient") or {}).get("display_id"), as_display(data, metadata)
        if not options.get("update"):
            self._add("display_data", display)
            self._places |= {display_id: len(self._pieces) - 1} if display_id else {}
        elif display_id in self._places:
            self._pieces[self._places[display_id]] = "display_data", display
        return False

    def _on_clear(self, *_: Any, **__: Any) -> bool:
        self._pieces, self._places = [], {}
        return False
