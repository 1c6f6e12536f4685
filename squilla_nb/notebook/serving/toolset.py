"""The tools that a served notebook offers."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from ... import tools
from ...features.large_output import Archive
from ...providers.acp import mcp_json
from ...types.messages import Result
from ...types.tool import Policy, Tool
from ..tools.cell_tools import cell_tools
from ..tools.inspect_variable import inspect_tool
from ..tools.run_python import python_tool

_LEFT_OUT = ("ask_user", "propose_cell")  # the agent has its own way to the user
_DESCRIBED = {
    "run_python": (
        "Run code in the user's live Jupyter kernel, like a cell. Returns prints, last value and plots. With scratch, "
        "nothing is kept. Without, code that changes something becomes a cell at the end of the notebook."
    ),
    "add_cell": "Insert a cell, by default at the end of the notebook. With run, it runs and keeps its outputs.",
}


def notebook_reader(read: Callable[[], Result]) -> Tool:
    def read_notebook() -> Result:
        """Get the outline of the user's live notebook, its main cells and its variables. Start with this."""
        return read()

    return Tool(read_notebook, "read_notebook", Policy(run_in="kernel", only_reads=True, replay="never"))


def for_serving(offered: Sequence[Tool]) -> list[Tool]:
    """Return a turn's tools without those that need a model of ours, or a turn's output."""
    return [tool for tool in offered if tool.name not in _LEFT_OUT and not tool.policy.delegates]


def listing(served: Sequence[Tool]) -> list[dict[str, Any]]:
    """Return the tools as MCP lists them."""
    entries = map(mcp_json.listed, served)
    return [entry | {"description": _DESCRIBED.get(entry["name"], entry["description"])} for entry in entries]


def usual_listing() -> list[dict[str, Any]]:
    """List what a notebook offers by default. These tools are only described, so they are given no kernel."""
    nothing = cast(Any, None)
    on_kernel = [python_tool(nothing, nothing, nothing), inspect_tool(nothing, nothing, str), *cell_tools(nothing, str)]
    usual = for_serving([*on_kernel, *tools.builtin(), *tools.web()])
    return listing([notebook_reader(nothing), *usual, Archive().reader])
