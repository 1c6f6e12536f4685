"""Has a real agent, started in a terminal, use a live notebook through `squilla mcp`. It runs with no network."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.kernel import Kernel
from tests.support.page import Page

from .checks import expect, refuse_a_network
from .setups import AGENTS

PROMPT = "Convert the masses to kg."


def codex(command, env):
    """Register the command as the notebook says, and return what starts the agent."""
    subprocess.run(["codex", "mcp", "add", "squilla", "--", *command], env=env, check=True, capture_output=True)
    with (Path.home() / ".codex" / "config.toml").open("a") as config:  # `exec` has nobody to ask for itself
        config.write('default_tools_approval_mode = "approve"\n')
    return ["codex", "exec", "--skip-git-repo-check", PROMPT]


def opencode(command, env):
    servers = {"mcp": {"squilla": {"type": "local", "command": command}}}
    env["OPENCODE_CONFIG_CONTENT"] = json.dumps(json.loads(env["OPENCODE_CONFIG_CONTENT"]) | servers)
    return ["opencode", "run", PROMPT]


TERMINAL_AGENTS = {"codex": codex, "opencode": opencode}


def main(name):
    refuse_a_network()
    (folder := Path.home() / "work").mkdir()
    with AGENTS[name]() as server, Kernel(folder) as kernel, tempfile.TemporaryFile("w+") as said:
        page = Page(kernel, "%load_ext squilla_nb", ["masses = [1234, 5678]", "%squilla serve"])
        page.save()
        kernel.show_widgets()
        printed = page.run_all()[1].printed
        command = next(line for line in printed.splitlines() if "mcp add" in line).partition(" -- ")[2].split()
        code = "masses = [m / 1000 for m in masses]\nmasses"
        server.script([("read_notebook", {})], [("run_python", {"code": code})], "They are in kg now.")
        env = os.environ | server.configure() | {"PWD": str(folder)}
        # Agents pass few variables on, and this clone need not be the installed package.
        start = TERMINAL_AGENTS[name](["env", f"PYTHONPATH={os.environ['PYTHONPATH']}", *command], env)
        agent = subprocess.Popen(start, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=said, stderr=said)
        try:
            kernel.until(lambda: "Waiting for you" in kernel.screen or agent.poll() is not None, timeout=240)
            said.seek(0)
            assert agent.poll() is None, said.read()
            expect("is connected" in kernel.screen, True)
            kernel.click("Run")
            kernel.until(lambda: agent.poll() is not None, timeout=120)
        finally:
            agent.kill()
        expect((server.faults, page.sources[2:], kernel.value("masses")), ([], [code], [1.234, 5.678]))
        expect([text in server.sent() for text in ("- masses: list", "[1.234, 5.678]")], [True, True])
        print("  it uses a served notebook: ok", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
