"""Watches a live turn, and makes its record."""

import dataclasses
import itertools
import json
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, final

from ..engine.interfaces import ActiveCall, Proceed
from ..engine.turn_messages import TurnMessages
from ..features.masking import within
from ..runtime.executors.thread import off_loop
from ..runtime.scopes import Scope
from ..tools.files.workspace import fingerprint
from ..types import events
from ..types.messages import Call, Message, Result
from .compare import result_digest
from .order import tick
from .portability import names_folder
from .record import RENDERING, RULES, TURNS_NAMED, Record, RecordedCall, RecordedRound, Remark


def file_of(call: ActiveCall) -> Path | None:
    """The one file that a call of our file tools reads or writes."""
    workspace = call.tool and call.tool.policy.workspace
    path: Path | None = workspace.resolve(call.values["path"]) if workspace else None
    return path


def state_of(path: Path) -> str | None:
    return None if (state := fingerprint(path)) is None else str(state)


@final
class Recorder:
    """Records one turn. Each of its sub-agents' turns gets a recorder of its own."""

    def __init__(self, notebook: Path | None = None, *, keeps_order: bool = False, began: float | None = None) -> None:
        self._notebook, self._keeps_order, self._began = notebook, keeps_order, began
        self._turn: TurnMessages | None = None
        self._spans: list[tuple[float, float]] = []
        self._purpose = ""
        self._caveat: str | None = None
        self._failure: str | None = None
        self._steered: list[str] = []
        self._facts: dict[str, dict[str, Any]] = {}
        self._children: dict[str, Recorder] = {}
        self._carried: dict[str, RecordedCall] = {}
        self.may_have_changed_things = False

    @property
    def has_watched(self) -> bool:
        return self._turn is not None

    def child(self, call_id: str) -> "Recorder":
        """Return the recorder for the sub-agent's turn that this call starts."""
        self._keeps_order = True
        self._children[call_id] = Recorder(self._notebook, keeps_order=True, began=self._began)
        return self._children[call_id]

    def carry_over(self, call_id: str, then: RecordedCall) -> None:
        """Record a call as an older record has it."""
        self._carried[call_id] = then

    def keep_replies(self, are_kept: Sequence[bool]) -> None:
        """Forget those of the replies so far that the turn has dropped."""
        self._spans = list(itertools.compress(self._spans, are_kept))

    def is_steering(self, message: Message) -> bool:
        return message.role == "user" and message.text in self._steered

    def watch(self, turn: TurnMessages, event: events.Event) -> None:
        match event:
            case events.TextDelta():
                pass
            case events.TurnStarted():
                self._turn, self._began = turn, self._began or event.time
            case events.ModelRequestStarted(attempt, _, caveat, purpose):
                self._purpose, self._caveat = purpose, caveat
                if purpose == "reply" and (attempt == 1 or not self._spans):
                    self._spans.append((event.time, event.time))
            case events.ModelResponseFinished() if self._purpose == "reply":
                self._spans[-1] = self._spans[-1][0], event.time
            case events.Steered(text):
                self._steered.append(text)
            case events.TurnFinished(ended) if ended.status in ("cancelled", "failed"):
                self._failure = ended.reason or "It failed."

    async def around_call(self, call: ActiveCall, run: Proceed) -> Result:
        assert call.tool is not None
        policy, path, start = call.tool.policy, file_of(call), tick()
        self.may_have_changed_things |= not policy.only_reads
        facts: dict[str, Any] = {"replay": policy.replay, "approved": policy.needs_approval(call.values)}
        if policy.scratch(call.values) or (path and path == self._notebook):  # the notebook changes with every save
            facts["replay"] = "never"
        elif path:
            facts |= {"file": path.name, "before": await off_loop(lambda: state_of(path), Scope())}
        result = await run()
        if path and result.writes:
            facts["after"] = str(result.writes[0].after)
        if policy.delegates and result.status != "ok" and call.request.id not in self._children:
            facts["replay"] = "never"  # which spawn hit a limit depends on timing
        facts |= {"digest": result_digest(result.status, result.text, RULES), "order": (start, tick())}
        self._facts[call.request.id] = facts
        return result

    def record(self, *, private: bool) -> Record:
        """Return the record of what happened. Its question, model and prompt are left empty for the caller."""
        turn = self._turn
        assert turn is not None
        calls, spans = {call.id: call for call in turn.calls}, iter(self._spans)
        replies: list[tuple[str, list[RecordedCall]]] = []
        said: list[list[Remark]] = [[]]
        for message in turn.messages[1:]:
            if message.role == "assistant":
                made = [self._call(turn, calls[request.id], private) for request in message.calls]
                replies.append((turn.context.mask_reply(message.text), made))
                said.append([])
            elif message.role == "user":
                said[-1].append(Remark(message.text, self.is_steering(message)))
        rounds = tuple(
            RecordedRound(text, self._ms(start), self._ms(end), tuple(made), tuple(then))
            for (text, made), then, (start, end) in zip(replies, said[1:], spans, strict=False)
        )
        folder = os.getcwd()
        mentions_folder = any(names_folder(call.arguments, folder) for round in rounds for call in round.calls)
        return Record(
            id=turn.context.id,
            time=time.time_ns() // 10**6,
            question="",
            model="",
            prompt="",
            rounds=rounds,
            after=turn.after[-TURNS_NAMED:],
            label=turn.label,
            caveat=self._caveat,
            cut_short=turn.cut_short,
            usage=turn.context.usage,
            first=tuple(said[0]),
            private=private,
            folder=folder if mentions_folder else None,
            failure=self._failure,
            rules=RULES,
            rendering=RENDERING,
        )

    def _ms(self, moment: float) -> int:
        return round(1000 * (moment - (self._began or 0)))

    def _call(self, turn: TurnMessages, call: Call, private: bool) -> RecordedCall:
        if (then := self._carried.get(call.id)) is not None:
            return dataclasses.replace(then, id=call.id)
        facts: dict[str, Any] = self._facts.get(call.id, {}) | ({} if self._keeps_order else {"order": None})
        if (child := self._children.get(call.id)) and child._turn and (origin := child._turn.context.origin):
            facts |= {"key": origin.name, "child": child.record(private=private)}
        return RecordedCall(
            call.id,
            call.name,
            json.dumps(within(call.arguments, turn.context.mask_reply), default=repr),
            call.status,
            call.result,
            None if call.started is None else self._ms(call.started),
            None if call.ended is None else self._ms(call.ended),
            images=() if facts.get("replay") in ("run", "never") else call.images,
            **facts,
        )
