"""Decides which of a map's items keep an earlier result, and which are asked."""

from collections import Counter
from collections.abc import Mapping, Sequence

from ..features.masking import Mask
from ..journal.map_journal import MapJournal
from ..journal.map_record import Item
from ..journal.record import digest
from ..types.messages import Message
from .plan import Plan

_ROUNDING = 1e-12  # dollars


def is_spent(budget: float | None, spent: float) -> bool:
    return budget is not None and spent >= budget - _ROUNDING


def keys_of(messages: Sequence[Message], mask: Mask, digest_mask: Mask, plan: Plan, journal: MapJournal) -> list[str]:
    """Return each message's key. One that an earlier release masked more widely keeps the key that it had then."""
    keys, known = _keys(messages, mask, plan, journal), journal.known
    if plan.fresh or not known or known.keys() >= set(keys):
        return keys
    pairs, taken = zip(keys, _keys(messages, digest_mask, plan, journal), strict=True), set(keys)
    return [former if key not in known and former in known and former not in taken else key for key, former in pairs]


def _keys(messages: Sequence[Message], mask: Mask, plan: Plan, journal: MapJournal) -> list[str]:
    """Return a key for each message: a digest of it, numbered for duplicates so that each gets its own turn."""
    contents = [digest(mask(item.text), [image.base64 for image in item.images])[:20] for item in messages]
    asks_again = journal.known if plan.fresh or plan.retry else {}
    twins = {content: iter(_twins(content, count, asks_again)) for content, count in Counter(contents).items()}
    return [next(twins[content]) for content in contents]


def _twins(content: str, count: int, known: Mapping[str, Item]) -> list[str]:
    """Return the keys of equal items. When only some of those known are asked again, the failed ones are meant."""
    keys = [content, *(f"{content}.{number}" for number in range(1, count))]
    while (key := f"{content}.{len(keys)}") in known:
        keys.append(key)
    if len(keys) > count:
        keys.sort(key=lambda key: key in known and not known[key].failure)
    return keys[:count]


def earlier_results(keys: Sequence[str], plan: Plan, journal: MapJournal) -> dict[int, Item]:
    """Return the results that stand, by position. A fresh run that was stopped is finished before another begins."""
    can_ask = not is_spent(plan.budget, journal.spent)
    if plan.fresh and (plan.strict or (can_ask and not any(map(journal.is_outdated, keys)))):
        journal.outdate(keys)
        return {}
    found = {}
    for position, key in enumerate(keys):
        item = journal.known.get(key)
        if item is None and plan.strict:
            item = journal.server_errors.get(key)
        if item is None or journal.is_outdated(key):
            continue
        if item.failure and plan.retry and can_ask and not plan.strict:
            continue
        if plan.budget in journal.budgets and is_spent(plan.budget, item.spent_before):
            continue  # this budget once ended a run before this item, so give the same results as then
        found[position] = item
    return found
