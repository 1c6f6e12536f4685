"""Projects a whole map's tokens and cost from a sample of its items."""

import statistics
from collections.abc import Callable, Sequence

from ..journal.map_record import Item
from ..providers.faults import TOO_LONG
from ..text import plural
from ..types.cost import cost_at, dollars
from ..types.messages import Usage

ITEM_TOO_LONG = "This item is too long for the model. Cut it or split it."
_TYPICAL_PRICE = (1, 5, 0.1)  # only its ratios count
_GOOD_FIT = 0.9  # the least correlation at which tokens are taken to follow a line


def reworded(failure: str) -> str:
    """Return an item's failure without the advice that suits only a conversation."""
    return failure.replace(TOO_LONG, ITEM_TOO_LONG)


def projected_usage(
    sample: Sequence[tuple[int, Item]], rest: Sequence[int], price: Callable[[Usage], float | None], *, is_cached: bool
) -> Usage | None:
    """Return the tokens and cost of the sample and the rest together, or None if the model reports no usage.

    Each item of the sample, and of the rest, comes with the size of its request in bytes. Items that the server
    rejected cost nothing, so they say nothing of the rest, except where they were too long.
    """
    if not (paid := [(size, item.usage) for size, item in sample if item.usage.input_tokens]):
        return None
    too_long = [size for size, item in sample if item.failure and reworded(item.failure).endswith(ITEM_TOO_LONG)]
    limit = max(min(too_long), max(size for size, _ in paid) + 1) if too_long else float("inf")
    sizes = [size for size in rest if size < limit]
    used = sum((usage for _, usage in paid), Usage())
    each = _typical(paid, statistics.fmean(sizes), is_cached) if sizes else Usage()
    tokens_in = used.input_tokens + each.input_tokens * len(sizes)
    tokens_out = used.output_tokens + each.output_tokens * len(sizes)
    if used.cost is None:
        return Usage(tokens_in, tokens_out)
    if (cost_of_each := price(each)) is None:  # only the server knows its prices
        cost_of_each = used.cost * cost_at(_TYPICAL_PRICE, each) / cost_at(_TYPICAL_PRICE, used)
    return Usage(tokens_in, tokens_out, cost=used.cost + cost_of_each * len(sizes))


def sample_note(sampled: int, total: int, spent: float, whole: Usage | None) -> str:
    """Return what a sample says of the whole map's cost."""
    said = f"This was a sample of {sampled:,} from {plural(total, 'item')}."
    if whole is None:
        return f"{said} The model reports no usage, so the full cost is unknown."
    if whole.cost is None:
        tokens = f"{whole.input_tokens:,} tokens in and {whole.output_tokens:,} out"
        return f"{said} No price is known; all would take about {tokens}."
    return f"{said} It cost {dollars(spent)}, so all would cost about {dollars(whole.cost)}."


def _typical(paid: Sequence[tuple[int, Usage]], size: float, is_cached: bool) -> Usage:
    """Return the likely usage of an item of this size, once the prompt cache is warm."""
    sizes = [size for size, _ in paid]
    inputs, outputs = [usage.input_tokens for _, usage in paid], [usage.output_tokens for _, usage in paid]
    tokens_in = _on_a_line(sizes, inputs, size) or round(size * sum(inputs) / sum(sizes))
    tokens_out = _on_a_line(sizes, outputs, size) or round(statistics.fmean(outputs))
    warm = sorted((usage for _, usage in paid), key=lambda usage: usage.cache_read_tokens)[len(paid) // 2]
    if is_cached and not warm.cache_read_tokens:  # what the first item wrote, the others will read
        return Usage(tokens_in, tokens_out, min(warm.cache_write_tokens, tokens_in))
    read = min(warm.cache_read_tokens, tokens_in)
    written_share = warm.cache_write_tokens / max(1, warm.input_tokens - warm.cache_read_tokens)
    return Usage(tokens_in, tokens_out, read, round(written_share * (tokens_in - read)))


def _on_a_line(sizes: Sequence[int], tokens: Sequence[int], size: float) -> int | None:
    """Return the tokens for this size by a straight line, or None if the sample does not show one clearly."""
    if len(sizes) < 3 or max(sizes) - min(sizes) < 100 or len(set(tokens)) < 2:
        return None
    if statistics.correlation(sizes, tokens) < _GOOD_FIT:
        return None
    line = statistics.linear_regression(sizes, tokens)
    return max(1, round(line.intercept + line.slope * size))
