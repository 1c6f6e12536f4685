"""Takes a run's changes to variables and files back, and leaves alone whatever the user may have changed since."""

import contextlib
import dataclasses
import math
import os
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

from ...runtime.context import own_call
from ...runtime.scopes import Scope
from ...text import few
from ..document.cells import CellRun
from ..flow.facts import CodeFacts
from ..values import variables
from ..values.pieces import never_stop
from .changes import TurnChanges, net_writes
from .copies import path_of
from .files import TurnFiles
from .locations import for_user
from .namespace import KernelNamespace
from .targets import target_of
from .variables import ABSENT, DROPPED, ValueMark, VariableChanges, WatchedValue
from .write_log import UNKNOWN, Write

_NAMED = 100  # in one line of a report


@dataclass
class UndoReport:
    restored: list[str] = field(default_factory=list)
    removed: set[str] = field(default_factory=set)  # those of them that had not existed
    changed_since: list[str] = field(default_factory=list)
    lost: dict[str, str] = field(default_factory=dict)  # with the reasons
    can_retry: bool = False

    def add(self, name: str, *, is_removed: bool = False) -> None:
        self.restored.append(name)
        self.removed |= {name} if is_removed else set()

    def lines(self) -> list[str]:
        groups = {
            "Restored:": [name for name in self.restored if name not in self.removed],
            "Removed": [name for name in self.restored if name in self.removed],
            "Left alone, as changed since:": self.changed_since,
            "Could not restore:": [f"{name} ({reason})" for name, reason in self.lost.items()],
        }
        return [f"{title} {few(dict.fromkeys(names), _NAMED)}." for title, names in groups.items() if names]


def is_in_doubt(name: str, mark: ValueMark | None, later: Iterable[CellRun], shell: Any) -> bool:
    """Whether these later cells may have changed a value in a way that its mark can't show."""
    if mark is None or (mark.sees_all and mark.digest is not None):
        return False
    namespace = KernelNamespace(shell)
    return any(mark.digest is None or name in namespace.facts(run.source).mentions for run in later)


def restore_variables(
    changes: VariableChanges, later: Sequence[CellRun], report: UndoReport, but: Set[str] = frozenset()
) -> None:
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
    in_place = {name: item for name, item in changes.watched.items() if name not in done and item.is_changed}
    untouched = {
        name
        for name, item in in_place.items()
        if item.snapshot and (not later if item.after is None else item.digest() == item.after)
    }
    already, failed = len(report.restored), set()
    for name, item in reversed(in_place.items()):  # where two share a part, the earlier copy wins
        if item.found.digest is None:
            report.lost[name] = "if it changed in place; it has too many parts to compare"
        elif item.snapshot is None:
            report.lost[name] = f"changed in place; the limit for copies is {changes.limit_mb:g} MB"
        elif name not in untouched or not _is_still_named(name, item, changes):
            report.changed_since.append(name)
        elif not _restore_in_place(name, item, report):
            failed.add(name)
    for name, old in changes.old.items():
        if name in done:
            continue
        if name not in ours:
            report.changed_since.append(name)
        elif old is DROPPED:
            report.lost[name] = "its old value is no longer kept"
        elif old is ABSENT:
            del namespace[name]
            report.add(name, is_removed=True)
        else:
            namespace[name] = old
            report.add(name)
    changes.restored |= set(report.restored[already:]) - failed


def _is_as_marked(value: Any, mark: ValueMark | None) -> bool:
    return id(value) == mark.id if mark and mark.digest is None else ValueMark.of(value) == mark


def _is_still_named(name: str, item: WatchedValue, changes: VariableChanges) -> bool:
    """Whether the user has not bound the name to something else."""
    return name in changes.old or changes.shell.user_ns.get(name, ABSENT) is item.value


def _restore_in_place(name: str, item: WatchedValue, report: UndoReport) -> bool:
    assert item.snapshot is not None
    try:
        item.snapshot.restore()
    except Exception as error:
        item.after, report.can_retry = item.digest(), True
        report.lost[name] = type(error).__name__
        return False
    if item.digest() == item.found.digest:
        report.add(name)
    else:
        report.lost[name] = "a part of it can't be copied"
    return True


def restore_files(files: TurnFiles, writes: Sequence[Write], report: UndoReport) -> None:
    """Put each file back as it was before these writes, and note that in the log."""
    net = net_writes(writes)
    back = {key for key, write in net.items() if _restore_file(write, files.shell, report)}
    files.log.mark_undone(write for write in writes if write.key in back or (write.key and write.key not in net))


def _restore_file(write: Write, shell: Any, report: UndoReport) -> bool:
    name, target = for_user(write.key), target_of(write.key, shell)
    now = target.state()
    if now == write.before:
        return True
    if write.after not in (now, UNKNOWN):
        report.changed_since.append(name)
        return False
    if write.before is not None and not (write.copy and os.path.lexists(path_of(write.copy))):
        report.lost[name] = write.lost or "its copy has made room for newer ones"
        return False
    try:
        target.restore(path_of(write.copy)) if write.copy else target.remove()
    except OSError as error:
        report.lost[name], report.can_retry = error.strerror or str(error), True
        return False
    report.add(name, is_removed=write.before is None)
    return True


@dataclass
class HeldChanges:
    """What a start over took back, with copies of any size, so that it can be brought back."""

    variables: VariableChanges
    files: TurnFiles
    takings: Sequence[Write]  # the restoring of each file, as a write of its own
    undone: Sequence[Write]

    def bring_back(self, later: Sequence[CellRun], report: UndoReport) -> None:
        restore_variables(self.variables, later, report)
        back = {write.key for write in self.takings if _restore_file(write, self.files.shell, report)}
        self.files.log.add(dataclasses.replace(item, id=f"{item.id}+") for item in self.undone if item.key in back)


def restore_and_hold(
    changes: TurnChanges, later: Sequence[CellRun], report: UndoReport, but: Set[str], keys: Set[str]
) -> HeldChanges:
    """Take back a run's variables, but for these, and the files with these keys. Hold on to what is taken back."""
    files, held = changes.files, VariableChanges(changes.variables.shell, math.inf)
    for name, item in changes.variables.watched.items():
        if item.snapshot and name not in but:
            held.watch(name, item.value)
    with held.tracking(CodeFacts(), Scope()):
        restore_variables(changes.variables, later, report, but)
    held.free_unchanged()
    writes, takings = [write for write in changes.writes_to_undo() if write.key in keys], []
    for key, write in net_writes(writes).items():
        copy = None
        with contextlib.suppress(OSError):  # it then can't be brought back, and that is reported
            copy = None if write.after is None else files.copies.save(target_of(key, files.shell), never_stop)
        takings.append(dataclasses.replace(write, before=write.after, after=write.before, copy=copy))
    restore_files(files, writes, report)
    return HeldChanges(held, files, takings, writes)


@contextlib.contextmanager
def taken_back(shell: Any, code: str, limit_mb: int) -> Iterator[None]:
    """Restore the variables after the block has run this code, and print what could not be restored."""
    changes, before = VariableChanges(shell, limit_mb), dict(variables(shell))
    try:
        with changes.tracking(KernelNamespace(shell).facts(code), own_call().scope):
            yield
    finally:
        restore_variables(changes, [], report := UndoReport())
        for name in dict(variables(shell)).keys() - before.keys():  # modules, which a later call must import itself
            del shell.user_ns[name]
        own_call().output.write("".join(f"[{line}]\n" for line in UndoReport(lost=report.lost).lines()))
