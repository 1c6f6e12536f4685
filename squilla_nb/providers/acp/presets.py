"""The outside agents that we know by name."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class AgentPreset:
    """How to start an agent. `mode` and `env` make it ask us before its own tools change anything."""

    title: str
    command: tuple[str, ...]
    package: str  # on npm
    sign_in: str
    project_files: tuple[str, ...]  # glob patterns for a project's files that make it run programs or go elsewhere
    mode: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    who_can_sign_in: str = ""  # a sentence, where not every account can
    reports_in_its_answer: bool = False  # its own remarks come as whole pieces that start with "Info: " or "Error: "


PRESETS = {
    "codex": AgentPreset(
        "Codex",
        ("codex-acp",),
        "@agentclientprotocol/codex-acp",
        "codex login",
        (".codex/config.toml", ".codex/hooks.json", ".codex/hooks/**/*", ".codex/rules/*"),
        mode="read-only",
    ),
    "copilot": AgentPreset(
        "Copilot CLI",
        ("copilot", "--acp", "--stdio"),
        "@github/copilot",
        "copilot login",
        (
            ".mcp.json",
            ".github/mcp.json",
            ".github/lsp.json",
            ".github/copilot/settings*.json",
            ".github/hooks/**/*",
            ".github/extensions/*/*",
            ".claude/settings*.json",
        ),
        reports_in_its_answer=True,
    ),
    "gemini": AgentPreset(
        "Gemini CLI",
        ("gemini", "--acp"),
        "@google/gemini-cli",
        "gemini",
        (".env", ".gemini/.env", ".gemini/settings.json", ".gemini/hooks/**/*", ".gemini/policies/*"),
        who_can_sign_in=(
            "Google's sign-in works only with Code Assist Standard or Enterprise. "
            "With any other account, set GEMINI_API_KEY."
        ),
    ),
    "opencode": AgentPreset(
        "OpenCode",
        ("opencode", "acp"),
        "opencode-ai",
        "opencode auth login",
        (
            "opencode.json*",
            ".opencode/opencode.json*",
            ".opencode/plugin*/**/*",
            ".opencode/tool*/**/*",
            ".opencode/agent*/**/*",
            ".opencode/mode*/**/*",
        ),
        env={"OPENCODE_PERMISSION": '{"bash": "ask", "edit": "ask", "webfetch": "ask", "websearch": "ask"}'},
    ),
}


def installed() -> list[tuple[str, str]]:
    """Return the model spec and the title of each known agent that is on PATH."""
    return [(f"acp:{name}", preset.title) for name, preset in PRESETS.items() if shutil.which(preset.command[0])]
