"""A map's results, with the methods that check its labels against people's."""

import copy
import dataclasses
import importlib.util
import os
from typing import TYPE_CHECKING, Any

from ..journal.map_record import RecordedSetup
from ..types.errors import UsageError
from .labels.column import LabelColumn
from .provenance import Provenance
from .result_list import ResultList
from .rows import Rows

if TYPE_CHECKING:
    from .labels.agreement import Agreement
    from .labels.comparison import Comparison
    from .labels.review import Review


class Results(ResultList):
    """The answers in the items' order, with None where there is none.

    `truth` is what people decided for some rows: a Series or mapping on the items' index, or the path of a CSV that
    `review` wrote. `field` picks one field of a structured answer. The statistics always describe the model's own
    answers, whatever has been edited since.
    """

    _rows: Rows | None = None
    _provenance: Provenance | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave the items' own text out of a pickle."""
        return {**vars(self), "_rows": self._rows and dataclasses.replace(self._rows, texts=None, pictures={})}

    def __copy__(self) -> "Results":
        twin = Results.__new__(Results)
        twin.extend(self)
        vars(twin).update(vars(self))
        return twin

    def _as_literals(self) -> dict[str, Any]:
        """Return what `restored` needs besides the answers."""
        assert self._rows is not None and self._provenance is not None
        setups = [(setup and vars(setup), count) for setup, count in self._provenance.setups.items()]
        return {"ids": self._rows.ids, "provenance": {**vars(self._provenance), "setups": setups}}

    @property
    def _is_structured(self) -> bool:
        return self._fields != ["value"]

    def _column(self, field: str | None) -> LabelColumn:
        self._check_order()
        return LabelColumn.of(self, self._rows, self._provenance.schema if self._provenance else None, field)

    def review(
        self, path: str | os.PathLike[str], n: int = 100, seed: int = 0, *, field: str | None = None
    ) -> "Review":
        """Draw a random sample into a CSV, and return a view for labelling it. An existing file is resumed."""
        from .labels.review import Review

        return Review.open(self._column(field), path, n, seed, self._provenance.prompt if self._provenance else "")

    def agreement(self, truth: Any, *, field: str | None = None) -> "Agreement":
        """Return accuracy and kappa with their intervals, the confusion matrix, and precision and recall."""
        _require_libraries()
        from .labels.agreement import agreement
        from .labels.truth import read_truth

        return agreement(read_truth(self._column(field), truth))

    def shares(self, truth: Any, *, field: str | None = None) -> Any:
        """Return a frame by class: the `model`'s raw share, and a corrected `estimate`, `low` and `high`."""
        _require_libraries()
        from .labels.shares import shares
        from .labels.truth import read_truth

        return shares(read_truth(self._column(field), truth))

    def compare(self, other: "Results", truth: Any, *, field: str | None = None) -> "Comparison":
        """Return both maps' accuracies, the rows in which they differ, and the p-value of an exact McNemar test."""
        _require_libraries()
        from .labels.comparison import compare
        from .labels.truth import read_truth

        if not isinstance(other, Results):
            raise UsageError(f"Give another map's results to compare with, not a {type(other).__name__}.")
        fields = [field, field]
        if self._is_structured != other._is_structured:  # as when the second prompt also asks for a reason
            fields = [field if results._is_structured else None for results in (self, other)]
        return compare(read_truth(self._column(fields[0]), truth), other._column(fields[1]))

    def correct(self, truth: Any, *, field: str | None = None) -> "Results":
        """Return new results with people's labels in place. Their frame says which is whose."""
        from .labels.correction import with_label
        from .labels.truth import read_truth

        checked = read_truth(self._column(field), truth)
        corrected = copy.copy(self)
        corrected[:] = copy.deepcopy(list(self))
        like = next((value for value in self if value is not None), None)
        for position, label in checked.labels.items():
            corrected[position] = with_label(corrected[position], checked.column.field, label, like)
        name = checked.column.field or "value"
        given = {position: {*self._corrected.get(position, ()), name} for position in checked.labels}
        corrected._corrected = {**self._corrected, **given}
        return corrected

    def methods(self, truth: Any = None, *, field: str | None = None) -> str:
        """Return a paragraph for a paper, made from the map's records and, if given, the checks against `truth`."""
        from .labels.methods import checks, paragraph
        from .labels.truth import read_truth

        self._check_order()
        if self._provenance is None:
            raise UsageError("These results don't say how they were made. Run the map again, which is free.")
        if truth is None:
            return paragraph(self, self._provenance, "")
        _require_libraries()
        return paragraph(self, self._provenance, checks(read_truth(self._column(field), truth)))


def restored(saved: Any, literals: dict[str, Any]) -> Results:
    """Return the results of an exported notebook with all their methods. `saved` is its own copy of them."""
    results = Results.__new__(Results)
    results.extend(saved)
    vars(results).update(vars(saved))
    facts = literals["provenance"]
    setups = {RecordedSetup(**setup) if setup else None: count for setup, count in facts["setups"]}
    results._provenance = Provenance(**{**facts, "setups": setups})
    results._rows = Rows(literals["ids"])
    return results


def _require_libraries() -> None:
    if not all(map(importlib.util.find_spec, ("pandas", "scipy"))):
        raise UsageError('This needs pandas and SciPy: pip install ".[labels]" in squilla_nb\'s folder.')
