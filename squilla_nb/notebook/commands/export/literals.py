"""Writes the values that --out bound as Python code that runs without squilla_nb."""

import dataclasses
import datetime
import enum
import inspect
import math
import pathlib
import re
import textwrap
from collections.abc import Iterable
from typing import Any

from ....mapping import result_list
from ....mapping.items import cells_of
from ....types.messages import Turn
from ...values import kind_of

_SAVED_TURN = '''\
class _SavedTurn:
    """Stands in for the handle of a background turn, which has ended."""

    def __init__(self, status, text, value, error):
        self.status, self.text, self.value, self._error, self.turn = status, text, value, error, self

    def result(self):
        if self._error:
            raise RuntimeError(self._error)
        return self.value

    def __await__(self):
        yield from ()
        return self.result()

    def stop(self):
        pass

    def steer(self, text):
        pass
'''


def definitions_for(code: Iterable[str]) -> list[str]:
    """Return the source of the helpers that this code uses. A map's is a copy of ResultList, so they can't differ."""
    whole, found = "\n".join(code), []
    if "_saved_map(" in whole:
        source = re.sub(r"(?m)^# .*\n\n", "", inspect.getsource(result_list))
        source = re.sub(r"from \S+ import UsageError", "UsageError = ValueError", source)
        body = f"{source}\nreturn ResultList._restored(*parts)"
        found.append(f"def _saved_map(*parts):\n{textwrap.indent(body, '    ')}")
    return [*found, _SAVED_TURN] if "_SavedTurn(" in whole else found


def handle_as_code(turn: Turn) -> str:
    error = None if turn.status in ("ok", "cut_short") else turn.reason or turn.status
    return f"_SavedTurn({turn.status!r}, {turn.text!r}, {as_code(turn.value)}, {error!r})"


def as_code(value: Any) -> str:
    """An expression for a validated value. Its classes are the user's own, defined in their cells."""
    if isinstance(value, result_list.ResultList):
        table = f"{value._consistency!r}, {value._fields!r}, {value._library!r}, {_index_as_code(value._index)}"
        return f"_saved_map({as_code(list(value))}, {value._outcomes!r}, {table})"
    kind = kind_of(value)
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}({as_code(value.value)})"
    if kind == "record":
        names = (
            [item.name for item in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else list(vars(value))
        )
        return f"{type(value).__name__}({', '.join(f'{name}={as_code(getattr(value, name))}' for name in names)})"
    if kind == "dict":
        return f"{{{', '.join(f'{as_code(key)}: {as_code(item)}' for key, item in value.items())}}}"
    if kind in ("list", "tuple", "set", "frozenset"):
        items = f"[{', '.join(map(as_code, value))}]"
        return items if kind == "list" else f"{kind}({items})"
    if isinstance(value, datetime.date | datetime.time):
        name = next(kind.__name__ for kind in type(value).__mro__ if kind.__module__ == "datetime")
        return f"__import__('datetime').{name}.fromisoformat({value.isoformat()!r})"
    if type(value) is float and not math.isfinite(value):
        return f"float('{value}')"
    if type(value) is datetime.timedelta:
        return f"__import__('datetime').timedelta({value.days}, {value.seconds}, {value.microseconds})"
    if type(value) in (str, bytes, int, float, bool, type(None)):
        return repr(value)
    return _from_its_text(value)


def _from_its_text(value: object) -> str:
    """Return an expression that makes the value of its str(). Where none can, a comment says what the text was."""
    kind, text = type(value), str(value)
    module = kind.__module__.partition(".")[0]
    if isinstance(value, pathlib.Path):
        return f"__import__('pathlib').Path({value.as_posix()!r})"
    if module in ("decimal", "fractions", "ipaddress", "pathlib", "uuid") or kind is complex:
        return f"__import__({module!r}).{kind.__name__}({text!r})"
    return f"({text!r}  # only the text of a {kind.__name__}\n)"


def _index_as_code(index: Any) -> str:
    """Return an expression for a pandas index. Labels that no literal can hold, such as intervals, become text."""
    if index is None:
        return "None"
    pandas = "__import__('pandas')"
    if index.nlevels > 1:
        levels = (_index_as_code(index.get_level_values(level)) for level in range(index.nlevels))
        return f"{pandas}.MultiIndex.from_arrays([{', '.join(levels)}])"
    labels, dtype = cells_of(index), str(index.dtype)
    if dtype.startswith(("datetime", "timedelta", "period", "interval")):
        labels = [None if label is None else str(label) for label in labels]  # pandas reads them to the nanosecond
    options = f"dtype={'object' if dtype.startswith('interval') else dtype!r}, name={as_code(index.name)}"
    return f"{pandas}.Index({as_code(labels)}, {options}, tupleize_cols=False)"
