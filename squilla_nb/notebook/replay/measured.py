"""The fingerprints of the variables and files that a turn uses, as they were before it changed them."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Set
from typing import Any

from ...engine.interfaces import ActiveCall, Proceed
from ...features.secrets import looks_secret
from ...journal.record import Record
from ...journal.staleness import Difference
from ...runtime.executors.thread import off_loop
from ...types.messages import Result
from ..effects.changes import Changes
from ..effects.named import Named, named_by
from ..values import kind_of, variables
from ..values.fingerprints import difference, file_fingerprint, fingerprint
from ..values.pieces import Check, never_stop

_WORD = re.compile(r"[^\W\d]\w*")
# A variable with such a name counts only where it stands in backticks, as in `a`.
_COMMON_WORDS = frozenset(
    """a A I i s t d m an the it its is are be do to of on at by as so no my me we us up all any one out new now
    this that what how why than then each per""".split()  # noqa: SIM905
)


def in_backticks(text: str) -> set[str]:
    """Return the names that inline code in this text starts from. Attributes, strings and fenced code don't count."""
    spans = re.findall(r"`([^`\n]+)`", re.sub(r"(?s)```.*?```", "", text))
    return {name for span in spans for name in _WORD.findall(re.sub(r"""\.\w+|"[^"]*"|'[^']*'""", " ", span))}


def named_in_prompt(prompt: str) -> set[str]:
    return set(_WORD.findall(prompt)) - _COMMON_WORDS | in_backticks(prompt)


def code_of(record: Record) -> Iterator[str]:
    """Yield the code that the record's calls ran, scratch work and cells included."""
    for call in record.every_call:
        arguments = json.loads(call.arguments)
        source = (
            arguments.get("code") if call.name == "run_python" else arguments.get("run") and arguments.get("source")
        )
        if isinstance(source, str) and call.started is not None:
            yield source


class Measured:
    """Takes each fingerprint before the first call that could change it. A replay takes those that its record has."""

    def __init__(self, changes: Changes, mask: Callable[[str], str], out: str | None) -> None:
        self._changes, self._shell, self._mask, self._out = changes, changes.shell, mask, out
        self.variables: dict[str, str] = {}
        self.files: dict[str, set[str]] = {}  # by name; two folders may each have one
        self.read: set[str] = set()
        self.made: set[str] = set()  # bound by the turn's code, whatever they held before
        self._written: set[str] = set()
        self._record: Record | None = None
        self._hows: dict[str, str] = {}  # how each variable differs from the record's

    def now(self, names: Iterable[str], check: Check = never_stop) -> dict[str, str]:
        """Return the fingerprints of those of these variables that exist."""
        return {name: fingerprint(value, self._mask, check) for name, value in self._values(set(names)).items()}

    def _values(self, names: Set[str]) -> dict[str, Any]:
        return {
            name: value
            for name, value in (variables(self._shell) if names else ())
            if name in names and name != self._out and kind_of(value) != "module" and not looks_secret(name, value)
        }

    def take(self, names: Set[str], check: Check = never_stop) -> None:
        then = self._record.depends.used or {} if self._record else None
        if then is None:
            self.variables |= self.now(names - self.variables.keys(), check)
            return
        # One that differs is tried again before each call, as it may be another name for what an earlier call changes.
        differing = {name for name in names & then.keys() if self.variables.get(name) != then[name]}
        for name, value in self._values(differing).items():
            self.variables[name] = now = fingerprint(value, self._mask, check)
            self._hows[name] = difference(then[name], now, value)

    def take_for(self, record: Record, but: Set[str]) -> None:
        """Begin a replay by measuring what its record has."""
        self._record = record
        self.take((record.depends.used or {}).keys() - but)
        for source in code_of(record) if record.depends.files else ():
            self._take_files(self._named(source), never_stop)
        self._written.clear()

    def _named(self, source: str) -> Named:
        return named_by(source, self._shell.user_ns, self._shell.user_global_ns)

    def _take_files(self, named: Named, check: Check) -> None:
        written = self._written | {path.name for path in self._changes.files.writes}
        for path, use in named.files.items():
            is_wanted = self._record is None or path.name in (self._record.depends.files or ())
            if use == "reads" and is_wanted and path.name not in written:
                self.files.setdefault(path.name, set()).update(filter(None, [file_fingerprint(path, check)]))
        self._written |= {path.name for path, use in named.files.items() if use != "reads" or not path.exists()}

    async def around(self, call: ActiveCall, run: Proceed) -> Result:
        """Measure what a call's code reads, and then run it. A background turn's calls have no fixed place in time."""
        assert call.tool is not None
        if not call.tool.policy.code or call.turn.tree.executors.background:
            return await run()
        named = self._named(call.tool.policy.code(call.values))
        reads = named.reads - self.made - self._changes.names()

        def measure() -> None:
            self.take(reads, call.scope.check)
            self._take_files(named, call.scope.check)

        if reads or named.files:
            await off_loop(measure, call.scope)
        self.read |= reads
        self.made |= set() if call.tool.policy.scratch(call.values) else named.binds
        result = await run()
        self._written |= {path.name for path in self._changes.files.touched}
        return result

    def differences(self, excused: Set[str], excused_files: Set[str]) -> Iterator[Difference]:
        """Yield how the variables and files differ from the record's."""
        assert self._record is not None
        depends = self._record.depends
        for name, then in (depends.used or {}).items():
            if name not in excused and name != self._out and self.variables.get(name) not in (then, ""):
                yield of_variable(name, name in self.variables, self._hows.get(name, ""))
        for name, then in (depends.files or {}).items():
            if name not in excused_files and not (now := self.files.get(name, set(then.split()))) >= set(then.split()):
                yield Difference.plain(f"the file {name} {'has changed' if now else 'is gone'}")


def of_variable(name: str, exists: bool, how: str) -> Difference:
    change = f"`{name}` {'has changed' if exists else 'is gone'}"
    return Difference(change, f"`{name}`: {how}" if how else change)
