"""Every use of another project's private API. Each is detected at run time and has a test.

Nothing here imports IPython: a shell is reached only if the process already has one.
"""

import asyncio
import contextlib
import functools
import importlib
import inspect
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import FrameType
from typing import Any

# asyncio and nest-asyncio


@contextlib.contextmanager
def _outside_task() -> Iterator[None]:
    loop = asyncio._get_running_loop()
    task = asyncio.current_task(loop) if loop else None
    if loop is None or task is None or not hasattr(asyncio, "_leave_task"):
        yield
        return
    asyncio._leave_task(loop, task)
    try:
        yield
    finally:
        asyncio._enter_task(loop, task)


@contextlib.contextmanager
def parked_loop() -> Iterator[None]:
    """Hide this thread's running loop, so that the code inside may run a loop of its own."""
    loop = asyncio._get_running_loop()
    if loop is None:
        yield
        return
    with _outside_task():
        asyncio._set_running_loop(None)
        asyncio.set_event_loop(reentrant_loop())
        try:
            yield
        finally:
            asyncio.set_event_loop(loop)
            asyncio._set_running_loop(loop)


@functools.cache
def reentrant_loop() -> asyncio.AbstractEventLoop:
    """Return the loop for async code that the agent runs, which may call run_until_complete() from inside it.

    nest-asyncio patches a loop's class, so it is given a class that nothing else uses.
    """
    import nest_asyncio

    class Patched(asyncio.SelectorEventLoop):
        pass

    class Reentrant(Patched):
        def run_until_complete(self, future: Any) -> Any:
            with _outside_task():  # Python 3.14 hangs if the outer task stays current
                return super().run_until_complete(future)

    loop = Patched()
    with contextlib.suppress(AttributeError):  # unpatched, it still serves all but nested runs
        nest_asyncio._patch_loop(loop)
    loop.__class__ = Reentrant
    return loop


def wake_reentrant_loop() -> None:
    """End that loop's wait for its sockets, which no signal does on Windows. Call it from another thread."""
    if reentrant_loop.cache_info().currsize and reentrant_loop().is_running():
        reentrant_loop().call_soon_threadsafe(lambda: None)


def pin_native_tasks(loop: asyncio.AbstractEventLoop) -> None:
    """Keep a loop working on Python 3.14 after the user's nest_asyncio.apply() replaces asyncio.Task."""
    native = getattr(sys.modules.get("_asyncio"), "Task", None)
    if native is not None:
        loop.set_task_factory(lambda loop, coroutine, **options: native(coroutine, loop=loop, **options))


# importlib


def forget_unfinished_imports() -> None:
    """In a fork, drop the modules that other threads were loading. Importing one would wait for that thread."""
    locks = getattr(sys.modules.get("_frozen_importlib"), "_module_locks", {})
    for name in list(locks):
        del locks[name]
        if getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False):
            del sys.modules[name]


# httpx


def import_httpx_lightly() -> None:
    """Import httpx without its command line, which loads rich and click if they are there, and triples the time."""
    if "httpx" in sys.modules:
        return
    modules: dict[str, Any] = sys.modules
    modules["httpx._main"] = None  # httpx then takes them to be missing
    try:
        import httpx
    finally:
        del modules["httpx._main"]
    vars(httpx)["main"] = lambda *args, **options: importlib.import_module("httpx._main").main(*args, **options)


# IPython and ipykernel


def ipython_shell() -> Any:
    module = sys.modules.get("IPython")
    return module.get_ipython() if module else None


def on_shell_reader_thread() -> bool:
    """Whether this is a thread on which IPython reads a ! line's output, as it does on Windows."""
    return threading.current_thread().name.endswith(("(stdout_read)", "(stderr_read)"))


def in_cell_task() -> bool:
    """Whether the running task is a cell's own, rather than one that a cell has started."""
    task = asyncio.current_task()
    return getattr(task and task.get_coro(), "__name__", "") == "run_cell_async"


def kernel_will_await(shell: Any) -> bool:
    """Whether the cell now being transformed comes straight from the kernel, which can await it.

    Cells nested in %%time, %%capture or run_cell() are transformed from elsewhere, and cannot.
    """
    frame: FrameType | None = sys._getframe()
    while frame is not None and (frame.f_code.co_name != "transform_cell" or frame.f_locals.get("self") is not shell):
        frame = frame.f_back
    caller = frame.f_back if frame else None
    return (
        caller is not None
        and caller.f_code.co_name == "do_execute"
        and shell.autoawait
        and "asyncio" in str(shell.loop_runner).lower()
        and asyncio._get_running_loop() is not None
    )


def someone_can_type() -> bool:
    """Whether input() would reach a person. In a kernel, each cell's request says whether it allows input."""
    kernel = getattr(ipython_shell(), "kernel", None)
    if kernel is not None:
        return bool(getattr(kernel, "_allow_stdin", False))
    try:
        return bool(sys.stdin and sys.stdin.isatty())
    except ValueError:  # closed
        return False


