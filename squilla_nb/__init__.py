"""An agent that works in your Jupyter kernel. In a notebook, start with `%load_ext squilla_nb`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import errors, events, tools
    from .agent import Agent
    from .core.config import AgentConfig
    from .core.context import is_interrupted
    from .core.control import CancelToken
    from .core.tool import tool

__all__ = ["Agent", "AgentConfig", "CancelToken", "errors", "events", "is_interrupted", "tool", "tools"]
_HOMES = {
    "Agent": "agent",
    "AgentConfig": "core.config",
    "CancelToken": "core.control",
    "is_interrupted": "core.context",
    "tool": "core.tool",
}


def __getattr__(name: str) -> Any:
    """Each export is imported on first use, so that %load_ext pays for none."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f".{_HOMES.get(name, name)}", __name__)
    return globals().setdefault(name, getattr(module, name) if name in _HOMES else module)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def load_ipython_extension(shell: Any) -> None:
    from .notebook import extension

    extension.load(shell)


def unload_ipython_extension(shell: Any) -> None:
    from .notebook import extension

    extension.unload(shell)
