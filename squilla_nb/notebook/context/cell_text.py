"""Writes cells and the outline for the model, within what the privacy level allows."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from IPython.core.getipython import get_ipython

from ...features.people_in_text import without_personal_columns
from ...text import one_line, plural
from ...text.screen import fitted, fitted_output
from ..document.cells import Cell, Document
from ..values import variables
from ..values.personal import Identities
from .parts import ContextPart, OutlineLine, outlined_source

_LINE = 36  # characters that a line of the outline takes without its start of the source
_LONGEST_START = 60


@dataclass(frozen=True)
class CellWriter:
    document: Document
    level: str
    mask: Callable[[str], str]
    full_texts: Mapping[str, str] = field(default_factory=dict)  # by id, outputs that the document has only in brief
    known_identities: Identities | None = None

    @functools.cached_property
    def identities(self) -> Identities:
        """What is withheld from outputs. Finding that reads every variable, so it waits until it is needed."""
        shell = get_ipython()
        return self.known_identities or Identities(dict(variables(shell)) if shell else {})

    def may_show(self, cell: Cell) -> bool:
        """Whether the cell's source is sent unasked. Markdown may quote results, so it counts as output."""
        return self.level == "samples" or (self.level == "schema" and cell.kind == "code")

    def shows_outputs(self, cell: Cell) -> bool:
        """Whether the cell's outputs are sent unasked. An agent cell's may hold results that the user refused."""
        is_withheld = cell.count is not None and cell.mark.get("withheld") == cell.count
        from_log = cell.run is not None and cell.outputs is cell.run.outputs  # which leaves out a turn's own output
        return self.level == "samples" and not is_withheld and (from_log or not (cell.asks_the_agent or cell.records))

    def source(self, cell: Cell) -> str:
        return self.mask(cell.source)

    def output(self, cell: Cell) -> str:
        """Return the text of the cell's outputs, not yet masked, or "" if they are not sent."""
        return self.full_texts.get(cell.id, cell.outputs.text) if self.shows_outputs(cell) else ""

    def name(self, cell: Cell) -> str:
        if not self.document.has_ids:
            return f"In [{cell.count}]"
        return f"{'Cell' if cell.kind == 'code' else f'{cell.kind.title()} cell'} {self.document.short_id(cell)}"

    def part(self, cell: Cell, source_limit: int, output_limit: int, *, can_read_on: bool = True) -> ContextPart:
        advice = f'; read_cell("{self.document.short_id(cell)}") gives all' if can_read_on else ""
        source = self.source(cell).strip()
        text = f"{self.name(cell)}:\n{fitted(source, source_limit, advice)}"
        if self.shows_outputs(cell):
            for title, body in (("Output", self.output(cell)), ("Error", cell.outputs.error)):
                if body.strip():
                    text += f"\n→ {title}:\n{self._sendable(body, output_limit, advice)}"
        elif cell.outputs.error_type and not cell.is_ours:
            text += f"\n→ Raised {self.mask(cell.outputs.error_type)}"
        return ContextPart(text, cell, len(source) <= source_limit)

    def code_only(self, cell: Cell) -> ContextPart:
        """Return the whole of a cell's code, with a remark in place of its output."""
        text = f"{self.name(cell)}:\n{self.source(cell).strip()}"
        if cell.outputs.error_type:
            text += f"\n→ Raised {self.mask(cell.outputs.error_type)}"
        elif self.output(cell).strip():
            text += "\n→ [output left out]"
        return ContextPart(text, cell, has_whole_source=True)

    def _sendable(self, output: str, limit: int, advice: str) -> str:
        """Return an output fitted to the limit, without secrets or what identifies people."""
        text = without_personal_columns(self.mask(output).strip("\n"))
        return self.identities.withheld_from(fitted_output(text, limit, advice))

    def outline(self, held: Mapping[str, OutlineLine], budget: int) -> ContextPart:
        """Return the lines of the outline that the model doesn't hold. If they don't fit, the nearest go first."""
        document = self.document
        listed = [index for index, cell in enumerate(document.cells) if cell.source.strip() or index == document.here]
        width = min(_LONGEST_START, budget // len(listed) - _LINE)
        nearest = sorted(listed, key=lambda index: abs(index - document.here))[: max(3, budget // _LINE)]
        lines = {document.cells[index]: _line_of(document, index) for index in sorted(nearest)}
        new = [(cell, line) for cell, line in lines.items() if held.get(cell.id) != line]
        title = "Outline, new or updated lines:" if held else "Outline of the notebook (position, id, state):"
        rows = [title] if new else []
        rows += [
            f"{line.position}. {document.short_id(cell)} {line.state}{self._start(cell, width)}" for cell, line in new
        ]
        if len(nearest) < len(listed) and not held:
            rows.append(f"[{plural(len(listed) - len(nearest), 'cell')} further away left out]")
        rows.append(f"This message is from cell {document.here + 1}.")
        if (last := document.last_run) and last is not document.code_above:
            rows[-1] += f" The cell that ran last is {document.position(last)}."
        return ContextPart("\n".join(rows), outline=(*(line for _, line in new), lines[document.running]))

    def _start(self, cell: Cell, width: int) -> str:
        if width < 10 or cell.is_ours or cell.asks_the_agent or not self.may_show(cell):
            return ""
        first = cell.source.lstrip().partition("\n")[0][:2_000]
        return f": {one_line(self.mask(first), width)}"


def _line_of(document: Document, index: int) -> OutlineLine:
    cell = document.cells[index]
    return OutlineLine(cell.id, index + 1, outlined_source(cell), _state(cell))


def _state(cell: Cell) -> str:
    if cell.kind != "code":
        return cell.kind.title()
    words = [f"In [{cell.count or ' '}]"]
    words += ["agent cell" if cell.asks_the_agent else "settings"] if cell.is_ours else []
    words += ["not run in this kernel"] if cell.run is None else ["edited after it ran"] if cell.is_edited else []
    words += ["failed"] if cell.outputs.error_type and not cell.is_ours else []
    return ", ".join(words)
