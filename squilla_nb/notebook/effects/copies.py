"""Keeps the old content of files in the user's private cache. When that is full, the oldest copies go first."""

import contextlib
import errno
import os
import shutil
import time
from pathlib import Path

from ...providers.local import hub
from ..values.pieces import Check
from .targets import Target

_LEFT_FREE = 50_000_000  # bytes of the disk


def undo_folder() -> Path:
    return hub.cache_folder() / "undo"


def private_folder(name: str) -> Path:
    """Return a folder in ours, which only this user can enter. Raises OSError."""
    undo_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = undo_folder() / name
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def path_of(copy: str) -> Path:
    return undo_folder() / "copies" / copy


class NoRoom(OSError):
    """A copy would not fit within the limit, or on the disk."""

    def __init__(self) -> None:
        super().__init__(errno.ENOSPC, "there was no room for a copy")


class Copies:
    """Makes one turn's copies. None of them is dropped to make room for another."""

    def __init__(self, limit_mb: float) -> None:
        self._limit = limit_mb * 10**6
        self._own: dict[str, int] = {}  # sizes, by name
        self._own_size = 0
        self._others: list[tuple[str, int]] | None = None  # newest first; listed when the first copy is made
        self._others_size = 0

    def has_room(self, size: int) -> bool:
        try:
            free = shutil.disk_usage(private_folder("copies")).free
        except OSError:
            return False
        self._list_others()
        return self._own_size + size <= self._limit and size + _LEFT_FREE <= free + self._others_size

    def save(self, target: Target, check: Check) -> str:
        """Copy a file or a database, and return the copy's name. Raises OSError, such as NoRoom."""
        size = target.size()
        if not self.has_room(size):
            raise NoRoom
        self._make_room(size)
        name = f"{time.time_ns()}-{os.urandom(3).hex()}"
        try:
            target.save(path_of(name), check)
        except BaseException as error:
            path_of(name).unlink(missing_ok=True)
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EFBIG):
                raise NoRoom from None
            raise
        self._own[name] = size
        self._own_size += size
        return name

    def discard(self, name: str) -> None:
        self._own_size -= self._own.pop(name, 0)
        with contextlib.suppress(OSError):
            path_of(name).unlink()

    def _list_others(self) -> None:
        if self._others is not None:
            return
        self._others = []
        for name in sorted(os.listdir(private_folder("copies")), reverse=True):
            with contextlib.suppress(OSError):  # another kernel may just have dropped it
                self._others.append((name, path_of(name).lstat().st_size))
        self._others_size = sum(size for _, size in self._others)

    def _make_room(self, size: int) -> None:
        def is_full() -> bool:
            is_over = self._own_size + self._others_size + size > self._limit
            return is_over or shutil.disk_usage(undo_folder()).free < size + _LEFT_FREE

        while self._others and is_full():
            name, freed = self._others.pop()
            self._others_size -= freed
            path_of(name).unlink(missing_ok=True)
