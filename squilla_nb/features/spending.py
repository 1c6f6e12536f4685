"""Holds a turn and its sub-agents to one budget. At the limit it asks whether to go on, or ends them."""

from ..engine.interfaces import ActiveRequest, EndOfTurn, Send
from ..engine.turn_context import TurnContext
from ..engine.turn_messages import TurnMessages
from ..runtime.scopes import Latch, first
from ..types import events
from ..types.cost import dollars
from ..types.model import Reply, Request
from ..types.question import Choice, Question

MOST_UNPRICED = 100  # requests, in place of the budget where no price is known
_HOW_TO_GO_ON = "Ask the model to go on, or raise the budget."


class Spending:
    """What a tree of turns has spent. Its root's `attached` holds it."""

    def __init__(self, budget: float) -> None:
        self._budget = budget
        self._allowances = 1  # the user adds one each time that they choose to go on
        self._cost = 0.0
        self._dearest = 0.0
        self._unpriced = 0  # requests
        self._in_flight = 0
        self._request_ended = Latch()
        self._final_reason: str | None = None

    def count(self, _: TurnMessages, event: events.Event) -> None:
        """Add a finished request. One that failed counts only if it was paid for."""
        if not isinstance(event, events.ModelResponseFinished):
            return
        if event.usage and event.usage.cost is not None:
            self._cost += event.usage.cost
            self._dearest = max(self._dearest, event.usage.cost)
        elif event.usage or event.success:
            self._unpriced += 1

    async def around_request(self, run: ActiveRequest, send: Send, request: Request) -> Reply:
        """Send a request once the budget has room for it. Raises EndOfTurn if it gets none."""
        while self._is_spent(self._in_flight):
            with run.turn.activity.held():
                if self._in_flight:
                    await first(self._request_ended, run.turn.scope)
                    run.turn.scope.check()
                else:
                    await self._ask_for_more(run.turn)
        self._in_flight += 1
        try:
            return await send(request)
        finally:
            self._in_flight -= 1
            self._request_ended.set()
            self._request_ended = Latch()

    def _is_spent(self, pending: int) -> bool:
        """Whether the limit is reached once so many more requests have ended, each as dear as the dearest so far."""
        if self._unpriced and self._unpriced + pending >= MOST_UNPRICED * self._allowances:
            return True
        return self._cost + pending * self._dearest >= self._budget * self._allowances

    async def _ask_for_more(self, turn: TurnContext) -> None:
        await turn.tree.asking.acquire(turn.scope)
        try:
            if self._final_reason is None and self._is_spent(0):  # else another turn has asked meanwhile
                spent, more = self._described()
                if self._budget and turn.can_ask and (await turn.ask(_question(spent, more), turn.scope)).is_yes:
                    self._allowances += 1
                else:
                    self._final_reason = f"{spent} {_HOW_TO_GO_ON}"
        finally:
            turn.tree.asking.release()
        if self._final_reason:
            raise EndOfTurn(self._final_reason)

    def _described(self) -> tuple[str, str]:
        """Return a sentence on the limit that was reached, and what going on would allow."""
        limit = self._budget * self._allowances
        if self._cost >= limit:
            return f"The turn has spent {dollars(self._cost)} of its budget of {dollars(limit)}.", dollars(self._budget)
        spent = f"The turn has made {self._unpriced:,} requests, which is its budget where no price is known."
        return spent, f"{MOST_UNPRICED} requests"


def _question(spent: str, more: str) -> Question:
    title = f"{spent} Go on?"
    choices = Choice("y", "Go on", f"Allow {more} more"), Choice("n", "End here", "Keep what it has done")
    return Question(title, choices, f"{title} y = allow {more} more, n = end here: ")
