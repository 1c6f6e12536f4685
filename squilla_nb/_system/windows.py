"""Signals, process trees and the shell on Windows. `posix.py` says what each name is for."""

import _thread
import asyncio
import codecs
import contextlib
import ctypes
import errno
import msvcrt
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from ctypes import wintypes
from typing import IO, Any

assert sys.platform == "win32"

LOOPS_HANDLE_SIGNALS = False
SHELL = "one-line Windows cmd.exe"
SHELL_LANGUAGE = "batch"
SHELL_ENV = {"PYTHONIOENCODING": "utf-8"}  # or Python fails on a character that the code page lacks
_MAX_COMMAND = 8_000  # characters; cmd.exe refuses a line that is a little longer
_CMD_OPTIONS = ["/d", "/s", "/c"]  # no start-up script, and only the outer quotes are removed

_CREATE_SUSPENDED = 0x4
_KILL_ON_JOB_CLOSE = 0x2000
_PROCESS_ID_LIST, _EXTENDED_LIMITS = 3, 9
_SET_QUOTA_AND_TERMINATE = 0x101
_QUERY_AND_WAIT = 0x101000
_EVENT_MODIFY_STATE = 0x2
_FOREVER, _TIMED_OUT = 0xFFFFFFFF, 0x102

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_POINTER, _NUMBER = ctypes.c_void_p, wintypes.DWORD


def _function(name: str, returns: Any, *takes: Any) -> Any:
    function = getattr(_kernel32, name)
    function.restype, function.argtypes = returns, takes
    return function


