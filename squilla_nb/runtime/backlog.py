"""Work of ours that goes on beside a turn, one piece at a time, until something needs it done."""

import threading
from collections.abc import Callable

from .executors.job import Job
from .executors.thread import Worker
from .scopes import Scope


class Backlog:
    def __init__(self) -> None:
        self._pieces: list[tuple[threading.Thread, Job]] = []

    def __bool__(self) -> bool:
        return bool(self._pieces)

    def add(self, work: Callable[[], object]) -> None:
        """Start the work on a thread, where it runs after all that was added before it."""
        earlier = [thread for thread, _ in self._pieces[-1:]]

        def in_order() -> None:
            for thread in earlier:
                thread.join()
            work()

        worker = Worker(job := Job(in_order, Scope()))
        worker.start()
        self._pieces.append((worker, job))

    def wait(self) -> None:
        """Block until all has been done. Raises what a piece of work raised."""
        for thread, job in list(self._pieces):
            thread.join()
            job.result()
