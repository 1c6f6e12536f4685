"""Compares the user's variables around each call, and keeps what an undo needs of those that change."""

import contextlib
import dataclasses
import itertools
import math
import time
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any

from ...journal.effect import Effect
from ...runtime.scopes import Scope
from ..flow.facts import CodeFacts
from ..values import kind_of, variables
from ..values.pieces import Check, never_stop
from ..values.snapshots import Snapshot
from ..values.survey import Survey, survey

ABSENT = object()  # there was no such variable
DROPPED = object()  # its old value is no longer kept
_GRACE = 0.15  # seconds for which measuring may go on after a stop
_FREE_CHECKS = 100  # that any value is allowed after that


@dataclass(frozen=True)
class ValueMark:
    """Stands for a value without keeping it alive. `digest` is None where its content is not known."""

    id: int
    digest: int | None
    sees_all: bool

    @classmethod
    def of(cls, value: Any, check: Check = never_stop) -> "ValueMark | None":
        return None if value is ABSENT else cls.made(value, survey([value], check))

    @classmethod
    def made(cls, value: Any, found: Survey) -> "ValueMark":
        return cls(id(value), found.digest, found.sees_all)


@dataclass
class WatchedValue:
    """A value that the turn's code named."""

    value: Any
    found: ValueMark
    left: ValueMark
    size: int
    snapshot: Snapshot | None
    after: int | None  # the digest of all the parts that it had, even those that the turn took out of it
    is_covered: bool = True

    def digest(self, check: Check = never_stop) -> int | None:
        return survey([self.value, *(self.snapshot.parts if self.snapshot else ())], check).digest

    @property
    def is_changed(self) -> bool:
        """Whether it has changed in place. A value that can't be compared counts as changed."""
        return self.after is None or self.found.digest != self.after

    @property
    def is_opaque(self) -> bool:
        return not (self.found.sees_all and self.left.sees_all)


def until_soon_after(scope: Scope) -> Callable[[], Check]:
    """Return a maker of checks that cut a large value's survey short soon after a stop. Small ones always finish."""
    give_up: list[float] = []

    def new_check() -> Check:
        calls = itertools.count()

        def check() -> None:
            if scope.is_set and not give_up:
                give_up.append(time.monotonic() + _GRACE)
            if give_up and next(calls) > _FREE_CHECKS and time.monotonic() > give_up[0]:
                raise TimeoutError

        return check

    return new_check


