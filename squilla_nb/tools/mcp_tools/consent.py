"""Shows what a file of MCP servers would start, and asks once before it does."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ... import _private
from ...features.masking import Masker
from ...features.secrets import looks_secret
from ...providers.trust import FolderSettings
from ...text import visible
from ...types.errors import UsageError

_NOTE = "  » "  # starts each line that nbval is not to compare


def require(path: Path, servers: Mapping[str, Any], inputs: Any, env_files: Mapping[str, Any]) -> None:
    """Return if the file's servers may be started, and raise UsageError if not.

    With nobody to ask they may, unless the user has declined them: the program that is running has named the file.
    """
    used = {"servers": servers, "inputs": inputs, "envFile": env_files}
    lines = [f"{path} starts or connects to these. Each can do all that you can:"]
    lines += [f"  {_as_line(name)}: {_as_line(entry)}" for name, entry in servers.items()]
    lines += [f"  {name}: {_as_line(used[name])}" for name in ("inputs", "envFile") if used[name]]
    settings = FolderSettings([path.absolute()], json.dumps(used), visible(Masker()("\n".join(lines))))
    answer = settings.answer
    if not answer and servers and _private.someone_can_type():
        print(_NOTE + settings.description.replace("\n", f"\n{_NOTE}"), flush=True)
        answer = input(f"{_NOTE}Use them, now and until they change? [y/N] ").strip().lower() in ("y", "yes")
        settings.remember(answer)
    if answer is False:
        raise UsageError(f"You declined the servers in {path}, so none was started. Run this again to be asked again.")


def _as_line(value: Any) -> str:
    return json.dumps(_without_keys("", value), ensure_ascii=False)


def _without_keys(name: str, value: Any) -> Any:
    """Hide a key that the file spells out, since the question is saved with the notebook. A ${VARIABLE} stays."""
    if isinstance(value, dict):
        return {inner: _without_keys(inner, item) for inner, item in value.items()}
    is_key = isinstance(value, str) and looks_secret(name, value) and re.fullmatch(r"(\w+ )?[^\s$]+", value)
    return "[masked:key]" if is_key else value
