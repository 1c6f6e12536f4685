"""The live view. A thread of its own draws it, so that drawing never holds up the turn or the kernel."""

import contextlib
import contextvars
import itertools
import json
import os
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from IPython.display import display

from ...engine.run import Run
from ...runtime.executors.kernel import LOOK_FOR_SIGNALS
from ...runtime.scopes import Latch, Scope, first
from ...text import encodable, one_line
from ...types import events
from ...types.question import Answer, Question
from . import controls, drawing, views
from .channel import Channel
from .input_watch import input_watched
from .pages import Pages, ViewPlace
from .parts import Part, Patcher, joined
from .state import Ending
from .transcript import LIVE, Transcript
from .views import STILL_RUNNING, FrontEnd, View

_PAUSE, _PAUSE_WITHOUT_WIDGET = 0.1, 0.5  # seconds between two updates, at least
_BYTES_A_SECOND = 200_000  # more than this makes a page stutter
_VSCODE_CLEARS_FOR = 0.5  # seconds at a cell's start, in which VS Code forgets a new display's id
_TYPE_IN_CELL = "Type your answer in the box at the end of the cell."
_TYPE_IN_WAITING_CELL = "Type your answer under the cell that waits."
_TYPE_IN_VSCODE = "Type your answer in the box at the top of the window. Escape there sends an empty answer."
_WAIT_TO_ANSWER = 'Run "%squilla wait" to answer.'


@dataclass
class _Asking:
    question: Question
    is_typed: bool
    answered: Latch = field(default_factory=Latch)
    answer: Answer | None = None


