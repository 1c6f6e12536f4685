"""Runs a record through the ordinary loop: it stands in for the model, and decides which calls run again."""

import contextlib
import dataclasses
import json
import os
from collections.abc import AsyncIterator, Awaitable, Callable

from ..core import events
from ..core.call import CallRun, Refused
from ..core.control import Scope, Stop
from ..core.errors import ReplayError
from ..core.masking import within
from ..core.messages import CallRequest, Result
from ..core.model import Audience, Link, Model, OnText, Reply, Request
from ..core.places.thread import off_loop
from ..core.steps import Round
from ..core.text import one_line, paragraphs
from ..core.turn import TurnRun
from . import compare
from .library import Library
from .record import Record, RecordedCall, Said
from .recording import file_of, state_of
from .signing import is_trusted

_WITHHELD = "The output is withheld: the user keeps it private."


class Replayer(Model):
    """`private` means that no result may reach the conversation unless the user had approved it."""

    def __init__(self, record: Record, library: Library, *, private: bool, how_to_ask: str) -> None:
        self.record, self.label = record, record.label
        self.differences: list[tuple[str, str]] = []  # what changed, and a detail that may hold data
        self.not_run: dict[str, RecordedCall] = {}
        self.left_alone: list[str] = []
        self._library, self._private, self._how_to_ask = library, private, how_to_ask
        self._trusted = is_trusted(record)
        self._rounds = iter(record.rounds)
        self._calls: dict[str, RecordedCall] = {}

    @contextlib.asynccontextmanager
    async def connect(self, audience: Audience) -> AsyncIterator[Link]:
        assert isinstance(audience, TurnRun)
        _say(audience, self.record.first)
        yield Link(self.label, self._reply, self.record.caveat)

    async def _reply(self, request: Request, on_text: OnText) -> Reply:
        round, folder = next(self._rounds), self.record.folder
        on_text(round.text)

        def here(text: str) -> str:
            return text.replace(folder, os.getcwd()) if folder else text

        calls = (CallRequest(call.id, call.name, within(json.loads(call.arguments), here)) for call in round.calls)
        return Reply(round.text, tuple(calls))

    def after_round(self, turn: TurnRun, _: Round) -> None:
        """The one step: say what was said then, and end where the turn ended."""
        _say(turn, self.record.rounds[turn.rounds - 1].then)
        if turn.rounds == len(self.record.rounds):
            turn.ended, turn.cut_short = True, self.record.cut_short

    def check(self, call: CallRun) -> None:
        """Settle at once each call that must not run again. Its tool need not exist here."""
        turn = call.turn
        then = self._calls[call.request.id] = self.record.rounds[turn.rounds].calls[call.position]
        tool = next((tool for tool in turn.tools if tool.name == then.name), None)
        ran_to_its_end = then.started is not None and then.status in ("ok", "error")
        if not ran_to_its_end or then.replay == "never" or (tool.policy.replay if tool else then.replay) != "run":
            raise self._as_recorded(call)
        call.approved = self._trusted and then.approved

    async def gate(self, call: CallRun) -> None:
        """A file is written only from its state before, and not read again if we have changed it since."""
        then = self._calls[call.request.id]
        if call.tool is None or (path := file_of(call)) is None:
            return
        now = await off_loop(lambda: state_of(path), call.scope)
        if now == then.before and (then.status == "ok" or call.tool.policy.only_reads):
            call.tool.policy.workspace.note_seen(path)
            return
        ours = now in self._library.states_after(path.name, then.before)
        if call.tool.policy.only_reads and not ours:
            return
        if not ours and then.status == "ok":
            self.left_alone.append(path.name)
        raise self._as_recorded(call)

    def _as_recorded(self, call: CallRun) -> Refused:
        then = self.not_run[call.request.id] = self._calls[call.request.id]
        hidden = self._private and not self.record.private and then.started is not None
        return Refused(then.status, _WITHHELD) if hidden else Refused(then.status, then.result, then.images)

    async def around(self, call: CallRun, run: Callable[[], Awaitable[Result]]) -> Result:
        """A wrapper around one call."""
        then, result = self._calls[call.request.id], await run()
        if result.status in ("ok", "error") and compare.result_digest(result.status, result.text) != then.digest:
            same = (
                call.tool
                and call.tool.policy.lists_files
                and await off_loop(lambda: self._same_listing(then, result), Scope())
            )
            if not same:
                detail = "" if self.record.private else compare.first_difference(then.result, result.text)
                self.differences.append((f"{_subject(then)} gave another result", detail))
        if not self._private or not (call.tool and call.tool.policy.reveals_data):
            return result
        text = then.result if self.record.private else _WITHHELD
        return dataclasses.replace(result, text=text, images=(), printed=paragraphs(result.printed, result.text))

    def _same_listing(self, then: RecordedCall, now: Result) -> bool:
        ours = self._library.written()
        return compare.listing(then.result, ours) == compare.listing(now.text, ours)

    def watch(self, turn: TurnRun, event: events.Event) -> None:
        """Stop at a call that had worked and now does not."""
        if isinstance(event, events.ToolFinished | events.ToolNotRun) and not turn.scope.is_set:
            then = self._calls.get(event.call_id or "")
            if then and then.status == "ok" and event.status != "ok":
                why = one_line(event.result.partition("\n")[0], 200).rstrip(".")
                advice = "" if event.status == "denied" else f" Mend that, or {self._how_to_ask}."
                turn.scope.stop(
                    Stop(f"The replay stopped: {_subject(then)} had worked, and now gives: {why}.{advice}", ReplayError)
                )


def _subject(call: RecordedCall) -> str:
    first = next(iter(json.loads(call.arguments).values()), "")
    return f"{call.name}({one_line(first if isinstance(first, str) else json.dumps(first), 40)})"


def _say(turn: TurnRun, messages: tuple[Said, ...]) -> None:
    for message in messages:
        (turn.steer if message.steered else turn.say)(message.text)
