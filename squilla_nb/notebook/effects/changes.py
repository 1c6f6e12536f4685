"""Tracks what each of a turn's calls changes in the kernel and on disk."""

import contextlib
import dataclasses
import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ...engine.interfaces import ActiveCall, Proceed
from ...runtime.executors.thread import off_loop
from ...runtime.scopes import Scope
from ...text import plural
from ...types.messages import Result
from ..document.cells import CellChange
from ..values import kind_of, variables
from ..values.pieces import Check, never_stop
from ..values.snapshots import Snapshot
from ..values.survey import Survey, survey
from .files import FileChanges
from .named import Named, is_users_function, named_by

ABSENT, DROPPED = object(), object()  # there was no such variable; its old value is no longer kept
_NAMES_SHOWN = 12
_GRACE, _FREE_CHECKS = 0.15, 100  # after a stop: the seconds that measuring may go on, and what any value is allowed


@dataclass(frozen=True)
class Mark:
    """Stands for a value without keeping it alive. `digest` is None where its content is not known."""

    id: int
    digest: int | None
    sees_all: bool

    @classmethod
    def of(cls, value: Any, check: Check = never_stop) -> "Mark | None":
        return None if value is ABSENT else cls.made(value, survey([value], check))

    @classmethod
    def made(cls, value: Any, found: Survey) -> "Mark":
        return cls(id(value), found.digest, found.sees_all)


@dataclass
class Watched:
    """A value that the turn's code named."""

    value: Any
    found: Mark
    left: Mark
    size: int
    snapshot: Snapshot | None
    after: int | None  # the digest of all the parts that it had, even those that the turn took out of it
    is_covered: bool = True

    def digest(self, check: Check = never_stop) -> int | None:
        return survey([self.value, *(self.snapshot.parts if self.snapshot else ())], check).digest

    @property
    def is_changed(self) -> bool:
        return self.found.digest not in (None, self.after) and (self.after is not None or self.snapshot is not None)

    @property
    def is_unknown(self) -> bool:
        return not (self.found.sees_all and self.left.sees_all)


@dataclass(frozen=True)
class Effect:
    """What one call did to variables."""

    changed: frozenset[str] = frozenset()  # in any way, new ones included
    touched: frozenset[str] = frozenset()  # those that were there before and changed, and those that we can't see into


