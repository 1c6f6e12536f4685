"""The providers' batch services. A request's body is written, and its reply read, by the ordinary protocol."""

from .. import wire
from .anthropic import AnthropicBatches
from .gemini import GeminiBatches
from .openai import OpenAIBatches
from .service import BatchService

_SERVICES: dict[str, type[BatchService]] = {
    "anthropic": AnthropicBatches,
    "openai": OpenAIBatches,
    "gemini": GeminiBatches,
}


def service_for(name: str, target: wire.Target) -> BatchService:
    return _SERVICES[name](target)
