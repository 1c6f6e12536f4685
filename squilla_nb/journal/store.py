"""Where records are kept: a JSON Lines journal, which we append to, and saved notebooks, which we only read."""

import codecs
import contextlib
import errno
import itertools
import json
import os
import re
import threading
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, BinaryIO

from .. import _system
from ..types.errors import UsageError
from .effect import FileChange
from .record import MARKER, TURNS_NAMED, VERSION, Home, encoded, privacy_of, storable_cell_id

MAX_NOTEBOOK = 300_000_000  # bytes; a larger one is not searched
_LONGEST_IN_NOTEBOOK = 64_000_000  # bytes; a record grows when it is indented and escaped
_BLOCK = 4_000_000  # bytes of a notebook that are searched at once
_PRIVATE = 0o600
_GIT_MARKS = (b"<<<<<<<", b"=======", b">>>>>>>", b"|||||||")
_IN_METADATA = re.compile(rb'"%s"\s*:\s*(?=\{)' % MARKER.encode())


@dataclass(eq=False, slots=True)
class Entry:
    """A stored record with the fields needed to match it. The rest of `data` is not validated yet."""

    data: bytes
    id: str
    question: str
    model: str
    cell: str | None
    time: int
    after: tuple[str, ...]
    newer: bool
    retired: bool
    writes: list[tuple[str, str | None, str]]  # a file's name, and its hashes before and after
    is_map: bool
    privacy: str
    home: Home | None
    mark: Any  # the JSON of a TurnMark, in a line that holds only that
    changes: list[FileChange]  # the files that its calls were seen to change
    code: str | None  # the digest by which its cell's divider knows it
    replaces: str | None
    one_off: bool
    in_named_journal: bool = False
    notebook: Path | None = None
    position: int = 0

    @classmethod
    def of(cls, data: bytes, parsed: Any) -> "Entry":
        newer = parsed[MARKER] > VERSION
        calls, home = ([], None) if newer else (list(_calls_in(parsed)), parsed.get("home"))
        return cls(
            data,
            str(parsed.get("id") if newer else parsed["id"]),
            str(parsed.get("question")),
            str(parsed.get("model")),
            storable_cell_id(cell) if isinstance(cell := parsed.get("cell"), str) else None,
            0 if newer else int(parsed.get("time", 0)),
            tuple(map(str, () if newer else parsed.get("after", ()))),
            newer,
            not newer and parsed.get("retired") is True,
            [(str(c["file"]), c.get("before") and str(c["before"]), str(c["after"])) for c in calls if c.get("after")],
            not newer and "items" in parsed,
            "samples" if newer else privacy_of(parsed),
            Home(str(home["name"]), tuple(map(str, home["cells"]))) if home else None,
            None if newer else parsed.get("mark"),
            [FileChange(**change) for call in calls for change in call.get("effect", {}).get("files", ())],
            None if newer else (parsed.get("in_cell") or {}).get("digest"),
            None if newer else parsed.get("replaces"),
            not newer and parsed.get("one_off") is True,
        )

    def follows(self, seen: Sequence[str], unplaced: Set[str]) -> bool:
        """Whether it came after these turns. It may or may not have seen the `unplaced` ones, which `seen` lacks."""
        own = [id for id in self.after if id not in unplaced]
        return set(own) == set(seen[-len(own) :] if own and len(self.after) == TURNS_NAMED else seen)


def _calls_in(parsed: Any) -> Iterator[Any]:
    for item in parsed.get("items", ()):
        yield from _calls_in(item.get("turn") or {})
    for call in (call for round in parsed.get("rounds", ()) for call in round.get("calls", ())):
        yield call
        yield from _calls_in(call.get("child") or {})


_DAMAGE = (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError)


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return (status.st_ino, status.st_size, status.st_mtime_ns) if path.is_file() else None