def few(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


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


class Changes:
    """One run's changes. `on_change` is called when there are any, so that older copies can be freed."""

    def __init__(self, shell: Any, limit_mb: float, on_change: Callable[["Changes"], object] = id) -> None:
        self.shell, self.limit_mb, self._on_change = shell, limit_mb, on_change
        self._room = limit_mb * 10**6
        self.old: dict[str, Any] = {}  # of the names that were bound, rebound or deleted
        self.new: dict[str, Mark | None] = {}
        self.watched: dict[str, Watched] = {}
        self.read: set[str] = set()  # the names whose earlier values the code used
        self.files = FileChanges()
        self.cells: list[CellChange] = []
        self.effects: dict[str, Effect] = {}  # by call id
        self.ran_code = False
        self.ended = math.inf
        self.restored: set[object] = set()  # the names, paths and cells that have been taken back

    def _named_by(self, call: ActiveCall) -> Named | None:
        """Return what the call's code names, or None if it can't touch the user's namespace."""
        assert call.tool is not None
        policy, function, shell = call.tool.policy, call.tool.function, self.shell
        if policy.scratch(call.values):
            return None
        if policy.code:
            return named_by(policy.code(call.values), shell.user_ns, shell.user_global_ns)
        if policy.run_in in ("process", "cluster") or not is_users_function(function, shell.user_global_ns):
            return None
        is_alone = call.tool.concurrency == "mutex"
        return named_by(function, shell.user_ns, shell.user_global_ns) if is_alone else Named()  # type: ignore[arg-type]

    async def around(self, call: ActiveCall, run: Proceed) -> Result:
        """Run a call, and note the variables and files that it changes."""
        assert call.tool is not None
        policy, named = call.tool.policy, None if call.turn.tree.executors.background else self._named_by(call)
        before = {} if named is None else dict(variables(self.shell))
        names_any, states = named is not None and bool(named.mentions or named.files), {}
        if named is not None and names_any:
            states = await off_loop(lambda: self._before(named, before, call.scope.check), call.scope)
        result = await run()
        self.ran_code |= not policy.only_reads and policy.reveals_data and result.reveals_data
        for write in result.writes:
            self.files.add(write)
        if named is not None and (names_any or self._rebound(before)):
            checks = until_soon_after(call.scope)  # a stopped call has changed things too
            await off_loop(lambda: self._after(named, before, states, call.request.id, checks), Scope())
        self.report_any()
        return result

    def on_kernel(self, call: ActiveCall, work: Callable[[], Any]) -> Callable[[], Any]:
        """Wrap a background turn's work to note its changes on the kernel thread, where the user's can't mix in."""
        if not call.turn.tree.executors.background:
            return work

        def measured() -> Any:
            if (named := self._named_by(call)) is None:
                return work()
            self._drop_user_edits()
            with self.tracking(named, call.scope, call.request.id):
                return work()

        return measured

    @contextlib.contextmanager
    def tracking(self, named: Named, scope: Scope, call_id: str = "") -> Iterator[None]:
        """Note the changes that a block makes, on this thread."""
        before = dict(variables(self.shell))
        states = self._before(named, before, never_stop)
        try:
            yield
        finally:
            self._after(named, before, states, call_id, until_soon_after(scope))

    def report_any(self) -> None:
        if self.summary():
            self._on_change(self)

    def _drop_user_edits(self) -> None:
        """Stop tracking the values that the user has changed since the last call, so that an undo keeps their edits."""
        for name, mark in list(self.new.items()):
            if Mark.of(self.shell.user_ns.get(name, ABSENT)) != mark:
                del self.old[name], self.new[name]
        for name, watched in list(self.watched.items()):
            is_rebound = name not in self.new and self.shell.user_ns.get(name) is not watched.value
            if watched.digest() != watched.after or (is_rebound and not watched.is_changed):
                self._room += watched.size if watched.snapshot else 0
                del self.watched[name]

    def _before(self, named: Named, namespace: Mapping[str, Any], check: Check) -> Any:
        self.read |= named.reads - self.old.keys()
        for name in sorted(named.mentions & namespace.keys() - self.watched.keys() - self.old.keys()):
            self.watch(name, namespace[name], check)
        return self.files.before(named.files, self._room, check)

    def watch(self, name: str, value: Any, check: Check = never_stop) -> None:
        found, snapshot = survey([value], check), None
        if found.digest is not None and (found.size <= self._room or not found.parts):
            with contextlib.suppress(Exception):  # such as MemoryError
                snapshot = Snapshot(found, check)
        check()
        self._room -= found.size if snapshot else 0
        mark = Mark.made(value, found)
        self.watched[name] = Watched(value, mark, mark, found.size, snapshot, found.digest)

    def _rebound(self, before: Mapping[str, Any]) -> dict[str, Any]:
        now = dict(variables(self.shell))
        changed = {
            name: now.get(name, ABSENT)
            for name in {**before, **now}
            if before.get(name, ABSENT) is not now.get(name, ABSENT)
        }
        return {name: value for name, value in changed.items() if name in before or kind_of(value) != "module"}

    def _after(
        self, named: Named, before: Mapping[str, Any], states: Any, call_id: str, checks: Callable[[], Check]
    ) -> None:
        marks = self._marks()
        kept = {name: before[name] for name in named.mentions & self.new.keys() & before.keys()}
        for name, value in (kept | self._rebound(before)).items():
            self.old.setdefault(name, before.get(name, ABSENT))
            if self.old[name] is value:
                del self.old[name]
                self.new.pop(name, None)
            else:
                self.new[name] = Mark.of(value, checks())
        # Any name may lead to a watched value.
        for watched in (
            sorted(self.watched.values(), key=lambda item: item.size) if named.mentions or not call_id else ()
        ):
            if watched.found.digest is not None and (after := watched.digest(checks())) != watched.after:
                is_walked_alone = after is None or watched.snapshot is None
                left = dataclasses.replace(watched.left, digest=after)
                watched.after, watched.left = (
                    after,
                    left if is_walked_alone else Mark.of(watched.value, checks()) or left,
                )
                watched.is_covered = watched.snapshot is not None and watched.snapshot.covers_all(checks())
        self.files.after(named.files, states)
        now = self._marks()
        changed = frozenset(name for name in now | marks if now.get(name, ABSENT) != marks.get(name, ABSENT))
        unknown = {name for name in named.reads if (mark := self.left(name)) and not mark.sees_all}
        self.effects[call_id] = Effect(changed, frozenset(changed & before.keys() | unknown))

    def _marks(self) -> dict[str, object]:
        return {**{name: watched.after for name, watched in self.watched.items()}, **self.new}

    def left(self, name: str) -> Mark | None:
        """Return the mark of a variable as the run left it."""
        return self.new[name] if name in self.new else self.watched[name].left if name in self.watched else None

    def names(self) -> set[str]:
        """Return the variables that the run has changed in any way."""
        return {*self.new, *(name for name, item in self.watched.copy().items() if item.is_changed)}

    def touched(self) -> set[str]:
        """Return the variables that running the same code again may change a second time."""
        return {
            name
            for name, item in self.watched.items()
            if item.is_changed or (name in self.read and (name in self.new or item.is_unknown or item.after is None))
        }

    def settle(self) -> None:
        """At the turn's end, let go of what did not change."""
        self.ended = time.time()
        for watched in self.watched.values():
            if not watched.is_changed:
                watched.value = DROPPED
                watched.snapshot, watched.is_covered = None, watched.snapshot is not None or watched.is_unknown

    def inherit(self, earlier: "Changes") -> None:
        """Take over an earlier run's old values, where this run has only made that one's variables again."""
        for name in self.old.keys() & earlier.old.keys() - self.read - earlier.restored:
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
        return copies + self.files.weight + sum(map(_size_of, olds))

    def release(self) -> None:
        """Let go of all that an undo would need. The marks stay, for when the cell runs again."""
        self.old = {name: ABSENT if value is ABSENT else DROPPED for name, value in self.old.items()}
        for watched in self.watched.values():
            watched.value, watched.snapshot = DROPPED, None
        self.files.release()

    def summary(self, but: Iterable[str] = ()) -> str:
        """Return the changes in one line, such as "Changed cohort · created merged"."""
        old, new, left_out = self.old.copy(), self.new.copy(), set(but)
        in_place = [name for name, item in self.watched.copy().items() if item.is_changed]
        groups = {
            "changed": [name for name in in_place if name not in old],
            "created": [name for name in new if old.get(name) is ABSENT],
            "rebound": [name for name in new if new[name] and old.get(name) is not ABSENT],
            "deleted": [name for name in new if not new[name]],
            "wrote": self.files.written(),
        }
        groups = {verb: [name for name in names if name not in left_out] for verb, names in groups.items()}
        parts = [f"{verb} {few(names)}" for verb, names in groups.items() if names]
        for verb in ("added", "edited", "removed"):
            cells = {change.id for change in self.cells if change.verb == verb} - left_out
            parts += [f"{verb} {plural(len(cells), 'cell')}"] if cells else []
        line = " · ".join(parts)
        return line[:1].upper() + line[1:]

    def not_covered(self) -> str:
        """Return a sentence that names what an undo can't put back, or ""."""
        names = []
        for name, item in self.watched.items():
            if item.is_changed and not item.is_covered:
                why = "a part of it can't be copied" if item.snapshot else f"over the {self.limit_mb:g} MB for copies"
                names.append(f"{name} ({why})")
            elif name in self.read and item.after is None and item.snapshot is None:
                names.append(f"{name} (too large to check for changes)")
            elif name in self.read and item.is_unknown:
                names.append(f"{name} (using it may have had outside effects)")
        names += self.files.not_covered()
        return f"Undo doesn't cover {few(names)}." if names else ""


def _size_of(old: Any) -> float:
    if isinstance(old, Watched):
        return math.inf if old.is_unknown else old.size
    return found.size if (found := survey([old])).sees_all else math.inf
