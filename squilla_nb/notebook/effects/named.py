"""Finds the variables and the files that some code names, following the user's own functions. Nothing is run."""

import ast
import contextlib
import functools
import inspect
import os
import re
import textwrap
import types
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ..flow import code
from ..values import kind_of

Use = Literal["overwrites", "appends", "reads"]  # "reads" stands for any other use too

_DYNAMIC = {"get_ipython", "eval", "exec", "globals", "locals", "vars"}
_WRITER = re.compile(r"to_\w+|save\w*|write\w*|sink_\w+|dump|imsave|imwrite|tofile|ExcelWriter")
_USES_NO_CONTENT = {"print", "exists", "is_file", "isfile", "getsize", "stat", "unlink", "remove"}
_LONGEST_PATH = 1_000


@dataclass
class Named:
    mentions: set[str] = field(default_factory=set)  # existing variables, but for modules
    reads: set[str] = field(default_factory=set)  # those of them that the code may use before it binds them
    binds: set[str] = field(default_factory=set)
    files: dict[Path, Use] = field(default_factory=dict)  # which may not exist


def named_by(source: str | types.FunctionType, namespace: Mapping[str, Any], user_globals: object) -> Named:
    """Return what this code, or this function of the user's, names."""
    found, pending = Named(), [source]
    while pending:
        if isinstance(part := pending.pop(), str):
            statements = code.statements(part)
            mentions = set[str]().union(*map(code.mentions, statements))
            in_text = set(re.findall(r"[^\W\d]\w*" if mentions & _DYNAMIC else r"(?<=@)\w+", part))
            found.binds |= code.binds(statements)
            reads = code.reads(statements) | (in_text - code.binds(statements))
            mentions |= in_text
        else:
            statements, mentions = _body_of(part.__code__), names_in(part.__code__)
            reads = mentions
        new = {name for name in mentions - found.mentions if name in namespace and kind_of(namespace[name]) != "module"}
        found.mentions |= new
        found.reads |= reads & found.mentions
        pending += [value for name in new & reads if is_users_function(value := namespace[name], user_globals)]
        _FileFinder(namespace, found.files).visit_all(statements)
    return found


def is_users_function(value: object, user_globals: object) -> bool:
    return type(value) is types.FunctionType and value.__globals__ is user_globals


def names_in(function: types.CodeType) -> set[str]:
    """Return the global names that a function may use."""
    inner = (item for item in function.co_consts if isinstance(item, types.CodeType))
    return set(function.co_names).union(*map(names_in, inner))


@functools.lru_cache(maxsize=256)
def _body_of(function: types.CodeType) -> Sequence[ast.stmt]:
    with contextlib.suppress(Exception):  # Python may not have its source
        return code.statements(textwrap.dedent(inspect.getsource(function)))
    return ()


class _FileFinder:
    """Notes how each path is used, where the code spells it from literals and variables."""

    def __init__(self, namespace: Mapping[str, Any], files: dict[Path, Use]) -> None:
        self._namespace, self._files = namespace, files
        self._assigned: dict[str, str] = {}

    def visit_all(self, nodes: Iterable[ast.AST]) -> None:
        with contextlib.suppress(RecursionError):
            for node in nodes:
                self._visit(node, "reads")

    def _visit(self, node: ast.AST, use: Use | None) -> None:
        if (text := self._text(node)) is not None:
            self._note(text, use)
        elif isinstance(node, ast.Assign) and (text := self._text(node.value)) is not None:
            self._assigned |= {target.id: text for target in node.targets if isinstance(target, ast.Name)}
        elif isinstance(node, ast.Call):
            for part in [node.func, *node.args, *node.keywords]:
                self._visit(part, _use_by(node))
        elif not isinstance(node, ast.JoinedStr):
            passes_on = isinstance(node, ast.Attribute | ast.keyword)
            for part in ast.iter_child_nodes(node):
                self._visit(part, use if passes_on else "reads")

    def _note(self, text: str, use: Use | None) -> None:
        if use and text and not re.search(r"[\0\n]|\.ipynb$", text):
            path = Path(os.path.abspath(os.path.expanduser(text)))
            self._files[path] = max(use, self._files.get(path, use), key=("overwrites", "appends", "reads").index)

    def _text(self, node: ast.AST) -> str | None:
        """Return the string or path that this expression gives, if that can be told."""
        parts: Sequence[ast.AST]
        match node:
            case ast.Constant(str(value)):
                return value if len(value) < _LONGEST_PATH else None
            case ast.Name(name, ast.Load()):
                held = self._assigned.get(name, self._namespace.get(name))
                is_path = type(held) is str or (issubclass(type(held), Path) and kind_of(held) == "scalar")
                return str(held) if is_path and len(str(held)) < _LONGEST_PATH else None
            case ast.FormattedValue(inner, -1, None):
                return self._text(inner)
            case ast.JoinedStr(parts):
                join: Any = lambda *texts: "".join(texts)  # noqa: E731
            case ast.BinOp(left, ast.Add() | ast.Div() as operator, right):
                parts, join = [left, right], os.path.join if isinstance(operator, ast.Div) else str.__add__
            case ast.Call(function, parts) if parts and _name_of(function) in ("Path", "join", "str"):
                join = os.path.join
            case _:
                return None
        texts = list(map(self._text, parts))
        return None if None in texts else str(join(*texts))


def _name_of(function: ast.expr) -> str:
    return function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")


def _use_by(call: ast.Call) -> Use | None:
    name, arguments = (
        _name_of(call.func),
        [*call.args[:2], *(item.value for item in call.keywords if item.arg == "mode")],
    )
    modes = {str(item.value)[:1] for item in arguments if isinstance(item, ast.Constant) and _is_mode(item.value)}
    if name in _USES_NO_CONTENT:
        return None
    if name != "open" and not _WRITER.fullmatch(name):
        return "reads"
    return "appends" if "a" in modes else "overwrites" if name != "open" or "w" in modes else "reads"


def _is_mode(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[wa][bt]?", value))