def someone_is_there() -> bool:
    """Whether a person ran this cell: they can type, or else their page has claimed it, and can show buttons."""
    request = getattr(ipython_shell(), "parent_header", None) or {}
    return someone_can_type() or "squilla_claimed" in (request.get("metadata") or {})


def shield_the_reply(shell: Any) -> None:
    """Ignore SIGINT between the end of this cell's code and its reply, or ipykernel would drop the reply.

    The kernel sets the handler anew for each request.
    """
    kernel: Any = getattr(shell, "kernel", None)
    if not hasattr(kernel, "_restore_input") or "_restore_input" in vars(kernel):
        return

    def restore_input() -> None:
        _ignore_interrupts()
        del kernel._restore_input
        kernel._restore_input()

    kernel._restore_input = restore_input


def _ignore_interrupts() -> None:
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def protect_output_thread(shell: Any) -> None:
    """Keep an interrupt from marking the thread that sends the kernel's output as ended.

    ipykernel asks that thread's is_alive() for each message, and before Python 3.13 an interrupt in that call makes
    the answer false for good. Every thread then writes to one socket, and messages are garbled or lost.
    """
    thread = getattr(getattr(getattr(shell, "kernel", None), "iopub_thread", None), "thread", None)
    if thread is not None and sys.version_info < (3, 13):
        thread.is_alive = lambda: thread in threading.enumerate()


def always_reply(shell: Any) -> None:
    """End a cell with an error if an interrupt lands in the kernel's code around it, before that shield is up.

    ipykernel would send no reply, and go on to the queued cells. A kernel that is wrapped already is left alone.
    """
    kernel: Any = getattr(shell, "kernel", None)
    execute: Any = getattr(kernel, "do_execute", None)
    if not inspect.iscoroutinefunction(execute) or "do_execute" in vars(kernel):
        return

    @functools.wraps(execute)  # the kernel reads its signature
    async def execute_and_reply(*args: Any, **kwargs: Any) -> Any:
        try:
            return await execute(*args, **kwargs)
        except KeyboardInterrupt:
            _ignore_interrupts()
            error = {"ename": "KeyboardInterrupt", "evalue": "", "traceback": []}
            return {"status": "error", "execution_count": shell.execution_count - 1, **error}

    vars(execute_and_reply)["is_squillas"] = True
    kernel.do_execute = execute_and_reply


def undo_always_reply(shell: Any) -> None:
    kernel: Any = getattr(shell, "kernel", None)
    if hasattr(getattr(kernel, "do_execute", None), "is_squillas"):
        del kernel.do_execute


async def earlier_interrupt() -> None:
    """Raise CancelledError if this awaiting cell was interrupted while it ran plain code.

    ipykernel passes that on through three callbacks on its loop, which a long kernel job would hold up.
    """
    for _ in range(5):
        await asyncio.sleep(0)


def kernel_is_idle(shell: Any) -> bool:
    """Whether the kernel has answered its last request. ipykernel swaps the SIGINT handler while it handles one."""
    return signal.getsignal(signal.SIGINT) is getattr(shell.kernel, "saved_sigint_handler", signal.SIG_IGN)


def on_idle_interrupt(shell: Any, action: Callable[[], object]) -> Callable[[], object]:
    """Have an idle kernel call `action` on the interrupts that it would ignore. Return a function that undoes that.

    Call both while the kernel is idle.
    """

    def use(handler: Any) -> None:
        signal.signal(signal.SIGINT, handler)
        shell.kernel.saved_sigint_handler = handler

    earlier = signal.getsignal(signal.SIGINT)
    use(lambda *_: action())
    return lambda: use(earlier)


def comms_reach_awaiting_cells() -> bool:
    """Whether this kernel delivers clicks while a cell awaits."""
    return tuple(getattr(sys.modules.get("ipykernel"), "version_info", ())[:2]) >= (7, 4)


def cells_so_far(shell: Any) -> list[tuple[int, str, str, str | None, BaseException | None]]:
    """The cells that ran before we were loaded, as far as IPython kept them.

    Each is its number, code, output, output without stderr (None where this IPython keeps no prints), and error.
    """
    history, failed = shell.history_manager, getattr(shell, "last_execution_result", None)
    cells = []
    for number, code in enumerate(getattr(history, "input_hist_raw", [])[:-1]):
        pieces = [
            (output.output_type, "".join(output.bundle.get("stream") or [f"{output.bundle.get('text/plain', '')}\n"]))
            for output in getattr(history, "outputs", {}).get(number, ())
        ]
        whole = "".join(text for _, text in pieces) or getattr(history, "output_hist_reprs", {}).get(number, "")
        steady = "".join(text for kind, text in pieces if kind != "err_stream")
        error = (
            failed.error_before_exec or failed.error_in_exec if failed and failed.execution_count == number else None
        )
        if error is None and (kept := getattr(history, "exceptions", {}).get(number)):
            error = type(kept["ename"], (Exception,), {})(kept["evalue"])
        cells.append((number, code, whole, steady if hasattr(history, "outputs") else None, error))
    return cells


