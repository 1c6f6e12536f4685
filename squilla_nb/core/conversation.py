"""What lasts from one turn to the next."""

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
        self.steering: deque[str] = deque()
        self.archive = Archive()
        self.compactor = Compactor()
        self.usage = Usage()  # rolled-back turns were paid for too
        self.abandoned: dict[Job, str] = {}
        self.running: TurnRun | None = None
        self._lock = threading.Lock()

    @property
    def messages(self) -> tuple[Message, ...]:
        return tuple(message for turn in self.turns for message in turn.messages)

    @property
    def sent(self) -> Sequence[Message]:
        """The messages as the model gets them."""
        return self.compactor.apply(self.messages)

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