@dataclass(eq=False)
class Journal:
    """A JSON Lines file of records. `own_folder` marks the default one, whose folder we make and keep out of git."""

    path: Path
    own_folder: bool = False
    entries: list[Entry] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)  # line numbers
    _stamp: tuple[int, int, int] | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)  # background turns write while a cell reads

    @classmethod
    def named(cls, path: str | os.PathLike[str]) -> "Journal":
        """Return the journal at the user's path. Refuse a file that is not one, as we might append to or delete it."""
        path = Path(path).expanduser().absolute()
        start = b""
        with contextlib.suppress(OSError), path.open("rb") if path.is_file() else contextlib.nullcontext() as file:
            start = file.read(1_000_000).strip() if file else b""
        ours = MARKER.encode() in start or f'{{"{MARKER}'.encode().startswith(start)  # empty, or cut off at once
        if path.is_dir() or path.suffix == ".ipynb" or not ours:
            raise UsageError(f"{path} is not a journal. Name a new file, such as agent.jsonl.")
        return cls(path)

    @property
    def is_diverted(self) -> bool:
        """Whether a link stands where our own files belong. A cloned folder may hold one that leads anywhere."""
        return self.own_folder and any(map(_system.is_link, (self.path.parent, self.path, self._ignore_file)))

    @property
    def _ignore_file(self) -> Path:
        return self.path.with_name(".gitignore")

    def read(self) -> list[Entry]:
        """Return the entries, reading the file again if it has changed. Damaged lines are skipped."""
        if self.is_diverted:
            return []
        with self._lock:
            if (stamp := _stamp(self.path)) != self._stamp:
                self.entries, self.skipped, self._stamp = *self._parsed(), stamp
            return self.entries

    def _parsed(self) -> tuple[list[Entry], list[int]]:
        known = {entry.data: entry for entry in self.entries}
        entries, skipped = [], []
        with contextlib.suppress(OSError), self.path.open("rb") as file:
            for number, raw in enumerate(file.read().splitlines(), 1):
                line = _stripped(raw)
                if line and not line.startswith(_GIT_MARKS):
                    try:
                        entries.append(known.get(line) or self._entry(line, json.loads(line)))
                    except _DAMAGE:
                        skipped.append(number)
        return entries, skipped

    def _entry(self, line: bytes, parsed: Any) -> Entry:
        entry = Entry.of(line, parsed)
        entry.in_named_journal = not self.own_folder
        return entry

    def append(self, *records: dict[str, Any]) -> None:
        """Append records in a single write, so that two kernels never mix their lines. Raises OSError."""
        lines = list(map(encoded, records))
        with self._opened("a+b") as file:
            size = file.seek(0, os.SEEK_END)
            was_current = _stamp(self.path) == self._stamp or not (size or self.entries)
            file.seek(max(0, size - 1))
            ends_last_line = b"" if file.read(1) in (b"", b"\n") else b"\n"
            whole = ends_last_line + b"\n".join([*lines, b""])
            if file.write(whole) != len(whole):
                file.truncate(size)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            os.fsync(file.fileno())
            if was_current:
                self.entries += map(self._entry, lines, records)
                self._stamp = _stamp(self.path)

    def remove(self, entries: Iterable[Entry]) -> None:
        """Take these entries' lines out of the file, and delete it if none is left. Raises OSError."""
        if not (unwanted := {entry.data for entry in entries}):
            return
        with self._opened("r+b") as file:
            file.seek(0)
            kept = [raw for raw in file.read().splitlines(keepends=True) if _stripped(raw) not in unwanted]
            file.seek(0)
            file.truncate(file.write(b"".join(kept)))
            if not kept:
                with contextlib.suppress(PermissionError):  # Windows deletes no open file, so it stays empty
                    self.path.unlink()

    @contextlib.contextmanager
    def _opened(self, mode: str) -> Iterator[IO[bytes]]:
        """Open the file for writing, and lock it, since network file systems don't append atomically."""
        if self.is_diverted:
            raise OSError(errno.ELOOP, "It is a link, or holds one")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if self.own_folder:
            self._keep_private()
        with self._lock, open(self.path, mode, buffering=0, opener=_open_privately) as file, _system.locked(file):
            if not self.path.exists():
                raise OSError(errno.ENOENT, "It has just been deleted")
            yield file

    def _keep_private(self) -> None:
        """Keep the journal from git and from other users. A full disk may have left an empty .gitignore."""
        if not (self._ignore_file.is_file() and self._ignore_file.read_bytes().split() == [b"*"]):
            self._ignore_file.write_text("*\n")
        with contextlib.suppress(OSError):  # it may not exist yet, and some file systems have no modes
            self.path.chmod(_PRIVATE)


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, _PRIVATE)


def _stripped(line: bytes) -> bytes:
    return line.strip().removeprefix(codecs.BOM_UTF8)


class Notebooks:
    """The records in saved notebooks. Those once seen are kept, since Run All clears outputs and may autosave that."""

    def __init__(self) -> None:
        self._stamps: dict[Path, object] = {}
        self._entries: dict[tuple[Path, str], Entry] = {}
        self._given: dict[str, Entry] = {}

    def take_in(self, records: Iterable[Any]) -> None:
        """Add the records of a notebook that is in no file here, in the order of its cells."""
        for position, parsed in enumerate(records):
            with contextlib.suppress(*_DAMAGE):
                entry = Entry.of(encoded(parsed), parsed)
                entry.position = position
                self._given[entry.id] = entry

    def read(self, folders: list[Path]) -> list[Entry]:
        for folder in folders:
            with contextlib.suppress(OSError):
                for path in sorted(folder.glob("*.ipynb")):
                    if (stamp := _stamp(path)) != self._stamps.get(path) and stamp and 0 < stamp[1] <= MAX_NOTEBOOK:
                        self._stamps[path] = stamp
                        self._entries |= {(path, entry.id): entry for entry in records_in(path)}
        saved = [entry for (path, _), entry in self._entries.copy().items() if path.parent in folders]
        return [*saved, *self._given.copy().values()]


def records_in(path: Path) -> Iterator[Entry]:
    """Yield a notebook's records. Only they are parsed, so a huge notebook is cheap and a broken one still works."""
    with contextlib.suppress(OSError, ValueError), path.open("rb") as file:
        for position, start in enumerate(_record_starts(file)):
            for length in (50_000, 1_500_000, 16_000_000, _LONGEST_IN_NOTEBOOK):
                file.seek(start)
                with contextlib.suppress(*_DAMAGE):
                    parsed = json.JSONDecoder().raw_decode(file.read(length).decode("utf-8", "ignore"))[0]
                    entry = Entry.of(encoded(parsed), parsed)
                    entry.notebook, entry.position = path, position
                    yield entry
                    break


def _record_starts(file: BinaryIO) -> list[int]:
    """Return the offset of each record. The file is read, never mapped: Jupyter's save truncates it, and a mapped file
    that shrinks kills the process.
    """
    starts: list[int] = []
    for offset in itertools.count(0, _BLOCK):
        file.seek(offset)
        if not (block := file.read(_BLOCK + 200)):  # the overlap holds a key that straddles two blocks
            break
        starts += [offset + found.end() for found in _IN_METADATA.finditer(block) if found.start() < _BLOCK]
    return starts
