"""How earlier releases masked text. Their records hold digests of the results, so these must never change."""

import os
import re
from collections.abc import Callable

from .secrets import is_mixed, is_random, kind_of_name, words_of

SHORTEST = 12  # characters
_RECOGNISABLE = 20
_MASK = re.compile(r"\[masked:(\$?[\w.-]+)\]")
_DATA_KEY = re.compile(
    r"(^|_)(batch|cache|cell|column|composite|customer|dict|foreign|group|hash|index|item|join|label|lookup|merge|"
    r"object|order|partition|patient|primary|product|record|row|s3|sample|sort|subject|surrogate|unique)_key$"
)
_FORMATS = re.compile(
    r"(?<![A-Za-z0-9])(?:sk-(?:ant|proj|or|svcacct|admin)-[\w-]{16,}|sk-(?=[\w-]*\d)[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}"
    r"|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|hf_[A-Za-z0-9]{30,}|gsk_\w{30,}|xai-\w{30,}|tvly-[\w-]{20,}"
    r"|(?:AKIA|ASIA)[0-9A-Z]{16}(?![A-Za-z0-9])|AIza[\w-]{35}|xox[abprs]-[\w-]{20,}|pypi-AgE[\w-]{30,}"
    r"|eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,})"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[\w+/=:,\s\\-]{0,20000}?-----END [A-Z ]*-----|(?:\s*[\w+/=\\]{16,})*)",
    re.ASCII,
)
_FORMAT_HINTS = (
    "sk-",
    "k_",
    "gh",
    "github_pat_",
    "glpat-",
    "hf_",
    "xai-",
    "tvly-",
    "AKIA",
    "ASIA",
    "AIza",
    "xox",
    "pypi-",
    "eyJ",
    "-----BEGIN",
)
_URL_PASSWORD = re.compile(r"(://[\w.%+-]{1,100}:)[\w.%+=!*~-]{3,200}(?=@)")
_SETTING_HINTS = ("key", "token", "secret", "password")
_SETTING = re.compile(
    r"""((?:key|token|secret|password)["']?\]?[ \t]{0,20}[=:][ \t]{0,20}["']?)([\w+/~-]{12,500}=*)(?=["'\s,;]|$)""",
    re.IGNORECASE | re.ASCII,
)


def is_secret(name: str, value: object) -> bool:
    """Return whether one of the user's values is to be masked. Under the name of a token or key, the value decides."""
    kind = kind_of_name(name)
    if kind in ("secret", "") or type(value) is not str:
        return kind == "secret" and not (value is None or isinstance(value, bool | float))
    text = value[:4_000].strip()
    if re.search(r"\s|://", text) or not text.isascii():
        return False
    if kind == "key":
        return is_random(text) and not _DATA_KEY.search(words_of(name))
    has_both = bool(re.search(r"\d", text) and re.search(r"[A-Za-z]", text))
    return is_random(text) or (has_both and len(text) >= 16) or (len(text) >= 12 and is_mixed(text))


def is_secret_field(name: str, value: object) -> bool:
    """As is_secret, for a table's column or a field of JSON. There, a key in one case of letters is a row's id."""
    is_id = kind_of_name(name) == "key" and type(value) is str and (value.islower() or value.isupper())
    return not is_id and is_secret(name, value)


class FormerValues:
    """Values to be masked wherever they stand."""

    def __init__(self) -> None:
        self._masks: dict[str, str] = {}
        self._longest_first: list[tuple[str, str]] = []

    def add(self, value: str, mask: str) -> None:
        new = len(value := value.strip()) >= SHORTEST and value not in self._masks and not _MASK.fullmatch(value)
        if new and not os.path.exists(value):  # `credentials` and `pwd` often hold a path
            self._masks[value] = mask
            self._longest_first = sorted(self._masks.items(), key=lambda item: -len(item[0]))

    def masked(self, text: str) -> str:
        """Return the text without these values, and without keys in well-known formats."""
        if len(text) < SHORTEST:
            return text
        for value, mask in self._longest_first:
            if value[:_RECOGNISABLE] in text:
                text = re.sub(_cut_short(value), mask, text.replace(value, mask))
        return _FORMATS.sub("[masked:key]", text) if any(hint in text for hint in _FORMAT_HINTS) else text


def without_secret_settings(text: str) -> str:
    """Mask the passwords in URLs and the settings that version 0.2.0 masked."""
    return _without_settings(text, _mask_secret_setting)


def without_any_settings(text: str) -> str:
    """Mask the passwords in URLs and the settings that version 0.1.0 masked."""
    return _without_settings(text, _mask_any_setting)


def _without_settings(text: str, replace: Callable[[re.Match[str]], str]) -> str:
    """Mask the passwords in URLs, and have `replace` decide on each value that follows a word such as `token`."""
    if len(text) < SHORTEST:
        return text
    if "://" in text:
        text = _URL_PASSWORD.sub(r"\1[masked:password]", text)
    lowered = text.lower()  # a plain search is many times quicker than the pattern
    return _SETTING.sub(replace, text) if any(word in lowered for word in _SETTING_HINTS) else text


def _cut_short(value: str) -> str:
    return re.escape(value[:_RECOGNISABLE]) + r"[\w+/=-]*(?=\.\.\.|…|\n\[|$)"


def _mask_any_setting(found: re.Match[str]) -> str:
    return f"{found[1]}[masked:key]" if is_mixed(found[2]) else found[0]


def _mask_secret_setting(found: re.Match[str]) -> str:
    """Mask the value in `token: VALUE`, unless the whole name and the value show that it is data."""
    word = re.split(r"\W", found[1])[0]
    before = re.split(r"[^\w-]", found.string[max(0, found.start() - 60) : found.start()])[-1]
    name = before + word if kind_of_name(before + word) else word  # as in PGPASSWORD
    is_field = found[1][len(word)] in "\"'"
    return _mask_any_setting(found) if (is_secret_field if is_field else is_secret)(name, found[2]) else found[0]
