"""Captures a tool's displays, tracebacks and help pages into its call's output."""

import base64
import contextlib
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from ... import _private
from ...runtime.context import diverted
from ...runtime.output import Output
from ...runtime.results import describe
from ...text import charts, encodable, visible
from ...types.errors import Cancelled, SquillaError, ToolError
from ...types.messages import Display

_formatted = threading.local()


def without_traceback(error: SquillaError) -> None:
    """Make IPython show this error as a short message, without a traceback."""
    _private.without_traceback(error, short_message(error))


def short_message(error: BaseException) -> str:
    return visible(str(error) if isinstance(error, Cancelled) else f"{type(error).__name__}: {error}")


def as_display(data: dict[str, Any], metadata: dict[str, Any] | None) -> Display:
    def storable(value: Any) -> Any:
        if isinstance(value, bytes):
            return base64.b64encode(value).decode("ascii")
        return encodable(value) if isinstance(value, str) else value

    return Display({kind: storable(value) for kind, value in data.items()}, dict(metadata or {}), _words_for(data))


def note_formatted(_: Output, value: object = None, *__: Any, **___: Any) -> bool:
    """Remember the value that IPython is about to format, if it is a figure: its picture is published without it."""
    if "matplotlib" in sys.modules and (figure := charts.matplotlib.figure_of(value)) is not None:
        _formatted.figure = weakref.ref(figure), type(value).__name__
    return False


def _words_for(data: dict[str, Any]) -> str:
    """Describe the figure that this bundle is a picture of, or return ""."""
    reference, name = getattr(_formatted, "figure", (None, ""))
    is_its_picture = name in str(data.get("text/plain")) and any(kind.startswith("image/") for kind in data)
    return charts.described(reference()) if reference and is_its_picture else ""


def _take_display(output: Output, data: dict[str, Any], metadata: dict[str, Any] | None = None, **options: Any) -> bool:
    display_id = (options.get("transient") or {}).get("display_id")
    if options.get("update") and not output.has_display(display_id):
        return False  # it updates an output of the user's
    if data.keys() == {"text/plain"} and not display_id:
        output.write(f"{data['text/plain']}\n")
    else:
        output.display(as_display(data, metadata), display_id)
    return True


def _take_clear(output: Output, *_: Any, **__: Any) -> bool:
    output.clear_displays()
    return True


def _take_traceback(output: Output, exc_tuple: Any = None, *_: Any, **__: Any) -> bool:
    if error := (exc_tuple[1] if exc_tuple else sys.exception()):
        output.write(f"{describe(error)}\n")
    return True


def _take_help(output: Output, payload: dict[str, Any], *_: Any, **__: Any) -> bool:
    if payload.get("source") != "page":
        return False
    output.write(f"{payload['data'].get('text/plain', '')}\n")
    return True


def _refuse_exit(_: Output) -> bool:
    raise ToolError("exit() would shut down the user's kernel, so it was refused. The code stopped there.")


@contextlib.contextmanager
def displays_captured(shell: Any) -> Iterator[None]:
    with (
        diverted(shell.display_pub, "publish", _take_display),
        diverted(shell.display_formatter, "format", note_formatted),
        diverted(shell.display_pub, "clear_output", _take_clear),
        diverted(shell.payload_manager, "write_payload", _take_help),
        diverted(shell, "showtraceback", _take_traceback),
        diverted(shell, "ask_exit", _refuse_exit),
    ):
        yield


def with_figures(work: Callable[[], Any]) -> Callable[[], Any]:
    """Wrap `work` so that its figures are shown when it returns or raises, as at the end of a cell."""

    def run() -> Any:
        try:
            return work()
        finally:
            if inline := sys.modules.get("matplotlib_inline.backend_inline"):
                inline.flush_figures()

    return run
