"""Compares outputs across runs and machines, ignoring addresses, timings, last digits and the working directory."""

import itertools
import os
import re
from collections.abc import Collection

from .. import _system
from ..text import one_line
from ..types.messages import FROM_WORKERS, NO_OUTPUT
from . import plain_digests
from .record import digest

_TIME = r"\d[\d.]*\s?(?:[nuµμm]?s|secs?|seconds?|min|minutes?)\b"
# A timing counts only where its words open the line, since "Mean runtime: 110.5 min" is data.
_VARYING = re.compile(
    r"\b0x[0-9a-fA-F]{6,}\b"
    r"|^(?:CPU times|Wall time):.*|^.*per loop \(mean.*"
    r"|\[\d+:[\d:]+(?:<[\d:?]+)?, *[\d.?]+ ?\w+/\w+\]"
    rf"|^\W*(?:\w+ )?took\W{{1,3}}(?:{_TIME}|\d+\.\d+$)|(?<=[(,;] )took {_TIME}"
    rf"|^\W*(?:elapsed|elapsed time|time elapsed|time taken)(?:[:=] ?| )(?:{_TIME}|\d+\.\d+)"
    r"|^\W*(?:runtime|run time)[:=] ?\d[\d.]*\s?(?:[nuµμm]?s|secs?|seconds?)\b"
    rf"|^\W*(?:\w+ ){{0,2}}(?:done|finished|completed|ran|passed|failed|loaded|trained|fitted|built)\b"
    rf"[^\n]{{0,40}}? in {_TIME}"
    r"|(?<=^\| Date: \| )\w{3}, \d\d \w{3} \d{4}|(?<=^\| Time: \| )\d\d:\d\d:\d\d"
    r"|(?<=^Date: ) +\w{3}, \d\d \w{3} \d{4}|(?<=^Time: ) +\d\d:\d\d:\d\d",  # of a statsmodels summary
    re.MULTILINE | re.IGNORECASE,
)
_NUMPY_SCALAR = re.compile(r"\bnp\.(?:(?:float|u?int)\d+|str_)\(([^()\n]*)\)|\bnp\.(True|False)_")
_TEXT_DTYPE = re.compile(r"(?<=dtype: )str\b|(?<=dtype=')str(?=')|(?<=\d, )str(?=\))|(?<=  )str(?= *$)", re.MULTILINE)
_LONG_FLOAT = re.compile(r"(?<![\w.])\d{1,20}\.\d{10,}(?:e[-+]\d+)?")
_IGNORED_LINES = re.compile(
    r"[^:]*\.ipynb\b|(?:.*/)?\.\w|(?:.*/)?__pycache__|No (?:line|file) matches|\(empty folder|\[Not searched: "
)


def steady(text: str) -> str:
    folder, text = os.getcwd(), _system.as_on_posix(text)
    text = plain_digests.WARNINGS.sub("", text.replace(folder, ".") if len(folder) > 3 else text).replace("\r", "")
    if "np." in text:
        text = _NUMPY_SCALAR.sub(lambda found: found[1] or found[2] or "", text)
    if "str" in text:
        text = _TEXT_DTYPE.sub("object", text)  # pandas 3 has its own name for a column of text
    text = _LONG_FLOAT.sub(lambda found: f"{float(found[0]):.10g}", _VARYING.sub("_", text))
    return re.sub(r"(?<=\S) {2,}", " ", re.sub(r"(?<=\d)\.0\b(?!\.)", "", text)).strip()


def result_digest(status: str, text: str, rules: int) -> str:
    """Hash a call's result. Only an error's first line counts, as libraries' line numbers differ between machines."""
    text = text.partition(FROM_WORKERS)[0]
    if rules < 3:
        return plain_digests.result_digest(status, _system.as_on_posix(text))
    return digest(status, steady(text if status == "ok" else text.partition("\n")[0]) or NO_OUTPUT)


def listing(text: str, without: Collection[str]) -> list[str]:
    """Return the lines of a listing or search, minus notebooks, hidden files and the files named in `without`."""
    lines = (line for line in plain_digests.steady(text).split("\n") if not _IGNORED_LINES.match(line))
    return [
        line for line in lines if not any(re.match(rf"(?:[^:]*/)?{re.escape(name)}($|:| \()", line) for name in without)
    ]


def listings_agree(then: list[str], now: list[str], used: str) -> bool:
    """Whether two listings differ only in files that the turn had no use for. `used` is its answer and its arguments.

    A new file counts if the turn used all the others of its kind, or if the answer counts them.
    """
    if any(re.match(r"[^:]+:\d+:", line) for line in {*then} ^ {*now}):  # lines that a search found
        return False
    old, new = ({re.sub(r" \([^()]*\)$", "", line): line for line in lines} for lines in (then, now))

    def is_used(name: str) -> bool:
        return name.rstrip("/").rpartition("/")[2] in used

    def matters(name: str) -> bool:
        kin = [other for other in old if os.path.splitext(other)[1] == os.path.splitext(name)[1]]
        is_counted = any(re.search(rf"(?<![\w.]){count} \w", used) for count in {len(kin), len(old)} - {0})
        return is_counted or (is_used(name) if name in old else len(kin) > 1 and all(map(is_used, kin)))

    return not any(map(matters, old.keys() ^ new.keys()))


def first_difference(then: str, now: str, rules: int) -> str:
    """Describe the first line that differs, or return "". Spacing is ignored, as a table's padding may change."""
    masked = steady if rules >= 3 else plain_digests.steady
    lines = ([" ".join(line.split()) for line in masked(text).split("\n")] for text in (then, now))
    for old, new in itertools.zip_longest(*lines, fillvalue=""):
        if old != new and "characters left out" not in old:
            same = sum(1 for _ in itertools.takewhile(bool, map(str.__eq__, old, new)))
            start = max(0, same - 25)
            start = max(start - 15, old.rfind(" ", 0, start) + 1)  # the start of that word, unless it is long
            return f' (was "{one_line(old[start:], 60)}", now "{one_line(new[start:], 60)}")'
    return ""
