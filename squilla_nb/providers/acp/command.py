"""What `acp:NAME` or `acp:COMMAND` starts, and what to tell the user when it can't."""

import importlib.util
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from ... import _system
from ...types.errors import UsageError, suggest
from .presets import PRESETS, AgentPreset

_USAGE = f'Write acp:{", acp:".join(PRESETS)}, or a whole command in quotes, as in "acp:goose acp".'


@dataclass(frozen=True)
class AgentCommand:
    """An agent's command line. `name` is short, and starts the names of the agent's own calls."""

    name: str
    argv: tuple[str, ...]
    preset: AgentPreset | None

    @classmethod
    def parse(cls, text: str) -> "AgentCommand":
        try:
            words = _system.split_command(text)
        except ValueError as error:
            raise UsageError(f"The agent's command can't be read ({error}). {_USAGE}") from None
        if not words or not words[0] or "\0" in text:
            raise UsageError(f"No agent is named. {_USAGE}")
        if len(words) == 1 and words[0] in PRESETS:
            words = list(PRESETS[words[0]].command)
        program = Path(words[0]).stem
        name = next((name for name, preset in PRESETS.items() if preset.command[0] == program), program)
        return cls(name, tuple(words), PRESETS.get(name))

    @property
    def title(self) -> str:
        return self.preset.title if self.preset else f'The agent "{self.name}"'

    def environment(self) -> dict[str, str]:
        """Return our environment, with the preset's settings, and with no proxy between the agent and our tools."""
        direct = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"]))
        return {**(self.preset.env if self.preset else {}), **os.environ, "NO_PROXY": direct, "no_proxy": direct}

    def missing(self) -> str | None:
        """Return what must be installed first, or None."""
        program = self.argv[0]
        if shutil.which(program) is None:
            if self.preset:
                return f'{self.title} is not on PATH as "{program}". Run "npm install -g {self.preset.package}".'
            advice = suggest(program, PRESETS) or " Install it, or give its whole path."
            return f'There is no program "{program}" on PATH.{advice} {_USAGE}'
        if not all(map(importlib.util.find_spec, ("acp", "mcp", "uvicorn"))):
            return 'Outside agents need the "acp" extra: pip install ".[acp]" in squilla_nb\'s folder.'
        return None
