"""Tells where each setting's value came from."""

import os
from typing import Any

from ...types.cost import dollars
from .project_limits import NAMES, overriding
from .settings import Squilla

_ALWAYS_NAMED = ("approve", "privacy", "budget", "replay")
_VARIABLES = ("model", "base_url", "approve", "replay", "skills")  # each has one, such as SQUILLA_MODEL
_DEFAULT = "the default"


class Origins:
    """Made when the extension is loaded, so that it can tell the user's configuration from what cells set later."""

    def __init__(self, settings: Squilla) -> None:
        self._settings = settings
        self._configured = set(settings.config.get("Squilla", ()))
        self._set_here: set[str] = set()
        settings.observe(self._note_change)

    def _note_change(self, change: Any) -> None:
        self._set_here.add(change["name"])

    def of(self, name: str) -> str:
        settings = self._settings
        if name in NAMES and (limit := overriding(settings.limits, name, settings.wanted(name))):
            return str(limit.path)
        if name in self._set_here:
            return "this kernel"
        if name in self._configured:
            return "the IPython configuration"
        variable = f"SQUILLA_{name.upper()}"
        given = os.environ.get(variable, "").strip() if name in _VARIABLES else ""
        return variable if given and given.lower() == str(settings.wanted(name)).lower() else _DEFAULT

    def lines(self) -> list[str]:
        """Return a line for each origin. Only the main settings' values are shown, as others may hold a key."""
        by_origin: dict[str, list[str]] = {}
        for name in dict.fromkeys([*_ALWAYS_NAMED, *self._settings.trait_names(config=True)]):
            origin = self.of(name)
            if name in _ALWAYS_NAMED or origin != _DEFAULT:
                by_origin.setdefault(origin, []).append(self._named(name))
        lines = [f"From {origin}: {', '.join(names)}." for origin, names in by_origin.items()]
        return [*lines, *self._idle_limits()]

    def _named(self, name: str) -> str:
        if name not in _ALWAYS_NAMED:
            return name
        value = getattr(self._settings, name)
        if name == "budget":
            return "no budget" if value is None else f"budget {dollars(value)}"
        return f"{name} {value if isinstance(value, str) else 'by a function'}"

    def _idle_limits(self) -> list[str]:
        looser = (limit for limit in self._settings.limits if limit.value != getattr(self._settings, limit.name))
        return [f"Not used, as a project can only tighten: {it.name} {it.value} in {it.path}." for it in looser]
