"""Keeps the conversation in step with the notebook: it is the agent cells above the running one, as they now stand."""

from collections.abc import Callable

from ...features.conversation import Conversation
from ..document.cells import CellRun
from ..history.entries import TurnBook
from ..history.marks import Marks
from ..history.state import NotebookState, turns_of
from .cell_results import without_old_cells
from .cell_text import CellWriter
from .parts import brought_up_to_date, without_context
from .privacy import tighten
from .summary_book import SummaryBook


class Dialogue:
    def __init__(self, book: TurnBook, summaries: SummaryBook, mask: Callable[[str], str]) -> None:
        self._book, self._mask = book, mask
        self.summaries = summaries
        self.conversation = Conversation()
        self.notes: list[str] = []  # for the model, such as what was undone
        self.unsent_steering: dict[tuple[str | None, str], list[str]] = {}  # by the cell and the prompt that it steered

    def follow(self, state: NotebookState, marks: Callable[[], Marks]) -> None:
        """Make the conversation the turns above the running cell."""
        if restored := [item.entry for item in state.placed if item.entry.is_restored]:
            known = marks()
            for entry in restored:
                entry.undone = known.is_undone(entry.record.id if entry.record else "")
        for item in state.placed:
            source = state.document.cells[item.index].turn_source
            item.entry.undone |= bool(source and source.is_undone)
        above = state.above
        for entry in above:
            tighten(entry, state.privacy)
        writer = CellWriter(state.document, "samples", self._mask)
        for entry, turn in zip(above, brought_up_to_date(turns_of(above), state.document), strict=True):
            entry.turn = without_old_cells(turn, writer)
        self.conversation.turns = turns_of(above)
        unplaced = (entry for entry in state.conversation if entry.in_background or entry.undone)
        self.conversation.joined = {entry.turn.id for entry in unplaced if entry.turn}
        self.summaries.apply(state, self.conversation)

    def reset(self, run: CellRun) -> None:
        """Start a new conversation. A running background turn still joins the old one when it ends."""
        self.conversation = Conversation(self.conversation)
        self._book.reset(run)
        for entry, turn in self._book.finished():  # they stay with their cells, and their context is most of their size
            entry.turn = without_context(turn)
            for message in turn.messages:
                message.encoded.clear()
        self.notes.clear()
        self.unsent_steering.clear()
