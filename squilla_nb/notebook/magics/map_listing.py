"""What a map's output says of its answers and failures."""

import re
from collections.abc import Callable
from typing import Any

from ...mapping.items import Items
from ...mapping.results import Results
from ...text import one_line, plural

_SHOWN = 5  # of the answers, of the failures, and of one cause's labels


def listing(results: Results, name_of: Callable[[int], str]) -> str:
    """Return the first answers and failures, a line each. `name_of` names an item by its position."""

    def lines(found: list[tuple[int, Any]], prefix: str = "", advice: str = "") -> list[str]:
        texts = ((at, value if isinstance(value, str) else repr(value)) for at, value in found[:_SHOWN])
        more = [f"… and {len(found) - _SHOWN:,} more{advice}"] if len(found) > _SHOWN else []
        return [*(f"{name_of(at)}: {one_line(prefix + text, 300)}" for at, text in texts), *more]

    answers = [(position, value) for position, value in enumerate(results) if value is not None]
    return "\n".join([*lines(answers), *lines(list(results.errors.items()), "failed: ", "; see .errors")])


def failure_notes(results: Results, items: Items) -> list[str]:
    """Return a note for each of the commonest causes of failure, with the items' labels, and how to retry."""
    causes: dict[str, list[int]] = {}
    errors = results.errors
    for position, error in errors.items():  # numbers and quoted replies differ within one cause
        causes.setdefault(re.sub(r'It said ".*|(?<!answered )\b\d[\d,.]*', "", error), []).append(position)
    notes = []
    for positions in sorted(causes.values(), key=len, reverse=True)[:3]:
        labels = ", ".join(items.name_of(at) for at in positions[:_SHOWN]) + ", …" * (len(positions) > _SHOWN)
        where = "position" if items.index is None else "index"
        notes.append(
            f"{plural(len(positions), 'item')} failed, at {where} {labels}: {one_line(errors[positions[0]], 300)}"
        )
    return notes and [*notes, "To ask again for the failed items alone, add --retry."]
