"""Builds a model from its name, `PROVIDER[:NAME]`, which is split at the first colon."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from .. import _private
from ..types.errors import UsageError, suggest
from ..types.model import Model
from .presets import PRESETS

# Each is called with the model's name, and the keywords base_url, api_key, extra_headers and extra_body.
PROVIDERS: dict[str, Callable[..., Model]] = {}
_SUGGESTED_PROVIDERS = {"claude": "anthropic", "gpt": "openai", "google": "gemini", "aws": "bedrock", "gcp": "vertex"}


def register_provider(name: str, factory: Callable[..., Model]) -> None:
    PROVIDERS[name] = factory


def resolve(
    spec: str | Model | None,
    *,
    base_url: str | None = None,
    api_key: str | Callable[[], Any] | None = None,
    extra_headers: Mapping[str, str] | None = None,
    extra_body: Mapping[str, Any] | None = None,
) -> Model:
    """Build a model. Nothing is contacted, started or downloaded until a turn needs it."""
    options = {"base_url": base_url, "api_key": api_key, "extra_headers": extra_headers, "extra_body": extra_body}
    if isinstance(spec, Model):
        _refuse_options("A model object", options)
        return spec
    if spec is not None and not isinstance(spec, str):
        raise UsageError(f'A model is "PROVIDER:NAME" or a model object, not {type(spec).__name__}.')
    provider, _, name = (spec or "local").strip().partition(":")
    if provider not in PROVIDERS:
        meant = next((known for word, known in _SUGGESTED_PROVIDERS.items() if provider.lower().startswith(word)), None)
        meant = meant or next((known for known in PROVIDERS if provider.startswith(f"{known}-")), provider)
        raise UsageError(
            f'There is no provider "{provider}".{suggest(meant, PROVIDERS)} '
            f"A model is PROVIDER[:NAME], and the providers are {', '.join(PROVIDERS)}."
        )
    return PROVIDERS[provider](name, **options)


def _refuse_options(kind: str, options: Mapping[str, Any]) -> None:
    if any(options.values()):
        raise UsageError(f'{kind} takes no base URL, key, headers or body. For a server, name "openai-chat:NAME".')


def _hosted(provider: str, name: str, **options: Any) -> Model:
    _private.import_httpx_lightly()
    from .clouds import CloudModel
    from .hosted import HostedModel

    headers, body = options["extra_headers"] or {}, options["extra_body"] or {}
    kind = HostedModel if PRESETS[provider].protocol else CloudModel
    return kind(provider, name, options["base_url"], options["api_key"], headers, body)


def _local(name: str, **options: Any) -> Model:
    from .local import LocalModel

    _refuse_options("The embedded model", options)
    return LocalModel(name)


def _outside_agent(name: str, *, extra_body: Mapping[str, Any] | None, **options: Any) -> Model:
    from .acp.model import OutsideAgent

    if any(options.values()):
        raise UsageError("An outside agent takes no base URL, key or headers. Set those up in the agent itself.")
    return OutsideAgent(name, extra_body or {})


for _name in PRESETS:
    register_provider(_name, functools.partial(_hosted, _name))
register_provider("local", _local)
register_provider("acp", _outside_agent)
