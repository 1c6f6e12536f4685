"""What a replay plays: a record, or what a cell's code makes of one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .dependencies import Difference
from .record import Record
from .signing import is_trusted

NO_ANSWER = "No answer is saved with this code."


@dataclass(frozen=True)
class Playback:
    """A record to play. One that `is_derived` has been made from code, and has no results to compare."""

    record: Record
    is_trusted: bool  # this user has given its approvals
    in_cell: Mapping[str, str] = field(default_factory=dict)  # by call, the code that its cell shows
    runs_unasked: bool = False  # that code needs no approval
    skipped: frozenset[str] = frozenset()  # the calls that the cell leaves out
    differences: Sequence[Difference] = ()  # those that are known before it runs
    is_derived: bool = False
    has_answer: bool = True

    @classmethod
    def of(cls, record: Record) -> "Playback":
        return cls(record, is_trusted(record))
