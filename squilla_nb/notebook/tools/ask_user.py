"""ask_user: the model's question to the person at the notebook."""

from collections.abc import Sequence

from ...engine.interfaces import active_call
from ...types.errors import ToolError
from ...types.tool import Policy, Tool

MAX_QUESTION, MAX_OPTION = 2_000, 200  # characters
MAX_OPTIONS = 10
_ANSWERED = "The user answered: "
_SKIPPED = "The user skipped the question. Go on with the likeliest reading, say which you took, and don't ask again."


async def ask_user(question: str, options: Sequence[str] = ()) -> str:
    """Ask the user, only about a choice that matters and can't be looked up."""
    if (call := active_call()) is None:
        raise ToolError("This tool works only when an agent calls it.")
    choices = list(dict.fromkeys(filter(None, (" ".join(option.split()) for option in options))))
    if not question.strip():
        raise ToolError("question is empty. Say what you need to know.")
    if len(question) > MAX_QUESTION or len(choices) > MAX_OPTIONS or any(len(c) > MAX_OPTION for c in choices):
        raise ToolError(
            f"Ask in at most {MAX_QUESTION:,} characters, with at most {MAX_OPTIONS} options of {MAX_OPTION} each."
        )
    turn = call.turn
    call.announce_wait("waits for your answer")
    answer = await turn.choose(turn.mask(question.strip()), list(map(turn.mask, choices)), call.scope)
    return f"{_ANSWERED}{answer.strip()}" if answer.strip() else _SKIPPED


def answer_in(result: str) -> str:
    """Return what the user said, from the result that the model got, or "" if they skipped the question."""
    return "" if result == _SKIPPED else result.removeprefix(_ANSWERED)


def question_tool() -> Tool:
    # Keyed, so that questions keep their order and a long wait holds no lock that a background turn needs.
    policy = Policy("keyed", key=lambda _: (__name__,), run_in="loop", only_reads=True, reveals_data=False)
    return Tool(ask_user, "ask_user", policy)
