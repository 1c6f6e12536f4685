"""Finds secrets in any text by their form, or by what stands around them.

Every repeat in these patterns is bounded, or can start only once in a run of characters, so the time is linear.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from . import secret_settings
from .secrets import is_mixed, is_placeholder, is_random, is_secret, looks_like_a_password, role_of_name


class SecretSpan(NamedTuple):
    start: int
    end: int
    label: str  # "key" or "password"


def _is_real(value: str) -> bool:
    return not is_placeholder(value)


def _is_generated(value: str) -> bool:
    """Whether it looks generated, unlike "sk-learn-pipeline-2024"."""
    return is_random(value) or any(is_mixed(part) and len(part) >= 10 for part in re.split(r"[-_]", value[:200]))


@dataclass(frozen=True)
class _Rule:
    """A pattern whose last matching group is the secret. It is tried only on text that holds one of the hints."""

    hints: str  # in lower case, between spaces
    pattern: str
    accepts: Callable[[str], bool] = _is_real
    label: str = ""  # by default, it goes by the value

    def find(self, text: str) -> Iterator[SecretSpan]:
        for found in re.finditer(self.pattern, text, re.ASCII | re.MULTILINE):
            group = found.lastindex or 0
            if self.accepts(found[group]):
                yield SecretSpan(*found.span(group), self.label or _label(found[group]))


class _Rules:
    """Tries only the rules whose hints are in a text, as a plain search is many times quicker than a pattern."""

    def __init__(self, *rules: _Rule) -> None:
        self._rules = rules
        self._hints: dict[str, list[tuple[str, int]]] = {}  # each with its rule's number, by their first character
        for number, rule in enumerate(rules):
            for hint in rule.hints.split():
                self._hints.setdefault(hint[0], []).append((hint, number))

    def find(self, text: str, lowered: str) -> list[SecretSpan]:
        likely = [pair for first in self._hints if first in lowered for pair in self._hints[first]]
        numbers = {number for hint, number in likely if hint in lowered}
        return [finding for number in sorted(numbers) for finding in self._rules[number].find(text)]


def _format(hints: str, pattern: str, accepts: Callable[[str], bool] = bool) -> _Rule:
    return _Rule(hints, rf"(?<![A-Za-z0-9])(?:{pattern})", accepts, "key")


_FORMATS = _Rules(
    _format("sk-", r"sk-(?:ant|proj|or|svcacct|admin)-[\w-]{16,}"),
    _format("sk-", r"sk-[\w-]{20,}", _is_generated),
    _format("k_live k_test whsec_", r"(?:[sr]k_(?:live|test)|whsec)_\w{16,}"),
    _format("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"gh[pousr]_\w{30,}|github_pat_\w{30,}"),
    _format("glpat- tvly- xox xapp- gocspx-", r"(?:glpat|tvly|xox[abeprs]|xapp|GOCSPX)-[\w-]{20,}"),
    _format("hf_ gsk_ npm_ r8_ shpat_ dop_v1_ ntn_", r"(?:hf|gsk|npm|r8|shpat|dop_v1|ntn)_[A-Za-z0-9]{30,}"),
    _format("xai- pplx- nvapi- lsv2_ dckr_pat_", r"(?:xai-|pplx-|nvapi-|lsv2_|dckr_pat_)[\w-]{25,}", _is_generated),
    _format("akia asia", r"(?:AKIA|ASIA)[0-9A-Z]{16}(?![A-Za-z0-9])"),
    _format("aiza pypi-age", r"AIza[\w-]{35}|pypi-AgE[\w-]{30,}"),
    _format("ya29. hvs. dapi", r"(?:ya29|hvs)\.[\w-]{24,}|dapi[0-9a-f]{32}"),
    _format("sg. age-secret", r"SG\.[\w-]{22}\.[\w-]{43}|AGE-SECRET-KEY-1[0-9A-Z]{58}"),
    _format("k.eyj", r"[ps]k\.eyJ[\w-]{20,}+\.[\w-]{20,}"),  # Mapbox's
    _format(":aa", r"\d{8,10}:AA[\w-]{33}"),  # a Telegram bot's
    _format("eyj", r"(?<![_-])eyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{10,}"),
    _Rule(
        "-----begin",
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:(?:[\w+/=:,.\s\\]|-(?!----))*+-----END [A-Z ]{0,40}-----|(?:\s*+[\w+/=\\]{16,}+)*+)",
        bool,
        "key",
    ),
)

_STRING = r"""(?:"([^"\n]{1,200})"|'([^'\n]{1,200})')"""
_ARGUMENT = rf"""(?:{_STRING}|([^\s"'`;|&<>\\-][^\s"'`;|&<>\\]{{0,200}}))"""  # of a command
_USER = r"""(?:"[^"\n]{0,100}"|'[^'\n]{0,100}'|[\w.]{1,60})"""
_SECRET_NAME = r"[\w.-]{0,80}?(?i:password|passwd|pwd|_pass|secret(?:[._]?(?:access[._]?)?key)?|api[._-]?key|_token)"

