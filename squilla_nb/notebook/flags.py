"""The flags on a magic's line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..types.errors import UsageError, suggest

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_QUOTES = "'\"`"


@dataclass(frozen=True)
class Flag:
    name: str
    short: str | None
    takes: str | None  # what its value is called; None for a switch
    meaning: str = ""  # for "%%agent?" and the reference

    @property
    def usage(self) -> str:
        names = f"{self.short}, {self.name}" if self.short else self.name
        return f"{names} {self.takes}" if self.takes else names


MODEL = Flag("--model", "-m", "SPEC", "The model for this turn: a spec, or an expression that gives a model object")
BASE_URL = Flag("--base-url", None, "URL", "That model's server")
CHECK = Flag("--check", None, None)
SAVE = Flag("--save", None, None)
FORGET = Flag("--forget", None, None)
EFFORT = Flag("--effort", None, "LEVEL", "How hard it thinks: low, medium, high or max")
TOOLS = Flag("--tools", "-t", "a,b", "Also offer these functions of yours")
YES = Flag("--yes", "-y", None, "Approve every call of this turn")
DEADLINE = Flag("--deadline", None, "SECONDS", "End the turn after this long")
OUT = Flag("--out", "-o", "NAME", "Bind the answer to a variable")
TYPE = Flag("--type", None, "EXPR", "Have the answer validated as this type")
FRESH = Flag("--fresh", None, None, "Ask the model even if the turn is recorded")
RERUN = Flag("--rerun", None, None, "This turn's writes outside, such as a POST, are safe to repeat")
PLAN = Flag("--plan", None, None, "Only look: code runs only confined, and no tool changes anything")
BACKGROUND = Flag("--bg", None, None, "Return at once, and bind a handle to --out")
EACH = Flag("--each", None, "EXPR", "Run a turn for each item or row")
JOBS = Flag("-j", None, "N", "Run so many items at once, in place of 8")
SAMPLE = Flag("--sample", None, "N", "Run only the first N items, and say what all would cost")
BUDGET = Flag("--budget", None, "USD", "Ask before spending more. A map starts no item past this sum")
RETRY = Flag("--retry", None, None, "Ask again for the items that failed")
REPEAT = Flag("--repeat", None, "N", "Ask N times for each item, and take the commonest answer")
BATCH = Flag("--batch", None, None, "Use the provider's half-price batch service")
CANCEL_BATCH = Flag("--cancel-batch", None, None, "Cancel this map's batch, and keep what it has finished")
MAP_FLAGS = (JOBS, SAMPLE, RETRY, REPEAT, BATCH, CANCEL_BATCH)
AGENT_FLAGS = (
    MODEL,
    BASE_URL,
    EFFORT,
    TOOLS,
    YES,
    DEADLINE,
    BUDGET,
    OUT,
    TYPE,
    FRESH,
    RERUN,
    PLAN,
    BACKGROUND,
    EACH,
    *MAP_FLAGS,
)


def next_word(line: str) -> tuple[str, str]:
    """A word, which ends at the first space outside brackets and quotes, and the rest of the line."""
    line = line.lstrip()
    open_: list[str] = []
    for index, character in enumerate(line):
        if open_ and character == open_[-1]:
            open_.pop()
        elif open_ and open_[-1] in _QUOTES:
            continue
        elif character in _QUOTES or character in _CLOSERS:
            open_.append(_CLOSERS.get(character, character))
        elif character.isspace() and not open_:
            return _unquoted(line[:index]), line[index:].lstrip()
    if open_:
        raise UsageError(f"A closing {open_[-1]} is missing in: {line}")
    return _unquoted(line), ""


def _unquoted(word: str) -> str:
    quoted = len(word) > 1 and word[0] in "'\"" and word[-1] == word[0] and word[0] not in word[1:-1]
    return word[1:-1] if quoted else word


def parse(line: str, known: Sequence[Flag]) -> tuple[dict[Flag, str], str]:
    """The leading flags, and the text after them."""
    by_name = {name: flag for flag in known for name in (flag.name, flag.short) if name}
    given: dict[Flag, str] = {}
    rest = line.strip()
    while found := re.match(r"(-j(?=\d)|--?[A-Za-z][\w-]*|--)(=|\s+|$|(?<=-j))", rest):
        name, rest = found[1], rest[found.end() :]
        if name == "--":
            break
        if (flag := by_name.get(name)) is None:
            hint = suggest(name, [flag.name for flag in known]) or f" The flags are {', '.join(f.name for f in known)}."
            raise UsageError(f'There is no flag "{name}".{hint} Put -- before text that starts with a dash.')
        value = ""
        if flag.takes:
            value, rest = next_word(rest)
            if not value or value in by_name or value == "--":
                raise UsageError(f"{name} needs a value, as in {name} {flag.takes}.")
        elif found[2] == "=":
            raise UsageError(f"{name} takes no value.")
        given[flag] = f"{given[flag]},{value}" if flag is TOOLS and flag in given else value
    return given, rest
