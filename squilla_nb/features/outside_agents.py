"""What can't be done with an outside agent, and is refused before the agent starts."""

from collections.abc import Collection, Sequence

from ..types.errors import UsageError
from ..types.model import Model
from ..types.tool import Tool


def refuse_privacy(model: Model) -> None:
    raise UsageError(
        f"{model.label} can read your notebook and files with tools of its own, so this privacy level can't be kept. "
        'Choose another model, or run "%squilla privacy samples".'
    )


def refuse_map(model: Model) -> None:
    raise UsageError(
        f"A map needs a model that takes many separate questions at once, and {model.label} holds one conversation. "
        "Choose another model for it, or have the agent write a loop."
    )


def without_subagents(model: Model, tools: Sequence[Tool], optional: Collection[Tool]) -> list[Tool]:
    """Return the tools but those for sub-agents. Raises UsageError if the user has asked for one of those."""
    for tool in tools:
        if tool.policy.delegates and tool not in optional:
            raise UsageError(
                f"{tool.name} is for our sub-agents, and each would be another run of {model.label}. "
                "Leave that tool out, or choose another model."
            )
    return [tool for tool in tools if not tool.policy.delegates]
