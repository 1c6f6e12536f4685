"""List prices and context windows, from the data that ships with genai-prices. Nothing is fetched."""

import functools
from collections.abc import Mapping
from typing import Any

from ..types.messages import Usage


def _calculate(provider: str, model: str, usage: Usage, context: Mapping[str, str] | None = None) -> Any:
    import genai_prices

    counted = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    try:
        return genai_prices.calc_price(counted, model, provider_id=provider, price_context=context or None)
    except (LookupError, ValueError):
        return None


def tier_in(body: Mapping[str, Any]) -> dict[str, str]:
    """Return the fields of a request that choose another price, as genai-prices names them."""
    chosen = {"service_tier": body.get("service_tier") or body.get("serviceTier"), "speed": body.get("speed")}
    return {name: str(value).lower() for name, value in chosen.items() if value}


def cost(provider: str, model: str, usage: Usage, context: Mapping[str, str] | None = None) -> float | None:
    found = _calculate(provider, model, usage, context)
    return float(found.total_price) if found else None


@functools.lru_cache(maxsize=64)
def window(provider: str, model: str) -> int | None:
    found = _calculate(provider, model, Usage())
    return found.model.context_window if found else None
