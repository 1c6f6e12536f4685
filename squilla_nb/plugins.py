"""Extends the magics, from a cell or from a module that a package names in the entry-point group squilla_nb.plugins."""

import re
from collections.abc import Callable
from typing import Any

from . import _registry, providers
from .providers.plugged_in import Factory, Model
from .types.errors import UsageError
from .types.messages import CallRequest, Usage
from .types.model import Reply
from .types.tool import tool

__all__ = ["CallRequest", "Model", "Reply", "Usage", "register_provider", "register_summariser", "register_tools"]


def register_provider(name: str, factory: Callable[..., Any]) -> None:
    """Make "NAME" and "NAME:MODEL" name a model, in the magics and in Agent. It replaces an earlier plug-in's.

    Args:
        name: Letters, digits, "-" and "_".
        factory: Called as factory(model_name, base_url=..., api_key=...), and returns a Model or a ScriptedModel.
            It is also called for a replay, so it should contact nothing.
    """
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]*", name):
        raise UsageError(f'A provider\'s name has only letters, digits, "-" and "_", unlike {name!r:.60}.')
    if name in providers.PROVIDERS and not isinstance(providers.PROVIDERS[name], Factory):
        raise UsageError(f'The provider "{name}" is built in. Choose another name.')
    if not callable(factory):
        raise UsageError(f"A provider's factory must be a function, not {type(factory).__name__}.")
    providers.register_provider(name, Factory(name, factory))


def register_tools(*functions: Callable[..., Any]) -> None:
    """Have the magics offer these functions, with or without @tool. Each replaces an earlier tool of its name."""
    _registry.tools |= {declared.name: declared for declared in [tool(function) for function in functions]}


def register_summariser(type_or_dotted_name: type | str, function: Callable[..., str]) -> None:
    """Have a function describe the values of a type, and of its subclasses, to the model.

    Args:
        type_or_dotted_name: A class, or its name such as "anndata.AnnData", which imports nothing.
        function: Called as function(value, detailed=..., values=...). `detailed` is true when the value is asked for
            by name. `values` is false when the privacy level allows only types, shapes and columns.
    """
    kind = type_or_dotted_name
    name = _registry.dotted_name(kind) if isinstance(kind, type) else kind
    if not isinstance(name, str) or "." not in name.strip("."):
        raise UsageError(
            f'A summariser is for a class or its dotted name, such as "anndata.AnnData", not {kind!r:.60}.'
        )
    if not callable(function):
        raise UsageError(f"A summariser must be a function, not {type(function).__name__}.")
    _registry.summarisers[name] = function