_CONTEXTS = _Rules(
    # Addresses. A password that is typed into one may hold any character, but a port and a path are none.
    _Rule(
        "://",
        r"""://[\w.%+@-]{0,100}:(?!\d{1,5}[/?#])([^\s"'<>`]{1,200}?)@(?=[\w.\[{$/-])"""
        r"""(?![^\s"'<>`/?,;]{0,200}@|[^\s"'<>`,;=]{0,60}@[\w.-]{1,100}[:/])""",
        label="password",
    ),
    _Rule("://", r"://([\w-]{20,200})@", is_random),
    _Rule("sqlplus thin: connect", r"(?:sqlplus |thin:|connect\([\"'])\w{1,60}/([^\s\"'@/]{1,100})@"),
    _Rule("sig= signature=", r"(?i)[?&](?:sig|[\w-]{0,10}signature)=([\w%+/=-]{20,})", is_mixed),
    _Rule("hooks.slack webhooks/ /hook/", r"(?:slack\.com/services|/api/webhooks|/bot/v2/hook)/([\w/-]{20,})"),
    # Headers
    _Rule("bearer", r"(?i)\bbearer ([\w.~+/=-]{12,})", lambda value: is_secret("token", value)),
    _Rule("authorization", r"(?i)authorization\W{1,6}(?:basic|token|bearer|api-?key) ([\w.~+/=-]{8,})", is_mixed),
    _Rule("basic", r"(?i)authorization\W{1,6}basic ([A-Za-z0-9+/]{8,}=*)"),
    _Rule("sess", r"(?i)(?:cookie\W[^\n]{0,200}?sess\w{0,10}|(?:php|j)sess(?:ion)?id)=([\w.%-]{16,})", is_mixed),
    # Commands
    _Rule("--pass", rf"--pass(?:word|wd|phrase)? {_ARGUMENT}"),
    _Rule("token key secret", rf"--[\w-]{{0,30}}(?:token|key|secret) {_ARGUMENT}", lambda v: is_secret("token", v)),
    _Rule("mysql mariadb", rf"\b(?:mysql|mariadb)\w{{0,10}} [^\n|;]{{0,200}}?(?<= )-p{_ARGUMENT}"),
    _Rule(
        "sshpass login mongo",
        rf"\b(?:sshpass|(?:docker|az) login|mongo\w{{0,10}}) [^\n|;]{{0,200}}?(?<= )-p {_ARGUMENT}",
    ),
    _Rule(
        "sqlcmd redis-cli", rf"\b(?:sqlcmd [^\n|;]{{0,200}}?(?<= )-P|redis-cli [^\n|;]{{0,200}}?(?<= )-a) {_ARGUMENT}"
    ),
    _Rule("zip", rf"\b(?:un)?zip (?:-\w{{1,5}} ){{0,5}}-P {_ARGUMENT}"),
    _Rule("sudo", rf"\becho {_ARGUMENT} ?\| ?sudo -S"),
    _Rule("smbclient", r"""\bsmbclient [^\n|;]{0,200}?-U ["']?[\w.\\/-]{1,100}%([^\s"'`;|]{1,200})"""),
    _Rule("curl", r"""\bcurl [^\n|;]{0,300}?(?<= )(?:-u ?|--user )["']?[\w.@-]{1,100}:([^\s"'`;|]{1,200})"""),
    _Rule("env setx configure", rf"(?:%env|%set_env|\bsetx|\bENV|configure set) {_SECRET_NAME} {_ARGUMENT}"),
    # Code
    _Rule(
        "identified password secret",
        r"(?:(?i:identified (?:with \w{1,40} )?by|with password)|\bPASSWORD|\bSECRET) '([^'\n]{1,200})'",
    ),
    _Rule("auth login", rf"(?:auth ?= ?|Auth|\.login|authenticate)\(\s{{0,40}}{_USER},\s{{0,40}}{_STRING}"),
    _Rule("set_password ftp", rf"(?:set_password|\bFTP(?:_TLS)?)\({_USER}, ?{_USER}, ?{_STRING}"),
    _Rule("pass pw", rf"\w, ?\w{{0,30}}?(?i:password|passwd|pwd?) = \(?{_USER}, ?{_STRING}"),
    _Rule(
        "pass pwd secret key token",
        rf"""(?:getenv|environ\.get|setdefault|putenv|\.option|\.config|\.set)\(["']{_SECRET_NAME}["'], ?{_STRING}""",
    ),
    # Files in which tools keep them
    _Rule("</", rf"<{_SECRET_NAME}>([^<>\n]{{1,500}})</"),
    _Rule("value", rf"""(?:name|key)="{_SECRET_NAME}" value={_STRING}"""),
    _Rule("value:", rf"name: {_SECRET_NAME}\r?\n *value: {_ARGUMENT}"),
    _Rule(
        "login",
        r"(?:\bmachine \S{1,100}|\bdefault)(?:\s|\\n){1,20}login \S{1,100}?(?:\s|\\n){1,20}password ([^\s\\]{1,200})",
    ),
    _Rule(
        ":54 :64 :65 :*:",  # .pgpass
        r"""(?:^|["']|\\n)(?:[A-Za-z][\w.-]{0,100}|[\d.]{7,15}|\*):(?:[56]\d{3}|\*):[\w*-]{1,63}:[a-z_*][\w.@-]{0,62}:"""
        r"""([^\s:"'\\]{4,200})(?=\r?$|["']|\\n)""",
    ),
    _Rule("username", r"""username["']: ?["'][^"'\n]{1,100}["'],(?:\s|\\n){0,40}["']key["']: ?["']([0-9a-f]{32})"""),
    _Rule("key: ", r"url: \S{1,200}?(?:\r?\n|\\n)key: ([\w:-]{30,100})"),  # .cdsapirc
    # Sentences
    _Rule(
        "password passcode",
        r"""(?i)\bpass(?:word|code)(?: (?:for|of|to) [^\n:]{1,40}?)?(?: is:?| was|:)? """
        r"""["'`*]{0,2}([^\s"'`*]{5,99}[^\s"'`*.,;)])""",
        lambda value: looks_like_a_password(value, shortest=6) and _is_real(value) and not re.search(r"[(\[=]", value),
    ),
)

