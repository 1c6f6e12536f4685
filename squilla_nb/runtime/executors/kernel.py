"""Runs jobs on the kernel thread, which is the main thread, and interrupts them with SIGINT."""

import contextlib
import signal
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from ... import _private, _system
from ..activity import repeating
from ..scopes import first, interruption
from .coroutine import awaited
from .job import GRACE, Job, NeverBegan
from .signal_waker import SignalWaker

LOOK_FOR_SIGNALS = 0.1  # seconds; a signal that lands on another thread doesn't wake the kernel's


def _called(job: Job) -> None:
    """Call the job's work. `holder` looks for this frame on the stack to tell which job is running."""
    job.scope.check()
    job.value = job.work() if job.needs_a_cell else job.context.run(job.work)


def holder(frame: FrameType | None) -> Job | None:
    """Return the job that this stack is running, if any. Unlike a flag, the stack is up to date when a signal lands."""
    while frame is not None:
        if frame.f_code is _called.__code__ or frame.f_code is awaited.__code__:
            job: Job = frame.f_locals["job"]
            return job
        frame = frame.f_back
    return None


class KernelThread:
    """The process's one queue of kernel jobs. Whoever waits for a turn on the kernel thread serves it.

    So does an idle kernel, for background turns.
    """

    def __init__(self) -> None:
        self._queue: deque[Job] = deque()
        self.wakers: list[Callable[[], object]] = []
        self._listeners: list[Callable[[], object]] = []
        self._guard = threading.Lock()  # never taken by the handler
        self._own_signal_pending = False
        self._notifying = False
        self._signal_waker = SignalWaker()
        self._raised: weakref.WeakKeyDictionary[Job, tuple[float, BaseException]] = weakref.WeakKeyDictionary()

    async def run(self, job: Job) -> None:
        """Queue the job, and wait for it to end. It is never abandoned, as the kernel would stay busy anyway."""
        self._queue.append(job)
        self.wake()
        with self.watched():
            if await job.ended_before_stop():
                return
            with contextlib.suppress(ValueError):
                self._queue.remove(job)
                job.error = NeverBegan()
                job.finish()
            while not job.done.is_set:
                self.signal(job)
                await first(job.done, timeout=GRACE / 4)

    def watched(self) -> contextlib.AbstractContextManager[object]:
        """Wake the kernel thread if it sleeps through an interrupt during the block. Use it on another thread."""
        return repeating(LOOK_FOR_SIGNALS, self._look_for_signals)

    def _look_for_signals(self) -> float:
        self._signal_waker.wake_if_asleep()
        return LOOK_FOR_SIGNALS

    def wake(self) -> None:
        for wake in list(self.wakers):
            wake()

    def next_job(self, wanted: Callable[[Job], bool]) -> Job | None:
        return next(filter(wanted, self._queue.copy()), None)

    def signal(self, job: Job) -> None:
        """Interrupt the kernel thread, if this job holds it."""
        with self._guard:
            held = job.holds_its_thread  # may be out of date, so the handler checks again
            if held and self._listeners and not self._own_signal_pending and not self._in_grace(job):
                self._own_signal_pending = True
                _system.interrupt_main_thread()

    def serve(self, wanted: Callable[[Job], bool], on_interrupt: Callable[[], object]) -> bool:
        """Run the next job of those wanted. Returns whether there was one."""
        if (job := self.next_job(wanted)) is None:
            return False
        try:
            self._queue.remove(job)
        except ValueError:  # a stop has just taken it
            return True
        if job.scope.is_set:  # the stop came first, and has not got to the queue yet
            job.error = NeverBegan()
            job.finish()
            return True
        if job.on_begin:
            job.on_begin(None)
        tracer = sys.gettrace()
        with self._signal_waker.connected(), self.listening(on_interrupt), _private.parked_loop():
            job.served = True
            try:
                _called(job)
            except BaseException as error:
                job.error = error
            job.served = False
        if self._raised.pop(job, None):
            sys.settrace(tracer)
        job.finish()
        return True

    @contextlib.contextmanager
    def listening(self, on_interrupt: Callable[[], object]) -> Iterator[None]:
        """Call `on_interrupt` on SIGINT in the block. An idle kernel would ignore it, and an awaiting one not wake."""
        self._listeners.append(on_interrupt)  # added before the handler and removed after it, so no signal is lost
        # On Windows even a coroutine that blocks the kernel's loop must be woken.
        waking = contextlib.nullcontext() if _system.LOOPS_HANDLE_SIGNALS else self._signal_waker.connected()
        try:
            with waking, self._handling():
                yield
        finally:
            self._listeners.remove(on_interrupt)

    @contextlib.contextmanager
    def _handling(self) -> Iterator[None]:
        previous = signal.signal(signal.SIGINT, self._on_signal)
        try:
            yield
        finally:
            with self._guard:
                give_up = time.monotonic() + 0.1
                while self._own_signal_pending and time.monotonic() < give_up:
                    time.sleep(0)  # our own signal must not reach the next handler as if the user had sent it
                self._own_signal_pending = False
            # A wait that outlived its cell must not put back that cell's handler.
            if previous is not None and self._on_signal in (previous, signal.getsignal(signal.SIGINT)):
                signal.signal(signal.SIGINT, previous)

    def _in_grace(self, job: Job) -> bool:
        raised = self._raised.get(job)
        return raised is not None and time.monotonic() - raised[0] < GRACE

    def _notify_listeners(self, job: Job | None) -> None:
        self._notifying = True
        try:
            for listener in set(self._listeners):
                listener()
            if job is not None and job.owner is not None:  # else the kernel would stay busy
                job.owner.stop(interruption())
        finally:
            self._notifying = False

    def _on_signal(self, _: int, frame: FrameType | None) -> None:
        self._signal_waker.answered()
        ours, self._own_signal_pending = self._own_signal_pending, False
        if ours and self._notifying:
            return  # raising here would skip the other listeners, and the outer handler raises anyway
        job = holder(frame)
        stopped_before = job is not None and job.scope.is_set
        if not ours:
            self._notify_listeners(job)
        if job is None or not job.scope.is_set:
            return
        if not stopped_before and _is_coroutine(frame):
            return  # a coroutine gets its cancellation first
        earlier = self._raised[job][1] if job in self._raised else None
        if earlier is not None and ours and (self._in_grace(job) or _is_being_handled(earlier)):
            return  # its clean-up is left alone until the user interrupts again
        if earlier is not None and earlier.__traceback__ and not _is_being_handled(earlier):
            _raise_past_handler(earlier.__traceback__.tb_frame)
        error = KeyboardInterrupt()
        self._raised[job] = time.monotonic(), error
        raise error


def _is_coroutine(frame: FrameType | None) -> bool:
    while frame is not None and frame.f_code is not _called.__code__:
        frame = frame.f_back
    return frame is None


def _is_being_handled(error: BaseException) -> bool:
    active = sys.exception()
    while active is not None and active is not error:
        active = active.__context__
    return active is error


def _raise_past_handler(frame: FrameType) -> None:
    """Make a frame that swallowed an interrupt raise the next one again, from its `except` line."""

    def trace(frame: FrameType, event: str, _: Any) -> Any:
        if event == "line":
            raise KeyboardInterrupt
        return trace

    if frame.f_code.co_filename != __file__:
        frame.f_trace = trace
        sys.settrace(lambda *_: None)


kernel_thread = KernelThread()
