"""What one magic finds in its notebook: the document, the turns in it, and the privacy level that applies."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...types.messages import Turn
from ..document.cells import Document, Run
from .entries import Asked, Placed
from .map_entries import MapEntry


@dataclass(frozen=True)
class Situation:
    run: Run
    document: Document
    placed: Sequence[Placed]
    privacy: str
    privacy_note: str = ""  # why the level is stricter than the kernel's own

    @property
    def has_link(self) -> bool:
        return self.document.origin == "link"

    @property
    def conversation(self) -> list[Asked]:
        """The turns since the last reset above, and those below that have run, up to the next."""
        return [item.asked for item in self.placed if item.is_current and item.asked.turn]

    @property
    def above(self) -> list[Asked]:
        """The turns that a question in the running cell follows."""
        here = self.document.here
        return [item.asked for item in self.placed if item.is_current and item.asked.is_sent and item.index <= here]

    def maps(self, *, only_above: bool = False) -> list[MapEntry]:
        """Return the maps of the same stretch of the notebook as `conversation`."""
        current = (
            item for item in self.placed if item.is_current and (item.index <= self.document.here or not only_above)
        )
        return [item.asked.map for item in current if item.asked.map]

    @property
    def latest(self) -> Placed | None:
        """The turn of the conversation that ran last."""
        ran = [item for item in self.placed if item.is_current and item.asked.turn]
        return max(ran, key=lambda item: (not item.asked.is_restored, item.asked.time), default=None)


def turns_of(asked: Sequence[Asked]) -> list[Turn]:
    return [item.turn for item in asked if item.turn]
