"""Runs a record through the ordinary loop: it stands in for the model, and decides which calls run again."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import AsyncIterator, Mapping, Sequence, Set
from typing import final

from ..engine.interfaces import ActiveCall, Proceed, Refused, Round
from ..engine.turn_messages import TurnMessages
from ..features.masking import within
from ..runtime.executors.thread import off_loop
from ..runtime.scopes import Scope, Stop
from ..text import one_line, paragraphs
from ..types import events
from ..types.errors import ModelError, ReplayError, ToolError
from ..types.messages import CallRequest, Result
from ..types.model import Connection, Model, Notifier, OnText, Reply, Request
from ..types.tool import Policy
from . import compare
from .dependencies import Difference
from .matching import RecordStore
from .order import Order
from .portability import relocated, states_with_other_line_ends
from .record import Record, RecordedCall, Remark
from .recording import file_of, state_of
from .renderings import rendering_of
from .restoring import WITHHELD
from .signing import is_trusted, signed


class Replay:
    """State shared by the replays of turns that ran together: their calls' order, and the differences found.

    `private` means that no result may reach a conversation unless the user had approved it.
    """

    def __init__(self, records: Sequence[Record], store: RecordStore, private: bool, how_to_ask: str) -> None:
        self.store, self.private, self.how_to_ask = store, private, how_to_ask
        self.order = Order(call for record in records for call in record.every_call)
        self.calls: dict[str, RecordedCall] = {}  # by their ids in this run
        self.not_run: dict[str, RecordedCall] = {}
        self.differences: list[Difference] = []
        self.left_alone: list[str] = []
        self.skipped: Set[str] = frozenset()  # by their recorded ids, the calls that must not run
        self.excused: Set[str] = frozenset()  # and those that may give another result
        self.in_cell: Mapping[str, str] = {}  # the code that a cell shows for each
        self.runs_unasked = False  # that code needs no approval
        self.is_derived = False  # the record was made from code, so it has no results
        self.outlasts_failure = False  # the model will be asked to mend a call that fails
        self.failure = ""
        self.after_failure: set[str] = set()  # by their ids in this run
        self.run_in_part: dict[str, RecordedCall] = {}  # the same
        self.perishable: set[str] = set()  # the recorded ids of the calls whose results follow the user's data
        self.cell_runs: set[str] = set()  # and of those that wrote a cell and ran it

    @property
    def changes(self) -> list[str]:
        return list(dict.fromkeys(difference.for_user for difference in self.differences))

    def signed(self, record: Record) -> Record:
        """Return the record with this user's signature, unless a call that needs their approval was not run again."""
        ran_all = not any(call.approved and call.replay == "run" for call in self.not_run.values())
        return signed(record) if ran_all and not (self.run_in_part or self.is_derived) else record


