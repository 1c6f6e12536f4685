"""The steps after each round, which may add messages or end the turn."""

import json
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .config import AgentConfig, Thresholds
from .messages import Call
from .model import Reply

if TYPE_CHECKING:
    from .turn import TurnRun


@dataclass(frozen=True)
class Round:
    reply: Reply
    calls: Sequence[Call]


Step = Callable[["TurnRun", Round], None]


def steering(turn: "TurnRun", _: Round) -> None:
    """Deliver what the user has said since the last request."""
    while turn.setup.takes_steering and turn.conversation.steering:
        turn.steer(turn.conversation.steering.popleft())


def truncation(turn: "TurnRun", round: Round) -> None:
    if round.reply.truncated and not round.calls:
        turn.cut_short = f"The server cut the answer off ({round.reply.stop_reason}). Ask the model to go on."


def iteration_limit(turn: "TurnRun", round: Round) -> None:
    """At the limit, ask for a summary with no tool allowed."""
    limit = turn.setup.config.max_iterations
    if not round.calls or turn.rounds < limit:
        return
    if not turn.may_call:
        turn.ended = True
        return
    turn.may_call = False
    turn.cut_short = f"The turn reached max_iterations ({limit}). Ask the model to go on, or raise the limit."
    turn.say("[You have used all of this turn's steps. Call no tool. Sum up what you did and found, and what is left.]")


class Guardrail:
    """Counts the rounds in a row in which the same symptom shows, so one wide batch counts once."""

    def __init__(
        self,
        thresholds: tuple[int, int],
        symptoms: Callable[["TurnRun", Sequence[Call]], Iterable[tuple[str, Hashable]]],
        finding: str,
        advice: str,
    ) -> None:
        self._warn_at, self._end_at = thresholds
        self._symptoms, self._finding, self._advice = symptoms, finding, advice
        self._streaks: dict[tuple[str, Hashable], int] = {}

    def __call__(self, turn: "TurnRun", round: Round) -> None:
        self._streaks = {found: self._streaks.get(found, 0) + 1 for found in self._symptoms(turn, round.calls)}
        for name, count in dict.fromkeys((name, count) for (name, _), count in self._streaks.items()):
            finding = self._finding.format(name=name, count=count)
            if count >= self._end_at:
                turn.cut_short, turn.ended = f"A guardrail ended the turn: {finding}.", True
            elif count == self._warn_at:
                turn.say(f"[Warning: {finding}. {self._advice} The turn ends at {self._end_at}.]")
                turn.notice(f"The model was warned: {finding}.")


_sorted_json = json.JSONEncoder(sort_keys=True, default=repr).encode


def _identity(call: Call) -> Hashable:
    return _sorted_json(call.arguments), call.result


def _failed(call: Call) -> bool:
    return call.status not in ("ok", "cancelled")


def _identical_failures(_: "TurnRun", calls: Sequence[Call]) -> list[tuple[str, Hashable]]:
    return [(call.name, _identity(call)) for call in calls if _failed(call)]


def _failing_tools(_: "TurnRun", calls: Sequence[Call]) -> list[tuple[str, Hashable]]:
    working = {call.name for call in calls if call.status == "ok"}
    return [(call.name, None) for call in calls if _failed(call) and call.name not in working]


def _repeated_reads(turn: "TurnRun", calls: Sequence[Call]) -> list[tuple[str, Hashable]]:
    reads = {tool.name for tool in turn.tools if tool.policy.only_reads}
    return [(call.name, _identity(call)) for call in calls if call.status == "ok" and call.name in reads]


def standard(config: AgentConfig, answer: Step | None = None) -> list[Step]:
    """The steps of one turn. Guardrails keep counts, so each turn needs its own."""
    return [*_guardrails(config), truncation, iteration_limit, *filter(None, [answer]), steering]


def _guardrails(config: AgentConfig) -> list[Step]:
    kinds: list[tuple[Thresholds, Callable[..., list[tuple[str, Hashable]]], str, str]] = [
        (
            config.tool_failure_guardrail,
            _failing_tools,
            "{name} has failed in {count} rounds in a row",
            "Find the cause, or use another way.",
        ),
        (
            config.identical_failure_guardrail,
            _identical_failures,
            "the same call of {name} has failed identically in {count} rounds in a row",
            "Do not repeat it: change the arguments or the approach.",
        ),
        (
            config.repeated_read_guardrail,
            _repeated_reads,
            "the same call of {name} has returned the same result in {count} rounds in a row",
            "Use the result that you have.",
        ),
    ]
    return [Guardrail(limits, symptoms, finding, advice) for limits, symptoms, finding, advice in kinds if limits]
