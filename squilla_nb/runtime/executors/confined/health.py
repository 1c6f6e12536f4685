"""What /proc tells of a process: whether it is deadlocked, and how much memory it has."""

import contextlib
import mmap
from pathlib import Path

from .system_calls import FUTEX


def is_deadlocked(pid: int) -> bool:
    """Whether every thread waits on a lock with no time limit. Nothing outside can free one, as no memory is shared."""
    with contextlib.suppress(OSError):
        calls = [path.read_text().split() for path in Path(f"/proc/{pid}/task").glob("*/syscall")]
        return bool(calls) and all(call[0] == str(FUTEX) and call[4] == "0x0" for call in calls)
    return False


def address_space() -> int:
    return int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE


def own_memory(pid: int) -> int:
    """Return the bytes that a process holds, without those of mapped files. One that has ended holds none."""
    with contextlib.suppress(OSError):
        _, resident, of_files, *_ = map(int, Path(f"/proc/{pid}/statm").read_text().split())
        return (resident - of_files) * mmap.PAGESIZE
    return 0
