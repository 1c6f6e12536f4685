"""Puts a person's label into an answer, in the answer's own type."""

import copy
import enum
from typing import Any


def with_label(answer: Any, field: str | None, label: Any, like: Any) -> Any:
    """Return the answer with this label. `like` is any answer of the same map.

    A structured answer can't be made from one field, so a row that had none gets a dict of that field.
    """
    if field is None:
        return _typed(label, like)
    if answer is None or isinstance(answer, dict):
        return {**(answer or {}), field: _typed(label, like.get(field) if isinstance(like, dict) else None)}
    current = getattr(answer, field)
    label = _typed(label, getattr(like, field, None) if current is None else current)
    if hasattr(answer, "model_copy"):
        return answer.model_copy(update={field: label})
    if hasattr(answer, "_replace"):
        return answer._replace(**{field: label})
    changed = copy.copy(answer)
    object.__setattr__(changed, field, label)  # a dataclass, which may be frozen
    return changed


def _typed(label: Any, like: Any) -> Any:
    return type(like)(label) if isinstance(like, enum.Enum) and label is not None else label
