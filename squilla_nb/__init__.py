"""An agent that works in your Jupyter kernel. In a notebook, start with `%load_ext squilla_nb`."""

from typing import Any

from . import errors, events, tools
from .agent import Agent
from .core.config import AgentConfig
from .core.context import is_interrupted
from .core.control import CancelToken
from .core.tool import tool

__all__ = ["Agent", "AgentConfig", "CancelToken", "errors", "events", "is_interrupted", "tool", "tools"]


def load_ipython_extension(shell: Any) -> None:
    from .notebook import extension

    extension.load(shell)


def unload_ipython_extension(shell: Any) -> None:
    from .notebook import extension

    extension.unload(shell)
