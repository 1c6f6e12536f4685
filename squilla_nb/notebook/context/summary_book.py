"""The summaries that "%squilla compact" asks for. Each stands for certain turns, and lasts through a restart."""

import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...features.compaction import Requested, Summary
from ...features.conversation import Conversation
from ...journal.matching import RecordStore
from ...journal.record import MARKER, VERSION
from ...types.messages import Message, Turn
from ..history.entries import Asked
from ..history.state import Situation, turns_of
from ..setup.settings import PRIVACY_LEVELS
from .cell_results import count_left_out
from .privacy import stricter

_KIND = "summary"


@dataclass(frozen=True)
class _Entry:
    turns: tuple[str, ...]
    privacy: str  # the strictest level at which it may be sent
    text: str | None  # None until the model has written it; "" once the user has dropped it


class SummaryBook:
    """Keeps the summaries. One is sent only while the conversation starts with the very turns that it sums up."""

    def __init__(self, store: RecordStore, mask: Callable[[str], str], saves: Callable[[], bool]) -> None:
        self._store, self._mask, self._saves = store, mask, saves
        self._made_here: list[_Entry] = []

    def apply(self, situation: Situation, conversation: Conversation) -> None:
        """Give the conversation the summary that covers most of its turns, or the request for one."""
        summaries, entries = conversation.summaries, self._that_fit(situation)
        summaries.requested = None
        if written := [entry for entry in entries if entry.text]:
            covers = _messages(situation.above[: len(written[-1].turns)])
            current = summaries.current(conversation.messages())
            summary = Summary.of(covers, self._mask(written[-1].text or ""))
            if current is None or (current.count <= summary.count and current.messages != summary.messages):
                summaries.add(summary, None)
        if entries and entries[-1].text is None:
            covered = situation.above[: len(entries[-1].turns)]
            done = functools.partial(self._keep, _names(covered), situation.privacy, _level_of(covered))
            summaries.requested = Requested(_messages(covered), done)

    def has_all_of(self, situation: Situation) -> bool:
        """Whether a summary of all the turns above has been written."""
        return any(entry.text and entry.turns == _names(situation.above) for entry in self._that_fit(situation))

    def request(self, situation: Situation) -> None:
        """Have the turns above summed up before the model next answers."""
        self._made_here.append(_Entry(_names(situation.above), PRIVACY_LEVELS[-1], None))

    def withdraw_request(self) -> None:
        self._made_here[-1:] = [entry for entry in self._made_here[-1:] if entry.text is not None]

    def drop(self, situation: Situation) -> bool:
        """Send the turns above whole again, and return whether any had been summed up."""
        entries = self._that_fit(situation)
        for entry in entries:
            self._keep(entry.turns, PRIVACY_LEVELS[-1], PRIVACY_LEVELS[-1], "")
        return bool(entries)

    def _keep(self, turns: tuple[str, ...], privacy: str, recorded_privacy: str, text: str) -> None:
        """Keep a summary. In a new kernel it may be sent only where the turns' own results may."""
        self._made_here.append(_Entry(turns, privacy, text := self._mask(text)))
        if self._saves():
            mark = {"kind": _KIND, "turns": turns, "time": time.time_ns() // 10**6}
            line = {MARKER: VERSION, "id": _KIND, "mark": mark | {"privacy": recorded_privacy, "text": text}}
            self._store.keep(line)

    def _that_fit(self, situation: Situation) -> list[_Entry]:
        """Return the newest entry for each run of first turns, shortest first."""
        if not (names := _names(situation.above)):
            return []
        newest = {
            entry.turns: entry
            for entry in [*self._in_journals(), *self._made_here]
            if entry.turns == names[: len(entry.turns)] and stricter(entry.privacy, situation.privacy) == entry.privacy
        }
        return sorted((entry for entry in newest.values() if entry.text != ""), key=lambda entry: len(entry.turns))

    def _in_journals(self) -> list[_Entry]:
        found = []
        for line in (line for journal in reversed(self._store.journals) for line in journal.read() if line.mark):
            match line.mark:
                case {"kind": "summary", "turns": [_, *_] as turns, "privacy": str(privacy), "text": str(text)}:
                    found += [_Entry(tuple(map(str, turns)), privacy, text)] if privacy in PRIVACY_LEVELS else []
        return found


def _names(asked: Sequence[Asked]) -> tuple[str, ...]:
    return tuple(map(_name, turns_of(asked)))


def _name(turn: Turn) -> str:
    """Name a turn. One that has gone stale or lost a cell counts as another, since its summary would still tell it."""
    lost = count_left_out(turn)
    return turn.id + (" stale" if turn.stale else "") + (f" less {lost}" if lost else "")


def _messages(asked: Sequence[Asked]) -> tuple[Message, ...]:
    return tuple(message for turn in turns_of(asked) for message in turn.messages)


def _level_of(asked: Sequence[Asked]) -> str:
    """Return the loosest privacy level that any of these turns was recorded under."""
    levels = (item.record.notebook.privacy if item.record and item.record.notebook else "" for item in asked)
    return min((level if level in PRIVACY_LEVELS else "samples" for level in levels), key=PRIVACY_LEVELS.index)
