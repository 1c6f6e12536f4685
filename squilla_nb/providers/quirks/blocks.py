"""Finds the fenced blocks in a reply, and tells which one the model means to run."""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .quoting import introduces_example

_OPENING = re.compile(r"^[ \t]*(`{3,}|~{3,})[ \t]*([\w+#-]*)[^`\n]*\n", re.MULTILINE)
_PYTHON = ("python", "python3", "py", "ipython")
_OTHER_LANGUAGES = ("bash", "sh", "shell", "zsh", "powershell", "cmd", "sql", "r", "julia", "js", "javascript")


@dataclass(frozen=True)
class CodeBlock:
    prose: str  # all that comes before it
    language: str
    body: str
    is_closed: bool

    @property
    def code(self) -> str:
        return textwrap.dedent(self.body).strip("\r\n").rstrip()

    @property
    def is_python(self) -> bool:
        """Whether it is labelled as Python, or has no label and is Python that does something."""
        if self.language:
            return self.language in _PYTHON
        return any(isinstance(node, ast.Call | ast.Assign) for node in _nodes(self.code))

    @property
    def is_data(self) -> bool:
        """Whether it is one value written out, as a typed answer is."""
        nodes = _nodes(self.code)
        return len(nodes) > 1 and not any(isinstance(node, ast.Name | ast.alias) for node in nodes)


def blocks_in(text: str) -> Iterator[CodeBlock]:
    at = 0
    while opening := _OPENING.search(text, at):
        closing = re.compile(rf"^[ \t]*{opening[1]}+[ \t\r]*$|{opening[1]}\s*\Z", re.MULTILINE)
        end = closing.search(text, opening.end())
        body = text[opening.end() : end.start() if end else len(text)]
        yield CodeBlock(text[: opening.start()], opening[2].lower(), body, is_closed=end is not None)
        at = end.end() if end else len(text)


@dataclass(frozen=True)
class BlockFinder:
    """`worked` is the code that has just run without an error, which an answer may go on to quote."""

    worked: Sequence[str] = ()
    is_typed: bool = False

    def find(self, text: str) -> CodeBlock | None:
        """Return the first block that is meant to run, whatever its language."""
        return next(filter(self._is_meant_to_run, blocks_in(text)), None)

    def find_in_whole(self, text: str) -> CodeBlock | None:
        """Return the block of a finished reply, which may also be nothing but code that has lost its fence."""
        nodes = _nodes(text.strip())
        calls = [ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)]
        assigns = any(isinstance(node, ast.Assign) for node in nodes)
        if "print" in calls or (calls and assigns and not self.worked):
            return CodeBlock("", "python", text.strip(), is_closed=False)
        return self.find(text)

    def _is_meant_to_run(self, block: CodeBlock) -> bool:
        if not (block.is_python or block.language in _OTHER_LANGUAGES):
            return False
        if self.is_typed and block.is_data:
            return False
        if not (self.worked and block.prose.strip()):
            return True
        is_repeated = any(block.code in code for code in self.worked)
        return not (is_repeated or introduces_example(block.prose))


def _nodes(code: str) -> list[ast.AST]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
