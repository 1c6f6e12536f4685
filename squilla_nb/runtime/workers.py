"""What a call's worker processes print, which comes in no fixed order and so is kept apart from its own output."""

import json
import mmap
import os
import tempfile
import weakref
from typing import IO

from ..text import encodable, paragraphs
from ..text.screen import as_seen

MAX_SIZE = 2_000_000  # bytes from forked workers, and characters from others


class WorkerPrints:
    """A forked worker has only a copy of the call's output, so it writes to a file that it shares with its parent."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._is_closed: bytearray | mmap.mmap = bytearray(1)
        self._heard: list[str] = []
        self._heard_size = 0

    @property
    def closed(self) -> bool:
        return bool(self._is_closed[0])

    def close(self) -> None:
        self._is_closed[0] = 1

    def share(self) -> None:
        """Prepare for a fork. A pool may outlive the call, so its workers must see when that has ended."""
        if self._file is None:
            self._file, self._is_closed = tempfile.TemporaryFile("a+b", buffering=0), mmap.mmap(-1, 1)  # noqa: SIM115
            weakref.finalize(self, self._file.close)

    def write_from_fork(self, text: str) -> None:
        if self._file and self._size_of_file() < MAX_SIZE:
            self._file.write(json.dumps([os.getpid(), text[: MAX_SIZE // 10]]).encode() + b"\n")

    def write(self, text: str) -> None:
        """Add what a process that was not forked has written."""
        if self._heard_size < MAX_SIZE:
            self._heard.append(text)
            self._heard_size += len(text)

    def text(self) -> str:
        """Return what has been printed, with each forked worker's lines together."""
        if not self._file and not self._heard:
            return ""
        size, by_worker = self._size_of_file(), {0: list(self._heard)}
        for line in os.pread(self._file.fileno(), size, 0).split(b"\n")[:-1] if self._file else ():
            worker, text = json.loads(line)
            by_worker.setdefault(worker, []).append(text)
        note = "[The rest was not kept.]" if max(size, self._heard_size) >= MAX_SIZE else ""
        return encodable(paragraphs(*(as_seen("".join(texts)) for texts in by_worker.values()), note))

    def _size_of_file(self) -> int:
        return os.fstat(self._file.fileno()).st_size if self._file else 0
