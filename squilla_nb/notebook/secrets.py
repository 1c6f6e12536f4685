"""Finds the user's secrets in their code and their variables."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ..features.masking import MASK, Suspect
from ..features.secrets import is_plain_setting, is_secret, looks_secret
from .values import attributes_of, kind_of, variables

_ENTRIES = 50  # of one dict or object; settings are small, and data is not
_ASSIGNED = re.compile(
    r"""\b(\w{1,60})(["']?\]?[ \t]*(?::[ \t]*str[ \t]*)?[=:][ \t]*[rb]?["'])([^"'\n]{1,500})(?=["'])"""
)
_ENV_MAGIC = re.compile(r"(?:^%env |^%set_env |\bexport )(\w+)([= ]+)([^\s'\"$]+)", re.MULTILINE)


def literal_secrets(code: str) -> Iterator[Suspect]:
    """Yield the strings that a cell spells out under a secret-looking name."""
    for found in itertools.chain(_ASSIGNED.finditer(code), _ENV_MAGIC.finditer(code)):
        if looks_secret(found[1], found[3]) and not MASK.search(found[3]):
            yield Suspect(found[1], found[3], found.re is _ENV_MAGIC or is_secret(found[1], found[3]))


def without_literal_secrets(code: str) -> str:
    """Mask the secrets that the code spells out, including those too short to mask everywhere."""
    for name, value, _ in {suspect for suspect in literal_secrets(code) if suspect.is_secret}:
        code = re.sub(rf"""(?<=["'= ]){re.escape(value)}(?=["'\s]|$)""", f"[masked:{name}]", code)
    return code


def secrets_in(shell: Any) -> Iterator[Suspect]:
    """Yield the strings under secret-looking names: in variables, and two levels down in what may hold settings."""

    def search(name: str, value: Any, path: str, depth: int, in_suspect: bool, in_secret: bool) -> Iterator[Suspect]:
        suspect = in_suspect or looks_secret(name, value)
        secret = suspect and (is_secret(name, value) or (in_secret and not is_plain_setting(name)))
        if type(value) is str:
            yield from [Suspect(path, value, secret)] if suspect else []
        elif depth:
            for key, item in list(itertools.islice(_entries(value, of_lists=suspect), _ENTRIES)):
                if type(key) in (str, int):
                    inner = name if type(key) is int and kind_of(value) != "dict" else str(key)
                    yield from search(inner, item, f"{path}.{key}", depth - 1, suspect, secret)

    for name, value in variables(shell):
        with contextlib.suppress(RuntimeError):  # another thread is changing it
            yield from search(name, value, name, 2, False, False)


def _entries(value: Any, *, of_lists: bool) -> Iterable[tuple[Any, Any]]:
    match kind_of(value):
        case "dict":
            return dict.items(value)
        case "list" | "tuple" if of_lists:
            return enumerate(value)
        case "record" | "other":
            return attributes_of(value).items()
    return ()
