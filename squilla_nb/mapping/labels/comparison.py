"""Which of two maps of the same rows labels them better."""

from dataclasses import dataclass
from typing import Any

import pandas

from ...text import one_line, plural
from ...types.errors import UsageError
from . import display, statistics
from .classes import name_of
from .column import LabelColumn
from .finding import RowFinder, listed
from .truth import Checked

_SHOWN = 10  # of the rows that differ


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """Two maps on the `n` checked rows that both answered. `failed` counts those that either didn't.

    `differences` is a frame of all the rows, checked or not, on which their answers differ.
    """

    n: int
    failed: int
    accuracy: float
    other_accuracy: float
    only_this_right: int
    only_other_right: int
    p_value: float
    differences: Any
    notes: tuple[str, ...]

    def _lines(self) -> list[tuple[str, str, str, str]]:
        maps = [
            ("This map", self.accuracy, self.only_this_right),
            ("The other", self.other_accuracy, self.only_other_right),
        ]
        return [
            (name, display.percent(accuracy), self._interval(accuracy), f"{alone:,}") for name, accuracy, alone in maps
        ]

    def _interval(self, accuracy: float) -> str:
        return " to ".join(map(display.percent, statistics.wilson(round(accuracy * self.n), self.n)))

    def _verdict(self) -> str:
        differ = f"They differ on {plural(len(self.differences), 'row')} in all; see .differences."
        return f"Exact McNemar test: {display.p_value(self.p_value)}. {differ}"

    def __repr__(self) -> str:
        lines = [
            f"{name}: accuracy {accuracy} (95% interval {interval}), alone right on {alone}"
            for name, accuracy, interval, alone in self._lines()
        ]
        return "\n".join([f"Comparison on {plural(self.n, 'checked row')}", *lines, self._verdict(), *self.notes])

    def _repr_html_(self) -> str:
        figures = display.table(
            [plural(self.n, "checked row"), "Accuracy", "95% interval", "Alone right"], self._lines()
        )
        checked = self.differences[self.differences["truth"].notna()].head(_SHOWN)
        lines = [
            [display.text(one_line(name_of(cell), 40)) for cell in (str(key), *cells)]
            for key, *cells in checked.itertuples(name=None)
        ]
        rows = display.table(["Checked row", "This map", "The other", "People"], lines) if lines else ""
        return f"<div>{figures}{display.remarks([self._verdict()])}{rows}{display.remarks(self.notes)}</div>"


def compare(checked: Checked, other: LabelColumn) -> Comparison:
    checked.require_labels()
    column = checked.column
    theirs = _answers_by_row(other, column, checked)
    labels = checked.labels_of_run
    both = [at for at in labels if at in column.answers and at in theirs]
    if not both:
        raise UsageError("No checked row has an answer from both maps. Run both on the same rows.")
    this_right = {at for at in both if column.answers[at] == labels[at]}
    other_right = {at for at in both if theirs[at] == labels[at]}
    only_this = len(this_right - other_right)
    only_other = len(other_right - this_right)
    differing = [at for at, answer in column.answers.items() if at in theirs and theirs[at] != answer]
    differences = pandas.DataFrame(
        [(column.answers[at], theirs[at], checked.labels.get(at)) for at in differing],
        index=differing if column.index is None else column.index[differing],
        columns=["this", "other", "truth"],
        dtype=object,
    )
    notes = []
    if failed := len(labels) - len(both):
        here = sum(at not in column.answers for at in labels)
        there = sum(at not in theirs for at in labels)
        notes.append(
            f"These figures leave out {plural(failed, 'checked row')}: "
            f"this map has no answer for {here:,}, and the other for {there:,}."
        )
    return Comparison(
        n=len(both),
        failed=failed,
        accuracy=len(this_right) / len(both),
        other_accuracy=len(other_right) / len(both),
        only_this_right=only_this,
        only_other_right=only_other,
        p_value=statistics.mcnemar(only_this, only_other),
        differences=differences,
        notes=(*notes, *checked.notes()),
    )


def _answers_by_row(other: LabelColumn, column: LabelColumn, checked: Checked) -> dict[int, Any]:
    """Return the other map's answers by this one's positions, and spelt as this one's classes."""
    places = _places_in(other, column)
    if missing := [at for at in checked.labels if places[at] is None]:
        raise UsageError(
            f"The other map lacks these checked rows: {listed(map(column.name_of, missing))}. Run it on them."
        )
    spelt = {}
    for label in set(other.answers.values()):
        try:
            spelt[label] = None if label is None else column.classes.read(label)
        except ValueError:
            spelt[label] = label
    if not set(spelt.values()) & set(checked.classes):
        raise UsageError(f"The other map's answers, such as {listed(spelt)}, are none of this one's classes.")
    return {at: spelt[other.answers[place]] for at, place in enumerate(places) if place in other.answers}


def _places_in(other: LabelColumn, column: LabelColumn) -> list[Any]:
    """Return where each of this map's rows stands in the other: by its text, or if they share no text, by its index."""
    finder = RowFinder(other)
    names = list(map(str, column.keys))
    if column.rows:
        texts = column.rows.texts or [""] * column.size
        places = [finder.find(*row) for row in zip(column.rows.ids, names, texts, strict=True)]
        if any(place is not None for place in places):
            return places
    if other.keys == column.keys:
        return list(range(column.size))
    return [finder.find("", name, "") for name in names]
