"""Warns a model that keeps failing or repeating a call, and ends its turn if it goes on."""

import json
from collections.abc import Callable, Hashable, Iterable

from ..engine.interfaces import Round, Step
from ..engine.turn_messages import TurnMessages
from ..types.config import AgentConfig, Thresholds
from ..types.messages import Call


class Guardrail:
    """Warns, then ends the turn, when a symptom shows in too many rounds in a row. A round counts once."""

    def __init__(
        self,
        thresholds: tuple[int, int],
        symptoms: Callable[[Round], Iterable[tuple[str, Hashable]]],
        finding: str,
        advice: str,
    ) -> None:
        self._warn_at, self._end_at = thresholds
        self._symptoms, self._finding, self._advice = symptoms, finding, advice
        self._streaks: dict[tuple[str, Hashable], int] = {}

    def __call__(self, turn: TurnMessages, round: Round) -> None:
        self._streaks = {found: self._streaks.get(found, 0) + 1 for found in self._symptoms(round)}
        for name, count in dict.fromkeys((name, count) for (name, _), count in self._streaks.items()):
            finding = self._finding.format(name=name, count=count)
            if count >= self._end_at:
                turn.cut_short, turn.ended = f"A guardrail ended the turn: {finding}.", True
            elif count == self._warn_at:
                turn.say(f"[Warning: {finding}. {self._advice} The turn ends at {self._end_at}.]")
                turn.context.notice(f"The model was warned: {finding}.")


_sorted_json = json.JSONEncoder(sort_keys=True, default=repr).encode


def _identity(call: Call) -> Hashable:
    return _sorted_json(call.arguments), call.result


def _failed(call: Call) -> bool:
    return call.status not in ("ok", "cancelled")


def _identical_failures(round: Round) -> list[tuple[str, Hashable]]:
    return [(call.name, _identity(call)) for call in round.calls if _failed(call)]


def _failing_tools(round: Round) -> list[tuple[str, Hashable]]:
    working = {call.name for call in round.calls if call.status == "ok"}
    return [(call.name, None) for call in round.calls if _failed(call) and call.name not in working]


def _repeated_reads(round: Round) -> list[tuple[str, Hashable]]:
    reads = {tool.name for tool in round.tools if tool.policy.only_reads}
    runs_code = {tool.name for tool in round.tools if tool.policy.code}
    looks = (
        call for call in round.calls if call.name in reads or (call.name in runs_code and call.arguments.get("scratch"))
    )
    return [(call.name, _identity(call)) for call in looks if call.status == "ok"]


def for_one_turn(config: AgentConfig) -> list[Step]:
    """Return the configured guardrails. Each turn needs new ones, because they keep counts."""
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
