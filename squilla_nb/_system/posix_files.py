"""Files and paths on Linux and macOS."""

import contextlib
import errno
import fcntl
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

assert sys.platform != "win32"


def keep_owner(path: Path, status: os.stat_result) -> None:
    """Give the file the owner and group in `status`, ignoring errors such as a lack of permission."""
    with contextlib.suppress(OSError):
        os.chown(path, status.st_uid, status.st_gid)


@contextlib.contextmanager
def locked(file: IO[bytes]) -> Iterator[None]:
    """Lock the file against other writers, if the file system can. The lock may last until the file is closed."""
    with contextlib.suppress(OSError):
        fcntl.flock(file, fcntl.LOCK_EX)
    yield


def replace(source: Path, target: Path) -> None:
    """Rename a file over another."""
    source.replace(target)


def check_path(path: str) -> None:
    """Raise OSError for a path that can't name an ordinary file."""
    if "\0" in path:
        raise OSError(errno.EINVAL, "A path can't hold a null character")


def real_path(path: str, root: Path) -> Path:
    """Return where a path leads from this folder, with links followed.

    Unless a file has that very name, a backslash is a separator, as in a turn that was recorded on Windows.
    """
    if "\\" in path and not os.path.lexists(root / path):
        path = path.replace("\\", "/")
    return Path(os.path.realpath(root / path))


def is_link(path: Path) -> bool:
    return os.path.islink(path)


def as_on_posix(text: str) -> str:
    """Return an output with its paths spelt as on Linux, so that records made on either system agree."""
    return text


def copy_some(source: IO[bytes], target: IO[bytes], most: int) -> int:
    """Copy a further part of one unbuffered file to another. Return its size, which is 0 at the end."""
    if sys.platform == "linux":
        return os.sendfile(target.fileno(), source.fileno(), None, most)
    return target.write(source.read(most))


def folder_of(descriptor: int) -> str:
    """Return the path of an open folder."""
    if sys.platform == "darwin":
        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")
