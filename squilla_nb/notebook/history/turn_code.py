"""Works out, from a turn's calls, the code that stands for it in a cell. It is pure."""

import ast
import json
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Literal

from ...engine.call_output import SHOWN
from ...features.number_sources import Source, figures_in, has_source
from ...journal.record import Record, RecordedCall
from ...runtime.results import failed_line
from ...text import one_line, visible
from ...text.turn_source import Section
from ...types.messages import NO_OUTPUT, Call
from ..flow.facts import facts_of
from ..flow.graph import Flow, Step
from ..flow.syntax import statements

_NAMED = {"write_file": ("wrote", "path"), "edit_file": ("edited", "path"), "exec_command": ("ran", "command")}
_NAMING = re.compile(r"(?m)^# The agent (wrote|edited|ran) (.+)$")


@dataclass(frozen=True)
class Piece:
    """What one call puts into the cell. A "part" is what ran of code that failed, and a "comment" names a tool."""

    call_id: str
    code: str
    kind: Literal["whole", "part", "scratch", "comment"]
    shows: bool = False  # a plot, a table or its last value


def in_order(record: Record) -> list[RecordedCall]:
    """Return the calls of a turn and its sub-agents that ran to their end, in the order that they started."""
    ran = (call for call in record.every_call if call.started is not None and call.status in ("ok", "error"))
    return sorted(ran, key=lambda call: call.order[0] if call.order else 0)


def code_in(call: RecordedCall) -> str:
    return tidied(str(json.loads(call.arguments).get("code", ""))) if call.name == "run_python" else ""


def tidied(code: str) -> str:
    """Return code as it stands in a cell."""
    return code.replace("\r\n", "\n").strip("\n").rstrip()


def is_scratch(call: RecordedCall) -> bool:
    return call.name == "run_python" and json.loads(call.arguments).get("scratch") is True


def pieces_of(record: Record, elsewhere: Set[str] = frozenset(), scratch: Iterable[str] = ()) -> list[Piece]:
    """Return what stands for the turn, but for the calls whose code stands `elsewhere`. The `scratch` calls stay."""
    calls = [call for call in in_order(record) if call.id not in elsewhere]
    lasting = [call for call in calls if code_in(call) and call.replay == "run" and not is_scratch(call)]
    parts, worth_keeping = _needed_parts(lasting), _scratch_worth_keeping(record, calls).union(scratch)
    pieces = []
    for call in calls:
        if call in lasting and call.status == "ok":
            pieces.append(Piece(call.id, code_in(call), "whole", _shows(call)))
        elif call.id in parts:
            pieces.append(Piece(call.id, parts[call.id], "part"))
        elif call.id in worth_keeping:
            pieces.append(Piece(call.id, code_in(call), "scratch", True))
        elif call.name in _NAMED and call.status == "ok":
            verb, argument = _NAMED[call.name]
            what = visible(one_line(str(json.loads(call.arguments).get(argument, "")), 100))
            comment = f"# The agent {verb} {what}"
            if not any(comment in code_in(other) for other in lasting):
                pieces.append(Piece(call.id, comment, "comment"))
    return pieces if any(piece.kind != "comment" for piece in pieces) else []


def sections_of(pieces: Iterable[Piece]) -> tuple[Section, ...]:
    """Join the pieces. A section ends where one shows something, as a cell shows only its last value."""
    sections: list[Section] = []
    is_open = False
    for piece in pieces:
        stands_alone = piece.kind == "scratch" or piece.code.lstrip().startswith("%%")
        if is_open and not stands_alone:
            sections[-1] = Section(f"{sections[-1].code}\n\n{piece.code}")
        else:
            sections.append(Section(piece.code, piece.kind == "scratch"))
        is_open = not (stands_alone or piece.shows)
    return tuple(sections)


def lasting_code(record: Record) -> str:
    return "\n\n".join(section.code for section in sections_of(pieces_of(record)) if not section.is_scratch)


def named_in(code: str) -> list[tuple[str, str]]:
    """Return the verb and the object of each comment that names a call of another tool."""
    return _NAMING.findall(code)


def imported_by(code: str) -> Iterator[str]:
    for statement in statements(code):
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom) and statement.module:
            yield statement.module


