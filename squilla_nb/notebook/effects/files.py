"""Watches the files and databases that one call reads and writes, and saves each before it is changed."""

import dataclasses
import functools
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ..flow.facts import CodeFacts
from ..flow.paths import WRITING, PathUse
from ..values.pieces import Check
from .copies import Copies, NoRoom
from .databases import COMPARED_BY_ROWS, SqliteDatabase
from .locations import IN_MEMORY, FolderListing, for_user, is_users_file, key_of, named_files, stamp_of
from .targets import Target, state_of_stamp, target_of
from .write_log import UNKNOWN, Author, Write, WriteLog

_JUST_IN_CASE = 256_000_000  # bytes that one call copies of the files that it may or may not change


class Aborted(BaseException):
    """Ends the agent's code before it touches a file. It is no Exception, so that the code can't swallow it."""

    def __init__(self, key: str, why: str) -> None:
        super().__init__(f"Stopped before it touched {for_user(key)}: {why}")
        self.key = key


@dataclass
class TurnFiles:
    """What the calls of one turn share."""

    author: Author
    log: WriteLog
    copies: Copies
    shell: Any
    allowed: set[str] | None = None  # in a replay, the only existing files that it may change
    needs_no_copy: set[str] = field(default_factory=set)  # the user has agreed to do without
    read: dict[str, str] = field(default_factory=dict)  # the fingerprints of those that it read before it wrote them
    written: set[str] = field(default_factory=set)


@dataclass
class _WatchedFile:
    write: Write  # with its state and copy from before the call
    target: Target
    is_certain: bool  # that the call writes it


