"""What one kernel's magics share: the conversation, the model, the tools and the approvals."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from .. import providers, tools
from ..core.conversation import Conversation
from ..core.errors import UsageError, suggest
from ..core.model import Model
from ..core.tool import Tool, tool
from .asking import Person
from .prompt import EXPRESSION, evaluate
from .run_python import python_tool
from .settings import Squilla


def _provider(spec: object) -> str | None:
    return spec.partition(":")[0] if isinstance(spec, str) else None


class Session:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.settings = Squilla(parent=shell)
        self.conversation = Conversation()
        self.person = Person()
        self.hinted = False
        self.added: list[str] = []  # looked up anew for each turn, so that a redefined function counts
        self.removed: set[str] = set()
        self._models: dict[tuple[str, str], Model] = {}

    @functools.cached_property
    def builtin(self) -> dict[str, Tool]:
        return {item.name: item for item in [python_tool(self.shell), *tools.builtin()]}

    def read_spec(self, written: str, namespace: Mapping[str, Any]) -> Any:
        found = EXPRESSION.fullmatch(written)
        return evaluate(found[1], namespace, written) if found else written

    def base_url_for(self, spec: object) -> str:
        """The base URL that is set belongs to the provider that it was set for."""
        chosen = self.settings.model
        same = not chosen or _provider(spec) == _provider(chosen)
        return self.settings.base_url if same and _provider(spec) not in (None, "", "local") else ""

    def model(self, spec: Any = None, base_url: str | None = None) -> Model:
        spec = self.settings.model if spec is None else spec
        base_url = base_url or self.base_url_for(spec)
        if not isinstance(spec, str):
            return providers.resolve(spec, base_url=base_url)
        if (spec, base_url) not in self._models:  # a model remembers things, such as that it can't see
            self._models[spec, base_url] = providers.resolve(spec, base_url=base_url)
        return self._models[spec, base_url]

    def choose_model(self, spec: Any, base_url: str | None) -> Model:
        base_url = base_url or self.base_url_for(spec)
        self._models.pop((spec if isinstance(spec, str) else "", base_url), None)
        model = self.model(spec, base_url)
        self.settings.model, self.settings.base_url = spec, base_url
        return model

    def find_tool(self, name: str, namespace: Mapping[str, Any]) -> Tool:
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

    def tools(self, namespace: Mapping[str, Any], also: Sequence[str] = ()) -> list[Tool]:
        """A function of the user's replaces a built-in tool of the same name."""
        offered = {name: item for name, item in self.builtin.items() if name not in self.removed}
        for name in self.added:
            if name.partition(".")[0] not in namespace:
                raise UsageError(f'The tool "{name}" is gone. Define it again, or run "%squilla tools remove {name}".')
        found = (self.find_tool(name, namespace) for name in [*self.added, *also])
        return list((offered | {item.name: item for item in found}).values())
