"""The privacy level that a notebook shows, and what it holds back of earlier turns and of new outputs."""

import contextlib
import dataclasses
import re
from collections.abc import Awaitable, Callable

from ...engine.interfaces import ActiveCall, CallWrapper, Proceed
from ...journal.modes import PRIVACY_LEVELS
from ...journal.restoring import WITHHELD
from ...runtime.scopes import Stopped
from ...text import paragraphs
from ...types.messages import NO_OUTPUT, Result, Turn
from ...types.tool import Preview
from ..document.cells import Document
from ..history.entries import StoredRecords, TurnEntry
from .parts import without_context

_SETS_PRIVACY = re.compile(r"^[^#\n]*\bSquilla\.privacy *= *['\"](\w+)", re.MULTILINE)


def level_in(document: Document, records: StoredRecords, setting: str, *, is_set: bool) -> tuple[str, str]:
    """Return the level that applies, and a note if that is stricter than the setting. One that `is_set` stands."""
    level = setting if is_set else stricter(setting, strictest_level(document, records))
    note = f'Privacy is {level}, as a cell or a record of this notebook shows. "%squilla privacy LEVEL" sets it.'
    return level, note if level != setting else ""


def strictest_level(document: Document, records: StoredRecords) -> str:
    """Return the strictest privacy level that a cell sets, or under which one of the cells' turns was recorded."""
    levels = {"samples"}
    for cell in (cell for cell in document.cells if cell.kind == "code"):
        levels.update(found[2].strip() for found in cell.commands("privacy"))
        levels.update(_SETS_PRIVACY.findall(cell.source) if "Squilla" in cell.source else ())
        levels.update(shown.privacy for shown in cell.records)
        levels.update(entry.privacy for entry in records.of_cell(cell))
    return stricter(*levels.intersection(PRIVACY_LEVELS))


def stricter(*levels: str) -> str:
    return max(levels, key=PRIVACY_LEVELS.index)


def tighten(entry: TurnEntry, level: str) -> None:
    """Take out of a turn's messages what it was sent at a looser level, as the next model may be another."""
    if entry.turn is None or not entry.turn.messages or stricter(entry.privacy, level) == entry.privacy:
        return
    entry.turn = without_context(entry.turn)
    if entry.privacy == "samples":  # at any other level, the user agreed to each result
        entry.turn = _without_results(entry.turn)
    entry.privacy = level


def _without_results(turn: Turn) -> Turn:
    messages = tuple(
        dataclasses.replace(message, text=WITHHELD, images=()) if message.role == "tool" else message
        for message in turn.messages
    )
    children = tuple((key, _without_results(child)) for key, child in turn.children)
    return dataclasses.replace(turn, messages=messages, children=children)


def outputs_approved_by(ask: Callable[[ActiveCall, Preview], Awaitable[str | None]]) -> CallWrapper:
    """Return a call wrapper that asks before output is sent. If it is refused, the model gets only the status."""

    async def approved(call: ActiveCall, run: Proceed) -> Result:
        result = await run()
        assert call.tool is not None
        reveals_data = call.tool.policy.reveals_data and result.reveals_data
        if not reveals_data or (result.text == NO_OUTPUT and not result.images):
            return result
        turn, refusal = call.turn, "the call was stopped before the user could be asked."
        with contextlib.suppress(Stopped), turn.activity.held():
            call.announce_wait("its output waits for approval")
            await turn.tree.asking.acquire(turn.scope)
            try:
                turn.scope.check()
                if (answer := await ask(call, Preview(result.text, images=result.images))) is None:
                    return result
                refusal = answer
            finally:
                turn.tree.asking.release()
        text = f"The call ran, with status {result.status}. Its output is withheld: {refusal}"
        return dataclasses.replace(result, text=text, images=(), printed=paragraphs(result.printed, result.text))

    return approved
