"""Cuts a record down for a saved notebook, whose output shows only the ends of a long result."""

import dataclasses
import re
from collections.abc import Collection

from ..features.number_sources import Source, figures_in, has_source
from ..text import clip
from .record import Record, RecordedCall

ALL_RESULTS = 60_000  # characters that a saved output shows, shared among its calls
ONE_RESULT = 12_000
_SHORTEST = 100
_WHY = " of the saved notebook"
GAP = re.compile(rf"\n\[… [\d,]+ characters left out{_WHY}[^\n]* …\]\n")


def abridged(record: Record, needed_whole: Collection[str] = ()) -> Record:
    """Return the record with only the start and end of each long result.

    Args:
        needed_whole: The tools whose results a replay compares line by line.
    """
    limit = max(_SHORTEST, min(ONE_RESULT, ALL_RESULTS // max(1, len(record.every_call))))

    def shortened(call: RecordedCall) -> RecordedCall:
        if call.abridged or call.name in needed_whole or len(call.result) <= limit:
            return call
        # A replay that doesn't run the call must still find the source of the answer's numbers.
        whole, ends = [Source("", call.result)], [Source("", clip(call.result, limit))]
        figures = figures_in(record.rounds[-1].text)
        lost = [figure for figure in figures if has_source(figure, whole) and not has_source(figure, ends)]
        held = f"; they held {' and '.join(lost)}" if lost else ""
        return dataclasses.replace(call, result=clip(call.result, limit, _WHY + held), abridged=True)

    return record.with_calls(shortened)