_HEADER = re.compile(r"""^(?:[\w "'.()-]{0,40}([,;\t]))(?:[\w "'.()-]{0,40}\1){0,40}[\w "'.()-]{1,40}\r?$""", re.M)
_LINE = re.compile(r"\n([^\n\r]*)\r?")


def _in_columns(text: str) -> Iterator[SecretSpan]:
    """Yield the cells of a CSV table's columns of passwords and keys."""
    done = 0
    for header in _HEADER.finditer(text):
        if header.start() < done or not any(hint in header[0].lower() for hint in ("passw", "secret", "key", "token")):
            continue
        names = [name.strip("\"' \r") for name in header[0].split(header[1])]
        is_code = "'" in header[0] or f"{header[1]} " in header[0] or "(" in header[0]
        line_above = text[max(0, header.start() - 2_000) : max(0, header.start() - 1)].rpartition("\n")[2]
        if is_code or line_above.count(header[1]) == len(names) - 1:  # then this is a row
            continue
        columns = {at for at, name in enumerate(names) if role_of_name(name) == "password"}
        done = header.end()
        while columns and (line := _LINE.match(text, done)):
            cells = line[1].split(header[1])
            if len(cells) != len(names):
                break
            start = line.start(1)
            for at, cell in enumerate(cells):
                if at in columns and len(cell) > 3 and _is_real(cell.strip('"')) and not re.search(r"[ (]", cell):
                    yield SecretSpan(start, start + len(cell), _label(cell))
                start += len(cell) + 1
            done = line.end()


def _label(value: str) -> str:
    return "key" if len(value) >= 12 and is_mixed(value[:200]) else "password"


def keys_in(text: str) -> list[SecretSpan]:
    """Return the keys in well-known formats."""
    return _FORMATS.find(text, text.lower())


def secrets_in_context(text: str) -> list[SecretSpan]:
    """Return the secrets that are known by what stands around them."""
    lowered = text.lower()
    found = _CONTEXTS.find(text, lowered)
    if any(map(lowered.__contains__, secret_settings.HINTS)):
        found += (
            SecretSpan(start, end, _label(text[start:end])) for start, end in secret_settings.secret_settings(text)
        )
        found += _in_columns(text)
    return found


def replaced(text: str, findings: list[SecretSpan]) -> str:
    """Return the text with a mask in the place of each finding. Those that overlap share one."""
    if not findings:
        return text
    pieces = []
    done = 0
    for start, end, label in sorted(findings, key=lambda finding: finding.start):
        if start >= done:
            pieces += [text[done:start], f"[masked:{label}]"]
        done = max(done, end)
    return "".join([*pieces, text[done:]])