class VariableChanges:
    """What one run did to variables. Its copies take at most `limit_mb`."""

    def __init__(self, shell: Any, limit_mb: float) -> None:
        self.shell, self.limit_mb = shell, limit_mb
        self._room = limit_mb * 10**6
        self.old: dict[str, Any] = {}  # of the names that were bound, rebound or deleted
        self.new: dict[str, ValueMark | None] = {}
        self.watched: dict[str, WatchedValue] = {}
        self.read: set[str] = set()  # the names whose earlier values the code used
        self.unseen: set[str] = set()  # those that it may have changed in a way that we can't see
        self.restored: set[str] = set()

    def before(self, facts: CodeFacts, namespace: Mapping[str, Any], check: Check) -> None:
        """Copy the values that some code names, before it runs."""
        named = _data_among(facts.mentions, namespace)
        self.read |= (named & facts.reads) - self.old.keys()
        for name in sorted(named - self.watched.keys() - self.old.keys()):
            self.watch(name, namespace[name], check)

    def watch(self, name: str, value: Any, check: Check = never_stop) -> None:
        found, snapshot = survey([value], check), None
        if found.digest is not None and (found.size <= self._room or not found.parts):
            with contextlib.suppress(Exception):  # such as MemoryError; the value then counts as not covered
                snapshot = Snapshot(found, check)
        check()
        self._room -= found.size if snapshot else 0
        mark = ValueMark.made(value, found)
        self.watched[name] = WatchedValue(value, mark, mark, found.size, snapshot, found.digest)

    def after(
        self,
        facts: CodeFacts,
        before: Mapping[str, Any],
        checks: Callable[[], Check],
        seen_into: Set[str] = frozenset(),
    ) -> Effect:
        """Compare the variables after some code has run. `seen_into` has the connections that are watched otherwise."""
        marks, named = self._marks(), _data_among(facts.mentions, before)
        rebound = self.rebound_since(before)
        # What a function rebinds without our knowing may well have been made from the old value.
        self.read |= (rebound.keys() & before.keys()) - facts.mentions - self.old.keys()
        for name, value in ({name: before[name] for name in named & self.new.keys()} | rebound).items():
            self._note_binding(name, before.get(name, ABSENT), value, checks())
        if named or not facts.reads:  # any name may lead to a watched value
            for watched in sorted(self.watched.values(), key=lambda item: item.size):
                _compare(watched, checks)
        now = self._marks()
        different = {name for name in now | marks if now.get(name, ABSENT) != marks.get(name, ABSENT)}
        different |= {name for name in named & self.watched.keys() if self.watched[name].after is None}
        read = named & facts.reads
        opaque = {name for name in read - seen_into if (mark := self.left(name)) and not mark.sees_all}
        unseen = {name for name in opaque if facts.may_change or issubclass(type(before[name]), Iterator)}
        self.unseen |= unseen & self.read
        gone = {name for name, value in rebound.items() if value is ABSENT}
        return Effect(
            read=tuple(sorted(read)),
            made=tuple(sorted(different - before.keys())),
            changed=tuple(sorted((different & before.keys()) - gone)),
            deleted=tuple(sorted(gone)),
            unseen=tuple(sorted(unseen)),
        )

    @contextlib.contextmanager
    def tracking(self, facts: CodeFacts, scope: Scope) -> Iterator[None]:
        """Note the changes that a block makes, on this thread."""
        before = dict(variables(self.shell))
        self.before(facts, before, never_stop)
        try:
            yield
        finally:
            self.after(facts, before, until_soon_after(scope))

    def bind(self, name: str, value: Any, earlier: "VariableChanges | None") -> None:
        """Bind a variable as part of this run. If it holds what an earlier run bound, that run's old value counts."""
        old = self.shell.user_ns.get(name, ABSENT)
        if earlier and name in earlier.new and ValueMark.of(old) == earlier.new[name]:
            old = earlier.old[name]
        self.shell.user_ns[name] = value
        self._note_binding(name, old, value, never_stop)

    def _note_binding(self, name: str, old: Any, value: Any, check: Check) -> None:
        if self.old.setdefault(name, old) is value:
            del self.old[name]
            self.new.pop(name, None)
        else:
            self.new[name] = ValueMark.of(value, check)

    def rebound_since(self, before: Mapping[str, Any]) -> dict[str, Any]:
        """Return the new value of each name that holds another object now. A newly imported module doesn't count."""
        now = dict(variables(self.shell))
        names = (name for name in {**before, **now} if before.get(name, ABSENT) is not now.get(name, ABSENT))
        return {name: now.get(name, ABSENT) for name in names if name in before or kind_of(now[name]) != "module"}

    def drop_user_edits(self) -> None:
        """Stop tracking the values that the user has changed since the last call, so that an undo keeps their edits."""
        for name, mark in list(self.new.items()):
            if ValueMark.of(self.shell.user_ns.get(name, ABSENT)) != mark:
                del self.old[name], self.new[name]
        for name, watched in list(self.watched.items()):
            is_rebound = name not in self.new and self.shell.user_ns.get(name) is not watched.value
            if watched.digest() != watched.after or (is_rebound and not watched.is_changed):
                self._room += watched.size if watched.snapshot else 0
                del self.watched[name]

    def _marks(self) -> dict[str, object]:
        return {**{name: watched.after for name, watched in self.watched.items()}, **self.new}

    def left(self, name: str) -> ValueMark | None:
        """Return the mark of a variable as the run left it."""
        if name in self.new:
            return self.new[name]
        return self.watched[name].left if name in self.watched else None

    def names(self) -> set[str]:
        """Return the variables that the run has changed in any way."""
        return {*self.new, *(name for name, item in self.watched.copy().items() if item.is_changed)}

    def has_copy_of(self, name: str) -> bool:
        """Whether a changed variable's old value is at hand."""
        watched = self.watched.get(name)
        is_copied = watched is None or not watched.is_changed or watched.snapshot is not None
        return is_copied and self.old.get(name) is not DROPPED

    def built_on(self) -> set[str]:
        """Return the variables that running the same code again may change a second time."""
        in_place = {name for name, item in self.watched.items() if item.is_changed}
        return in_place | (self.read & self.new.keys()) | self.unseen

    def free_unchanged(self) -> None:
        """Free the copies of the values that did not change."""
        for watched in self.watched.values():
            if not watched.is_changed:
                watched.value, watched.snapshot = DROPPED, None

    def inherit(self, earlier: "VariableChanges") -> None:
        """Take over an earlier run's old values, where this run has only made that one's variables again."""
        for name in (self.old.keys() & earlier.old.keys()) - self.read - earlier.restored:
            if name in self.watched and self.watched[name].found == earlier.new[name]:
                self.old[name] = earlier.old[name]
                del self.watched[name]
        for name in earlier.old.keys() - self.old.keys() - self.read - earlier.restored:
            if name in self.watched and self.watched[name].left == earlier.new[name]:  # bound to the same object again
                self.old[name], self.new[name] = earlier.old[name], earlier.new[name]

    @property
    def weight(self) -> float:
        """The bytes that are kept for an undo. A value that we can't see into may have any size."""
        copies = sum(item.size for item in self.watched.values() if item.snapshot or item.is_changed)
        olds = (self.watched.get(name) or value for name, value in self.old.items() if value is not ABSENT)
        return copies + sum(map(_size_of, olds))

    def release(self) -> None:
        """Let go of all that an undo would need. The marks stay, for when the cell runs again."""
        self.old = {name: ABSENT if value is ABSENT else DROPPED for name, value in self.old.items()}
        for watched in self.watched.values():
            watched.value, watched.snapshot = DROPPED, None

    def by_verb(self) -> dict[str, list[str]]:
        """Return the changed variables, under the words that say how each changed."""
        old, new = self.old.copy(), self.new.copy()
        in_place = {name: item for name, item in self.watched.copy().items() if item.is_changed and name not in old}
        return {
            "changed": [name for name, item in in_place.items() if item.after is not None],
            "may have changed": [name for name, item in in_place.items() if item.after is None],
            "created": [name for name in new if old.get(name) is ABSENT],
            "rebound": [name for name in new if new[name] and old.get(name) is not ABSENT],
            "deleted": [name for name in new if not new[name]],
        }

    def not_covered(self) -> list[str]:
        """Return the variables that an undo can't put back, each with the reason."""
        names = []
        for name, item in self.watched.items():
            if item.found.digest is None:
                names.append(f"{name} (too large to check for changes)")
            elif item.is_changed and not item.is_covered:
                why = "a part of it can't be copied" if item.snapshot else f"over the {self.limit_mb:g} MB for copies"
                names.append(f"{name} ({why})")
            elif name in self.unseen:
                names.append(f"{name} (using it may have had outside effects)")
        return names


def _data_among(names: Set[str], namespace: Mapping[str, Any]) -> set[str]:
    return {name for name in names if name in namespace and kind_of(namespace[name]) != "module"}


def _compare(watched: WatchedValue, checks: Callable[[], Check]) -> None:
    if watched.found.digest is None or (after := watched.digest(checks())) == watched.after:
        return
    left = dataclasses.replace(watched.left, digest=after)
    is_walked_alone = after is None or watched.snapshot is None
    watched.after = after
    watched.left = left if is_walked_alone else ValueMark.of(watched.value, checks()) or left
    watched.is_covered = watched.snapshot is not None and watched.snapshot.covers_all(checks())


def _size_of(old: Any) -> float:
    if isinstance(old, WatchedValue):
        return math.inf if old.is_opaque else old.size
    found = survey([old])
    return found.size if found.sees_all else math.inf
