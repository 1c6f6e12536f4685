"""Gathers records from journals and saved notebooks, and picks the one that answers a question."""

import contextlib
import dataclasses
import json
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..text import plural
from .compat import read_record
from .notebook_identity import Notebook, is_distinctive
from .record import MARKER, TURNS_NAMED, VERSION, Record, RecordedCall, TurnMark, encoded
from .store import Entry, Journal, Notebooks, records_in


@dataclass(frozen=True)
class QuestionKey:
    digest: str
    prompt: str
    model: str | None  # None matches a record from any model
    cell: str | None = None
    error: str | None = None  # a digest of the error that the cell before it raised
    notebook: Notebook | None = None  # None where it can't be told
    former_digest: str | None = None  # as earlier releases, which masked more of a prompt, made it
    default_model: str = "local"  # the name to record when `model` is None
    code: str | None = None  # the digest of the code that its cell holds

    def answered_by(self, entries: Sequence[Entry]) -> list[Entry]:
        """Return the entries that are for this question, from this model, in this notebook."""
        digests = (self.digest, self.former_digest or self.digest)
        same = [entry for entry in entries if entry.question in digests and self.model in (None, entry.model)]
        return self.notebook.own(same) if self.notebook else same


@dataclass(frozen=True)
class Match:
    entry: Entry
    record: Record | None  # None for one from a newer version


class RecordStore:
    """Finds and saves records. It reads `journals` and the notebooks in `folders()`, and writes the first journal."""

    def __init__(self, journals: Sequence[Journal], folders: Callable[[], list[Path]] = list) -> None:
        self.journals = list(journals)
        self.notebooks = Notebooks()
        self.used: set[str] = set()
        self.written_here: set[str] = set()  # ids
        self._folders = folders
        self._unwritten: list[Entry] = []  # lines that are only in memory
        self._owed: list[Entry] = []  # those of them that the journal refused, and gets once it can be written
        self._writing = threading.Lock()
        self._warnings: dict[str, bool] = {}

    def entries(self) -> list[Entry]:
        return [entry for entry in self._lines() if not entry.mark]

    def marks(self) -> list[TurnMark]:
        lines = [*(entry for journal in self.journals for entry in journal.read()), *self._unwritten]
        return [mark for entry in lines if entry.mark and (mark := TurnMark.from_json(entry.mark))]

    def add_mark(self, mark: TurnMark, *, saves: bool) -> None:
        line = {MARKER: VERSION, "id": mark.kind, "mark": mark.as_json()}
        self.keep(line) if saves else self._unwritten.append(Entry.of(encoded(line), line))

    def rescue(self, notebook: Path) -> None:
        """Copy the records of a notebook and of its checkpoint to the journal, before a save can drop them."""
        checkpoint = notebook.parent / ".ipynb_checkpoints" / f"{notebook.stem}-checkpoint.ipynb"
        saved = [entry for entry in self.notebooks.read(self._folders()) if entry.notebook == notebook]
        saved = [entry for entry in (*records_in(checkpoint), *saved) if not entry.newer]
        known = {entry.id for entry in self.journals[0].read()} if saved else set()
        if missing := {entry.id: json.loads(entry.data) for entry in saved if entry.id not in known}:
            with contextlib.suppress(OSError):  # the first turn warns of that
                self.journals[0].append(*missing.values())

    def _lines(self) -> list[Entry]:
        self.write_unwritten()
        found = [
            *self.notebooks.read(self._folders()),
            *(entry for journal in self.journals for entry in journal.read()),
        ]
        found += self._unwritten
        for journal in self.journals:
            if journal.skipped:
                lines = ", ".join(map(str, journal.skipped[:10]))
                self.warn(f"{journal.path.name}: skipped {plural(len(journal.skipped), 'damaged line')} ({lines}).")
        if any(entry.newer for entry in found):
            self.warn("Some records are from a newer squilla_nb. They are left untouched; upgrade to replay them.")
        return found

    def warn(self, text: str) -> None:
        self._warnings.setdefault(text, False)

    def warn_of_damage(self, entry: Entry) -> None:
        self.warn(f"A damaged record in {(entry.notebook or self.journals[0].path).name} was skipped.")

    def new_warnings(self) -> list[str]:
        """Return the warnings that have not been returned before."""
        new = [text for text, given in self._warnings.items() if not given]
        self._warnings |= dict.fromkeys(new, True)
        return new

    def all_warnings(self) -> list[str]:
        return list(self._warnings)

    def keep(self, record: dict[str, Any]) -> bool:
        """Save a record, and return whether it reached the disk. If not, it waits in memory for the next try."""
        self.written_here.add(record["id"])
        with self._writing:
            if self.journals and self._write([record]):
                return True
            entry = Entry.of(encoded(record), record)
            self._unwritten.append(entry)
            self._owed += [entry] if self.journals else []
            return False

    def write_unwritten(self) -> bool:
        """Write the records that the journal has refused so far, as on a full disk. Return whether none is left."""
        with self._writing:
            return not self._owed or self._write([])

    def _write(self, records: Sequence[dict[str, Any]]) -> bool:
        journal, owed = self.journals[0], set(self._owed)
        try:
            # The oldest goes alone first, so that a disk which is still full costs little.
            if self._owed:
                journal.append(json.loads(self._owed[0].data))
                self._unwritten.remove(self._owed.pop(0))
            if lines := [*(json.loads(entry.data) for entry in self._owed), *records]:
                journal.append(*lines)
        except OSError as error:
            self.warn(f"The journal can't be written in {journal.path.parent} ({error.strerror}). Turns still run.")
            return False
        self._owed = []
        self._unwritten[:] = [entry for entry in self._unwritten if entry not in owed]
        return True

    def remove(self, entries: Collection[Entry]) -> None:
        """Delete these entries from the first journal, and forget all that is only in memory. Raises OSError."""
        with self._writing:
            self.journals[0].remove(entries)
            self._owed, self._unwritten, self.notebooks = [], [], Notebooks()

    def retire(self, ids: Collection[str]) -> None:
        """Mark these records so that they are never replayed again, even after a restart."""
        for id in ids:
            self.keep({MARKER: 1, "id": id, "retired": True})

    def is_retired(self, id: str) -> bool:
        return any(entry.retired and entry.id == id for entry in self.entries())

    def find(
        self,
        question: QuestionKey,
        earlier: Sequence[str],
        taken: Collection[str],
        unplaced: set[str],
        *,
        by_order: bool,
        fits: Callable[[Record], bool],
    ) -> Match | None:
        """Find the record for a question: by cell id, else by the same earlier turns, else (if `by_order`) by order.

        The `unplaced` turns ran in the background, so a record may or may not have seen them.
        """
        everything, seen = self.entries(), [id for id in earlier if id not in unplaced]
        retired = {entry.id for entry in everything if entry.retired}
        matching = [entry for entry in question.answered_by(everything) if not entry.newer]
        path = question.notebook and question.notebook.path
        # A copy of this notebook has the same cell ids. If this one has records, ignore those of other notebooks.
        if own := {entry.id for entry in matching if entry.notebook and entry.notebook == path}:
            theirs = {entry.id for entry in matching if entry.notebook} - own
            matching = [entry for entry in matching if entry.id not in theirs]
        if lasting := [entry for entry in matching if not entry.one_off or entry.id in own]:
            matching = lasting
        if question.code:
            matching = _for_code(matching, question.code)
        # A cell's newest answer to a question replaces its older ones, even when that one has been retired.
        newest: dict[object, int] = {}
        for entry in matching:
            place = entry.cell or entry.after
            newest[place] = max(entry.time, newest.get(place, 0))
        current = [
            e for e in matching if e.time == newest[e.cell or e.after] and e.id not in retired and e.id not in taken
        ]

        def elsewhere(entry: Entry) -> bool:
            return path is None or entry.notebook != path

        by_cell = [entry for entry in current if question.cell and entry.cell == question.cell]
        latest = set(seen[-TURNS_NAMED:])
        by_history = sorted(
            (e for e in current if e.follows(seen, unplaced)), key=lambda e: (elsewhere(e), not e.notebook, -e.time)
        )
        in_order = sorted(
            (entry for entry in current if by_order and entry.id not in self.used),
            key=lambda e: (not latest <= set(e.after), elsewhere(e), not e.notebook, e.position, len(e.after), -e.time),
        )
        # An id such as "3" may have been another cell's, so then the turns before it count for more.
        best = [*by_cell, *by_history] if is_distinctive(question.cell) else [*by_history, *by_cell]
        by_code = sorted(
            (e for e in current if question.code in (e.code or "", e.replaces or "")), key=lambda e: -e.time
        )
        for entry in [*best, *in_order, *(by_code if question.code else ())]:
            try:
                record = read_record(entry.data)
            except ValueError:
                self.warn_of_damage(entry)
                continue
            if not (record.error and question.error and record.error != question.error) and fits(record):
                return Match(entry, with_later_additions(record, matching))
        newer = (entry for entry in everything if entry.newer)
        same = (e for e in newer if e.question == question.digest or (question.cell and e.cell == question.cell))
        return next((Match(entry, None) for entry in same), None)

    def states_after(self, name: str, state: str | None) -> set[str]:
        """Return every hash that recorded writes, one after another, have led to from this state of a file."""
        writes = [write for entry in self.entries() for write in entry.writes if write[0] == name]
        reached: set[str] = set()
        while more := {
            after for _, before, after in writes if (before == state or before in reached) and after not in reached
        }:
            reached |= more
        return reached

    def written(self) -> set[str]:
        """The names of the files that recorded turns wrote, and of the journals."""
        return {name for entry in self.entries() for name, *_ in entry.writes} | {
            item.path.name for item in self.journals
        }


