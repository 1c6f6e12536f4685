"""The one analysis of a piece of code. It follows the user's own functions and methods, and sees into magics."""

import ast
import functools
import re
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from . import names
from .commands import facts_of_command
from .paths import PathFinder, PathUse
from .syntax import statements, with_magics_opened

_T = TypeVar("_T")
_NOTHING: frozenset[Any] = frozenset()
_DYNAMIC = {"eval", "exec", "globals", "locals", "vars"}
_SQL_WRITE = re.compile(
    r"(?:^|[;)])\s*(?:insert\s+(?:or\s+\w+\s+)?into|replace\s+into|merge\s+into|update\s+\S+(?:\s+\w+){0,2}\s+set\s"
    r"|delete\s+from|truncate\s|(?:create|drop|alter)\s+(?:\w+\s+){0,3}(?:table|view|index|schema|database)\b)",
    re.IGNORECASE | re.MULTILINE,
)
_SENDING = {"post", "put", "patch", "delete"}
_HTTP_LIBRARIES = {"requests", "httpx", "session", "client"}


@dataclass(frozen=True)
class Function:
    """A function or method of the user's."""

    reads: frozenset[str]  # global names
    binds: frozenset[str]
    body: Sequence[ast.stmt]  # empty where Python has no source for it


class Namespace(Protocol):
    """What the analysis may know of the variables that exist before the code runs."""

    def functions(self, variables: Set[str], attributes: Set[str]) -> Sequence[Function]:
        """Return the user's functions that code with these variables and attributes may call."""

    def methods(self, variable: str, name: str) -> Sequence[Function]:
        """Return the user's methods of this name that a variable has."""

    def text(self, name: str) -> str | None:
        """Return the string or path that a variable holds."""


@dataclass(frozen=True)
class CodeFacts:
    """What code seems to do. A name may be of a module, a builtin, or a variable that does not exist."""

    mentions: frozenset[str] = frozenset()
    reads: frozenset[str] = frozenset()  # those that it may use before it binds them
    binds: frozenset[str] = frozenset()
    changes: frozenset[str] = frozenset()  # in place
    may_change: bool = False  # anything: a value in place, or something outside the kernel
    attributes: frozenset[str] = frozenset()
    texts: tuple[str, ...] = field(default=(), repr=False)  # its strings, and those of the variables that it reads
    paths: frozenset[PathUse] = frozenset()
    unknown_programs: tuple[str, ...] = ()  # those that it starts, and that we can't tell only read
    commands: tuple[str, ...] = ()  # all that it gives to a shell or starts
    magics: frozenset[str] = frozenset()  # but for those, such as %time, whose own code is analysed
    imports: frozenset[str] = frozenset()  # dotted; `from a import b` gives "a.b"
    aliases: frozenset[str] = frozenset()  # the names that its imports bind

    @property
    def makes(self) -> frozenset[str]:
        return self.binds | self.changes

    @property
    def writes_sql(self) -> bool:
        return "to_sql" in self.attributes or self._has_writing_query

    @property
    def replaces_tables(self) -> bool:
        """Whether the SQL that it writes starts from nothing, so that running it twice does no harm."""
        queries = "\n".join(text[:20_000] for text in self.texts).lower()
        dropped = set(re.findall(r"drop\s+table\s+if\s+exists\s+(\w+)", queries))
        changed = set(re.findall(r"(?:\binto|\bupdate|delete\s+from|alter\s+table)\s+\W?(\w+)", queries))
        appends = "to_sql" in self.attributes and "replace" not in self.texts
        return bool(dropped or "to_sql" in self.attributes) and changed <= dropped and not appends

    @property
    def _has_writing_query(self) -> bool:
        return any(_SQL_WRITE.search(text[:20_000]) for text in self.texts)

    @property
    def sends(self) -> bool:
        """Whether it seems to make a request other than GET."""
        return not _SENDING.isdisjoint(self.attributes) and not _HTTP_LIBRARIES.isdisjoint(self.mentions)


def facts_of(code: str | Sequence[ast.stmt], namespace: Namespace | None = None) -> CodeFacts:
    """Analyse some code. With a namespace, the facts cover the user's functions that it calls."""
    if namespace is None and isinstance(code, str):
        return _of_text(code)
    analysis = _Analysis(namespace)
    try:
        for statement in with_magics_opened(statements(code) if isinstance(code, str) else code):
            analysis.add_statement(statement)
    except RecursionError:  # a very long chain of operators
        analysis.changes.add("")
    return analysis.facts()


