"""How well the model's labels agree with people's."""

from dataclasses import dataclass
from typing import Any

import numpy
import pandas

from ...text import one_line, plural
from . import display, statistics
from .classes import name_of
from .statistics import Interval
from .truth import Checked

FEW = 30  # checked rows
_MOST_DRAWN = 20  # classes in a confusion matrix that is shown


@dataclass(frozen=True, repr=False, eq=False)
class Agreement:
    """The agreement on the `n` checked rows that the model answered. `failed` counts those on which it failed.

    `confusion` has a line for each of people's labels, and a column for each of the model's.
    """

    n: int
    failed: int
    accuracy: float
    accuracy_interval: Interval
    kappa: float
    kappa_interval: Interval
    kappa_error: float
    confusion: Any
    precision: Any
    recall: Any
    notes: tuple[str, ...]

    @property
    def by_class(self) -> Any:
        """A frame of each class's count by people's labels, its precision and its recall."""
        columns = {"n": self.confusion.sum(axis=1), "precision": self.precision, "recall": self.recall}
        return pandas.DataFrame(columns).rename_axis(None)

    def _figures(self) -> list[tuple[str, str, str]]:
        return [
            ("Accuracy", display.percent(self.accuracy), " to ".join(map(display.percent, self.accuracy_interval))),
            ("Cohen's kappa", display.number(self.kappa), " to ".join(map(display.number, self.kappa_interval))),
        ]

    def __repr__(self) -> str:
        figures = [f"{name} {value} (95% interval {interval})" for name, value, interval in self._figures()]
        by_class = self.by_class.to_string(float_format=display.percent, na_rep="–")
        return "\n".join([f"Agreement on {plural(self.n, 'checked row')}", *figures, by_class, *self.notes])

    def _repr_html_(self) -> str:
        figures = display.table([plural(self.n, "checked row"), "Estimate", "95% interval"], self._figures())
        return f"<div>{figures}{self._matrix()}{display.remarks(self.notes)}</div>"

    def _matrix(self) -> str:
        """Return the confusion matrix as a heat map, with each class's precision and recall beside it."""
        counts = self.confusion.to_numpy()
        used = numpy.flatnonzero(counts.sum(axis=0) + counts.sum(axis=1))
        drawn = used if len(used) <= _MOST_DRAWN else used[:0]
        names = [name_of(label) for label in self.confusion.index.tolist()]
        lines = []
        for line in used:
            cells = [display.heat(counts[line, at], counts[line].sum(), is_right=at == line) for at in drawn]
            rates = map(display.percent, (self.precision.iloc[line], self.recall.iloc[line]))
            lines.append([display.text(one_line(names[line], 40)), *cells, *rates])
        corner = "People ↓  Model →" if len(drawn) else "Class (see .confusion for the matrix)"
        return display.table([corner, *(names[at] for at in drawn), "Precision", "Recall"], lines)


def index_of(classes: list[Any]) -> Any:
    """Return an index of classes. Beside None, whole numbers would turn into floats."""
    return pandas.Index(classes, dtype=object if None in classes else None)


def agreement(checked: Checked) -> Agreement:
    checked.require_labels()
    answers = checked.column.answers
    classes = checked.classes
    places = {label: place for place, label in enumerate(classes)}
    pairs = [(places[label], places[answers[at]]) for at, label in checked.labels.items() if at in answers]
    table = numpy.zeros((len(classes), len(classes)), int)
    numpy.add.at(table, tuple(numpy.array(pairs).T), 1)
    used = numpy.flatnonzero(table.sum(axis=0) + table.sum(axis=1))
    right = numpy.diag(table)
    hits = int(right.sum())
    index = index_of(classes)
    with numpy.errstate(invalid="ignore"):
        precision = pandas.Series(right / table.sum(axis=0), index, name="precision")
        recall = pandas.Series(right / table.sum(axis=1), index, name="recall")
    return Agreement(
        n=len(pairs),
        failed=len(checked.labels_of_run) - len(pairs),
        accuracy=hits / len(pairs),
        accuracy_interval=statistics.wilson(hits, len(pairs)),
        kappa=float(statistics.kappa(table)),
        kappa_interval=statistics.kappa_interval(table[numpy.ix_(used, used)]),
        kappa_error=statistics.kappa_error(table),
        confusion=pandas.DataFrame(table, index.rename("people"), index.rename("model")),
        precision=precision,
        recall=recall,
        notes=tuple(_notes(checked, hits, len(pairs))),
    )


def _notes(checked: Checked, hits: int, count: int) -> list[str]:
    column = checked.column
    notes = []
    if failed := len(column.run) - len(column.answers):
        notes.append(f"The model failed on {failed:,} of {plural(len(column.run), 'row')}.")
    if left_out := len(checked.labels_of_run) - count:
        notes.append(
            f"These figures leave out {plural(left_out, 'checked row')} with no answer. "
            f"With those counted as wrong, the accuracy is {display.percent(hits / (count + left_out))}."
        )
    if count < FEW:
        notes.append("So few checked rows say little. Check about 100.")
    return notes + checked.notes()