@final
class Replayer(Model):
    """Replays one turn. Each of its sub-agents' turns gets a replayer of its own."""

    def __init__(self, record: Record, replay: Replay, window: int | None = None, trusted: bool | None = None) -> None:
        """`window` is that of the model for which this stands in."""
        self.record, self.label, self.window, self._replay = record, record.label, window, replay
        self.child_keys: dict[str, str] = {}  # sub-agent keys, by the id of the spawning call
        self._trusted = is_trusted(record) if trusted is None else trusted
        self._rounds = enumerate(record.rounds)
        self._round = 0
        self._on_same_file: set[str] = set()  # never stale, though another release or system may word them otherwise

    def child(self, call_id: str) -> "Replayer":
        """Return the replayer for the sub-agent's turn that this call starts."""
        if (record := self._replay.calls[call_id].child) is None:
            raise ToolError("Its sub-agent's turn is not in the record")
        return Replayer(record, self._replay, self.window, self._trusted)

    @contextlib.asynccontextmanager
    async def connect(self, notifier: Notifier) -> AsyncIterator[Connection]:
        yield Connection(self.label, self._reply, self.record.caveat)

    def open(self, turn: TurnMessages) -> None:
        """Add the messages that came before the first reply, and fail if the turn had got none."""
        _say(turn, self.record.first)
        if not self.record.rounds:
            raise ModelError(self.record.failure or "")

    async def _reply(self, request: Request, on_text: OnText) -> Reply:
        self._round, round = next(self._rounds)
        on_text(round.text)
        here = functools.partial(relocated, folder=self.record.folder)
        calls = (CallRequest(call.id, call.name, within(json.loads(call.arguments), here)) for call in round.calls)
        return Reply(round.text, tuple(calls))

    def after_round(self, turn: TurnMessages, _: Round) -> None:
        """Add the recorded messages that followed this round, and end the turn where the record ends."""
        _say(turn, self.record.rounds[turn.rounds - 1].then)
        turn.ended |= bool(self._replay.failure)
        if turn.rounds == len(self.record.rounds):
            turn.ended, turn.cut_short = True, self.record.cut_short
            if self.record.failure:
                raise ModelError(self.record.failure)

    def check(self, call: ActiveCall) -> None:
        """Give the recorded result to a call that must not run again. Its tool need not exist here."""
        then = self._replay.calls[call.request.id] = self.record.rounds[self._round].calls[call.position]
        tool = call.tools.get(then.name)
        if tool and _is_perishable(tool.policy):
            self._replay.perishable.add(then.id)
        elif tool and tool.policy.code and then.status == "ok" and tool.policy.code(json.loads(then.arguments)):
            self._replay.cell_runs.add(then.id)
        ran_to_its_end = then.started is not None and then.status in ("ok", "error")
        never = then.replay == "never" or then.id in self._replay.skipped
        if not ran_to_its_end or never or (tool.policy.replay if tool else then.replay) != "run":
            raise self._as_recorded(call)
        is_shown = self._replay.runs_unasked and self._code_in_cell(then) is not None
        call.approved = is_shown or (self._trusted and then.approved)
        call.rendering = rendering_of(self.record)
        if then.key:
            self.child_keys[call.request.id] = then.key

    def _code_in_cell(self, then: RecordedCall) -> str | None:
        """Return the code that the cell shows for a call. A forged record may give another tool's call the same id."""
        return self._replay.in_cell.get(then.id) if then.name == "run_python" else None

    async def gate(self, call: ActiveCall) -> None:
        """Wait for the call's place in the recorded order, then decide whether a file tool runs again.

        A write runs only if the file is as it was before. A read is skipped if recorded writes have changed the file.
        """
        then = self._replay.calls[call.request.id]
        await self._replay.order.wait(then, call.scope)
        if self._replay.failure:
            self._replay.after_failure.add(call.request.id)
            raise Refused("skipped", "Not run, as an earlier call failed.")
        if (code := self._code_in_cell(then)) is not None:
            call.values = {**call.values, "code": code}
        if call.tool is None or (path := file_of(call)) is None:
            return
        now = {await off_loop(lambda: state_of(path), call.scope)}
        if then.before not in now:
            now |= await off_loop(lambda: states_with_other_line_ends(path), call.scope)
        if then.before in now and (then.status == "ok" or call.tool.policy.only_reads):
            call.tool.policy.workspace.note_seen(path)
            if then.status == "ok":
                self._on_same_file.add(call.request.id)
            return
        ours = not now.isdisjoint(self._replay.store.states_after(path.name, then.before))
        if call.tool.policy.only_reads and not ours:
            return
        if not ours and then.status == "ok":
            self._replay.left_alone.append(path.name)
        raise self._as_recorded(call)

    def _as_recorded(self, call: ActiveCall) -> Refused:
        then = self._replay.not_run[call.request.id] = self._replay.calls[call.request.id]
        self._replay.order.ended(*(then.child.every_call if then.child else ()))
        hidden = self._replay.private and not self.record.private and then.started is not None
        return Refused(then.status, WITHHELD) if hidden else Refused(then.status, then.result, then.images)

    async def around_call(self, call: ActiveCall, run: Proceed) -> Result:
        """Compare a call's result with the recorded one, and withhold it where it is private."""
        then, result, rules = self._replay.calls[call.request.id], await run(), self.record.rules
        if then.status == "error" and then.id in self._replay.in_cell and result.status == "ok":
            self._replay.run_in_part[call.request.id] = then  # its cell holds only what ran before it failed
            is_hidden = self._replay.private and not self.record.private
            return dataclasses.replace(result, text=WITHHELD if is_hidden else then.result, status="error")

        def differs(now: Result) -> bool:
            return now.status in ("ok", "error") and compare.result_digest(now.status, now.text, rules) != then.digest

        if result.former and differs(result) and not differs(former := await off_loop(result.former, Scope())):
            result = dataclasses.replace(result, status=former.status)
        elif differs(result):
            same = call.request.id in self._on_same_file or (
                call.tool
                and call.tool.policy.lists_files
                and await off_loop(lambda: self._same_listing(then, result), Scope())
            )
            if not (same or self._replay.is_derived or then.id in self._replay.excused):
                detail = "" if self.record.private else compare.first_difference(then.result, result.text, rules)
                change = f"{_subject(then)} gave another result"
                self._replay.differences.append(Difference("result", then.id, change, change + detail))
        # A private record holds only what the user let through, whatever the level is now.
        reveals_data = call.tool and call.tool.policy.reveals_data
        if not (reveals_data if self.record.private else self._replay.private):
            return result
        text = then.result if self.record.private else WITHHELD
        return dataclasses.replace(result, text=text, images=(), printed=paragraphs(result.printed, result.text))

    def _same_listing(self, then: RecordedCall, now: Result) -> bool:
        ours = self._replay.store.written()
        old, new = compare.listing(then.result, ours), compare.listing(now.text, ours)
        if old == new or self.record.rules < 3:
            return old == new
        used = [*(round.text for round in self.record.rounds), *(call.arguments for call in self.record.every_call)]
        return compare.listings_agree(old, new, "\n".join(used))

    def watch(self, turn: TurnMessages, event: events.Event) -> None:
        """Release the calls that wait for an ended one, and stop the replay if a call that had worked now fails."""
        if isinstance(event, events.TurnFinished):
            self._replay.order.ended(*self.record.every_call)
        elif isinstance(event, events.ToolFinished | events.ToolNotRun) and (
            then := self._replay.calls.get(event.call_id or "")
        ):
            self._replay.order.ended(then)
            is_optional = json.loads(then.arguments).get("scratch") is True  # nothing later needs it
            is_optional |= bool(then.looks) and event.status == "error"
            if then.status == "ok" and event.status != "ok" and not (is_optional or turn.context.scope.is_set):
                self._on_failure(turn, then, event)

    def _on_failure(
        self, turn: TurnMessages, then: RecordedCall, event: events.ToolFinished | events.ToolNotRun
    ) -> None:
        replay = self._replay
        if replay.failure:
            return
        why = one_line(event.result.partition("\n")[0], 200).rstrip(".")
        advice = "" if event.status == "denied" else f" Mend that, or {replay.how_to_ask}."
        replay.failure = f"The replay stopped: {_subject(then)} had worked, and now gives: {why}.{advice}"
        if replay.is_derived:
            replay.failure = f"This cell's code did not run to its end: {why}."
        if not (replay.outlasts_failure and event.status == "error"):
            turn.context.root.scope.stop(Stop(replay.failure, ReplayError))


def _is_perishable(policy: Policy) -> bool:
    """Whether a tool's result tells of the user's data as it was then. That of a cell tool says what it did."""
    return policy.only_reads if policy.replay == "never" else bool(policy.code or policy.command)


def _subject(call: RecordedCall) -> str:
    first = next(iter(json.loads(call.arguments).values()), "")
    return f"{call.name}({one_line(first if isinstance(first, str) else json.dumps(first), 40)})"


def _say(turn: TurnMessages, messages: tuple[Remark, ...]) -> None:
    for message in messages:
        (turn.steer if message.steered else turn.say)(message.text)
