"""The private files by which a serving kernel, or a VS Code window, says where it listens and with which token."""

import contextlib
import json
import logging
import os
import platform
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

VARIABLE = "SQUILLA_RUNTIME_DIR"
log = logging.getLogger("squilla_nb")


def folder() -> Path:
    """Return the folder of these files. It follows no XDG variable, as agents start their servers without those."""
    return Path(os.environ.get(VARIABLE) or Path.home() / ".cache" / "squilla_nb" / "run")


def announce(kind: str, fields: Mapping[str, Any]) -> Path:
    """Write this process's file, which only this user can read, and return its path. Raises OSError."""
    folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder() / f"{kind}-{os.urandom(8).hex()}.json"
    draft = path.with_suffix(".new")
    with open(draft, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        json.dump({**fields, "pid": os.getpid(), "host": platform.node()}, file)
    return draft.replace(path)


def announced(kind: str) -> Iterator[dict[str, Any]]:
    """Yield what this user's processes have announced. The file of one that has ended on this machine is deleted."""
    import psutil

    for path in sorted(folder().glob(f"{kind}-*.json")):
        try:
            if not _is_private(path):
                continue
            fields = json.loads(path.read_bytes())
            is_from_here = fields["host"].lower() == platform.node().lower()  # a home folder may be shared
            has_ended = is_from_here and not psutil.pid_exists(fields["pid"])
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            log.debug("%s can't be read: %s", path, error)
            continue
        if not has_ended:
            yield fields
        else:
            with contextlib.suppress(OSError):
                path.unlink()


def _is_private(path: Path) -> bool:
    """Whether nobody else can have read or written the file. Windows leaves that to the home folder's rules."""
    status = path.lstat()
    return not hasattr(os, "getuid") or (status.st_uid == os.getuid() and not status.st_mode & 0o077)
