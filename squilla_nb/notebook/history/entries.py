"""Keeps each turn with its cell, so that a conversation is the agent cells of the document as they now stand."""

import contextlib
import dataclasses
import time
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path

from ...engine.history import with_other_ids
from ...journal.compat import read_record
from ...journal.matching import RecordStore, with_later_additions
from ...journal.notebook_identity import is_distinctive
from ...journal.record import Record
from ...journal.restoring import restored
from ...journal.store import Entry
from ...types.messages import Turn
from ..document.cells import Cell, CellRun, Document, normalised
from .map_entries import MapEntry, recorded_map


@dataclass(eq=False)
class TurnEntry:
    """One agent magic, and what came of it."""

    prompt: str
    in_background: bool = False
    time: float = field(default_factory=time.time)
    turn: Turn | None = None  # None for a map, and for a turn that is still running or was rolled back
    record: Record | None = None
    played: Record | None = None  # the record that it set out to replay, even if that failed or was stopped
    is_restored: bool = False  # from its record: it has not run in this kernel
    bound: str = ""  # what --out did, as a line of code
    said: str = ""  # what an export says of a map
    map: MapEntry | None = None
    undone: bool = False
    needs_renewal: bool = False  # its renewal did not finish, or its recorded code now fails
    privacy: str = "none"  # the strictest level at which its messages may be sent as they are
    variables: Collection[str] = ()  # those that it made or changed in this kernel
    left_to_cells: Set[str] = frozenset()  # the ids of the calls that its cells took over

    @property
    def is_stale(self) -> bool:
        return (self.needs_renewal or bool(self.turn and self.turn.stale)) and not self.undone

    @property
    def is_sent(self) -> bool:
        return self.turn is not None and not self.undone


@dataclass(frozen=True)
class Reset:
    time: float = field(default_factory=time.time)


@dataclass(frozen=True)
class PlacedTurn:
    """An agent magic and its cell's index. `is_current` is false if a reset parts it from the running cell."""

    index: int
    entry: TurnEntry
    is_current: bool


class StoredRecords:
    """The stored records of turns, by their ids and by their cells."""

    def __init__(self, store: RecordStore, notebook: Path | None) -> None:
        self.by_id: dict[str, list[Entry]] = {}
        self._by_code: dict[str, list[Entry]] = {}
        newest: dict[str, Entry] = {}
        for entry in store.entries():
            if not (entry.newer or entry.retired):
                self.by_id.setdefault(entry.id, []).append(entry)
                self._by_code.setdefault(entry.code or "", []).append(entry)
                is_anothers = notebook and entry.home and entry.home.name != notebook.name
                if entry.cell and is_anothers and not is_distinctive(entry.cell):
                    continue
                if entry.cell and entry.time >= newest.get(entry.cell, entry).time:
                    newest[entry.cell] = entry
        self._by_cell: dict[str, list[Entry]] = {}
        for place in sorted(newest, key=lambda place: (len(place), place)):
            self._by_cell.setdefault(place.partition("#")[0], []).append(newest[place])

    def of_cell(self, cell: Cell) -> list[Entry]:
        """Return the newest record of each of the cell's turns."""
        digest = cell.turn_source and cell.turn_source.code_digest
        own = self._by_cell.get(cell.place or "", [])
        if digest and not own:
            return sorted(self._by_code.get(digest, ()), key=lambda entry: entry.time)[-1:]
        return own

    def parsed(self, id: str) -> Record | None:
        copies = [entry for entry in self.by_id.get(id, ()) if not entry.is_map]
        for entry in copies:
            with contextlib.suppress(ValueError):
                return with_later_additions(read_record(entry.data), copies)
        return None


