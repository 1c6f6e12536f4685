"""Tells the labels that come from data, such as a pivot's columns, from those that only describe it."""

import contextlib
import functools
import re
from collections.abc import Iterable, Mapping, Set
from typing import Any

from ..flow.facts import CodeFacts
from ..flow.graph import Flow, Step
from . import kind_of
from .code_log import CodeLog
from .personal import Identities

# The functions, methods and attributes that make labels of values.
RESHAPING = frozenset(
    """T transpose swapaxes pivot pivot_table crosstab unstack get_dummies to_dummies dummify get_feature_names_out
    dmatrix dmatrices model_matrix OneHotEncoder DictVectorizer to_unstacked_dataset to_dataset""".split()  # noqa: SIM905
)
_UNDOING = frozenset(["melt", "unpivot", "stack"])  # they make values of labels
_SQL_PIVOT = re.compile(r"\b(pivot|crosstab)\b[\s\S]*\b(on|for|select)\b", re.IGNORECASE)
_MOST_CELLS = 2_000_000  # that labels are looked for among
_FRAMES = ("pandas frame", "polars frame")


def _uses_any(facts: CodeFacts, words: Set[str]) -> bool:
    return not words.isdisjoint(facts.mentions | facts.attributes)


def _reshapes(facts: CodeFacts) -> bool:
    return _uses_any(facts, RESHAPING) or any(_SQL_PIVOT.search(text[:5_000]) for text in facts.texts)


class Labels:
    """Decides which labels may be sent when values may not. It reads the variables when it is first asked."""

    def __init__(self, namespace: Mapping[str, Any], code_log: CodeLog) -> None:
        self._namespace, self._code_log = namespace, code_log

    @functools.cached_property
    def reshaped(self) -> set[str]:
        """The variables that code has reshaped, and those that were made from them."""
        plain = {name for name, value in self._namespace.items() if kind_of(value) in ("module", "scalar", "str")}
        numbered = {str(number): facts for number, facts in enumerate(self._code_log.statements())}
        flow = Flow(Step(key, facts.mentions, facts.makes) for key, facts in numbered.items())
        return flow.derived_from({key for key, facts in numbered.items() if _reshapes(facts)}, but=plain)

    @functools.cached_property
    def identities(self) -> Identities:
        """The values in these variables that identify people."""
        return Identities(self._namespace)

    def allows(self, label: object, *, doubtful: bool) -> bool:
        if isinstance(label, tuple):
            return all(part == "" or self.allows(part, doubtful=doubtful) for part in label)
        if not isinstance(label, str):  # a number or a date is a value
            return False
        return (not doubtful or label in self._plain_columns) and not self._is_a_value(label)

    def _is_a_value(self, label: str) -> bool:
        """Whether the label stands in a column, or joins a column's name to one of its values, as a dummy's does."""
        if label in self._all_values:
            return True
        joints = (found.start() for found in re.finditer(r"[\W_]", label[:200]))
        return any(label[at + 1 :] in self._values.get(label[:at], ()) for at in joints)

    @functools.cached_property
    def _plain_columns(self) -> set[object]:
        found: set[object] = set()
        for name, value in self._namespace.items():
            with contextlib.suppress(Exception):  # a subclass may break anything
                if kind_of(value) in _FRAMES and name not in self.reshaped and not has_named_columns(value):
                    found.update(value.columns[:10_000])
        return found

    @functools.cached_property
    def _all_values(self) -> set[object]:
        return set[object]().union(*self._values.values())

    @functools.cached_property
    def _values(self) -> dict[object, set[object]]:
        """The texts in the frames and series, by their column's name. Of a long column, only the first count."""
        melted = {name for facts in self._code_log.statements() if _uses_any(facts, _UNDOING) for name in facts.makes}
        columns: list[Any] = []
        for name, value in self._namespace.items():
            with contextlib.suppress(Exception):
                columns += [] if name in melted else _text_columns(value)
        found: dict[object, set[object]] = {}
        for cells in columns:
            with contextlib.suppress(Exception):  # lists in cells
                first = getattr(cells, "iloc", cells)[: min(200_000, _MOST_CELLS // len(columns) + 1)]
                distinct = first.unique()
                found.setdefault(cells.name, set()).update(getattr(distinct, "tolist", distinct.__iter__)())
        return found


def has_named_columns(frame: Any) -> bool:
    """Whether a frame's columns are the values of some variable, as pandas notes in a pivot or a crosstab."""
    return any(name is not None for name in getattr(frame.columns, "names", ()))


def _text_columns(value: Any) -> Iterable[Any]:
    kind = kind_of(value)
    if kind.startswith("polars"):
        columns = value[:, :200].get_columns() if kind == "polars frame" else [value]
        return [cells for cells in columns if str(cells.dtype).startswith(("String", "Categorical", "Enum"))]
    if not kind.startswith("pandas") or not hasattr(value, "iloc"):
        return []
    frame = (value if kind == "pandas frame" else value.to_frame()).iloc[:200_000, :200]
    levels = [frame.index.get_level_values(at) for at, name in enumerate(frame.index.names) if name is not None]
    texts = [frame.iloc[:, at] for at, dtype in enumerate(frame.dtypes) if dtype.kind in "OU"]
    return [*texts, *(level for level in levels if level.dtype.kind in "OU")]
