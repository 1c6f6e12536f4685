"""What a call was seen to do, as plain data. Undo, replay, staleness and a turn's summary all read it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FileChange:
    """A file or database that a call wrote or deleted. A state stands for its content, and None for no file."""

    path: str  # from the working directory, if it lies there
    before: str | None
    after: str | None
    builds_on: bool = False  # the new content was made from the old, as by appending


@dataclass(frozen=True)
class Effect:
    read: tuple[str, ...] = ()  # these four are variables
    made: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    deleted: tuple[str, ...] = ()
    unseen: tuple[str, ...] = ()  # those that it may have changed in a way that we can't see
    files_read: tuple[str, ...] = ()
    files: tuple[FileChange, ...] = ()
    outside: tuple[str, ...] = ()  # the writes that can't be taken back, such as "a POST to example.org"

    @property
    def variables(self) -> frozenset[str]:
        """The variables that it made, changed or deleted."""
        return frozenset((*self.made, *self.changed, *self.deleted))
