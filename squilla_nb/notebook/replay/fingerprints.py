"""The fingerprints of the variables that a turn uses, as they were before it changed them."""

import re
from collections.abc import Callable, Iterable, Set
from typing import Any

from ...features.secrets import looks_secret
from ...journal.dependencies import Dependency, Difference
from ...journal.record import Record
from ..effects.variables import VariableChanges
from ..flow.facts import CodeFacts
from ..values import kind_of, variables
from ..values.fingerprints import UNREADABLE, difference, fingerprint
from ..values.pieces import Check, never_stop

_WORD = re.compile(r"[^\W\d]\w*")
# A variable with such a name counts only where it stands in backticks, as in `a`.
_COMMON_WORDS = frozenset(
    """a A I i s t d m an the it its is are be do to of on at by as so no my me we us up all any one out new now
    this that what how why than then each per""".split()  # noqa: SIM905
)


def in_backticks(text: str) -> set[str]:
    """Return the names that inline code in this text starts from. Attributes, strings and fenced code don't count."""
    spans = re.findall(r"`([^`\n]+)`", re.sub(r"(?s)```.*?```", "", text))
    return {name for span in spans for name in _WORD.findall(re.sub(r"""\.\w+|"[^"]*"|'[^']*'""", " ", span))}


def named_in_prompt(prompt: str) -> set[str]:
    return set(_WORD.findall(prompt)) - _COMMON_WORDS | in_backticks(prompt)


class InputFingerprints:
    """Takes each fingerprint before the first call that could change it. A replay takes those that its record has."""

    def __init__(
        self, changes: VariableChanges, mask: Callable[[str], str], out: str | None, record: Record | None
    ) -> None:
        self._changes, self._mask, self._out = changes, mask, out
        self._recorded = record.digests("variable", "variable above") if record else {}
        self._is_old = record is not None and record.rules < 4
        self._details: dict[str, str] = {}  # how each variable differs from the record's
        self.takes_all = record is None  # a replay that may be renewed needs what a new record does
        self.before: dict[str, str] = {}
        self.read: set[str] = set()
        self.made: set[str] = set()  # bound by the turn's code, whatever they held before

    def of(self, value: object, check: Check = never_stop) -> str:
        return fingerprint(value, self._mask, check, sees_models=not self._is_old)

    def now(self, names: Iterable[str], check: Check = never_stop) -> dict[str, str]:
        """Return the fingerprints of those of these variables that exist."""
        return {name: self.of(value, check) for name, value in self._values(set(names)).items()}

    def _values(self, names: Set[str]) -> dict[str, Any]:
        return {
            name: value
            for name, value in (variables(self._changes.shell) if names else ())
            if name in names and name != self._out and kind_of(value) != "module" and not looks_secret(name, value)
        }

    def take(self, names: Set[str], check: Check = never_stop) -> None:
        then = self._recorded
        if self.takes_all:
            self.before |= self.now(names - self.before.keys() - then.keys(), check)
        # One that differs is tried again before each call, as it may be another name for what an earlier call changes.
        differing = {name for name in names & then.keys() if self.before.get(name) != then[name]}
        for name, value in self._values(differing).items():
            self.before[name] = self.of(value, check)
            self._details[name] = difference(then[name], self.before[name], value)

    def before_code(self, facts: CodeFacts, is_scratch: bool, check: Check) -> None:
        reads = facts.reads - self.made - self._changes.names()
        self.take(reads, check)
        self.read |= reads
        self.made |= set() if is_scratch else facts.binds

    def difference_before(self, then: Dependency) -> Difference | None:
        return self._difference(then, self.before.get(then.name), self._details.get(then.name, ""))

    def difference_now(self, then: Dependency, check: Check) -> Difference | None:
        now = self.now([then.name], check).get(then.name)
        value = self._changes.shell.user_ns.get(then.name)
        return self._difference(then, now, difference(then.digest, now or "", value))

    def _difference(self, then: Dependency, now: str | None, detail: str) -> Difference | None:
        """Compare a variable. One that is gone makes nothing stale, and one that can't be read counts as changed."""
        if now is None or (now == then.digest != UNREADABLE) or (now == UNREADABLE and self._is_old):
            return None
        change = "can't be compared" if now == UNREADABLE else "has changed"
        return Difference(then.kind, then.name, f"`{then.name}` {change}", detail and f"`{then.name}`: {detail}")
