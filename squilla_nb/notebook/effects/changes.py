"""All that one run of an agent magic changed: variables, files, cells and the world outside."""

import dataclasses
import math
import time
from collections.abc import Callable, Iterable, Sequence

from ...journal.effect import Effect
from ...text import few, plural
from ..document.cells import CellChange
from ..flow.facts import CodeFacts
from .files import TurnFiles
from .locations import IN_MEMORY, for_user
from .variables import VariableChanges
from .write_log import Write


def net_writes(writes: Sequence[Write]) -> dict[str, Write]:
    """Return one write for each file, from its state before the first of these to that after the last.

    Where somebody else changed the file in between, it starts from their version.
    """
    net: dict[str, Write] = {}
    for write in (write for write in writes if write.key):
        first = net.get(write.key)
        if first and first.after == write.before and first.before != first.after:
            write = dataclasses.replace(first, after=write.after, by_code=first.by_code and write.by_code)
        net[write.key] = write
    return {key: write for key, write in net.items() if write.before != write.after}


class TurnChanges:
    """`on_change` is called when there are any, so that older copies can be freed."""

    def __init__(self, variables: VariableChanges, files: TurnFiles, on_change: Callable[[], object]) -> None:
        self.variables, self.files, self._on_change = variables, files, on_change
        self.writes: list[Write] = []
        self.cells: list[CellChange] = []
        self.outside: list[str] = []
        self.effects: dict[str, Effect] = {}  # by call id
        self.facts: dict[str, CodeFacts] = {}  # the same
        self.is_complete = False  # the run came to its answer
        self.restored_cells: set[CellChange] = set()
        self.ended = math.inf

    def report_any(self) -> None:
        if self.outside or self.summary():
            self._on_change()

    def end(self, *, is_complete: bool) -> None:
        self.ended, self.is_complete = time.time(), is_complete
        if is_complete and (self.writes or self.outside):
            self.files.log.mark_finished(self.files.author.run)
        self.variables.free_unchanged()

    def writes_to_undo(self) -> list[Write]:
        """Return this run's standing writes, and those of the turn's earlier runs that it did not repeat on purpose."""
        author = self.files.author
        repeated = {write.key for write in self.writes if write.builds_on}
        return [
            write
            for write in self.files.log.standing()
            if write.author.run == author.run or (write.author.turn == author.turn and write.key not in repeated)
            if not write.key.startswith(IN_MEMORY) or write.author.kernel == author.kernel
        ]

    def summary(self, but: Iterable[str] = ()) -> str:
        """Return the changes in one line, such as "Changed cohort · created merged · wrote out.csv"."""
        groups, left_out = self.variables.by_verb(), set(but)
        groups["wrote"] = []
        for key, write in net_writes(self.writes.copy()).items():
            verb = "changed" if key.startswith(IN_MEMORY) else "deleted" if write.after is None else "wrote"
            groups[verb].append(for_user(key))
        groups = {verb: [name for name in names if name not in left_out] for verb, names in groups.items()}
        parts = [f"{verb} {few(names)}" for verb, names in groups.items() if names]
        for verb in ("added", "edited", "removed"):
            cells = {change.id for change in self.cells if change.verb == verb} - left_out
            parts += [f"{verb} {plural(len(cells), 'cell')}"] if cells else []
        line = " · ".join(parts)
        return line[:1].upper() + line[1:]

    def not_covered(self) -> str:
        """Return a sentence that names what an undo can't put back, or ""."""
        lost = (write for write in net_writes(self.writes).values() if write.before is not None and not write.copy)
        names = [*self.variables.not_covered(), *(f"{for_user(write.key)} ({write.lost})" for write in lost)]
        names += dict.fromkeys(self.outside)
        return f"Undo doesn't cover {few(names)}." if names else ""
