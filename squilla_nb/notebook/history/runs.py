"""Remembers each agent cell's last run, and the latest runs that can be undone."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ...journal.dependencies import Difference
from ...journal.record import digest
from ...types.messages import Display
from ..document.cells import Document
from ..effects.changes import TurnChanges
from ..effects.restoring import HeldChanges
from .entries import TurnEntry

_MOST_UNDOABLE = 100  # turns


@dataclass(eq=False)
class PastRun:
    """One run of an agent magic in this kernel."""

    entry: TurnEntry
    place: str | None
    changes: TurnChanges = field(init=False)
    typed: str = ""  # a digest of the question as it was typed
    wholes: Sequence[str] = ()  # digests of the values that went into it
    can_start_over: bool = False  # a map or a background turn is never taken back that way
    is_undone: bool = False
    displays: Sequence[Display] = ()
    differences: Sequence[Difference] = ()  # what only running its code could show to be stale
    replaced: "PastRun | None" = None  # the run that it started over from
    held: HeldChanges | None = None  # what was taken back of that run
    out: str | None = None  # the variable that it binds
    earlier_turn: str = ""  # its id, if it ran in an earlier kernel and is known only by the files that it wrote
    source: str = ""  # of its cell, as the run left it
    is_edited: bool = False  # the code that it holds is not as the agent wrote it
    is_renewal: bool = False
    prompt_digest: str = ""  # as a divider gives it
    outputs: Sequence[dict[str, Any]] = ()  # of its cell
    items: set[tuple[str, int]] = field(default_factory=set)  # of a map, the key and time of those whose calls ran

    @property
    def key(self) -> str:
        return self.earlier_turn or key_of(self.entry, self.place)

    @property
    def weight(self) -> float:
        return self.changes.variables.weight + (self.held.variables.weight if self.held else 0)

    def release(self) -> None:
        self.changes.variables.release()
        self.replaced = self.held = None


def key_of(entry: TurnEntry, place: str | None) -> str:
    """Return the name by which marks know a turn: its record's id, if it has one."""
    return entry.record.id if entry.record else digest(place, entry.prompt)[:12]


class PastRuns:
    def __init__(self) -> None:
        self.undoable: list[PastRun] = []  # oldest first
        self.by_place: dict[str, PastRun] = {}
        self.of_maps: dict[str, list[PastRun]] = {}  # by question
        self.aborted_at: dict[str, set[str]] = {}  # by record, the files at which its replay was aborted
        self.to_renew: dict[str, Sequence[Difference]] = {}  # by record, why its cell's next run is to renew it
        self.knows_earlier_kernels = False

    def push(self, run: PastRun) -> None:
        """Make this the latest run that changed something. The earlier ones share one limit."""
        if self.undoable[-1:] == [run]:
            return
        room = run.changes.variables.limit_mb * 10**6
        kept: list[PastRun] = []
        for earlier in reversed([item for item in self.undoable if item is not run]):
            is_replaced = run.place is not None and earlier.place == run.place and earlier.can_start_over
            if earlier.is_undone:
                earlier.release()
            elif not is_replaced:
                room -= earlier.weight if room >= 0 else 0
                if room >= 0 and len(kept) < _MOST_UNDOABLE:
                    kept.insert(0, earlier)
                elif earlier.changes.ended < float("inf"):  # a background turn may still be using its copies
                    earlier.release()
        self.undoable = [*kept, run]

    def move(self, run: PastRun, place: str) -> None:
        self.by_place.pop(run.place or "", None)
        self.by_place[place], run.place = run, place

    def follow_paste(self, place: str | None, prompt: str, document: Document) -> str | None:
        """Move here the last run of the same prompt in a cell that was cut or split. Return that cell's id."""
        if place is None or place in self.by_place:
            return None
        for old, run in self.by_place.items():
            id = old.partition("#")[0]
            was_split = document.origin == "link" and (cell := document.get(id)) and not cell.asks_the_agent
            if run.entry.prompt == prompt and (document.shows_gone(id) or was_split):
                self.move(run, place)
                return id
        return None
