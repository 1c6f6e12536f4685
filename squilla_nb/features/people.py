"""Tells whether a column identifies people, from its name, some of its values and the columns beside it.

A column is any run of like values: a table's, a sheet's, a list, or a dict's keys.
"""

import datetime
import functools
import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

from .given_names import GIVEN_NAMES

WITHHELD = "[withheld]"  # stands in the place of such a value
_LONGEST = 200  # characters of a value that are judged
_Role = Literal["text", "number", "birth", "person", "name", ""]

_PEOPLE = (
    "applicant|author|borrower|buyer|candidate|caregiver|child|client|clinician|contact|customer|cust|doctor|donor"
    "|driver|emp|employee|father|guardian|guest|holder|interviewer|kin|manager|member|mother|nurse|owner|parent"
    "|participant|passenger|patient|people|person|physician|pt|pupil|recipient|resident|respondent|sender|spouse"
    "|staff|student|teacher|tenant|user|victim|volunteer|voter"
)
# What each kind of name holds, if its values bear that out. The first that matches counts.
_ROLES: dict[_Role, str] = {
    "text": rf"(^|_)(first|last|full|given|family|middle|maiden|nick|fore|sur|f|l|screen|{_PEOPLE})_?name$"
    rf"|(^|_)name_(first|last|of_({_PEOPLE}))$|(^|_)(e_?mail|address|addr|address_line|street|initials)$"
    r"|^(vorname|nachname|prenom|apellidos?|sobrenome|cognome|adresse|anschrift|direccion|correo|фамилия|фио)$"
    r"|姓名|氏名|住所|住址|地址|邮箱|メール|성명|주소",
    "number": r"(^|_)((tele|cell_?|mobile_?)?phone|mobile|tel|fax|ssn|sin|nino|nin|mrn|nhs|bsn|cpf|dni|nie|nric|pesel"
    r"|aadhaa?r|passport|iban|personnummer|telefon|telefono|ip|social_security|medical_record|credit_card|id_card"
    r"|bank_account|(drivers?|driving)(_s)?_licen[cs]e|national_insurance)(_?(number|num|no|nr|id))?$"
    r"|(^|_)(national|tax|taxpayer|citizen|personal|government|insurance)_?(id|identity)(_(number|no))?$"
    r"|(^|_)(card|account|id|insurance|hospital|ni)_(number|num|no)$|电话|電話|手机|身份证|전화",
    "birth": r"(^|_)(dob|birth_?(date|day)|date_of_birth|born|geburtsdatum|date_de_naissance)$|出生日期|生年月日",
    "person": rf"(^|_)({_PEOPLE}|subject|who)$|_by$",
    "name": r"^(name|nom|nombre|nome|naam|имя|名前|名字|이름)$|^name_[xy]$|_name$",
}
_BESIDE_PEOPLE = re.compile(rf"^(age|sex|gender|salary|diagnosis|ethnicity|occupation|({_PEOPLE}|subject)_id)$")

# These identify someone wherever they stand. Each can start only once in a run of characters.
IDENTIFIER = re.compile(
    r"""(?<![\w.+:/@-])(?:
      [\w.+-]{1,64}+@(?:[A-Za-z][\w-]{0,62}+\.){1,5}[A-Za-z]{2,20}+(?![:\w])  # an e-mail address, not git@host:path
    | \d{3}-\d\d-\d{4}                                                   # a social security number of the US
    | (?:\+1[ -])?(?:\([2-9]\d\d\)\ ?|[2-9]\d\d-)\d{3}-\d{4}             # a telephone number there
    | \+[1-9]\d{0,2}(?=(?:[ ()-]{0,2}\d){8})(?:[ -]\(?\d{1,10}\)?){2,5}  # an international one
    | [A-Z]{2}\ ?\d\d\ ?\d\d\ ?\d\d\ ?[A-D]                              # a national insurance number of the UK
    | \d{3}\.\d{3}\.\d{3}-\d\d                                           # Brazil's CPF
    | [1-8]\d{5}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dX]                       # China's resident number
    | [3-6]\d{3}(?:-\d{4}){3}                                            # a payment card
    | [A-Z]{2}\d\d(?:\ [A-Z\d]{4}){3,7}(?:\ \d{1,3})?                    # an IBAN
    )(?![\w-]|\.\d)""",
    re.VERBOSE,
)
_STREET = re.compile(r"\d{1,5}\w? (?:[A-Z][\w.']* ){1,3}(St|Street|Rd|Road|Ave|Avenue|Lane|Ln|Drive|Dr|Blvd|Way)\b")
_TITLES = {"mr", "mrs", "ms", "miss", "dr", "prof"}
_PARTICLES = {"al", "bin", "da", "de", "del", "der", "di", "dos", "el", "la", "le", "van", "von"}


