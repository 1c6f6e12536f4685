"""Finds the secrets that follow a name, as in `password: VALUE`, in code, settings files, addresses and logs.

The hard part is a value without quotes: in `password=pw` it is code, and in `UID=ann;PWD=sunshine;` it is not.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from .secrets import is_placeholder, is_secret, is_secret_field, role_of_name

HINTS = ("pass", "pw", "secret", "token", "key", "auth", "cred", "kennwort", "appid")
_REACH = 200  # characters that are looked at on either side of a name, which keeps the search linear

_END_OF_NAME = re.compile(
    rf"""(?P<end>(?:{"|".join(HINTS)})[\w-]{{0,30}}+)(?P<quote>\\?["'])?\]?(?::[ ]?str\b)?
    (?P<separator>[ \t]{{0,40}}+(?::=|=>|<-|=(?!=)|:)[ \t]{{0,40}}+)""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_START_OF_NAME = re.compile(r"(?:n(?!\\)|[^\Wn]|-)*+")  # read backwards; the n of \n is no part of it
_QUOTED = re.compile(r"""(?:SecretStr\(|[rbuf])?(?P<quote>"{3}|'{3}|\\?["'])(?P<value>.{1,1000}?)(?<!\\)(?P=quote)""")
_BRACED = re.compile(r"\{(?P<value>[^\s{}\"']{1,200})\}(?=[;\"']|$)")  # as ODBC quotes
_BARE = re.compile(r"""(?:[^\s"'`;,&|<>\\]|[,&](?![\s"'\\&]|$|[\w.-]{1,30}=)|\\(?![nrt"']))++""")
_CODE = re.compile(r"[A-Za-z_][\w.]*(\[.*|\(|\(.*\))|[(\[{!].*|-?\d{1,3}|-?\d*\.\d+%?")
_MORE_WORDS = re.compile(r"(?: [^\s\"'`;=(]{1,40}){1,8}(?=;)")  # a connection string's value runs to the semicolon
_PHRASE = re.compile(r"\w{1,40}(?: [\w!?]{1,40}){1,8}(?=\r?\n|\\n|$)")
_AFTER_A_STRING = re.compile(r"[\s)\]},+%]|\.format")
_START_OF_LINE = re.compile(r"(?:\n|\\n|^)(?:\S+:\d+: | *\d+\t)?(?:[#;] ?)?(?P<indent>[ \t]*(?:- )?)(?:\w+\.)*$")
_END_OF_LINE = re.compile(r"[ \t]*(?:$|[\r\n#]|\\[rn])")
_OF_A_LOGIN = re.compile(r"(?i)^\[[\w .-]+\]\r?$|(user|username|login|host)[\"']? ?[:=]", re.MULTILINE)
_IN_CONNECTION = re.compile(r"(?:[;?&]|; |\w=[^\s,=]+ )$")


@dataclass(frozen=True)
class _Setting:
    name: str
    separator: str
    value: str
    before: str  # the text just ahead of the name
    after: str  # the text just behind the value


def secret_settings(text: str) -> Iterator[tuple[int, int]]:
    """Yield where each secret value starts and ends."""
    done = 0
    for head in _END_OF_NAME.finditer(text):
        if head.start() >= done and (span := _secret_after(head)):
            done = span[1]
            yield span


def _secret_after(head: re.Match[str]) -> tuple[int, int] | None:
    text = head.string
    ahead = text[max(0, head.start() - _REACH) : head.start()]
    start = _START_OF_NAME.match(ahead[::-1])
    assert start
    name = start[0][::-1] + head["end"]
    before = ahead[: len(ahead) - start.end()]
    if before.endswith(("[masked:", "[masked:$")) or not (name := _as_judged(name, before)):
        return None
    is_field = head["quote"] and not before[:-1].endswith("environ[")
    judge = is_secret_field if is_field else is_secret

    if quoted := _QUOTED.match(text, head.end()):
        value = quoted["value"]
        is_in_a_string = before.rpartition("\n")[2].count(quoted["quote"]) % 2 and not head["quote"]
        if is_in_a_string and _AFTER_A_STRING.match(value):  # as in input("Password: "), where the quote ends one
            return None
        return quoted.span("value") if judge(name, value) and not is_placeholder(value) else None

    braced = _BRACED.match(text, head.end())
    if braced and not re.fullmatch(r"[A-Za-z_][\w.]*(\[.*\]|\(.*\)|![rs])?", braced["value"]):
        return braced.span("value") if judge(name, braced["value"]) else None

    bare = _BARE.match(text, head.end(), head.end() + _REACH)
    if not bare or head["quote"]:  # after a quoted name, it is a number or code
        return None
    if (words := _PHRASE.match(text, head.end())) and role_of_name(name) == "password" and _is_in_yaml(head, before):
        return words.span()
    value = _without_closers(bare[0])
    end = head.end() + len(value)
    setting = _Setting(name, head["separator"], value, before, text[end : end + 50])
    if is_placeholder(value) or not judge(name, value) or _is_code(setting):
        return None
    if len(value) == _REACH and (whole := _BARE.match(text, head.end())):
        end = whole.end()
    elif before.endswith(";") and (more := _MORE_WORDS.match(text, end)):
        end = more.end()
    return head.end(), end


def _as_judged(name: str, before: str) -> str:
    """Return the name by which to judge the value, or "" if it names no secret."""
    if name == "PWD":  # ODBC's. The shell's holds a path, which is no secret
        return "DB_PWD"
    if name.lower() in ("pass", "pw") and _OF_A_LOGIN.search(before):
        return "password"
    if name.lower() == "pass" and re.search(r"[a-z] $", before):  # the first pass
        return ""
    if role_of_name(name):
        return name
    return "key" if name.lower().endswith("key") and name.isalpha() else ""  # as in ?appkey=


def _is_in_yaml(head: re.Match[str], before: str) -> bool:
    """Whether the name is an entry below a key in lower case. A docstring's "Args:" has lines of the same form."""
    is_nested = re.search(r"(?:^|\n|\\n) *[a-z_]+:(?:(?:\r?\n|\\n) +[a-z_]+: \S+)*(?:\r?\n|\\n) +$", before)
    return ":" in head["separator"] and bool(is_nested)


def _without_closers(value: str) -> str:
    """Drop the brackets and the full stop that end the code or the sentence around a value."""
    is_call = re.match(r"[\w.]+[(\[]", value)
    return value if is_call else value.rstrip(")]}.") or value


def _is_code(setting: _Setting) -> bool:
    """Whether a value without quotes is a variable or an expression, or a word of a sentence."""
    value = setting.value
    is_open_call = re.match(r"[A-Za-z_][\w.]*\(", value) and setting.after[:1] in (",", '"', "'")
    if is_open_call or (_CODE.fullmatch(value) and not _is_generated(value)):
        return True
    if re.fullmatch(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)+", value) and not _is_generated(value):
        return bool("_" in value or role_of_name(value) or not _stands_where_settings_do(setting))
    if not re.fullmatch(r"\w+", value) or _is_generated(value):
        return False
    if ("_" in value and value.islower()) or (role_of_name(value) and not value[-2:].isdigit()):
        return True  # db_pass, or pw2
    is_plain = value.isalpha() or value.isdigit()
    return is_plain and not _stands_where_settings_do(setting)


def _is_generated(value: str) -> bool:
    return "(" not in value and "[" not in value and is_secret("key", value)


def _stands_where_settings_do(setting: _Setting) -> bool:
    """Whether it is part of a connection string, a command, or a settings file."""
    if setting.separator == "=":
        is_in_connection = _IN_CONNECTION.search(setting.before[-60:]) or setting.after.startswith(";")
        is_in_command = setting.name.startswith("-") or (setting.name.isupper() and setting.after[:1] not in (",", ")"))
        if is_in_connection or is_in_command:
            return True
    line = _START_OF_LINE.search(setting.before)
    if not line or not _END_OF_LINE.match(setting.after):
        return False
    if ":" in setting.separator:
        return True
    is_python = line["indent"] or setting.before.endswith("self.")
    return not is_python and (setting.separator == "=" or bool(_OF_A_LOGIN.search(setting.before)))
