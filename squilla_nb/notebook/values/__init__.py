"""Finds the user's variables and classifies them by type name, so that none of their libraries is imported."""

import re
from collections.abc import Iterator
from typing import Any

from .stand_in import StandIn

_KINDS = {
    ("pandas", "DataFrame"): "pandas frame",
    ("pandas", "Series"): "pandas series",
    ("pandas", "Index"): "pandas series",
    ("pandas", "ExtensionArray"): "pandas series",
    ("polars", "DataFrame"): "polars frame",
    ("polars", "Series"): "polars series",
    ("polars", "LazyFrame"): "lazy",
    ("numpy", "ndarray"): "array",
    ("numpy", "generic"): "scalar",
    ("xarray", "Dataset"): "xarray",
    ("xarray", "DataArray"): "xarray",
    ("torch", "Tensor"): "tensor",
    ("dask", "DaskMethodsMixin"): "lazy",
    ("pydantic", "BaseModel"): "record",
    **{("builtins", name): name for name in ("str", "bytes", "list", "tuple", "set", "frozenset", "dict")},
    **{("builtins", name): name for name in ("module", "function", "type")},
}
_SCALARS = {"int", "float", "complex", "bool", "NoneType", "range"}
_SCALAR_MODULES = {"datetime", "decimal", "fractions", "pathlib", "uuid"}
_PANDAS_SCALARS = {"Timestamp", "Timedelta", "Period", "Interval", "NAType", "NaTType"}
_IPYTHONS_OWN = re.compile(r"_+|_i+|_i?\d+|_[iod]h|_exit_code|__\w+__|In|Out")


def library_of(kind: type) -> str:
    return str(getattr(kind, "__module__", "")).partition(".")[0]


def kind_of(value: object) -> str:
    """One of _KINDS' values, or "other". This runs none of the value's code."""
    exact = type(value)
    library, name = library_of(exact), exact.__name__
    if library in _SCALAR_MODULES or name in {"builtins": _SCALARS, "pandas": _PANDAS_SCALARS}.get(library, ()):
        return "scalar"
    for base in exact.__mro__:
        if kind := _KINDS.get((library_of(base), base.__name__)):
            return kind
    return "record" if any("__dataclass_fields__" in vars(base) for base in exact.__mro__) else "other"


def attributes_of(value: object) -> dict[str, Any]:
    """Return an object's __dict__, without running its properties or __getattr__."""
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except Exception:
        return {}


def variables(shell: Any) -> Iterator[tuple[str, Any]]:
    """Yield the names and values of the user's variables, oldest first. It is safe on any thread."""
    hidden = shell.user_ns_hidden
    for name, held in shell.user_ns.copy().items():
        value = held.original if type(held) is StandIn else held
        if isinstance(name, str) and hidden.get(name, hidden) is not value and not _IPYTHONS_OWN.fullmatch(name):
            yield name, value
