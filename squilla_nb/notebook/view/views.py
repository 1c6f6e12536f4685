"""The views that need no widget: one static output at the end, and a terminal's running text."""

import contextlib
import getpass
import string
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from IPython.display import display

from ... import _private
from ...engine.run import Run
from ...runtime.scopes import Latch, Scope
from ...text import visible
from ...types import events
from ...types.messages import Display
from ...types.question import Answer, Question
from . import NOTE, carried, progress, static
from .scene import Scene
from .state import Ending, Timeline

WAIT_FOR_WIDGETS = 3.0  # seconds to wait for a front end to draw a widget
_KEY_CHARACTERS = string.ascii_letters + string.digits + "_-+/=."


STILL_RUNNING = 'Running in the background. See "%squilla status", or "%squilla wait" for it.'


@dataclass
class FrontEnd:
    """What is known of one tab or console."""

    runs_widgets: bool | None = None

    def hears_from(self, message: dict[str, Any]) -> None:
        """Learn from a live view's message, however late it comes."""
        if message.get("host") == "anywidget":
            self.runs_widgets = True


class View:
    """Shows one turn, once it has ended. This is what nbclient, papermill and nbval get."""

    def __init__(self) -> None:
        self.timeline = Timeline()
        self._scene = Scene(self.timeline)
        self.drawn = Latch()  # set when a page says that it shows the view, and so can send clicks
        self.buttons_are_dead = Latch()  # set when a cell waits for the turn and clicks can't arrive
        self.outputs: list[dict[str, Any]] = []  # all that it left, as a notebook holds it
        self._output: Any = None  # the display that its ending replaces
        self._is_late = False

    def watch(self, run: Run) -> None:
        """Show this run. A background turn that asks the model outlasts its cell, so it leaves a placeholder."""
        run.context.tree.hooks.append(self.on_event)
        self._is_late = self.timeline.in_background and not self.timeline.replayed
        if self._is_late and hasattr(_private.ipython_shell(), "kernel"):
            self._output = display({"text/plain": STILL_RUNNING}, raw=True, display_id=True)

    def after_cell(self) -> None:
        """Show a background turn that has ended. nbclient and terminals take output only while a cell runs."""
        if self._is_late and self.outputs:
            self._is_late, own = False, self.outputs[0]
            self._show(own["data"], own["metadata"]) if self._output else print(own["data"]["text/plain"])

    async def ask(self, question: Question, scope: Scope, typed: Callable[[], Awaitable[str]]) -> Answer:
        """Ask a question during the turn. `typed` reads the answer with input()."""
        return Answer(None, await typed())

    def ask_first(self, question: Question) -> Answer:
        """Ask a question before the turn starts, on the kernel thread."""
        if question.preface:
            print(visible("\n".join(NOTE + line for line in question.preface.splitlines())), flush=True)
        read = getpass.getpass if question.is_secret else input
        with contextlib.suppress(EOFError, NotImplementedError):  # a server that runs cells takes no input
            return Answer(None, read(visible(NOTE + question.typed)).strip())
        return Answer(None)

    def on_event(self, event: events.Event) -> None:
        if self.timeline.turn is None:
            self.timeline.apply(event)

    def finish(self, ending: Ending) -> None:
        self.timeline.end(ending)
        if ending.shows_results:
            self._scene.opened = {row.key for row in self.timeline.calls.values()}
        if ending.metadata:
            drawn = static.as_html(self.timeline, self._scene)
            self.timeline.carried = carried.fold(self.timeline, ending.metadata, drawn)
        own = Display(static.bundle(self.timeline, self._scene), ending.metadata)
        others = [] if self.timeline.in_background else self.timeline.displays
        self.outputs = [
            {"output_type": "display_data", "data": dict(item.data), "metadata": dict(item.metadata)}
            for item in [own, *others]
        ]
        self._show(dict(own.data), ending.metadata)
        for output in self.outputs[1:]:
            display(output["data"], metadata=output["metadata"], raw=True)

    def discard(self) -> None:
        """End the view, and leave nothing of it."""

    def _show(self, bundle: dict[str, str], metadata: dict[str, Any]) -> None:
        if self._output:
            self._output.update(bundle, metadata=metadata, raw=True)
        elif not self._is_late:
            display(bundle, metadata=metadata, raw=True)


class TerminalView(View):
    """Prints the reply as it streams, and each call as it ends."""

    def __init__(self) -> None:
        super().__init__()
        self._stream = sys.stdout
        self._mid_line = False
        self._word = ""
        self._caveat_shown = False
        self._tenths = -1

    def on_event(self, event: events.Event) -> None:
        if self.timeline.turn is not None:
            return
        super().on_event(event)
        if self._is_late:
            return
        if event.turn_id != self.timeline.turn_id:
            self._on_childs_event(event)
            return
        if self._word and not isinstance(event, events.TextDelta | events.CallDelta):
            self._write(self.timeline.mask(self._word))
            self._word = ""
        match event:
            case events.TextDelta(text):
                # A key can be masked only once it is whole, so the last word waits.
                ready = (self._word + text).rstrip(_KEY_CHARACTERS)
                self._word = (self._word + text)[len(ready) :]
                self._write(self.timeline.mask(ready))
            case events.RenewalStarted():
                self._line("[That answer is stale, and is being renewed.]")
            case events.TextWithdrawn():
                self._line("[That text was withdrawn.]")
            case events.ModelRequestStarted(_, _, str(caveat)) if not self._caveat_shown:
                self._caveat_shown = True
                self._line(caveat)
            case events.ModelResponseFinished():
                self._write("\n" if self._mid_line else "")
            case events.RetryScheduled(attempt, delay):
                self._line(f"{self.timeline.replies[-1].output} Attempt {attempt} follows in {delay:.1f} s.".strip())
            case events.Notice(text, part) if part is None or int(part * 10) != self._tenths:
                self._tenths = -1 if part is None else int(part * 10)
                self._line(text)
            case events.MapProgress(total, done) if total and 10 * done // total != self._tenths:
                self._tenths = 10 * done // total
                self._line(progress.counts(event))
            case events.ToolFinished() | events.ToolNotRun():
                self._call_line(event.call_id)

    def _on_childs_event(self, event: events.Event) -> None:
        if self.timeline.mapped is None and isinstance(event, events.ToolFinished | events.ToolNotRun):
            self._call_line(event.call_id)
        elif isinstance(event, events.TurnFinished) and (row := self.timeline.calls.get(event.parent_id or "")):
            self._line(static.call_line(row))

    def _call_line(self, call_id: str | None) -> None:
        if not (row := self.timeline.calls[call_id or ""]).child:  # else it ends with its child
            self._line(static.call_line(row))

    def finish(self, ending: Ending) -> None:
        if self._is_late:
            return super().finish(ending)
        self.timeline.notices.clear()  # they have been printed
        self.timeline.end(ending)
        lines = [*static.closing_lines(self.timeline), *static.outcome_lines(self.timeline)]
        lines += [] if self._caveat_shown else [self.timeline.caveat or ""]
        for line in filter(None, [*lines, self.timeline.listing, static.proposal_text(self.timeline)]):
            self._line(line)

    def _line(self, text: str) -> None:
        self._write(("\n" if self._mid_line else "") + text + "\n")

    def _write(self, text: str) -> None:
        if text:
            encoding = getattr(self._stream, "encoding", None) or "utf-8"
            self._stream.write(visible(text).encode(encoding, "backslashreplace").decode(encoding))
            self._stream.flush()
            self._mid_line = not text.endswith("\n")
