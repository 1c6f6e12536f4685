"""Stands in for Python's functions that open files, start programs and send requests, for the length of one call.

An audit hook would see more, but can't be removed, and slows all the code that the kernel runs afterwards.
"""

import builtins
import contextlib
import functools
import io
import os
import sqlite3
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, Protocol

from ... import _system
from ..flow.commands import facts_of_command
from ..flow.paths import PathUse
from ..values.stand_in import StandIn
from .locations import files_under

_READING_METHODS = ("GET", "HEAD", "OPTIONS")
_OURS = (__name__, StandIn.__module__)
_PASSES_ON = ("subprocess", "os", "asyncio", "contextlib", "IPython", "ipykernel", "pexpect", "ptyprocess", *_OURS)


class FileListener(Protocol):
    """Hears of each thing just before the code does it."""

    def reads(self, path: str) -> None: ...
    def writes(self, path: str, *, builds_on: bool = False, follows_link: bool = True) -> None: ...
    def connects(self, path: str) -> None: ...
    def names(self, paths: frozenset[PathUse]) -> None: ...
    def reaches_outside(self, what: str) -> None: ...


class Interception:
    """Tells a listener what the code in a block does, on its own thread and on those that it starts."""

    def __init__(self, listener: FileListener, shell: Any) -> None:
        self._listener, self._shell = listener, shell
        self._is_on = False
        self._others: set[threading.Thread] = set()
        self._lock = threading.RLock()
        self._is_listening = False  # to one thing; what the listener itself does is not the code's

    @contextlib.contextmanager
    def on(self) -> Iterator[None]:
        self._others = set(threading.enumerate()) - {threading.current_thread()}
        namespace, replaced = self._shell.user_ns, []
        try:
            for owner, name, hear in self._watched():
                stand_in = StandIn(vars(owner)[name], functools.partial(self._tell, hear))
                replaced.append((owner, name, stand_in))
                setattr(owner, name, stand_in)
            by_id = {id(stand_in.original): stand_in for _, _, stand_in in replaced}
            if own_open := self._shell.user_ns_hidden.get("open"):  # IPython's
                by_id.setdefault(id(own_open), StandIn(own_open, functools.partial(self._tell, self._open)))
            namespace.update({name: by_id[id(value)] for name, value in namespace.items() if id(value) in by_id})
            self._is_on = True
            yield
        finally:
            self._is_on = False
            for owner, name, stand_in in replaced:
                if vars(owner)[name] is stand_in:  # else the code has put its own there
                    setattr(owner, name, stand_in.original)
            namespace.update({name: value.original for name, value in namespace.items() if type(value) is StandIn})

    def _watched(self) -> Iterator[tuple[Any, str, Callable[..., None]]]:
        import http.client

        yield from ((owner, "open", self._open) for owner in (builtins, io))
        yield os, "open", self._open_descriptor
        yield from ((os, name, self._remove) for name in ("remove", "unlink"))
        yield from ((os, name, self._rename) for name in ("rename", "replace"))
        yield os, "truncate", lambda path, *_, **__: self._open(path, "r+")
        yield from ((owner, "connect", self._connect) for owner in (sqlite3, sqlite3.dbapi2))
        yield os, "system", self._start
        yield subprocess.Popen, "__init__", lambda _, args, *__, **___: self._start(args)
        yield http.client.HTTPConnection, "putrequest", lambda to, method, *_, **__: self._send(method, to.host)
        if httpx := sys.modules.get("httpx"):
            for client in (httpx.Client, httpx.AsyncClient):
                yield client, "send", lambda _, request, **__: self._send(request.method, request.url.host)

    def _tell(self, hear: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        thread = threading.current_thread()
        if not self._is_on or thread in self._others or thread.name.startswith("squilla"):
            return
        with self._lock:
            if self._is_listening or any(_module_of(frame).startswith("importlib._") for frame in _callers()):
                return
            self._is_listening = True
            try:
                with contextlib.suppress(TypeError, ValueError):  # the original will refuse such arguments
                    hear(*args, **kwargs)
            finally:
                self._is_listening = False

    def _open(self, file: Any, mode: str = "r", *_: Any, **__: Any) -> None:
        if isinstance(file, int):
            return
        if "w" not in mode and "x" not in mode and ("r" in mode or "+" in mode):
            self._listener.reads(os.fsdecode(file))
        if set(mode) & set("wxa+"):
            self._listener.writes(os.fsdecode(file), builds_on="w" not in mode and "x" not in mode)

    def _open_descriptor(self, path: Any, flags: int, *_: Any, dir_fd: int | None = None, **__: Any) -> None:
        if flags & (os.O_WRONLY | os.O_RDWR) and not os.path.isdir(path := _located(path, dir_fd)):
            self._listener.writes(path, builds_on=bool(flags & (os.O_APPEND | os.O_RDWR)) and not flags & os.O_TRUNC)

    def _remove(self, path: Any, *, dir_fd: int | None = None) -> None:
        self._listener.writes(_located(path, dir_fd), follows_link=False)

    def _rename(self, src: Any, dst: Any, *, src_dir_fd: int | None = None, dst_dir_fd: int | None = None) -> None:
        source, target = _located(src, src_dir_fd), _located(dst, dst_dir_fd)
        for file in files_under(source):
            self._listener.writes(file, follows_link=False)
            self._listener.writes(target + file.removeprefix(source), follows_link=False)

    def _connect(self, database: Any, *_: Any, **__: Any) -> None:
        path = os.fsdecode(database).removeprefix("file:").partition("?")[0]
        if path not in ("", ":memory:"):
            self._listener.connects(path)

    def _start(self, command: Any) -> None:
        """Hear of a program that the user's code starts itself. One that a library starts is its own business."""
        caller = next(frame for frame in _callers() if not _passes_on(frame))
        if caller.f_globals is not self._shell.user_global_ns:
            return
        is_line = isinstance(command, str | bytes | os.PathLike)
        words = [os.fsdecode(command)] if is_line else [subprocess.list2cmdline([word]) for word in command]
        facts = facts_of_command(" ".join(words) if words[1:2] != ["-c"] or "sh" not in words[0] else command[-1])
        self._listener.names(facts.paths)
        for program in facts.unknown_programs:
            self._listener.reaches_outside(f"the program {program}")

    def _send(self, method: str, host: str) -> None:
        if method.upper() not in _READING_METHODS:
            self._listener.reaches_outside(f"a {method.upper()} to {host}")


def _callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _passes_on(frame: FrameType) -> bool:
    return frame.f_back is not None and any(f"{_module_of(frame)}.".startswith(f"{name}.") for name in _PASSES_ON)


def _located(path: Any, dir_fd: int | None) -> str:
    return os.fsdecode(path) if dir_fd is None else os.path.join(_system.folder_of(dir_fd), os.fsdecode(path))
