"""Tells which steps are out of date, and what must run again to mend that. It is pure."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Literal

NOBODY = "-"  # the writer of a name that had no value when a step wanted it


@dataclass(eq=False)
class Version:
    """One value that a name has held. With no digest, it is like no other."""

    writer: str  # the key of the step that gave it
    digest: object = None
    is_minor: bool = False  # such as a loop's variable or a figure, which any cell may bind again

    def is_like(self, other: "Version | None") -> bool:
        return other is self or (other is not None and self.digest is not None and self.digest == other.digest)


@dataclass(frozen=True, eq=False)
class StepRun:
    """The latest run of a cell: the versions that it read, and those that it gave."""

    key: str
    inputs: Mapping[str, Version] = field(default_factory=dict)
    outputs: Mapping[str, Version] = field(default_factory=dict)


@dataclass(frozen=True)
class Cause:
    """Why a step is out of date.

    It read a value that has "changed" since, one whose maker is "gone", or one that is itself "out of date".
    Or its change to a value is "lost", as a step above has run again. Or its result is sound, but "overwritten".
    """

    kind: Literal["changed", "gone", "out of date", "lost", "overwritten"]
    name: str

    @property
    def spreads(self) -> bool:
        """Whether what the step gave is wrong, and not just missing from the kernel."""
        return self.kind not in ("lost", "overwritten")


@dataclass(frozen=True)
class Rebuild:
    """The steps to run, in order. `missing` has each that needs a value which no step above gives, and its name."""

    keys: Sequence[str] = ()
    missing: Sequence[tuple[str, str]] = ()


class Freshness:
    """Compares what each step read with what the steps above it would give it now."""

    def __init__(self, steps: Sequence[StepRun], current: Mapping[str, Version], known: Set[str]) -> None:
        """`steps` are in the notebook's order. `known` has the keys that were ever in it, unlike a console's."""
        self._steps, self._current, self._known = steps, current, known
        self._place = {step.key: number for number, step in enumerate(steps)}
        self._writers: list[dict[str, StepRun]] = []  # for each step, the last one above to give each of its inputs
        self._last: dict[str, StepRun] = {}
        for step in steps:
            self._writers.append({name: self._last[name] for name in step.inputs if name in self._last})
            self._last |= dict.fromkeys(step.outputs, step)
        self.causes: dict[str, Cause] = {}
        for step, writers in zip(steps, self._writers, strict=True):
            if cause := self._cause_in_inputs(step, writers):
                self.causes[step.key] = cause
        for name, step in self._last.items():
            if (cause := self._cause_in_kernel(step, name)) and step.key not in self.causes:
                self.causes[step.key] = cause

    def _cause_in_inputs(self, step: StepRun, writers: Mapping[str, StepRun]) -> Cause | None:
        for name, read in sorted(step.inputs.items(), key=lambda item: (not item[0].isidentifier(), item[0])):
            writer = writers.get(name)
            if read.writer not in self._known and not (writer and read.writer == NOBODY):
                continue
            if writer is None:
                if name.isidentifier() and self._place.get(read.writer, -1) <= self._place[step.key]:
                    return Cause("gone", name)
            elif not read.is_like(writer.outputs[name]):
                return Cause("changed", name)
            elif (above := self.causes.get(writer.key)) and above.spreads:
                return Cause("out of date", name)
        return None

    def _cause_in_kernel(self, step: StepRun, name: str) -> Cause | None:
        given, now = step.outputs[name], self._current.get(name)
        if given.is_minor or now is None or given.is_like(now) or now.writer not in self._known:
            return None
        is_from_above = self._place.get(now.writer, len(self._steps)) < self._place[step.key]
        return Cause("lost" if name in step.inputs and is_from_above else "overwritten", name)

    def names(self) -> set[str]:
        """Return the variables that don't hold what the notebook would give them."""
        wrong = {name for name, step in self._last.items() if (cause := self.causes.get(step.key)) and cause.spreads}
        wrong |= {name for name, step in self._last.items() if self._cause_in_kernel(step, name)}
        return {name for name in wrong if name.isidentifier()}

    def rebuild(self, wanted: Set[str]) -> Rebuild:
        """Return these steps, those that make their inputs afresh, and those whose work they would overwrite."""
        chosen = {key for key in wanted if key in self._place}
        while more := self._also_needed(chosen) - chosen:
            chosen |= more
        missing = [
            (step.key, name)
            for step, writers in zip(self._steps, self._writers, strict=True)
            for name, read in step.inputs.items()
            if step.key in chosen and name not in writers and name.isidentifier()
            if read.writer in self._known or name in step.outputs
        ]
        return Rebuild([step.key for step in self._steps if step.key in chosen], missing)

    def _also_needed(self, chosen: Set[str]) -> set[str]:
        needed: set[str] = set()
        remade: set[str] = set()
        for step, writers in zip(self._steps, self._writers, strict=True):
            if step.key not in chosen:
                continue
            for name, writer in writers.items():
                now = self._current.get(name)
                is_own_result = now is not None and now.writer == step.key  # which running it again takes back
                is_there = name not in remade and not is_own_result and writer.outputs[name].is_like(now)
                if not is_there or ((cause := self.causes.get(writer.key)) and cause.spreads):
                    needed.add(writer.key)
            remade.update(step.outputs)
        return needed | {self._last[name].key for name in remade if not self._last[name].outputs[name].is_minor}
