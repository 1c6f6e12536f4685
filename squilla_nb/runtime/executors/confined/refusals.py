"""Says, from inside a confined copy, what its work was refused. This only explains: the system does the refusing.

Work that swallows a refusal would go on to a false result, so the copy ends at the first one that matters.
"""

import ctypes
import errno
import os
import re
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ....text import one_line
from ...results import summary
from .channel import PipeToKernel
from .terms import Confinement

_CHANGES = {f"os.{name}" for name in "remove rename mkdir rmdir chmod chown utime truncate setxattr".split()}  # noqa: SIM905
_CHANGES.add("shutil.rmtree")
_LINKS = {"os.link", "os.symlink"}
_PROGRAMS = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork", "os.forkpty", "pty.spawn"}
_NETWORK = {"socket.getaddrinfo", "socket.gethostbyname", "socket.connect", "socket.sendto"}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_PASSES_ON = ("subprocess", "os", "pty", "asyncio", "multiprocessing", "concurrent", "IPython", "ipykernel", "pexpect")
# How libraries in C word a refusal.
_IN_A_MESSAGE = {
    "write": r"readonly database|disk I/O error|database is locked|could not write",
    "network": r"name resolution|resolve host|could not (establish )?connect|create socket|non-socket",
    "other": r"permission denied|not permitted|bad file descriptor|unable to open database|pty devices",
}
_libc = ctypes.CDLL(None, use_errno=True)


class RefusalWatch:
    """An audit hook. It can't be removed, which is no matter in a copy."""

    def __init__(self, channel: PipeToKernel, terms: Confinement, own_folder: str) -> None:
        self._channel, self._terms = channel, terms
        self._own_folder = os.path.join(own_folder, "")
        self._working_folder = os.path.join(os.getcwd(), "")

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            self._opens(arguments[0], arguments[2])
        elif event in ("os.listdir", "os.scandir"):  # glob and os.walk would take a refusal for an empty folder
            self._opens(arguments[0], os.O_RDONLY)
        elif event in _CHANGES and not (event == "os.mkdir" and os.path.isdir(arguments[0])):
            self._changes(arguments[0])
        elif event in _LINKS:
            self._changes(arguments[1])
        elif event in _PROGRAMS and _is_the_users_own_call():
            self._refuse("program", "starts a program")
        elif event in _NETWORK or (event == "socket.__new__" and arguments[1] in (2, 10)):  # IPv4 and IPv6
            self._refuse("network", "uses the network")
        elif event in ("os.kill", "os.killpg"):
            self._refuse("other", "sends a signal")

    def _opens(self, file: Any, flags: int) -> None:
        if flags & _WRITING:
            self._changes(file)
        elif (path := self._users_path(file)) and _is_denied(path):
            self._refuse("read", f"reads {self._name_of(path)}", path)

    def _changes(self, file: Any) -> None:
        if path := self._users_path(file):
            self._refuse("write", f"changes {self._name_of(path)}", path)

    def _users_path(self, file: Any) -> str | None:
        if not isinstance(file, str | bytes | os.PathLike) or _works_by_descriptor():
            return None
        path = os.path.realpath(os.fsdecode(file))
        is_own = os.path.join(path, "").startswith((self._own_folder, "/dev/"))
        return path if not is_own and self._terms.is_users_file(path) else None

    def _name_of(self, path: str) -> str:
        return one_line(path.removeprefix(self._working_folder), 200)

    def _refuse(self, kind: str, text: str, path: str = "") -> None:
        # A module may try anything as it loads, and a traceback looks for its lines everywhere.
        if not any(_module_of(frame).startswith(("importlib._", "linecache")) for frame in _callers()):
            self._channel.end("refused", kind, text, path)


def refusal_in(error: BaseException) -> tuple[str, str] | None:
    """Return the kind and text of the refusal that caused an error, if one seems to have."""
    cause: BaseException | None = error
    for _ in range(10):
        if cause is None:
            break
        is_the_systems = isinstance(cause, OSError) or type(cause).__module__ != "builtins"
        for kind, pattern in _IN_A_MESSAGE.items() if is_the_systems else ():
            if re.search(pattern, summary(cause), re.IGNORECASE):
                return kind, f"was refused something ({one_line(summary(cause), 200)})"
        cause = cause.__cause__ or cause.__context__
    return None


def _is_denied(path: str) -> bool:
    if not (os.path.isfile(path) or os.path.isdir(path)):
        return False
    number = _libc.open(os.fsencode(path), os.O_RDONLY)  # unlike os.open, this raises no audit event
    if number >= 0:
        os.close(number)
    return number < 0 and ctypes.get_errno() == errno.EACCES


def _callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if _module_of(frame) != __name__:
            yield frame
        frame = frame.f_back


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _works_by_descriptor() -> bool:
    """Whether rmtree is at work. Its events name each file without its folder."""
    return any(frame.f_code.co_name.startswith("_rmtree_safe_fd") for frame in _callers())


def _is_the_users_own_call() -> bool:
    """Whether the user's code starts this program. A library that starts one, to list fonts say, can do without it."""
    modules = (_module_of(frame).partition(".")[0] for frame in _callers())
    return next((name for name in modules if name not in (*_PASSES_ON, "ptyprocess", "squilla_nb")), "") == "__main__"
