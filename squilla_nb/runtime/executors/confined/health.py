"""What /proc tells of a process: whether it is deadlocked, and how much memory it has and could get."""

import contextlib
import mmap
from pathlib import Path

import psutil

from .system_calls import FUTEX

_GROUPS = Path("/sys/fs/cgroup")
# Of each version of control groups: its folder, and the names of a group's limit, its use, and the cache in that.
_VERSIONS = (
    ("", "memory.max", "memory.current", "inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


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


def free_memory() -> int:
    """Return the bytes that this process could still get, under a container's or JupyterHub's limit too."""
    free = [psutil.virtual_memory().available]
    for version, limit, usage, cache in _VERSIONS:
        for group in {_GROUPS / version, _GROUPS / version / _own_group(version)}:
            with contextlib.suppress(OSError, ValueError, KeyError):  # "max" is no limit
                room = int((group / limit).read_text()) - int((group / usage).read_text())
                counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
                free.append(room + int(counts[cache]))
    return max(0, min(free))


def _own_group(version: str) -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers == version:
                return path.lstrip("/")
    return ""
