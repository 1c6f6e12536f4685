"""The graph of cells and calls: which step gave each name the value that a later one reads."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass

from .facts import CodeFacts


@dataclass(frozen=True, eq=False)
class Step:
    """A cell, a call or a statement, as the names that it needs and gives."""

    key: str
    reads: frozenset[str] = frozenset()
    binds: frozenset[str] = frozenset()
    changes: frozenset[str] = frozenset()  # in place

    @classmethod
    def of(cls, key: str, facts: CodeFacts, observed: Iterable[str] = ()) -> "Step":
        """Return the step of some code. `observed` has the variables that it was seen to make or change."""
        return cls(key, facts.reads, facts.binds, facts.changes | (frozenset(observed) - facts.binds))

    @property
    def makes(self) -> frozenset[str]:
        return self.binds | self.changes

    @property
    def makes_afresh(self) -> frozenset[str]:
        """The names whose new values owe nothing to their old ones."""
        return self.binds - self.reads


class Flow:
    """Some steps, in the order that they run."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self.steps: Sequence[Step] = tuple(steps)

    def made(self) -> set[str]:
        return {name for step in self.steps for name in step.makes}

    def made_afresh(self) -> set[str]:
        return {name for step in self.steps for name in step.makes_afresh}

    def downstream(self, keys: Set[str]) -> set[str]:
        """Return these steps' keys, and those of the later steps that need what they make."""
        found: set[str] = set()
        tainted: set[str] = set()
        for step in self.steps:
            if step.key in keys or not tainted.isdisjoint(step.reads):
                found.add(step.key)
                tainted |= step.makes
            else:
                tainted -= step.binds
        return found

    def needed(self, optional: Set[str]) -> set[str]:
        """Return the keys of the `optional` steps that make something which a later step reads."""
        found: set[str] = set()
        wanted: set[str] = set()
        for step in reversed(self.steps):
            if step.key in optional and wanted.isdisjoint(step.makes):
                continue
            found |= {step.key} & optional
            wanted = (wanted - step.binds) | step.reads
        return found

    def derived_from(self, keys: Set[str], but: Set[str] = frozenset()) -> set[str]:
        """Return the names that these steps make, and all that could be made from those in any order of running."""
        found: set[str] = set()
        while True:
            steps = (step for step in self.steps if step.key in keys or not found.isdisjoint(step.reads))
            if not (more := {name for step in steps for name in step.makes} - but - found):
                return found
            found |= more
