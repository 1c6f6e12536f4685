"""Reads what people decided for some rows, and matches it to a map's rows and classes."""

import functools
import numbers
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...text import plural
from ...types.errors import UsageError
from ..items import cells_of
from . import sheet as sheets
from .classes import name_of
from .column import MAX_CLASSES, LabelColumn
from .finding import RowFinder, listed
from .sample import MAX_SAMPLE, Draw
from .sheet import Sheet

_MOST_TO_ADD = 3  # times a sample's size; past that, a new sample is the better advice


@dataclass(frozen=True)
class Checked:
    """A column of the model's labels, and people's `labels` by position. `draw` is set if review() chose the rows."""

    column: LabelColumn
    labels: Mapping[int, Any]
    draw: Draw | None = None

    @property
    def classes(self) -> list[Any]:
        return list(dict.fromkeys([*self.column.classes.values, *self.labels.values()]))

    def require_labels(self) -> None:
        if self.labels.keys().isdisjoint(self.column.answers):
            raise UsageError(
                "No row has both the model's answer and a person's label yet. Label some, as with review()."
            )

    @functools.cached_property
    def labels_of_run(self) -> dict[int, Any]:
        """People's labels of the rows that the map has asked. A pilot or a budget leaves others out."""
        run = set(self.column.run)
        return {position: label for position, label in self.labels.items() if position in run}

    def notes(self) -> list[str]:
        """Return what a reader must know about the checked rows and their labels."""
        notes = []
        if not_run := len(self.labels) - len(self.labels_of_run):
            notes.append(f"The map has not run {plural(not_run, 'checked row')}, which these figures leave out.")
        if unseen := self.classes[len(self.column.classes.values) :]:
            notes.append(
                f"The model never answered {listed(map(name_of, unseen))}. If that is a typo, mend it in truth."
            )
        return notes + self._sampling_notes()

    def _sampling_notes(self) -> list[str]:
        """Return what a reader must know about how the checked rows were chosen."""
        draw = self.draw
        if self.labels.keys() >= set(self.column.run):
            return []
        if draw is None:
            return ["The checked rows were not drawn by review(). The intervals hold only for a random sample."]
        notes = []
        if draw.passed_over:
            notes.append(
                f"The sample has {plural(draw.passed_over, 'row')} that got no label while later ones did. "
                "If those were the hard ones, the figures are biased."
            )
        if draw.missing > _MOST_TO_ADD * len(self.labels) or (draw.missing and draw.needed > MAX_SAMPLE):
            notes.append(
                "The sample was drawn from only a part of these rows, such as a pilot's, so the figures may be biased "
                "and the intervals don't hold. Draw a new one, with review() and another file."
            )
        elif draw.missing:
            notes.append(
                f"The table has changed since the sample was drawn, so it lacks {plural(draw.missing, 'row')} "
                f"of a random one. To add them, call review() with n={draw.needed}."
            )
        return notes


def read_truth(column: LabelColumn, truth: Any) -> Checked:
    """Return the labels in a Series, a mapping or a CSV. Empty ones are passed over."""
    if isinstance(truth, str | os.PathLike):
        return from_sheet(column, Sheet.read(sheets.checked_path(truth)))
    library = next((kind.__module__.partition(".")[0] for kind in type(truth).__mro__ if kind.__name__ == "Series"), "")
    if library == "pandas":
        keys = truth.index.tolist()
        cells = cells_of(truth)
        if keys == column.keys:  # which settles repeated labels too
            return Checked(column, _labels(column, enumerate(cells)))
    elif library == "polars":
        if len(truth) != column.size:
            raise UsageError(
                f"truth has {plural(len(truth), 'row')} and the map {column.size:,}. A polars Series has no index, "
                "so give one for every row, with null where it is not checked, or a dict by position."
            )
        return Checked(column, _labels(column, enumerate(truth.to_list())))
    elif isinstance(truth, Mapping):
        keys = list(truth)
        cells = list(truth.values())
    else:
        raise UsageError(
            "truth must be a Series or a dict on the items' index, or the path of a CSV from review(), "
            f"not a {type(truth).__name__}.{' Give its column of labels.' if hasattr(truth, 'columns') else ''}"
        )
    given = [(key, cell) for key, cell in zip(keys, cells, strict=True) if not _is_empty(cell)]
    positions = _positions_of(column, [key for key, _ in given])
    return Checked(column, _labels(column, zip(positions, (cell for _, cell in given), strict=True)))


