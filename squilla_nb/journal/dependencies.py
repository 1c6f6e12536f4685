"""What an answer rests on, and how that has changed."""

from dataclasses import dataclass
from typing import Literal

DependencyKind = Literal[
    "setting",
    "variable",  # as it was before the turn
    "variable above",  # the same, where only the cell above reads it
    "named variable",  # one that only the answer names, as the turn left it
    "value",  # of an expression in the prompt
    "file",
    "skill",  # or a file of one; its place says whether it is the project's or the user's
    "code above",
    "output above",
    "note above",
    "output",  # of another cell that came with the prompt
    "number in cell",  # these three are the answer's numbers, by where they came from
    "number in turn",
    "number in variable",
    "named file",  # these three are only in older records
    "old variable",
    "old output",
]
NUMBERS: tuple[DependencyKind, ...] = ("number in cell", "number in turn", "number in variable")


@dataclass(frozen=True)
class Dependency:
    """One thing that an answer rests on. The `name` of a cell or an output is a digest of the cell's source."""

    kind: DependencyKind
    name: str
    digest: str
    place: str | None = None  # a cell's id, which is only a hint, or the variable that gave a number
    sign: str = ""  # of a number's source: "+" or "-", where it had only one


@dataclass(frozen=True)
class Difference:
    """One thing that has changed. The model is told its `words`, which hold no data. The user gets any `detail`."""

    kind: DependencyKind | Literal["result", "turns", "code"]
    name: str
    words: str
    detail: str = ""

    @property
    def for_user(self) -> str:
        return self.detail or self.words
