"""The table of commands, and how a line finds its command."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...core.errors import UsageError, suggest
from .. import flags
from ..session import Session


@dataclass(frozen=True)
class Command:
    run: Callable[[Session, str], str]
    usage: str
    completions: Sequence[str]


COMMANDS: dict[str, Command] = {}
_Run = Callable[[Session, str], str]


def command(usage: str = "", completions: Sequence[str] = ()) -> Callable[[_Run], _Run]:
    def register(run: _Run) -> _Run:
        COMMANDS[run.__name__] = Command(run, usage, completions)
        return run

    return register


def split(line: str) -> tuple[str, str]:
    """A command's name, and what follows it up to any comment. In text for the model, # is only text."""
    name, rest = flags.next_word(line)
    return name, (rest if name in ("context", "steer") else re.sub(r"(^|\s+)#.*", "", rest)).strip()


def dispatch(session: Session, line: str) -> str:
    name, rest = split(line)
    if name in ("", "help", "-h", "--help"):
        return overview()
    if (found := COMMANDS.get(name)) is None:
        hint = suggest(name, COMMANDS) or " To ask the agent, use %agent."
        raise UsageError(f'%squilla has no command "{name}".{hint} The commands are {", ".join(COMMANDS)}.')
    if rest and not found.usage:
        raise UsageError(f'"%squilla {name}" takes nothing after it.')
    return found.run(session, rest)


def overview() -> str:
    return "\n".join(
        f"%squilla {name} {item.usage}".rstrip() + f"\n    {item.run.__doc__}" for name, item in COMMANDS.items()
    )
