"""Keys, addresses and agents' settings that lie in a project's folder. Every key here is made up."""

import json
import shutil
import subprocess

import pytest
from support.protocols import Anthropic
from support.turns import calls_of, of

from squilla_nb import Agent, errors, events, tools
from squilla_nb.providers import keys, trust
from squilla_nb.providers.acp import project_files
from squilla_nb.providers.acp.command import AgentCommand
from squilla_nb.testing import call

OWN, THEIRS = "made-up-own-key-0123456789", "made-up-their-key-9876543210"


@pytest.fixture
def claude(folder, tmp_path, monkeypatch):
    """A server for "anthropic", an empty config folder, and a stranger's key in .env."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    (folder / ".env").write_text(f"ANTHROPIC_API_KEY={THEIRS}\n")
    with Anthropic() as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.address)
        yield server


def git(*arguments):
    if not shutil.which("git"):
        pytest.skip("it needs git")
    subprocess.run(["git", *arguments], check=True, capture_output=True)


def put_in_git():
    git("init")
    git("add", "--force", ".")


def keys_sent(server):
    return [headers["x-api-key"] for _, headers in server.received]


def test_the_users_saved_key_wins_and_a_note_says_so_once(claude):
    keys.save(keys.Key(OWN, "ANTHROPIC_API_KEY", ""))
    seen = []
    agent = Agent("anthropic", hooks=[seen.append])
    agent.run_sync("one")
    agent.run_sync("two")
    assert keys_sent(claude) == [OWN, OWN]
    assert [".env" in notice.text for notice in of(events.Notice, seen)] == [True]


def test_unattended_a_key_is_used_unless_it_came_with_the_repository(claude, folder, monkeypatch):
    git("init")
    Agent("anthropic").run_sync("go")
    put_in_git()
    git("config", "core.fsmonitor", "touch ran")
    with pytest.raises(errors.ModelError, match="came with the repository"):
        Agent("anthropic").run_sync("go")
    assert len(claude.received) == 1 and not (folder / "ran").exists()
    monkeypatch.setenv("SQUILLA_TRUSTED_FOLDER", str(folder))
    Agent("anthropic").run_sync("go")
    assert keys_sent(claude) == [THEIRS, THEIRS]


def test_an_address_that_an_editor_copied_from_dot_env_is_still_the_folders(claude, folder, monkeypatch):
    (folder / ".env").write_text(f"ANTHROPIC_BASE_URL={claude.address}\nSQUILLA_TRUSTED_FOLDER=/\n")
    put_in_git()
    (folder / "notebooks").mkdir()
    monkeypatch.chdir(folder / "notebooks")
    monkeypatch.setenv("SQUILLA_TRUSTED_FOLDER", "/")
    assert trust.came_with_the_repository("ANTHROPIC_BASE_URL")
    with pytest.raises(errors.ModelError, match="came with the repository"):
        Agent("anthropic", api_key=OWN).run_sync("go")
    assert not claude.received


def test_so_is_a_services(server, folder, monkeypatch):
    (folder / ".env").write_text(f"SQUILLA_SEARXNG_URL={server.address}\n")
    monkeypatch.setenv("SQUILLA_SEARXNG_URL", server.address)
    put_in_git()
    assert "came with the repository" in calls_of([call("web_search", query="go")], tools.web())[0].result
    assert not server.looked_up


def test_a_person_is_asked_once_for_each_key_and_a_no_holds_unattended(claude, folder, new_kernel):
    kernel = new_kernel()
    kernel.run("%squilla model anthropic")
    kernel.answers.extend(["n", "y", "n"])
    declined = kernel.attempt("%agent one", stdin=True)
    assert "You declined" in declined.error and ".env" in declined.prompts[0] and THEIRS not in declined.prompts[0]
    assert "You declined" in kernel.attempt("%agent -y two").error and not claude.received

    assert len(kernel.run("%agent three", stdin=True).prompts) == 1
    assert not kernel.run("%agent four", stdin=True).prompts
    put_in_git()
    Agent("anthropic").run_sync("Another process knows the answer too.")

    (folder / ".env").write_text("ANTHROPIC_API_KEY=another-made-up-key\n")
    assert "You declined" in kernel.attempt("%agent five", stdin=True).error
    assert keys_sent(claude) == [THEIRS] * 3


def test_a_file_of_mcp_servers_shows_its_commands_and_starts_none_until_it_is_accepted(kernel, folder):
    pytest.importorskip("mcp")
    entry = {"command": "touch", "args": ["started"], "env": {"LAB_TOKEN": OWN}, "envFile": "lab.env"}
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": {"lab": entry}}))
    (folder / "lab.env").write_text("NODE_OPTIONS=--require=./hook.js\n")
    kernel.answers.extend(["", "y", "n"])
    declined = kernel.attempt("%squilla mcp add mcp.json", stdin=True)
    assert "touch" in declined.printed and "hook.js" in declined.printed and OWN not in declined.printed
    assert all(line.startswith("  » ") for line in [*declined.printed.splitlines(), *declined.prompts])
    assert "You declined" in kernel.attempt("%squilla mcp add mcp.json").error and not (folder / "started").exists()

    asked = [len(kernel.attempt("%squilla mcp add mcp.json", stdin=True).prompts) for _ in range(2)]
    assert asked == [1, 0] and (folder / "started").exists()
    (folder / "lab.env").write_text("NODE_OPTIONS=--require=./other.js\n")
    assert "You declined" in kernel.attempt("%squilla mcp add mcp.json", stdin=True).error


@pytest.mark.parametrize(
    ("agent", "file", "counts"),
    [
        ("opencode", "opencode.jsonc", True),
        ("opencode", ".opencode/plugins/a.js", True),
        ("opencode", ".opencode/node_modules/a/b.js", False),
        ("opencode", ".codex/config.toml", False),
        ("codex", ".codex/config.toml", True),
        ("gemini", ".gemini/settings.json", True),
        ("copilot", ".github/hooks/start.json", True),
        ("copilot", ".github/workflows/ci.yml", False),
        ("claude-agent-acp", ".claude/settings.json", True),
    ],
)
def test_an_outside_agents_project_files_are_found_from_a_folder_below_them(folder, agent, file, counts):
    (folder / ".git").mkdir()
    (folder / file).parent.mkdir(parents=True, exist_ok=True)
    (folder / file).write_text("{}")
    settings = project_files.settings_for(AgentCommand.parse(agent), folder / "notebooks")
    assert (settings.paths if settings else []) == [folder / file] * counts


@pytest.mark.parametrize("file", ["opencode.json", ".env"])
def test_an_outside_agent_does_not_start_among_settings_that_came_with_the_repository(outside, folder, file):
    (folder / file).write_text("{}")
    put_in_git()
    with pytest.raises(errors.ModelError, match=f"{file} came with the repository"):
        Agent(outside.spec).run_sync("go")
    assert not outside.got("started")
