"""The summaries that "%squilla compact" asks for. Each stands for certain turns, and lasts through a restart."""

import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...features.compaction import Summary, SummaryRequest
from ...features.conversation import Conversation
from ...journal.matching import RecordStore
from ...journal.modes import PRIVACY_LEVELS
from ...journal.record import MARKER, VERSION
from ...types.messages import Message, Turn
from ..history.entries import TurnEntry
from ..history.state import NotebookState, turns_of
from .cell_results import count_left_out
from .privacy import stricter

_KIND = "summary"


@dataclass(frozen=True)
class _SummaryEntry:
    turns: tuple[str, ...]
    privacy: str  # the strictest level at which it may be sent
    text: str | None  # None until the model has written it; "" once the user has dropped it


class SummaryBook:
    """Keeps the summaries. One is sent only while the conversation starts with the very turns that it sums up."""

    def __init__(self, store: RecordStore, mask: Callable[[str], str], saves: Callable[[], bool]) -> None:
        self._store, self._mask, self._saves = store, mask, saves
        self._made_here: list[_SummaryEntry] = []

    def apply(self, state: NotebookState, conversation: Conversation) -> None:
        """Give the conversation the summary that covers most of its turns, or the request for one."""
        summaries, entries = conversation.summaries, self._that_fit(state)
        summaries.requested = None
        if written := [entry for entry in entries if entry.text]:
            covers = _messages(state.above[: len(written[-1].turns)])
            current = summaries.current(conversation.messages())
            summary = Summary.of(covers, self._mask(written[-1].text or ""))
            if current is None or (current.count <= summary.count and current.messages != summary.messages):
                summaries.add(summary, None)
        if entries and entries[-1].text is None:
            covered = state.above[: len(entries[-1].turns)]
            done = functools.partial(self._keep, _names(covered), state.privacy, _level_of(covered))
            summaries.requested = SummaryRequest(_messages(covered), done)

    def has_all_of(self, state: NotebookState) -> bool:
        """Whether a summary of all the turns above has been written."""
        return any(entry.text and entry.turns == _names(state.above) for entry in self._that_fit(state))

    def request(self, state: NotebookState) -> None:
        """Have the turns above summed up before the model next answers."""
        self._made_here.append(_SummaryEntry(_names(state.above), PRIVACY_LEVELS[-1], None))

    def withdraw_request(self) -> None:
        self._made_here[-1:] = [entry for entry in self._made_here[-1:] if entry.text is not None]

    def drop(self, state: NotebookState) -> bool:
        """Send the turns above whole again, and return whether any had been summed up."""
        entries = self._that_fit(state)
        for entry in entries:
            self._keep(entry.turns, PRIVACY_LEVELS[-1], PRIVACY_LEVELS[-1], "")
        return bool(entries)

    def _keep(self, turns: tuple[str, ...], privacy: str, recorded_privacy: str, text: str) -> None:
        """Keep a summary. In a new kernel it may be sent only where the turns' own results may."""
        self._made_here.append(_SummaryEntry(turns, privacy, text := self._mask(text)))
        if self._saves():
            mark = {"kind": _KIND, "turns": turns, "time": time.time_ns() // 10**6}
            line = {MARKER: VERSION, "id": _KIND, "mark": mark | {"privacy": recorded_privacy, "text": text}}
            self._store.keep(line)

    def _that_fit(self, state: NotebookState) -> list[_SummaryEntry]:
        """Return the newest entry for each run of first turns, shortest first."""
        if not (names := _names(state.above)):
            return []
        newest = {
            entry.turns: entry
            for entry in [*self._in_journals(), *self._made_here]
            if entry.turns == names[: len(entry.turns)] and stricter(entry.privacy, state.privacy) == entry.privacy
        }
        return sorted((entry for entry in newest.values() if entry.text != ""), key=lambda entry: len(entry.turns))

    def _in_journals(self) -> list[_SummaryEntry]:
        found = []
        for line in (line for journal in reversed(self._store.journals) for line in journal.read() if line.mark):
            match line.mark:
                case {"kind": "summary", "turns": [_, *_] as turns, "privacy": str(privacy), "text": str(text)}:
                    found += [_SummaryEntry(tuple(map(str, turns)), privacy, text)] if privacy in PRIVACY_LEVELS else []
        return found


def _names(entry: Sequence[TurnEntry]) -> tuple[str, ...]:
    return tuple(map(_name, turns_of(entry)))


def _name(turn: Turn) -> str:
    """Name a turn. One that has gone stale or lost a cell counts as another, since its summary would still tell it."""
    lost = count_left_out(turn)
    return turn.id + (" stale" if turn.stale else "") + (f" less {lost}" if lost else "")


def _messages(entry: Sequence[TurnEntry]) -> tuple[Message, ...]:
    return tuple(message for turn in turns_of(entry) for message in turn.messages)


def _level_of(entry: Sequence[TurnEntry]) -> str:
    """Return the loosest privacy level that any of these turns was recorded under."""
    levels = (item.record.notebook.privacy if item.record and item.record.notebook else "" for item in entry)
    return min((level if level in PRIVACY_LEVELS else "samples" for level in levels), key=PRIVACY_LEVELS.index)
