"""What plug-ins have registered, and the loading of those that are installed."""

import sys
import types
from collections.abc import Callable
from typing import Any

from .providers import PROVIDERS
from .runtime.results import summary
from .text import one_line
from .types.errors import UsageError
from .types.tool import Tool

GROUP = "squilla_nb.plugins"
tools: dict[str, Tool] = {}
summarisers: dict[str, Callable[..., str]] = {}  # by the dotted name of a class
own_summarisers: dict[str, Callable[..., str]] = {}  # ours, kept apart so that any plug-in's goes first
_loaded = False
_warned: set[str] = set()
_unshown: list[str] = []


def load_installed() -> None:
    """Import each installed plug-in, once. What the user has registered already wins over theirs."""
    global _loaded
    if _loaded:
        return
    import importlib.metadata

    users_tools, users_summarisers, users_providers = dict(tools), dict(summarisers), dict(PROVIDERS)
    for entry in importlib.metadata.entry_points(group=GROUP):
        try:
            if not isinstance(entry.load(), types.ModuleType):
                raise TypeError("its entry point must name a module")
        except (Exception, SystemExit) as error:
            _warn(f'The plug-in "{entry.name}" ({entry.value}) did not load', error)
    tools.update(users_tools)
    summarisers.update(users_summarisers)
    PROVIDERS.update(users_providers)
    _loaded = True


def find_provider(spec: object) -> object:
    """Return the factory of the model that a spec names, or None. If it is not known, load the plug-ins first."""
    name = spec.strip().partition(":")[0] if isinstance(spec, str) else ""
    if name and name not in PROVIDERS:
        load_installed()
        if name not in PROVIDERS and _unshown:
            raise UsageError(" ".join([f'There is no provider "{name}".', *new_warnings()]))
    return PROVIDERS.get(name)


def dotted_name(kind: Any) -> str:
    return f"{getattr(kind, '__module__', '')}.{getattr(kind, '__qualname__', type(kind).__name__)}"


def summarise(value: object, *, detailed: bool, values: bool) -> str | None:
    """Return a plug-in's description of a value. It is None if there is none or it fails."""
    load_installed()
    if (function := _summariser_for(type(value), summarisers)) is None:
        return None
    try:
        if not isinstance(text := function(value, detailed=detailed, values=values), str):
            raise TypeError(f"it returned a {type(text).__name__}, not text")
    except (Exception, SystemExit) as error:
        _warn(f"The summariser {dotted_name(function)} failed", error)
        return None
    return text


def own_summariser_for(kind: type) -> Callable[..., str] | None:
    return _summariser_for(kind, own_summarisers)


def _summariser_for(kind: type, among: dict[str, Callable[..., str]]) -> Callable[..., str] | None:
    """Return the summariser of the nearest base class. A name may be where a class is defined, or is exported."""
    for base in kind.__mro__ if among else ():
        defined_as = dotted_name(base)
        for name, function in list(among.items()):
            module, _, attribute = name.rpartition(".")
            if name == defined_as or getattr(sys.modules.get(module), "__dict__", {}).get(attribute) is base:
                return function
    return None


def _warn(what: str, error: BaseException) -> None:
    if what not in _warned:
        _warned.add(what)
        _unshown.append(f"{what}: {one_line(summary(error), 200).rstrip('.')}. All else works without it.")


def new_warnings() -> list[str]:
    """Return the warnings that the user has not seen yet."""
    return [_unshown.pop(0) for _ in range(len(_unshown))]