class FileWatch:
    """One call's watch. `check` raises once the call is stopped."""

    def __init__(self, turn: TurnFiles, call: str, facts: CodeFacts, check: Check, *, by_code: bool) -> None:
        self._turn, self._check = turn, check
        self._writes_sql, self._replaces_tables = facts.writes_sql, facts.replaces_tables
        self._new_write = functools.partial(Write, turn.author, call, after=UNKNOWN, by_code=by_code)
        self._watched: dict[str, _WatchedFile] = {}
        self._named: set[str] = set()  # each is taken to be read, unless the call writes it
        self._stamps: dict[str, object] = {}  # as each was when it was first watched
        self._listing: FolderListing | None = None
        self._spare_room = _JUST_IN_CASE
        self._ended: dict[str, Write] = {}
        self.read: dict[str, None] = {}  # keys, in order
        self.outside: dict[str, Write] = {}
        self.aborted: Aborted | None = None

    def without_room(self, paths: Iterable[PathUse]) -> list[str]:
        """Return the files that these uses would change and that can't all be copied, or none if they can."""
        keys = {key for path in paths if path.use in WRITING for key in named_files(path)}
        keys = set(filter(os.path.lexists, keys - self._turn.needs_no_copy))
        size = sum(target_of(key, self._turn.shell).size() for key in keys)
        return sorted(keys) if keys and not self._turn.copies.has_room(size) else []

    def compare_folder(self) -> None:
        """Have the working folder compared at the end, for what C libraries and other programs do."""
        self._listing = FolderListing(key_of(os.getcwd()))

    def names(self, paths: Iterable[PathUse]) -> None:
        """Watch the files that code or a command names, as we may not see it open them."""
        for path in sorted(paths, key=lambda path: path.use != "reads"):
            for key in named_files(path):
                self._check()
                if path.use == "reads":
                    self._note_read(key)
                elif path.use in ("names", "may change"):
                    self._named.add(key)
                if path.use not in ("names", "reads"):
                    self._watch(key, builds_on=path.use == "appends", is_certain=path.use in WRITING)

    def reads(self, path: str) -> None:
        if is_users_file(key := key_of(path), is_read=True):
            self._note_read(key)

    def writes(self, path: str, *, builds_on: bool = False, follows_link: bool = True) -> None:
        key = key_of(path, follows_link=follows_link)
        if is_users_file(key) and (os.path.islink(key) or not os.path.isdir(key)):
            self._watch(key, builds_on=builds_on, is_certain=True)

    def connects(self, path: str) -> None:
        if is_users_file(key := key_of(path)):
            self.uses_database(key)

    def uses_database(self, key: str) -> None:
        is_afresh = self._replaces_tables or (key in self._watched and self._watched[key].is_certain)
        if not is_afresh:
            self.read.setdefault(key)
        self._watch(key, builds_on=not is_afresh, is_certain=self._writes_sql)

    def reaches_outside(self, what: str) -> None:
        if what not in self.outside:
            self.outside[what] = self._new_write(outside=what, after=None)
            self._turn.log.add([self.outside[what]])

    def note_that_it_worked(self) -> None:
        """Log that the call's writes outside have finished. Until then, they have only been started."""
        self._turn.log.add([dataclasses.replace(write, worked=True) for write in self.outside.values()])

    def _note_read(self, key: str) -> None:
        watched = self._watched.get(key)
        is_own = watched is not None and watched.is_certain and stamp_of(key) != self._stamps.get(key)
        if os.path.isfile(key) and not key.endswith(".ipynb") and not is_own:
            self.read.setdefault(key)
            if watched:
                self._measure(key, watched.target)

    def _measure(self, key: str, target: Target) -> None:
        """Take the fingerprint of a file that was read, unless the turn has written or measured it before."""
        turn = self._turn
        is_new = key not in turn.read and key not in turn.written and not key.startswith(IN_MEMORY)
        if is_new and (found := target.fingerprint(self._check)):
            turn.read[key] = found

    def _watch(self, key: str, *, builds_on: bool, is_certain: bool) -> None:
        watched = self._watched.get(key)
        if watched is None:
            target = target_of(key, self._turn.shell)
            if key in self.read:
                self._measure(key, target)
            write = self._new_write(key=key, before=target.state(self._check))
            watched = _WatchedFile(write, target, is_certain=False)
            self._stamps[key] = stamp_of(key)
        elif watched.is_certain or not is_certain:
            return
        if is_certain:
            self._refuse_unforeseen(watched.write)
        write = self._with_copy(watched, is_certain)
        watched.write = dataclasses.replace(write, builds_on=write.builds_on or builds_on)
        watched.is_certain = is_certain
        self._watched[key] = watched
        if is_certain and write.before is not None:
            self._turn.log.add([watched.write])

    def _refuse_unforeseen(self, write: Write) -> None:
        turn = self._turn
        is_a_file = write.before is not None and not write.key.startswith(IN_MEMORY)
        if is_a_file and turn.allowed is not None and write.key not in turn.allowed | turn.written:
            self._abort(write.key, "this call did not touch it when it was approved. Run the cell again, to be asked.")

    def _with_copy(self, watched: _WatchedFile, is_certain: bool) -> Write:
        write, target = watched.write, watched.target
        if write.before is None or write.copy:
            return write
        if not is_certain:
            limit = COMPARED_BY_ROWS if isinstance(target, SqliteDatabase) else self._spare_room
            if target.size() > limit:
                return dataclasses.replace(write, lost="it was not seen to be written in time")
            self._spare_room -= target.size()
        try:
            return dataclasses.replace(write, copy=self._turn.copies.save(target, self._check), lost="")
        except OSError as error:
            if isinstance(error, NoRoom) and is_certain and write.key not in self._turn.needs_no_copy:
                self._abort(write.key, "there is no room to save a copy of it. Make the call again, to ask the user.")
            return dataclasses.replace(write, lost=error.strerror or "it could not be copied")

    def _abort(self, key: str, why: str) -> None:
        self.aborted = Aborted(key, why)
        raise self.aborted

    def made(self, path: str) -> None:
        """Take note of a file that one of our tools has written. One that was not foreseen is new."""
        if (key := key_of(path)) not in self._watched:
            self._watched[key] = _WatchedFile(
                self._new_write(key=key), target_of(key, self._turn.shell), is_certain=True
            )

    def end_databases(self, check: Check) -> None:
        """Compare the databases, on the thread to which their connections belong."""
        for key, watched in self._watched.items():
            if isinstance(watched.target, SqliteDatabase):
                self._end(key, watched, check)

    def end(self, check: Check) -> list[Write]:
        """Return the call's writes, those that left a file as it was included, and note them in the log."""
        for key, stamp in self._listing.changes().items() if self._listing else ():
            if key not in self._watched:
                write = self._new_write(key=key)
                if stamp:
                    write = dataclasses.replace(write, before=state_of_stamp(stamp), lost="it was written unseen")
                self._watched[key] = _WatchedFile(write, target_of(key, self._turn.shell), is_certain=True)
        for key, watched in self._watched.items():
            self._end(key, watched, check)
        writes = [write for key, write in self._ended.items() if self._watched[key].is_certain or _differs(write)]
        writes = [write for write in writes if write.before is not None or write.after is not None]
        self._turn.log.add(writes)
        self._turn.written.update(write.key for write in writes)
        self.read |= dict.fromkeys(sorted(filter(os.path.isfile, self._named - self._turn.written)))
        return writes

    def measure_reads(self) -> None:
        """Take the fingerprints of the files that the call read and left alone."""
        for key in self.read.keys() - self._turn.read.keys() - self._turn.written:
            self._check()
            self._measure(key, target_of(key, self._turn.shell))

    def _end(self, key: str, watched: _WatchedFile, check: Check) -> None:
        if key in self._ended:
            return
        write = watched.write
        builds_on = write.builds_on or key in self.read or key in self._turn.read
        write = dataclasses.replace(write, after=target_of(key, self._turn.shell).state(check), builds_on=builds_on)
        if write.copy and not _differs(write):
            self._turn.copies.discard(write.copy)
            write = dataclasses.replace(write, copy=None)
        self._ended[key] = write


def _differs(write: Write) -> bool:
    return write.before != write.after
