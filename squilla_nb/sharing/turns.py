"""The turns of a saved notebook, and whether each one's answer can be handed over."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ..features.masking import MASK
from ..journal.playback import NO_ANSWER
from ..journal.record import Record
from ..text import one_line
from ..text.outputs import joined
from ..types.errors import UsageError
from .edits import changed_since, code_that_worked, is_replaced
from .notebook_file import SavedCell, SavedNotebook
from .sources import AgentMagic, agent_magics
from .turn_output import TurnOutput, UnreadableRecord, read_turn_output
from .undone import undone_turns

Standing = Literal["answered", "stale", "failed", "unanswered", "undone"]
_UNDONE: tuple[Standing, str] = "undone", ""
_BAD_ENDINGS = {"Cut short": "it was cut short", "Interrupted": "it was interrupted", "Failed": "it ended in an error"}


@dataclass(frozen=True, eq=False)
class SavedTurn:
    """A question in a cell, with what came of it. `position` is that of its output among the cell's."""

    cell: SavedCell
    magic: AgentMagic
    standing: Standing
    reason: str = ""
    output: TurnOutput | None = None
    position: int | None = None

    @property
    def record(self) -> Record | None:
        """Its record, unless it is a map."""
        return self.output.record if self.output and isinstance(self.output.record, Record) else None

    @property
    def has_code_in_its_cell(self) -> bool:
        parts = self.magic.parts
        return bool(parts and parts.sections and not (self.record and is_replaced(parts, self.record)))

    def code(self) -> list[str]:
        """Return the code that worked, less scratch code and what the turn put into other cells."""
        if self.magic.parts and self.has_code_in_its_cell:
            return [self.magic.parts.code]
        return code_that_worked(self.record) if self.record else []


def turns_of(notebook: SavedNotebook) -> list[SavedTurn]:
    """Return the notebook's turns in order. Raises UsageError if a record can't be read."""
    outputs = {cell: _turn_outputs(notebook, cell) for cell in notebook.cells if cell.kind == "code"}
    undone = undone_turns(notebook, outputs)
    by_id = {cell.id: cell for cell in notebook.cells}
    turns = []
    for cell, shown in outputs.items():
        for magic, position in _paired(cell, shown):
            output = None if position is None else shown[position]
            is_undone = (cell, position) in undone or bool(magic and magic.parts and magic.parts.is_undone)
            standing, reason = _UNDONE if is_undone else _standing(cell, magic, output)
            if standing == "answered" and output and (change := changed_since(cell, magic, output, by_id)):
                standing, reason = "stale", change
            turns.append(SavedTurn(cell, magic or _lost_magic(output), standing, reason, output, position))
    return turns


def _turn_outputs(notebook: SavedNotebook, cell: SavedCell) -> dict[int, TurnOutput]:
    try:
        found = {position: read_turn_output(output) for position, output in enumerate(cell.outputs)}
    except UnreadableRecord as error:
        raise UsageError(f"{notebook.path}: the record in cell {cell.number} {error}") from None
    return {position: output for position, output in found.items() if output}


def _paired(cell: SavedCell, outputs: dict[int, TurnOutput]) -> Iterator[tuple[AgentMagic | None, int | None]]:
    """Yield each magic with the position of its output. One in a loop or a function may have any number."""
    magics = agent_magics(cell.source)
    if magics and all(magic.must_answer for magic in magics):
        yield from itertools.zip_longest(magics, outputs)
        return
    unanswered = [magic for magic in magics if magic.must_answer]
    for position, output in outputs.items():
        magic = next((magic for magic in magics if _asks_for(magic, output)), None)
        unanswered = [other for other in unanswered if other is not magic]
        yield magic or _lost_magic(output), position
    yield from ((magic, None) for magic in unanswered)


def _lost_magic(output: TurnOutput | None) -> AgentMagic:
    """Return a stand-in for a magic that is not in the cell of its output, as when a function holds it."""
    return AgentMagic(output.record.prompt if output and output.record else "", {})


def _asks_for(magic: AgentMagic, output: TurnOutput) -> bool:
    """Return whether the output may be this prompt's. Its record has masks where the cell has secrets."""
    if output.record is None:
        return True
    between_masks = MASK.split(" ".join(output.record.prompt.split()))[::2]
    pattern = ".{1,500}?".join(map(re.escape, between_masks[:4])) + ".*" * (len(between_masks) > 4)
    prompt = " ".join(magic.prompt.split())
    return [prompt] == between_masks or bool(between_masks[1:] and re.fullmatch(pattern, prompt))


def _standing(cell: SavedCell, magic: AgentMagic | None, output: TurnOutput | None) -> tuple[Standing, str]:
    errors = (f"{item.get('ename')}: {joined(item.get('evalue'))}" for item in cell.outputs if "ename" in item)
    error = one_line(next(errors, ""), 200).rstrip(".")
    if magic and magic.damage:
        return "failed", magic.damage
    if output is None:
        return ("failed", error) if error else ("unanswered", "it has no answer")
    is_blank = output.record is None and not output.map_counts and output.answer.strip() in ("", NO_ANSWER)
    if is_blank and output.ending == "Done":
        return "unanswered", "no model has answered it"
    if output.stale:
        return "stale", output.stale
    if output.ending in _BAD_ENDINGS:
        return "failed", error if error and output.ending == "Failed" else _BAD_ENDINGS[output.ending]
    if magic is None or not _asks_for(magic, output):
        return "stale", "the prompt has changed since it was answered"
    return "answered", ""
