"""sessions_spawn, sessions_send and sessions_wait."""

from typing import Any

from ..engine.interfaces import ActiveCall, active_call
from ..features.subagents import Subagents
from ..types.errors import ToolError
from ..types.messages import Result, Turn
from ..types.tool import Policy, Tool


def _call() -> tuple[ActiveCall, Subagents]:
    if (call := active_call()) is None:
        raise ToolError("This tool works only when an agent calls it.")
    return call, call.turn.attached[Subagents]


def _answer(turn: Turn) -> str:
    if turn.status in ("ok", "cut_short"):
        return turn.text + (f"\n[{turn.reason}]" if turn.reason else "")
    return f"It did not finish: {turn.reason}"


async def sessions_spawn(task: str) -> str:
    """Start a sub-agent with your tools on a part of a large task. It sees only `task`. Then call sessions_wait."""
    call, subagents = _call()
    return subagents.spawn(call, task)


async def sessions_send(session_key: str, message: str) -> Result:
    """Say more to a sub-agent, and get its reply."""
    call, subagents = _call()
    turn = await subagents.send(call, session_key.strip(), message)
    return Result(_answer(turn), "ok" if turn.status in ("ok", "cut_short") else "error")


async def sessions_wait() -> str:
    """Wait for your sub-agents' answers."""
    call, subagents = _call()
    call.announce_wait("waits for sub-agents")
    turns = await subagents.answers()
    answers = (f'<answer of="{key}">\n{_answer(turn)}\n</answer>' for key, turn in turns.items())
    return "\n".join(answers) or "You have no sub-agents. Start one with sessions_spawn."


def session_tools() -> list[Tool]:
    def made(function: Any, **options: Any) -> Tool:
        # reveals_data is off, since a sub-agent's answer draws only on what the model was already allowed to see.
        policy = Policy(run_in="loop", replay="run", reveals_data=False, delegates=True, **options)
        return Tool(function, function.__name__, policy)

    return [
        made(sessions_spawn, concurrency="keyed", key=lambda _: (__name__,)),
        made(sessions_send, concurrency="keyed", key=lambda arguments: (__name__, arguments["session_key"].strip())),
        made(sessions_wait),
    ]