_create_job = _function("CreateJobObjectW", _POINTER, _POINTER, _POINTER)
_set_job = _function("SetInformationJobObject", wintypes.BOOL, _POINTER, _NUMBER, _POINTER, _NUMBER)
_query_job = _function("QueryInformationJobObject", wintypes.BOOL, _POINTER, _NUMBER, _POINTER, _NUMBER, _POINTER)
_assign_to_job = _function("AssignProcessToJobObject", wintypes.BOOL, _POINTER, _POINTER)
_terminate_job = _function("TerminateJobObject", wintypes.BOOL, _POINTER, _NUMBER)
_open_process = _function("OpenProcess", _POINTER, _NUMBER, wintypes.BOOL, _NUMBER)
_program_of = _function("QueryFullProcessImageNameW", wintypes.BOOL, _POINTER, _NUMBER, _POINTER, _POINTER)
_create_event = _function("CreateEventW", _POINTER, _POINTER, wintypes.BOOL, wintypes.BOOL, wintypes.LPCWSTR)
_open_event = _function("OpenEventW", _POINTER, _NUMBER, wintypes.BOOL, wintypes.LPCWSTR)
_set_event = _function("SetEvent", wintypes.BOOL, _POINTER)
_wait_for = _function("WaitForSingleObject", _NUMBER, _POINTER, _NUMBER)
_close_handle = _function("CloseHandle", wintypes.BOOL, _POINTER)
_peek = _function("PeekNamedPipe", wintypes.BOOL, _POINTER, _POINTER, _NUMBER, _POINTER, _POINTER, _POINTER)


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of which we set only the flags."""

    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", _NUMBER),
        ("working_set", ctypes.c_size_t * 2),
        ("processes", _NUMBER),
        ("affinity", ctypes.c_size_t),
        ("priorities", _NUMBER * 2),
        ("counters", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


class _JobMembers(ctypes.Structure):
    """JOBOBJECT_BASIC_PROCESS_ID_LIST."""

    _fields_ = (("assigned", _NUMBER), ("listed", _NUMBER), ("ids", ctypes.c_size_t * 4096))


def _checked(result: Any) -> Any:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


def interrupt_main_thread() -> None:
    _thread.interrupt_main()
    wake_main_thread(lambda: None)


def allow_waking(on_wake: Callable[..., object]) -> None:
    """Do nothing, as no signal is needed."""


def wake_main_thread(on_wake: Callable[..., object]) -> None:
    """Set the event that time.sleep() and multiprocessing watch. Ctrl-C sets it, but Jupyter's interrupt doesn't.

    No other wait can be cut short. The function that gives the event is private to CPython, which may drop it.
    """
    with contextlib.suppress(AttributeError):
        _set_event(ctypes.PYFUNCTYPE(_POINTER)(("_PyOS_SigintEvent", ctypes.pythonapi))())
    on_wake()


def new_background_loop() -> asyncio.AbstractEventLoop:
    """Return the kind of loop that can start processes and hold over 512 sockets, which an older kernel's can't.

    Made on the main thread, it would take the wakeup socket from that thread's loop.
    """
    with ThreadPoolExecutor(1) as elsewhere:
        return elsewhere.submit(asyncio.ProactorEventLoop).result()


def after_fork(action: Callable[[], object]) -> None:
    """Do nothing, as Windows has no fork."""


class ProcessTree:
    """A command and all that it starts, in a job object. Windows kills them when our handle to it closes."""

    def __init__(
        self,
        argv: Sequence[str],
        *,
        stdin: int | IO[bytes],
        errors_apart: bool,
        cwd: str | None,
        env: Mapping[str, str] | None,
    ) -> None:
        import psutil

        command = _command_line(argv, cwd, os.environ if env is None else env)
        self._lock = threading.Lock()  # a closed handle's number may be given out again
        self._job = _checked(_create_job(None, None))
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            limits = _JobLimits(flags=_KILL_ON_JOB_CLOSE)
            _checked(_set_job(self._job, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits)))
            self.process = subprocess.Popen(
                command,
                bufsize=0,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if errors_apart else subprocess.STDOUT,
                cwd=cwd,
                env=env,
                # Suspended, so that it starts nothing before it is in the job.
                creationflags=_CREATE_SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW,
            )
            on_failure.callback(self.process.kill)
            handle = _checked(_open_process(_SET_QUOTA_AND_TERMINATE, False, self.process.pid))
            try:
                _checked(_assign_to_job(self._job, handle))
            finally:
                _close_handle(handle)
            psutil.Process(self.process.pid).resume()
            on_failure.pop_all()

    def terminate(self) -> None:
        """Tell the processes that called on_terminate(). No others can be asked, so without one they are killed."""
        events = [_open_event(_EVENT_MODIFY_STATE, False, _event_name(pid)) for pid in self._members()]
        for event in filter(None, events):
            _set_event(event)
            _close_handle(event)
        if not any(events):
            self.kill()

    def kill(self) -> None:
        with self._lock:
            if self._job:
                _terminate_job(self._job, 1)

    def survivors(self) -> list[int]:
        return [pid for pid in self._members() if pid != self.process.pid and _is_a_command(pid)]

    def close(self) -> None:
        with self._lock:
            _close_handle(self._job)
            self._job = None

    def _members(self) -> list[int]:
        members = _JobMembers()
        with self._lock:
            if self._job:
                _query_job(self._job, _PROCESS_ID_LIST, ctypes.byref(members), ctypes.sizeof(members), None)
        return list(members.ids[: members.listed])


def _is_a_command(pid: int) -> bool:
    """Whether the process runs, and is not the hidden console, which Windows ends a moment after its last user."""
    if not (handle := _open_process(_QUERY_AND_WAIT, False, pid)):
        return False
    name = ctypes.create_unicode_buffer(1024)
    _program_of(handle, 0, name, ctypes.byref(_NUMBER(len(name))))
    is_running = _wait_for(handle, 0) == _TIMED_OUT
    _close_handle(handle)
    return is_running and os.path.basename(name.value).lower() != "conhost.exe"


def _command_line(argv: Sequence[str], cwd: str | None, env: Mapping[str, str]) -> str:
    """Find the program, which may be a .cmd file such as npx, and quote the arguments as it will read them."""
    name, *arguments = argv
    folders = next((value for key, value in env.items() if key.upper() == "PATH"), None)
    folder, name = os.path.split(name)
    if folder:
        folders = os.path.join(cwd or "", folder)
    # Not shutil.which(), which looks in the working folder first, and may find npm's extensionless script for bash.
    endings = ["", ".exe"] if name.lower().endswith((".exe", ".com", ".cmd", ".bat")) else [".exe", ".cmd", ".bat"]
    places = filter(None, (os.environ.get("PATH", "") if folders is None else folders).split(os.pathsep))
    candidates = (os.path.join(place.strip('"'), name + ending) for place in places for ending in endings)
    if (program := next(map(os.path.abspath, filter(os.path.isfile, candidates)), None)) is None:
        raise FileNotFoundError(errno.ENOENT, "No such file or directory", argv[0])
    if program.lower().endswith((".cmd", ".bat")):
        return _in_cmd(" ".join(map(_quoted_for_cmd, [program, *arguments])))
    if arguments[:-1] == _CMD_OPTIONS:
        return _in_cmd(arguments[-1])
    return subprocess.list2cmdline([program, *arguments])


def _cmd() -> str:
    return os.path.join(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32", "cmd.exe")


def _in_cmd(line: str) -> str:
    return f'"{_cmd()}" {" ".join(_CMD_OPTIONS)} "{line}"'


def _quoted_for_cmd(argument: str) -> str:
    """Quote an argument of a .cmd file, in which cmd.exe would otherwise take & or | as the start of a command."""
    if re.search(r'["\r\n]|%[^\W\d][^%]*%', argument):
        raise OSError(errno.EINVAL, "A .cmd file can't be given a quote, a line end or %NAME%. Name the .exe instead")
    if re.fullmatch(r"[\w@:./\\+-]+", argument):
        return argument
    return '"' + re.sub(r"(\\+)$", r"\1\1", argument) + '"'


def _event_name(pid: int) -> str:
    return f"squilla-terminate-{pid}"


def on_terminate(action: Callable[[], object]) -> None:
    event = _checked(_create_event(None, True, False, _event_name(os.getpid())))

    def wait() -> None:
        _wait_for(event, _FOREVER)
        action()

    threading.Thread(target=wait, daemon=True).start()


def readable(pipes: Collection[int], timeout: float) -> list[int]:
    """Look at each pipe, as Windows can't wait on them. A failure to look means that the other end is closed."""

    def is_ready(pipe: int) -> bool:
        waiting = _NUMBER()
        return not _peek(msvcrt.get_osfhandle(pipe), None, 0, None, ctypes.byref(waiting), None) or waiting.value > 0

    if not (ready := list(filter(is_ready, pipes))):
        time.sleep(timeout / 5)
    return ready


