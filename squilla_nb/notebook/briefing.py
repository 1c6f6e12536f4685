"""What a turn tells the model about the kernel: only what its conversation does not hold yet."""

import dataclasses
import os
import re
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..core import textfile
from ..core.images import pictures_in
from ..core.messages import Image, Message
from ..core.text import clip, encodable, plural
from ..tools.workspace import shown
from .cell_log import RanCell
from .privacy import without_literal_secrets
from .values import kind_of, variables
from .values.summaries import Summariser

CELLS_BUDGET, VARIABLES_BUDGET = 4_000, 5_000  # characters; together they stay under 4,000 tokens
MAX_INSTRUCTIONS = 20_000  # characters of AGENTS.md
_ONE_VARIABLE = 1_800
_TIME_BUDGET = 0.4  # seconds


@dataclass
class Briefing:
    """What one message told. What the model knows follows from those in its request, so a rollback loses nothing."""

    place: str | None = None
    last_cell: int = 0
    notes: int = 0
    variables: dict[str, str | None] = field(default_factory=dict)  # None: deleted

    @classmethod
    def held_by(cls, messages: Iterable[Message]) -> "Briefing":
        held = cls()
        for told in (message.briefing for message in messages if message.briefing):
            held.place = told.place or held.place
            held.last_cell, held.notes = max(held.last_cell, told.last_cell), max(held.notes, told.notes)
            held.variables |= told.variables
        return held


def notebook_path(shell: Any) -> Path | None:
    """Front ends leave a hint, which a rename makes stale."""
    hints = [
        os.environ.get("SQUILLA_NOTEBOOK"),  # from our nbval plugin
        shell.user_ns.get("__vsc_ipynb_file__"),
        shell.user_ns.get("__session__"),
        os.environ.get("JPY_SESSION_NAME"),
    ]
    return next(
        (Path(hint) for hint in hints if isinstance(hint, str) and hint.endswith(".ipynb") and os.path.isabs(hint)),
        None,
    )


def instructions(folder: Path) -> str:
    """The folder's AGENTS.md, as a part of the system prompt."""
    path = folder / "AGENTS.md"
    try:
        if not path.is_file() or (opened := textfile.open_text(path)) is None:
            return ""
        with opened[0] as stream:
            text = stream.read(MAX_INSTRUCTIONS + 1)
    except OSError:
        return ""
    cut = "\n[It goes on; read the rest with read_file.]" if len(text) > MAX_INSTRUCTIONS else ""
    return (
        f"\n\nThe user's instructions, from AGENTS.md:\n{text[:MAX_INSTRUCTIONS].strip()}{cut}" if text.strip() else ""
    )


@dataclass(frozen=True)
class Briefer:
    shell: Any
    cells: Sequence[RanCell]
    notes: Sequence[str]
    level: str
    mask: Callable[[str], str]

    def brief(self, message: Message, earlier: Iterable[Message]) -> Message:
        """Put the context ahead of the prompt, in the same message."""
        held, told = Briefing.held_by(earlier), Briefing(notes=len(self.notes))
        parts = list(self.notes[held.notes :])
        images: tuple[Image, ...] = ()
        if self.level != "none":
            new_cells = [cell for cell in self.cells if cell.number > held.last_cell]
            told.place, told.last_cell = self._place(), new_cells[-1].number if new_cells else 0
            parts += [told.place] if told.place != held.place else []
            parts += self._cells(new_cells, held.last_cell)
            mentions = [message.text, *(cell.code for cell in reversed(self.cells))]
            parts += self._variables(held, told, mentions)
            if new_cells and self.level == "samples" and (images := pictures_in(new_cells[-1].displays)):
                parts.append(f"Attached: {plural(len(images), 'plot')} from {new_cells[-1].label}.")
        context = "<kernel>\n{}\n</kernel>\n\n".format("\n\n".join(parts)) if parts else ""
        return dataclasses.replace(
            message,
            text=encodable(context) + message.text,
            prompt=message.prompt or message.text,
            images=images + message.images,
            briefing=told,
        )

    def _place(self) -> str:
        path = notebook_path(self.shell)
        notebook = f"\nNotebook: {shown(path)} (read_file shows it as last saved)" if path and path.is_file() else ""
        private = "" if self.level == "samples" else "\nValues are private: you get outputs only if the user allows it."
        return f"Working directory: {shown(Path.cwd())}{notebook}{private}"

    def _cells(self, cells: Sequence[RanCell], last_told: int) -> list[str]:
        parts: list[str] = []
        room = CELLS_BUDGET
        for age, cell in enumerate(reversed(cells)):
            text = self._cell(cell, 1_300 if age == 0 else 700 if age < 3 else 300)
            if parts and len(text) > room:
                break
            parts.insert(0, text)
            room -= len(text)
        if cells and (missing := cells[-1].number - last_told - len(parts)):
            parts.insert(0, f"[{plural(missing, 'earlier cell')} left out]")
        return parts

    def _cell(self, cell: RanCell, limit: int) -> str:
        text = f"{cell.label}:\n{clip(without_literal_secrets(self.mask(cell.code)).strip(), limit)}"
        if self.level != "samples":
            return text + (f"\n→ Raised {cell.error_type}" if cell.error else "")
        for title, body in (("Output", cell.output), ("Error", cell.error)):
            if body.strip():
                text += f"\n→ {title}:\n{clip(self.mask(body).strip(chr(10)), limit)}"
        return text

    def _variables(self, held: Briefing, told: Briefing, mentions: Sequence[str]) -> list[str]:
        """Where all don't fit, those named in the prompt go first, then those in recent cells, then the newest."""
        present = dict(variables(self.shell))
        recency = {
            word: rank for rank, text in reversed(list(enumerate(mentions))) for word in re.findall(r"\w+", text)
        }
        summarise = Summariser(self.mask, values=self.level == "samples")
        room, give_up = VARIABLES_BUDGET, time.monotonic() + _TIME_BUDGET
        left_out = []
        newest_first = reversed(present)
        for name in sorted(newest_first, key=lambda name: recency.get(name, len(mentions))):
            value, known = present[name], held.variables.get(name)
            if kind_of(value) in ("function", "type") and getattr(value, "__module__", "") != "__main__":
                line = f"imported from {getattr(value, '__module__', '?')}"
            elif (room < 100 and known is None) or time.monotonic() > give_up:
                left_out.append(name)
                continue
            else:
                line = clip(summarise.variable(name, value), _ONE_VARIABLE)
            if line != known and (cost := len(name) + len(line) + 5) <= room:
                told.variables[name], room = line, room - cost
            elif line != known:
                left_out.append(name)

        lines = [f"- {name}: {told.variables[name]}" for name in present if name in told.variables]
        if left_out:
            names = clip(", ".join(left_out[:30]), 400) + (", …" if len(left_out) > 30 else "")
            lines.append(f"[{len(left_out):,} left out; inspect_variable shows any: {names}]")
        if gone := [name for name, line in held.variables.items() if line is not None and name not in present]:
            told.variables |= dict.fromkeys(gone)
            lines.append(f"Deleted: {clip(', '.join(gone), 400)}")
        title = "Variables that are new or different:" if held.variables else "Variables:"
        return ["\n".join([title, *lines])] if lines else []
