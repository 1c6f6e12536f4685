"""Tracks the files that a turn's tools write, and those that its code names and changes."""

import contextlib
import dataclasses
from collections.abc import Mapping
from pathlib import Path

from ...tools.files.workspace import fingerprint, shown
from ...tools.files.writing import MAX_EDITED
from ...types.messages import FileWrite
from ..values.pieces import Check
from .named import Use

_DATABASE_MARKS = (b"SQLite format 3", b"DUCK")  # swapping such a file under an open connection would damage it

_State = tuple[object, bytes | None]  # a file's fingerprint, and its content if that is kept


def short(path: Path) -> str:
    return shown(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


class FileChanges:
    def __init__(self) -> None:
        self.writes: dict[Path, FileWrite] = {}  # what an undo takes back
        self.by_code: set[Path] = set()  # those of them that no tool of ours wrote
        self.touched: dict[Path, FileWrite] = {}  # what the code read or appended to, and changed
        self.read: dict[Path, object] = {}  # the fingerprints of the others that it read

    def add(self, write: FileWrite) -> None:
        self.writes[write.path] = dataclasses.replace(self.writes.get(write.path, write), after=write.after)
        self.by_code.discard(write.path)
        self.read.pop(write.path, None)
        if write.path in self.touched:
            self.touched[write.path] = dataclasses.replace(self.touched[write.path], after=write.after)

    def before(self, named: Mapping[Path, Use], room: float, check: Check) -> dict[Path, _State]:
        """Return the state of each named file, with a copy while there is room."""
        states: dict[Path, _State] = {}
        for path in named:
            check()
            with contextlib.suppress(OSError):
                if not path.exists():
                    states[path] = None, None
                elif path.is_file():
                    content = path.read_bytes() if path.stat().st_size <= min(MAX_EDITED, room) else None
                    is_database = any(mark in (content or b"")[:16] for mark in _DATABASE_MARKS)
                    states[path], room = (
                        (fingerprint(path), None if is_database else content),
                        room - len(content or b""),
                    )
        return states

    def after(self, named: Mapping[Path, Use], states: Mapping[Path, _State]) -> None:
        for path, (before, content) in states.items():
            if (after := None if path.is_dir() else fingerprint(path)) == before:
                if before and named[path] == "reads" and path not in self.writes and path not in self.touched:
                    self.read[path] = before
                continue
            was_made = path in self.read and self.read[path] is None
            if named[path] != "overwrites" and not was_made:
                self.touched.setdefault(path, FileWrite(path, before, after, None))
            if path.resolve() in self.writes or (before is not None and not was_made):
                is_tools = path.resolve() in self.writes and path.resolve() not in self.by_code
                self.add(FileWrite(path.resolve(), before, after, content))
                self.by_code |= set() if is_tools else {path.resolve()}
            elif named[path] == "overwrites":
                self.read[path] = None  # the turn made it, so a replay makes it afresh
            if path in self.touched:
                self.touched[path] = dataclasses.replace(self.touched[path], after=after)

    def changed(self) -> list[FileWrite]:
        return [write for write in self.writes.copy().values() if write.before != write.after]

    def written(self) -> list[str]:
        return [short(write.path) for write in self.changed()]

    def not_covered(self) -> list[str]:
        lost = (write.path for write in self.changed() if write.before is not None and write.old_content is None)
        return [f"{short(path)} (a database, or too large to copy)" for path in lost]

    @property
    def weight(self) -> int:
        return sum(len(write.old_content or b"") for write in self.writes.values())

    def release(self) -> None:
        self.writes = {path: dataclasses.replace(write, old_content=None) for path, write in self.writes.items()}
