"""Runs a function in a fresh Python process. The parent's side and the child's are both here."""

import functools
import os
import pickle
import sys
import tempfile
import threading
from collections.abc import Callable
from typing import IO, NoReturn, TypeVar, cast

from ... import _system
from ...types.errors import ToolError
from ..context import CallContext, current_call, enter_call
from ..output import Output
from ..results import describe, summary
from ..scopes import Scope, Stopped, interruption
from .children import Child, exit_description
from .job import Job
from .thread import off_loop

T = TypeVar("T")
_BOOT = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_answering = threading.Lock()


async def run_in_process(job: Job) -> None:
    """Run the job in a new process until that ends.

    The job, and after it the outcome, are in one temporary file, which is the child's standard input.
    It has no name, so a kill leaves nothing behind.
    """
    call = job.context.run(current_call)
    assert call is not None
    with tempfile.TemporaryFile() as file:
        try:
            size = await off_loop(lambda: file.write(packed(job)), job.scope)
            child = _start(file, call.output.write)
            if await child.wait(job.scope):
                await child.end()  # whatever it started and left
            _read_outcome(job, child, file, size)
        except (Exception, Stopped) as error:
            job.error = error
    job.finish()


def call_in_process(function: Callable[[], T], scope: Scope) -> T:
    """Run a function of ours in a new process, and block until it returns. A stop kills it, and raises Stopped."""
    job, over = Job(function, scope), threading.Event()
    with tempfile.TemporaryFile() as file:
        size = file.write(pickle.dumps(function))
        child = _start(file, lambda _: None)
        child.exited.subscribe(over.set)
        unsubscribe = scope.subscribe(over.set)
        try:
            over.wait()
        finally:
            unsubscribe()
            child.kill()
        scope.check()
        _read_outcome(job, child, file, size)
    return cast(T, job.result())


def _start(file: IO[bytes], on_output: Callable[[str], object]) -> Child:
    file.flush()
    os.lseek(file.fileno(), 0, os.SEEK_SET)
    return Child([sys.executable, "-u", "-X", "utf8", "-c", _BOOT, *map(str, sys.path)], on_output, stdin=file)


def _read_outcome(job: Job, child: Child, file: IO[bytes], start: int) -> None:
    with open(file.fileno(), "rb", closefd=False) as answer:  # `file` doesn't know that the child has moved it
        answer.seek(start)
        try:
            job.value, job.error = pickle.load(answer)
        except (EOFError, pickle.UnpicklingError):
            if not job.scope.is_set:
                job.error = ToolError(f"The tool's process died ({exit_description(child.returncode)}).")


def packed(job: Job) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(job.work))
    except Exception as error:
        raise ToolError(
            f"The tool can't be sent to another process ({summary(error)}). "
            'It must create such objects itself, or be declared with run_in="thread".'
        ) from None


def serve() -> None:
    """Run the pickled job in the child. A stop makes is_interrupted() true, and a kill follows after GRACE."""
    scope = Scope()
    enter_call(CallContext("", scope, Output()))
    _system.on_terminate(lambda: scope.stop(interruption()))
    try:
        value = pickle.load(_shared_file())()
    except BaseException as error:
        exit_with(None, None if scope.is_set else ToolError(describe(error)))
    exit_with(value, None)


def exit_with(value: object, error: ToolError | None) -> NoReturn:
    """End the child with this outcome. Any of its threads may call this."""
    with _answering:
        file = _shared_file()
        file.seek(0, os.SEEK_END)
        pickle.dump((value, error), file)
        file.flush()
        sys.stdout.flush()
        os._exit(0)  # threads that the tool left running must not keep the call open


@functools.cache
def _shared_file() -> IO[bytes]:
    """Take the parent's file from the standard input, and leave that empty."""
    file = os.fdopen(os.dup(0), "r+b")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return file
