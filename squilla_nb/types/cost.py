"""Works out and formats what a reply cost. An unknown price stays unknown."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from .messages import Usage

if TYPE_CHECKING:
    from .model import Model

CACHE_WRITE_FACTOR = 1.25  # times the input price, as both Anthropic and OpenAI charge


def priced(usage: Usage, model: "Model", reported: str | None, own_prices: Mapping[str, Sequence[float]]) -> Usage:
    """Return the usage with its cost: by the user's price, else the server's figure, else the list price.

    `reported` is the model's name as its server gave it.
    """
    if price := own_prices.get(reported or "") or own_prices.get(model.label):
        return dataclasses.replace(usage, cost=cost_at(price, usage))
    if usage.cost is None:
        return dataclasses.replace(usage, cost=model.list_price(reported or model.label, usage))
    return usage


def cost_at(price: Sequence[float], usage: Usage) -> float:
    """Return the dollars for a usage. A price is per million tokens: input, output[, cache read[, cache write]]."""
    read_price = price[2] if len(price) > 2 else price[0]
    write_price = price[3] if len(price) > 3 else CACHE_WRITE_FACTOR * price[0]
    plain = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens
    cached = usage.cache_read_tokens * read_price + usage.cache_write_tokens * write_price
    return (plain * price[0] + usage.output_tokens * price[1] + cached) / 1e6


def cached_share(usage: Usage) -> str:
    """Return such as "90% cached", or "" if nothing was read from a prompt cache."""
    share = 100 * usage.cache_read_tokens // max(1, usage.input_tokens)
    return f"{share}% cached" if share else ""


def dollars(cost: float) -> str:
    if 0 < cost < 0.0001:
        return "under $0.0001"
    digits = 2 if cost >= 1 or not cost else 3 if cost >= 0.01 else 4
    return f"${cost:,.{digits}f}"
