"""Marks the answers that are out of date on the page, while the kernel is idle."""

import asyncio
import contextlib

from ..document.cells import CellRun
from ..replay import out_of_date
from ..session import Session
from ..view.pages import Pages
from . import own_cell

_DELAY = 0.015  # seconds; in Run All the next cell has begun by then, so nothing is worked out between cells


class OutOfDateMarks:
    """Listens for cells that end, and for the page's word that cells were added, moved or deleted."""

    def __init__(self, session: Session, pages: Pages, loop: asyncio.AbstractEventLoop) -> None:
        self._session, self._pages, self._loop = session, pages, loop
        self._timer: asyncio.TimerHandle | None = None
        self._commented: set[str] = set()
        self._turn: CellRun | None = None  # the latest, through whose link cells are changed
        self._notebook = ""

    @classmethod
    def follow(cls, session: Session, turn: CellRun, notebook: str) -> None:
        """Start to mark answers, if a page shows them."""
        if (pages := session.screens.pages) is None:
            return
        if not isinstance(marks := session.cell_log.on_end, cls):
            try:
                marks = cls(session, pages, asyncio.get_running_loop())
            except RuntimeError:  # this is not the kernel's thread
                return
            session.cell_log.on_end, pages.on_order = marks, marks._on_order
        marks._turn, marks._notebook = turn, notebook

    def __call__(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(_DELAY, self._update)

    def _on_order(self, notebook: str, ids: list[str]) -> None:
        def take() -> None:
            if notebook == self._notebook or (self._turn and self._turn.key in ids):
                self._session.flow.set_order(ids)
                self()

        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(take)

    def _update(self) -> None:
        session = self._session
        if not session.cell_log.is_idle:
            return
        causes = session.flow.freshness().causes
        marks = {key: mark for key, cause in causes.items() if (mark := out_of_date.mark(cause))}
        if marks != self._pages.marks:
            self._pages.marks = marks
            self._pages.tell()
        abandoned = session.flow.abandoned
        if abandoned - self._commented and self._turn:
            own_cell.comment_out_undone(session, session.read_notebook(self._turn))
        self._commented = abandoned
