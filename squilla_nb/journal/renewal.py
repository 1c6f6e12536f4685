"""Renews an answer by the same method: the model is given the calls that a replay has just run, and their results."""

import dataclasses
import json
from collections.abc import Callable
from dataclasses import dataclass

from ..engine.interfaces import ActiveRequest, Send
from ..engine.turn_messages import TurnMessages
from ..features.guessed_answers import StaleQuote
from ..text import paragraphs
from ..types import events
from ..types.messages import Message
from ..types.model import Reply, Request
from .playback import Playback
from .record import RENDERING, RULES, Record
from .recording import Recorder
from .replaying import Replay

LEFT_OUT = "Not run again, so its old result is left out."
_CELL_IS_OLD = (
    "The cell is still there, but did not run again here. Its variables may be old, and its old output is left out. "
    "For current results, run its code as scratch code."
)
_HAS_RUN = "[That code has just run, and its results are above. Give the answer now, with no code.]"
_FIRST_HAS_RUN = "[Your first call has just run, and its result is above. Make only the calls that are new.]"
_TASK = "Call a tool only if the code failed, no longer fits the data, or doesn't give what you need."


@dataclass(frozen=True)
class RenewalTerms:
    """When a replay that proves stale goes on to ask the model."""

    is_wanted: bool = False  # then it does, unasked
    binds: str | None = None  # the variable that takes the answer, and must not take a stale one unasked
    can_continue: bool = False  # this replay gives all that a new answer needs; else the caller sets up another
    may_change_code: bool = True  # else code that fails ends the turn
    on_start: Callable[[], object] = lambda: None


def can_be_continued(record: Record) -> bool:
    """Whether a replay of this record gives all that a new record needs. A sub-agent's words would stay old."""
    return (record.rules, record.rendering, record.private) == (RULES, RENDERING, False) and len(record.family) == 1


class Renewal:
    """Turns the end of one replay into the start of a live turn."""

    def __init__(self, playback: Playback, replay: Replay, recorder: Recorder) -> None:
        self._playback, self._replay, self._recorder = playback, replay, recorder
        self._note = Message("user", "")
        self._own_messages = 0

    def hand_over(self, turn: TurnMessages) -> None:
        """Take all that is old out of the turn: the model's prose, and the results of code that did not run."""
        replay, is_trusted = self._replay, self._playback.is_trusted
        old = self._in_place_of_old_results(turn)
        for id, then in {**replay.not_run, **replay.run_in_part}.items():
            kept = dataclasses.replace(then, approved=then.approved and is_trusted, order=None)
            self._recorder.carry_over(id, dataclasses.replace(kept, result=old[id], images=()) if id in old else kept)
        turn.calls = [
            dataclasses.replace(call, result=old[call.id], images=()) if call.id in old else call for call in turn.calls
        ]
        replies = [message for message in turn.messages if message.role == "assistant"]
        self._recorder.keep_replies([bool(message.calls) for message in replies])
        turn.messages[1:] = [
            _without_old_text(message, old.get(message.call_id or ""))
            for message in turn.messages[1:]
            if message.calls or message.role == "tool" or self._recorder.is_steering(message)
        ]
        turn.rounds = sum(bool(message.calls) for message in replies)
        turn.ended, turn.cut_short = False, None
        self._note = StaleQuote("user", turn.context.mask(f"[{self._words()}]"))
        self._own_messages = len(turn.messages)
        turn.context.emit(events.RenewalStarted())

    def _in_place_of_old_results(self, turn: TurnMessages) -> dict[str, str]:
        """Return what is said instead of each result that tells of the old data, by its call's id."""
        replay, said = self._replay, {}
        for call in turn.calls:
            if (then := replay.not_run.get(call.id)) is None or then.status != "ok":
                continue
            if then.id in replay.perishable:
                said[call.id] = LEFT_OUT
            elif then.id in replay.cell_runs:
                heading = call.result.partition("\n")[0]  # it names the cell
                said[call.id] = f"{heading}\n{_CELL_IS_OLD}"
        return said

    async def around_request(self, turn: TurnMessages, _: ActiveRequest, send: Send, request: Request) -> Reply:
        """Say what the model is to do. No record holds this, as it quotes the old answer."""
        at = sum(len(seen.messages) for seen in turn.seen) + self._own_messages
        messages = [*request.messages[:at], self._note, *request.messages[at:]]
        return await send(dataclasses.replace(request, messages=messages))

    async def without_repeats(self, turn: TurnMessages, run: ActiveRequest, send: Send, request: Request) -> Reply:
        """Ask again if the first reply starts with a call that has just run, as its change would apply twice."""
        reply = await send(request)
        if len(turn.messages) > self._own_messages:
            return reply
        ran = [(call.name, call.arguments) for call in turn.calls if call.status == "ok" and call.result != LEFT_OUT]

        def repeats(reply: Reply) -> list[bool]:
            return [(call.name, call.arguments) in ran for call in reply.calls]

        async def instead_of(reply: Reply, note: str, *, may_call: bool) -> Reply:
            if reply.text:
                run.turn.emit(events.TextWithdrawn(reply.text))
            run.turn.emit(events.RetryScheduled(run.attempts + 1, 0))
            messages = [*request.messages, Message("user", note)]
            return await send(dataclasses.replace(request, messages=messages, may_call=may_call))

        if any(repeats(reply)[:1]) and not all(repeats(reply)):
            reply = await instead_of(reply, _FIRST_HAS_RUN, may_call=True)
        if any(repeats(reply)[:1]):
            reply = await instead_of(reply, _HAS_RUN, may_call=False)
        return reply

    def _words(self) -> str:
        record, replay = self._playback.record, self._replay
        ran = "Any calls above are this turn's approved method, and have just run on today's data."
        reached = {then.id for id, then in replay.calls.items() if id not in replay.after_failure}
        left = (call for call in record.calls if call.id not in reached and call.status == "ok")
        rest = "\n\n".join(filter(None, (str(json.loads(call.arguments).get("code", "")) for call in left)))
        not_run = rest and f"One failed, so this code of yours did not run:\n{rest}"
        if not self._playback.has_answer:
            return paragraphs(f"{ran} Answer from their results. {_TASK}", not_run)
        changes = "; ".join(dict.fromkeys(item.words for item in replay.differences)) or "its code failed"
        answer = f"Your earlier answer is stale, as {changes}. It was:\n{record.rounds[-1].text}"
        return paragraphs(ran, not_run, answer, f"Write it again from the new results, in the same form. {_TASK}")


def _without_old_text(message: Message, instead: str | None) -> Message:
    if instead:
        return dataclasses.replace(message, text=instead, images=())
    return dataclasses.replace(message, text="") if message.calls else message
