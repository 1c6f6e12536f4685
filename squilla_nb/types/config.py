"""The limits of a turn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .errors import UsageError

Thresholds = tuple[int, int] | None
EFFORTS = ("low", "medium", "high", "max")


def check_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise UsageError(f"{name} must be a whole number of {least} or more, not {value!r}.")


def check_seconds(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
        raise UsageError(f"{name} must be a number of seconds above 0, not {value!r}.")


def checked_effort(effort: object) -> str | None:
    if effort is not None and effort not in EFFORTS:
        raise UsageError(f"The effort must be low, medium, high or max, not {effort!r:.40}.")
    return None if effort is None else str(effort)


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and value >= 0


def _is_price(price: object) -> bool:
    numbers = price if isinstance(price, list | tuple) else ()
    return len(numbers) in (2, 3, 4) and all(map(_is_amount, numbers))


@dataclass(frozen=True, kw_only=True)
class AgentConfig:
    """The limits of a turn. Each guardrail is (warn at, end at) in rounds in a row, or None for off."""

    max_iterations: int = 50
    max_safe_tool_concurrency: int = 6
    heartbeat_interval: float = 1.0
    inactivity_timeout: float | None = 1800
    max_retries: int = 3
    mask_secrets: bool = True
    context_window: int | None = None
    prices: Mapping[str, Sequence[float]] = field(default_factory=dict, hash=False)
    identical_failure_guardrail: Thresholds = (2, 5)
    tool_failure_guardrail: Thresholds = (3, 8)
    repeated_read_guardrail: Thresholds = (2, 5)
    max_subagents: int = 20
    max_subagent_depth: int = 2
    budget: float | None = None  # dollars for a turn and its sub-agents

    def __post_init__(self) -> None:
        check_count("max_iterations", self.max_iterations)
        check_count("max_safe_tool_concurrency", self.max_safe_tool_concurrency)
        check_count("max_retries", self.max_retries, least=0)
        check_count("max_subagents", self.max_subagents, least=0)
        check_count("max_subagent_depth", self.max_subagent_depth, least=0)
        check_seconds("heartbeat_interval", self.heartbeat_interval)
        if self.inactivity_timeout is not None:
            check_seconds("inactivity_timeout", self.inactivity_timeout)
        if self.budget is not None and not _is_amount(self.budget):
            raise UsageError(f"budget must be a number of dollars, such as 2.5, or None; not {self.budget!r}.")
        if self.context_window is not None:
            check_count("context_window", self.context_window)
        if not isinstance(self.prices, Mapping) or not all(map(_is_price, self.prices.values())):
            raise UsageError('prices must give dollars per million tokens, as in {"my-model": (input, output)}.')
        for name in ("identical_failure_guardrail", "tool_failure_guardrail", "repeated_read_guardrail"):
            match getattr(self, name):
                case None:
                    pass
                case (int(warn), int(end)) if 1 <= warn <= end:
                    pass
                case other:
                    raise UsageError(f"{name} must be (warn at, end at), such as (2, 5), or None; not {other!r}.")
