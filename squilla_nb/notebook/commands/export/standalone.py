"""Takes out of a user's cell all that needs squilla_nb."""

import ast
import re

_OUR_MAGIC = re.compile(r"^([ \t]*)(?:%(?:agent|squilla)\b|%\w*load_ext squilla_nb|%config Squilla\b).*", re.MULTILINE)


def _names(node: ast.AST, use: type[ast.expr_context]) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, use)}


def without_squilla(code: str, ours: set[str]) -> str:
    """Drop our magics, imports and decorators, and each statement that needs them. `ours` gathers the names."""
    code = _OUR_MAGIC.sub(lambda found: f"{found[1]}pass" if found[1] else "", code)
    lines = code.split("\n")
    try:
        tree = ast.parse("\n".join(re.sub(r"^(\s*)(\w+ *= *)?[%!].*", r"\1pass", line) for line in lines))
    except SyntaxError:
        return code

    def uses_ours(node: ast.AST) -> bool:
        return bool(_names(node, ast.Load) & ours)

    def drop(first: ast.stmt | ast.expr, replacement: str | None = None) -> None:
        for number in range(first.lineno - 1, first.end_lineno or first.lineno):
            lines[number] = "\0"
        lines[first.lineno - 1] = replacement or "\0"

    for statement in tree.body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            module = getattr(statement, "module", None)
            from_us = [alias for alias in statement.names if (module or alias.name).startswith("squilla_nb")]
            names = {alias.asname or alias.name.partition(".")[0] for alias in from_us}
            if from_us:
                ours |= (names | {"tool", "ScriptedModel", "call"} if "*" in names else names) - {"is_interrupted"}
                statement.names = [alias for alias in statement.names if alias not in from_us]
                rest = ast.unparse(statement) if statement.names else None
                drop(statement, "def is_interrupted(): return False" if "is_interrupted" in names else rest)
        elif isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
            for decorator in filter(uses_ours, statement.decorator_list):
                drop(decorator)
            own = {part.arg for part in ast.walk(statement) if isinstance(part, ast.arg)} | _names(statement, ast.Store)
            ours.discard(statement.name)
            if any((_names(part, ast.Load) - own) & ours for part in statement.body):
                ours.add(statement.name)  # it can be defined, but not called
        elif uses_ours(statement):
            ours |= _names(statement, ast.Store)
            drop(statement, "# A statement that needs the agent is left out here.")
    return "\n".join(line for line in lines if line != "\0")
