"""What a turn's output says about its record and its replay."""

import dataclasses
from typing import Any

from ...journal.record import MARKER, MAX_IN_OUTPUT, STALE_MARKER, encoded
from ...journal.replaying import Replay
from ...journal.staleness import banner
from ..view.state import Ending


def with_replay(ending: Ending, replay: Replay, stored: dict[str, Any] | None, *, in_journal: bool) -> Ending:
    notes = []
    if ending.turn.replayed:
        not_run = (call for call in replay.not_run.values() if call.started is not None)
        skipped = dict.fromkeys(
            call.name for call in not_run if call.replay != "never" and call.id not in replay.skipped
        )
        notes.append("Replayed, with no model call." + (f" Not re-run: {', '.join(skipped)}." if skipped else ""))
        if replay.left_alone:
            notes.append(f"Not written, as changed since: {', '.join(dict.fromkeys(replay.left_alone))}.")
    metadata: dict[str, Any] = {MARKER: stored} if stored else {}
    if stored and len(encoded(stored)) > MAX_IN_OUTPUT:
        where = "so it is only in the journal, and won't travel with the notebook" if in_journal else "and was not kept"
        notes.append(f"This turn's record is over 1 MB, {where}.")
        metadata = {}
    metadata |= {STALE_MARKER: True} if ending.turn.stale else {}
    return dataclasses.replace(
        ending,
        notes=[*notes, *ending.notes, *replay.store.new_warnings()],
        banner=banner(ending.turn.stale, replay.how_to_ask),
        metadata=metadata,
        recorded=replay.calls,
        not_run=replay.not_run,
    )
