"""Tells from a name and a value whether that is a secret."""

import functools
import itertools
import re
from typing import Any, Literal

_SECRET_NAME = re.compile(
    r"(^|_)(secrets?|passw(or)?ds?|passphrase|credentials?|creds|(api|access|private|auth)_?keys?)(_|$)"
)
_METADATA_SUFFIX = re.compile(r"_(file|path|dir|url|name|field|column|col|length|prompt)$")
_LANGUAGE_TOKEN = re.compile(r"(^|_)(pad|eos|bos|unk|sep|cls|mask|start|end|stop|next|last|first|per)_token$")
_SIGN_IN_TOKEN = re.compile(r"(^|_)((access|api|o?auth|bearer|bot|refresh)_token|pwd|authorization)$")
_DATA_KEY = re.compile(
    r"(^|_)(batch|cache|cell|column|composite|customer|dict|foreign|group|hash|index|item|join|label|lookup|merge|"
    r"idempotency|public|object|order|partition|patient|primary|product|record|row|s3|sample|sort|subject|surrogate|unique)_key$"
)
_PLAIN_SETTING = re.compile(
    r"(^|_)(account|database|dbname|email|host|hostname|id|project|region|schema|scopes?|server|type|uri|user|username)$"
)
_LETTER_MEETS_DIGIT = re.compile(r"[A-Za-z]\d|\d[A-Za-z]")
_WORDS = re.compile(r"(?:[A-Z][a-z]++|[a-z]{2,}+|[\d\W_]++)++")
_LONGEST = 4_000  # characters of a value that are judged
_ENTRIES = 50  # of a list or dict that are judged

_SERVICES = (
    "admin|db|database|email|ftp|gmail|ldap|login|mail|mongo|mysql|ora|pg|postgres|proxy|redis|root|smtp|sql|ssh"
)
_PASSWORD_NAME = re.compile(
    rf"""(passw(or)?ds?|passwort|kennwort|passphrase|passcode|pwd)(_|$)
    | (^|_)(api|access|account|auth|private|secret|subscription)_?keys?(_|$)
    | (^|_)({_SERVICES})_?(pass|pw)$
    | (^|(^|_)(api|app|aws|client|consumer|jwt|session|shared|signing|webhook)_?)secret$
    | (^|_)(access|api|o?auth|bearer|bot|refresh)_?token$""",
    re.VERBOSE,
)
_DOUBTFUL_NAME = re.compile(
    r"(^|_)(secrets?|credentials?|creds)(_|$)|(^|_)(auth|authorization|pass|pw|key_data|appid)$"
)
_ABOUT_A_SECRET = re.compile(
    r"_(at|changed|count|date|env|error|expiry|expires|header|hint|label|len|policy|reset|score|status|strength|type"
    r"|used|var)$|^(has|is|n|num|use|needs?|requires?)_|(^|_)(page|continuation|sync)_token$"
    r"|(^|_)(band|first|high|low|mountain|qc|second)_pass$"
)
_PLACEHOLDER = re.compile(
    r"""\[masked:.* | \$\{?[A-Z_]+\d?\}? | \$[a-z_]+\d? | \$[({].* | .*\{[A-Za-z_ {][^{}]*\}.* | \{\d?\}? | \{\w+[\[(].*
    | <.*> | %s | %\(\w+\)s | %\w+%
    | [\W_]* | (\w{1,4}-)?(?i:x+|\.+|\*+|…) | (~|\.{0,2}|[A-Z]:)[/\\][\w. /\\-]* | [A-Z]+(_[A-Z]+)+
    | (?i: your[\W_]?[a-z\W_]* | [a-z\W_]*[\W_](password|pass|pwd|key|token|secret|here)([\W_][a-z\W_]*)?
         | (password|pass|pwd|pw|key|token|secret)([\W_][a-z\W_]*)?
         | none|null|nil|nan|true|false|yes|no|on|off|n/a|str|string|text|bytes|int|any|object|varchar|bool|empty|unset
         | required|optional|hidden|redacted|incorrect|invalid|expired|missing|example|dummy|todo|changeme)""",
    re.VERBOSE,
)