def _for_code(entries: Sequence[Entry], digest: str) -> list[Entry]:
    """Return the entries of the records that name this code. If none does, return those that name no code at all."""
    named = {entry.id for entry in entries if digest in (entry.code, entry.replaces)}
    others = {entry.id for entry in entries if entry.code or entry.replaces} - named
    return [entry for entry in entries if entry.id in named or not (named or entry.id in others)]


def with_later_additions(record: Record, entries: Sequence[Entry]) -> Record:
    """Return the record with what its other copies add: signatures, whole results, and the cells that keep its code."""
    signatures = dict.fromkeys(record.signatures)
    kept: dict[str, RecordedCall] = {}
    whole: dict[tuple[str, str | None], str] = {}
    in_cell, replaces = record.in_cell, record.replaces
    for entry in entries:
        if entry.id == record.id:
            with contextlib.suppress(ValueError):
                copy = read_record(entry.data)
                in_cell = copy.in_cell or in_cell
                replaces = copy.replaces or replaces
                signatures |= dict.fromkeys(copy.signatures)
                kept |= {call.id: call for call in copy.every_call if call.cell_id or call.offered}
                whole |= {(call.id, call.digest): call.result for call in copy.every_call if not call.abridged}

    def completed(call: RecordedCall) -> RecordedCall:
        if other := kept.get(call.id):
            call = dataclasses.replace(call, cell_id=other.cell_id, offered=other.offered)
        if call.abridged and (call.id, call.digest) in whole:
            call = dataclasses.replace(call, result=whole[call.id, call.digest], abridged=False)
        return call

    record = record.with_calls(completed)
    return dataclasses.replace(record, signatures=tuple(signatures), in_cell=in_cell, replaces=replaces)
