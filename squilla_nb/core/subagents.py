"""A turn's sub-agents: each has a key and a conversation of its own, and lasts as long as the turns that used it."""

import re
from typing import TYPE_CHECKING

from .control import Scope, first, interruption, stopping_if_cancelled
from .conversation import Conversation
from .errors import ToolError, suggest
from .messages import Message, Turn
from .text import encodable, one_line

if TYPE_CHECKING:
    from .call import CallRun
    from .turn import TurnRun


def _refuse_empty(text: str) -> None:
    if not text.strip():
        raise ToolError("The text is empty. Say what the sub-agent is to do.")


class Subagents:
    def __init__(self, turn: "TurnRun") -> None:
        self._turn = turn
        self.runs: list[TurnRun] = []
        self.reported: set[TurnRun] = set()
        self._conversations: dict[str, Conversation] = {}

    def _earlier(self) -> dict[str, list[Turn]]:
        """The turns of each child of the conversation's earlier turns."""
        known: dict[str, list[Turn]] = {}
        for key, turn in (child for earlier in self._turn.seen for child in earlier.children):
            known[key] = [*(known.get(key, []) if turn.after else []), turn]  # a key that was given again starts afresh
        return known

    def latest(self) -> dict[str, Turn]:
        """Each child's last turn that has ended."""
        earlier = {key: turns[-1] for key, turns in self._earlier().items()}
        return earlier | {run.conversation.name: run.result for run in self.runs if run.result}

    def spawn(self, call: "CallRun", task: str) -> "TurnRun":
        turn, config = self._turn, self._turn.setup.config
        _refuse_empty(task)
        if turn.depth >= config.max_subagent_depth:
            raise ToolError(f"Not started: sub-agents may nest {config.max_subagent_depth} deep. Do the task yourself.")
        if len(turn.spawned) >= config.max_subagents:
            raise ToolError(
                f"Not started: this turn has started {config.max_subagents} sub-agents, which is the limit. "
                "Give the task to one of them with sessions_send, or do it yourself."
            )
        key = call.child_key or self._next_key()
        self._conversations[key] = turn.conversation.for_child(key, [])
        run = self._start(call, key, task, turn.scope)
        turn.spawned.append(key)
        return run

    def _next_key(self) -> str:
        name = self._turn.conversation.name
        prefix, taken = f"{name}." if name else "agent-", [*self._earlier(), *self._conversations]
        numbers = (re.fullmatch(rf"{re.escape(prefix)}(\d+)", key) for key in taken)
        return f"{prefix}{1 + max((int(found[1]) for found in numbers if found), default=0)}"

    async def send(self, call: "CallRun", key: str, message: str) -> Turn:
        _refuse_empty(message)
        if key not in self._conversations:
            if key not in (earlier := self._earlier()):
                keys = list(earlier | self._conversations)
                advice = f"The keys are: {', '.join(keys)}." if keys else "Start one with sessions_spawn."
                raise ToolError(f'You have no sub-agent "{one_line(key, 60)}".{suggest(key, keys)} {advice}')
            self._conversations[key] = self._turn.conversation.for_child(key, earlier[key])
        if busy := self._conversations[key].running:
            await first(busy.done)
        run = self._start(call, key, message, call.scope)
        await first(run.done)
        assert run.result is not None
        return run.result

    def _start(self, call: "CallRun", key: str, text: str, within: Scope) -> "TurnRun":
        from .turn import Origin, TurnRun

        origin = Origin(self._turn, call.request.id, within, key)
        run = TurnRun(
            self._conversations[key],
            self._turn.setup.child_setup(call),
            Message("user", encodable(text)),
            origin=origin,
        )
        self.runs.append(run)
        run.start(run.conversation.claim(run))
        return run

    async def ended(self) -> None:
        for run in self.runs:
            await first(run.done)

    async def stopped(self) -> None:
        """End those that still run, and wait for them whatever happens."""
        for run in self.runs:
            if not run.done.is_set:
                run.scope.stop(self._turn.scope.reason or interruption("its parent failed"))
        while not all(run.done.is_set for run in self.runs):
            with stopping_if_cancelled(self._turn.scope):
                await self.ended()
