"""Decides whether a turn replays. At its end, records a live turn or checks a replayed one for staleness."""

import dataclasses
import json
from collections.abc import Awaitable, Callable, Collection, Set
from typing import Any, NoReturn, final

from ..engine.turn_messages import TurnMessages
from ..features.conversation import Conversation
from ..features.number_sources import NumberSources
from ..runtime.executors.thread import off_loop
from ..runtime.scopes import Scope
from ..types.errors import ModelError, ReplayError, UsageError
from ..types.messages import Turn
from ..types.model import Model, Notifier
from . import staleness
from .abridging import abridged
from .matching import Match, QuestionKey, RecordStore
from .playback import Playback
from .record import Record
from .recording import Recorder
from .renewal import Renewal, RenewalTerms
from .replaying import Replay, Replayer
from .signing import signed
from .staleness import TurnInputs

GoLive = Callable[[], Awaitable[None]]  # goes on with the turn, asking the model
_NEVER_RENEWED = RenewalTerms()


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
        playback: Playback | None = None,
        terms: RenewalTerms = _NEVER_RENEWED,
        one_off: bool = False,
    ) -> None:
        """Set the turn up.

        Args:
            skipped: The calls that a replay doesn't run.
            excused: Those that may give another result.
            playback: What to play, if that is not simply the record that was found.
            one_off: A renewed answer is to serve only the notebook that holds it.
        """
        self._store, self._question, self._inputs, self._strict = store, question, inputs, strict
        earlier = conversation.turns
        self._must_have_seen = [] if in_background else [t for t in earlier if t.id not in conversation.joined]
        self._found = found
        self.in_journal = True
        self.stale: list[str] = []
        self.kept = found.record if found and not fresh else None  # the turn's record, once it has one
        self.playback = playback or (Playback.of(self.kept) if self.kept else None)
        self.record = self.playback.record if self.playback else None  # the one that is playing
        self.replay = Replay(list(filter(None, [self.record])), store, inputs.private, inputs.how_to_ask)
        self.recorder = Recorder(question.notebook.path if question.notebook else None)
        self.observer: Recorder | Replayer = self.recorder
        self.refusing_model: Model | None = None  # replaces the model when it may not be asked
        self.terms, self._one_off = terms, one_off
        self.renewal: Renewal | None = None  # if the replay may go on to ask the model
        self.was_renewed = False
        self.awaits_renewal = False  # it is to be renewed, but not from this replay
        self.unanswered = ""  # why no model wrote an answer for code that had none
        if self.playback:
            self._set_up_replay(self.playback, model, skipped, excused)
        elif why := refusal(inputs, newer=bool(found), strict=strict, fresh=fresh):
            self.refusing_model = _RefusingModel(why)

    def _set_up_replay(self, playback: Playback, model: Model, skipped: Set[str], excused: Set[str]) -> None:
        record, replay, terms = playback.record, self.replay, self.terms
        self._store.used.add(record.id)
        replay.skipped = skipped | playback.skipped
        replay.excused = excused
        replay.in_cell = playback.in_cell
        replay.runs_unasked = playback.runs_unasked
        replay.is_derived = playback.is_derived
        replay.differences += playback.differences
        if terms.can_continue and (terms.is_wanted or (terms.binds and not replay.private)):
            self.renewal = Renewal(playback, replay, self.recorder)
            replay.private = False  # the user is asked about each result instead
            replay.outlasts_failure = terms.is_wanted and terms.may_change_code
        if self.kept:
            model.pass_over(len(_script_of(self.kept)))
        self.observer = Replayer(record, replay, model.window, playback.is_trusted)

    @property
    def asks_the_model(self) -> bool:
        return self.record is None and self.refusing_model is None

    def for_output(self, needed_whole: Collection[str]) -> dict[str, Any] | None:
        """Return the record to save in the turn's output. After a failure it is the one found, so that isn't lost."""
        if record := self.kept or (self._found and self._found.record):
            return abridged(record, needed_whole).as_json()
        return json.loads(self._found.entry.data) if self._found else None

    async def conclude(self, numbers: NumberSources, go_live: GoLive, turn: TurnMessages) -> None:
        """Record a live turn. Find out whether a replayed one is stale, and if so renew it or mark it."""
        if self.playback is None or self.record is None:
            return await self._record(turn, numbers)
        await self._check_staleness(turn, numbers)
        is_due = bool(self.stale or self.replay.failure) or not self.playback.has_answer
        if is_due and (self.terms.is_wanted or (self.stale and await self._user_wants_renewal(turn))):
            if self.renewal:
                return await self._renew(self.renewal, turn, go_live)
            self.awaits_renewal = True
        if (name := self.terms.binds) and not self.playback.has_answer:
            raise ReplayError(f"The code has run, but no model is chosen to give {name} its value. Choose one first.")
        if self.stale:
            turn.say(staleness.note_for_model(list(dict.fromkeys(item.words for item in self.replay.differences))))
        if (kept := self.kept) and not self._strict:
            await off_loop(lambda: self._adopt(kept), Scope())

    async def _user_wants_renewal(self, turn: TurnMessages) -> bool:
        """Ask, if the stale answer would be bound to a variable. Raises ReplayError if nobody can answer."""
        if (name := self.terms.binds) is None:
            return False
        if not turn.context.can_ask:
            raise staleness.unbound_error(self.stale, name)
        with turn.context.activity.held():
            answer = await turn.context.ask(staleness.question(self.stale, name), turn.context.scope)
        return not (answer.choice or answer.text.lower()).startswith("k")

    async def _renew(self, renewal: Renewal, turn: TurnMessages, go_live: GoLive) -> None:
        assert self.playback is not None
        replayed, rounds = list(turn.messages), turn.rounds
        self.record, self.was_renewed = None, True
        renewal.hand_over(turn)
        self.terms.on_start()
        handed_over = turn.rounds
        try:
            await go_live()
        except (ModelError, UsageError) as error:
            if self.playback.has_answer or self.terms.binds or turn.rounds > handed_over:
                raise
            if self.replay.failure:
                raise ReplayError(self.replay.failure) from None
            turn.messages, turn.rounds = replayed, rounds
            self.record, self.was_renewed, self.unanswered = self.playback.record, False, str(error)

    def amend(self, turn: Turn) -> Turn:
        """Mark a turn as replayed, and give it its record's id, which later records refer to."""
        if self.record is None or turn.status not in ("ok", "cut_short"):
            return turn
        return dataclasses.replace(turn, id=self.record.id, replayed=True, stale=tuple(self.stale))

    async def _record(self, turn: TurnMessages, numbers: NumberSources) -> None:
        question = self._question

        def make() -> None:
            record = dataclasses.replace(
                self.recorder.record(private=self._inputs.private),
                question=question.digest,
                model=question.model or question.default_model,
                prompt=turn.context.mask(question.prompt),
                cell=question.cell,
                home=question.notebook.home if question.notebook else None,
                one_off=self._one_off and self.was_renewed,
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
