"""What earlier messages told the model about the notebook, and taking out what no longer holds."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ...features.number_sources import Source, SourceKey
from ...text import encodable
from ...types.messages import Message, Turn
from ..document.cells import Cell, Document, Outputs

_END = "\n</kernel>\n\n"
_LEFT_OUT = "[Cells that have since been changed or deleted are left out here.]"


@dataclass(frozen=True)
class OutlineLine:
    """What the outline said of one cell."""

    id: str
    position: int
    source: str  # as outlined_source gives it
    state: str


def outlined_source(cell: Cell) -> str:
    """Return what a cell's line rests on. An agent cell's shows no source, so it outlasts the writing of its code."""
    return "" if cell.is_ours and cell.asks_the_agent else cell.source


@dataclass(frozen=True)
class ContextPart:
    """A paragraph of context. One about a cell, or a stretch of the outline, says what it showed."""

    text: str
    cell: Cell | None = None
    has_whole_source: bool = False
    images: int = 0
    outline: tuple[OutlineLine, ...] = ()

    @property
    def has_output(self) -> bool:
        return "\n→ Output:" in self.text


@dataclass
class Briefing:
    """What one message told the model. It is stored on the message, so it goes wherever that goes."""

    place: str | None = None
    notes: int = 0
    variables: dict[str, str | None] = field(default_factory=dict)  # None: deleted
    parts: tuple[ContextPart, ...] = ()

    @classmethod
    def held_by(cls, messages: Iterable[Message]) -> "Briefing":
        held, parts = cls(), []
        for told in (message.briefing for message in messages if message.briefing):
            held.place, held.notes = told.place or held.place, max(held.notes, told.notes)
            held.variables |= told.variables
            parts += told.parts
        held.parts = tuple(parts)
        return held

    def sources(self) -> Iterator[Source]:
        """Yield the cells, nearest the end first, and then the variables."""
        for part in reversed(self.parts):
            if cell := part.cell:
                label = "a Markdown cell" if cell.kind != "code" else f"the cell In [{cell.count or ' '}]"
                yield Source(label, part.text.partition("\n")[2], SourceKey("cell", cell.id), part.has_output)
        for name, line in self.variables.items():
            if line and not line.startswith(("module", "imported", "function", "class")):
                yield Source(f"the variable {name}", line, SourceKey("variable", name))

    @property
    def cells(self) -> dict[str, ContextPart]:
        return {part.cell.id: part for part in self.parts if part.cell}

    @property
    def outline(self) -> dict[str, OutlineLine]:
        return {line.id: line for part in self.parts for line in part.outline}


def as_context(parts: Sequence[ContextPart]) -> str:
    """Return the block that goes ahead of a prompt. No text in it can close the block."""
    body = "\n\n".join(part.text for part in parts).replace("</kernel>", "<\\/kernel>")
    return encodable(f"<kernel>\n{body}{_END}") if parts else ""


def without_context(turn: Turn) -> Turn:
    """Return the turn with only its prompt in the first message. The next turn after it tells the context anew."""
    first = turn.messages[0]
    if not (first.briefing and first.briefing.parts):
        return turn
    images = first.images[sum(part.images for part in first.briefing.parts) :]
    first = dataclasses.replace(first, text=first.text.partition(_END)[2], images=images, briefing=None)
    return dataclasses.replace(turn, messages=(first, *turn.messages[1:]))


def brought_up_to_date(turns: Sequence[Turn], document: Document) -> list[Turn]:
    """Return the turns without the cells that have changed or gone since, and without an outline that is now wrong.

    A turn that loses nothing is returned as it is, so a notebook that only grows keeps the prompt cache.
    """
    position = {cell.id: (number, outlined_source(cell)) for number, cell in enumerate(document.cells, 1)}
    lines = Briefing.held_by(turn.messages[0] for turn in turns).outline.values()
    outline_holds = all(position.get(line.id) == (line.position, line.source) for line in lines)

    def holds(part: ContextPart) -> bool:
        if part.cell is None:
            return outline_holds or not part.outline
        now = document.get(part.cell.id)
        same_source = now is not None and (now.id, now.source) == (part.cell.id, part.cell.source)
        return now is not None and same_source and part.cell.outputs in (now.outputs, Outputs())

    def updated(turn: Turn) -> Turn:
        first = turn.messages[0]
        parts: Sequence[ContextPart] = first.briefing.parts if first.briefing else ()
        if all(map(holds, parts)):
            return turn
        kept = [part for part in parts if holds(part)]
        if any(part.cell and not holds(part) for part in parts) and ContextPart(_LEFT_OUT) not in kept:
            kept.insert(0, ContextPart(_LEFT_OUT))
        owners = [part for part in parts for _ in range(part.images)]
        images = [image for number, image in enumerate(first.images) if number >= len(owners) or holds(owners[number])]
        first = dataclasses.replace(
            first,
            text=as_context(kept) + first.text.partition(_END)[2],
            images=tuple(images),
            briefing=dataclasses.replace(first.briefing, parts=tuple(kept)),
        )
        return dataclasses.replace(turn, messages=(first, *turn.messages[1:]))

    return list(map(updated, turns))
