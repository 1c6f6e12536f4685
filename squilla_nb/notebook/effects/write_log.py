"""This machine's journal of what calls wrote. It is written as they go, so it outlasts a crash.

It lies in the user's cache, since a line in a cloned folder must not be able to tell undo what to write.
"""

import dataclasses
import json
import logging
import os
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ... import _system
from ...journal.record import digest
from .copies import private_folder, undo_folder
from .locations import IN_MEMORY

log = logging.getLogger("squilla_nb")
UNKNOWN = "unknown"  # the state in which a call left a file, if the kernel died during that call
_LONGEST = 20_000_000  # bytes; past that, the older half is dropped


@dataclass(frozen=True)
class Author:
    """One run of an agent magic."""

    run: str
    turn: str  # the id of its record, which a replay shares
    notebook: str  # the file's name, or "" where that is not known
    place: str | None
    question: str  # a digest of it, as typed
    kernel: str  # an id of the session that ran it


@dataclass(frozen=True)
class Write:
    """A file that a call changed, or, with no key, a write outside. `copy` names the saved old content."""

    author: Author
    call: str  # a digest of its tool and arguments
    key: str = ""
    before: str | None = None
    after: str | None = None
    builds_on: bool = False
    copy: str | None = None
    lost: str = ""  # why there is no copy
    by_code: bool = True  # and not by a file tool
    outside: str = ""
    worked: bool = False  # of a write outside: its call ran to its end, with no error
    id: str = dataclasses.field(default_factory=lambda: os.urandom(6).hex())  # a later line with it replaces this one

    @property
    def is_on_disk(self) -> bool:
        """Whether it changed a file, which outlasts its kernel."""
        return bool(self.key) and self.before != self.after and not self.key.startswith(IN_MEMORY)


class WriteLog:
    """The writes of the notebooks in one folder, oldest first."""

    def __init__(self, folder: Path) -> None:
        self._name = f"{digest(os.path.realpath(folder))}.jsonl"
        self.kernel = os.urandom(6).hex()
        self._lock = threading.RLock()
        self._read_up_to = 0
        self._writes: dict[str, Write] = {}
        self._undone: set[str] = set()  # the ids of writes
        self._finished: set[str] = set()  # those of runs

    def add(self, writes: Iterable[Write]) -> None:
        self._append([dataclasses.asdict(write) for write in writes])

    def mark_undone(self, writes: Iterable[Write]) -> None:
        self._append([{"undone": write.id} for write in writes])

    def mark_finished(self, run: str) -> None:
        self._append([{"finished": run}])

    def writes(self) -> list[Write]:
        with self._lock:
            self._catch_up()
            return list(self._writes.values())

    def standing(self) -> list[Write]:
        """Return the writes that have not been undone."""
        return [write for write in self.writes() if write.id not in self._undone]

    def unfinished(self) -> list[Write]:
        """Return the standing writes of the runs that never came to their answer."""
        return [write for write in self.standing() if write.author.run not in self._finished]

    def _append(self, lines: list[dict[str, object]]) -> None:
        if not lines:
            return
        data = b"".join(b"\n" + json.dumps(line).encode() for line in lines) + b"\n"
        with self._lock:
            self._catch_up()
            for line in lines:
                self._take(line)
            try:
                with open(private_folder("writes") / self._name, "a+b", buffering=0) as file, _system.locked(file):
                    if (size := file.seek(0, os.SEEK_END)) > _LONGEST:
                        file.seek(size // 2)
                        data = file.read().partition(b"\n")[2] + data
                        file.truncate(0)
                    file.write(data)
                    self._read_up_to = file.tell() if size == self._read_up_to else 0
            except OSError:
                log.warning("Writes can't be noted in %s, so undo lasts only as long as this kernel.", undo_folder())

    def _catch_up(self) -> None:
        """Read what this kernel or another has added."""
        try:
            with open(undo_folder() / "writes" / self._name, "rb") as file:
                file.seek(self._read_up_to if file.seek(0, os.SEEK_END) >= self._read_up_to else 0)
                data = file.read()
                self._read_up_to = file.tell()
        except OSError:
            return
        for text in filter(None, data.split(b"\n")):
            try:
                self._take(json.loads(text))
            except (ValueError, TypeError, KeyError):
                log.debug("A damaged line of %s was skipped.", self._name)

    def _take(self, line: dict[str, object]) -> None:
        match line:
            case {"undone": str(id)}:
                self._undone.add(id)
            case {"finished": str(run)}:
                self._finished.add(run)
            case {"author": dict(author), "id": str(id)}:
                self._writes[id] = Write(**{**line, "author": Author(**author)})  # type: ignore[arg-type]