def identifies_people(name: object, examples: Iterable[object], beside: Iterable[object] = ()) -> bool:
    """Return whether a column identifies people.

    Args:
        name: The name of the column or the variable, or None.
        examples: A few dozen of its values. With none, the answer is False.
        beside: The names of the table's other columns.
    """
    role = role_of_column(name)
    values = [value for value in examples if value is not None]
    texts = list(dict.fromkeys(filter(None, (value[:_LONGEST].strip() for value in values if isinstance(value, str)))))
    if role == "number" and any(map(_is_long_number, values)):
        return True
    if role == "birth" and any(isinstance(value, datetime.date) or _is_long_number(value) for value in values):
        return True
    if not texts:
        return False
    if role == "text":
        return not all(text.lower() in ("yes", "no", "y", "n", "true", "false") or text.isdigit() for text in texts)
    if 2 * sum(bool(IDENTIFIER.fullmatch(text) or _STREET.match(text)) for text in texts) >= len(texts):
        return True
    return _are_names_of_people(texts, role, name, beside)


def role_of_column(name: object) -> _Role:
    """Return what a column of this name may hold, or "" if the name says nothing. Then only text can identify."""
    if isinstance(name, tuple):
        return next(filter(None, map(role_of_column, name)), "")
    return _role_of(name[:_LONGEST]) if isinstance(name, str) else ""


@functools.lru_cache(maxsize=4096)
def _role_of(name: str) -> _Role:
    words = _words(name)
    forms = (words, re.sub(r"(?<=ss)es$|(?<!s)s$|_list$", "", words))
    return next((role for role, pattern in _ROLES.items() if any(re.search(pattern, form) for form in forms)), "")


def _words(name: str) -> str:
    return _without_accents(re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name)).lower().strip("_0123456789")


def _without_accents(text: str) -> str:
    apart = unicodedata.normalize("NFD", text)
    return unicodedata.normalize("NFC", re.sub("(?<=[A-Za-z])[\u0300-\u036f]+", "", apart))


def _is_long_number(value: object) -> bool:
    """Whether it has the digits of an id or a date, unlike a count, a flag or "iPhone 12"."""
    if isinstance(value, int | float):
        return abs(value) >= 10_000 and value % 1 == 0
    return isinstance(value, str) and sum(map(str.isdigit, value[:_LONGEST])) >= 5


def _are_names_of_people(texts: list[str], role: _Role, name: object, beside: Iterable[object]) -> bool:
    """Names look like those of places and species, so the less the column's name says, the more the values must."""
    names = [words for words in map(_as_name, texts) if words]
    if 2 * len(names) < len(texts):
        return False
    known = sum(not GIVEN_NAMES.isdisjoint(words) or not _TITLES.isdisjoint(words[:-1]) for words in names)
    is_full = 5 * sum(len(words) > 1 for words in names) >= 4 * len(names)
    has_capitals = any(not text.islower() for text in texts)
    is_plain_name = role == "name" and (not isinstance(name, str) or not re.search("._names?$", _words(name)))
    if is_plain_name or role == "person":
        has_person_beside = any(_suggests_people(other) for other in beside if other != name)
        return 4 * known >= len(names) or (has_capitals and (is_full or (is_plain_name and has_person_beside)))
    if is_full:
        return 5 * known >= 2 * len(texts) and known > 1 and has_capitals
    return 5 * known >= 3 * len(texts) and known > 1


def _suggests_people(name: object) -> bool:
    return role_of_column(name) in ("text", "number", "birth") or bool(_BESIDE_PEOPLE.search(_words(str(name))))


def _as_name(text: str) -> list[str]:
    """Return a text's words in lower case if it is shaped like a name, and otherwise nothing."""
    if re.fullmatch(r"[\u4e00-\u9fff\uac00-\ud7af]{1,2} ?[\u4e00-\u9fff\uac00-\ud7af]{1,3}", text):
        return [text[0], text[1:]]
    if not re.fullmatch(r"(?:[^\W\d_]|[ ,.'’()\"-])+", text):
        return []
    words = re.findall(r"[^\s,.()\"]+", text)
    is_cased_alike = text.islower() or not any(word.islower() and word not in _PARTICLES for word in words)
    return [_without_accents(word).lower() for word in words] if is_cased_alike and len(words) <= 8 else []
