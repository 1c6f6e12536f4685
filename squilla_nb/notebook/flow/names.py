"""Finds the global names that statements read, bind and change."""

import ast
import builtins
from collections.abc import Iterable, Iterator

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
_LOOPS_AND_CONTEXTS = (ast.For, ast.AsyncFor, ast.With, ast.AsyncWith)


def mentioned(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def read_by(statement: ast.stmt) -> set[str]:
    """Return the names whose earlier values a statement may use."""
    if not isinstance(statement, _LOOPS_AND_CONTEXTS):
        return _loaded(statement)
    targets = [getattr(statement, "target", None), *(item.optional_vars for item in getattr(statement, "items", ()))]
    return _loaded(statement) - bound_by(target for target in targets if target)


def bound_by(parts: Iterable[ast.AST]) -> set[str]:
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


def imported_by(node: ast.AST) -> list[str]:
    """Return the dotted names that this node imports."""
    if isinstance(node, ast.ImportFrom):
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def changed_by(parts: Iterable[ast.AST]) -> set[str]:
    """Return the names whose values the statements seem to change in place. "" stands for something unnamed."""
    return {root for node in _own_nodes(parts) if (root := _changed_by(node)) is not None}


def method_calls(statement: ast.stmt) -> Iterator[tuple[str, str]]:
    """Yield the variable and the method of each call such as `tally.add()`."""
    for node in _own_nodes([statement]):
        match node:
            case ast.Call(func=ast.Attribute(value=ast.Name(id=variable), attr=name)):
                yield variable, name


def _own_nodes(parts: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Walk the nodes that run at once: not the bodies of functions, nor the variables of comprehensions."""
    pending = list(parts)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, _SCOPES):
            pending += ast.iter_child_nodes(node)


def _loaded(node: ast.AST) -> set[str]:
    if isinstance(node, ast.Name):
        return set() if isinstance(node.ctx, ast.Store) else {node.id}
    names = set[str]().union(*map(_loaded, ast.iter_child_nodes(node)))
    if isinstance(node, ast.AugAssign):
        return names | mentioned(node.target)
    if isinstance(node, _COMPREHENSIONS):
        own = {name for loop in node.generators for name in mentioned(loop.target)}
        return (names - own) | _loaded(node.generators[0].iter)
    if isinstance(node, _SCOPES):
        arguments = {part.arg for part in ast.walk(node) if isinstance(part, ast.arg)}
        declared = {name for part in ast.walk(node) if isinstance(part, ast.Global) for name in part.names}
        return names - arguments - (bound_by(node.body if isinstance(node.body, list) else []) - declared)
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