class TurnBook:
    """The turns and resets of each cell's latest run, and the recorded turns of cells that have not run."""

    def __init__(self, mask: Callable[[str], str], digest_mask: Callable[[str], str]) -> None:
        self._mask, self._digest_mask = mask, digest_mask
        self._of_run: weakref.WeakKeyDictionary[CellRun, list[TurnEntry | Reset]] = weakref.WeakKeyDictionary()
        self._resets: dict[str, Reset] = {}  # by cell; a reset lasts when its cell is deleted or typed over
        self._restored: dict[tuple[str, bool], TurnEntry] = {}

    def begin(self, run: CellRun, entry: TurnEntry) -> None:
        self._of_run.setdefault(run, []).append(entry)

    def forget(self, run: CellRun, entry: TurnEntry) -> None:
        self._of_run[run].remove(entry)

    def count(self, run: CellRun) -> int:
        """Return how many agent magics this run of a cell has begun."""
        return sum(isinstance(item, TurnEntry) for item in self._of_run.get(run, ()))

    def reset(self, run: CellRun) -> None:
        self._resets[run.key] = reset = Reset()
        self._of_run.setdefault(run, []).append(reset)

    def finished(self) -> list[tuple[TurnEntry, Turn]]:
        """Return each turn that is kept, whether it ran in this kernel or was restored."""
        known = [*self._restored.values(), *(item for items in list(self._of_run.values()) for item in items)]
        return [(item, item.turn) for item in known if isinstance(item, TurnEntry) and item.turn]

    def set_turn(self, entry: TurnEntry, turn: Turn) -> None:
        """Keep a finished turn. Its calls get other ids if another turn has theirs, as they may meet in a request."""
        others = (other for _, other in self.finished() if other.id != turn.id)
        entry.turn = with_other_ids(turn, {call.id for other in others for call in other.calls}) if turn.calls else turn

    def placed(self, document: Document, records: StoredRecords, *, private: bool) -> list[PlacedTurn]:
        """Return the document's agent magics in order. Below the running cell, only those that have run count."""
        items = [
            (index, item)
            for index, cell in enumerate(document.cells)
            for item in self._items_of(cell, records, private)
            if index <= document.here or cell.run
        ]
        resets = [(number, index) for number, (index, item) in enumerate(items) if isinstance(item, Reset)]
        start = max((number for number, index in resets if index <= document.here), default=-1)
        end = min((number for number, index in resets if index > document.here), default=len(items))
        index_of = {id(item): index for index, item in items}

        def is_dropped(index: int, entry: TurnEntry) -> bool:
            return any(
                entry.time < reset.time and index > index_of.get(id(reset), -1) for reset in self._resets.values()
            )

        placed: dict[object, PlacedTurn] = {}
        for number, (index, item) in enumerate(items):
            if isinstance(item, TurnEntry):  # a pasted cell shows the same turn as its original
                key = item.turn.id if item.turn else item
                if key not in placed or (placed[key].entry.is_restored and not item.is_restored):
                    placed.pop(key, None)
                    placed[key] = PlacedTurn(index, item, start < number < end and not is_dropped(index, item))
        return list(placed.values())

    def _items_of(self, cell: Cell, records: StoredRecords, private: bool) -> Sequence[TurnEntry | Reset]:
        if cell.run and (not cell.is_edited or cell.run.ended is None):
            return self._of_run.get(cell.run, ())
        if not cell.asks_the_agent:
            return [Reset(0) for _ in cell.commands("reset")]
        if cell.run:
            return self._of_run.get(cell.run, ())
        resets = cell.commands("reset")
        before, after = (cell.source[: resets[-1].start()], cell.source[resets[-1].end() :]) if resets else ("", "")
        turns = list(self._recorded(cell, records, private))
        is_later = [bool(resets) and turn.prompt in after and turn.prompt not in before for turn in turns]
        earlier = [turn for turn, later in zip(turns, is_later, strict=True) if not later]
        return [*earlier, *(Reset(0) for _ in resets), *(turn for turn in turns if turn not in earlier)]

    def _recorded(self, cell: Cell, records: StoredRecords, private: bool) -> Iterator[TurnEntry]:
        """Yield the turns that the cell's output shows. If it was cleared, yield those recorded for its prompt."""
        stale = {shown.id for shown in cell.records if shown.stale}
        for id in [shown.id for shown in cell.records] or [entry.id for entry in records.of_cell(cell)]:
            if (entry := self._restored.get((id, private))) is None and (record := records.parsed(id)):
                entry = TurnEntry(
                    record.prompt, "--bg" in cell.source, record.time / 1000, record=record, is_restored=True
                )
                turn = restored(record, self._mask, private=private)
                self.set_turn(entry, dataclasses.replace(turn, stale=("see its output",) if id in stale else ()))
                self._restored[id, private] = entry
            elif entry is None and (found := recorded_map(records.by_id.get(id, ()))):
                entry = self._restored[id, private] = TurnEntry(found.prompt, time=0, is_restored=True, map=found)
            sources = (mask(cell.source) for mask in (self._mask, self._digest_mask))
            if entry and (cell.records or any(normalised(entry.prompt) in source for source in sources)):
                yield entry
