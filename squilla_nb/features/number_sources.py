"""Finds where each number in an answer came from, so that one which the model made up can be marked."""

import bisect
import dataclasses
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..engine.turn_messages import TurnMessages
from ..text import one_line
from ..types.messages import Message, Turn

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺−", "0123456789-+-")
_SCALES = {"thousand": 3, "k": 3, "K": 3, "million": 6, "M": 6, "billion": 9, "bn": 9, "trillion": 12}
NUMBER = re.compile(
    r"(?<![\w.,:/#@])(?<![A-Za-z]-)(?P<sign>(?<![\w)%])[-−])?"
    r"(?P<digits>\d{1,3}(?:[,\u202f\u00a0\u2009']\d{3}){1,6}(?:\.\d{1,20})?(?!\d)"
    r"|\d{1,25}(?:[.,]\d{1,20})?|\.\d{1,20})"
    r"(?![.,:]?\d)(?:[eE](?P<exponent>[-+−]?\d{1,3})"
    r"| ?[×x*] ?10(?:\^(?P<power>[-−]?\d{1,3})|(?P<raised>[⁰¹²³⁴-⁹⁻]{1,4})))?"
    r"(?: ?(?P<percent>%|percent\b)"
    rf"|(?P<scale>[kKM]\b| ?(?:{'|'.join(name for name in _SCALES if name[1:])})\b))?"
)
_NOT_FIGURES = re.compile(
    r"(?s:```.*?(?:```|\Z))|`[^`\n]*`"  # code
    r"|(?m:^[ \t>#*]*\d+[.)](?=\s))|\b\w{2,9}://\S+|\]\([^)\s]*\)"  # list markers, addresses
    r"|\b\d{4}-\d\d(?:-\d\d)?\b|\b\d+/\d+/\d+\b|\b\d+(?:st|nd|rd|th)\b|\b(?:In|Out) ?\[\d+\]"
    r"|(?i:\b(?:cells?|lines?|steps?|figure|table|section|python|version) \d[\d.]*)"
    r"|(?i:(?<![\d.])(?:80|89|9[0459]|99\.9) ?% "  # the level of an interval or a test
    r"(?:bootstrap |confidence |credible |prediction ){,2}(?:CI|HDI|interval|band|level|limit)s?\b)"
    r"|(?i:\bat the (?:1|5|10) ?% (?:significance )?level)"
)
_MATHS = re.compile(r"(?s:\$\$.*?\$\$|\\\[.{,5000}?\\\]|\\\(.{,5000}?\\\))|\$(?=\S)[^$\n]*[^\s$]\$(?!\d)")
_STATED = re.compile(r"(?:=|\\approx)\s*([-−]?\d*\.\d+)(\\?%)?\s*(?=$|[,;$]|\\[]),;]|\\quad)")  # as in $p = 0.042$
_RANGE_END = re.compile(rf" ?(?:[-–—]|to|and) ?[-−]?\d[\d.,]* ?(%|percent\b|[kKM]\b|{'|'.join(_SCALES)}\b)")
_IN_SOURCE = re.compile(r"(?:\d{1,25}(?:\.\d{1,25})?|\.\d{1,25})(?:[eE][-+]?\d{1,3})?")
_NEGATIVE = re.compile(r"(?<![\w)%.-])[-−](\.?\d(?:[\d.,]|[eE][-+]?\d)*%?)")
_MOST_NUMBERS = 500  # of one answer


class SourceKey(NamedTuple):
    kind: Literal["cell", "turn", "variable"]
    name: str  # a variable's, or an id


@dataclass(frozen=True)
class Source:
    """A text that the model was shown. `label` names it for the user, and `key` for a record."""

    label: str
    text: str
    key: SourceKey | None = None
    is_data: bool = True

    @functools.cached_property
    def values(self) -> list[float]:
        """Its numbers, without their signs, in order. "1,234" may be one number or two, so it gives all three."""
        plain = map(float, _IN_SOURCE.findall(self.text))
        is_dressed = re.search(r"\d[,\u202f\u00a0\u2009']\d|%|×|\d ?(?:[kKM]\b|\w{1,2}illion|thousand)", self.text)
        dressed = (value for found in NUMBER.finditer(self.text) for value, _ in _readings(found)) if is_dressed else ()
        return sorted({*plain, *dressed})

    def with_sign(self, sign: str) -> "Source":
        """Return a source of only its negative numbers, for "-", or only the others, for "+"."""
        if not sign:
            return self
        return Source(
            self.label, " ; ".join(_NEGATIVE.findall(self.text)) if sign == "-" else _NEGATIVE.sub(";", self.text)
        )


def _readings(found: re.Match[str]) -> Iterator[tuple[float, float]]:
    """Yield the values that a written number may stand for, each with the size of its last digit."""
    digits = found["digits"]
    is_grouped = re.fullmatch(r"[1-9]\d{0,2}(?:[^\d.]\d{3})+(?:\.\d+)?", digits)
    whole, _, decimals = (re.sub(r"[^\d.]", "", digits) if is_grouped else re.sub(r"\D", ".", digits)).partition(".")
    decimals = decimals.replace(".", "")
    zeros = 0 if decimals else max(0, len(whole) - max(2, len(whole.rstrip("0"))))  # 4,200 may be 4,201.75 rounded
    exponent = (found["exponent"] or found["power"] or found["raised"] or "0").translate(_SUPERSCRIPTS)
    power = max(-280, min(280, int(exponent))) if re.fullmatch(r"[-+]?\d+", exponent) else 0
    value, unit = float(f"{whole}.{decimals}0") * 10.0**power, 10.0 ** (power + zeros - len(decimals))
    yield value, unit
    if shift := -2 if found["percent"] else _SCALES.get((found["scale"] or "").strip()):
        yield value * 10.0**shift, unit * 10.0**shift


