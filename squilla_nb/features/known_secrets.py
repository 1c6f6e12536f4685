"""The values that are known to be the user's secrets, and where each is masked."""

import json
import os
import re
import urllib.parse
from typing import NamedTuple

from .secrets import is_random

LONG = 12  # characters; so long a value is masked even inside a word
_RECOGNISABLE = 20  # leading characters that identify a secret, even where a table or log has cut it short
_SHORTEST = 4
_SHORTEST_MIXED = 6  # that is masked wherever it stands as a word, if it is more than letters or digits
_SHORTEST_PLAIN = 8
# As passwords these protect nothing, and as words they are everywhere.
_DEFAULTS = {"admin", "administrator", "airflow", "default", "guest", "mysql", "neo4j", "postgres", "root", "test"}
_DEFAULTS |= {"database", "jupyter", "localhost", "postgresql", "user", "username"}


class _Secret(NamedTuple):
    start: str  # is in any text that holds it
    pattern: re.Pattern[str]
    mask: str
    could_be_data: bool


class KnownSecrets:
    """Remembers each secret, since a deleted variable's value may still be in a cell or file."""

    def __init__(self) -> None:
        self._by_value: dict[str, _Secret] = {}
        self._longest_first: list[_Secret] = []

    def __contains__(self, value: str) -> bool:
        return value in self._by_value

    def add(self, value: str, mask: str) -> None:
        value = value.strip()
        if value in self._by_value or len(value) < _SHORTEST or value.lower() in _DEFAULTS:
            return
        if re.search(r"[/\\.]", value) and os.path.exists(value):  # `credentials` often holds a path
            return
        is_plain = bool(re.fullmatch(r"[^\W\d_]+(?:[ ,.'’_-]+[^\W\d_]+)*\.?|\d+", value)) and not is_random(value)
        could_be_data = is_plain or len(value) < _SHORTEST_PLAIN
        for form in (value, urllib.parse.quote_plus(value, errors="replace"), json.dumps(value)[1:-1]):
            secret = _Secret(form[:_RECOGNISABLE], re.compile(_pattern(form, is_plain)), mask, could_be_data)
            self._by_value.setdefault(form, secret)
        self._longest_first = [self._by_value[form] for form in sorted(self._by_value, key=len, reverse=True)]

    def masked(self, text: str, *, spares_data: bool = False) -> str:
        """Return the text without the secrets. `spares_data` leaves words, numbers and short codes."""
        for secret in self._longest_first:
            if secret.start in text and not (spares_data and secret.could_be_data):
                text = secret.pattern.sub(secret.mask, text)
        return text


def _pattern(value: str, is_plain: bool) -> str:
    """Return where a value counts as the secret. The shorter it is, the likelier it is to be something else."""
    whole = re.escape(value)
    if len(value) >= _RECOGNISABLE:
        start, rest = re.escape(value[:_RECOGNISABLE]), re.escape(value[_RECOGNISABLE:])
        return rf"{start}(?:{rest}|[\w+/=-]{{0,{len(value)}}}+(?=\.\.\.|…|\n\[|$))"
    if len(value) >= LONG:
        return whole
    if len(value) >= (_SHORTEST_PLAIN if is_plain else _SHORTEST_MIXED):
        return rf"(?:(?<![A-Za-z0-9])(?<!\d\.)|(?<=\\n)|(?<= -p))(?<!\[masked:){whole}(?![A-Za-z0-9]|\.\d)"
    return rf"(?m)(?:^|(?<=^')){whole}(?='?\r?$)"  # printed alone
