"""Puts right a typed answer that the model copied badly from its code's output."""

import json
import re
from typing import Any

from .fences import unfenced

_DECIMAL = re.compile(r"(?<![\w.])-?\d+\.\d+(?:e[-+]?\d+)?(?![\w.])")
_SORTS = re.compile(r"\b(sort\w*|argsort|nlargest|nsmallest|most_common)\(")
_ASKS_FOR_ROUNDING = re.compile(r"round|decimal|digit|nearest|significant|places", re.IGNORECASE)
_ASKS_FOR_ANOTHER_ORDER = re.compile(r"alphabet|revers", re.IGNORECASE)


def as_printed(answer: str, prompt: str, code: str, output: str) -> str:
    """Return the JSON answer with the output's own digits, and with a list in the order that the code sorted it."""
    try:
        written = value = json.loads(unfenced(answer))
        if not _ASKS_FOR_ROUNDING.search(prompt):
            value = _with_all_digits(value, {float(found) for found in _DECIMAL.findall(output)})
    except (ValueError, RecursionError):
        return answer
    if isinstance(value, list) and _SORTS.search(code) and not _ASKS_FOR_ANOTHER_ORDER.search(prompt):
        value = _in_printed_order(value, output)
    return answer if value == written else json.dumps(value, ensure_ascii=False)


def _with_all_digits(value: Any, printed: set[float]) -> Any:
    """Replace each float that is a shortened copy of just one printed number."""
    if isinstance(value, dict):
        return {key: _with_all_digits(item, printed) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_all_digits(item, printed) for item in value]
    if not isinstance(value, float) or value.is_integer() or "e" in repr(value):
        return value
    last_digit = 10.0 ** -len(repr(value).partition(".")[2])
    sources = [number for number in printed if abs(number - value) < 0.999 * last_digit]
    return sources[0] if len(sources) == 1 else value


def _in_printed_order(items: list[Any], output: str) -> list[Any]:
    """Order texts as the output has them, if each stands there just once. A list that was read from the end stays."""
    places = {}
    for item in items:
        found = list(re.finditer(rf"(?<!\w){re.escape(item)}(?!\w)", output)) if isinstance(item, str) else []
        if len(found) != 1:
            return items
        places[item] = found[0].start()
    printed = sorted(items, key=places.__getitem__)
    is_read_from_the_end = items == printed[::-1] and items != sorted(items)
    return items if is_read_from_the_end else printed
