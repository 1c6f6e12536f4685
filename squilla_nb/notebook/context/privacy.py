"""The privacy level that a notebook shows, the user's secrets, and the approval of outputs before they are sent."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any

from ...engine.interfaces import ActiveCall, CallWrapper, Proceed
from ...features.masking import MASK, Suspect
from ...features.secrets import is_plain_setting, is_secret, looks_secret
from ...runtime.scopes import Stopped
from ...text import paragraphs
from ...types.messages import NO_OUTPUT, Result
from ...types.tool import Preview
from ..conversation import Records
from ..document.cells import Document
from ..settings import PRIVACY_LEVELS
from ..values import attributes_of, kind_of, variables

_ENTRIES = 50  # of one dict or object; settings are small, and data is not
_ASSIGNED = re.compile(
    r"""\b(\w{1,60})(["']?\]?[ \t]*(?::[ \t]*str[ \t]*)?[=:][ \t]*[rb]?["'])([^"'\n]{1,500})(?=["'])"""
)
_ENV_MAGIC = re.compile(r"(?:^%env |^%set_env |\bexport )(\w+)([= ]+)([^\s'\"$]+)", re.MULTILINE)
_SETS_PRIVACY = re.compile(r"^[^#\n]*\bSquilla\.privacy *= *['\"](\w+)", re.MULTILINE)


def strictest_level(document: Document, records: Records) -> str:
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


def literal_secrets(code: str) -> Iterator[Suspect]:
    """Yield the strings that a cell spells out under a secret-looking name."""
    for found in itertools.chain(_ASSIGNED.finditer(code), _ENV_MAGIC.finditer(code)):
        if looks_secret(found[1], found[3]) and not MASK.search(found[3]):
            yield Suspect(found[1], found[3], found.re is _ENV_MAGIC or is_secret(found[1], found[3]))


def without_literal_secrets(code: str) -> str:
    """Mask the secrets that the code spells out, including those too short to mask everywhere."""
    for name, value, _ in {suspect for suspect in literal_secrets(code) if suspect.is_secret}:
        code = re.sub(rf"""(?<=["'= ]){re.escape(value)}(?=["'\s]|$)""", f"[masked:{name}]", code)
    return code


def secrets_in(shell: Any) -> Iterator[Suspect]:
    """Yield the strings under secret-looking names: in variables, and two levels down in what may hold settings."""

    def search(name: str, value: Any, path: str, depth: int, in_suspect: bool, in_secret: bool) -> Iterator[Suspect]:
        suspect = in_suspect or looks_secret(name, value)
        secret = suspect and (is_secret(name, value) or (in_secret and not is_plain_setting(name)))
        if type(value) is str:
            yield from [Suspect(path, value, secret)] if suspect else []
        elif depth:
            for key, item in list(itertools.islice(_entries(value, of_lists=suspect), _ENTRIES)):
                if type(key) in (str, int):
                    inner = name if type(key) is int and kind_of(value) != "dict" else str(key)
                    yield from search(inner, item, f"{path}.{key}", depth - 1, suspect, secret)

    for name, value in variables(shell):
        with contextlib.suppress(RuntimeError):  # another thread is changing it
            yield from search(name, value, name, 2, False, False)


def _entries(value: Any, *, of_lists: bool) -> Iterable[tuple[Any, Any]]:
    match kind_of(value):
        case "dict":
            return dict.items(value)
        case "list" | "tuple" if of_lists:
            return enumerate(value)
        case "record" | "other":
            return attributes_of(value).items()
    return ()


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
