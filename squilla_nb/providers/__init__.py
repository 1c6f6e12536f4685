"""Models by name: `PROVIDER[:NAME]`, split at the first colon."""

from ..core.errors import UsageError, suggest
from ..core.model import Model

PROVIDERS = ("openai-chat", "local")


def resolve(spec: str | Model | None, *, base_url: str | None = None, api_key: str | None = None) -> Model:
    """Build a model. Nothing is contacted, started or downloaded until a turn needs it."""
    if isinstance(spec, Model):
        if base_url or api_key:
            raise UsageError("A model object takes no base URL or key. Drop them, or name a model instead.")
        return spec
    if spec is not None and not isinstance(spec, str):
        raise UsageError(f'A model is "PROVIDER:NAME" or a model object, not {type(spec).__name__}.')
    provider, _, name = (spec or "local").strip().partition(":")
    if provider == "local":
        if base_url:
            raise UsageError('The embedded model takes no base URL. For your own server, name "openai-chat:NAME".')
        from .local import LocalModel

        return LocalModel(name)
    if provider == "openai-chat":
        from .openai_chat import ChatModel

        return ChatModel(name, base_url, api_key)
    raise UsageError(
        f'There is no provider "{provider}".{suggest(provider, PROVIDERS)} '
        f"A model is PROVIDER[:NAME], and the providers are {', '.join(PROVIDERS)}."
    )
