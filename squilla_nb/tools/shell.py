"""exec_command: a shell command in a process tree of its own."""

import asyncio

from .. import _system
from .._system.environment import with_this_python
from ..runtime.context import own_call
from ..runtime.executors.children import Child, exit_description
from ..types.errors import ToolError
from ..types.messages import Result
from ..types.tool import Policy, Preview, Tool, always
from .files.workspace import Workspace

_NON_INTERACTIVE_ENV = {"GIT_TERMINAL_PROMPT": "0", "PYTHONUNBUFFERED": "1", **_system.SHELL_ENV}


def shell_tool(workspace: Workspace) -> Tool:
    async def exec_command(command: str, timeout: float = 600) -> Result:
        try:
            argv = _system.shell_command(command)
        except ValueError as error:
            raise ToolError(str(error)) from None
        if not timeout > 0:
            raise ToolError("timeout must be above 0.")
        call, env = own_call(), with_this_python() | _NON_INTERACTIVE_ENV
        with workspace.plain_errors(workspace.root):
            child = Child(argv, call.output.write, cwd=str(workspace.root), env=env)
        try:
            async with asyncio.timeout(timeout):
                if not await child.wait(call.scope):
                    return Result("")
        except TimeoutError:
            return Result(f"Timed out after {timeout:g} s, and was stopped. Set a larger timeout.", "timed_out")
        pids = ", ".join(map(str, child.left_behind[:10]))
        left = f"[Still running in the background: pid {pids}. Its output is dropped, and it ends with the kernel.]"
        notes = [left] if pids else []
        if child.returncode:
            return Result("\n".join([f"Failed: {exit_description(child.returncode)}.", *notes]), "error")
        return Result("".join(notes))

    exec_command.__doc__ = f"Run a {_system.SHELL} command, with no input. timeout is in seconds."
    policy = Policy(
        run_in="loop",
        needs_approval=always,
        preview=lambda arguments: Preview(arguments["command"], _system.SHELL_LANGUAGE),
        command=lambda arguments: arguments["command"],
        prints_its_result=True,
    )
    return Tool(exec_command, "exec_command", policy)
