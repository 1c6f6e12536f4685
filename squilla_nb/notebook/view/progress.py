"""Formats a map's progress: its counts, speed and cost."""

from ...text import plural
from ...types.cost import cached_share, dollars
from ...types.events import MapProgress


def counts(progress: MapProgress) -> str:
    """Return the item counts, such as "39 of 40 items, 1 failed"."""
    answered, total = progress.done - progress.failed, plural(progress.total, "item")
    said = total if answered == progress.total else f"{answered:,} of {total}"
    return said + (f", {progress.failed:,} failed" if progress.failed else "")


def rate(progress: MapProgress, elapsed: float) -> float:
    """Return the items finished per second, not counting pauses or those reused from earlier runs. 0 if it waits."""
    working = elapsed - progress.paused_seconds
    waits = progress.is_paused or progress.is_batch
    return (progress.done - progress.reused) / working if working > 0 and not waits else 0


def speed(per_second: float) -> str:
    return f"{per_second:,.{int(per_second < 10)}f} a second" if per_second >= 1 else f"{60 * per_second:.1f} a minute"


def spending(progress: MapProgress) -> str:
    usage = progress.usage
    tokens = usage.input_tokens + usage.output_tokens
    spent = dollars(usage.cost) if usage.cost is not None else plural(tokens, "token") if tokens else ""
    return ", ".join(filter(None, [spent, cached_share(usage)]))


def projected(progress: MapProgress) -> str:
    """Return what all the items will have cost, those of earlier runs too, if the rest cost what this run's did."""
    asked, cost = progress.done - progress.reused, progress.usage.cost
    if not cost or not asked or progress.done == progress.total or progress.is_batch:
        return ""
    this_run = cost / asked * (progress.total - progress.reused)
    return f"about {dollars(progress.earlier_cost + this_run)} in all"
