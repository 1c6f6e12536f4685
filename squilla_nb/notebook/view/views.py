"""The views that need no widget: one static output at the end, and a terminal's running text."""

import string
import sys
from typing import Any

from IPython.display import display

from ...core import events
from ...core.text import visible
from . import static
from .state import Ending, Timeline

_IN_KEYS = string.ascii_letters + string.digits + "_-+/=."


class View:
    """Shows one turn, once it has ended. This is what nbclient, papermill and nbval get."""

    def __init__(self) -> None:
        self.timeline = Timeline()

    def on_event(self, event: events.Event) -> None:
        if self.timeline.turn is None:
            self.timeline.apply(event)

    def finish(self, ending: Ending) -> None:
        self.timeline.end(ending)
        self._show(static.bundle(self.timeline), ending.metadata)
        for item in self.timeline.displays:
            display(dict(item.data), metadata=dict(item.metadata), raw=True)

    def _show(self, bundle: dict[str, str], metadata: dict[str, Any]) -> None:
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
        if self._word and not isinstance(event, events.TextDelta):
            self._write(self.timeline.mask(self._word))
            self._word = ""
        match event:
            case events.TextDelta(text):
                # A key can be masked only once it is whole, so the last word waits.
                ready = (self._word + text).rstrip(_IN_KEYS)
                self._word = (self._word + text)[len(ready) :]
                self._write(self.timeline.mask(ready))
            case events.TextWithdrawn():
                self._line("[That text was withdrawn.]")
            case events.ModelRequestStarted(_, _, str(caveat)) if not self._caveat_shown:
                self._caveat_shown = True
                self._line(caveat)
            case events.ModelResponseFinished():
                self._write("\n" if self._mid_line else "")
            case events.RetryScheduled(attempt, delay):
                self._line(f"{self.timeline.replies[-1].output} Attempt {attempt} follows in {delay:.1f} s.".strip())
            case events.Notice(text, progress) if progress is None or int(progress * 10) != self._tenths:
                self._tenths = -1 if progress is None else int(progress * 10)
                self._line(text)
            case events.ToolFinished() | events.ToolNotRun() if event.call_id:
                self._line(static.call_line(self.timeline.calls[event.call_id]))

    def finish(self, ending: Ending) -> None:
        self.timeline.notices.clear()  # they have been printed
        self.timeline.end(ending)
        lines = [*static.closing_lines(self.timeline), *static.outcome_lines(self.timeline)]
        for line in filter(None, [*lines, static.proposal_text(self.timeline)]):
            self._line(line)

    def _line(self, text: str) -> None:
        self._write(("\n" if self._mid_line else "") + text + "\n")

    def _write(self, text: str) -> None:
        if text:
            encoding = getattr(self._stream, "encoding", None) or "utf-8"
            self._stream.write(visible(text).encode(encoding, "backslashreplace").decode(encoding))
            self._stream.flush()
            self._mid_line = not text.endswith("\n")
