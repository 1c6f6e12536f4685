"""What surrounds the agent's code, so that it runs as a cell of the user's would and leaves the kernel as it was."""

import contextlib
import os
import select
import sys
import threading
import time
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from ... import _private
from ...runtime.context import own_call, take_text
from ...runtime.interception import intercepted
from ...runtime.workers import WorkerPrints

_FILE_BACKENDS = ("agg", "cairo", "pdf", "pgf", "ps", "svg", "template")
_LONGEST_DRAIN = 0.2  # seconds


@contextlib.contextmanager
def like_a_cell(shell: Any, code: str) -> Iterator[None]:
    with _autoreloaded(shell, code), _plotting_backend_kept(shell), _other_processes_heard():
        yield


@contextlib.contextmanager
def exit_status_told(shell: Any) -> Iterator[None]:
    """Print the status of a shell command that fails in the block. As in a cell, the code goes on."""
    before = shell.user_ns.pop("_exit_code", None)
    try:
        yield
    finally:
        if status := shell.user_ns.get("_exit_code"):
            own_call().output.write(f"[The command's exit status was {status}]\n")
        if before is not None:
            shell.user_ns.setdefault("_exit_code", before)


@contextlib.contextmanager
def shell_lines_heard() -> Iterator[None]:
    """Collect what a ! line prints on Windows, where IPython passes that on from threads of its own."""
    if sys.platform != "win32":
        yield
        return
    output = own_call().output

    def if_reading() -> object:
        return output if _private.on_shell_reader_thread() else None

    with (
        intercepted(sys.stdout, "write", take_text, if_reading),
        intercepted(sys.stderr, "write", take_text, if_reading),
    ):
        yield


@contextlib.contextmanager
def _autoreloaded(shell: Any, code: str) -> Iterator[None]:
    """Give %autoreload the events of a cell. Other extensions don't get them, as they would count or time a cell."""

    def trigger(event: str, *arguments: object) -> None:
        for callback in list(shell.events.callbacks[event]):
            if str(getattr(callback, "__module__", "")).endswith("autoreload"):
                callback(*arguments)

    trigger("pre_run_cell", SimpleNamespace(raw_cell=code, transformed_cell=code))
    try:
        yield
    finally:
        trigger("post_execute")


def _backend() -> str | None:
    matplotlib = sys.modules.get("matplotlib")
    return _private.chosen_backend(matplotlib) if matplotlib else os.environ.get("MPLBACKEND")


def _open_figures() -> set[int]:
    pyplot = sys.modules.get("matplotlib.pyplot")
    return set(pyplot.get_fignums()) if pyplot else set()


@contextlib.contextmanager
def _plotting_backend_kept(shell: Any) -> Iterator[None]:
    """Go back to the user's backend if the code chooses one that shows nothing, as scripts often do."""
    before, figures = _backend(), _open_figures()
    try:
        yield
    finally:
        now = (_backend() or "").lower()
        if before and now != before.lower() and now in _FILE_BACKENDS:
            _switch_back(shell, before, _open_figures() - figures)
        elif widgets := sys.modules.get("ipympl.backend_nbagg"):
            widgets.flush_figures()  # else they would be shown only after the turn


def _switch_back(shell: Any, backend: str, new_figures: set[int]) -> None:
    """Restore a backend. The figures that are still open are shown and closed, or the user would draw on them."""
    from IPython.core.pylabtools import activate_matplotlib
    from IPython.display import display
    from matplotlib import pyplot

    figures = [pyplot.figure(number) for number in sorted(new_figures)]
    activate_matplotlib(backend)
    from matplotlib_inline.backend_inline import configure_inline_support

    configure_inline_support(shell, backend)
    for figure in figures:
        display(figure)
        pyplot.close(figure)


@contextlib.contextmanager
def _other_processes_heard() -> Iterator[None]:
    """Collect what other processes write to the kernel's descriptors, as joblib's workers and os.system() do."""
    workers, pipes = own_call().output.workers, []
    with contextlib.ExitStack() as stack:
        for stream in (sys.stdout, sys.stderr):
            if watcher := _private.descriptor_watcher(stream):

                def if_watching(thread: threading.Thread = watcher[0]) -> WorkerPrints | None:
                    return workers if threading.current_thread() is thread else None

                stack.enter_context(intercepted(stream, "write", _take, if_watching))
                pipes.append(watcher[1])
        stack.callback(_drain, pipes)
        yield


def _take(workers: WorkerPrints, text: str) -> bool:
    workers.write(text)
    return True


def _drain(pipes: list[int]) -> None:
    """Let the kernel's threads pass on what is still in their pipes. Anything later lands in the cell."""
    give_up, is_waiting = time.monotonic() + _LONGEST_DRAIN, bool(pipes)
    while is_waiting and time.monotonic() < give_up:
        is_waiting = bool(select.select(pipes, [], [], 0)[0])
        time.sleep(0.001)
