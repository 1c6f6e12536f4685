"""Logs cells as they run: their code, outputs, plots and errors."""

import contextlib
import dataclasses
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from ... import _private
from ...journal import compare, plain_digests
from ...journal.record import CellMark, digest
from ...runtime.context import current_call
from ...runtime.output import Output
from ...runtime.results import describe
from ...text import as_on_screen, charts, clip, encodable
from ...text.screen import as_seen
from ...types.images import MAX_PER_RESULT, has_picture
from .cells import KEPT_TEXT, CellRun, Outputs, is_only_ours, normalised
from .claiming import PageFinder
from .listening import OutputListener
from .request import NBVAL_NOTEBOOK, ExecuteRequest
from .skipping import skip_running_cell
from .vscode import Windows

KEPT_RUNS = 5_000
_KEPT_OUTPUTS = 300  # runs
_KEPT_PICTURES = 10  # runs
_EARLIER_SOURCES = 5
_COMPARED = 100_000  # characters of an output's head and tail


def code_digest(code: str) -> str:
    return digest(normalised(code))


def _outputs_of(output: Output) -> Outputs:
    displays = output.displays()
    pictures = tuple(dataclasses.replace(item, words="") for item in displays if has_picture(item))  # the text has them
    has_chart = any(display.words or charts.is_in(display.data) for display in displays)
    return Outputs(output.with_displays(), "", "", len(pictures), pictures[-MAX_PER_RESULT:], has_chart)


