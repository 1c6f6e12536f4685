"""The things on disk that a call may change, each with its own way to be compared, copied and restored."""

import contextlib
import errno
import hashlib
import os
import shutil
import stat
from pathlib import Path
from typing import Any, Protocol

from ... import _system
from ..values.fingerprints import file_fingerprint
from ..values.pieces import Check, never_stop
from .databases import SqliteDatabase, handles_on, in_use
from .locations import IN_MEMORY, Stamp, stamp_of

HASHED_UP_TO = 20_000_000  # bytes; the state of a larger file is its size and time
_BLOCK = 8 << 20
_LINK = "link to "
_fingerprints: dict[str, tuple[Stamp, str]] = {}  # of large files, by key


class Target(Protocol):
    key: str

    def size(self) -> int: ...

    def state(self, check: Check = never_stop) -> str | None:
        """Return what differs whenever the content does, on this machine. None stands for no file."""

    def fingerprint(self, check: Check = never_stop) -> str:
        """Return a digest of the content on which another machine agrees, or "" for no file."""

    def save(self, copy: Path, check: Check) -> None:
        """Write the content to a new file. Raises OSError."""

    def restore(self, copy: Path) -> None:
        """Put saved content back. Raises OSError."""

    def remove(self) -> None:
        """Delete it. Raises OSError."""


def target_of(key: str, shell: Any) -> Target:
    if key.startswith(IN_MEMORY):
        return SqliteDatabase(key, shell)
    size = (stamp_of(key) or (0,))[0]
    if not size or size % 512 or not os.path.isfile(key):  # a database is made of whole pages
        return PlainFile(key)
    start, is_open = _start_of(key)
    if start.startswith(b"SQLite format 3"):
        return SqliteDatabase(key, shell)
    return OpenDatabase(key) if is_open and start[8:12] == b"DUCK" else PlainFile(key)


def _start_of(key: str) -> tuple[bytes, bool]:
    """Return a file's first bytes, and whether this process has it open. If so, they are read through that handle."""
    held = handles_on(key)
    with contextlib.suppress(OSError):
        if held and hasattr(os, "pread"):
            return os.pread(held[0], 16, 0), True
    try:
        with open(key, "rb") as file:
            return file.read(16), bool(held)
    except OSError:
        return b"", bool(held)


class PlainFile:
    def __init__(self, key: str) -> None:
        self.key = key

    def size(self) -> int:
        return (stamp_of(self.key) or (0,))[0]

    def state(self, check: Check = never_stop) -> str | None:
        try:
            status = os.lstat(self.key)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            return f"unread {os.urandom(4).hex()}"
        with contextlib.suppress(OSError):
            if stat.S_ISLNK(status.st_mode):
                return _LINK + os.readlink(self.key)
            if stat.S_ISREG(status.st_mode) and status.st_size <= HASHED_UP_TO:
                return hashlib.sha256(Path(self.key).read_bytes()).hexdigest()
        return state_of_stamp((status.st_size, status.st_mtime_ns, 0))

    def fingerprint(self, check: Check = never_stop) -> str:
        stamp = stamp_of(self.key)
        if stamp is None or stamp[0] <= HASHED_UP_TO:
            return file_fingerprint(Path(self.key), check)
        if _fingerprints.get(self.key, (None, ""))[0] != stamp:
            _fingerprints[self.key] = stamp, file_fingerprint(Path(self.key), check)
        return _fingerprints[self.key][1]

    def save(self, copy: Path, check: Check) -> None:
        if os.path.islink(self.key):
            os.symlink(os.readlink(self.key), copy)
            return
        if not os.path.isfile(self.key):
            raise OSError(errno.EINVAL, "it is no ordinary file")
        with open(self.key, "rb", buffering=0) as source, open(copy, "xb", buffering=0) as target:
            while _system.copy_some(source, target, _BLOCK):
                check()
        shutil.copystat(self.key, copy)

    def restore(self, copy: Path) -> None:
        path = Path(self.key)
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, "The file is read-only")
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary = path.with_name(f".squilla-{os.urandom(6).hex()}.tmp")
        try:
            shutil.copy2(copy, temporary, follow_symlinks=False)
            _system.replace(temporary, path)
        finally:
            temporary.unlink(missing_ok=True)

    def remove(self) -> None:
        os.unlink(self.key)


class OpenDatabase:
    """A DuckDB file that this process has open. Reading it would drop its lock, and replacing it would damage it."""

    def __init__(self, key: str) -> None:
        self.key = key

    def size(self) -> int:
        return 0

    def state(self, check: Check = never_stop) -> str | None:
        return f"open {stamp_of(self.key)} {stamp_of(f'{self.key}.wal')}"

    def fingerprint(self, check: Check = never_stop) -> str:
        return ""

    def save(self, copy: Path, check: Check) -> None:
        raise in_use()

    def restore(self, copy: Path) -> None:
        raise in_use()

    def remove(self) -> None:
        raise in_use()


def state_of_stamp(stamp: Stamp) -> str:
    return f"({stamp[0]}, {stamp[1]})"
