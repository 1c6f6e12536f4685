"""Tries a model with one small turn and a tool, and says what works and what to change."""

import dataclasses
import random
import time

from ...assembly import Spec, new_turn
from ...engine.waiting import Waiter
from ...features.approvers import deny_all
from ...features.conversation import Conversation
from ...types import events
from ...types.cost import dollars
from ...types.errors import DeadlineExceeded, ModelError, Stalled
from ...types.messages import Message, Turn
from ...types.tool import tool
from ..session import Session

_PROMPT = 'Call get_reading for the station "north". Then tell me the reading.'
_SILENCE = 180  # seconds


def check(session: Session) -> list[str]:
    """Return the findings, a line each. Nothing of the notebook is sent, and the conversation stays as it is."""
    settings, reading, notices = session.settings, str(random.Random().randrange(100, 1_000)), []
    if settings.replay == "strict":
        return ["Not checked, as strict replay makes no request."]

    def get_reading(station: str) -> str:
        """Return a weather station's latest reading."""
        return reading

    def on_event(event: events.Event) -> None:
        if isinstance(event, events.Notice) and event.progress is None:
            notices.append(event.text)

    config = dataclasses.replace(settings.agent_config(), max_iterations=2, max_retries=0, inactivity_timeout=_SILENCE)
    approver = deny_all("This is only a check.")  # an outside agent may ask about tools of its own
    spec = Spec(session.models.get(), "", [tool(get_reading)], config, approver, session.masker, settings.effort)
    spec.learn_secrets()
    run, began = new_turn(spec, Conversation(), Message("user", _PROMPT)), time.monotonic()
    run.context.tree.hooks.append(on_event)
    try:
        turn = Waiter(run).block()
    except (ModelError, Stalled, DeadlineExceeded) as error:
        stage = "It made a call, but sending the result" if error.turn and error.turn.calls else "The first request"
        return [f"{stage} failed. {error}", *notices]
    finally:
        session.dialogue.conversation.usage += run.context.usage
    answered = f"It answers: {turn.model}, in {time.monotonic() - began:.1f} s."
    window = [] if spec.model.is_outside_agent else [_on_window(run.context.window)]
    return [answered, _on_tools(turn, reading), *window, _on_cost(turn), *notices]


def _on_tools(turn: Turn, reading: str) -> str:
    if not any(call.status == "ok" for call in turn.calls):
        return "It made no valid call, so it can only talk. Choose a model for tools, or turn them on in its server."
    if reading not in turn.text:
        return "It called the tool, but did not use the result. Choose a stronger model, or check its chat template."
    return "Tools work: it made a call and used the result."


def _on_window(window: int | None) -> str:
    return (
        f"Its window is {window:,} tokens."
        if window
        else 'Its window is unknown. Set "%config Squilla.context_window".'
    )


def _on_cost(turn: Turn) -> str:
    if not turn.usage.input_tokens:
        return "It reports no usage, so costs and budgets won't work."
    if turn.usage.cost is None:
        return f'No price is known. For costs and budgets, add "{turn.model}" to "%config Squilla.prices".'
    return f"This check cost {dollars(turn.usage.cost)}."
