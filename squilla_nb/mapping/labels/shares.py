"""Each class's share of the table, corrected for the model's errors."""

from collections import Counter
from typing import Any

import numpy
import pandas

from ...text import one_line, plural
from . import display, statistics
from .agreement import index_of
from .classes import name_of
from .truth import Checked

COLUMNS = ["model", "estimate", "low", "high"]
_NO_ANSWER = object()


class Shares(pandas.DataFrame):  # type: ignore[misc]
    """A frame that shows itself with a plot and its notes. Any frame that is made from it is a plain one."""

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(self.attrs.get("notes", ()))

    def __repr__(self) -> str:
        return "\n".join([self.to_string(float_format="{:.3f}".format), *self.notes])

    def _repr_html_(self) -> Any:
        if list(self.columns) != COLUMNS or not self["high"].between(0, 1).all():  # it was changed in place
            return super()._repr_html_()
        scale = min(1, numpy.ceil(10 * max(self["high"].max(), self["model"].max())) / 10)
        lines = [
            [
                display.text(one_line(name_of(label), 40)),
                display.percent(raw),
                f"<b>{display.percent(estimate)}</b>",
                f"{display.percent(low)} to {display.percent(high)}",
                display.interval_plot(raw, estimate, low, high, scale),
            ]
            for label, (raw, estimate, low, high) in zip(self.index.tolist(), self.to_numpy(), strict=True)
        ]
        table = display.table(["Class", "○ Model", "● Corrected", "95% interval", f"0 to {scale:.0%}"], lines)
        return f"<div>{table}{display.remarks(self.notes)}</div>"


def shares(checked: Checked) -> Shares:
    """Return the shares among the rows that were run. A row that failed counts as one that the model gave no class."""
    checked.require_labels()
    column = checked.column
    run = column.run
    pairs = [(label, column.answers.get(at, _NO_ANSWER)) for at, label in checked.labels_of_run.items()]
    by_people = Counter(label for label, _ in pairs)
    by_model = Counter(answer for _, answer in pairs)
    by_both = Counter(label for label, answer in pairs if label == answer)
    overall = Counter(column.answers.values())
    classes = checked.classes
    lines = []
    for label in classes:
        both = by_both[label]
        only_model = by_model[label] - both
        only_people = by_people[label] - both
        table = [[len(pairs) - both - only_model - only_people, only_model], [only_people, both]]
        estimate, interval = statistics.corrected_share(table, overall[label] / len(run), len(run))
        lines.append([overall[label] / len(column.answers), estimate, *interval])
    frame = Shares(lines, index_of(classes), COLUMNS)
    frame.attrs["notes"] = tuple(_notes(checked, len(pairs), frame["estimate"].sum()))
    return frame


def _notes(checked: Checked, count: int, total: float) -> list[str]:
    column = checked.column
    notes = [f"Corrected with {plural(count, 'checked row')} of {len(column.run):,}."]
    if not_run := column.size - len(column.run):
        notes.append(f"The shares leave out {plural(not_run, 'row')} that the map has not run.")
    if failed := len(column.run) - len(column.answers):
        notes.append(f"The model failed on {plural(failed, 'row')}. Only the corrected shares cover those.")
    if count < min(statistics.FEWEST_TO_CORRECT, len(column.run)):
        notes.append("That is too few to measure the model's errors, so the estimates rest on the checked rows alone.")
    if abs(total - 1) >= 0.005:
        notes.append(f"Each class is corrected on its own, so the estimates add up to {display.percent(total)}.")
    return notes + checked.notes()
