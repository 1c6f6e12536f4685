"""Background turns: their handles, and running their code while the kernel is idle."""

import asyncio
import contextlib
import itertools
from collections.abc import Generator, Sequence
from typing import Any

from ... import _private
from ...assembly import checked_text
from ...engine.run import Run
from ...engine.waiting import BackgroundWaiter, start_in_background
from ...runtime.activity import repeating
from ...runtime.context import on_kernel_thread, prints_captured
from ...runtime.executors.job import Job
from ...runtime.executors.kernel import kernel_thread
from ...runtime.scopes import call_in
from ...types.errors import SquillaError, UsageError, suggest
from ...types.messages import Turn
from ..document.capture import without_traceback
from . import views
from .views import View

_POLL_INTERVAL = 0.01  # seconds, while a job waits for the kernel to be idle


class Background:
    """The handle of a turn that runs in the background. Awaiting it gives its result."""

    def __init__(self, name: str, run: Run, view: View, cell: str | None) -> None:
        self._name, self._run, self._view, self._cell = name, run, view, cell
        self._reported = False

    def __repr__(self) -> str:
        return f"<background turn {self._name}: {self.status}>"

    @property
    def status(self) -> str:
        """Either "running", or how the turn ended: "ok", "cut_short", "cancelled" or "failed"."""
        return self.turn.status if self.turn else "running"

    @property
    def turn(self) -> Turn | None:
        """The turn with its calls and usage, once it has ended in any way. A stopped map's results are its value."""
        return self._run.result if self._run.done.is_set else None

    def result(self) -> Any:
        """Wait for the answer, or raise the turn's error. Interrupting the wait stops the turn."""
        block([self])
        return self._outcome()

    def __await__(self) -> Generator[Any, None, Any]:
        yield from wait([self]).__await__()
        return self._outcome()

    def stop(self) -> None:
        """Stop the turn, as the kernel's interrupt would. Works from any thread."""
        self._run.interrupt()

    def steer(self, text: str) -> None:
        """Add a message after the current calls' results. Once the turn has ended, this does nothing."""
        text = checked_text("What you steer with", text)
        if self.status == "running":
            if not self._run.takes_steering:
                raise UsageError(f"{self._name} is a map, whose turns can't be steered. Stop it and edit its prompt.")
            self._run.context.history.steering.append(text)

    def _outcome(self) -> Any:
        if (error := self._run.error) is not None:
            self._reported = True
            if isinstance(error, SquillaError):
                without_traceback(error)
            raise error.with_traceback(None)
        assert self._run.result is not None
        return self._run.result.value


def _fall_back_to_input(handles: Sequence[Background], *, all_of_them: bool) -> None:
    """Switch these turns' questions from buttons to input(): all of them, or those whose widgets were never drawn."""
    for handle in handles:
        if on_kernel_thread() and (all_of_them or not handle._view.drawn.is_set):
            handle._view.buttons_are_dead.set()


def _waiter(handles: Sequence[Background]) -> BackgroundWaiter:
    if on_kernel_thread():
        _private.shield_the_reply(_private.ipython_shell())
    return BackgroundWaiter([handle._run for handle in handles])


def block(handles: Sequence[Background]) -> None:
    if running := [handle for handle in handles if handle.status == "running"]:
        _fall_back_to_input(running, all_of_them=True)
        _waiter(running).block()


async def wait(handles: Sequence[Background]) -> None:
    if running := [handle for handle in handles if handle.status == "running"]:
        if not _private.comms_reach_awaiting_cells():
            _fall_back_to_input(running, all_of_them=True)
        with repeating(views.WAIT_FOR_WIDGETS, lambda: _fall_back_to_input(running, all_of_them=False)):
            await _waiter(running).wait()


def _needs_no_cell(job: Job) -> bool:
    return job.owner is not None and not job.needs_a_cell


class BackgroundTurns:
    """One kernel's background turns."""

    block, wait = staticmethod(block), staticmethod(wait)

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self.handles: list[Background] = []
        self._loop: asyncio.AbstractEventLoop | None = None
        self._retry: asyncio.TimerHandle | None = None

    def free_name(self) -> str:
        taken = {handle._name for handle in self.handles if handle.status == "running" or not handle._reported}
        return next(name for number in itertools.count(1) if (name := f"bg{number}") not in taken)

    def named(self, name: str) -> list[Background]:
        """Return the handles with this name, or the one in the variable of this name. An empty name gives all."""
        held = self._shell.user_ns.get(name)
        found = [handle for handle in self.handles if name in ("", handle._name) or handle is held]
        if name and not found:
            names = list(dict.fromkeys(handle._name for handle in self.handles))
            known = f"There are: {', '.join(names)}." if names else 'Start one with "%%agent --bg --out NAME".'
            raise UsageError(f'No background turn is named "{name}".{suggest(name, names)} {known}')
        return found

    def start(self, handle: Background) -> None:
        if not self.handles:
            self._shell.events.register("post_run_cell", self._after_cell)
        replaced = [old for old in self.handles if old._name == handle._name and old.status != "running"]
        self.handles = [*(old for old in self.handles if old not in replaced), handle]
        if hasattr(self._shell, "kernel") and on_kernel_thread():
            with contextlib.suppress(RuntimeError):
                self._loop = asyncio.get_running_loop()
        kernel_thread.wakers.append(self._wake)
        handle._run.done.subscribe(lambda: kernel_thread.wakers.remove(self._wake))
        start_in_background(handle._run)

    def give_up(self, cell: str | None) -> None:
        """Stop this cell's earlier turns and forget their failures, since running it again clears their output."""
        for handle in self.handles:
            if cell and handle._cell == cell and handle.status != "ok":
                handle._reported = True
                if handle.status == "running":
                    handle._run.interrupt("its cell was run again")

    def _after_cell(self, _: object) -> None:
        for handle in self.handles:
            handle._view.after_cell()
        if self._loop and any(handle.status == "running" for handle in self.handles):
            call_in(self._loop, _capture_prints_again)

    def _wake(self) -> None:
        if self._loop:
            call_in(self._loop, self._serve)

    def _serve(self) -> None:
        """Run one job, if the kernel is idle. A cell that has been queued meanwhile runs before the next job."""
        assert self._loop is not None
        if self._retry:
            self._retry.cancel()
        if _private.kernel_is_idle(self._shell):
            kernel_thread.serve(_needs_no_cell, lambda: None)
        self._retry = (
            self._loop.call_later(_POLL_INTERVAL, self._serve) if kernel_thread.next_job(_needs_no_cell) else None
        )


def _capture_prints_again() -> None:
    """Put our wrappers back on the streams. As a cell ends, IPython takes off those that were put on during it."""
    with prints_captured():
        pass
