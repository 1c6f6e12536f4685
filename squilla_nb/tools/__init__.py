"""The built-in tools."""

import os

from ..core.tool import Tool
from .files import file_tools
from .search import search_tools
from .shell import shell_tool
from .workspace import Workspace

__all__ = ["builtin"]


def builtin(root: str | os.PathLike[str] = ".") -> list[Tool]:
    """The file tools and the shell, working in one folder. "." follows the working directory, as %cd changes it."""
    workspace = Workspace(root)
    return [*file_tools(workspace), *search_tools(workspace), shell_tool(workspace)]