class CellLog:
    """Each cell's latest run, in the order of their first runs. `on_cell` is given the code of the user's cells."""

    def __init__(
        self, shell: Any, on_cell: Callable[[str], object], mask: Callable[[str], str], windows: Windows
    ) -> None:
        self.runs: dict[str, CellRun] = {}
        self.deleted: dict[str, float] = {}  # when the front end reported each id
        self.pushed: dict[str, tuple[float, Any]] = {}  # by client, the last notebook that came with a request
        self.unread: list[CellRun] = []  # the runs with an id that have ended since somebody last emptied this
        self.on_end: Callable[[], object] | None = None  # is called after each of the front end's cells
        self._shell, self._on_cell, self._mask = shell, on_cell, mask
        self._recent: deque[CellRun] = deque()
        self._listener: OutputListener | None = None
        self._info: Any = None
        self._run: CellRun | None = None
        self._unnamed = 0
        self._pages = PageFinder(shell)
        self._windows = windows
        self._button: ExecuteRequest | None = None
        self._in_nbval = NBVAL_NOTEBOOK in os.environ
        for count, code, output, compared, error in _private.cells_so_far(shell)[-KEPT_RUNS:]:
            if code.strip():
                self._end(self._begin(code, count, ExecuteRequest()), Outputs(as_seen(output)), error, compared)

    def running(self) -> CellRun:
        """Return the run of the cell that is running. A magic that no cell called gets a run of its own."""
        request = self._button or ExecuteRequest.running_in(self._shell)
        return self._run or self._begin("", None, dataclasses.replace(request, cell_id=None, id_is_saved=False))

    @contextlib.contextmanager
    def standing_in(self, request: ExecuteRequest) -> Iterator[None]:
        """Treat the block as a request, for a button that has no way to send one."""
        self._button = request
        try:
            yield
        finally:
            self._button = None
            if self.on_end:
                self.on_end()

    @property
    def is_idle(self) -> bool:
        return self._info is None and self._run is None

    def forget(self, run: CellRun) -> None:
        """Drop a run that stands for no cell, so that later documents don't hold it as an empty one."""
        self.runs.pop(run.key, None)

    def add(self, id: str, source: str, beside: CellRun, output: Output | None, error: BaseException | None) -> CellRun:
        """Log a cell that a turn has run, as if the front end of the turn's own cell had."""
        run = self._begin(source, beside.count, ExecuteRequest(beside.request.client, id, id_is_saved=True))
        self._end(run, _outputs_of(output) if output else Outputs(), error, None)
        return run

    def since(self, moment: float) -> list[CellRun]:
        """Return the runs of the user's code that began after this time."""
        return [run for run in self.runs.values() if run.began > moment and not is_only_ours(run.source)]

    def attach(self) -> None:
        self._shell.events.register("pre_run_cell", self._before)
        self._shell.events.register("post_run_cell", self._after)
        if self._run is None:  # the rest of the cell that loads us
            self._start(_private.running_source(self._shell, without_history=self._in_nbval))
        self._listen()

    def detach(self) -> None:
        self._stop_listening()
        with contextlib.suppress(ValueError):
            self._shell.events.unregister("pre_run_cell", self._before)
            self._shell.events.unregister("post_run_cell", self._after)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Stop logging output for the block, so that ours is not taken for the user's."""
        listener = self._listener
        was_paused = listener is not None and listener.is_paused
        if listener:
            listener.is_paused = True
        try:
            yield
        finally:
            if listener:
                listener.is_paused = was_paused

    def _before(self, info: Any) -> None:
        if current_call() or (self._info is not None and not info.store_history):
            return  # it is nested in another cell
        self._info, self._run = info, None
        if info.store_history or self._in_nbval:  # front ends run their own code without it, and nbval every cell
            self._start(info.raw_cell)
        self._listen()

    def _start(self, source: str) -> None:
        self._pages.complete_request(source)
        self._windows.complete_request()
        request = ExecuteRequest.running_in(self._shell)
        if request.is_obsolete:
            return skip_running_cell(self._shell)
        self.deleted |= dict.fromkeys(request.deleted, time.time())
        if isinstance(request.link, dict) and "notebook" in request.link:
            self.pushed[request.client] = time.time(), request.link.pop("notebook")
        self._run = self._begin(source, self._shell.displayhook.prompt_count, request)

    def _listen(self) -> None:
        self._stop_listening()
        self._listener = OutputListener(self._shell)

    def _stop_listening(self) -> tuple[Output, Output]:
        listener, self._listener = self._listener, None
        if listener is None:
            return Output(), Output()
        listener.close()
        return listener.output, listener.steady

    def _after(self, result: Any) -> None:
        if current_call() or (result is not None and self._info is not None and result.info is not self._info):
            return
        output, steady = self._stop_listening()
        # Compare only what follows IPython's "already loaded" message: a cell's first run was logged from the load on.
        steady_text = steady.text(as_on_screen).rpartition("%reload_ext squilla_nb\n")[2]
        run, self._run, self._info = self._run, None, None
        if run is not None:
            error = result and (result.error_before_exec or result.error_in_exec)
            self._end(run, _outputs_of(output), error, steady_text)
        if self.on_end:
            self.on_end()

    def _begin(self, source: str, count: int | None, request: ExecuteRequest) -> CellRun:
        self._unnamed += request.cell_id is None
        key, now = request.cell_id or f"run{self._unnamed}", time.time()
        run = CellRun(key, encodable(source), count, request, now, now)
        if earlier := self.runs.get(key):
            run.first_began = earlier.first_began
            sources = dict.fromkeys([earlier.source, *earlier.earlier_sources])
            run.earlier_sources = tuple(sources)[:_EARLIER_SOURCES]
        self.runs[key] = run
        self.deleted.pop(key, None)
        if len(self.runs) > KEPT_RUNS:
            del self.runs[next(iter(self.runs))]
        return run

    def _end(self, run: CellRun, outputs: Outputs, error: BaseException | None, compared: str | None) -> None:
        run.ended = time.time()
        self.unread += [run] if run.request.cell_id else []
        del self.unread[:-KEPT_RUNS]
        if is_only_ours(run.source):
            return
        self._on_cell(run.source[:KEPT_TEXT])
        described, error_type = (encodable(describe(error)), type(error).__name__) if error else ("", "")
        kept = clip(outputs.text, KEPT_TEXT)
        plain = "" if compared is None or compared in kept else clip(compared, KEPT_TEXT)
        run.outputs = dataclasses.replace(outputs, text=kept, error=described, error_type=error_type, plain=plain)
        failure = plain_digests.result_digest("error", self._mask(described)) if error else None
        text = self._mask(clip(compared or "", _COMPARED))
        shown = "" if compared is None else digest(plain_digests.steady(text), failure)
        run.output_digest = "" if compared is None else digest(compare.steady(text), failure)
        if self._in_nbval:  # records of versions 1 and 2 are not checked against cells there
            shown, failure = "", None
        run.mark = CellMark(run.request.cell_id, code_digest(run.source), shown, failure)
        self._shorten_older(run)

    def _shorten_older(self, run: CellRun) -> None:
        self._recent.append(run)
        if len(self._recent) > _KEPT_PICTURES:
            older = self._recent[-_KEPT_PICTURES - 1]
            older.outputs = dataclasses.replace(older.outputs, displays=())
        if len(self._recent) > _KEPT_OUTPUTS:
            oldest = self._recent.popleft()
            text, plain = (clip(text, 2_000) for text in (oldest.outputs.text, oldest.outputs.plain))
            oldest.outputs = dataclasses.replace(oldest.outputs, text=text, plain=plain)
