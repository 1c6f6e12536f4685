"""Which of the user's values earlier releases masked. Their records rest on it, so it must never change."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ...features.masking import MASK, Suspect
from ...features.masking_legacy import is_secret
from ...features.secrets import is_plain_setting, looks_secret
from ..values import attributes_of, kind_of, variables

ENTRIES = 50  # of one dict or object; settings are small, and data is not
ASSIGNED = re.compile(
    r"""\b(\w{1,60})(["']?\]?[ \t]*(?::[ \t]*str[ \t]*)?[=:][ \t]*[rb]?["'])([^"'\n]{1,500})(?=["'])"""
)
ENV_MAGIC = re.compile(r"(?:^%env |^%set_env |\bexport )(\w+)([= ]+)([^\s'\"$]+)", re.MULTILINE)


def _former(name: str, value: str, was_secret: bool) -> Suspect:
    return Suspect(name, value, False, "secret" if was_secret else "suspect")


def literal_secrets(code: str) -> Iterator[Suspect]:
    """Yield the strings that a cell spells out under a secret-looking name."""
    for found in itertools.chain(ASSIGNED.finditer(code), ENV_MAGIC.finditer(code)):
        if looks_secret(found[1], found[3]) and not MASK.search(found[3]):
            yield _former(found[1], found[3], found.re is ENV_MAGIC or is_secret(found[1], found[3]))


def secrets_in(shell: Any) -> Iterator[Suspect]:
    """Yield the strings under secret-looking names: in variables, and two levels down in what may hold settings."""

    def search(name: str, value: Any, path: str, depth: int, in_suspect: bool, in_secret: bool) -> Iterator[Suspect]:
        suspect = in_suspect or looks_secret(name, value)
        secret = suspect and (is_secret(name, value) or (in_secret and not is_plain_setting(name)))
        if type(value) is str:
            yield from [_former(path, value, secret)] if suspect else []
        elif depth:
            for key, item in list(itertools.islice(entries(value, of_lists=suspect), ENTRIES)):
                if type(key) in (str, int):
                    inner = name if type(key) is int and kind_of(value) != "dict" else str(key)
                    yield from search(inner, item, f"{path}.{key}", depth - 1, suspect, secret)

    for name, value in variables(shell):
        with contextlib.suppress(RuntimeError):  # another thread is changing it
            yield from search(name, value, name, 2, False, False)


def entries(value: Any, *, of_lists: bool) -> Iterable[tuple[Any, Any]]:
    match kind_of(value):
        case "dict":
            return dict.items(value)
        case "list" | "tuple" if of_lists:
            return enumerate(list.__iter__(value) if isinstance(value, list) else tuple.__iter__(value))
        case "record" | "other":
            return attributes_of(value).items()
    return ()
