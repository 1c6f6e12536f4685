"""Chooses the kind of view that suits the front end which ran a cell."""

import dataclasses
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from IPython.core.displaypub import CapturingDisplayPublisher

from ... import _private
from ..document.cells import CellRun
from ..document.vscode import Windows
from ..history.state import NotebookState
from .pages import Buttons, Pages, ViewPlace
from .transcript import recorder
from .views import FrontEnd, TerminalView, View

if TYPE_CHECKING:
    from .live import LiveView


class Screens:
    """What one kernel knows of the tabs and consoles that show its turns."""

    def __init__(self, shell: Any, windows: Windows) -> None:
        self._shell = shell
        self._windows = windows
        self._front_ends: defaultdict[str, FrontEnd] = defaultdict(FrontEnd)
        self.pages: Pages | None = None  # once a page with our extension has run a turn

    def show_moved(self, state: NotebookState, to: CellRun, buttons: Buttons, outputs: list[dict[str, Any]]) -> None:
        """Give its buttons and marks to a turn that has moved from the running cell to another."""
        if self.pages and outputs:
            run = dataclasses.replace(to, request=dataclasses.replace(state.run.request, cell_id=to.key))
            self.pages.ended(f"squilla-{to.key}", ViewPlace.of(run, state.document, buttons), outputs)

    def new_view(
        self, state: NotebookState, buttons: Buttons, *, awaits: bool, live: "type[LiveView] | None" = None
    ) -> View:
        """Return a view that shows nothing yet. `awaits` is whether the cell lets the kernel's loop run."""
        is_captured = isinstance(self._shell.display_pub, CapturingDisplayPublisher)
        in_kernel, request = hasattr(self._shell, "kernel"), state.run.request
        if is_captured or not (in_kernel and _private.someone_is_there()):
            return View() if in_kernel or is_captured else TerminalView()

        from .live import LiveView  # it imports the widgets, which an unattended run never needs

        placement = ViewPlace.of(state.run, state.document, buttons)
        pages = None
        if request.cell_id and isinstance(request.link, dict) and request.link.keys() & {"comm", "window"}:
            pages = self.pages = self.pages or Pages(self._shell, self._windows)
            pages.watch_for_error(placement)
        has_only_buttons = not _private.someone_can_type()
        takes_clicks = (awaits or has_only_buttons) and _private.comms_reach_awaiting_cells()
        transcript = recorder.running(self._shell)
        return (live or LiveView)(
            self._front_ends[request.client], pages, placement, transcript, takes_clicks=takes_clicks
        )
