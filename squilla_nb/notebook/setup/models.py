"""Which model a turn asks: the one that it names, the kernel's, the saved one, or the embedded one."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ... import _registry, providers
from ...mapping.items import EXPRESSION
from ...types.errors import UsageError
from ...types.model import Model
from ..context.prompt import evaluate
from .saved_model import SavedModel, UnusableModel, saved_model
from .settings import Squilla


def read_spec(written: str, namespace: Mapping[str, Any]) -> Any:
    """Return a model's spec as it was typed, or the object that an expression in it gives."""
    found = EXPRESSION.fullmatch(written)
    return evaluate(found[1], namespace, written) if found else written


def _provider(spec: object) -> str | None:
    return spec.partition(":")[0] if isinstance(spec, str) else None


class ModelChoice:
    """`folder` gives the notebook's, in which a key may be kept."""

    def __init__(self, settings: Squilla, folder: Callable[[], Path]) -> None:
        self._settings, self._folder = settings, folder
        self._models: dict[object, Model] = {}
        self.default: SavedModel | None = None  # for this kernel only, in place of the saved one
        self.chosen: set[str] = set()  # the specs that a command has named
        self.has_hinted = False  # that no model is named

    def _shares_settings(self, spec: object) -> bool:
        """Whether the configured base URL, headers and body apply to this model. They belong to one provider."""
        chosen = self._settings.model
        return _provider(spec) not in (None, "", "local") and (not chosen or _provider(spec) == _provider(chosen))

    def base_url_for(self, spec: object) -> str:
        return self._settings.base_url if self._shares_settings(spec) and _provider(spec) != "acp" else ""

    def get(self, spec: Any = None, base_url: str | None = None) -> Model:
        """Return this model, or else the one that the kernel names, the default one, or the embedded one."""
        spec = self._settings.model if spec is None else spec
        if not spec and self.default:
            return self._built(self.default.spec, base_url or self.default.base_url)
        if not spec and (saved := saved_model()):
            return self._saved(saved, base_url)
        return self._built(spec, base_url or self.base_url_for(spec))

    def default_name(self) -> str:
        """Return the name under which an answer is recorded when no model is named."""
        return default.spec if (default := self.default or saved_model()) else "local"

    def use_by_default(self, spec: str, base_url: str = "") -> Model:
        """Send this kernel's new questions to this model unless another is named. Any model's records still replay."""
        model = self._built(spec, base_url)  # raises for a bad spec
        self.default = SavedModel(spec, base_url)
        return model

    def _saved(self, saved: SavedModel, base_url: str | None) -> Model:
        if not saved.spec:
            return UnusableModel("The file is damaged.")
        try:
            return self._built(saved.spec, base_url or saved.base_url)
        except UsageError as error:
            if base_url:
                raise
            return UnusableModel(str(error))

    def _built(self, spec: Any, base_url: str) -> Model:
        settings = self._settings
        if not isinstance(spec, str):
            return providers.resolve(spec, base_url=base_url)
        extras: dict[str, Any] = {"extra_headers": settings.extra_headers, "extra_body": settings.extra_body}
        if not self._shares_settings(spec) or (settings.base_url and base_url != settings.base_url):
            extras = {}
        key = spec, base_url, repr(extras), _registry.find_provider(spec)
        if key not in self._models:  # cached, as a model learns its limits
            self._models[key] = model = providers.resolve(spec, base_url=base_url, **extras)
            model.look_for_keys_in(self._folder())
        return self._models[key]

    def choose(self, spec: Any, base_url: str | None) -> Model:
        settings, shared = self._settings, self._shares_settings(spec)
        base_url = base_url or self.base_url_for(spec)
        self.get(spec, base_url)  # raises for a bad spec before any setting changes
        if not shared or (settings.base_url and base_url != settings.base_url):
            settings.extra_headers, settings.extra_body = {}, {}
        settings.model, settings.base_url = spec, base_url
        return self.get()
