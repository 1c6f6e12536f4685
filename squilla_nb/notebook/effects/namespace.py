"""Tells the analysis of code what the user's variables hold: their functions, their classes and their paths."""

import contextlib
import dis
import functools
import inspect
import textwrap
import types
from collections.abc import Iterator, Sequence, Set
from pathlib import Path
from typing import Any

from ..flow.facts import CodeFacts, Function, facts_of, facts_of_function
from ..flow.paths import LONGEST_PATH
from ..flow.syntax import statements
from ..values import attributes_of, kind_of, variables

_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_STORES = ("STORE_GLOBAL", "DELETE_GLOBAL")


class KernelNamespace:
    """The user's namespace as it stands. No code of its values runs."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell

    def facts(self, code: str) -> CodeFacts:
        return facts_of(code, self)

    def facts_of_tool(self, function: object) -> CodeFacts | None:
        """Return the facts of a function, or None if it is not one of the user's."""
        return next((facts_of_function(found, self) for found in self._own(function)), None)

    def variables(self, names: Set[str]) -> set[str]:
        """Return those of the names that hold something other than a module."""
        known = self._shell.user_ns
        return {name for name in names if name in known and kind_of(known[name]) != "module"}

    def text(self, name: str) -> str | None:
        value = self._shell.user_ns.get(name)
        is_text = type(value) is str or (issubclass(type(value), Path) and kind_of(value) == "scalar")
        return str(value) if is_text and len(str(value)) < LONGEST_PATH else None

    def functions(self, variables: Set[str], attributes: Set[str]) -> Sequence[Function]:
        """Return the functions in these variables, their classes' special methods, and the methods of these names.

        Any class of the user's may supply a method, since its object may be deep inside another.
        """
        found: list[Function] = []
        for value in (self._shell.user_ns.get(name) for name in list(variables)):
            found += self._own(value)
            methods = self._methods(value if kind_of(value) == "type" else type(value))
            found += [method for name, method in methods if name.startswith("__") or name in attributes]
        if attributes:
            found += [method for name, method in self._every_method if name in attributes]
        return found

    def methods(self, variable: str, name: str) -> Sequence[Function]:
        return [method for own, method in self._methods(type(self._shell.user_ns.get(variable))) if own == name]

    @functools.cached_property
    def _every_method(self) -> list[tuple[str, Function]]:
        classes = (value for _, value in variables(self._shell) if issubclass(type(value), type))
        return [method for kind in classes for method in self._methods(kind)]

    def _methods(self, kind: Any) -> Iterator[tuple[str, Function]]:
        for base in kind.__mro__ if getattr(kind, "__module__", None) == "__main__" else ():
            for name, member in vars(base).items():
                yield from ((name, method) for method in self._own(member))

    def _own(self, value: object, depth: int = 0) -> Iterator[Function]:
        """Yield the user's functions that calling this value runs, through decorators and the like."""
        if type(value) is types.FunctionType and value.__globals__ is self._shell.user_global_ns:
            yield _function_of(value.__code__)
        for inner in _wrapped_by(value) if depth < 5 else ():
            yield from self._own(inner, depth + 1)


def _wrapped_by(value: Any) -> list[object]:
    if type(value) in (types.MethodType, staticmethod, classmethod):
        return [value.__func__]
    if type(value) is property:
        return [value.fget, value.fset]
    if type(value) in (functools.partial, functools.cached_property):
        return [value.func]
    if type(value) is types.FunctionType:
        with contextlib.suppress(ValueError):  # an empty cell
            held = (cell.cell_contents for cell in value.__closure__ or ())
            return [item for item in held if type(item) is types.FunctionType]
    return [inner] if callable(value) and (inner := attributes_of(value).get("__wrapped__")) is not None else []


@functools.lru_cache(maxsize=1024)
def _function_of(code: types.CodeType) -> Function:
    instructions = list(_instructions(code))
    reads = frozenset(item.argval for item in instructions if item.opname in _LOADS)
    binds = frozenset(item.argval for item in instructions if item.opname in _STORES)
    with contextlib.suppress(Exception):  # Python may not have its source
        [definition] = statements(textwrap.dedent(inspect.getsource(code)))
        return Function(reads, binds, getattr(definition, "body", [definition]))
    return Function(reads, binds, ())


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _instructions(inner)
