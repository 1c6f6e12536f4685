"""Chooses the cells that go with a prompt: those that it is about, those that it mentions, and then the nearest."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

from ...types.window import is_small, within
from ..document.cells import Cell, Document
from .cell_text import CellWriter
from .parts import ContextPart

# Characters, and the share of the window.
_ASKED_ABOUT, _CODE, _MARKDOWN = (48_000, 0.2), (4_000, 0.1), (5_000, 0.06)
_ALL_CODE = (20_000, 0.15)  # a notebook with no more code than this is sent with all of it
_WINDOW_IF_UNKNOWN = 40_000  # tokens
_OUTPUT_ASKED_ABOUT, _ONE_MARKDOWN, _NEAR_CODE, _FAR_CODE = 1_300, 2_500, 700, 300
_WIDER_SOURCE, _WIDER_NEAR_OUTPUT = 2_000, 5_000
_NOTES = 150  # characters of a part that are neither source nor output
_MOST_RELATED, _MOST_NEAR = 6, 4  # cells
_RARE = 3  # cells that have the word
_ABOUT_CHARTS = re.compile(r"\b(?:chart|plot|figure|graph|picture|image|histogram|visuali[sz]ation)s?\b", re.IGNORECASE)
_POSITIONS = re.compile(r"\bcells?\s+#?(\d+(?:\s*(?:,|and|to|through|-|–|, and)\s*#?\d+)*)", re.IGNORECASE)
_RANGE = re.compile(r"(\d{1,6})(?:\s*(?:to|through|-|–)\s*#?(\d{1,6}))?")
_COUNT = re.compile(r"\b(?:In|Out) ?\[(\d{1,9})\]")


@dataclass(frozen=True)
class Focus:
    """The cells that get the most room, in order of their claim to it, and all the notebook's in order of interest."""

    subjects: Sequence[Cell]  # the prompt names them, or follows them
    related: Sequence[Cell]  # they share its rare words, or have the charts that it speaks of
    near: Sequence[Cell]
    ranked: Sequence[Cell]

    @property
    def cells(self) -> list[Cell]:
        return list(dict.fromkeys([*self.subjects, *self.related, *self.near]))


def focus_of(writer: CellWriter, prompt: str) -> Focus:
    document = writer.document
    cells = {cell: index for index, cell in enumerate(document.cells) if _is_content(cell, document)}
    scores, last_run = _relevance(writer, list(cells), prompt), document.last_run

    def rank(cell: Cell) -> tuple[bool, int, int]:
        above = document.here - cells[cell]
        return cell is not last_run, -scores[cell], above if above > 0 else -3 * above

    subjects = _asked_about(document, prompt)
    others = [cell for cell in sorted(cells, key=rank) if cell not in subjects]
    related = [cell for cell in others if scores[cell] and cell.kind == "code"]
    near = [cell for cell in reversed(document.above) if cell in cells and cell.kind == "code"]
    return Focus(subjects, related[:_MOST_RELATED], near[:_MOST_NEAR], [*subjects, *others])


def _relevance(writer: CellWriter, cells: Sequence[Cell], prompt: str) -> dict[Cell, int]:
    """Score each cell by the rare words that its source or output shares with the prompt, and by its charts."""
    words, is_about_charts = _words(prompt[:4_000]), bool(_ABOUT_CHARTS.search(prompt))
    long_words = {word for word in words if len(word) > 3}
    shared = {}
    for cell in cells:
        in_source = (words if cell.kind == "code" else long_words) & _words(cell.source[:20_000])
        shared[cell] = in_source | long_words & _words(writer.output(cell)[:2_000])
    spread = Counter(word for found in shared.values() for word in found)
    scores = {}
    for cell in cells:
        has_chart = (cell.outputs.has_chart or cell.outputs.pictures > 0) and writer.shows_outputs(cell)
        scores[cell] = min(3, sum(spread[word] <= _RARE for word in shared[cell])) + 2 * (is_about_charts and has_chart)
    return scores


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{2,}", text.lower()))


def _asked_about(document: Document, prompt: str) -> list[Cell]:
    """Return the cells that the prompt names by position, count or id, and then the cell above it."""
    ranges = [found for listed in _POSITIONS.findall(prompt) for found in _RANGE.findall(listed)]
    named = [cell for first, last in ranges for cell in document.cells[max(0, int(first) - 1) : int(last or first)]]
    counts, words = set(map(int, _COUNT.findall(prompt))), set(re.findall(r"[\w-]{8,}", prompt))
    named += [cell for cell in document.cells if cell.count in counts or not words.isdisjoint([cell.id, cell.id[:8]])]
    just_above = next((cell for cell in reversed(document.above) if cell.source.strip() and not cell.is_ours), None)
    cells = dict.fromkeys(filter(None, [*named, just_above, document.code_above]))
    return [cell for cell in cells if _is_content(cell, document)]


def _is_content(cell: Cell, document: Document) -> bool:
    return bool(cell.source.strip()) and not cell.is_ours and cell is not document.running


