"""What a turn tells the model about the notebook and the kernel: only what its conversation does not hold yet."""

import dataclasses
import functools
import re
import time
from collections.abc import Callable, Iterable, Sequence, Set
from pathlib import Path
from typing import Any

from ...journal.record import TURNS_NAMED
from ...text import clip, one_line, plural
from ...tools.files.workspace import shown
from ...types.images import pictures_in
from ...types.messages import Image, Message
from ...types.window import is_small, scaled, within
from ..document.cells import KEPT_TEXT, Cell
from ..history.entries import TurnEntry
from ..history.map_entries import for_the_model
from ..history.state import NotebookState
from ..values import kind_of, variables
from ..values.summaries import Summariser
from . import choosing
from .cell_text import CellWriter
from .parts import Briefing, ContextPart, as_context

OUTLINE_BUDGET, VARIABLES_BUDGET = 20_000, 5_000  # characters
_OUTLINE_SHARE, _VARIABLES_SHARE = 0.05, 0.13  # of a window
_ONE_VARIABLE = 1_800
_MOST_PLOTS, _MOST_PLOTS_IF_SMALL = 6, 3
_TIME_BUDGET = 0.4  # seconds
_MOST_CHARGED = 0.2  # of those, for one variable: the first also pays for work that is done only once
_NEW_KERNEL = (
    "The kernel is new. Earlier turns come from their records, and their code has not run here: "
    "only the variables that are listed exist."
)


def _cost(name: str, line: str) -> int:
    return len(name) + len(line) + 5


def _remarks_on(earlier: Sequence[TurnEntry]) -> list[str]:
    """Return what the model must know about the earlier turns."""
    remarks = [_NEW_KERNEL] if any(entry.is_restored for entry in earlier) else []
    seen: set[str] = set()
    for entry in earlier:
        assert entry.turn is not None
        start = f'Your answer to "{one_line(entry.turn.prompt, 60)}"'
        if entry.is_restored and entry.turn.stale:
            remarks.append(f"{start} is stale: what it rests on has changed. Don't rely on it.")
        elif not seen.issuperset(entry.turn.after[-TURNS_NAMED:]):
            remarks.append(f"{start} may be stale: it followed a turn that has since been changed or removed.")
        seen.add(entry.turn.id)
    return remarks


