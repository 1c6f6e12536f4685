"""What lasts from one turn to the next."""

import itertools
import threading
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .compaction import Compactor
from .errors import UsageError
from .large_output import Archive
from .messages import Message, Turn, Usage
from .places.job import Job

if TYPE_CHECKING:
    from .turn import TurnRun


class Conversation:
    """A list of immutable turns, and the one that is running."""

    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self.latest: Turn | None = None
        self.left_out: set[str] = set()
        self.steering: deque[str] = deque()
        self.archive = Archive()
        self.compactor = Compactor()
        self.usage = Usage()  # rolled-back turns were paid for too
        self.abandoned: dict[Job, str] = {}
        self.running: TurnRun | None = None
        self._lock = threading.Lock()

    def live(self, before: str | None = None) -> list[Turn]:
        """The turns that requests hold: all, or those ahead of one that is to be replaced."""
        turns = itertools.takewhile(lambda turn: turn.id != before, self.turns)
        return [turn for turn in turns if turn.id not in self.left_out]

    def messages(self, before: str | None = None) -> tuple[Message, ...]:
        return tuple(message for turn in self.live(before) for message in turn.messages)

    def sent(self, before: str | None = None) -> Sequence[Message]:
        """The messages as the model gets them."""
        return self.compactor.apply(self.messages(before))

    def add(self, turn: Turn, replaces: str | None) -> None:
        """Later turns that saw a replaced one are left out, until they are replaced in their turn."""
        place = next((index for index, old in enumerate(self.turns) if old.id == replaces), len(self.turns))
        self.turns[place : place + 1] = [turn]
        self.latest = turn
        self.left_out -= {replaces}
        if replaces != turn.id:
            self.left_out |= {later.id for later in self.turns[place + 1 :] if replaces in later.after}

    def claim(self, run: "TurnRun") -> "TurnRun | None":
        """Make this the running turn. Returns a stopped one that is still ending, which must be waited for."""
        with self._lock:
            earlier = self.running
            if earlier is not None and not earlier.scope.is_set:
                raise UsageError("This agent is already running a turn. Wait for it, or make a second Agent.")
            self.running = run
            return earlier

    def release(self, run: "TurnRun", still_ending: "TurnRun | None") -> None:
        with self._lock:
            if self.running is run:
                self.running = still_ending

    def interrupt(self, reason: str | None = None) -> None:
        if run := self.running:
            run.interrupt(reason)

    def abandoned_note(self) -> Message | None:
        if not (names := ", ".join(self.still_running())):
            return None
        return Message("user", f"[Abandoned and may still be running: {names}. Leave alone what they work on.]")

    def still_running(self) -> list[str]:
        """The abandoned calls that have not ended yet."""
        for job in [job for job in self.abandoned if job.done.is_set]:
            self.abandoned.pop(job, None)
        return list(self.abandoned.values())