def chosen(
    writer: CellWriter, focus: Focus, with_new_plots: Set[str], held: Mapping[str, ContextPart], window: int | None
) -> tuple[list[ContextPart], int]:
    """Return the parts for the cells that fit and that the model doesn't hold, and how many cells are left out.

    The cells that it holds count too, so that each turn does not bring more of the same notebook.
    """
    parts = _Fitter(writer, focus, window).parts()

    def is_held(cell: Cell) -> bool:
        earlier = held.get(cell.id)
        return earlier is not None and earlier.cell is not None and earlier.cell.outputs == cell.outputs

    def is_new(cell: Cell) -> bool:
        if not is_held(cell) or cell.id in with_new_plots:
            return True
        now, earlier = parts[cell], held[cell.id]
        is_now_whole = cell in focus.subjects and now.has_whole_source and not earlier.has_whole_source
        says_more = len(now.text) > len(earlier.text) + 200 or (now.has_output and not earlier.has_output)
        return is_now_whole or (cell in (*focus.subjects, *focus.related) and says_more)

    left_out = sum(cell not in parts and not is_held(cell) for cell in focus.ranked)
    return [parts[cell] for cell in writer.document.cells if cell in parts and is_new(cell)], left_out


class _Fitter:
    """Fits cells into a window: all the code if that fits, many cells in short, and then those in focus at length."""

    def __init__(self, writer: CellWriter, focus: Focus, window: int | None) -> None:
        self._writer, self._focus, self._is_small = writer, focus, is_small(window)
        budgets = (_ASKED_ABOUT, _CODE, _MARKDOWN)
        self._whole = {budget: within(budget[0], window or _WINDOW_IF_UNKNOWN, budget[1]) for budget in budgets}
        self._room = dict(self._whole)
        self._room_for_all_code = (
            0 if self._is_small else within(_ALL_CODE[0], window or _WINDOW_IF_UNKNOWN, _ALL_CODE[1])
        )

    def parts(self) -> dict[Cell, ContextPart]:
        code = self._all_code()
        parts = code | dict(self._in_short(code))
        spare = self._whole[_ASKED_ABOUT] // 3 if self._is_small else 0  # so that a light request stays light
        focus, room = self._focus, self._room[_ASKED_ABOUT] - spare
        for cell in [*focus.subjects, *focus.related] if self._is_small else focus.cells:
            if cell.kind != "code" or not self._writer.may_show(cell) or room < _FAR_CODE:
                continue
            used = len(parts[cell].text) if cell in parts else 0
            is_only_near = cell not in (*focus.subjects, *focus.related)
            most = self._whole[_ASKED_ABOUT] // (2 if self._is_small else 3)
            source_limit = max(used, min(_WIDER_SOURCE, most // 2, room // 2))
            output_limit = min(most, _WIDER_NEAR_OUTPUT if is_only_near else most)
            output_limit = min(output_limit, room + used - min(source_limit, len(cell.source)) - _NOTES)
            part = self._part(cell, source_limit, output_limit) if output_limit > 0 else None
            if part and used < len(part.text) <= used + room:
                parts[cell], room = part, room - (len(part.text) - used)
        return parts

    def _all_code(self) -> dict[Cell, ContextPart]:
        """Return every code cell whole and without its output, or nothing if they don't all fit."""
        room, writer = self._room_for_all_code, self._writer
        cells = [cell for cell in self._focus.ranked if cell.kind == "code" and writer.may_show(cell)]
        if sum(len(cell.source) for cell in cells) > room:
            return {}
        parts = {cell: writer.code_only(cell) for cell in cells}
        return parts if sum(len(part.text) for part in parts.values()) <= room else {}

    def _in_short(self, code: Mapping[Cell, ContextPart]) -> Iterator[tuple[Cell, ContextPart]]:
        """Yield the cells for which there is room. One whose `code` is sent anyway takes only that of its output."""
        room, most, nearness = self._room, self._whole[_CODE] // 3, 0
        for cell in self._focus.ranked:
            if cell in self._focus.subjects and room[_ASKED_ABOUT] > _NEAR_CODE:
                budget, limits = _ASKED_ABOUT, (room[_ASKED_ABOUT], min(most, _OUTPUT_ASKED_ABOUT))
            elif cell.kind == "code":
                limit = min(most, _NEAR_CODE if (nearness := nearness + 1) < 3 else _FAR_CODE)
                budget, limits = _CODE, (limit, limit)
            else:
                budget, limits = _MARKDOWN, (min(2 * (self._whole[_MARKDOWN] // 3), _ONE_MARKDOWN), 0)
            if room[budget] < 50 or not self._writer.may_show(cell):
                continue
            paid = len(code[cell].text) if cell in code else 0
            part = self._part(cell, max(paid, limits[0]), limits[1])
            cost = len(part.text) - paid
            if cost > room[budget] and budget != _ASKED_ABOUT:
                room[budget] = 0
                continue
            room[budget] -= cost
            yield cell, part

    def _part(self, cell: Cell, source_limit: int, output_limit: int) -> ContextPart:
        return self._writer.part(cell, source_limit, output_limit, can_read_on=not self._is_small)
