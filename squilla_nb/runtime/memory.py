"""How much memory this process could still get."""

import contextlib
from pathlib import Path

_GROUPS = Path("/sys/fs/cgroup")
# Of each version of control groups: its folder, and the names of a group's limit, its use, and the cache in that.
_VERSIONS = (
    ("", "memory.max", "memory.current", "inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def free_memory() -> int:
    """Return the bytes that this process could still get, under a container's or JupyterHub's limit too."""
    import psutil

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
