"""The life of a confined copy, from the fork to its last message. If any safeguard fails, no work runs."""

import asyncio
import contextlib
import ctypes
import dataclasses
import os
import random
import resource
import signal
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from .... import _private
from ...context import CallContext, enter_call
from ...results import describe, summary
from ...scopes import Scope
from . import health, paths, system_calls, thread_pools
from .channel import PipeToKernel, SentOutput
from .detaching import detach
from .refusals import RefusalWatch, refusal_in
from .terms import LARGEST_FILE, Confinement

Work = Callable[[Callable[[str], None]], str]  # is given a function by which to send notes, and returns some text
_DIE_WITH_PARENT = 1  # PR_SET_PDEATHSIG
_ONLY_RESERVED = 16 << 30  # bytes of address space that allocators and threads may take without using them


@dataclass(frozen=True)
class Launch:
    """All that the copy is told."""

    work: Work
    terms: Confinement
    call: CallContext
    parent: int
    folder: str  # its own, for temporary files
    memory: int
    pools: list[Any]
    random_state: tuple[Any, ...]  # a fork would seed the module anew
    messages: int  # the pipe for its messages
    raw_output: int  # and that for what C code prints


def live(launch: Launch) -> NoReturn:
    """Confine this process, do the work, and exit."""
    try:
        channel = PipeToKernel(launch.messages)
        try:
            _confine(launch)
            _adapt(launch, channel)
        except BaseException as error:
            channel.end("unconfined", summary(error))
        _work(launch.work, channel)
    finally:
        os._exit(1)


def _confine(launch: Launch) -> None:
    os.setsid()  # an interrupt that is meant for another cell spares it
    ctypes.CDLL(None).prctl(_DIE_WITH_PARENT, signal.SIGKILL)
    if os.getppid() != launch.parent:
        os._exit(1)
    signal.set_wakeup_fd(-1)
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # if memory runs out, the system ends this copy and not the kernel
    detach({launch.messages, launch.raw_output}, launch.terms.is_secret_file)
    os.dup2(launch.raw_output, 1)
    os.dup2(launch.raw_output, 2)
    _limit(resource.RLIMIT_AS, health.address_space() + launch.memory + _ONLY_RESERVED)
    _limit(resource.RLIMIT_FSIZE, LARGEST_FILE)
    _limit(resource.RLIMIT_CORE, 0)
    paths.restrict(launch.terms, launch.folder)
    system_calls.restrict()


def _limit(kind: int, most: int) -> None:
    now = resource.getrlimit(kind)[0]
    most = most if now == resource.RLIM_INFINITY else min(most, now)
    resource.setrlimit(kind, (most, most))


def _adapt(launch: Launch, channel: PipeToKernel) -> None:
    """Make Python and its libraries work in a process that has lost its threads and most of its rights."""
    output = SentOutput(channel)
    enter_call(dataclasses.replace(launch.call, scope=Scope(), output=output))

    def write(text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        output.write(text)
        return len(text)

    for stream in (sys.stdout, sys.stderr):  # in place, since logging's handlers hold these objects
        vars(stream).update(write=write, flush=lambda: None)
    _private.forget_unfinished_imports()
    _private.reentrant_loop.cache_clear()
    asyncio.set_event_loop(_private.reentrant_loop())
    os.environ.update(TMPDIR=launch.folder, SQLITE_TMPDIR=launch.folder, NUMBA_CACHE_DIR=launch.folder)
    if not paths.has_font_cache():
        os.environ.update(MPLCONFIGDIR=launch.folder)
    tempfile.tempdir = launch.folder
    random.setstate(launch.random_state)
    sys.dont_write_bytecode = True
    thread_pools.after_fork(launch.pools)
    thread_pools.do_without_workers(launch.pools)
    sys.addaudithook(RefusalWatch(channel, launch.terms, launch.folder))


def _work(work: Work, channel: PipeToKernel) -> NoReturn:
    try:
        text = work(lambda note: channel.send("note", note))
    except BaseException as error:
        if refusal := refusal_in(error):
            channel.end("refused", *refusal, "")
        channel.end("raised", describe(error))
    channel.end("returned", text)
