"""Models by name: `PROVIDER[:NAME]`, split at the first colon."""

from collections.abc import Mapping
from typing import Any

from ..core.errors import UsageError, suggest
from ..core.model import Model
from .presets import PRESETS

PROVIDERS = (*PRESETS, "local")
_MEANT = {"claude": "anthropic", "gpt": "openai", "google": "gemini"}


def resolve(
    spec: str | Model | None,
    *,
    base_url: str | None = None,
    api_key: str | None = None,
    extra_headers: Mapping[str, str] | None = None,
    extra_body: Mapping[str, Any] | None = None,
) -> Model:
    """Build a model. Nothing is contacted, started or downloaded until a turn needs it."""
    if spec is not None and not isinstance(spec, str | Model):
        raise UsageError(f'A model is "PROVIDER:NAME" or a model object, not {type(spec).__name__}.')
    provider, _, name = ("" if isinstance(spec, Model) else spec or "local").strip().partition(":")
    if provider in PRESETS:
        from .hosted import HostedModel

        return HostedModel(provider, name, base_url, api_key, extra_headers or {}, extra_body or {})
    if not isinstance(spec, Model) and provider != "local":
        meant = next((known for word, known in _MEANT.items() if provider.lower().startswith(word)), None)
        meant = meant or next((known for known in PROVIDERS if provider.startswith(f"{known}-")), provider)
        raise UsageError(
            f'There is no provider "{provider}".{suggest(meant, PROVIDERS)} '
            f"A model is PROVIDER[:NAME], and the providers are {', '.join(PROVIDERS)}."
        )
    if base_url or api_key or extra_headers or extra_body:
        kind = "A model object" if isinstance(spec, Model) else "The embedded model"
        raise UsageError(f'{kind} takes no base URL, key, headers or body. For a server, name "openai-chat:NAME".')
    if isinstance(spec, Model):
        return spec
    from .local import LocalModel

    return LocalModel(name)