def _ranges(written: str) -> Iterator[tuple[float, float]]:
    """Yield the ranges in which a source of this number lies: it may be rounded, cut off, or in another unit."""
    if (found := NUMBER.match(written)) is None:
        return
    for value, unit in _readings(found):
        for factor in (1, 1e3, 1e-3, 1e6, 1e-6) if value >= 10 * unit and not found["percent"] else (1,):
            yield (value - unit * 0.500001) * factor, (value + unit * (0.999 if factor == 1 else 0.500001)) * factor


def _stated_in(maths: re.Match[str]) -> str:
    """Return the results that a piece of maths states. Its other numbers belong to a formula."""
    return "\0" + "".join(f"{number}{'%' * bool(percent)}\0" for number, percent in _STATED.findall(maths[0]))


def with_shared_unit(written: str, answer: str) -> list[str]:
    """Return the number with the unit of each range that it starts, as 33.0 does in "33.0-48.3%"."""
    ends = (found.end() for found in NUMBER.finditer(answer) if found[0] == written)
    return [f"{written}{unit[1]}" for end in ends if (unit := _RANGE_END.match(answer, end))]


def figures_in(answer: str, *, with_counts: bool = False) -> list[str]:
    """Return an answer's numbers as they are written, but for code, formulas, list markers, years and small counts."""
    figures = []
    for found in NUMBER.finditer(_MATHS.sub(_stated_in, _NOT_FIGURES.sub("\0", answer))):
        plain = found[0].lstrip("-−")
        if with_counts or not (
            plain.isascii() and plain.isdigit() and (int(plain) <= 10 or 1900 <= int(plain) <= 2100)
        ):
            figures.append(found[0])
    return list(dict.fromkeys(figures))[:_MOST_NUMBERS]


def source_of(written: str, sources: Iterable[Source]) -> Source | None:
    ranges = list(_ranges(written))
    for source in sources:
        values = source.values
        if any(bisect.bisect_left(values, low) < bisect.bisect_right(values, high) for low, high in ranges):
            return source
    return None


def has_source(written: str, sources: Iterable[Source], sign: str = "") -> bool:
    return source_of(written, (source.with_sign(sign) for source in sources)) is not None


def sign_in(written: str, source: Source) -> str:
    """Return the sign that a number has in its source, or "" if it has both there."""
    signs = [sign for sign in "+-" if has_source(written, [source], sign)]
    return signs[0] if len(signs) == 1 else ""


def _source_in(answer: str, written: str, sources: Sequence[Source]) -> Source | None:
    found = source_of(written, sources)
    return found or next(filter(None, (source_of(form, sources) for form in with_shared_unit(written, answer))), None)


def _said_in(messages: Sequence[Message], whose: str, key: SourceKey | None) -> Iterator[Source]:
    for message in messages:
        if message.role == "tool":
            yield Source(f"{whose} result of {message.name}", message.text, key)
    for message in messages:
        if message.role == "user":
            yield Source(f"{whose} prompt", message.prompt or message.text, key, "<value>" in (message.prompt or ""))


class NumberSources:
    """Traces the numbers of one turn's answer. A message's `briefing` gives the sources in its context."""

    def __init__(self, system: str) -> None:
        self._system = system
        self.own: list[Source] = []  # the turn's results and its prompt
        self.found: dict[str, Source | None] = {}

    async def conclude(self, recorded: Iterable[str], turn: TurnMessages) -> None:
        """Trace the numbers. `recorded` has those of a replayed answer that had a source when it was given."""
        self.found = {}
        if not (figures := figures_in(turn.text)):
            return
        self.own = list(_said_in(turn.messages, "the", None))
        sources, firsts = (
            list(self.own),
            [turn.messages[0], *(t.messages[0] for t in reversed(turn.seen) if t.messages)],
        )
        sources += [source for message in firsts if message.briefing for source in message.briefing.sources()]
        for earlier in reversed(turn.seen):
            sources += _said_in(earlier.messages, "an earlier turn's", SourceKey("turn", earlier.id))
            vouched = NUMBER.sub(lambda found: "" if found[0] in earlier.unsourced else found[0], earlier.text)  # noqa: B023
            sources.append(
                Source(f'the answer to "{one_line(earlier.prompt, 40)}"', vouched, SourceKey("turn", earlier.id), False)
            )
        sources.append(Source("the instructions", self._system, is_data=False))
        sources.append(Source("what the model saw when it answered", " ; ".join(recorded), is_data=False))
        if any(source.is_data for source in sources):
            self.found = {figure: _source_in(turn.text, figure, sources) for figure in figures}

    def amend(self, turn: Turn) -> Turn:
        is_old = turn.stale or turn.status not in ("ok", "cut_short")  # a stale answer, or its unfinished renewal
        if is_old or not self.found:
            return turn
        return dataclasses.replace(
            turn,
            unsourced=tuple(figure for figure, source in self.found.items() if source is None),
            sourced=tuple((figure, source.label) for figure, source in self.found.items() if source),
        )
