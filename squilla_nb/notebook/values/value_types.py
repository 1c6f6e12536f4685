"""Tells from a value's type how it can be compared and copied, and reads its attributes. No code of the value runs."""

import contextlib
import functools
import types
from typing import Any

from . import attributes_of, kind_of, library_of
from .figures import is_figure

_BY_BASE = {
    **{("builtins", name): name for name in ("list", "dict", "set", "tuple")},
    ("builtins", "frozenset"): "tuple",
    ("builtins", "bytearray"): "buffer",
    ("array", "array"): "buffer",
    ("collections", "deque"): "deque",
    ("collections", "OrderedDict"): "ordered dict",
    ("numpy", "ndarray"): "array",
    ("numpy", "memmap"): "opaque",
    ("pandas", "DataFrame"): "pandas",
    ("pandas", "Series"): "pandas",
    ("polars", "DataFrame"): "polars",
    ("polars", "Series"): "polars",
    ("numpy", "Generator"): "random",
    ("numpy", "RandomState"): "random",
    ("random", "Random"): "random",
    ("random", "SystemRandom"): "fixed",
    ("types", "SimpleNamespace"): "object",
    ("pandas", "Index"): "fixed",
    ("pandas", "ExtensionDtype"): "fixed",
    ("pandas", "GroupBy"): "fixed",  # it fills caches as it is read, as do the next two
    ("pandas", "BaseWindow"): "fixed",
    ("pandas", "Resampler"): "fixed",
    ("pandas", "BaseOffset"): "fixed",
    ("polars", "Expr"): "fixed",
    ("polars", "DataType"): "fixed",
    ("numpy", "dtype"): "fixed",
    ("numpy", "ufunc"): "fixed",
    ("numpy", "_ArrayFunctionDispatcher"): "fixed",
    ("IPython", "InteractiveShell"): "fixed",
    ("xarray", "BackendArray"): "fixed",
    ("xarray", "AbstractDataStore"): "fixed",
}
_FIXED_LIBRARIES = {"enum", "re", "logging", "typing", "weakref", "operator", "zoneinfo", "matplotlib", "patsy"}
_FIXED_BUILTINS = {
    *("method", "builtin_function_or_method", "method_descriptor", "method-wrapper", "property", "code", "frame"),
    *("slice", "ellipsis", "object", "mappingproxy", "dict_keys", "dict_values", "dict_items", "str", "bytes", "int"),
    *("float", "partial", "_lru_cache_wrapper"),
}
_PICKLING_LIBRARIES = {"numpy", "scipy", "sklearn", "pandas"}  # pickling their compiled objects has no side effect
_COMPILED, _MADE_AT_RUN_TIME = 1 << 8, 1 << 9  # flags of a type


def nature_of(value: object) -> str:
    """Return how we treat the value. Besides the containers' names, it is one of these:

    scalar: it can't change, and its repr() is its content.
    fixed: it is taken not to change, and is never looked into.
    object: all its state is in its attributes.
    pickled, figure: we can see that it has changed, but can't put it back.
    opaque: we can't see into it.
    """
    kind, exact = kind_of(value), type(value)
    if kind == "scalar":
        return "scalar"
    if kind in ("module", "function", "type", "lazy") or library_of(exact) in _FIXED_LIBRARIES - {"matplotlib"}:
        return "fixed"
    if is_figure(exact):
        return "figure"
    for base in exact.__mro__:
        if nature := _BY_BASE.get((library_of(base), base.__name__)):
            return nature
    compiled = next((base for base in exact.__mro__ if _holds_hidden_state(base)), None)
    if library_of(exact) == "matplotlib" or any(library_of(base) == "enum" for base in exact.__mro__):
        return "fixed"
    if compiled is None:
        return "object"
    if compiled.__name__ in _FIXED_BUILTINS or issubclass(exact, BaseException):
        return "fixed"
    return "pickled" if library_of(exact) in _PICKLING_LIBRARIES or library_of(exact) == "_loss" else "opaque"


def _holds_hidden_state(kind: type) -> bool:
    is_compiled = kind.__flags__ & _COMPILED or not kind.__flags__ & _MADE_AT_RUN_TIME
    has_own_new = isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType)
    return bool(is_compiled or has_own_new) and kind.__basicsize__ > object.__basicsize__


def is_users_type(kind: type) -> bool:
    """Whether the class only holds the user's data: it is theirs, a dataclass, a pydantic model or a namespace."""
    is_record = any("__dataclass_fields__" in vars(base) or base.__name__ == "BaseModel" for base in kind.__mro__)
    return (
        kind.__module__ == "__main__"
        or kind is types.SimpleNamespace
        or (is_record and library_of(kind) != "squilla_nb")
    )


def slots_of(kind: type) -> dict[str, Any]:
    """Return the descriptor of each of a class's slots, by name."""
    bases = (vars(base) for base in reversed(kind.__mro__) if "__slots__" in vars(base))
    return {name: slot for own in bases for name, slot in own.items() if type(slot) is types.MemberDescriptorType}


def state_of(value: object, slots: dict[str, Any]) -> dict[str, Any]:
    """Return an object's attributes and filled slots."""
    state = attributes_of(value)
    for name, slot in slots.items():
        with contextlib.suppress(AttributeError):
            state[name] = slot.__get__(value)
    return state


def is_cache(kind: type, name: object, value: object) -> bool:
    """Whether reading an object may fill this attribute, so that it says nothing of a change."""
    if type(name) is not str:
        return False
    is_empty = value is None or (type(value) is dict and not value)
    is_librarys = ("cache" in name or name == "_fill_value") and not is_users_type(kind)
    if name.startswith("_") and (is_empty or is_librarys):
        return True
    return any(type(vars(base).get(name)) is functools.cached_property for base in kind.__mro__)
