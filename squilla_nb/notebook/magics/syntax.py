"""Rewrites %agent and %%agent before IPython can read their text as Python, a prompt to strip, or a call for help."""

import ast
import re
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager

from ... import _private

AWAITED = "await get_ipython().magics_manager.registry['AgentMagics'].awaited"
_LINE_MAGIC = re.compile(r"([ \t]*(?:[\w.]+ *= *)?)%(agent|squilla(?= +(?:context|steer) ))[ \t]+(\S.*)")
_CELL_MAGIC = re.compile(r"%%agent(?:\s+(.*))?", re.DOTALL)
_WRAPPER = re.compile(r"%%(time|timeit|capture|prun)\b")
_MARKER = "squilla_marker"


def _blocking(line: str, body: str) -> str:
    if body.strip():
        return f"get_ipython().run_cell_magic('agent', {line!r}, {body!r})\n"
    return f"get_ipython().run_line_magic('agent', {line!r})\n"


class Rewriter:
    """An IPython input transformer that rewrites our cell magics, or our line magics if `cell_magics` is false."""

    def __init__(self, shell: Any, *, cell_magics: bool) -> None:
        self._shell, self._cell_magics = shell, cell_magics
        # IPython's completeness check skips transformers with this set, so a terminal waits for the body of %%agent.
        self.has_side_effects = cell_magics
        self._plain = TransformerManager()

    def __call__(self, lines: list[str]) -> list[str]:
        source = "".join(lines)
        if "%agent" not in source and "%squilla" not in source:
            return lines
        # IPython also splits at form feeds and Unicode's separators, which in a prompt are only text.
        rows = re.split(r"\r\n|\r|\n", source.rstrip("\r\n"))
        start = next((index for index, row in enumerate(rows) if row.strip() and not row.lstrip().startswith("#")), 0)
        first, body = rows[start].strip(), "\n".join(rows[start + 1 :])
        if first.startswith("%%") != self._cell_magics:
            return lines
        if found := _CELL_MAGIC.fullmatch(first):
            return [self._whole_cell(found[1] or "", body)]
        if _WRAPPER.match(first) and (found := _CELL_MAGIC.fullmatch(body.partition("\n")[0].strip())):
            return [f"{first}\n", _blocking(found[1] or "", body.partition("\n")[2])]
        if first.startswith("%%"):
            return lines
        if self._has_cell_magic_below_code(rows):
            return ["get_ipython().magics_manager.registry['AgentMagics'].refuse_below_code()\n"]
        waits = re.fullmatch(r"%squilla\s+(wait(?:\s.*)?)", first)
        if waits and not body.strip() and _private.kernel_will_await(self._shell):
            return [f"{AWAITED}_command({waits[1]!r})\n"]
        if found := re.fullmatch(r"%agent\s+(.*)", first, re.DOTALL):
            if not body.strip():
                return [self._whole_cell(found[1], "")]
            if not self._is_code(self._with_calls(rows)):
                return ["get_ipython().magics_manager.registry['AgentMagics'].refuse_several_lines()\n"]
        return self._with_calls(rows)

    def _whole_cell(self, line: str, body: str) -> str:
        awaits = _private.kernel_will_await(self._shell)
        return f"{AWAITED}({line!r}, {body!r})\n" if awaits else _blocking(line, body)

    def _with_calls(self, rows: list[str]) -> list[str]:
        """Rewrite each prompt among other code. IPython tells us which are statements and which sit in a string."""
        done: list[str] = []
        for row in rows:
            if (found := _LINE_MAGIC.fullmatch(row)) and self._starts_a_statement("".join([*done, found[1]])):
                row = f"{found[1]}get_ipython().run_line_magic({found[2]!r}, {found[3]!r})"
            done.append(row + "\n")
        return done

    def _has_cell_magic_below_code(self, rows: list[str]) -> bool:
        places = (index for index, row in enumerate(rows) if _CELL_MAGIC.fullmatch(row.strip()))
        return any(self._starts_a_statement("".join(self._with_calls(rows[:index]))) for index in places)

    def _starts_a_statement(self, before: str) -> bool:
        """Whether IPython would take a magic that follows this text for one."""
        return f"run_line_magic('{_MARKER}'" in self._transformed(f"{before}%{_MARKER}\n")

    def _transformed(self, source: str) -> str:
        try:
            return str(self._plain.transform_cell(source))
        except SyntaxError:
            return source

    def _is_code(self, lines: list[str]) -> bool:
        try:
            ast.parse(self._transformed("".join(lines)))
        except (SyntaxError, ValueError):
            return False
        return True
