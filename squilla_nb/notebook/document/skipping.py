"""Keeps a cell that has already started from running its code."""

import ast
from typing import Any


class _Emptier(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.Module:
        return ast.Module([], [])


def skip_running_cell(shell: Any) -> None:
    """Have the cell that is starting do nothing. Call it on `pre_run_cell`."""
    emptier = _Emptier()

    def end(_: object) -> None:
        shell.ast_transformers.remove(emptier)
        shell.events.unregister("post_run_cell", end)

    shell.ast_transformers.append(emptier)
    shell.events.register("post_run_cell", end)