def words_of(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower().rstrip("_0123456789")


@functools.lru_cache(maxsize=4096)
def kind_of_name(name: str) -> Literal["secret", "token", "key", ""]:
    """Return "secret" if the name leaves no doubt, "token" or "key" if it may also be data's, and otherwise "".

    Records rest on it through looks_secret(), so its answers must never change. role_of_name() is today's rule.
    """
    words = words_of(name)
    if _METADATA_SUFFIX.search(words) or _LANGUAGE_TOKEN.search(words) or name in ("PWD", "OLDPWD"):
        return ""
    if _SECRET_NAME.search(words) or _SIGN_IN_TOKEN.search(words):
        return "secret"
    last = words.rpartition("_")[2]
    return "token" if last == "token" else "key" if last == "key" else ""


def looks_secret(name: str, value: object) -> bool:
    """Return whether a named value may be a secret. It errs towards yes, which suits headers and settings.

    Records leave such values out of their digests, so its answers must never change.
    """
    kind = kind_of_name(name)
    if kind == "key":
        return type(value) is str and not re.fullmatch(r"[A-Za-z_ .]*\d{0,4}|.{0,11}", value)
    return bool(kind)


@functools.lru_cache(maxsize=4096)
def role_of_name(name: str) -> Literal["password", "doubtful", "token", "key", ""]:
    """Return "password" if the name leaves no doubt, and "" if it names no secret. Otherwise the value decides.

    A "doubtful" name has other meanings too, as `credentials` has for a nurse.
    """
    words = words_of(name)
    if any(form.search(words) for form in (_METADATA_SUFFIX, _LANGUAGE_TOKEN, _ABOUT_A_SECRET, _DATA_KEY)):
        return ""
    if name in ("PWD", "OLDPWD"):
        return ""
    if _PASSWORD_NAME.search(words):
        return "password"
    if _DOUBTFUL_NAME.search(words):
        return "doubtful"
    last = words.rpartition("_")[2]
    return "token" if last == "token" else "key" if last == "key" else ""


def is_secret(name: str, value: object) -> bool:
    """Return whether one of the user's values is to be masked."""
    role = role_of_name(name)
    if role == "password":
        return not (value is None or isinstance(value, bool | float))
    if type(value) is not str:
        return role == "doubtful" and _holds_a_secret(name, value)
    text = value[:_LONGEST].strip()
    if role == "doubtful":
        return looks_like_a_password(re.sub(r"^(Bearer|Basic|Token) ", "", text))
    if not role or re.search(r"\s|://", text) or not text.isascii():
        return False
    if role == "key":
        return is_random(text)
    has_both = bool(re.search(r"\d", text) and re.search(r"[A-Za-z]", text))
    return is_random(text) or (has_both and len(text) >= 16) or (len(text) >= 12 and is_mixed(text))


def is_secret_entry(holder: str, name: str, value: object) -> bool:
    """As is_secret, for an entry of a dict or an attribute of an object that is named `holder`."""
    if role_of_name(holder) not in ("password", "doubtful") or is_plain_setting(name):
        return is_secret(name, value)
    if words_of(name) in ("pass", "pw", "key", "token"):
        return is_secret("password", value)
    return is_secret(name, value) or is_secret(holder, value)


def is_user_and_password(value: Any) -> bool:
    """Return whether a value is a pair such as ("ann", "sunshine")."""
    is_pair = type(value) is tuple and len(value) == 2 and all(type(item) is str for item in value)
    return is_pair and bool(re.fullmatch(r"[a-z][\w.@-]*", value[0]) and re.fullmatch(r"\S{6,}", value[1]))


def _holds_a_secret(name: str, value: Any) -> bool:
    """Whether a list, dict or object under a doubtful name is hidden whole. A table is judged by its columns."""
    if isinstance(value, dict):
        entries = [(str(key), item) for key, item in itertools.islice(dict.items(value), _ENTRIES)]
        is_a_login = any(key.lower() in ("host", "login", "user", "username") for key, _ in entries)
        return is_a_login or any(type(item) is str and is_secret_entry(name, key, item) for key, item in entries)
    if type(value) in (list, tuple, set, frozenset):
        texts = (item for item in itertools.islice(value, _ENTRIES) if type(item) is str)
        return is_user_and_password(value) or any(is_secret(name, text) for text in texts)
    is_data = value is None or isinstance(value, int | float) or hasattr(type(value), "shape")
    return not is_data


def looks_like_a_password(text: str, shortest: int = 8) -> bool:
    """Return whether a text looks chosen or generated as a secret, unlike a word, a title or a code such as ISO9001."""
    if len(text) < shortest or re.search(r"\s|://", text) or is_placeholder(text):
        return False
    is_name = re.fullmatch(r"[a-z]+\d{0,2}([_.-]([a-z]+\d{0,2}|\d+))+|[\w.+-]+@[\w-]+\.[\w.]+|.*\.[a-z]{2,4}", text)
    is_varied = re.search(r"[a-z]", text) and re.search(r"[\d!@#$%^*+=?~]", text)
    return is_random(text) or bool(is_varied and not is_name)


def is_placeholder(text: str) -> bool:
    """Return whether a text only stands where a secret would, as `{password}`, `$TOKEN`, `***` and a path do."""
    return len(text) <= 200 and bool(_PLACEHOLDER.fullmatch(text)) and (text[:1] == "[" or not is_random(text))


def is_secret_field(name: str, value: object) -> bool:
    """As is_secret, for a table's column or a field of JSON. There, a key in one case of letters is a row's id."""
    is_id = role_of_name(name) == "key" and type(value) is str and (value.islower() or value.isupper())
    return not is_id and is_secret(name, value)


def is_plain_setting(name: str) -> bool:
    """Return whether an entry among credentials is no secret itself, such as a host or a user."""
    return bool(_PLAIN_SETTING.search(words := words_of(name)) or _METADATA_SUFFIX.search(f"_{words}"))


def is_mixed(text: str) -> bool:
    """Return whether letters and digits alternate more than they do in a name."""
    return len(_LETTER_MEETS_DIGIT.findall(text)) >= 3


def is_random(text: str) -> bool:
    """Return whether the text looks generated, unlike words and ids such as TCGA-A1-A0SB-01A."""
    if any(map(is_mixed, re.findall(r"[A-Za-z0-9]{16,}", text))):
        return True
    return len(text) >= 16 and len(re.findall(r"[a-z][A-Z]", text)) >= 2 and not _WORDS.fullmatch(text)
