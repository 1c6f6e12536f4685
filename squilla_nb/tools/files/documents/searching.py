"""grep_search in documents."""

import collections
import functools
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ....text import plural
from ..excerpts import search_text
from . import kinds, limits
from .parts import Unreadable, damage_reported


class SearchTarget(NamedTuple):
    path: Path
    name: str
    kind: str


@dataclass
class Findings:
    matches: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # a sentence for each
    done: int = 0  # the number of documents that have been dealt with


def search(targets: Sequence[SearchTarget], regex: re.Pattern[str], most: int) -> Findings:
    """Find up to `most` matching lines. A document that passes the limit on memory ends only its own search."""
    found, deadline = Findings(), time.monotonic() + limits.MAX_SECONDS
    while found.done < len(targets) and len(found.matches) < most:
        if (seconds := deadline - time.monotonic()) <= 0:
            found.skipped += [f"{target.name} {limits.OVER_TIME}" for target in targets[found.done :]]
            break
        found = limits.in_own_process(functools.partial(_search_within_limits, targets, regex, most, found, seconds))
    return found


def _search_within_limits(
    targets: Sequence[SearchTarget], regex: re.Pattern[str], most: int, found: Findings, seconds: float
) -> Findings:
    def so_far(reason: str) -> Findings:
        current = [f"{target.name} {reason}" for target in targets[found.done :][:1]]
        return replace(found, matches=list(found.matches), skipped=[*found.skipped, *current], done=found.done + 1)

    limits.enforce(seconds, so_far)
    for target in targets[found.done :]:
        try:
            for match in _matches(target, regex, found.skipped):
                found.matches.append(match)
                if len(found.matches) >= most:
                    return found
        except Unreadable as error:
            found.skipped.append(f"{target.name} {error}")
        found.done += 1
    return found


def _matches(target: SearchTarget, regex: re.Pattern[str], skipped: list[str]) -> Iterator[str]:
    """Yield a document's matching lines, and add to `skipped` what can't be read of it."""
    failures: dict[str, list[str]] = collections.defaultdict(list)
    with kinds.opened(target.path, target.kind, all_of_it=True) as document:
        for part in document.parts:
            place = f"{target.name} ({document.unit} {part.name})" if document.unit else target.name
            try:
                with damage_reported():
                    text = part.open(1)
                    yield from search_text(text.stream, text.encoding, regex, place, skipped)
            except Unreadable as error:
                failures[str(error)].append(place)
    for reason, places in failures.items():
        others = f" So it is with {plural(len(places) - 1, f'more {document.unit}')}." if len(places) > 1 else ""
        skipped.append(f"{places[0]} {reason}{others}")
