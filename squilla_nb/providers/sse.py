"""Parses server-sent events from bytes that may be split anywhere."""

from ..types.limits import reply_too_large

MAX_EVENT = 16_000_000  # bytes
MAX_STREAM = 100_000_000  # bytes, most of which is the events' framing


class EventParser:
    """Extracts each event's data. `event:` lines are ignored, as our protocols all give the kind inside the data."""

    def __init__(self) -> None:
        self._partial: list[bytes] = []
        self._data: list[bytes] = []
        self._size = 0
        self._total = 0
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        *lines, rest = chunk.split(b"\n")
        if lines and self._partial:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial.clear()
        if rest:
            self._partial.append(rest)
        events = []
        for line in lines:
            if line.startswith((b"data:", b"\xef\xbb\xbfdata:")):
                self._data.append(line.partition(b":")[2].strip())
            elif not line and self._data:
                events.append(b"\n".join(self._data))
                self._data.clear()
        self._size = len(rest) if events else self._size + len(chunk)
        if self._size > MAX_EVENT:
            raise reply_too_large(f"{MAX_EVENT // 10**6} MB without an event")
        self._total += len(chunk)
        if self._total > MAX_STREAM:
            raise reply_too_large(f"{MAX_STREAM // 10**6} MB")
        return events

    def finish(self) -> list[bytes]:
        """The last event, where a server leaves out the blank line after it."""
        return self.feed(b"\n\n\n")
