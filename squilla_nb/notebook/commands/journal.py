"""The command that shows, names and clears the journal."""

import json
import time
from collections.abc import Iterable
from pathlib import Path

from ...journal.clearing import lines_of
from ...journal.modes import checked_mode
from ...journal.store import Entry, Journal
from ...text import one_line, plural
from ...types.errors import UsageError
from .. import flags
from ..links import refuse_link
from ..session import Session
from ..view import NOTE
from .registry import command

_CLEARED = "This notebook's records are deleted from the journal. Those in saved outputs stay until they are cleared."


@command("[PATH|clear [all]]", ["clear"])
def journal(session: Session, rest: str) -> str:
    """Show the journal, name one to commit, or delete this notebook's records from it."""
    if rest.split() in (["clear"], ["clear", "all"]):
        return _clear(session, everything=rest != "clear")
    if rest:
        path, more = flags.next_word(rest)
        return _use(session, rest if more else path)
    return _listing(session)


def _clear(session: Session, *, everything: bool) -> str:
    store, document = session.store, session.catch_up().document
    own = store.journals[0]
    cells = {cell.place for cell in document.cells if cell.place}
    entries = own.read() if everything else lines_of(own.read(), document.path, cells, store.used | store.written_here)
    try:
        store.remove(entries)
    except OSError as error:
        raise UsageError(f"{own.path} can't be changed ({error.strerror}).") from None
    if everything:
        return "All records are deleted from the journal. Those in saved outputs stay until they are cleared."
    if left := _answers(own.read()):
        advice = '"%squilla journal clear all" deletes those.'
        return f"{_CLEARED}\n{NOTE}It still holds {_counted(left)} of other notebooks. {advice}"
    return _CLEARED


def _use(session: Session, name: str) -> str:
    refuse_link(Path(name).expanduser())
    session.store.journals = [Journal.named(name), session.kernel.default_journal]
    if getattr(session.shell, "kernel", None) is None and session.settings.replay == "off":
        session.settings.replay = checked_mode(None, "auto")
    return f"Journal: {name}"  # nothing that changes from run to run, so that nbval can compare it


def _listing(session: Session) -> str:
    store = session.store
    store.entries()  # which finds the warnings
    own = store.journals[0]
    answers = _answers(own.read())
    lines = [f"Journal: {own.path}, {_counted(answers)}. Replay: {session.settings.replay}."]
    for entry in answers[-10:]:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(min(max(entry.time / 1000, 0), 4e9)))
        lines.append(f"  {when}  {entry.model}  {one_line(str(json.loads(entry.data).get('prompt')), 80)}")
    return "\n".join([*lines, *store.all_warnings()])


def _answers(entries: Iterable[Entry]) -> list[Entry]:
    """Return one entry for each turn and each map."""
    usable = (entry for entry in entries if not (entry.newer or entry.retired or entry.mark))
    return list({(entry.question, entry.model) if entry.is_map else entry.id: entry for entry in usable}.values())


def _counted(answers: list[Entry]) -> str:
    maps = sum(entry.is_map for entry in answers)
    return plural(len(answers) - maps, "turn") + (f" and {plural(maps, 'map')}" if maps else "")
