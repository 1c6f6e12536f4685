"""One field of a map's answers, as the model gave them."""

import functools
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from ...text import one_line
from ...types.errors import UsageError, suggest
from ..result_list import ResultList, as_plain, fields_of
from ..rows import Rows
from .classes import Classes, folded, label_fields, listed_in, parts_of

MAX_CLASSES = 200


@dataclass(frozen=True)
class LabelColumn:
    """A label for each row that the model answered, by position. `field` is None unless the answers are structured.

    `run` holds the positions of all the rows that were asked, failed ones included.
    """

    field: str | None
    classes: Classes
    answers: Mapping[int, Any]
    run: list[int]
    size: int
    index: Any
    rows: Rows | None

    @classmethod
    def of(
        cls, results: ResultList, rows: Rows | None, schema: Mapping[str, Any] | None, field: str | None
    ) -> "LabelColumn":
        originals = results._originals or list(map(as_plain, results))
        answered = [position for position, (error, _, _) in enumerate(results._outcomes) if error is None]
        run = [position for position, (_, _, model) in enumerate(results._outcomes) if model is not None]
        first = next((originals[at] for at in answered if originals[at] is not None), None)
        parts = parts_of(schema)
        is_structured = isinstance(first, dict) or list(parts) != ["value"]
        names = list(fields_of(first) if first is not None else parts)
        chosen = _chosen_field(field, names, list(label_fields(schema)))
        if is_structured:
            answers = {at: (originals[at] or {}).get(chosen) for at in answered}
        else:
            answers = {at: originals[at] for at in answered}
        part = parts.get(chosen) if schema else None
        if part is None or listed_in(part) is None:
            answers = _in_one_spelling(answers)
        classes = _classes_of(answers, part)
        return cls(chosen if is_structured else None, classes, answers, run, len(results), results._index, rows)

    @functools.cached_property
    def keys(self) -> list[Any]:
        """Each row's label in the items' index, or its position."""
        return list(range(self.size)) if self.index is None else self.index.tolist()

    def name_of(self, position: int) -> str:
        return str(self.keys[position])


def _chosen_field(field: str | None, names: list[str], with_classes: list[str]) -> str:
    listed = ", ".join(map(str, names))
    if field is None:
        candidates = names if len(names) == 1 else [name for name in with_classes if name in names]
        if len(candidates) != 1:
            raise UsageError(
                f'The answers have the fields {listed}. Pick one, as in field="{(candidates or names)[0]}".'
            )
        return candidates[0]
    if field not in names:
        raise UsageError(
            f"The answers have no field {field!r}.{suggest(str(field), map(str, names))} They have {listed}."
        )
    return field


def _in_one_spelling(answers: dict[int, Any]) -> dict[int, Any]:
    """Return free-text answers with "Card." and "card" as one class, in its commonest spelling."""
    counts = Counter(answer for answer in answers.values() if isinstance(answer, str))
    commonest: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        commonest.setdefault(folded(text), text.strip())
    spelt = {text: commonest[folded(text)] for text in counts}
    return {at: spelt[answer] if isinstance(answer, str) else answer for at, answer in answers.items()}


def _classes_of(answers: Mapping[int, Any], part: Mapping[str, Any] | None) -> Classes:
    try:
        given = Counter(answers.values())
    except TypeError:
        example = next(answer for answer in answers.values() if not isinstance(answer, Hashable))
        raise UsageError(
            f"An answer such as {one_line(repr(example), 60)} is not one label. Ask for a yes or no for each class."
        ) from None
    listed = listed_in(part) if part else None
    if listed is None and given and all(isinstance(value, bool) for value in given):
        listed = [True, False]
    values = list(dict.fromkeys([*(listed or []), *sorted(given, key=_order)]))
    if len(values) > MAX_CLASSES:
        raise UsageError(
            f"The answers take {len(values):,} values, and at most {MAX_CLASSES} classes can be checked. "
            'Name the classes, as in --type Literal["a", "b"].'
        )
    if listed is not None:
        return Classes(values)
    kinds = {type(value) for value in values} - {type(None)}
    return Classes(values, "integer" if kinds == {int} else "number" if kinds and kinds <= {int, float} else "string")


def _order(value: Any) -> tuple[bool, float, str]:
    is_number = isinstance(value, int | float)
    return not is_number, value if is_number else 0, str(value)