def is_half_applied(record: Record) -> bool:
    """Whether a statement changed a variable and then failed, so that no code can stand for what it did."""
    calls = [call for call in in_order(record) if code_in(call) and call.replay == "run"]
    for number, call in enumerate(calls):
        if call.status == "error" and call.effect:
            ran = facts_of([statement for statement, _ in _ran_before_failure(call)])
            explained = ran.mentions if ran.may_change else ran.makes
            later = Flow(Step.of(other.id, facts_of(code_in(other))) for other in calls[number + 1 :])
            if set(call.effect.changed) - explained - later.made_afresh():
                return True
    return False


def _shows(call: RecordedCall) -> bool:
    match statements(code_in(call))[-1:]:
        case [ast.Expr(ast.Call(ast.Name("print")))]:
            return SHOWN in call.result
        case [ast.Expr()]:
            return SHOWN in call.result or call.result != NO_OUTPUT
    return SHOWN in call.result


def _ran_before_failure(call: RecordedCall) -> Iterator[tuple[ast.stmt, str]]:
    """Yield each statement that ended before the line at which the code failed, with its text."""
    code = str(json.loads(call.arguments).get("code", "")).replace("\r\n", "\n").lstrip("\n")
    line, rows, taken = failed_line(call.result) or 0, code.split("\n"), 0
    for statement in statements(code):
        if (end := statement.end_lineno or line) >= line:
            return
        start = min([statement.lineno, *(item.lineno for item in getattr(statement, "decorator_list", ()))])
        text = "\n".join(rows[start - 1 : end])
        is_as_typed = start > taken and [ast.dump(item) for item in statements(text)] == [ast.dump(statement)]
        yield statement, text if is_as_typed else ast.unparse(statement)
        taken = end


def _needed_parts(calls: Sequence[RecordedCall]) -> dict[str, str]:
    """Return, for each call that failed, the statements that later code relies on or whose change still stands."""
    steps: list[Step] = []
    texts: dict[str, tuple[str, str]] = {}  # by a step's key, its call and its text
    optional: set[str] = set()
    for call in calls:
        if call.status == "ok":
            steps.append(Step.of(call.id, facts_of(code_in(call)), call.effect.variables if call.effect else ()))
            continue
        changed = {*call.effect.changed, *call.effect.deleted} if call.effect else set()
        for statement, text in _ran_before_failure(call):
            facts, key = facts_of([statement]), f"{call.id} {len(steps)}"
            is_unnamed_change = facts.may_change and not facts.makes
            steps.append(Step.of(key, facts, changed & facts.mentions if is_unnamed_change else ()))
            texts[key] = call.id, text
            if not (is_unnamed_change and call.effect and (call.effect.files or changed - facts.mentions)):
                optional.add(key)
    standing = {name for call in calls if call.effect for name in (*call.effect.changed, *call.effect.deleted)}
    unneeded = optional - Flow([*steps, Step("", frozenset(standing))]).needed(optional)
    parts: dict[str, str] = {}
    for key, (id, text) in texts.items():
        if key not in unneeded:
            parts[id] = f"{parts[id]}\n{text}" if id in parts else text
    return parts


def staying_visible(rounds: Sequence[Sequence[RecordedCall | Call]]) -> set[str]:
    """Return the ids of the calls that showed the last round's plots, and of those that showed its tables."""
    found: set[str] = set()
    for mark in (f"{SHOWN}:", f"{SHOWN}]"):  # a plot, and a table
        showing = [ids for calls in rounds if (ids := [call.id for call in calls if mark in call.result])]
        found.update(*showing[-1:])
    return found


def _scratch_worth_keeping(record: Record, calls: Sequence[RecordedCall]) -> set[str]:
    """Return the ids of the scratch calls that gave a number in the answer, or a plot or table that stays visible."""
    scratch = [call for call in calls if is_scratch(call) and call.status == "ok" and code_in(call)]
    if not scratch:
        return set()
    found = set()
    lasting = [Source("", call.result) for call in calls if code_in(call) and not is_scratch(call)]
    looks = {call.id: [Source("", call.result)] for call in reversed(scratch)}
    for figure in figures_in(record.rounds[-1].text, with_counts=True):
        if not has_source(figure, lasting):
            found.update([id for id, result in looks.items() if has_source(figure, result)][:1])
    found |= staying_visible([round.calls for round in record.rounds])
    return found & looks.keys()
