"""Tells from a name and a value whether that is a secret."""

import functools
import re
from typing import Literal

_SECRET_NAME = re.compile(
    r"(^|_)(secrets?|passw(or)?ds?|passphrase|credentials?|creds|(api|access|private|auth)_?keys?)(_|$)"
)
_METADATA_SUFFIX = re.compile(r"_(file|path|dir|url|name|field|column|col|length|prompt)$")
_LANGUAGE_TOKEN = re.compile(r"(^|_)(pad|eos|bos|unk|sep|cls|mask|start|end|stop|next|last|first|per)_token$")
_SIGN_IN_TOKEN = re.compile(r"(^|_)((access|api|o?auth|bearer|bot|refresh)_token|pwd|authorization)$")
_DATA_KEY = re.compile(
    r"(^|_)(batch|cache|cell|column|composite|customer|dict|foreign|group|hash|index|item|join|label|lookup|merge|"
    r"object|order|partition|patient|primary|product|record|row|s3|sample|sort|subject|surrogate|unique)_key$"
)
_PLAIN_SETTING = re.compile(
    r"(^|_)(account|database|dbname|email|host|hostname|id|project|region|schema|scopes?|server|type|uri|user|username)$"
)
_LETTER_MEETS_DIGIT = re.compile(r"[A-Za-z]\d|\d[A-Za-z]")
_WORDS = re.compile(r"(?:[A-Z][a-z]++|[a-z]{2,}+|[\d\W_]++)++")
_LONGEST = 4_000  # characters of a value that are judged


def _words(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower().rstrip("_0123456789")


@functools.lru_cache(maxsize=4096)
def kind_of_name(name: str) -> Literal["secret", "token", "key", ""]:
    """Return "secret" if the name leaves no doubt, "token" or "key" if it may also be data's, and otherwise ""."""
    words = _words(name)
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


def is_secret(name: str, value: object) -> bool:
    """Return whether one of the user's values is to be masked. Under the name of a token or key, the value decides."""
    kind = kind_of_name(name)
    if kind in ("secret", "") or type(value) is not str:
        return kind == "secret" and not (value is None or isinstance(value, bool | float))
    text = value[:_LONGEST].strip()
    if re.search(r"\s|://", text) or not text.isascii():
        return False
    if kind == "key":
        return _is_random(text) and not _DATA_KEY.search(_words(name))
    has_both = bool(re.search(r"\d", text) and re.search(r"[A-Za-z]", text))
    return _is_random(text) or (has_both and len(text) >= 16) or (len(text) >= 12 and is_mixed(text))


def is_secret_field(name: str, value: object) -> bool:
    """As is_secret, for a table's column or a field of JSON. There, a key in one case of letters is a row's id."""
    is_id = kind_of_name(name) == "key" and type(value) is str and (value.islower() or value.isupper())
    return not is_id and is_secret(name, value)


def is_plain_setting(name: str) -> bool:
    """Return whether an entry among credentials is no secret itself, such as a host or a user."""
    return bool(_PLAIN_SETTING.search(words := _words(name)) or _METADATA_SUFFIX.search(f"_{words}"))


def is_mixed(text: str) -> bool:
    """Return whether letters and digits alternate more than they do in a name."""
    return len(_LETTER_MEETS_DIGIT.findall(text)) >= 3


def _is_random(text: str) -> bool:
    """Return whether the text looks generated, unlike words and ids such as TCGA-A1-A0SB-01A."""
    if any(map(is_mixed, re.findall(r"[A-Za-z0-9]{16,}", text))):
        return True
    return len(text) >= 16 and len(re.findall(r"[a-z][A-Z]", text)) >= 2 and not _WORDS.fullmatch(text)
