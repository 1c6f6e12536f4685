"""Parses a cell's code, and opens up the magics that hold code of their own."""

import ast
import contextlib
import functools
import re
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager

from ...journal.record import digest

_RUNS_CODE = ("time", "timeit", "prun", "capture")
_OPTIONS = re.compile(r"\s*(?:--?[a-zA-Z][\w-]*(?: +\d+)?\s+)*")
_EXPANDED = re.compile(r"(?<!\$)\$([^\W\d]\w*)|(?<!\{)\{([^{}]+)\}")  # a variable or an expression in a magic's line


@functools.lru_cache(maxsize=1024)
def statements(code: str) -> Sequence[ast.stmt]:
    """Return the code's top-level statements, with magics as calls. Code that can't be parsed has none."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(TransformerManager().transform_cell(code)).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def as_source(parts: Iterable[ast.stmt]) -> str:
    return "\n".join(map(ast.unparse, parts))


def is_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Import | ast.ImportFrom)


def with_magics_opened(parts: Iterable[ast.stmt]) -> list[ast.stmt]:
    """Return the statements with the code of %time and its kin in their place, and the names in other magics' lines."""
    opened: list[ast.stmt] = []
    for statement in parts:
        if any(magic_call(node) for node in ast.walk(statement)):
            opened += _Opener().visit(ast.Module([copied(statement)], [])).body
        else:
            opened.append(statement)
    return opened


def copied(node: Any) -> Any:
    """Return a copy of a syntax tree.

    deepcopy would also follow `parent`, which IPython's tracebacks set on the nodes that all trees share.
    """
    if isinstance(node, list):
        return [copied(item) for item in node]
    if not isinstance(node, ast.AST):
        return node
    return ast.copy_location(type(node)(**{name: copied(value) for name, value in ast.iter_fields(node)}), node)


def magic_call(node: ast.AST) -> tuple[str, str, str] | None:
    """Return a magic's name, line and body, if this node calls one. The name of a shell line is "!"."""
    match node:
        case ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython")), method), arguments):
            texts = [item.value for item in arguments if isinstance(item, ast.Constant) and isinstance(item.value, str)]
            if method in ("system", "getoutput") and texts:
                return "!", texts[0], ""
            if method in ("run_line_magic", "run_cell_magic") and len(texts) > 1:
                return texts[0], texts[1], "".join(texts[2:])
    return None


def expansions(line: str) -> list[tuple[str, ast.expr]]:
    """Return each `$name` and `{expression}` that IPython fills into a magic's line, as written and as parsed."""
    found = []
    for match in _EXPANDED.finditer(line):
        match statements((match[1] or match[2]).strip()):
            case [ast.Expr(value)]:
                found.append((match[0], value))
    return found


class _Opener(ast.NodeTransformer):
    def _open(self, statement: ast.Expr | ast.Assign) -> Any:
        if (magic := magic_call(statement.value)) is None:
            return statement
        name, line, body = magic
        if name not in _RUNS_CODE:
            return [*(ast.Expr(value) for _, value in expansions(line)), statement]
        inner = with_magics_opened(statements(body or _OPTIONS.sub("", line, count=1)))
        targets = getattr(statement, "targets", [])
        if name == "capture":
            targets = [ast.Name(word, ast.Store()) for word in line.split() if word.isidentifier()]
        return [*inner, ast.Assign(targets, ast.Constant(None)) if targets else ast.Pass()]

    def visit(self, node: ast.AST) -> Any:
        return self._open(node) if isinstance(node, ast.Expr | ast.Assign) else self.generic_visit(node)


def structure_digest(source: str) -> str:
    """Hash code apart from its comments, its layout and our own magics, alike in every version of Python."""

    def shape(node: object) -> object:
        if isinstance(node, list):
            return [shape(item) for item in node if not (isinstance(item, ast.Constant) and item.value == "")]
        if not isinstance(node, ast.AST):
            return hex(node) if type(node) is int else repr(node)
        fields = ((name, value) for name, value in ast.iter_fields(node) if value is not None and value != [])
        return [type(node).__name__, {name: shape(value) for name, value in fields if name != "kind"}]

    source = re.sub(r"(?m)^%(squilla\b|config Squilla\b|\w*load_ext squilla_nb).*", "", source)
    with contextlib.suppress(RecursionError):
        if parsed := statements(source):
            return digest(shape(list(parsed)))
    return digest(source.split())


def unconditional(code: str) -> list[ast.stmt]:
    """Return the statements that run whatever the variables hold: all but those under an `if`."""
    return [statement for statement in with_magics_opened(statements(code)) if not isinstance(statement, ast.If)]
