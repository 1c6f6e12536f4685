"""Takes a run's changes to variables and files back, and leaves alone whatever the user may have changed since."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field
from typing import Any

from ...runtime.context import own_call
from ...runtime.scopes import Scope
from ...tools.files.workspace import fingerprint
from ...tools.files.writing import write_atomically
from ...types.messages import FileWrite
from ..document.cells import CellRun
from ..values import variables
from .changes import ABSENT, DROPPED, Changes, Mark, Watched
from .files import short
from .named import Named, named_by


@dataclass
class Report:
    restored: list[str] = field(default_factory=list)
    changed_since: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    can_retry: bool = False

    def lines(self) -> list[str]:
        groups = {
            "Restored": self.restored,
            "Left alone, as changed since": self.changed_since,
            "Could not restore": self.lost,
        }
        return [f"{title}: {', '.join(dict.fromkeys(names))}." for title, names in groups.items() if names]


def is_in_doubt(name: str, mark: Mark | None, later: Iterable[CellRun], shell: Any) -> bool:
    """Whether these later cells may have changed a value in a way that its mark can't show."""
    if mark is None or (mark.sees_all and mark.digest is not None):
        return False
    return any(
        mark.digest is None or name in named_by(run.source, shell.user_ns, shell.user_global_ns).mentions
        for run in later
    )


def restore_variables(changes: Changes, later: list[CellRun], report: Report, but: Set[str] = frozenset()) -> None:
    """Restore the variables. `later` are the user's cells that have run since."""
    namespace, done = changes.shell.user_ns, changes.restored | but
    # Compare everything first, since restoring one value may change what another name shows.
    ours = {
        name
        for name, mark in changes.new.items()
        if name not in done
        and _is_as_marked(namespace.get(name, ABSENT), mark)
        and not is_in_doubt(name, mark, later, changes.shell)
    }
    watched = {name: item for name, item in changes.watched.items() if name not in done}
    untouched = {
        name
        for name, item in watched.items()
        if item.snapshot and (not later if item.after is None else item.digest() == item.after)
    }
    failed = set()
    for name, item in reversed(watched.items()):  # where two share a part, the earlier copy wins
        if item.snapshot is None and (item.is_changed or not item.is_covered):
            verdict = "changed" if item.is_changed else "if it changed"
            report.lost.append(f"{name} ({verdict} in place; the limit for copies is {changes.limit_mb:g} MB)")
        elif item.is_changed and (name not in untouched or not _is_still_named(name, item, changes)):
            report.changed_since.append(name)
        elif item.is_changed and not _restore_in_place(name, item, report):
            failed.add(name)
    for name, old in changes.old.items():
        if name in done:
            continue
        if name not in ours:
            report.changed_since.append(name)
        elif old is DROPPED:
            report.lost.append(f"{name} (its old value is no longer kept)")
        elif old is ABSENT:
            del namespace[name]
            report.restored.append(f"{name} (removed)")
        else:
            namespace[name] = old
            report.restored.append(name)
    changes.restored |= {entry.partition(" ")[0] for entry in report.restored} - failed


def _is_as_marked(value: Any, mark: Mark | None) -> bool:
    return id(value) == mark.id if mark and mark.digest is None else Mark.of(value) == mark


def _is_still_named(name: str, item: Watched, changes: Changes) -> bool:
    """Whether the user has not bound the name to something else."""
    return name in changes.old or changes.shell.user_ns.get(name, ABSENT) is item.value


def _restore_in_place(name: str, item: Watched, report: Report) -> bool:
    assert item.snapshot is not None
    try:
        item.snapshot.restore()
    except Exception as error:
        item.after, report.can_retry = item.digest(), True
        report.lost.append(f"{name} ({type(error).__name__})")
        return False
    if item.digest() == item.found.digest:
        report.restored.append(name)
    else:
        report.lost.append(f"{name} (a part of it can't be copied)")
    return True


def restore_file(write: FileWrite, changes: Changes, report: Report) -> None:
    name = short(write.path)
    if write.path in changes.restored:
        return
    try:
        if fingerprint(write.path) != write.after:
            report.changed_since.append(name)
        elif write.before is not None and write.old_content is None:
            report.lost.append(f"{name} (too large to keep a copy of)")
        else:
            write.path.unlink() if write.old_content is None else write_atomically(write.path, write.old_content)
            report.restored.append(f"{name} (removed)" if write.old_content is None else name)
            changes.restored.add(write.path)
    except OSError as error:
        report.lost.append(f"{name} ({error.strerror})")
        report.can_retry = True


def restore_and_hold(changes: Changes, later: list[CellRun], report: Report, but: Set[str], *, files: bool) -> Changes:
    """Take the changes back, and return that as changes of its own, with copies of any size."""
    held, writes = Changes(changes.shell, math.inf), changes.files.changed() if files else []
    for name, item in changes.watched.items():
        if item.snapshot and name not in but:
            held.watch(name, item.value)
    with held.tracking(Named(files={write.path: "overwrites" for write in writes}), Scope()):
        restore_variables(changes, later, report, but)
        for write in writes:
            restore_file(write, changes, report)
    held.settle()
    return held


def restore_all(changes: Changes, later: list[CellRun], report: Report) -> None:
    restore_variables(changes, later, report)
    for write in changes.files.writes.values():
        restore_file(write, changes, report)


@contextlib.contextmanager
def taken_back(shell: Any, code: str, limit_mb: int) -> Iterator[None]:
    """Restore the variables after the block has run this code, and print what could not be restored."""
    changes, before = Changes(shell, limit_mb), dict(variables(shell))
    named = named_by(code, shell.user_ns, shell.user_global_ns)
    try:
        with changes.tracking(Named(named.mentions, named.reads), own_call().scope):
            yield
    finally:
        restore_variables(changes, [], report := Report())
        for name in dict(variables(shell)).keys() - before.keys():  # modules, which a later call must import itself
            del shell.user_ns[name]
        lost = [entry for entry in report.lost if "(if it changed" not in entry]
        own_call().output.write("".join(f"[{line}]\n" for line in Report(lost=lost).lines()))
