"""Forks only while every other Python thread sleeps.

A fork while another thread is inside OpenBLAS hangs this process beyond any interrupt. So we keep the GIL from the look
at the threads to the fork: one that sleeps then needs the GIL before it can start anything.
"""

import ctypes
import gc
import os
import signal
import sys
import threading
import time
import warnings

_WAIT = 0.02  # seconds for which we hold the GIL, so that a running thread can come to need it
_keeping_the_gil = ctypes.PyDLL(None)


class Busy(Exception):
    """There was no fork, because this thread is running."""

    def __init__(self, thread: threading.Thread) -> None:
        super().__init__(thread.name)
        self.thread = thread


def fork_if_quiet() -> int:
    """Fork, and return as os.fork() does. In the child, SIGINT is blocked and no old garbage is collected."""
    collects = gc.isenabled()
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    gc.disable()  # a finaliser that ran in the child, before it is confined, could delete the user's files
    pid = None
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of forking beside threads
            pid = _fork_holding_the_gil()
        return pid
    finally:
        if pid == 0:
            gc.freeze()
        else:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        if collects:
            gc.enable()


def _fork_holding_the_gil() -> int:
    time.sleep(0.0002)  # once the GIL has changed hands, each thread that waits for it begins its patience anew
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1)
    try:
        give_up = time.monotonic() + _WAIT
        while running := next(filter(_is_running, threading.enumerate()), None):
            if time.monotonic() > give_up:
                raise Busy(running)
            _keeping_the_gil.usleep(500)
        return os.fork()
    finally:
        sys.setswitchinterval(usual)


def _is_running(thread: threading.Thread) -> bool:
    if thread.ident == threading.get_ident():
        return False
    number = _keeping_the_gil.open(f"/proc/self/task/{thread.native_id}/stat".encode(), os.O_RDONLY)
    if number < 0:  # it has ended, or not begun
        return False
    line = ctypes.create_string_buffer(128)
    _keeping_the_gil.read(number, line, ctypes.c_size_t(127))
    _keeping_the_gil.close(number)
    return line.value.rpartition(b") ")[2][:1] not in (b"S", b"")