class Briefer:
    """Puts the context ahead of one prompt, in the same message.

    It reads the kernel once, when created, on the kernel's thread. message() fits that to a window learned later.
    It does not keep the summariser, which would hold deleted variables in memory.
    """

    def __init__(
        self,
        shell: Any,
        state: NotebookState,
        notes: Sequence[str],
        summariser: Summariser,
        message: Message,
        earlier: Iterable[Message],
        whole: Callable[[Cell], Cell],
        unlisted: Set[str],
    ) -> None:
        """`whole` gives a cell with its pictures. The model is not told of the `unlisted` variables."""
        document, self._level = state.document, state.privacy
        self._message, self._notes, mask = message, list(notes), summariser.mask
        self._held, self._told = Briefing.held_by(earlier), Briefing()
        remarks = [*_remarks_on(state.above), *for_the_model(state.maps(only_above=True))]
        self._remarks = [part for part in map(ContextPart, remarks) if part not in self._held.parts]
        self._names: list[str] = []
        if self._level == "none":
            return
        writer = CellWriter(document, self._level, mask, known_identities=summariser.identities)
        self._focus = focus = choosing.focus_of(writer, message.prompt or message.text)
        whole = functools.cache(whole)
        brief = [cell for cell in focus.cells if cell.outputs.is_brief and writer.shows_outputs(cell)]
        full_texts = {cell.id: clip(whole(cell).outputs.text, KEPT_TEXT) for cell in brief}
        self._writer = dataclasses.replace(writer, full_texts=full_texts)
        self._place = self._describe_location(document.path)
        present = dict(variables(shell))
        self._names = list(present)
        listed = {name: value for name, value in present.items() if name not in unlisted}
        ran = sorted((cell.run for cell in document.cells if cell.run and cell.run.mark), key=lambda run: -run.began)
        mentions = [message.text, *(run.source[:20_000] for run in ran[:30])]
        self._lines = self._summaries(dataclasses.replace(summariser, ranges=True), listed, mentions)
        self._plots = self._plots_of(focus.cells, whole)

    @property
    def whole_sources(self) -> dict[str, str]:
        """The sources that the model has been given whole, by their cells' ids."""
        parts = (*self._held.parts, *self._told.parts)
        return {part.cell.id: part.cell.source for part in parts if part.cell and part.has_whole_source}

    @property
    def told_outputs(self) -> list[Cell]:
        """The cells whose outputs this message gives."""
        return [part.cell for part in self._told.parts if part.cell and self._writer.output(part.cell).strip()]

    @property
    def told_variables(self) -> list[str]:
        return [name for name, line in self._told.variables.items() if line]

    def summary_of(self, name: str) -> str | None:
        """Return what the model is told of a variable, or None if it is gone. "" stands for one that had no room."""
        if name not in self._names:
            return None
        return (self._lines[name] if name in self._lines else self._held.variables.get(name)) or ""

    def remark(self, text: str) -> None:
        """Tell the model something in this message only."""
        self._remarks += [ContextPart(text)] if text else []

    def message(self, window: int | None = None) -> Message:
        """Return the prompt with as much context as suits a window of so many tokens."""
        held, told, message = self._held, Briefing(notes=len(self._notes)), self._message
        parts = [*map(ContextPart, self._notes[held.notes :]), *self._remarks]
        images: list[Image] = []
        if self._level != "none":
            told.place = self._place
            parts += [ContextPart(told.place)] if told.place != held.place else []
            attachable = self._plots_for(window)
            for part in self._cells(window, attachable.keys()):
                if part.cell and (plots := attachable.get(part.cell.id)):
                    attached = f"{part.text}\n→ Attached: {plural(len(plots), 'plot')}."
                    part, images = dataclasses.replace(part, text=attached, images=len(plots)), [*images, *plots]
                parts.append(part)
            parts += map(ContextPart, self._variables(told, scaled(VARIABLES_BUDGET, window, _VARIABLES_SHARE)))
        told.parts, self._told = tuple(parts), told
        return dataclasses.replace(
            message,
            text=as_context(parts) + message.text,
            prompt=message.prompt or message.text,
            images=(*images, *message.images),
            briefing=told,
        )

    def _describe_location(self, path: Path | None) -> str:
        notebook = f"\nNotebook: {shown(path)}" if path else ""
        private = (
            "" if self._level == "samples" else "\nValues are private: you get outputs only if the user allows it."
        )
        return f"Working directory: {shown(Path.cwd())}{notebook}{private}"

    def _plots_of(self, cells: Sequence[Cell], whole: Callable[[Cell], Cell]) -> dict[str, tuple[Image, ...]]:
        plots: dict[str, tuple[Image, ...]] = {}
        held, room = self._held.cells, _MOST_PLOTS
        for cell in cells:
            is_held = (part := held.get(cell.id)) and part.images and part.cell and part.cell.outputs == cell.outputs
            if room and cell.outputs.pictures and not is_held and self._writer.shows_outputs(cell):
                plots[cell.id] = pictures_in((cell.outputs.displays or whole(cell).outputs.displays)[-room:])
                room -= len(plots[cell.id])
        return plots

    def _plots_for(self, window: int | None) -> dict[str, tuple[Image, ...]]:
        """Return the pictures to attach, by cell. A small window gets only a few, of the cells that are asked about."""
        room = _MOST_PLOTS_IF_SMALL if is_small(window) else _MOST_PLOTS
        chosen = {}
        for cell in self._focus.subjects if is_small(window) else self._focus.cells:
            if room and (plots := self._plots.get(cell.id)):
                chosen[cell.id] = plots[-room:]
                room -= len(chosen[cell.id])
        return chosen

    def _cells(self, window: int | None, with_plots: Set[str]) -> list[ContextPart]:
        writer = self._writer
        parts, left_out = choosing.chosen(writer, self._focus, with_plots, self._held.cells, window)
        if writer.document.has_ids or (parts and left_out and not is_small(window)):
            return [writer.outline(self._held.outline, within(OUTLINE_BUDGET, window, _OUTLINE_SHARE)), *parts]
        return [ContextPart(f"[{plural(left_out, 'earlier cell')} left out]"), *parts] if parts and left_out else parts

    def _summaries(
        self, summariser: Summariser, present: dict[str, Any], mentions: Sequence[str]
    ) -> dict[str, str | None]:
        """Describe the variables that the model doesn't know yet. None stands for one that had no room or time.

        Those named in the prompt come first, then those in recent cells, then the newest.
        """
        recency = {
            word: rank for rank, text in reversed(list(enumerate(mentions))) for word in re.findall(r"\w+", text)
        }
        room, seconds_left = VARIABLES_BUDGET, _TIME_BUDGET
        lines: dict[str, str | None] = {}
        newest_first = reversed(present)
        for name in sorted(newest_first, key=lambda name: recency.get(name, len(mentions))):
            value, known = present[name], self._held.variables.get(name)
            if kind_of(value) in ("function", "type") and getattr(value, "__module__", "") != "__main__":
                line = f"imported from {getattr(value, '__module__', '?')}"
            elif (room < 100 and known is None) or seconds_left <= 0:
                lines[name] = None
                continue
            else:
                began = time.monotonic()
                line = clip(summariser.variable(name, value), _ONE_VARIABLE)
                seconds_left -= min(time.monotonic() - began, _MOST_CHARGED)
            if line != known:
                lines[name] = line
                room -= cost if (cost := _cost(name, line)) <= room else 0
        return lines

    def _variables(self, told: Briefing, budget: int) -> list[str]:
        held, present, room = self._held, set(self._names), budget
        left_out = []
        for name, summary in self._lines.items():
            line = None if summary is None else clip(summary, max(budget * 3 // 4, 100))
            if line is None or _cost(name, line) > room:
                left_out.append(name)
            elif line != held.variables.get(name):
                told.variables[name], room = line, room - _cost(name, line)

        lines = [f"- {name}: {told.variables[name]}" for name in self._names if name in told.variables]
        if left_out:
            names = clip(", ".join(left_out[:30]), 400) + (", …" if len(left_out) > 30 else "")
            lines.append(f"[{len(left_out):,} left out; inspect_variable shows any: {names}]")
        if gone := [name for name, line in held.variables.items() if line is not None and name not in present]:
            told.variables |= dict.fromkeys(gone)
            lines.append(f"Deleted: {clip(', '.join(gone), 400)}")
        title = "Variables that are new or different:" if held.variables else "Variables:"
        return ["\n".join([title, *lines])] if lines else []
