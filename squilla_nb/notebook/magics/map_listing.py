"""What a map's output says of its answers and failures."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from ...mapping.items import Items
from ...mapping.labels.classes import label_fields, name_of
from ...mapping.result_list import fields_of
from ...mapping.results import Results
from ...text import one_line, plural

_SHOWN = 5  # of the answers, of the failures, and of one cause's labels
_MOST_COUNTED = 12  # classes


def listing(results: Results, row_name: Callable[[int], str]) -> str:
    """Return the first answers and failures, a line each. `row_name` names an item by its position."""

    def lines(found: list[tuple[int, Any]], prefix: str = "", advice: str = "") -> list[str]:
        texts = ((at, value if isinstance(value, str) else repr(value)) for at, value in found[:_SHOWN])
        more = [f"… and {len(found) - _SHOWN:,} more{advice}"] if len(found) > _SHOWN else []
        return [*(f"{row_name(at)}: {one_line(prefix + text, 300)}" for at, text in texts), *more]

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


def count_notes(results: Results, ties: int) -> list[str]:
    """Return the answers' counts by class, a note for each field that has classes, and how often repeats agreed."""
    outcomes = zip(results._originals or (), results._outcomes, strict=False)
    rows = [fields_of(answer) for answer, (error, _, _) in outcomes if error is None]
    listed = label_fields(results._provenance.schema if results._provenance else None)
    notes = []
    for field in results._fields:
        labels = [row.get(field) for row in rows]
        if not all(label is None or isinstance(label, str | int) for label in labels):
            continue
        counts = Counter(labels)
        if rows and (field in listed or len(counts) <= min(_MOST_COUNTED, len(rows) / 2)):
            commonest = sorted(counts, key=lambda label: (-counts[label], name_of(label)))[:_MOST_COUNTED]
            said = [f"{one_line(name_of(c), 40)} {counts[c]:,} ({counts[c] / len(rows):.0%})" for c in commonest]
            said += [f"and {len(counts) - len(commonest):,} more"] if len(counts) > len(commonest) else []
            notes.append(f"{'Counts' if field == 'value' else one_line(field, 40)}: {', '.join(said)}.")
    if rates := [rate for rate in results._consistency or () if rate is not None]:
        tied = f" {ties:,} tied, and took the answer that was asked first." if ties else ""
        notes.append(f"All the repeats agreed on {rates.count(1):,} of {plural(len(rates), 'item')}.{tied}")
    return notes


def how_to_use(results: Results, name: str) -> str:
    """Return the way to put the answers beside their rows. The list itself goes wrong once the table is sorted."""
    if results._library != "pandas":
        return f"{name}.to_series() gives the answers as a column, in the items' order."
    field = "" if results._fields == ["value"] else repr(next(iter(results._fields), ""))
    return f"Add them to your table with {name}.to_series({field}), which keeps each with its row."