def silence_kernel(shell: Any) -> None:
    """In a fork, keep widgets and threads from the kernel's sockets. ZeroMQ may abort a process that inherited them."""
    if session := getattr(getattr(shell, "kernel", None), "session", None):
        session.send = lambda *_, **__: None


def forget_inputs(shell: Any) -> None:
    """In a fork, drop IPython's copies of the cells' code."""
    for name in [name for name in shell.user_ns if re.fullmatch(r"_i{1,3}|_i\d+", str(name))]:
        del shell.user_ns[name]
    for inputs in ("input_hist_raw", "input_hist_parsed"):
        getattr(shell.history_manager, inputs, []).clear()


def descriptor_watcher(stream: Any) -> tuple[threading.Thread, int] | None:
    """Return the thread that passes on what other processes write to a kernel's stream, and the pipe that it reads."""
    thread, pipe = getattr(stream, "watch_fd_thread", None), getattr(stream, "_fid", None)
    return (thread, pipe) if thread and isinstance(pipe, int) else None


def running_source(shell: Any, *, without_history: bool) -> str:
    """Return the running cell's code, or "" if IPython is still starting."""
    result = getattr(shell.displayhook, "exec_result", None)
    return str(result.info.raw_cell) if result and (result.info.store_history or without_history) else ""


def without_traceback(error: BaseException, text: str) -> None:
    """Have IPython show this text for the error. Rendering a real traceback can take seconds."""
    error._render_traceback_ = text.splitlines  # type: ignore[attr-defined]


# Colab


def in_colab() -> bool:
    """Whether Colab's page sent the running cell."""
    request = getattr(ipython_shell(), "parent_header", None) or {}
    return "google.colab" in sys.modules and "colab" in (request.get("metadata") or {})


def colab_notebook(timeout: float) -> Any:
    """Return the JSON of the notebook on Colab's page, or None if the page is silent."""
    reply = importlib.import_module("google.colab._message").blocking_request("get_ipynb", timeout_sec=timeout)
    return reply and reply["ipynb"]


# matplotlib


def chosen_backend(matplotlib: Any) -> str | None:
    """Return the backend's name, or None while there is none. Before 3.10, asking in public would choose one."""
    name = dict.get(matplotlib.rcParams, "backend")
    return name if isinstance(name, str) else None


# xarray


def xarray_is_loaded(variable: Any) -> bool:
    """Whether reading its values would neither compute nor touch a file."""
    return bool(getattr(variable, "_in_memory", False))


# openpyxl and SQLAlchemy


def openpyxl_rows(sheet: Any, rows: int, columns: int) -> Iterable[Sequence[Any]]:
    """Return the values in a sheet's corner. In a sheet that can be written, iter_rows() would create its cells."""
    if (cells := getattr(sheet, "_cells", None)) is None:
        return list(sheet.iter_rows(max_row=rows, max_col=columns, values_only=True))
    corner = ([cells.get((row + 1, column + 1)) for column in range(columns)] for row in range(rows))
    return ([cell and cell.value for cell in row] for row in corner)


def openpyxl_size(sheet: Any) -> tuple[int, int] | None:
    """Return a sheet's rows and columns, as its file states them. pandas makes a read-only sheet forget them."""
    if not hasattr(sheet, "_get_source"):
        return (sheet.max_row, sheet.max_column) if getattr(sheet, "_cells", True) else (0, 0)
    with sheet._get_source() as source:
        found = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', source.read(4096))
    return (int(found[2]), functools.reduce(lambda total, c: 26 * total + c - 64, found[1], 0)) if found else None


def openpyxl_xml(sheet: Any, most: int) -> bytes | None:
    """Return the first bytes of a read-only sheet's XML. None for a sheet that is held in memory."""
    if not hasattr(sheet, "_get_source"):
        return None
    with sheet._get_source() as source:
        return bytes(source.read(most))


def static_pools_connection(pool: Any) -> Any:
    """Return the one connection of a StaticPool without checking it out, or None if it has not been made."""
    return getattr(vars(pool).get("connection"), "dbapi_connection", None)


# Comms


def silent_comm(shell: Any, comm_id: str, target: str = "squilla_nb") -> Any:
    """Return a comm with this id, without announcing it: a front end that doesn't know its target would close it."""
    module = sys.modules["comm"] if hasattr(shell.kernel, "comm_manager") and "comm" in sys.modules else None
    create = module.create_comm if module else sys.modules["ipykernel.comm"].Comm
    comm = create(target_name=target, comm_id=comm_id, primary=False)
    shell.kernel.comm_manager.register_comm(comm)
    return comm


def on_early_message(comm: Any, callback: Callable[[dict[str, Any]], object]) -> bool:
    """Pass a comm's messages to callback on arrival, even while code holds the kernel thread.

    The callback runs on the kernel's shell-channel thread. Returns whether this kernel has the hook.
    """
    route = getattr(comm, "_reply_subshell_for", None)
    if route is None:
        return False

    def intercept(data: dict[str, Any] | None, default: object) -> object:
        callback(data or {})
        return route(data, default)

    comm._reply_subshell_for = intercept
    return True