def facts_of_function(function: Function, namespace: Namespace) -> CodeFacts:
    analysis = _Analysis(namespace)
    analysis.add_function(function)
    return analysis.facts()


@functools.lru_cache(maxsize=4096)
def _of_text(code: str) -> CodeFacts:
    return facts_of(statements(code))


class _Analysis:
    def __init__(self, namespace: Namespace | None) -> None:
        self._namespace = namespace
        self._finder = PathFinder(self._text_of)
        self._followed: set[int] = set()
        self.mentions: set[str] = set()
        self.reads: set[str] = set()
        self.binds: set[str] = set()
        self.changes: set[str] = set()
        self.attributes: set[str] = set()
        self.texts: list[str] = []
        self.imports: set[str] = set()
        self.aliases: set[str] = set()

    def _text_of(self, name: str) -> str | None:
        return self._namespace.text(name) if self._namespace else None

    def add_statement(self, statement: ast.stmt) -> None:
        mentions = names.mentioned(statement)
        in_texts = self._add_words([statement], is_dynamic=not _DYNAMIC.isdisjoint(mentions))
        self.mentions |= mentions | in_texts
        self.reads |= (names.read_by(statement) | in_texts) - self.binds
        self.changes |= names.changed_by([statement]) | self._changed_by_methods(statement)
        self._finder.read([statement])
        self._follow()
        self.binds |= names.bound_by([statement])

    def _changed_by_methods(self, statement: ast.stmt) -> set[str]:
        """Return the variables on which it calls a method of the user's that changes `self`."""
        if self._namespace is None:
            return set()
        return {
            variable
            for variable, name in names.method_calls(statement)
            for method in self._namespace.methods(variable, name)
            if "self" in names.changed_by(method.body)
        }

    def add_function(self, function: Function) -> None:
        self._followed.add(id(function))
        body = with_magics_opened(function.body)
        used = function.reads | self._add_words(body, is_dynamic=not _DYNAMIC.isdisjoint(function.reads))
        self.mentions |= used | function.binds
        self.reads |= used - self.binds
        self.changes |= function.binds | (names.changed_by(body) & {"", *used})
        own = PathFinder(lambda name: self._text_of(name) if name in function.reads else None)
        own.read(body)
        self._finder.uses |= own.uses
        self._finder.commands += own.commands
        self._finder.magics |= own.magics
        self._follow()

    def _add_words(self, parts: Sequence[ast.stmt], *, is_dynamic: bool) -> set[str]:
        """Note the attributes and strings. Return the names that the strings may use, as for eval() or a query."""
        nodes = [node for part in parts for node in ast.walk(part)]
        texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
        formats = (node.values for node in nodes if isinstance(node, ast.JoinedStr))
        self.texts += [*texts, *("".join(str(getattr(part, "value", "")) for part in parts) for parts in formats)]
        self.attributes.update(node.attr for node in nodes if isinstance(node, ast.Attribute))
        self.imports.update(name for node in nodes for name in names.imported_by(node))
        self.aliases |= names.bound_by(node for node in nodes if isinstance(node, ast.alias))
        pattern = r"[^\W\d]\w*" if is_dynamic else r"(?<=@)\w+"
        return {name for text in texts for name in re.findall(pattern, text)}

    def _follow(self) -> None:
        for function in self._namespace.functions(self.reads, self.attributes) if self._namespace else ():
            if id(function) not in self._followed:
                self.add_function(function)

    def facts(self) -> CodeFacts:
        commands = list(map(facts_of_command, self._finder.commands))
        held = filter(None, map(self._text_of, self.reads))
        return CodeFacts(
            _frozen(self.mentions),
            _frozen(self.reads),
            _frozen(self.binds),
            _frozen(self.changes - {""}),
            bool(self.changes),
            _frozen(self.attributes),
            (*self.texts, *held),
            _frozen(self._finder.uses.union(*(command.paths for command in commands))),
            tuple(program for command in commands for program in command.unknown_programs),
            commands=tuple(self._finder.commands),
            magics=_frozen(self._finder.magics),
            imports=_frozen(self.imports),
            aliases=_frozen(self.aliases),
        )


def _frozen(items: Set[_T]) -> frozenset[_T]:
    """Return the items as a frozen set. Most are empty and many facts are kept, so those share one."""
    return frozenset(items) if items else _NOTHING