class LiveView(View):
    """Shows a running turn: as a widget, or where the page has none, as an output that updates in place."""

    def __init__(
        self,
        front_end: FrontEnd,
        pages: Pages | None,
        placement: ViewPlace,
        transcript: Transcript,
        *,
        takes_clicks: bool,
    ) -> None:
        """`takes_clicks` is whether questions get buttons while this cell runs. Nothing is shown yet."""
        super().__init__()
        self._front_end, self._pages, self._placement, self._takes_clicks = front_end, pages, placement, takes_clicks
        self._transcript = transcript
        self._page_mends = pages is not None and not transcript.request.is_from_vscode  # it brings back a lost view
        self._watching = contextlib.ExitStack()
        self._id = f"squilla-{os.urandom(6).hex()}"
        self._run: Run | None = None
        self._events: deque[events.Event] = deque()
        self._asking: dict[int, _Asking] = {}
        self._numbers, self._patcher = itertools.count(), Patcher()
        self._channel: Channel | None = None
        self._is_widget = self._was_removed = self._wants_all = self._is_over = False
        self._shown_at, self._send_all_after, self._html = 0.0, 0.25, ""
        self._drawing, self._wake = threading.RLock(), threading.Event()
        self._painter = threading.Thread(
            target=contextvars.copy_context().run, args=[self._keep_painting], name="squilla-view", daemon=True
        )

    def watch(self, run: Run) -> None:
        """Show this run. A replay is shown live only if it outlasts one frame."""
        self._run = run
        run.context.tree.hooks.append(self.on_event)
        if not self.timeline.in_background:
            self._watching.enter_context(input_watched(self._code_asks))
        else:
            self._wait_until_cleared()
        self._start() if self.timeline.replayed else self._appear()

    def _wait_until_cleared(self) -> None:
        """In VS Code, wait before a view that outlasts its cell. Its ending will be an update, which needs its id."""
        if self._transcript.request.is_from_vscode:
            time.sleep(_VSCODE_CLEARS_FOR)

    def on_event(self, event: events.Event) -> None:
        self._events.append(event)

    # Questions

    async def ask(self, question: Question, scope: Scope, typed: Callable[[], Awaitable[str]]) -> Answer:
        self._appear()
        if self._takes_clicks and not self.timeline.in_background:
            await first(self.drawn, scope, timeout=self._time_to_wait_for_the_page())
            scope.check()
        # A background turn needs no proof that its buttons work, as a cell that waits for it can still use input().
        if self.timeline.in_background or self._has_buttons:
            with self._asked(question, is_typed=False) as asking:
                await first(asking.answered, self.buttons_are_dead, scope)
                scope.check()
            if asking.answer:
                return asking.answer
        with self._asked(question, is_typed=True):
            return await super().ask(question, scope, typed)

    def ask_first(self, question: Question) -> Answer:
        self._appear()
        while self._takes_clicks and not self.drawn.is_set and self._time_to_wait_for_the_page():
            time.sleep(0.01)
        if question.is_secret or not (self._has_buttons and self._channel and self._channel.hears_while_busy):
            with self._asked(question, is_typed=True):
                return super().ask_first(question)
        with self._asked(question, is_typed=False) as asking:
            asking.answered.subscribe((answered := threading.Event()).set)
            while not answered.wait(LOOK_FOR_SIGNALS):
                pass
        if asking.answer is None:
            raise KeyboardInterrupt
        return asking.answer

    def _code_asks(self, question: Question) -> contextlib.AbstractContextManager[object]:
        """Show that a tool reads a line, unless that line answers a question of ours."""
        if any(asking.is_typed for asking in list(self._asking.values())):
            return contextlib.nullcontext()
        masked = self.timeline.mask
        return self._asked(replace(question, title=masked(question.title), typed=masked(question.typed)), is_typed=True)

    def _time_to_wait_for_the_page(self) -> float:
        is_unknown = self._front_end.runs_widgets is None
        return max(0, self._shown_at + views.WAIT_FOR_WIDGETS - time.monotonic()) if is_unknown else 0

    @property
    def _has_buttons(self) -> bool:
        return self._takes_clicks and bool(self.drawn.is_set or self._front_end.runs_widgets)

    @contextlib.contextmanager
    def _asked(self, question: Question, *, is_typed: bool) -> Iterator[_Asking]:
        """Show a question for the length of the block. Its number is new, so no earlier click can answer it."""
        number = next(self._numbers)
        self._asking[number] = asking = _Asking(question, is_typed)
        self._wake.set()
        try:
            yield asking
        finally:
            del self._asking[number]
            self._wake.set()

    # Messages from the page

    def _act(self, message: dict[str, Any]) -> None:
        run = self._run
        match message:
            case {"kind": "hello"}:
                self._front_end.hears_from(message)
                self._wants_all = True
                self.drawn.set()
            case {"kind": "removed"}:
                self._was_removed = not self._page_mends
            case {"kind": "opened", "row": str(key), "open": bool(is_open)}:
                self._scene.opened = self._scene.opened | {key} if is_open else self._scene.opened - {key}
            case {"kind": "answer", "question": int(number), "choice": str(choice), "text": str(text)}:
                self._answer(self._asking.get(number), Answer(choice, encodable(text).strip()))
            case {"kind": "stop"} if run:
                run.interrupt()
            case {"kind": "stop"}:
                for asking in list(self._asking.values()):
                    asking.answered.set()
            case {"kind": "steer", "text": str(text)} if run and run.takes_steering and text.strip():
                run.context.history.steering.append(encodable(text))
            case {"kind": "cancel", "row": str(key)} if run:
                for row in list(self.timeline.rows):
                    if row.key == key and row.call_id:
                        run.cancel_call(row.call_id)
        self._wake.set()

    @staticmethod
    def _answer(asking: _Asking | None, answer: Answer) -> None:
        is_open = asking and not asking.is_typed and not asking.answered.is_set
        if asking and is_open and any(choice.key == answer.choice for choice in asking.question.choices):
            asking.answer = answer
            asking.answered.set()

    # Drawing

    def _start(self) -> None:
        if self._painter.ident is None:
            self._painter.start()

    def _appear(self) -> None:
        with self._drawing:
            if self._channel is None:
                self._channel = channel = Channel(self._act, self._front_end.hears_from)
                runs_widgets, can_find_out = self._front_end.runs_widgets, channel.hears_while_busy
                self._is_widget = can_find_out or self._page_mends if runs_widgets is None else runs_widgets
                self._display()
                self._shown_at = time.monotonic()
                if self._pages:
                    self._pages.running(self._id, self._placement, channel.id)
                self._wake.set()
            self._start()

    def _bundle(self) -> dict[str, Any]:
        assert self._channel is not None
        words = {"text/plain": STILL_RUNNING if self.timeline.in_background else "Running…"}
        self._html = "" if self._is_widget else joined(self._parts())
        return words | (self._channel.bundle if self._is_widget else {"text/html": self._html})

    def _display(self) -> None:
        self._output = display(self._bundle(), metadata={LIVE: self._id}, raw=True, display_id=self._id)

    def _parts(self) -> list[Part]:
        run, questions = self._run, [self._question(*item) for item in list(self._asking.items())]
        if run is None:
            return questions
        self.timeline.unsent = list(run.context.history.steering)
        state = "Stopping" if run.scope.is_set else drawing.WAITS_FOR_YOU if questions else ""
        hears = self._channel is not None and (self._channel.hears_while_busy or self.timeline.in_background)
        buttons = controls.turn_controls(takes_steering=run.takes_steering) if self._is_widget and hears else ""
        return self._scene.parts(state, buttons, questions)

    def _question(self, number: int, asking: _Asking) -> Part:
        if asking.is_typed:
            return controls.question_to_type(number, asking.question, self._where_to_type(), with_box=self._is_widget)
        if self._is_widget:
            return controls.question_with_buttons(number, asking.question, with_stop=self._run is None)
        return controls.question_without_buttons(number, asking.question, _WAIT_TO_ANSWER)

    def _where_to_type(self) -> str:
        if self._transcript.request.is_from_vscode:
            return _TYPE_IN_VSCODE
        return _TYPE_IN_WAITING_CELL if self.timeline.in_background else _TYPE_IN_CELL

    def _catch_up(self) -> None:
        while self._events:
            super().on_event(self._events.popleft())
        if self._run:
            self.timeline.tick(time.monotonic())

    def _keep_painting(self) -> None:
        pause = _PAUSE
        while True:
            self._wake.wait(pause)
            self._wake.clear()
            if self._is_over:
                return
            began = time.monotonic()
            with self._drawing:
                self._catch_up()
                size = self._paint() if self.timeline.turn is None else 0
            least = _PAUSE if self._is_widget else _PAUSE_WITHOUT_WIDGET
            pause = min(1, max(least, size / _BYTES_A_SECOND, 3 * (time.monotonic() - began)))

    def _paint(self) -> int:
        """Bring the page up to date, and return about how many bytes that took."""
        self._appear()
        assert self._channel is not None
        if self._pages:
            self._pages.remind()
        was_widget, can_find_out = self._is_widget, self._channel.hears_while_busy or self.timeline.in_background
        if can_find_out and self._front_end.runs_widgets is None and not self._time_to_wait_for_the_page():
            self._front_end.runs_widgets = False
        self._is_widget = self.drawn.is_set or (was_widget and self._front_end.runs_widgets is not False)
        if self._was_removed:
            self._was_removed = False
            self._display()
        if self._is_widget != was_widget or not self._is_widget:
            before, bundle = self._html, self._bundle()
            if self._is_widget != was_widget or before != self._html:
                self._output.update(bundle, metadata={LIVE: self._id}, raw=True)
        return self._send_patch(self._channel) if self._is_widget else len(self._html)

    def _send_patch(self, channel: Channel) -> int:
        whole, self._wants_all = self._wants_all, False
        # A page misses what is sent while it loads the widget, and an older kernel can't hear it ask for all.
        if not self.drawn.is_set and time.monotonic() - self._shown_at > self._send_all_after:
            whole, self._send_all_after = True, 2 * self._send_all_after
        if (patch := self._patcher.patch(self._parts(), whole=whole)) is None:
            return 0
        if self._asking:  # a question that floats over the page says which cell it is from
            patch["cell"] = one_line(self.timeline.mask(self._placement.run.source[:2_000]), 60)
        channel.send({**patch, "view": self._id})
        return len(json.dumps(patch))

    # The end

    def finish(self, ending: Ending) -> None:
        with self._closing():
            self._catch_up()
            super().finish(ending)
            if self._pages:
                self._pages.ended(self._id, self._placement, self.outputs)

    def discard(self) -> None:
        with self._closing():
            if self._output is not None:
                self._show({}, {})
            if self._pages:
                self._pages.forget(self._id)

    @contextlib.contextmanager
    def _closing(self) -> Iterator[None]:
        self._is_over = True
        self._watching.close()
        self._wake.set()
        if self._painter.ident is not None:
            self._painter.join()
        try:
            yield
        finally:
            if self._channel is not None:
                self._channel.close()
            self._channel = self._output = None

    def _show(self, bundle: dict[str, str], metadata: dict[str, Any]) -> None:
        if self._output is None or self._page_mends:
            super()._show(bundle, metadata)
        else:
            self._transcript.replace(self._id, bundle, metadata)
