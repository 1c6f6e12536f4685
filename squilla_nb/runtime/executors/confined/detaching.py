"""Cuts a fresh fork off from the descriptors and the memory that it shares with its parent."""

import contextlib
import ctypes
import fcntl
import mmap
import os
import re
import stat
from collections.abc import Callable, Set
from dataclasses import dataclass

_FIXED, _NO_RESERVE = 0x10, 0x4000
_SHARED = re.compile(r"^\S++ ...s .*", re.MULTILINE)
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]

FileId = tuple[int, int]  # its device and inode


@dataclass(frozen=True)
class _SharedMemory:
    address: int
    size: int
    offset: int
    file: FileId
    path: str
    protection: int

    @classmethod
    def of(cls, line: str) -> "_SharedMemory":
        """Read a line of /proc/self/maps."""
        span, mode, offset, device, inode, *path = line.rstrip("\n").split(maxsplit=5)
        start, end = (int(part, 16) for part in span.split("-"))
        file = os.makedev(*(int(part, 16) for part in device.split(":"))), int(inode)
        flags = (mmap.PROT_READ, mmap.PROT_WRITE, mmap.PROT_EXEC)
        protection = sum(flag for flag, letter in zip(flags, mode, strict=False) if letter != "-")
        return cls(start, end - start, int(offset, 16), file, "".join(path), protection)


def detach(keep: Set[int], is_secret_file: Callable[[str], bool]) -> None:
    """Make each open file read-only, each other descriptor dead, and all memory private. Raises OSError.

    No descriptor is closed: its number would be used again, and the object that holds it would then reach that file.
    """
    dead = os.open(os.devnull, os.O_PATH)
    files: dict[int, FileId] = {}
    for number in {int(name) for name in os.listdir("/proc/self/fd")} - {dead, *keep}:
        if not os.path.lexists(f"/proc/self/fd/{number}"):  # the listing's own
            continue
        if file := _reopened(number):
            files[number] = file
        else:
            os.dup2(dead, number)
    by_file = {file: number for number, file in files.items()}
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        shared = [_SharedMemory.of(line) for line in _SHARED.findall(maps.read())]
    for memory in shared:
        _make_private(memory, by_file.get(memory.file))
    for number in files:
        path = os.readlink(f"/proc/self/fd/{number}")
        if path.startswith("/memfd:") or is_secret_file(path):  # Landlock lets a memfd be opened again for writing
            os.dup2(dead, number)


def _reopened(number: int) -> FileId | None:
    """Replace a file's descriptor with a read-only one that has a position of its own. Return None if it can't be."""
    with contextlib.suppress(OSError):
        status = os.fstat(number)
        is_read = fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY
        if stat.S_ISREG(status.st_mode) and is_read:
            position = os.lseek(number, 0, os.SEEK_CUR)
            own = os.open(f"/proc/self/fd/{number}", os.O_RDONLY)
            os.lseek(own, position, os.SEEK_SET)
            os.dup2(own, number)
            os.close(own)
            return status.st_dev, status.st_ino
    return None


def _make_private(memory: _SharedMemory, number: int | None) -> None:
    """Map the same content privately at the same address: from its file if we can open that, and else as a copy."""
    with contextlib.ExitStack() as stack:
        if number is None and _is_at_its_path(memory):
            number = stack.enter_context(open(memory.path, "rb")).fileno()
        if number is not None:
            _map_over(memory, memory.protection, 0, number, memory.offset)
            return
    is_plain = memory.protection & mmap.PROT_READ and (memory.path.endswith("(deleted)") or "shmem" in memory.path)
    content = ctypes.string_at(memory.address, memory.size) if is_plain else b""  # reading a device may act on it
    _map_over(memory, memory.protection | mmap.PROT_WRITE, mmap.MAP_ANONYMOUS, -1, 0)
    ctypes.memmove(memory.address, content, len(content))


def _is_at_its_path(memory: _SharedMemory) -> bool:
    return os.path.isfile(memory.path) and os.access(memory.path, os.R_OK)


def _map_over(memory: _SharedMemory, protection: int, flags: int, number: int, offset: int) -> None:
    flags |= mmap.MAP_PRIVATE | _FIXED | _NO_RESERVE
    if _libc.mmap(memory.address, memory.size, protection, flags, number, offset) != memory.address:
        raise OSError(ctypes.get_errno(), "Shared memory could not be made private")
