"""The outside agents that we know by name."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Preset:
    """How to start an agent. `mode` and `env` make it ask us before its own tools change anything."""

    title: str
    command: tuple[str, ...]
    package: str  # on npm
    sign_in: str
    mode: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)


PRESETS = {
    "codex": Preset("Codex", ("codex-acp",), "@agentclientprotocol/codex-acp", "codex login", mode="read-only"),
    "gemini": Preset("Gemini CLI", ("gemini", "--acp"), "@google/gemini-cli", "gemini"),
    "opencode": Preset(
        "OpenCode",
        ("opencode", "acp"),
        "opencode-ai",
        "opencode auth login",
        env={"OPENCODE_PERMISSION": '{"bash": "ask", "edit": "ask", "webfetch": "ask"}'},
    ),
}


def installed() -> list[tuple[str, str]]:
    """Return the model spec and the title of each known agent that is on PATH."""
    return [(f"acp:{name}", preset.title) for name, preset in PRESETS.items() if shutil.which(preset.command[0])]
