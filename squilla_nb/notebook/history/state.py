"""What one magic finds in its notebook: the document, the turns in it, and the privacy level that applies."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...types.messages import Turn
from ..document.cells import CellRun, Document
from .entries import PlacedTurn, TurnEntry
from .map_entries import MapEntry


@dataclass(frozen=True)
class NotebookState:
    run: CellRun
    document: Document
    placed: Sequence[PlacedTurn]
    privacy: str
    privacy_note: str = ""  # why the level is stricter than the kernel's own

    @property
    def has_link(self) -> bool:
        return self.document.origin == "link"

    @property
    def conversation(self) -> list[TurnEntry]:
        """The turns since the last reset above, and those below that have run, up to the next."""
        return [item.entry for item in self.placed if item.is_current and item.entry.turn]

    @property
    def above(self) -> list[TurnEntry]:
        """The turns that a question in the running cell follows."""
        here = self.document.here
        return [item.entry for item in self.placed if item.is_current and item.entry.is_sent and item.index <= here]

    def maps(self, *, only_above: bool = False) -> list[MapEntry]:
        """Return the maps of the same stretch of the notebook as `conversation`."""
        current = (
            item for item in self.placed if item.is_current and (item.index <= self.document.here or not only_above)
        )
        return [item.entry.map for item in current if item.entry.map]

    @property
    def latest(self) -> PlacedTurn | None:
        """The turn of the conversation that ran last."""
        ran = [item for item in self.placed if item.is_current and item.entry.turn]
        return max(ran, key=lambda item: (not item.entry.is_restored, item.entry.time), default=None)


def turns_of(entry: Sequence[TurnEntry]) -> list[Turn]:
    return [item.turn for item in entry if item.turn]
