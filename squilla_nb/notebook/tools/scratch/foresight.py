"""What can be told of scratch code before it runs: that a copy won't do, that it must ask, or that it would last."""

import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ....text import few, one_line
from ...effects import outside
from ...effects.locations import key_of, named_files
from ...effects.namespace import KernelNamespace
from ...flow.facts import CodeFacts
from ...values import kind_of
from ...values.personal import personal_columns
from ...values.pieces import Check
from ...values.survey import survey
from ...values.value_types import is_users_type
from ..forecast import connections_in, libraries_of
from ..run_python import room_to_take_back

# They work on a copy, so none is blamed for a deadlock.
_SOUND = {"__main__", "duckdb", "_duckdb", "matplotlib", "numpy", "pandas", "pyarrow", "scipy", "seaborn", "sklearn"}
_SOUND |= {"statsmodels", *sys.stdlib_module_names}


class Deadlocks:
    """Remembers what has deadlocked on a copy of this kernel, so that no later call waits to find that out."""

    def __init__(self) -> None:
        self._suspects: list[set[str]] = []  # for each deadlock, the libraries that took part
        self._code: set[str] = set()

    def note(self, code: str, facts: CodeFacts, namespace: Mapping[str, Any]) -> str:
        """Remember a deadlock, and return it in words."""
        if suspects := _suspects_in(facts, namespace):
            self._suspects.append(suspects)
        else:
            self._code.add(code)
        return self.foreseen(code, facts, namespace)

    def foreseen(self, code: str, facts: CodeFacts, namespace: Mapping[str, Any]) -> str:
        """Return why this code would deadlock, or ""."""
        if code in self._code:
            return "waits for one of the kernel's threads, which a copy lacks"
        used = _suspects_in(facts, namespace) if self._suspects else set()
        known = next((suspects for suspects in self._suspects if suspects <= used), None)
        return f"uses {few(sorted(known))}, whose threads a copy of the kernel lacks" if known else ""


def _suspects_in(facts: CodeFacts, namespace: Mapping[str, Any]) -> set[str]:
    return {name.partition(".")[0] for name in libraries_of(facts, namespace)} - _SOUND


def obstacle_in(facts: CodeFacts, namespace: Mapping[str, Any]) -> str:
    """Return what the code does that a copy can't, or ""."""
    if servers := outside.servers_among(facts, namespace):
        return f"uses a database server, through {few(servers)}"
    for pattern in (path for path in facts.paths if path.is_pattern):  # a library in C would find no match, and go on
        if any(not Path(key).is_relative_to(key_of(".")) for key in named_files(pattern)):
            return f"reads {one_line(pattern.text, 200)}"
    return "starts a program" if facts.commands else ""


def people_in(facts: CodeFacts, namespace: Mapping[str, Any]) -> list[str]:
    """Return the variables that the code names, also in a query, and that have columns which identify people."""
    queries = (text for text in facts.texts if re.search(r"(?i)\bfrom\b", text[:20_000]))
    named = facts.reads.union(*(re.findall(r"\w+", query[:20_000]) for query in queries))
    data = (name for name in named if name in namespace and _is_data(namespace[name]))
    return sorted(name for name in data if personal_columns(name, namespace[name]))


def _is_data(value: Any) -> bool:
    """Whether a value is no library's machinery, whose `name` or `user` is no person's."""
    return kind_of(value) != "other" or is_users_type(type(value))


def beyond_taking_back(facts: CodeFacts, shell: Any, undo_limit_mb: int, check: Check) -> Iterator[str]:
    """Yield the variables that could not be put back if the code changed them in the kernel."""
    namespace, room = shell.user_ns, room_to_take_back(undo_limit_mb) * 10**6
    connections = connections_in(facts, namespace)
    for name in sorted(KernelNamespace(shell).variables(facts.reads) - connections):
        found = survey([namespace[name]], check)
        room -= found.size
        is_used_up = issubclass(type(namespace[name]), Iterator) and not found.sees_all
        if room < 0 or is_used_up or (found.digest is None and facts.may_change):
            yield name
