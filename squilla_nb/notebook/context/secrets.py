"""Finds the user's secrets in their code and their variables."""

import contextlib
import itertools
import os
import re
from collections.abc import Container, Iterator
from typing import Any

from ...features.masking import Masker, Suspect, spelt_out
from ...features.secrets import is_secret, is_secret_entry, is_user_and_password, role_of_name
from ..compat import secrets as older
from ..compat.secrets import ASSIGNED, ENTRIES, ENV_MAGIC, entries
from ..values import kind_of, variables

_DEPTH = 4  # levels of dicts and objects, as in a settings file or a ConfigParser
_MOST_VISITED = 500  # values within one variable
_LONGEST_ADDRESS = 500  # characters


def _secret(name: str, value: str) -> Suspect:
    return Suspect(name, value, True, "nothing")


def literal_secrets(code: str) -> Iterator[Suspect]:
    """Yield the secrets that a cell spells out. Those with a name come first, so that their masks give it."""
    yield from older.literal_secrets(code)
    spelt = list(spelt_out(code))
    values = {suspect.value for suspect in spelt}
    for found in itertools.chain(ASSIGNED.finditer(code), ENV_MAGIC.finditer(code)):
        name, value = found[1], found[3]
        if is_secret(name, value) and (value in values or re.fullmatch(r"\w+( \w+)*", value)):
            yield _secret(name, value)
    yield from spelt


def secrets_in(shell: Any) -> Iterator[Suspect]:
    """Yield the secrets in the variables, and in the dicts and objects that may hold settings."""
    yield from older.secrets_in(shell)
    for name, value in variables(shell):
        with contextlib.suppress(RuntimeError):  # another thread is changing it
            for holder, key, path, item in itertools.islice(_walk(name, value), _MOST_VISITED):
                yield from _secrets_of(holder, key, path, item)


def secret_variables(shell: Any, masker: Masker, among: Container[str] | None = None) -> set[str]:
    """Return the variables that are or hold a secret."""
    named = ((name, value) for name, value in variables(shell) if among is None or name in among)
    return {name for name, value in named if _holds_a_secret(name, value, masker)}


def _holds_a_secret(name: str, value: Any, masker: Masker) -> bool:
    if type(value) is str and len(value) <= _LONGEST_ADDRESS and masker.in_reply(value) != value:
        return True
    with contextlib.suppress(RuntimeError):  # another thread is changing it
        return any(any(_secrets_of(*part)) for part in itertools.islice(_walk(name, value), _MOST_VISITED))
    return False


def secrets_in_environment(masker: Masker, among: Container[str] | None = None) -> set[str]:
    """Return the names of the environment's variables that are or hold a secret."""
    named = ((name, value) for name, value in list(os.environ.items()) if among is None or name in among)
    return {name for name, value in named if is_secret(name, value) or masker.in_reply(value) != value}


def _walk(name: str, value: Any) -> Iterator[tuple[str, str, str, Any]]:
    """Yield a variable and what it holds, nearest first. Each comes with its holder's name, its own, and its path."""
    level = [("", name, name, value)]
    for _ in range(_DEPTH + 1):
        below = []
        for holder, key, path, item in level:
            yield holder, key, path, item
            is_list = kind_of(item) in ("list", "tuple")
            inherited = key if role_of_name(key) or is_list else holder
            may_be_settings = path != name or bool(role_of_name(name))  # a variable that is a list holds data
            for inner, held in itertools.islice(entries(item, of_lists=may_be_settings), ENTRIES):
                if type(inner) in (str, int) and not isinstance(held, int | float):
                    below.append((inherited, key if is_list else str(inner), f"{path}.{inner}", held))
        level = below


def _secrets_of(holder: str, name: str, path: str, value: Any) -> Iterator[Suspect]:
    if role_of_name(name) in ("password", "doubtful") and is_user_and_password(value):
        yield _secret(f"{path}.1", value[1])
    elif type(value) is not str:
        return
    elif is_secret(name, value) if holder == name else is_secret_entry(holder, name, value):
        yield _secret(path, value)
    elif len(value) <= _LONGEST_ADDRESS and ("://" in value or ";" in value) and path == name:
        yield from spelt_out(value)
