"""The table of commands, and how a line finds its command."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...types.errors import UsageError, suggest
from .. import flags
from ..session import Session
from ..view import NOTE


@dataclass(frozen=True)
class Command:
    run: Callable[[Session, str], str]
    usage: str
    completions: Sequence[str]


_QUOTED_OR_COMMENT = re.compile(r"""(?<![^\s=])(?P<quoted>(["'`]).*?\2)|(?:^|\s+)#.*""")
_MORE_FLAGS = (
    "%squilla model --check: Try the model with one small request and a tool.",
    "%squilla model SPEC --save: Use it in every notebook that names no model. --forget forgets it.",
)
_GUIDE = (
    "1. Choose a model, once: %squilla model anthropic --save (or openai, gemini, ollama:NAME, local).",
    "2. Start a cell with %%agent, and write your question below it. The agent sees your cells and variables.",
    "3. It asks before it changes anything. With %%agent --plan it can only look. Interrupt the kernel to stop it.",
    "4. Its code is written below your question, where you can edit it. %squilla undo takes back what it changed.",
    "5. Run All replays the answers without the model, and says which no longer hold.",
    "%%agent? lists the flags. These are the commands:",
)
COMMANDS: dict[str, Command] = {}
_Run = Callable[[Session, str], str]


def command(usage: str = "", completions: Sequence[str] = ()) -> Callable[[_Run], _Run]:
    def register(run: _Run) -> _Run:
        COMMANDS[run.__name__] = Command(run, usage, completions)
        return run

    return register


def split(line: str) -> tuple[str, str]:
    """Return a command's name, and what follows it up to any comment. In quotes or a prompt, # is only text."""
    name, rest = flags.next_word(line)
    if name not in ("context", "steer"):
        rest = _QUOTED_OR_COMMENT.sub(lambda found: found["quoted"] or "", rest)
    return name, rest.strip()


def dispatch(session: Session, line: str) -> str:
    name, rest = split(line)
    if not name:
        return "\n".join([*(NOTE + line for line in _GUIDE), overview()])
    if name in ("help", "-h", "--help"):
        return overview()
    if (found := COMMANDS.get(name)) is None:
        hint = suggest(name, COMMANDS) or " To ask the agent, use %agent."
        raise UsageError(f'%squilla has no command "{name}".{hint} The commands are {", ".join(COMMANDS)}.')
    if rest and not found.usage:
        raise UsageError(f'"%squilla {name}" takes nothing after it.')
    return found.run(session, rest)


def overview() -> str:
    """List the commands."""
    lines = [
        f"%squilla {name} {item.usage}".rstrip() + f"\n    {item.run.__doc__}"
        for name, item in sorted(COMMANDS.items())
    ]
    return "\n".join([*lines, *(NOTE + line for line in _MORE_FLAGS)])