def from_sheet(column: LabelColumn, sheet: Sheet) -> Checked:
    heading = sheets.column_for(column.field)
    if sheet.place_of(heading) is None:
        raise UsageError(
            f'{sheet.path.name} has no column "{heading}". It has {listed(sheet.headings)}. '
            "If one of those holds these labels, rename it."
        )
    positions = RowFinder(column).positions_in(sheet)
    cells = sheet.cells(heading)
    names = [name or id for name, id in zip(sheet.cells(sheets.ROW), sheet.cells(sheets.ID), strict=True)]
    labelled = [number for number, cell in enumerate(cells) if cell]
    if labelled and all(position is None for position in positions):
        raise UsageError(
            f"None of the rows in {sheet.path.name} is among the items: {listed(names)}. {sheets.OWN_LABELS}"
        )
    if unknown := [names[number] for number in labelled if positions[number] is None]:
        raise UsageError(
            f"{sheet.path.name} has labels for rows that are not among the items, or whose text has changed: "
            f"{listed(unknown)}. Delete those lines, or empty their labels."
        )
    found = [(position, cells[number]) for number in labelled if (position := positions[number]) is not None]
    _refuse_repeats(column, [position for position, _ in found])
    labels = _labels(column, found)
    seeds = {at: seed for at, seed in zip(positions, sheet.cells(sheets.SEED), strict=True) if at is not None}
    return Checked(column, labels, Draw.of(column, seeds, labels))


def _positions_of(column: LabelColumn, keys: Sequence[Any]) -> list[int]:
    by_key = {key: position for position, key in enumerate(column.keys)}
    if unknown := [key for key in keys if key not in by_key]:
        raise UsageError(
            f"truth has rows that are not among the items: {listed(map(repr, unknown))}. "
            f"Take them out, or put truth on the items' index, which begins {', '.join(map(repr, column.keys[:3]))}."
        )
    if len(by_key) < column.size:
        counts = Counter(column.keys)
        if shared := [key for key in keys if counts[key] > 1]:
            raise UsageError(
                f"Several items have the index {listed(dict.fromkeys(shared))}, so truth can't say which it means. "
                "Use review(), or a table with a unique index."
            )
    positions = [by_key[key] for key in keys]
    _refuse_repeats(column, positions)
    return positions


def _refuse_repeats(column: LabelColumn, positions: Sequence[int]) -> None:
    if repeated := [position for position, count in Counter(positions).items() if count > 1]:
        raise UsageError(f"truth labels these rows more than once: {listed(map(column.name_of, repeated))}. Keep one.")


def _labels(column: LabelColumn, cells: Iterable[tuple[int, Any]]) -> dict[int, Any]:
    """Return the class in each cell, by position."""
    labels = {}
    outside = []
    known: dict[tuple[type, str], Any] = {}
    for position, cell in cells:
        if _is_empty(cell):
            continue
        spelling = (type(cell), str(cell))
        try:
            if spelling not in known:
                known[spelling] = column.classes.read(cell)
            labels[position] = known[spelling]
        except ValueError:
            outside.append(f'"{cell}" (row {column.name_of(position)})')
    if outside:
        classes = column.classes
        allowed = f"any {classes.open_type}" if classes.open_type else listed(map(name_of, classes.values))
        raise UsageError(f"truth has labels outside the answers' type: {listed(outside)}. The type allows {allowed}.")
    if len(set(known.values())) > MAX_CLASSES:
        raise UsageError(f"truth has over {MAX_CLASSES} different labels. Check that it is the right column.")
    return labels


def _is_empty(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return (
        cell is None
        or type(cell).__name__ in ("NAType", "NaTType")
        or (isinstance(cell, numbers.Real) and cell != cell)
    )
