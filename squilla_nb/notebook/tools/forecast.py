"""What a call seems about to do, in words: for its approval, and for deciding whether undo could take it back."""

import dataclasses
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from ...engine.interfaces import ActiveCall
from ...features.masking import Masker
from ...runtime.executors.confined.terms import Refusal
from ...text import few, one_line
from ...tools.files.guarded import holds_keys, is_ours, own_folders
from ..context.secrets import secret_variables, secrets_in_environment
from ..effects import outside
from ..effects.locations import for_user, key_of, named_files
from ..effects.namespace import KernelNamespace
from ..flow.facts import CodeFacts
from ..flow.paths import WRITING, PathUse
from ..values import kind_of, library_of
from ..values.pieces import Check
from ..values.survey import survey

_NETWORK = """aiohttp anthropic azure boto3 botocore ftplib gcsfs google.cloud http.client httpx huggingface_hub imaplib
    openai paramiko pymongo redis requests s3fs slack_sdk smtplib socket urllib.request urllib3 wandb webbrowser
    websocket websockets xmlrpc""".split()  # noqa: SIM905
_STARTS_PROGRAMS = ["pexpect", "pip", "plumbum", "pty", "sh", "subprocess", "os.system", "os.popen"]
_OF_OS = re.compile(r"system|popen|exec[lv]p?e?|spawn[lv]p?e?|posix_spawnp?|startfile|kill|killpg|chmod|chown")
_URL = re.compile(r"\s*(?:https?|ftp|s3|gs|gcs|az|abfss?|hf|wss?)://", re.IGNORECASE)
_HARMLESS_MAGICS = """matplotlib pdef pdoc pinfo pinfo2 precision prun psearch psource pwd who who_ls whos time timeit
    capture writefile""".split()  # noqa: SIM905
_RUN_AS_COMMANDS = ("!", "sx", "system", "bash", "sh", "rm", "mv", "cp", "pip", "conda")
_LOOKS_LIKE_A_FILE = re.compile(r"(?:~|\.\.)?[/\\].+|.*\.[A-Za-z]\w{0,7}")  # unlike the "records" of to_dict()
_STEERS_LATER_RUNS = re.compile(r"\..*|(?:AGENTS|CLAUDE)\.md|pyproject\.toml|.*\.ipynb", re.IGNORECASE)


@dataclass(frozen=True)
class Forecast:
    """Each phrase reads on from "it seems to"."""

    variables: tuple[str, ...] = ()  # such as "change df"
    files: tuple[str, ...] = ()
    concerns: tuple[str, ...] = ()  # why `approve auto` asks
    irreversible: tuple[str, ...] = ()  # nouns, such as "a request that writes"

    def lines(self, *, is_scratch: bool, is_auto: bool) -> list[str]:
        """Return the sentences for a question. That of scratch code has said already why it is asked."""
        changes = [*(() if is_scratch else self.variables), *self.files]
        lines = [f"It seems to {_listed(changes)}."] if changes else []
        if self.concerns and (is_auto or not is_scratch):
            start = "You are asked because it" if is_auto else "It also" if changes else "It"
            lines.append(f"{start} seems to {_listed(list(self.concerns))}.")
        return lines + ([f"Undo can't take back {few(self.irreversible)}."] if self.irreversible else [])


def _listed(phrases: list[str]) -> str:
    return f"{', '.join(phrases[:-1])}, and {phrases[-1]}" if len(phrases) > 1 else phrases[0]


class Forecaster:
    """`limit_mb` gives the room for copies of values."""

    def __init__(self, shell: Any, masker: Masker, limit_mb: Callable[[], int]) -> None:
        self._shell, self._masker, self._limit_mb = shell, masker, limit_mb

    def of_call(self, call: ActiveCall) -> Forecast | None:
        """Return the forecast for code or a file tool's write, and None for any other call. It may take a while."""
        assert call.tool is not None
        policy = call.tool.policy
        if policy.workspace and not policy.only_reads:
            return Forecast(concerns=tuple(_concerns_of_write(str(policy.workspace.resolve(call.values["path"])))))
        if policy.code is None:
            return None
        facts = KernelNamespace(self._shell).facts(policy.code(call.values))
        if policy.only_reads:  # it is confined
            return Forecast()
        return self.of_code(facts, call.attached.get(Refusal), call.scope.check)

    def of_code(self, facts: CodeFacts, refusal: Refusal | None, check: Check) -> Forecast:
        """`refusal` is what the code was seen to try on a confined copy."""
        namespace = self._shell.user_ns
        written = {path for path in facts.paths if path.use in WRITING and _is_a_file(path)}
        read = {path.text for path in facts.paths if path.use in ("reads", "names")}
        if refusal and refusal.path and refusal.kind == "read":
            read.add(refusal.path)
        elif refusal and refusal.path and not any(key_of(path.text) == refusal.path for path in written):
            written.add(PathUse(refusal.path, "overwrites"))
        irreversible = outside.foreseen(facts, namespace)
        concerns = [
            *_concerns_of_reach(facts, libraries_of(facts, namespace), refusal.kind if refusal else ""),
            *(["write to a database that undo can't restore"] if facts.writes_sql and irreversible else []),
            *(concern for path in written for concern in _concerns_of_write(path.text, path.use == "deletes")),
            *(f"read the key file {_shown(path)}" for path in sorted(read) if _is_key_file(path)),
            *(f"use the secret {name}" for name in self.secrets_named(facts)),
            *(f"change {name}, which can't be copied" for name in self._without_copy(facts, check)),
        ]
        return Forecast(
            _of_variables(facts, namespace),
            _of_files(written, writes_sql=facts.writes_sql and not irreversible),
            tuple(sorted(set(concerns))),
            tuple(irreversible),
        )

    def secrets(self) -> tuple[set[str], set[str]]:
        """Return the variables that hold a secret, and the names of those in the environment."""
        return secret_variables(self._shell, self._masker), secrets_in_environment(self._masker)

    def secrets_named(self, facts: CodeFacts) -> list[str]:
        in_variables = secret_variables(self._shell, self._masker, facts.reads)
        return sorted(in_variables | secrets_in_environment(self._masker, set(facts.texts)))

    def _without_copy(self, facts: CodeFacts, check: Check) -> Iterator[str]:
        """Yield the variables that the code changes in place, and that undo could not put back."""
        namespace, room = self._shell.user_ns, self._limit_mb() * 10**6
        changed = KernelNamespace(self._shell).variables(facts.changes & facts.reads)
        for name in sorted(changed - connections_in(facts, namespace)):
            found = survey([namespace[name]], check)
            room -= found.size
            if found.digest is None or room < 0 or not found.sees_all:
                yield name


