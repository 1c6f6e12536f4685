"""run_python: the agent's code in the user's namespace, without a trace in In, Out or _."""

import __future__

import ast
import asyncio
import contextlib
import inspect
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import CodeType
from typing import Any

from ... import _private
from ...engine.interfaces import active_call
from ...runtime.context import own_call
from ...runtime.memory import free_memory
from ...text.screen import as_seen
from ...types.tool import Policy, Preview, Tool, always
from ..document.capture import as_display
from ..effects.restoring import taken_back
from ..flow.names import mentioned
from .cell_outputs import note_result
from .like_a_cell import exit_status_told, like_a_cell, shell_lines_heard


def python_tool(shell: Any, undo_limit_mb: Callable[[], int], on_code: Callable[[str], object]) -> Tool:
    def run_python(code: str, scratch: bool = False) -> str:
        """Run code in the live kernel, as a cell. Returns prints, the last value and plots.

        Args:
            scratch: Run on a throw-away copy.
        """
        on_code(code)
        with taken_back(shell, code, room_to_take_back(undo_limit_mb())) if scratch else contextlib.nullcontext():
            return run_as_cell(shell, code)

    policy = Policy(
        run_in="kernel",
        needs_approval=always,
        preview=lambda arguments: Preview(arguments["code"], "python"),
        code=lambda arguments: arguments["code"],
        replay="run",
        scratch=lambda arguments: arguments.get("scratch", False),
        prints_its_result=True,
    )
    return Tool(run_python, "run_python", policy)


def room_to_take_back(undo_limit_mb: int) -> int:
    """Return the megabytes for copies of what scratch code names. They last only as long as the call."""
    return max(undo_limit_mb, free_memory() // 2 // 10**6)


def run_as_cell(shell: Any, code: str, is_done: Callable[[ast.stmt], bool] = lambda _: False) -> str:
    """Run code, but for the statements that are done already, and return the text of its last value."""
    if (call := active_call()) and call.rendering.version == 1:
        return _shown(shell, _run(shell, code, is_done, contextlib.nullcontext), as_plain_text=True)
    with like_a_cell(shell, code):
        return _shown(shell, _run(shell, code, is_done, lambda: exit_status_told(shell)), as_plain_text=False)


def _run(
    shell: Any, code: str, is_done: Callable[[ast.stmt], bool], around_step: Callable[[], AbstractContextManager[None]]
) -> Any:
    source = shell.transform_cell(code)
    name = shell.compile.cache(source)  # so that tracebacks and inspect find the lines
    flags = shell.compile.flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    statements = ast.parse(source, "<cell>").body
    final = statements[-1] if statements else None
    statements = [statement for statement in statements if not is_done(statement)]
    last = statements.pop() if isinstance(final, ast.Expr) and final in statements else None
    steps = []
    for group in _up_to_each_magic(statements):
        steps.append(compile(ast.Module(group, []), name, "exec", flags, dont_inherit=True))
        flags |= steps[-1].co_flags & __future__.annotations.compiler_flag
    if isinstance(last, ast.Expr):
        steps.append(compile(ast.Expression(last.value), name, "eval", flags, dont_inherit=True))
    value = None
    for step in steps:
        with around_step(), shell_lines_heard():
            value = _evaluate(shell, step)
    return None if source.rstrip().endswith(";") else value


def _up_to_each_magic(statements: list[ast.stmt]) -> list[list[ast.stmt]]:
    """Split statements after each that has a magic or a shell command, since the next would replace its exit status."""
    groups: list[list[ast.stmt]] = [[]]
    for statement in statements:
        groups[-1].append(statement)
        if "get_ipython" in mentioned(statement):
            groups.append([])
    return groups


def _evaluate(shell: Any, code: CodeType) -> Any:
    value = eval(code, shell.user_global_ns, shell.user_ns)
    if not code.co_flags & inspect.CO_COROUTINE:
        return value
    loop = _private.reentrant_loop()
    task = loop.create_task(value)
    try:
        return loop.run_until_complete(task)
    finally:
        if task.cancel():  # an interrupt landed while it waited; let it clean up
            loop.run_until_complete(asyncio.wait([task], timeout=0.2))
        with contextlib.suppress(asyncio.CancelledError, asyncio.InvalidStateError):
            task.exception()  # else asyncio logs it


def _shown(shell: Any, value: Any, *, as_plain_text: bool) -> str:
    """Return a plain value's text. A table or picture becomes a display, which the user sees too."""
    if value is None:
        return ""
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot and isinstance(value, pyplot.Figure) and pyplot.fignum_exists(getattr(value, "number", None)):
        note_result(lambda: as_display(*shell.display_formatter.format(value)))
        return ""  # it is about to be shown with the other open figures
    data, metadata = shell.display_formatter.format(value)
    note_result(lambda: as_display(data, metadata))
    if is_rich := bool(data.keys() - {"text/plain"}):
        own_call().output.display(as_display(data, metadata))
    text = str(data.get("text/plain", ""))
    return text if as_plain_text else "" if is_rich else as_seen(text)
