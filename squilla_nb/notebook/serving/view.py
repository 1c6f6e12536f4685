"""What the cell that serves shows: who is connected, their latest calls, their questions, and Stop."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from ...engine.run import Run
from ...runtime.scopes import Latch
from ...text import few, plural
from ...types import events
from ..view import NOTE, controls, drawing, markup
from ..view.live import LiveView
from ..view.parts import Part
from ..view.rows import TimelineRow
from ..view.scene import LIVE_ROWS, Scene
from ..view.state import Timeline

_PAUSE = 0.05  # seconds on the axis, in place of each time in which no call ran
_OFF = 'To stop serving, run "%squilla serve off".'


class NoButtons:
    is_approved = False

    def names(self) -> Sequence[str]:
        return ()

    def press(self, name: str) -> str:
        return ""


class ServingView(LiveView):
    """Outlasts the groups of calls that it shows, one after another on one axis."""

    def open(self, clients: Callable[[], list[str]], stop: Callable[[], object], mask: Callable[[str], str]) -> None:
        self._clients, self._stop = clients, stop
        self._count = 0
        self._is_busy = False
        self._drawn: tuple[object, list[Part]] = None, []
        self.notes: Sequence[str] = ()
        self.changes = ""
        self.timeline.mask = mask
        self.timeline.in_background = True
        self._wait_until_cleared()
        self._appear()

    def follow(self, run: Run) -> None:
        self._run = run
        self.buttons_are_dead = Latch()
        run.context.tree.hooks.append(self.on_event)
        run.context.tree.asker = self.ask

    def close(self, reason: str) -> None:
        """Leave one line in the view's place."""
        line = f"{reason} It had served {plural(self._count, 'call')}."
        data = {"text/plain": NOTE + line, "text/html": drawing.remark(line)}
        self.outputs = [{"output_type": "display_data", "data": data, "metadata": {}}]
        with self._closing():
            self._show(data, {})
            if self._pages:
                self._pages.ended(self._id, self._placement, self.outputs)

    def _act(self, message: dict[str, Any]) -> None:
        if message.get("kind") == "stop":
            self._stop()
        else:
            super()._act(message)

    def _catch_up(self) -> None:
        while self._events:
            event = self._events.popleft()
            if isinstance(event, events.TurnStarted):
                self._begin_group(event)
            elif isinstance(event, events.TurnFinished):
                self._is_busy = False
            else:
                self._count += isinstance(event, events.ToolRequested)
                self._apply(event)
        if self._is_busy:
            self.timeline.tick(time.monotonic())

    def _apply(self, event: events.Event) -> None:
        """Apply a call's event. Only the latest scratch call's plots and tables stay, as the others are in cells."""
        timeline = self.timeline
        shown = list(timeline.displays)
        timeline.apply(event)
        if isinstance(event, events.ToolFinished) and event.displays:
            is_scratch = timeline.calls[event.call_id or ""].arguments.get("scratch")
            timeline.displays = list(event.displays) if is_scratch else shown

    def _begin_group(self, event: events.TurnStarted) -> None:
        if len(self.timeline.rows) >= LIVE_ROWS // 2:
            mask, self.timeline = self.timeline.mask, Timeline()
            self.timeline.mask, self.timeline.in_background = mask, True
            self._scene = Scene(self.timeline)
        timeline, self._is_busy = self.timeline, True
        timeline.turn_id = event.turn_id
        timeline.origin = event.time - timeline.now - (_PAUSE if timeline.rows else 0)
        timeline.replies = [TimelineRow("model", 0)]  # calls belong to a reply, which is not drawn

    def _bundle(self) -> dict[str, Any]:
        return super()._bundle() | {"text/plain": f"{NOTE}Serving. {_OFF}"}

    def _parts(self) -> list[Part]:
        """Return the view. While nothing happens, it is not drawn again."""
        shown = self._clients(), self._count, self.timeline.now, self._is_busy, list(self._asking), self._is_widget
        version = *shown, self.notes, self.changes, self._scene.opened
        if version != self._drawn[0]:
            self._drawn = version, self._drawn_anew()
        return self._drawn[1]

    def _drawn_anew(self) -> list[Part]:
        questions = [self._question(*item) for item in list(self._asking.items())]
        self.timeline.changes = self.changes
        below = [Part("notes", f"<div>{''.join(map(drawing.remark, self.notes))}</div>"), *questions]
        stop = controls.turn_controls(takes_steering=False) if self._is_widget else ""
        return self._scene.parts("", stop, below, heading=self._heading(asks=bool(questions)))

    def _heading(self, *, asks: bool) -> str:
        names = self._clients()
        facts = [f"{few(names)} {'are' if names[1:] else 'is'} connected" if names else "no agent is connected"]
        facts += [plural(self._count, "call")] if self._count else []
        facts += [] if self._is_widget else [_OFF]
        mark, word, colour = ("?", drawing.WAITS_FOR_YOU, markup.AMBER) if asks else ("●", "Serving", markup.BLUE)
        state = (
            f'<b class="squilla-state" style="{markup.ink(colour)}"><span aria-hidden="true">{mark} </span>{word}</b>'
        )
        return f"<span>{state} {drawing.dim(markup.text('· ' + ' · '.join(facts)))}</span>"
