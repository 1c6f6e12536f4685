"""What a confined copy may do, and the ways in which its work can end without a result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

MOST_SECONDS = 600
MOST_BYTES = 32_000_000  # of all that it prints and displays
MOST_WRITES = 200_000
LARGEST_FILE = 1_000_000_000  # in its own temporary folder


def _any_path(path: str) -> bool:
    return True


def _no_path(path: str) -> bool:
    return False


@dataclass(frozen=True)
class Confinement:
    """The terms for one copy. Besides what they grant, it may read Python's own files, and use a temporary folder."""

    readable: Sequence[str] = ()  # files, and folders with all in them; a symbolic link grants nothing
    listable: Sequence[str] = ()  # folders in which it may see every name
    is_secret_file: Callable[[str], bool] = _no_path  # it loses even a handle on one that is open already
    is_users_file: Callable[[str], bool] = _any_path  # being refused one ends the work; a library can do without others
    seconds: float = MOST_SECONDS
    memory: int | None = None  # bytes that it may add; by default, half of what is free


class Obstacle(Exception):
    """The work can't be done on a copy, but might be without one. The text says why, and reads on from "it"."""


class Refusal(Obstacle):
    """The work tried something that a copy may not do. `kind` is "read", "write", "program", "network" or "other"."""

    def __init__(self, kind: str, text: str, path: str = "") -> None:
        super().__init__(text)
        self.kind = kind
        self.path = path  # of the file, where that is known


class Deadlock(Obstacle):
    """The work waits for a thread that was not copied, or for a lock that such a thread held."""
