"""Finds the paths that code spells from literals and variables, and how it uses each."""

import ast
import contextlib
import glob
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from .syntax import expansions, magic_call

# "names" is any use that is not known to read or to write. "may change" is by a program that we know nothing of,
# and "may overwrite" is for each file that fits a partly known path.
Use = Literal["names", "reads", "overwrites", "appends", "deletes", "may change", "may overwrite"]
WRITING: tuple[Use, ...] = ("overwrites", "appends", "deletes")

_WRITER = re.compile(r"to_\w+|save\w*|write\w*|sink_\w+|dump|imsave|imwrite|tofile|ExcelWriter")
_WRITER_IN_C = re.compile(r"to_(?:parquet|feather|hdf|netcdf|orc|file)|write_(?!text|bytes)\w+|sink_\w+|imwrite")
_READER = re.compile(r"(?:read|scan|load|open|from)\w*|imread|ExcelFile|ParquetFile")
_QUOTED_FILE = re.compile(r"'([^'\n]{1,200}\.[a-z]\w{1,7})'")  # as in a query
_DELETES = ("remove", "unlink", "rmtree")
_USES_NO_CONTENT = ("print", "exists", "is_file", "isfile", "getsize", "stat", "mkdir", "makedirs", "to_sql")
_MODE = re.compile(r"[wa][bt]?\+?")
_ANY = "\0"  # stands for a part of a path that can't be told
LONGEST_PATH = 1_000


@dataclass(frozen=True)
class PathUse:
    text: str
    use: Use
    is_pattern: bool = False  # it has wildcards, as for glob


class PathFinder:
    """Reads statements in order. `text_of` gives the string or path that a variable holds before they run."""

    def __init__(self, text_of: Callable[[str], str | None]) -> None:
        self._text_of = text_of
        self._assigned: dict[str, str | None] = {}
        self.uses: set[PathUse] = set()
        self.commands: list[str] = []  # for a shell, with what can be told of their variables filled in
        self.magics: set[str] = set()

    def read(self, nodes: Iterable[ast.AST]) -> None:
        with contextlib.suppress(RecursionError):
            for node in nodes:
                self._visit(node, "names")

    def _visit(self, node: ast.AST, use: Use | None, *, guesses: bool = False) -> None:
        """Note the paths in a node. With `guesses`, one that is only partly known becomes a pattern."""
        text = self._text(node)
        if _ANY not in text or (guesses and text.strip(_ANY)):
            self._note(text, use)
        elif isinstance(node, ast.Assign):
            value = self._text(node.value)
            if _ANY in value:
                self._visit(node.value, "names")
            for target in node.targets:
                self._visit(target, None)
            self._assigned |= {target.id: value for target in node.targets if isinstance(target, ast.Name)}
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            self._assigned[node.id] = None
        elif isinstance(node, ast.Call):
            self._visit_call(node)
        elif not isinstance(node, ast.JoinedStr):
            passes_on = isinstance(node, ast.Attribute | ast.keyword)
            for part in ast.iter_child_nodes(node):
                self._visit(part, use if passes_on else "names", guesses=guesses and passes_on)

    def _visit_call(self, call: ast.Call) -> None:
        if magic := magic_call(call):
            self._visit_magic(*magic)
            return
        name = _name_of(call.func)
        if name in ("system", "popen", "run", "call", "check_call", "check_output", "Popen") and _starts_program(call):
            words = getattr(call.args[0], "elts", [call.args[0]])
            self.commands.append(" ".join(self._text(word).replace(_ANY, "*") for word in words))
            return
        use = _use_by(call)
        guesses = bool(_WRITER_IN_C.fullmatch(name))  # nothing shows us the files that it opens
        # In `Path(x).write_text(y)`, the path is x. Elsewhere it is the first argument that spells one.
        self._visit(call.func, use)
        has_path = name in ("write_text", "write_bytes", "write", "writelines", "writerow")
        for part in [*call.args, *call.keywords]:
            is_path = not has_path and not _is_mode(getattr(part, "value", None))
            self._visit(part, use if is_path else None, guesses=guesses)
            has_path |= use in WRITING and _ANY not in self._text(part)

    def _visit_magic(self, name: str, line: str, body: str) -> None:
        self.magics.add(name)
        for written, expression in expansions(line):
            line = line.replace(written, self._text(expression).replace(_ANY, "*"))
        if name in ("!", "sx", "system", "bash", "sh"):
            self.commands.append(body or line)
        elif name in ("rm", "mv", "cp", "pip", "conda"):
            self.commands.append(f"{name} {line}")
        elif name == "writefile" and line.split():
            self._note(line.split()[-1], "appends" if line.startswith(("-a", "--append")) else "overwrites")

    def _note(self, text: str, use: Use | None) -> None:
        self.uses.update(PathUse(name, "names", "*" in name) for name in _QUOTED_FILE.findall(text) if _ANY not in name)
        if not use or not text or re.search(r"\n|\.ipynb$", text):
            return
        if _ANY in text:
            self.uses.add(PathUse(glob.escape(text).replace(_ANY, "*"), "may overwrite", is_pattern=True))
        else:
            self.uses.add(PathUse(text, use, is_pattern=use == "reads" and "*" in text))

    def _text(self, node: ast.AST) -> str:
        """Return the string or path that this expression gives, with _ANY for each part that can't be told."""
        parts: Sequence[ast.AST]
        match node:
            case ast.Constant(str(value)) if len(value) < LONGEST_PATH:
                return value
            case ast.Name(name, ast.Load()):
                known = self._assigned[name] if name in self._assigned else self._text_of(name)
                return _ANY if known is None else known
            case ast.FormattedValue(inner, -1, None):
                return self._text(inner)
            case ast.JoinedStr(parts):
                return "".join(map(self._text, parts))
            case ast.BinOp(left, ast.Add(), right):
                return self._text(left) + self._text(right)
            case ast.BinOp(left, ast.Div(), right):
                return os.path.join(self._text(left), self._text(right))
            case ast.Call(function, parts) if parts and _name_of(function) in ("Path", "join", "str"):
                return os.path.join(*map(self._text, parts))
        return _ANY


def _name_of(function: ast.expr) -> str:
    return function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")


def _owner_of(call: ast.Call) -> str:
    return _name_of(call.func.value) if isinstance(call.func, ast.Attribute) else ""


def _starts_program(call: ast.Call) -> bool:
    return bool(call.args) and _owner_of(call) in ("os", "subprocess")


def _use_by(call: ast.Call) -> Use | None:
    name = _name_of(call.func)
    arguments = [*call.args[:2], *(item.value for item in call.keywords if item.arg == "mode")]
    modes = {item.value[0] for item in arguments if isinstance(item, ast.Constant) and _is_mode(item.value)}  # type: ignore[index]
    if name in _DELETES:
        return "deletes" if name != "remove" or _owner_of(call) == "os" else None  # a list has remove() too
    if name in _USES_NO_CONTENT:
        return None
    if name != "open" and not _WRITER.fullmatch(name):
        return "reads" if _READER.fullmatch(name) else "names"
    if "a" in modes:
        return "appends"
    return "overwrites" if name != "open" or "w" in modes else "reads"


def _is_mode(value: object) -> bool:
    return isinstance(value, str) and bool(_MODE.fullmatch(value))