def connections_in(facts: CodeFacts, namespace: Mapping[str, Any]) -> set[str]:
    """Return the variables that lead to a database, whose changes are judged by the SQL. It works on any thread."""
    of_sqlite = {name for name in facts.reads if library_of(type(namespace.get(name))) == "sqlite3"}
    return of_sqlite | outside.connections_among(facts, namespace)


def libraries_of(facts: CodeFacts, namespace: Mapping[str, Any]) -> set[str]:
    """Return the dotted names of what the code imports, and of the libraries that its variables come from."""
    found = set(facts.imports)
    for value in (namespace[name] for name in facts.reads if name in namespace):
        if kind_of(value) == "module":
            found |= {value.__name__, *(f"{value.__name__}.{attribute}" for attribute in facts.attributes)}
        elif kind_of(value) in ("function", "type"):
            found.add(str(value.__module__))
        else:
            found.add(library_of(type(value)))
    return found | {f"{module}.{attribute}" for module in facts.imports for attribute in facts.attributes}


def _concerns_of_reach(facts: CodeFacts, libraries: set[str], refused: str) -> Iterator[str]:
    def uses(names: list[str]) -> bool:
        return any(f"{library}.".startswith(f"{name}.") for library in libraries for name in names)

    if refused == "network" or facts.sends or uses(_NETWORK) or any(map(_URL.match, facts.texts)):
        yield "use the network"
    of_os = {name for name in facts.attributes if "os" in libraries and _OF_OS.fullmatch(name)}
    if refused == "program" or facts.commands or uses(_STARTS_PROGRAMS):
        yield "start a program"
    else:
        yield from (f"call os.{name}" for name in of_os)
    yield from (f"use the magic %{name}" for name in facts.magics.difference(_HARMLESS_MAGICS, _RUN_AS_COMMANDS))


def _is_a_file(path: PathUse) -> bool:
    return path.use == "deletes" or bool(_LOOKS_LIKE_A_FILE.fullmatch(path.text)) or os.path.isfile(path.text)


def _is_key_file(text: str) -> bool:
    path = PurePath(key_of(text.replace("\0", "")))
    return os.path.isfile(path) and (holds_keys(path) or holds_keys(PurePath(text)) or is_ours(path, own_folders()))


def _concerns_of_write(text: str, deletes: bool = False) -> Iterator[str]:
    path, here = Path(key_of(text.replace("\0", ""))), Path(key_of(os.getcwd()))
    if not path.is_relative_to(here):
        yield f"change {_shown(text)}, which is outside the working folder"
    elif path == here and deletes:
        yield "delete the working folder"
    elif holds_keys(path) or any(map(_STEERS_LATER_RUNS.fullmatch, path.relative_to(here).parts)):
        yield f"change {_shown(text)}, which holds settings, keys or a notebook"


def _shown(text: str) -> str:
    return one_line(for_user(text.replace("\0", "")), 120)


def _of_variables(facts: CodeFacts, namespace: Mapping[str, Any]) -> tuple[str, ...]:
    existing = {name for name in facts.makes if name in namespace and kind_of(namespace[name]) != "module"}
    new = facts.binds - namespace.keys() - facts.aliases
    groups = {"change": existing - facts.aliases, "create": new}
    return tuple(f"{verb} {few(sorted(names), 6)}" for verb, names in groups.items() if names)


def _of_files(written: set[PathUse], *, writes_sql: bool) -> tuple[str, ...]:
    groups: dict[str, set[str]] = {"write": set(), "overwrite": set(), "add to": set(), "delete": set()}
    for path in written:
        exists = any(map(os.path.lexists, named_files(dataclasses.replace(path, use="overwrites"))))
        verb = {"deletes": "delete", "appends": "add to"}.get(path.use, "overwrite" if exists else "write")
        groups[verb].add(_shown(path.text))
    phrases = [f"{verb} {few(sorted(names), 6)}" for verb, names in groups.items() if names]
    return (*phrases, *(["write to a database"] if writes_sql else []))
