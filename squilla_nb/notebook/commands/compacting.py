"""%squilla compact: has the model sum up the turns above, now or ahead of the next new question."""

import dataclasses

from ...assembly import Spec, new_turn
from ...engine.waiting import Waiter, refuse_nested_turn
from ...features.compaction import Summaries
from ...text import plural
from ...types import transcript
from ...types.errors import UsageError
from ...types.messages import Message
from ..session import Session
from ..view import NOTE

# nbval compares these lines, so they are the same whether or not the model is asked.
_COMPACTED = "From here on, the model gets a summary of the turns above."
_WHOLE = "From here on, the model gets the turns above whole."


def compact(session: Session, rest: str) -> str:
    if rest not in ("", "off"):
        raise UsageError('Write "%squilla compact", or "%squilla compact off" to send the turns whole again.')
    if rest:
        return f"{_WHOLE}\n{NOTE}{_drop(session)}"
    return f"{_COMPACTED}\n{NOTE}{_sum_up(session)}"


def _drop(session: Session) -> str:
    had_one = session.dialogue.summaries.drop(session.catch_up())
    session.dialogue.conversation.summaries = Summaries()
    return "A conversation that fills the window is still summed up." if had_one else "None had been asked for."


def _sum_up(session: Session) -> str:
    """Get the summary, or leave a request for it, and return a note on that."""
    state, book = session.catch_up(), session.dialogue.summaries
    if not state.above:
        return "There are none yet, so nothing was summed up."
    turns = plural(len(state.above), "turn")
    if not book.has_all_of(state):
        book.request(state)
        # Run All must need no model, and where nothing was asked in this kernel, this may be a Run All.
        if session.settings.replay == "strict" or all(item.turn and item.turn.replayed for item in state.above):
            return f"The {turns} came from records, so the model is asked for the summary with your next new question."
        try:
            _ask_now(session)
        finally:
            book.withdraw_request()
        session.catch_up()
    before = sum(map(transcript.message_tokens, session.dialogue.conversation.messages()))
    after = sum(map(transcript.message_tokens, session.dialogue.conversation.sent()))
    return f'{turns} of about {before:,} tokens, now {after:,}. "%squilla context" shows the summary.'


def _ask_now(session: Session) -> None:
    """Run a turn on a copy of the conversation that ends as soon as the summary is written."""
    refuse_nested_turn()
    if (model := session.models.get()).is_outside_agent:
        raise UsageError(f'{model.label} looks after its own conversation. To start a new one, run "%squilla reset".')
    session.catch_up()
    copy, settings = session.dialogue.conversation.fork(""), session.settings
    assert copy.summaries.requested is not None
    copy.summaries.requested = dataclasses.replace(copy.summaries.requested, is_the_reply=True)
    spec = Spec(model, "", [], settings.agent_config(), None, session.masker, settings.effort)
    spec.learn_secrets()
    run = new_turn(spec, copy, Message("user", "Sum up the conversation."))
    try:
        Waiter(run).block()
    finally:
        session.dialogue.conversation.usage += run.context.usage
