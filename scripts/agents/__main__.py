"""Installs Codex, Copilot CLI, Gemini CLI and OpenCode from npm, and checks each on a scripted model, offline.

It needs Linux on x86-64, with Node 20, `unshare` and `ip`. Arguments name the agents to check; by default, all.
The packages are kept in SQUILLA_AGENTS_DIR, or else in ~/.cache/squilla_nb/agents.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .serving import TERMINAL_AGENTS
from .setups import AGENTS

ROOT = Path(__file__).resolve().parents[2]
HOME = Path(os.environ.get("SQUILLA_AGENTS_DIR") or Path.home() / ".cache/squilla_nb/agents").absolute()


def check(name, module="checks"):
    """Run one agent's checks with an empty home, a minimal environment, and a network that has only loopback."""
    path = [str(HOME / "node_modules" / AGENTS[name].programs), str(Path(shutil.which("node")).parent), os.defpath]
    isolated = [shutil.which("unshare"), "-rn", "sh", "-c", '"$0" link set lo up && exec "$@"', shutil.which("ip")]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        env = {"HOME": home, "PATH": os.pathsep.join(path), "LANG": "C.UTF-8", "PYTHONPATH": str(ROOT)}
        return (
            subprocess.run([*isolated, sys.executable, "-m", f"scripts.agents.{module}", name], env=env).returncode == 0
        )


def main():
    names = sys.argv[1:] or list(AGENTS)
    if unknown := set(names) - set(AGENTS):
        sys.exit(f"There is no agent {', '.join(unknown)}. The agents are {', '.join(AGENTS)}.")
    if missing := [program for program in ("node", "npm", "unshare", "ip") if not shutil.which(program)]:
        sys.exit(f"This needs {', '.join(missing)} on PATH. Install that, and run this again.")
    options = ["--prefix", HOME, "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
    subprocess.run(["npm", "install", *options, *(AGENTS[name].package for name in names)], check=True)
    if failed := [
        name for name in names if not check(name) or (name in TERMINAL_AGENTS and not check(name, "serving"))
    ]:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
