"""Reads a cell's code without running it: the names that it needs and makes, and whether it may change anything."""

import ast
import builtins
import contextlib
import functools
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence

from IPython.core.inputtransformer2 import TransformerManager

from ...journal.record import digest

# Methods that change their object, or something outside the kernel. Others are taken only to look.
_CHANGING = frozenset(
    """append appendleft extend insert pop popleft popitem remove clear update add discard sort reverse setdefault fill
    shuffle seed fit partial_fit fit_transform set_params step execute executemany executescript commit rollback close
    post put patch delete send dump save savez savez_compressed savetxt savefig mkdir makedirs touch unlink rmtree
    to_csv to_excel to_parquet to_feather to_pickle to_sql to_hdf to_netcdf to_zarr system run_line_magic
    run_cell_magic""".split()  # noqa: SIM905
)
_CHANGING_BUILTINS = frozenset(["next", "setattr", "delattr", "exec", "eval"])
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@functools.lru_cache(maxsize=256)
def statements(code: str) -> Sequence[ast.stmt]:
    """Return the code's top-level statements, with magics as calls. Code that can't be parsed has none."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(TransformerManager().transform_cell(code)).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def as_source(parts: Iterable[ast.stmt]) -> str:
    return "\n".join(map(ast.unparse, parts))


def mentions(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def reads(parts: Iterable[ast.stmt]) -> set[str]:
    """Return the names that the statements use before they have bound them."""
    needed: set[str] = set()
    bound: set[str] = set()
    for statement in parts:
        own = binds([statement]) if isinstance(statement, ast.For | ast.With | ast.AsyncFor | ast.AsyncWith) else set()
        targets = [
            getattr(statement, "target", None),
            *(item.optional_vars for item in getattr(statement, "items", ())),
        ]
        looped = {name for target in targets if target for name in mentions(target)} & own
        needed |= _loaded(statement) - bound - looped
        bound |= binds([statement])
    return needed


def binds(parts: Iterable[ast.AST]) -> set[str]:
    """Return the global names that the statements bind or delete."""
    names = set()
    for node in _own_nodes(parts):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.add(node.name)
    return names


def makes_or_changes(parts: Sequence[ast.stmt]) -> set[str]:
    """Return the names that the statements bind, and those whose values they seem to change."""
    return binds(parts) | {root for node in _own_nodes(parts) if (root := _changed_by(node))}


def changes(statement: ast.stmt) -> bool:
    """Whether the statement seems to change a value in place, or something outside the kernel."""
    return any(_changed_by(node) is not None for node in _own_nodes([statement]))


def is_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Import | ast.ImportFrom)


def has_effect(statement: ast.stmt) -> bool:
    """Whether the statement binds or changes anything, an import aside."""
    return not is_import(statement) and (changes(statement) or bool(binds([statement])))


def _own_nodes(parts: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Walk the nodes that run at once: not the bodies of functions, nor the variables of comprehensions."""
    pending = list(parts)
    while pending:
        yield (node := pending.pop())
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, _SCOPES):
            pending += ast.iter_child_nodes(node)


def _loaded(node: ast.AST) -> set[str]:
    if isinstance(node, ast.Name):
        return set() if isinstance(node.ctx, ast.Store) else {node.id}
    names = set[str]().union(*map(_loaded, ast.iter_child_nodes(node)))
    if isinstance(node, ast.AugAssign):
        return names | mentions(node.target)
    if isinstance(node, _COMPREHENSIONS):
        own = {name for loop in node.generators for name in mentions(loop.target)}
        return (names - own) | _loaded(node.generators[0].iter)
    if isinstance(node, _SCOPES):
        arguments = {part.arg for part in ast.walk(node) if isinstance(part, ast.arg)}
        declared = {name for part in ast.walk(node) if isinstance(part, ast.Global) for name in part.names}
        return names - arguments - (binds(node.body if isinstance(node.body, list) else []) - declared)
    return names


def _changed_by(node: ast.AST) -> str | None:
    """Return the name whose value this node changes, "" if it changes something unnamed, or None."""
    if isinstance(node, ast.AugAssign):
        return _root(node.target)
    if isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load):
        return _root(node)
    if not isinstance(node, ast.Call):
        return None
    if isinstance(node.func, ast.Name):  # a function of the user's may do anything
        only_looks = node.func.id in (*vars(builtins), "display") and node.func.id not in _CHANGING_BUILTINS
        return None if only_looks else ""
    method = node.func.attr if isinstance(node.func, ast.Attribute) else ""
    in_place = any(keyword.arg in ("inplace", "out") for keyword in node.keywords)
    if in_place or method in _CHANGING:
        return "" if method.startswith(("to_", "save")) else _root(node.func)
    return "" if method.startswith("write") else None


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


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
