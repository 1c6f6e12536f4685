"""Follows which cell gave each variable its value in this kernel. It reads the log late, so a cell pays nothing."""

import ast
import builtins
import time
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

from ..document.cells import CellRun, Document, is_only_ours
from ..document.log import CellLog
from ..effects.namespace import KernelNamespace
from ..effects.variables import ABSENT, ValueMark
from ..flow.freshness import NOBODY, Freshness, StepRun, Version
from ..flow.names import bound_by
from ..flow.syntax import is_import, statements, structure_digest
from ..values import kind_of

COMPARING = 0.04  # seconds in which new values are digested; one that takes longer counts as changed


def output_of(key: str) -> str:
    """Return the name that stands for a cell's output or answer. No variable can have it."""
    return f"output of {key}"


@dataclass
class _Note:
    """What our magics did in one run of a cell."""

    reads: set[str] = field(default_factory=set)
    makes: set[str] = field(default_factory=set)
    answer: str = ""
    digests: dict[str, str] = field(default_factory=dict)  # of values that differ in each run in ways that don't count
    is_map: bool = False
    keeps_last_run: bool = False  # it ran no code, as that of its last run still stands
    undo: StepRun | None = None


class KernelFlow:
    def __init__(self, shell: Any, log: CellLog) -> None:
        self._shell, self._log = shell, log
        self._steps: dict[str, StepRun] = {}
        self._current: dict[str, Version] = {}
        self._replaced: dict[str, dict[str, Version | None]] = {}  # by step, the versions that its outputs replaced
        self._notes: dict[CellRun, _Note] = {}
        self._order: Sequence[str] = ()
        self._ordered_at = 0.0
        self._known: set[str] = set()
        self.undone: dict[str, str] = {}  # by a turn's cell, the cell that undid it, or "" for the button
        self.seconds: dict[str, float] = {}

    # What the magics report

    def note_turn(self, run: CellRun, reads: Set[str], makes: Set[str], answer: str) -> None:
        note = self._note_on(run, _Note())
        note.reads |= reads - note.makes
        note.makes |= makes
        note.answer += answer
        note.keeps_last_run = False
        if run.ended and run.request.cell_id and run not in self._log.unread:  # a background turn outlives its cell
            if self._log.runs.get(run.key) is run:
                self._log.unread.append(run)
            else:
                self._notes.pop(run, None)

    def note_map(self, run: CellRun, reads: Set[str], out: str | None, answers: str | None) -> None:
        """Note a map. Its results are compared by the digest of their `answers`, where that is known."""
        self.note_turn(run, reads, {out} if out else set(), "")
        note = self._note_on(run, _Note())
        note.is_map = True
        note.digests |= {out: answers} if out and answers else {}

    def note_no_run(self, run: CellRun) -> None:
        """Note that this run of a cell leaves its last one standing."""
        self._note_on(run, _Note(keeps_last_run=True))

    def _note_on(self, run: CellRun, new: _Note) -> _Note:
        """Return a run's note. That of a run with no cell id is not kept, as the graph never takes it in."""
        return self._notes.setdefault(run, new) if run.request.cell_id else new

    def take_back(self, key: str, names: Iterable[str]) -> None:
        """Note that these variables are again as they were before a cell's last run."""
        self.catch_up()
        replaced = self._replaced.get(key, {})
        for name in replaced.keys() & set(names):
            self._set(name, replaced[name])

    def bring_back(self, key: str) -> None:
        """Note that what was taken back of a cell's last run is there again."""
        replaced = self._replaced.get(key, {})
        outputs = self._steps[key].outputs if key in self._steps else {}
        self._current |= {name: item for name, item in outputs.items() if self._current.get(name) is replaced.get(name)}

    def note_undo(self, key: str, names: Iterable[str], by: CellRun | None) -> None:
        """Note that a turn was undone, `by` a cell or else for good."""
        self.catch_up()
        before = dict(self._current)
        self.take_back(key, names)
        self.undone[key] = by.key if by else ""
        if by is not None:
            note, changed = self._note_on(by, _Note()), self._replaced.get(key, {}).keys() & set(names)
            earlier = note.undo or StepRun(by.key)
            inputs = {name: before[name] for name in changed if name in before}
            outputs = {name: self._current.setdefault(name, Version(by.key, ABSENT)) for name in changed}
            note.undo = StepRun(by.key, {**inputs, **earlier.inputs}, {**earlier.outputs, **outputs})

    def note_redo(self, key: str) -> None:
        """Note that a turn which was undone for good counts again, though its code has not run again."""
        if key in self.abandoned:
            del self.undone[key]

    def hand_over(self, key: str, cells: Sequence[tuple[str, str]], *, stays: bool) -> None:
        """Note that what a turn did now belongs to new cells, each an id and its code. Its own may stay or go."""
        ids = {id for id, _ in cells}
        self._log.unread[:] = [run for run in self._log.unread if run.key not in ids]
        self.catch_up()
        if (old := self._steps.get(key)) is None:
            return
        known, facts = dict(old.inputs), [KernelNamespace(self._shell).facts(code) for _, code in cells]
        for number, (id, _) in enumerate(cells):
            later = {name for item in facts[number + 1 :] for name in item.mentions}
            is_last = number == len(cells) - 1  # it takes what no code names, too
            unnamed = {name for name in old.outputs if name.isidentifier() and known.get(name) is old.inputs.get(name)}
            makes = (facts[number].mentions & old.outputs.keys()) | (unnamed if is_last and not stays else set())
            outputs = {name: Version(id) if name in later else old.outputs[name] for name in makes}
            self._steps[id] = StepRun(id, {name: known[name] for name in facts[number].reads if name in known}, outputs)
            known |= outputs
        given = {name for id in ids if stays for name in self._steps[id].outputs}
        self._steps[key] = StepRun(key, old.inputs, {n: v for n, v in old.outputs.items() if n not in given})

    def move(self, key: str, new_key: str) -> None:
        """Note that a cell's last run now belongs to another cell."""
        self._log.unread[:] = [run for run in self._log.unread if run.key != new_key]
        self.catch_up()
        if (old := self._steps.pop(key, None)) is not None:
            self._steps[new_key] = StepRun(new_key, old.inputs, old.outputs)
            self._replaced[new_key] = self._replaced.pop(key, {})
            self.seconds[new_key] = self.seconds.get(key, 0)

    # The graph

    def follow(self, document: Document) -> None:
        self.set_order([cell.place or cell.id for cell in document.cells if cell.kind == "code"])

    def set_order(self, ids: Sequence[str]) -> None:
        self._order, self._ordered_at = ids, time.time()
        self._known.update(ids)

    @property
    def abandoned(self) -> set[str]:
        """The turns that were undone, with no cell left to undo them again."""
        return {key for key, by in self.undone.items() if by not in self._order}

    def given_from(self, key: str | None) -> set[str]:
        """Return the variables whose present values come from this cell, or from one below it."""
        self.catch_up()
        later = set(self._order[self._order.index(key) :]) if key in self._order else set()
        return {name for name, version in self._current.items() if version.writer in later}

    def freshness(self, without: str = "") -> Freshness:
        """Return how the cells stand. One that is about to run again can be left out, with all below it."""
        self.catch_up()
        gone = self.abandoned | {id for id, when in self._log.deleted.items() if when > self._ordered_at}
        steps = [self._steps[id] for id in self._order if id in self._steps and id not in gone]
        if without not in self._order:
            return Freshness(steps, self._current, self._known)
        later = set(self._order[self._order.index(without) :])
        current = {name: version for name, version in self._current.items() if version.writer not in later}
        return Freshness([step for step in steps if step.key not in later], current, self._known)

    def catch_up(self) -> None:
        """Take in the cells that have run since. Only a name's latest value can still be digested."""
        runs, self._log.unread[:] = sorted(self._log.unread, key=lambda run: run.began), []
        undigested: dict[str, Version] = {}
        give_up = time.monotonic() + COMPARING
        for run in runs:
            note = self._notes.pop(run, None)
            if run.request.cell_id and not (note and note.keeps_last_run and is_only_ours(run.source)):
                step = (note and note.undo) or self._step_of(run, note or _Note(), run is runs[-1], give_up)
                self._add(step)
                self.seconds[run.key] = (run.ended or run.began) - run.began
                undigested |= {name: item for name, item in step.outputs.items() if item.writer == run.key}
        for name, version in undigested.items():
            if version.digest is None and self._current.get(name) is version and name.isidentifier():
                self._digest(name, version, give_up)

    def _add(self, step: StepRun) -> None:
        self._steps[step.key] = step
        self._replaced[step.key] = {name: self._current.get(name) for name in step.outputs}
        self._current |= step.outputs
        self.undone.pop(step.key, None)

    def _set(self, name: str, version: Version | None) -> None:
        if version is None:
            self._current.pop(name, None)
        else:
            self._current[name] = version

    def _step_of(self, run: CellRun, note: _Note, is_latest: bool, give_up: float) -> StepRun:
        source, namespace = "" if is_only_ours(run.source) else run.source, self._shell.user_ns
        facts = KernelNamespace(self._shell).facts(source)
        reads = {name for name in facts.reads | note.reads if kind_of(namespace.get(name)) != "module"}
        inputs = {name: self._current[name] for name in reads if name in self._current}
        if note.is_map:  # a cell below usually adds its answers to the table that it reads
            inputs |= self._given_above(run.key, inputs)
        makes = {name for name in facts.makes | note.makes if kind_of(namespace.get(name)) != "module"}
        made = (name for name in makes if name in namespace or name in self._current)
        outputs = {name: Version(run.key, note.digests.get(name)) for name in made}
        for name in (facts.reads & inputs.keys()) - makes if facts.may_change and is_latest else ():
            now = Version(run.key)  # a function or a method may have changed it
            if inputs[name].digest is not None and not inputs[name].is_minor and not _is_defined(inputs[name]):
                self._digest(name, now, give_up)
                outputs |= {name: now} if now.digest is not None and not now.is_like(inputs[name]) else {}
        for statement in statements(source):
            for name in bound_by([getattr(statement, "target", statement)]) & outputs.keys():
                outputs[name].is_minor = isinstance(statement, ast.For)
                is_definition = is_import(statement) or isinstance(statement, ast.FunctionDef | ast.ClassDef)
                outputs[name].digest = structure_digest(ast.unparse(statement)) if is_definition else None
        inputs |= {name: Version("") for name in (reads & outputs.keys()) - inputs.keys()}
        lacking = reads - inputs.keys() - namespace.keys() - vars(builtins).keys()
        inputs |= {name: Version(NOBODY) for name in lacking if name.isidentifier()}
        outputs[output_of(run.key)] = Version(run.key, (run.output_digest, note.answer), is_minor=True)
        return StepRun(run.key, inputs, outputs)

    def _given_above(self, key: str, inputs: Mapping[str, Version]) -> dict[str, Version]:
        """Return what the cells above gave, for those of a cell's inputs that a cell below has since changed."""
        at = self._order.index(key) if key in self._order else 0
        changed = {name for name, version in inputs.items() if version.writer in self._order[at + 1 :]}
        above = (self._steps[id] for id in self._order[:at] if id in self._steps)
        return {name: step.outputs[name] for step in above for name in changed & step.outputs.keys()}

    def _digest(self, name: str, version: Version, give_up: float) -> None:
        allowed = iter(range(20))  # checks, so that a small value is digested however late it is

        def check() -> None:
            if next(allowed, None) is None and time.monotonic() > give_up:
                raise TimeoutError

        mark = ValueMark.of(self._shell.user_ns.get(name, ABSENT), check)
        version.digest = mark.digest if mark else ABSENT
        version.is_minor |= mark is not None and mark.digest is not None and not mark.sees_all


def _is_defined(version: Version) -> bool:
    """Whether it is known by what made it: a definition, an import or a map."""
    return isinstance(version.digest, str)
