"""Decides what a cell plays, from the code that stands in it and from its record. It is pure."""

import ast
import dataclasses
import json
from collections.abc import Iterable, Sequence, Set

from ...journal.dependencies import Difference
from ...journal.effect import Effect
from ...journal.playback import NO_ANSWER, Playback
from ...journal.record import RENDERING, RULES, Record, RecordedCall, RecordedRound
from ...journal.signing import is_trusted
from ...text.turn_source import Section
from ..flow.syntax import statements
from ..history import turn_code

EDITED = Difference("code", "", "its code was edited")
_LABEL = "no model"


def _meaning(sections: Iterable[Section]) -> list[tuple[bool, str]]:
    """Return what some code does, apart from its comments and its layout."""
    found = []
    for section in sections:
        parsed = [ast.dump(statement) for statement in statements(section.code)]
        lines = [line for line in section.code.split("\n") if line.strip() and not line.lstrip().startswith("#")]
        found += [(section.is_scratch, text) for text in parsed or lines]
    return found


def are_alike(one: Sequence[Section], other: Sequence[Section]) -> bool:
    return _meaning(one) == _meaning(other)


def scratch_calls_of(record: Record, sections: Iterable[Section]) -> list[str | None]:
    """Return the id of the record's call for each section of scratch code, or None where it has none."""
    calls = [call for call in record.every_call if turn_code.is_scratch(call) and call.status == "ok"]
    ids = {tuple(_meaning([Section(turn_code.code_in(call), True)])): call.id for call in calls}
    return [ids.get(tuple(_meaning([section]))) for section in sections if section.is_scratch]


def _lasting(record: Record, elsewhere: Set[str]) -> dict[str, str]:
    pieces = turn_code.pieces_of(record, elsewhere)
    return {piece.call_id: piece.code for piece in pieces if piece.kind in ("whole", "part")}


def holds(sections: Sequence[Section], record: Record, elsewhere: Set[str]) -> bool:
    """Whether a cell's code does just what the record's does, but for that which stands `elsewhere`."""
    lasting = [section for section in sections if not section.is_scratch]
    recorded = list(map(Section, _lasting(record, elsewhere).values()))
    return are_alike(lasting, recorded) and None not in scratch_calls_of(record, sections)


def as_written(record: Record, sections: Sequence[Section], elsewhere: Set[str], *, runs_unasked: bool) -> Playback:
    """Return the replay of a record whose code stands in its cell. Code that the cell lacks doesn't run."""
    scratch, lasting = set(scratch_calls_of(record, sections)), _lasting(record, elsewhere)
    recorded = {call.id for call in record.every_call if turn_code.code_in(call) and call.replay == "run"}
    played = record.with_calls(lambda call: dataclasses.replace(call, replay="run") if call.id in scratch else call)
    left_out = frozenset(recorded - {*scratch, *lasting, *elsewhere})
    return Playback(played, is_trusted(record), lasting, runs_unasked, left_out)


def without_record(sections: Sequence[Section], id: str, *, runs_unasked: bool) -> Playback:
    """Return a run of a cell's code that has no answer."""
    record = Record(id, 0, "", "", "", (RecordedRound(NO_ANSWER, 0, 0),), label=_LABEL)
    played = of_edited_code(sections, record, runs_unasked=runs_unasked)
    return dataclasses.replace(played, differences=(), has_answer=False)


def of_edited_code(sections: Sequence[Section], record: Record, *, runs_unasked: bool) -> Playback:
    """Return a run of a cell's code, after the record's calls of other tools, which ends with the record's answer."""
    recorded = _replayed_calls(record)
    effects = [call.effect for call in recorded if call.effect and call.name == "run_python"]
    effect = Effect(
        read=tuple(name for item in effects for name in item.read),
        files=tuple(change for item in effects for change in item.files),
        outside=tuple(what for item in effects for what in item.outside),
    )
    own = [_call_of(section, f"cell_{record.id}_{number}") for number, section in enumerate(sections)]
    own[:1] = [dataclasses.replace(call, effect=effect) for call in own[:1]]
    lasting = {call.id: section.code for call, section in zip(own, sections, strict=True) if not section.is_scratch}
    played = _with_only(record, [*(call for call in recorded if call.name != "run_python"), *own])
    return Playback(played, is_trusted(record), lasting, runs_unasked, differences=[EDITED], is_derived=True)


def of_its_method(played: Playback, elsewhere: Set[str], differences: Sequence[Difference]) -> Playback:
    """Return a run of the same calls by today's rules, in one turn, so that a new record can be made of it."""
    record, left_out = played.record, {*elsewhere, *played.skipped}
    calls = [call for call in _replayed_calls(record, with_failures=True) if call.id not in left_out]
    return dataclasses.replace(played, record=_with_only(record, calls), differences=differences, is_derived=True)


def _replayed_calls(record: Record, *, with_failures: bool = False) -> list[RecordedCall]:
    calls = (call for call in turn_code.in_order(record) if call.status == "ok" or with_failures)
    own = (call for call in calls if call.replay == "run" and not call.name.startswith("sessions_"))
    return [dataclasses.replace(call, order=None) for call in own if call.name != "propose_cell"]


def _call_of(section: Section, id: str) -> RecordedCall:
    arguments = {"code": section.code, **({"scratch": True} if section.is_scratch else {})}
    return RecordedCall(id, "run_python", json.dumps(arguments), "ok", "", 0, 0, replay="run")


def _with_only(record: Record, calls: Sequence[RecordedCall]) -> Record:
    """Return the record with these calls in one round, then its answer, and nothing that it rests on."""
    rounds = [RecordedRound("", 0, 0, tuple(calls))] if calls else []
    return dataclasses.replace(
        record,
        rounds=(*rounds, RecordedRound(record.rounds[-1].text or NO_ANSWER, 0, 0)),
        first=(),
        cut_short=None,
        dependencies=(),
        private=False,
        rules=RULES,
        rendering=RENDERING,
    )
