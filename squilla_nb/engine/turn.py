"""One turn: it joins its conversation, connects to the model, runs the loop, and concludes."""

import functools

from ..types.messages import Turn
from .loop import converse
from .run import Run, status_of
from .setup import Setup
from .turn_messages import TurnMessages


class TurnRun(Run):
    """A turn in progress."""

    def __init__(self, turn: TurnMessages, setup: Setup) -> None:
        super().__init__(turn.context, turn.prompt)
        self._turn, self._setup = turn, setup
        self.takes_steering = setup.takes_steering
        self.needs_kernel_thread = any(tool.policy.run_in == "kernel" for tool in setup.tools())
        self.context.watchers += [functools.partial(watcher, turn) for watcher in setup.watchers]

    @property
    def setup(self) -> Setup:
        return self._setup

    async def _work(self) -> None:
        turn, history = self._turn, self.context.history
        turn.seen = list(history.turns)
        self.context.tree.call_ids |= history.call_ids()
        steered: list[str] = []
        try:
            while history.steering and self.takes_steering:
                steered.append(history.steering.popleft())
                turn.steer(steered[-1])
            await converse(turn, self._setup)
        finally:
            if not turn.rounds:  # the turn is rolled back, so keep its steering messages for the next
                history.steering.extendleft(reversed(steered))
            for clean_up in self._setup.cleanups:
                await clean_up()

    def snapshot(self, error: BaseException | None) -> Turn:
        turn = self._turn
        result = Turn(
            *(self.context.id, turn.prompt, turn.text, *status_of(error, turn.cut_short)),
            usage=self.context.usage,
            model=turn.label,
            calls=tuple(turn.calls),
            messages=tuple(turn.messages) if turn.rounds else (),  # with no complete reply, it is rolled back
            value=None if error else turn.value,
            after=turn.after,
        )
        for amend in self._setup.amendments:
            result = amend(result)
        return result
