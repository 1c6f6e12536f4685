"""Finds our magics in a cell's source, with no IPython at hand."""

import dataclasses
import re
from dataclasses import dataclass

from ..notebook import flags
from ..text import turn_source
from ..types.errors import UsageError

_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#.*)?\n)*+(?:%%(\w+).*\n\s*)?[ \t]*%%agent\b(.*)((?s:.*))")
_LINE_MAGIC = re.compile(r"^([ \t]*)(?:[\w.]+ *= *)?%agent[ \t]+(\S.*)", re.MULTILINE)
_COMMAND = re.compile(r"^[ \t]*%squilla\b[ \t]*(\w*)[ \t]*([^#\n]*)", re.MULTILINE)
_OUR_LINE = re.compile(
    r"^([ \t]*)(?:[\w.]+ *= *)?%(?:agent|squilla|\w*load_ext squilla_nb|config Squilla)\b.*\n?", re.M
)
_LONG_STRING = re.compile(r"^(?:[\w.]+ *= *)?[ \t]*[%#].*|(?P<quote>\"{3}|'{3})(?s:.*?)(?P=quote)", re.MULTILINE)


@dataclass(frozen=True)
class AgentMagic:
    """One %agent or %%agent. `must_answer` is false where it may never run, or its output is captured."""

    prompt: str
    flags: dict[flags.Flag, str]
    must_answer: bool = True
    parts: turn_source.TurnSource | None = None  # of a %%agent, which may have code below its prompt
    damage: str = ""  # why its prompt can't be told from its code


def agent_magics(source: str) -> list[AgentMagic]:
    """Return the agent magics of a code cell, in order."""
    if "%agent" not in source:
        return []
    if found := _CELL_MAGIC.match(source):
        wrapper, line, body = found.groups()
        return [_cell_magic(line, body, must_answer=wrapper != "capture")]
    is_captured = source.lstrip().startswith("%%capture")
    lines = _LINE_MAGIC.findall(_without_long_strings(source))
    return [_magic(line, "", must_answer=not (indent or is_captured)) for indent, line in lines]


def commands(source: str) -> list[tuple[str, str]]:
    """Return the name and the arguments of each "%squilla" in a code cell."""
    if "%squilla" not in source or _CELL_MAGIC.match(source):
        return []
    return [(name, rest.strip()) for name, rest in _COMMAND.findall(_without_long_strings(source))]


def users_code(source: str) -> str:
    """Return a code cell without our magics."""
    if "%%agent" in source and _CELL_MAGIC.match(source):
        return ""
    return _OUR_LINE.sub(lambda found: f"{found[1]}...\n" if found[1] else "", source).strip("\n")


def _cell_magic(line: str, body: str, *, must_answer: bool) -> AgentMagic:
    try:
        parts = turn_source.read(body)
    except turn_source.DamagedCell as error:
        return dataclasses.replace(_magic(line, body, must_answer=must_answer), damage=str(error))
    return dataclasses.replace(_magic(line, parts.head, must_answer=must_answer), parts=parts)


def _magic(line: str, body: str, *, must_answer: bool) -> AgentMagic:
    try:
        given, text = flags.parse(line, flags.AGENT_FLAGS)
    except UsageError:  # the cell would fail, and say why
        given, text = {}, line
    return AgentMagic(f"{text}\n{body}".strip(), given, must_answer)


def _without_long_strings(source: str) -> str:
    return _LONG_STRING.sub(lambda found: "" if found["quote"] else found[0], source)
