"""The commands that act on background turns."""

import contextlib
import difflib
import operator
import string
from typing import TYPE_CHECKING

from ...text import one_line
from ...types.errors import DeadlineExceeded, UsageError
from ..session import Session
from ..view import NOTE
from .registry import command

if TYPE_CHECKING:
    from ..view.background import Background


def _running(handles: list["Background"]) -> list["Background"]:
    return [handle for handle in handles if handle.status == "running"]


def _names(handles: list["Background"]) -> str:
    return ", ".join(handle._name for handle in handles)


def state_of(session: Session, handle: "Background") -> str:
    turn, timeline = handle._run.result, handle._view.timeline
    if handle.status == "running" or turn is None:
        waits = {row.remark for row in list(timeline.rows) if row.remark.startswith(("waits for a", "waits for the k"))}
        done = f"{timeline.mapped.done:,} of {timeline.mapped.total:,} items" if timeline.mapped else ""
        return ", ".join(filter(None, [f"{handle._name}: running", done, *sorted(waits)]))
    said = turn.reason or (timeline.tally() if timeline.mapped else turn.text)
    return f"{handle._name}: {turn.status} → {one_line(session.mask(said), 400)}"


def to_wait_for(session: Session, name: str) -> list["Background"]:
    """Return the named turns, or else all not yet reported, even if ended, so that a replay prints the same."""
    return [handle for handle in session.background_turns.named(name) if name or not handle._reported]


@command("[NAME]")
def wait(session: Session, rest: str) -> str:
    """Wait for the background turns, or one of them. An interrupt stops those waited for."""
    handles = to_wait_for(session, rest)
    session.background_turns.block(handles)
    for handle in handles:
        handle._reported = True
    for handle in handles:
        if handle.status == "failed" or isinstance(handle._run.error, DeadlineExceeded):
            handle._outcome()
    return "\n".join(state_of(session, handle) for handle in handles) or "No background turn is left to wait for."


@command("[NAME]")
def stop(session: Session, rest: str) -> str:
    """Stop the background turns, or one of them."""
    handles = _running(session.background_turns.named(rest))
    for handle in handles:
        handle.stop()
    session.background_turns.block(handles)
    return f"{NOTE}Stopped: {_names(handles)}." if handles else f"{NOTE}Nothing was running."


def _refuse_a_misspelt_name(word: str, handles: list["Background"]) -> None:
    """Raise if the first word of a message to all turns looks like a slip for one turn's name."""
    for name in (handle._name for handle in handles):
        if _is_slip_for(word.lower().rstrip(":,"), name.lower()):
            raise UsageError(
                f'No background turn is named "{word}". Did you mean "{name}"? Nothing was sent. '
                'To say it to every turn, write "%squilla steer -- TEXT".'
            )


def _is_slip_for(word: str, name: str) -> bool:
    """Whether the word differs from the name in its number, in the order of its letters, or in a letter or so."""
    if min(len(word), len(name)) < 3:
        return word[-1:].isdigit() and word.rstrip(string.digits) == name.rstrip(string.digits)
    is_one_off = len(word) == len(name) and sum(map(operator.ne, word, name)) == 1
    is_renumbered = word.rstrip(string.digits) == name.rstrip(string.digits)
    is_close = difflib.SequenceMatcher(None, word, name).ratio() >= 0.8
    return is_one_off or is_renumbered or is_close or sorted(word) == sorted(name)


@command("[NAME] TEXT")
def steer(session: Session, rest: str) -> str:
    """Say something to the background turns, or to one of them."""
    name, _, text = rest.partition(" ")
    handles = None
    with contextlib.suppress(UsageError):
        handles = session.background_turns.named(name)
    if handles is None:
        handles = [handle for handle in session.background_turns.handles if handle._run.takes_steering]
        if name != "--":
            _refuse_a_misspelt_name(name, session.background_turns.handles if _running(handles) else [])
            text = rest
    if not text.strip():
        raise UsageError('There is nothing to say. Write "%squilla steer [NAME] TEXT".')
    for handle in (running := _running(handles)):
        handle.steer(text.strip())
    return f"{NOTE}Goes to: {_names(running)}." if running else f"{NOTE}No such turn is running, so nothing was sent."
