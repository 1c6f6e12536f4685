"""Asks the user before a map that has no budget of its own costs more than the default one."""

from collections.abc import Callable

from ..engine.turn_context import TurnContext
from ..features.spending import MOST_UNPRICED
from ..runtime.scopes import Latch, first
from ..types.cost import dollars
from ..types.question import Choice, Question
from .pauses import Pauses

_FIRST_AT_ONCE = 8  # items that may start before any has shown what they cost
_CHOICES = (Choice("y", "Go on"), Choice("n", "Stop here"))


async def agrees(context: TurnContext, question: str) -> bool:
    """Ask whether the map should go on."""
    await context.tree.asking.acquire(context.scope)
    try:
        answer = await context.ask(Question(question, _CHOICES, f"{question} [y/n] "), context.scope)
    finally:
        context.tree.asking.release()
    return answer.is_yes


class SpendingGuard:
    """Holds back a map's items while the user is asked. After a yes, it asks again only if the cost doubles.

    Args:
        limit: The dollars that need no question.
        count: How many requests of this run someone may bill.
        project: Returns what this run will cost, or None if no price is known.
    """

    def __init__(
        self, context: TurnContext, pauses: Pauses, limit: float, count: int, project: Callable[[], float | None]
    ) -> None:
        self._context = context
        self._pauses = pauses
        self._limit = limit
        self._count = count
        self._project = project
        self._started = 0
        self._answers = 0
        self._next_check = 1
        self._first_ended = Latch()
        self._open_question: Latch | None = None
        self._asked_without_price = False
        self.is_declined = False

    def note_end(self, *, is_answered: bool) -> None:
        self._answers += is_answered
        self._first_ended.set()

    async def allows_another(self) -> bool:
        """Return whether another item may start, after asking if that is due."""
        scope = self._context.scope
        self._started += 1
        if self._started > _FIRST_AT_ONCE:
            await first(self._first_ended, scope)
        while self._open_question and not scope.is_set:
            await first(self._open_question, scope)
        if not (self.is_declined or scope.is_set) and (question := self._question()):
            self._open_question = closed = Latch()
            try:
                with self._pauses.paused():
                    self.is_declined = not await agrees(self._context, question)
            finally:
                self._open_question = None
                closed.set()
        return not self.is_declined

    def _question(self) -> str | None:
        """Return the question that is due, and take the limit that a yes would set."""
        spent = self._context.usage.cost or 0
        if self._answers < self._next_check and spent <= self._limit:
            return None
        self._next_check = self._answers + 1 + self._answers // 8  # a projection reads every item, so they grow rarer
        projected = self._project()
        if projected is None:
            if self._asked_without_price or self._count <= MOST_UNPRICED:
                return None
            self._asked_without_price = True
            return f"This map makes {self._count:,} requests, and their price is not known. Go on?"
        projected = max(projected, spent)
        if projected <= self._limit:
            return None
        self._limit = 2 * projected
        return f"This map will cost about {dollars(projected)}, of which {dollars(spent)} is spent. Go on?"
