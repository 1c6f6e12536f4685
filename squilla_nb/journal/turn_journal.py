"""Decides whether a turn replays. At its end, records a live turn or checks a replayed one for staleness."""

import dataclasses
import json
from collections.abc import Collection, Set
from typing import Any, NoReturn, final

from ..engine.turn_messages import TurnMessages
from ..features.conversation import Conversation
from ..features.number_sources import NumberSources
from ..runtime.executors.thread import off_loop
from ..runtime.scopes import Scope
from ..types.errors import ReplayError
from ..types.messages import Turn
from ..types.model import Model, Notifier
from . import staleness
from .abridging import abridged
from .matching import Match, QuestionKey, RecordStore
from .record import Record
from .recording import Recorder
from .replaying import Replay, Replayer
from .signing import signed
from .staleness import TurnInputs


class _RefusingModel(Model):
    label = "no model"

    def __init__(self, message: str) -> None:
        self._message = message

    def connect(self, notifier: Notifier) -> NoReturn:
        raise ReplayError(self._message)


def look_up(
    store: RecordStore,
    conversation: Conversation,
    question: QuestionKey,
    model: Model,
    *,
    by_order: bool,
    taken: Collection[str] = (),
) -> Match | None:
    """Find a turn's record. `taken` has the ids of the turns that other cells show, which can't be this one's."""

    def fits(record: Record) -> bool:
        return model.would_give(_script_of(record), in_order=len(record.family) == 1)

    seen = [turn.id for turn in conversation.turns]
    return store.find(question, seen, {*taken, *seen}, conversation.joined, by_order=by_order, fits=fits)


@final
class TurnJournal:
    """Sets a turn up to be replayed from the record that was found, or else to be recorded."""

    def __init__(
        self,
        store: RecordStore,
        conversation: Conversation,
        question: QuestionKey,
        inputs: TurnInputs,
        model: Model,
        found: Match | None,
        *,
        strict: bool,
        fresh: bool,
        in_background: bool = False,
        skipped: Set[str] = frozenset(),
        excused: Set[str] = frozenset(),
    ) -> None:
        """In a replay, the `skipped` calls don't run, and the `excused` ones may give another result."""
        self._store, self._question, self._inputs, self._strict = store, question, inputs, strict
        earlier = conversation.turns
        self._must_have_seen = [] if in_background else [t for t in earlier if t.id not in conversation.joined]
        self._found = found
        self.in_journal = True
        self.stale: list[str] = []
        self.record = found.record if found and not fresh else None
        self.kept = self.record  # the turn's record, once it has one
        self.replay = Replay(list(filter(None, [self.record])), store, inputs.private, inputs.how_to_ask)
        self._recorder = Recorder(question.notebook.path if question.notebook else None)
        self.observer: Recorder | Replayer = self._recorder
        self.refusing_model: Model | None = None  # replaces the model when it may not be asked
        if self.record:
            store.used.add(self.record.id)
            self.replay.skipped = skipped
            self.replay.excused = excused
            model.pass_over(len(_script_of(self.record)))
            self.observer = Replayer(self.record, self.replay, model.window)
        elif why := refusal(inputs, newer=bool(found), strict=strict, fresh=fresh):
            self.refusing_model = _RefusingModel(why)

    @property
    def asks_the_model(self) -> bool:
        return self.record is None and self.refusing_model is None

    def for_output(self, needed_whole: Collection[str]) -> dict[str, Any] | None:
        """Return the record to save in the turn's output. After a failure it is the one found, so that isn't lost."""
        if record := self.kept or (self._found and self._found.record):
            return abridged(record, needed_whole).as_json()
        return json.loads(self._found.entry.data) if self._found else None

    async def conclude(self, numbers: NumberSources, turn: TurnMessages) -> None:
        """Record a live turn, or find out whether a replayed one is stale."""
        await (self._check_staleness if self.record else self._record)(turn, numbers)

    def amend(self, turn: Turn) -> Turn:
        """Mark a turn as replayed, and give it its record's id, which later records refer to."""
        if self.record is None or turn.status not in ("ok", "cut_short"):
            return turn
        return dataclasses.replace(turn, id=self.record.id, replayed=True, stale=tuple(self.stale))

    async def _record(self, turn: TurnMessages, numbers: NumberSources) -> None:
        question = self._question

        def make() -> None:
            record = dataclasses.replace(
                self._recorder.record(private=self._inputs.private),
                question=question.digest,
                model=question.model or question.default_model,
                prompt=turn.context.mask(question.prompt),
                cell=question.cell,
                home=question.notebook.home if question.notebook else None,
            )
            self.kept = signed(self._inputs.completed(record, numbers.found, turn.context.scope))
            self.in_journal = self._store.keep(self.kept.as_json())
            self._store.used.add(turn.context.id)

        await off_loop(make, Scope())  # the answer has been paid for, so a stop now waits for this

    async def _check_staleness(self, turn: TurnMessages, numbers: NumberSources) -> None:
        record, inputs, replay = self.record, self._inputs, self.replay
        assert record is not None
        earlier, scope = self._must_have_seen, turn.context.scope
        replay.differences += await off_loop(lambda: inputs.differences(record, earlier, numbers.own, scope), scope)
        self.stale = replay.changes
        if self.stale and self._strict:
            raise staleness.stale_error(self.stale, inputs)
        if self.stale:
            turn.say(staleness.note_for_model(list(dict.fromkeys(item.words for item in replay.differences))))
        if not self._strict:
            await off_loop(lambda: self._adopt(record), Scope())

    def _adopt(self, record: Record) -> None:
        """Sign a replayed record as approved here, and copy it to the journal, so that it survives a cleared output."""
        self.kept = own = self.replay.signed(record)
        if own is not record or all(entry.id != record.id for entry in self._store.journals[0].read()):
            self._store.keep(own.as_json())


def refusal(inputs: TurnInputs, *, newer: bool, strict: bool, fresh: bool) -> str | None:
    """Return why the model may not be asked when no record replays, or None if it may."""
    if newer and not fresh:
        return f"This turn was recorded by a newer squilla_nb. Upgrade, or {inputs.how_to_ask}."
    cause = "This turn asks for a fresh answer" if fresh else "No record fits this turn"
    advice = inputs.why_no_records or "Run it once with SQUILLA_REPLAY=auto, and save."
    return f"{cause}, and strict replay makes no request. {advice}" if strict else None


def _script_of(record: Record) -> list[tuple[str, list[tuple[str, Any]]]]:
    rounds = (round for turn in record.family for round in turn.rounds)
    return [(round.text, [(call.name, json.loads(call.arguments)) for call in round.calls]) for round in rounds]
