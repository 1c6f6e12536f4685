"""Everything that differs on Windows: signals, process groups, locks and owners. Its side has never run on Windows."""

import _thread
import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

# Without them, a child's own children can't be ended with it, so we start none.
HAS_PROCESS_GROUPS = hasattr(os, "killpg")
NO_PROCESS_GROUPS = "Child processes need Linux or macOS. On Windows, run the kernel in WSL."
# It wakes a thread and means nothing to a running process. On Windows, an interrupt wakes a sleep from any thread.
HARMLESS_SIGNAL = signal.SIGCONT if hasattr(signal, "pthread_kill") else None
_BEYOND_ANY_JOURNAL = 2**31 - 2


def interrupt_main_thread() -> None:
    """A real signal wakes any wait. Python's stand-in for one wakes only time.sleep(), and only on Windows."""
    if hasattr(signal, "pthread_kill"):
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    else:
        _thread.interrupt_main()


def after_fork(action: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)


def keep_owner(path: Path, status: os.stat_result) -> None:
    """As far as this user may."""
    if hasattr(os, "chown"):
        with contextlib.suppress(OSError):
            os.chown(path, status.st_uid, status.st_gid)


@contextlib.contextmanager
def locked(file: IO[bytes]) -> Iterator[None]:
    """Keep other writers out, where the file system can. It lasts until the file is closed, at the latest."""
    if sys.platform == "win32":
        import msvcrt

        def lock(how: int) -> None:  # a lock there also bars readers, so it is on a byte that none reads
            with contextlib.suppress(OSError):
                file.seek(_BEYOND_ANY_JOURNAL)
                msvcrt.locking(file.fileno(), how, 1)

        lock(msvcrt.LK_LOCK)
        try:
            yield
        finally:
            lock(msvcrt.LK_UNLCK)
    else:
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
