"""Where an MCP server is: from arguments, or from the usual `mcpServers` file."""

import dataclasses
import getpass
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ... import _private, _system
from ...features.masking import within
from ...features.secrets import looks_secret
from ...providers import http, keys
from ...text import one_line, textfile
from ...types.errors import UsageError
from . import consent

_MAX_FILE = 10_000_000  # characters


@dataclass(frozen=True)
class Address:
    url: str | None = None
    command: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str = field(default_factory=os.getcwd)
    old_sse: bool = False
    old_handshake: bool = False  # the server can't be asked which versions of the protocol it speaks
    typed: tuple[str, ...] = field(default=(), repr=False)  # what the user gave at a hidden prompt

    @classmethod
    def of(
        cls,
        server: str | Sequence[str],
        *,
        env: Mapping[str, Any] | None,
        headers: Mapping[str, str] | None,
        **rest: Any,
    ) -> "Address":
        if isinstance(server, str) and re.match(r"\s*https?://", server):
            return cls(url=http.checked_url(server), headers=http.checked_headers(headers or {}), **rest)
        try:
            command = tuple(_system.split_command(server) if isinstance(server, str) else map(str, server))
        except ValueError as error:
            raise UsageError(f"The server's command can't be read ({error}). Check its quotes.") from None
        if not command:
            raise UsageError("Give the MCP server's command or URL.")
        given = {name: str(value) for name, value in (env or {}).items() if value is not None}
        return cls(command=command, env=given, **rest)

    @property
    def secrets(self) -> tuple[str, ...]:
        given = {**self.env, **self.headers}
        return (*self.typed, *(value.rpartition(" ")[2] for name, value in given.items() if looks_secret(name, value)))

    def __str__(self) -> str:
        """Return only the host or the program's name, since arguments and queries may hold a key."""
        return http.host_of(self.url) if self.url else Path(self.command[0]).name


class _Variables:
    """Expands the ${...} variables of one file: the environment's, and those of VS Code and Cursor."""

    def __init__(self, path: Path, inputs: Any) -> None:
        folder = path.absolute().parent
        project = folder.parent if folder.name in (".vscode", ".cursor") else folder
        self._known = {"workspaceFolder": str(project), "workspaceFolderBasename": project.name}
        self._known |= {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
        self._inputs = {item.get("id"): item for item in inputs or () if isinstance(item, dict)}
        self.typed: dict[str, str] = {}

    def expand(self, text: str) -> str:
        return re.sub(r"\$\{(env:|input:)?([\w./-]+?)(?::-([^}]*))?\}", self._value, text)

    def _value(self, found: re.Match[str]) -> str:
        kind, name, default = found.groups()
        if kind == "input:":
            return self._input(name)
        if (value := os.environ.get(name, self._known.get(name, default))) is None:
            raise UsageError(f"The MCP file uses ${{{name}}}, which is not set. Set it, or remove that server.")
        return value

    def _input(self, name: str) -> str:
        about = self._inputs.get(name, {})
        if name not in self.typed and "default" not in about and _private.someone_can_type():
            self.typed[name] = getpass.getpass(f"{one_line(str(about.get('description') or name), 100)} (hidden): ")
        if (value := self.typed.get(name) or about.get("default")) is None:
            raise UsageError(
                f"The MCP file asks for ${{input:{name}}}, and got no value. "
                "To run unattended, put ${env:NAME} in its place and set that variable."
            )
        return str(value)


def _read(path: Path) -> Any:
    try:
        if not path.is_file() or (opened := textfile.open_text(path)) is None:
            raise UsageError(f"{path} is not a JSON file. Give the path of one that holds mcpServers.")
        with opened[0] as stream:
            text = stream.read(_MAX_FILE)
        # Editors allow comments and trailing commas in these files.
        for extra in (r"//[^\n]*|/\*.*?\*/", r",(?=\s*[}\]])"):
            text = re.sub(
                rf'("(?:\\.|[^"\\])*")|{extra}', lambda m: m[1] or "\n" * m[0].count("\n"), text, flags=re.DOTALL
            )
        return json.loads(text)
    except OSError as error:
        raise UsageError(f"{path} can't be read ({error.strerror}).") from None
    except json.JSONDecodeError as error:
        raise UsageError(f"{path} is not valid JSON: {error.msg}, on line {error.lineno}. Mend it there.") from None


def addresses_in(file: str | os.PathLike[str]) -> dict[str, Address]:
    path = Path(file).expanduser()
    data = _read(path)
    servers = data.get("mcpServers", data.get("servers")) if isinstance(data, dict) else None
    if not isinstance(servers, dict):
        raise UsageError(
            f'{path} has no servers. It should look like {{"mcpServers": {{"NAME": {{"command": ...}}}}}}.'
        )
    wanted = {name: entry for name, entry in servers.items() if not (isinstance(entry, dict) and entry.get("disabled"))}
    variables = _Variables(path, data.get("inputs"))
    consent.require(path, wanted, data.get("inputs"), _env_files(wanted, path, variables))
    found = {name: _address(name, within(entry, variables.expand), path) for name, entry in wanted.items()}
    return {name: dataclasses.replace(to, typed=tuple(variables.typed.values())) for name, to in found.items()}


def _env_files(servers: Mapping[str, Any], path: Path, variables: _Variables) -> dict[str, Any]:
    """Return the variables in each server's envFile, by the file's real path."""
    names = [entry["envFile"] for entry in servers.values() if isinstance(entry, dict) and entry.get("envFile")]
    files = [path.parent / variables.expand(str(name)) for name in names]
    return {os.path.realpath(file): keys.values_in(file) for file in files}


def _address(name: str, entry: Any, path: Path) -> Address:
    entry = entry if isinstance(entry, dict) else {}
    if url := entry.get("httpUrl") or entry.get("url") or entry.get("serverUrl"):
        old_sse = entry.get("type") == "sse"
        return Address.of(http.checked_url(url), env=None, headers=entry.get("headers"), old_sse=old_sse)
    command, args, env = entry.get("command"), entry.get("args") or [], entry.get("env") or {}
    if not (isinstance(command, str) and isinstance(args, list) and isinstance(env, dict)):
        raise UsageError(f'The server "{name}" in {path} needs a "url", or a "command" with a list of "args".')
    if env_file := entry.get("envFile"):
        if not (env_path := path.parent / str(env_file)).is_file():
            raise UsageError(f'The server "{name}" needs its envFile, {env_path}. Make it, or take it out of {path}.')
        env = keys.values_in(env_path) | env
    cwd = os.path.abspath(path.parent / str(entry["cwd"]) if entry.get("cwd") else ".")
    return Address.of([command, *args], env=env, headers=None, cwd=cwd)
