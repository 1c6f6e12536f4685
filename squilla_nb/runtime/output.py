"""What a running call prints and displays, kept in bounded memory."""

import io
import os
import threading
import time
from collections import deque
from collections.abc import Callable

from ..text import as_on_screen, clip, encodable, paragraphs
from ..text.outputs import readable
from ..text.screen import as_seen
from ..types.messages import Display
from .workers import WorkerPrints

KEPT_AT_EACH_END = 1_000_000  # characters
MAX_DISPLAYS = 50
_LATEST = 2_000
_DROPPED_TEXTS, _DROPPED_TEXT = 500, 20_000  # displays, and characters of each


def text_of(display: Display) -> str:
    """Return a display's content, and what its picture draws."""
    return paragraphs(readable(display.data), display.words)


class Output:
    """A call's output. Any thread may write to it. With `swallows`, prints don't also reach the real stream."""

    def __init__(self, *, swallows: bool = False) -> None:
        self.swallows = swallows
        self.workers = WorkerPrints()
        self._pid = os.getpid()
        self.written_at = time.monotonic()
        self._lock = threading.RLock()
        # The tail is the last full block and the one being filled, so each write takes constant time.
        self._head, self._full_block, self._block = "", "", io.StringIO()
        self._size = 0
        self._latest = ""
        self._displays: dict[object, Display] = {}
        self._places: dict[object, int] = {}  # how much had been written before each display
        self._dropped: deque[tuple[int, str]] = deque(maxlen=_DROPPED_TEXTS)  # each one's place and text
        self.displays_dropped = 0

    @property
    def closed(self) -> bool:
        return self.workers.closed

    def close(self) -> None:
        """Mark the call as ended, for its threads and its forked workers alike."""
        self.workers.close()

    def write(self, text: str) -> None:
        if os.getpid() != self._pid:
            self.workers.write_from_fork(text)
            return
        with self._lock:
            self.written_at = time.monotonic()
            self._size += len(text)
            self._latest = (self._latest + text[-_LATEST:])[-_LATEST:]
            if len(text) > 2 * KEPT_AT_EACH_END:
                self._head = self._head or (self._block.getvalue() + text[:KEPT_AT_EACH_END])[:KEPT_AT_EACH_END]
                self._full_block, self._block = text[-KEPT_AT_EACH_END:], io.StringIO()
            elif self._block.write(text) and self._block.tell() >= KEPT_AT_EACH_END:
                block, self._block = self._block.getvalue(), io.StringIO()
                if self._head:
                    self._full_block = block
                else:
                    self._head = block

    def replace_text(self, text: str) -> None:
        """Replace all the text so far. This is for output that is collected elsewhere, such as on a cluster."""
        with self._lock:
            if text != self.text():
                self._head, self._full_block, self._block, self._size, self._latest = "", "", io.StringIO(), 0, ""
                self.write(text)

    def latest(self) -> str:
        return encodable(as_on_screen(self._latest))

    def text(self, screen: Callable[[str], str] = as_seen) -> str:
        """Return what was printed, as `screen` leaves it."""
        return encodable(screen(self._written())) if self._size else ""

    def with_displays(self, read: Callable[[Display], str] = text_of) -> str:
        """Return what was printed, with the text of each display in its place."""
        with self._lock:
            written, size, head = self._written(), self._size, len(self._head)
            dropped = list(self._dropped)
            placed = [(self._places[key], display) for key, display in self._displays.items()]
        pieces, start = [], 0
        for place, text in [*dropped, *((place, read(display)) for place, display in placed)]:
            end = place if place <= head else max(head, len(written) - (size - place))
            pieces += [as_seen(written[start:end]), text]
            start = end
        rest = as_seen(written[start:])
        return encodable(paragraphs(*pieces, rest) if pieces else rest)

    def _written(self) -> str:
        with self._lock:
            head, tail = self._head, self._full_block + self._block.getvalue()
            lost = self._size - len(head) - len(tail)
        return head + (f"\n[… {lost:,} characters were not kept …]\n" if lost > 0 else "") + tail

    def display(self, display: Display, display_id: str | None = None) -> None:
        """Add a display, or replace the one with this id."""
        with self._lock:
            self.written_at = time.monotonic()
            self._displays[key := display_id or object()] = display
            self._places.setdefault(key, self._size)
            if len(self._displays) > MAX_DISPLAYS:
                oldest = next(iter(self._displays))
                text = clip(text_of(self._displays.pop(oldest)), _DROPPED_TEXT)
                self._dropped.append((self._places.pop(oldest), text))
                self.displays_dropped += 1

    def has_display(self, display_id: str | None) -> bool:
        return display_id in self._displays

    def clear_displays(self) -> None:
        with self._lock:
            self._displays.clear()
            self._places.clear()
            self._dropped.clear()

    def displays(self) -> tuple[Display, ...]:
        with self._lock:
            return tuple(self._displays.values())
