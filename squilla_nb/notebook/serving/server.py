"""Serves this kernel: it admits agents, and starts their calls while none of the user's cells runs."""

import asyncio
import atexit
import contextlib
import logging
import os
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ... import _private
from ...engine.interfaces import active_call
from ...engine.waiting import own_loop
from ...runtime import announcements
from ...runtime.private_socket import Peer, PrivateListener
from ...runtime.scopes import Stop, call_in, interruption
from ...text import plural
from ...types.errors import SquillaError
from ...types.messages import Result
from ...types.tool import Tool
from ..document.cells import CellRun
from ..document.idle import when_idle
from ..history.runs import PastRun
from ..history.state import NotebookState
from ..session import Session
from ..view.background import Background
from . import toolset
from .call_group import CallGroup, GroupSetup
from .clients import Client, ServedCall
from .view import NoButtons, ServingView

_REMEMBERED = 100  # groups of calls, whose undoing an agent is told of
_EDITING = ("add_cell", "edit_cell", "delete_cell")
BY_THE_USER = "Serving was stopped in the notebook."
_ONLY_THE_USER = 'Only the user can start it again, with "%squilla serve".'
log = logging.getLogger("squilla_nb")


class KernelServer:
    """Made on the kernel's thread, where all but `_on_peer`, `_on_call` and `_interrupt` run."""

    def __init__(self, session: Session) -> None:
        self._session, self._loop = session, asyncio.get_running_loop()
        self._conversation = session.dialogue.conversation.for_child("served", ())
        self._reader = toolset.notebook_reader(_overview)
        self._listener: PrivateListener | None = None
        self._file: Path | None = None
        self._view: ServingView | None = None
        self._cell: CellRun | None = None
        self._listing: list[dict[str, Any]] = []
        self._waiting: deque[ServedCall] = deque()
        self._group: CallGroup | None = None
        self._done: deque[tuple[PastRun, set[Client]]] = deque(maxlen=_REMEMBERED)
        self._stop_listening: Callable[[], object] | None = None
        self._clients: list[Client] = []
        self.homeless: list[str] = []  # lasting code of which no cell could be made

    @property
    def is_on(self) -> bool:
        return self._listener is not None

    def client_names(self) -> list[str]:
        return [client.name for client in list(self._clients) if client.name]

    def start(self, state: NotebookState) -> None:
        """Serve from the running cell. Agents that are connected stay so. Raises OSError."""
        session = self._session
        self._offer(self._tools(state))
        listener = self._listener or PrivateListener(self._on_peer)
        notebook = state.document.path or session.folder / f"kernel-{os.getpid()}"
        fields = {"notebook": str(notebook.absolute()), "address": listener.address, "token": listener.token}
        file = announcements.announce("serve", fields)
        self._withdraw()
        self._file = file
        self._interrupt("the cell that serves was run again")
        if self._view:
            self._view.close("Serving has moved to another cell.")
        view = session.screens.new_view(state, NoButtons(), awaits=False, live=ServingView)
        assert isinstance(view, ServingView)
        self._view, self._cell = view, state.run
        view.open(self.client_names, self._on_stop_button, session.kernel.mask_models_words)
        if self._listener is None:
            self._listener = listener
            session.masker.add("key", listener.token)
            session.shell.events.register("post_run_cell", self._after_cell)
            atexit.register(self._withdraw)
            listener.start()
            self._when_idle(self._follow_interrupts)

    def stop(self, reason: str) -> None:
        """End the calls, dismiss the agents, and stop listening."""
        listener, self._listener = self._listener, None
        if listener is None or self._view is None:
            return
        listener.close()
        self._send_away(reason)
        self._view.close(f"{reason} {self._about_homeless()}".strip())
        self._view = self._cell = None
        atexit.unregister(self._withdraw)
        self._when_idle(self._follow_interrupts)

    def _withdraw(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):
                self._file.unlink()

    # From other threads

    def _on_peer(self, peer: Peer) -> None:
        client = Client(peer)
        client.offer(self._listing)
        self._clients.append(client)
        if not self.is_on:
            client.dismiss(f"The notebook has stopped serving. {_ONLY_THE_USER}")
        try:
            client.listen(self._on_call)
        finally:
            self._clients.remove(client)

    def _on_call(self, call: ServedCall) -> None:
        self._waiting.append(call)
        call.scope.subscribe(lambda: call_in(own_loop(), lambda: self._drop(call)))
        if group := self._group:
            call_in(own_loop(), group.changed.set)
        self._when_idle(self._start_group)

    def _drop(self, call: ServedCall) -> None:
        """Answer a call that was stopped before any group took it. This is on the loop on which groups take them."""
        with contextlib.suppress(ValueError):
            self._waiting.remove(call)
            reason = call.scope.reason or interruption()
            call.answer(Result(f"Not run: {reason.message.rstrip('.')}.", "skipped"))

    def _interrupt(self, reason: str | None = None) -> None:
        for call in list(self._waiting):
            call.scope.stop(interruption(reason))
        if group := self._group:
            group.interrupt(reason)

    def _on_stop_button(self) -> None:
        self._send_away(BY_THE_USER)  # at once, as a cell may hold the kernel for long
        call_in(self._loop, lambda: self.stop(BY_THE_USER))

    def _send_away(self, reason: str) -> None:
        self._withdraw()
        for client in list(self._clients):
            client.dismiss(f"{reason} {_ONLY_THE_USER}")
        self._interrupt("serving has stopped")

    def _when_idle(self, action: Callable[[], object]) -> None:
        when_idle(self._session.shell, self._loop, action)

    # On the kernel's thread

    def _follow_interrupts(self) -> None:
        """Have an idle kernel's interrupt end the calls, for as long as we serve."""
        if self.is_on and self._stop_listening is None:
            self._stop_listening = _private.on_idle_interrupt(self._session.shell, self._interrupt)
        elif not self.is_on and self._stop_listening:
            self._stop_listening()
            self._stop_listening = None
            self._session.shell.events.unregister("post_run_cell", self._after_cell)

    def _after_cell(self, result: Any) -> None:
        if active_call() or self._cell is None:
            return
        if result and isinstance(result.error_in_exec, KeyboardInterrupt | asyncio.CancelledError):
            self._interrupt()
        cell_log = self._session.cell_log
        if cell_log.runs.get(self._cell.key) is not self._cell or self._cell.key in cell_log.deleted:
            self.stop("Serving has stopped, as its cell was deleted or replaced.")

    def _tools(self, state: NotebookState) -> list[Tool]:
        """Return the tools. Those that edit are listed even while the page is silent, and then say so."""
        toolbox = self._session.toolbox
        editing = [name for name in _EDITING if state.run.request.link and name not in toolbox.removed]
        offered = toolbox.offered(state, self._session.shell.user_ns)
        by_name = {tool.name: tool for tool in [*offered, *(toolbox.builtin[name] for name in editing)]}
        return [self._reader, *toolset.for_serving(list(by_name.values()))]

    def _offer(self, tools: list[Tool]) -> None:
        self._listing = toolset.listing([*tools, self._conversation.archive.reader])
        for client in list(self._clients):
            client.offer(self._listing)

    def _start_group(self) -> None:
        waiting = list(self._waiting)
        if self._group or not waiting or self._cell is None:
            return
        try:
            state = self._session.read_notebook(self._cell)
            if self._cell.key in state.document.deleted:
                return self.stop("Serving has stopped, as its cell was deleted.")
            self._run_group(state, waiting[0].client.name)
        except Exception as error:
            log.debug("Served calls could not start.", exc_info=True)
            said = str(error) if isinstance(error, SquillaError) else repr(error)
            for call in waiting:
                call.scope.stop(Stop(f"the notebook can't take calls. {self._session.mask(said)}"))

    def _run_group(self, state: NotebookState, client: str) -> None:
        assert self._view is not None
        self._tell_of_undoing()
        self._offer(tools := self._tools(state))
        setup = GroupSetup(self._session, state, self.homeless, client)
        setup.cells.told_sources = _seen_by_caller
        group = setup.new_group(tools, self._conversation, self._waiting)
        running = contextlib.ExitStack()
        running.enter_context(setup.running())
        handle = Background("served", group, self._view, None)
        group.done.subscribe(lambda: call_in(self._loop, lambda: self._end_group(setup, group, handle, running)))
        self._view.follow(group)
        self._group = group
        self._session.background_turns.start(handle)

    def _end_group(
        self, setup: GroupSetup, group: CallGroup, handle: Background, running: contextlib.ExitStack
    ) -> None:
        session = self._session
        running.close()
        with contextlib.suppress(ValueError):
            session.background_turns.handles.remove(handle)
        notes = setup.end()
        if changes := setup.changes.summary():
            setup.past.entry.said = session.mask(changes)
            self._done.append((setup.past, {call.client for call in group.served_calls}))
        if self._view and (changes or notes):
            self._view.changes = session.mask(changes)
            self._view.notes = [session.mask(note) for note in [*notes, self._about_homeless()] if note]
        if changes and session.cell_log.on_end:
            session.cell_log.on_end()  # answers that rest on what was changed are now out of date
        self._group = None
        self._when_idle(self._start_group)

    def _about_homeless(self) -> str:
        if not self.homeless:
            return ""
        count = plural(len(self.homeless), "call")
        return f'The code of {count} has no cell, as the page is out of reach. "%squilla serve off" makes one.'

    def _tell_of_undoing(self) -> None:
        for past, clients in [item for item in self._done if item[0].entry.undone]:
            self._done.remove((past, clients))
            for client in clients:
                client.news.append(f"[The user has undone earlier work of yours: {past.entry.said}.]")


def _served_call() -> tuple[GroupSetup, ServedCall]:
    call = active_call()
    assert call is not None
    attached = call.turn.attached
    return attached[GroupSetup], attached[CallGroup].served_call(call)


def _overview() -> Result:
    setup, call = _served_call()
    return setup.overview(call.client.seen)


def _seen_by_caller() -> dict[str, str]:
    return _served_call()[1].client.seen
