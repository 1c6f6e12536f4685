"""Watches a live turn, and makes its record."""

import json
import os
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from ..core import events
from ..core.call import CallRun
from ..core.control import Scope
from ..core.masking import within
from ..core.messages import Call, Result
from ..core.places.thread import off_loop
from ..core.turn import TurnRun
from ..tools.workspace import fingerprint
from .compare import result_digest
from .library import Question
from .record import Depends, Record, RecordedCall, RecordedRound, Said


def file_of(call: CallRun) -> Path | None:
    """The one file that a call of our file tools reads or writes."""
    workspace = call.tool and call.tool.policy.workspace
    path: Path | None = workspace.resolve(call.values["path"]) if workspace else None
    return path


def state_of(path: Path) -> str | None:
    return None if (state := fingerprint(path)) is None else str(state)


class Recorder:
    def __init__(self, question: Question, model: str) -> None:
        self._question, self._model = question, model
        self._began = 0.0
        self._spans: list[tuple[float, float]] = []
        self._purpose = ""
        self._caveat: str | None = None
        self._steered: list[str] = []
        self._facts: dict[str, dict[str, Any]] = {}

    def on_event(self, event: events.Event) -> None:
        match event:
            case events.TurnStarted():
                self._began = event.time
            case events.ModelRequestStarted(attempt, _, caveat, purpose):
                self._purpose, self._caveat = purpose, caveat
                if purpose == "reply" and (attempt == 1 or not self._spans):
                    self._spans.append((event.time, event.time))
            case events.ModelResponseFinished() if self._purpose == "reply":
                self._spans[-1] = self._spans[-1][0], event.time
            case events.Steered(text):
                self._steered.append(text)

    async def around(self, call: CallRun, run: Callable[[], Awaitable[Result]]) -> Result:
        """A wrapper around one call."""
        assert call.tool is not None
        policy, path = call.tool.policy, file_of(call)
        facts: dict[str, Any] = {"replay": policy.replay, "approved": policy.needs_approval(call.values)}
        if path and path == self._question.notebook:  # it changes with every save
            facts["replay"] = "never"
        elif path:
            facts |= {"file": path.name, "before": await off_loop(lambda: state_of(path), Scope())}
        result = await run()
        if path and result.writes:
            facts["after"] = str(result.writes[0].after)
        self._facts[call.request.id] = facts | {"digest": result_digest(result.status, result.text)}
        return result

    def record(self, turn: TurnRun, depends: Depends, *, private: bool) -> Record:
        calls, spans = {call.id: call for call in turn.calls}, iter(self._spans)
        replies: list[tuple[str, list[RecordedCall]]] = []
        said: list[list[Said]] = [[]]
        for message in turn.messages[1:]:
            if message.role == "assistant":
                replies.append((turn.mask(message.text), [self._call(turn, calls[made.id]) for made in message.calls]))
                said.append([])
            elif message.role == "user":
                said[-1].append(Said(message.text, message.text in self._steered))
        rounds = tuple(
            RecordedRound(text, self._ms(start), self._ms(end), tuple(made), tuple(then))
            for (text, made), then, (start, end) in zip(replies, said[1:], spans, strict=False)
        )
        folder = os.getcwd()
        mentions_folder = len(folder) > 3 and any(
            json.dumps(folder)[1:-1] in c.arguments for r in rounds for c in r.calls
        )
        return Record(
            id=turn.id,
            time=time.time_ns() // 10**6,
            question=self._question.digest,
            model=self._model,
            prompt=turn.mask(self._question.prompt),
            rounds=rounds,
            cell=self._question.cell,
            after=turn.after,
            label=turn.label,
            caveat=self._caveat,
            cut_short=turn.cut_short,
            usage=turn.usage,
            first=tuple(said[0]),
            depends=depends,
            private=private,
            folder=folder if mentions_folder else None,
        )

    def _ms(self, moment: float) -> int:
        return round(1000 * (moment - self._began))

    def _call(self, turn: TurnRun, call: Call) -> RecordedCall:
        facts = self._facts.get(call.id, {})
        return RecordedCall(
            call.id,
            call.name,
            json.dumps(within(call.arguments, turn.mask), default=repr),
            call.status,
            call.result,
            None if call.started is None else self._ms(call.started),
            None if call.ended is None else self._ms(call.ended),
            images=() if facts.get("replay") == "run" else call.images,
            **facts,
        )
