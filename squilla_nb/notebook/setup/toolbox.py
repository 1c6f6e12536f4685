"""The tools that a turn is offered: ours, the services', and those that the user has added."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ... import _private, _registry, tools
from ...tools import feishu_api
from ...tools.web_tools import search as web_search
from ...types.errors import UsageError, suggest
from ...types.tool import Tool, tool
from ..context.prompt import evaluate
from ..history.state import NotebookState
from ..tools.ask_user import ask_user, question_tool
from . import planning

if TYPE_CHECKING:
    from ...tools.mcp_tools.client import McpServer

_EDITING = ("add_cell", "edit_cell", "delete_cell")


class Toolbox:
    """`kernel_tools` makes those that work on the kernel and its cells, when they are first needed."""

    def __init__(self, kernel_tools: Callable[[], list[Tool]]) -> None:
        self._kernel_tools = kernel_tools
        self.added: list[str] = []  # looked up anew for each turn, so that a redefined function counts
        self.removed: set[str] = set()
        self.asked_for: set[str] = set()  # built-in tools that were added by name, so that a light request offers them
        self.light_notes: set[str] = set()  # the notices about light requests that have been shown
        self.mcp_servers: dict[str, McpServer] = {}
        self._services: dict[object, tuple[list[str | None], list[Tool]]] = {}

    @functools.cached_property
    def _local_tools(self) -> list[Tool]:
        return [*self._kernel_tools(), *tools.builtin(), *tools.sessions(), question_tool()]

    @property
    def run_python(self) -> Tool:
        """Our own, even if a plug-in has taken its name."""
        return next(item for item in self._local_tools if item.name == "run_python")

    @property
    def builtin(self) -> dict[str, Tool]:
        """Every tool that is not the user's own function. A service's are made anew when its settings change."""
        for make, names in ((tools.web, web_search.VARIABLES), (tools.feishu, feishu_api.VARIABLES)):
            settings = [os.environ.get(name) for name in names]
            if make not in self._services or self._services[make][0] != settings:
                self._services[make] = settings, make()
        outside: list[Iterable[Tool]] = [
            *(offered for _, offered in self._services.values()),
            *self.mcp_servers.values(),
        ]
        _registry.load_installed()
        return {item.name: item for group in [self._local_tools, *outside] for item in group} | _registry.tools

    def optional(self, prompt: str, also: Sequence[str] = ()) -> set[Tool]:
        """Return our tools that the user has not named, in a command, a flag or this prompt."""
        named = {*self.asked_for, *also, *re.findall(r"\w+", prompt)}
        of_servers = {item for server in self.mcp_servers.values() for item in server}
        return {item for item in self.builtin.values() if item.name not in named} - {
            *of_servers,
            *_registry.tools.values(),
        }

    def find(self, name: str, namespace: Mapping[str, Any]) -> Tool:
        if name in self.builtin and not callable(namespace.get(name)):
            return self.builtin[name]
        if not all(part.isidentifier() for part in name.split(".")) or name.partition(".")[0] not in namespace:
            functions = [key for key, value in namespace.items() if callable(value) and not key.startswith("_")]
            hint = suggest(name, [*functions, *self.builtin]) or " Run the cell that defines it first."
            raise UsageError(f'There is no function "{name}" to use as a tool.{hint}')
        function = evaluate(name, namespace, name)
        if not callable(function):
            raise UsageError(f'"{name}" is a {type(function).__name__}, and a tool must be a function.')
        return tool(function)

    def offered_builtins(self, state: NotebookState) -> dict[str, Tool]:
        """Return the built-in tools that the user has not removed: with the link those that edit, else propose_cell."""
        edits = state.has_link and "add_cell" not in self.removed
        left_out = {*self.removed, *(() if state.has_link else _EDITING)}
        left_out |= {"propose_cell"} - self.asked_for if edits else set()
        return {name: item for name, item in self.builtin.items() if name not in left_out}

    def offered(self, state: NotebookState, namespace: Mapping[str, Any], also: Sequence[str] = ()) -> list[Tool]:
        """Return the tools to offer. A function of the user's replaces a built-in tool of the same name."""
        offered = self.offered_builtins(state)
        for name in self.added:
            if name.partition(".")[0] not in namespace:
                raise UsageError(f'The tool "{name}" is gone. Define it again, or run "%squilla tools remove {name}".')
        found = (self.find(name, namespace) for name in [*self.added, *also])
        chosen = (offered | {item.name: item for item in found}).values()
        return [item for item in chosen if item.function is not ask_user or _private.someone_is_there()]

    def that_look(
        self, state: NotebookState, namespace: Mapping[str, Any], also: Sequence[str], *, runs_code: bool
    ) -> list[Tool]:
        """Return the tools to offer with --plan. With `runs_code` that includes run_python, which is then confined."""
        ours = set(self.builtin.values()).difference(_registry.tools.values())
        named = {self.find(name, namespace).name for name in also}
        offered = self.offered(state, namespace, also)
        confined = [item for item in offered if runs_code and item is self.run_python]
        return confined + planning.tools_that_look([item for item in offered if item not in confined], ours, named)