def _in_console_code_page(error: UnicodeError) -> tuple[str, int]:
    """Decode from the fault to the end of its line, as a character may take two bytes."""
    assert isinstance(error, UnicodeDecodeError)
    end = error.object.find(b"\n", error.start)
    end = len(error.object) if end < 0 else end
    return error.object[error.start : end].decode("oem", "replace"), end


codecs.register_error("squilla-console", _in_console_code_page)


def output_decoder() -> codecs.IncrementalDecoder:
    """Return a decoder of UTF-8, which git and Python print, and else of the code page that `dir` and `echo` use."""
    return codecs.getincrementaldecoder("utf-8")("squilla-console")


def split_command(command: str) -> list[str]:
    """Split a command at spaces outside quotes. A backslash is itself, and a single quote counts only around a word."""
    word = r"""'[^']*'(?!\S)|(?:"[^"]*"|[^\s"])+"""
    if '"' in re.sub(word, "", command):
        raise ValueError("No closing quotation")
    words = re.findall(word, command)
    return [part[1:-1] if re.fullmatch("'.*'", part) else part.replace('"', "") for part in words]


def join_command(argv: Sequence[str]) -> str:
    return subprocess.list2cmdline(argv)


def shell_command(script: str) -> list[str]:
    line = script.strip()
    if re.search(r"[\0\r\n]", line) or len(line) > _MAX_COMMAND:
        raise ValueError(
            f"cmd.exe runs one line of up to {_MAX_COMMAND:,} characters. "
            "Join commands with &&, or save a script with write_file."
        )
    return [_cmd(), *_CMD_OPTIONS, line]
