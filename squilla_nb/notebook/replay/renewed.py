"""Says what a renewal has changed: the answer's numbers, and the turn's code. It is pure."""

import difflib
import re
from collections.abc import Iterable, Iterator

from ...features.number_sources import NUMBER, figures_in
from ...text import few, one_line
from ...tools.files.diffs import hunks

_MOST_NUMBERS = 12
_WORD = re.compile(r"[^\W\d]+")


def changed_numbers(old: str, new: str) -> list[tuple[str, str]]:
    """Return each number that differs between two answers, old beside new. "" stands for none."""
    before, after = _numbers(old), _numbers(new)
    pairs: list[tuple[str, str]] = []
    if len(before) == len(after):
        if sorted(before) == sorted(after) and NUMBER.sub("", old) != NUMBER.sub("", new):  # it is only reworded
            return []
        return list(dict.fromkeys((was, now) for was, now in zip(before, after, strict=True) if was != now))
    for kind, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after, False).get_opcodes():
        was = [number for number in before[start:end] if number not in after]
        now = [number for number in after[new_start:new_end] if number not in before]
        if kind != "equal" and len(was) == len(now):
            pairs += zip(was, now, strict=True)
        elif kind != "equal":
            pairs += _paired_by_wording(old, was, new, now)
    return list(dict.fromkeys(pairs))


def _paired_by_wording(old: str, was: list[str], new: str, now: list[str]) -> Iterator[tuple[str, str]]:
    """Pair the numbers that follow the same two words in both answers. The others stand alone."""
    wordings = difflib.SequenceMatcher(None, _words_before(was, old), _words_before(now, new), False)
    for kind, start, end, new_start, new_end in wordings.get_opcodes():
        if kind == "equal":
            yield from zip(was[start:end], now[new_start:new_end], strict=True)
        else:
            yield from ((number, "") for number in was[start:end])
            yield from (("", number) for number in now[new_start:new_end])


def _words_before(numbers: list[str], answer: str) -> list[tuple[str, ...]]:
    places = {found[0]: found.start() for found in reversed(list(NUMBER.finditer(answer)))}
    return [tuple(_WORD.findall(answer, max(0, places[number] - 80), places[number])[-2:]) for number in numbers]


def _numbers(answer: str) -> list[str]:
    figures = set(figures_in(answer, with_counts=True))
    return [found[0] for found in NUMBER.finditer(answer) if found[0] in figures]


def notes(old: str, new: str, texts: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Yield what the output says of a renewal. `texts` may quote the old answer, and each has a name."""
    pairs = changed_numbers(old, new)
    said = [f"{was} → {now}" if was and now else f"{was} is gone" if was else f"{now} is new" for was, now in pairs]
    more = f"; and {len(said) - _MOST_NUMBERS:,} more" if len(said) > _MOST_NUMBERS else ""
    yield (
        f"Renewed: {'; '.join(said[:_MOST_NUMBERS])}{more}." if said else "Renewed. The answer's numbers are the same."
    )
    gone = set(figures_in(old)) - set(figures_in(new))
    for name, text in texts if gone else ():
        if quoted := [figure for figure in figures_in(text) if figure in gone]:
            yield f"{name} still says {few(quoted)}."


def code_diff(old: str, new: str) -> str:
    """Return the change to a turn's code, or "" if it is the same."""
    before, after = ([line for line in code.split("\n") if line.strip()] for code in (old, new))
    return "\n".join(hunks(before, after, context=2))


def why_unanswered(error: str) -> str:
    """Return the note for code that has run with no record, and with no model to write its answer."""
    if error:
        return f"The code has run. The model could not be asked for its answer: {one_line(error, 300)}"
    return 'The code has run. To have its answer written, choose a model with "%squilla model", and run it again.'
