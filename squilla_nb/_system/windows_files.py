"""Files and paths on Windows. `posix_files.py` says what each name is for."""

import contextlib
import errno
import msvcrt
import os
import re
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO

assert sys.platform == "win32"

_LOCK_OFFSET = 2**31 - 2
_REPLACE_PATIENCE = 0.5  # seconds
_DEVICE = re.compile(r"(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[1-9¹²³]) *(\..*)?", re.IGNORECASE)
_LEADS_TO_A_FILE = r"(?=[\w .\\/()-]{0,200}?\.[A-Za-z])"


def keep_owner(path: Path, status: os.stat_result) -> None:
    """Do nothing, as a new file takes its folder's permissions."""


@contextlib.contextmanager
def locked(file: IO[bytes]) -> Iterator[None]:
    """Lock a byte that nobody reads, because a Windows lock also blocks readers."""

    def lock(how: int) -> None:
        file.seek(_LOCK_OFFSET)
        msvcrt.locking(file.fileno(), how, 1)

    while True:  # LK_LOCK would wait a second between tries, and give up after ten
        try:
            lock(msvcrt.LK_NBLCK)
        except PermissionError:
            time.sleep(0.005)
            continue
        except OSError:  # the file system has no locks
            pass
        break
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            lock(msvcrt.LK_UNLCK)


def replace(source: Path, target: Path) -> None:
    """Rename a file over another, which Windows refuses while any program has that open.

    A virus scanner or an indexer soon lets go. A program that keeps it open for reading may still let us write into it.
    """
    give_up = time.monotonic() + _REPLACE_PATIENCE
    while time.monotonic() < give_up:
        with contextlib.suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(0.02)
    try:
        with source.open("rb") as new, target.open("r+b") as old:
            shutil.copyfileobj(new, old)
            old.truncate()
    except (PermissionError, FileNotFoundError):
        raise PermissionError(errno.EACCES, "Another program has the file open. Close it there") from None
    source.unlink()


def check_path(path: str) -> None:
    """Refuse the spellings that name a device or a hidden stream, or that hide which file is meant."""
    spelled = PureWindowsPath(_without_long_prefix(path))
    names = [name for name in spelled.parts[bool(spelled.anchor) :] if name != ".."]
    if spelled.drive.startswith(("\\\\.", "\\\\?")) or any(map(_DEVICE.fullmatch, names)):
        raise OSError(errno.EINVAL, "Windows keeps that name for a device")
    if any(re.search(r'[\0-\x1f<>:"|?*]|[. ]$', name) for name in names):
        raise OSError(errno.EINVAL, "A name on Windows can't hold < > : \" | ? * or end in a dot or a space")


def real_path(path: str, root: Path) -> Path:
    """Leave a path on another share as it is spelt, as Windows signs in to any server whose files are looked at."""
    whole = Path(os.path.abspath(root / _without_long_prefix(path)))
    if whole.drive.startswith("\\\\") and whole.drive.lower() != root.drive.lower():
        return whole
    return Path(os.path.realpath(whole))


def _without_long_prefix(path: str) -> str:
    return re.sub(r"^\\\\\?\\(?=[A-Za-z]:\\)", "", path)


def is_link(path: Path) -> bool:
    """Count junctions too, which os.walk() would enter."""
    try:
        return os.lstat(path).st_reparse_tag in (stat.IO_REPARSE_TAG_SYMLINK, stat.IO_REPARSE_TAG_MOUNT_POINT)
    except OSError:
        return False


def as_on_posix(text: str) -> str:
    """Write the working folder as ".", and turn the backslashes of paths below it and of paths to files.

    It goes by the text alone, so the same output always compares the same.
    """
    if len(folder := os.getcwd()) > 3:
        in_any_spelling = r"(?:\\{1,2}|/)".join(map(re.escape, folder.split("\\")))
        below = re.compile(rf"{in_any_spelling}([\w.\\/-]*)", re.IGNORECASE)
        text = below.sub(lambda found: "." + re.sub(r"\\+", "/", found[1]), text)
    text = re.sub(r"\bWindowsPath\(", "PosixPath(", text)
    return "\n".join(map(_with_slashes, text.split("\n"))) if "\\" in text else text


def _with_slashes(line: str) -> str:
    separator = "\\\\" if "'" in line or '"' in line else "\\"  # in a repr, a single one starts an escape
    return re.sub(rf"(?<=[\w.)]){re.escape(separator)}{_LEADS_TO_A_FILE}", "/", line)


def copy_some(source: IO[bytes], target: IO[bytes], most: int) -> int:
    return target.write(source.read(most))


def folder_of(descriptor: int) -> str:
    raise ValueError("Windows has no descriptors of folders")
