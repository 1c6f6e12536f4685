"""The account of how AI was used, which ends a report. It says only what the saved notebook shows."""

import datetime
from collections import Counter
from collections.abc import Iterable, Sequence

from ...text import plural
from ...text.answers import MARK
from ...text.inert import literal
from ..notebook_file import SavedCell
from ..turn_output import TurnOutput
from ..turns import SavedTurn

HEADING = "How AI was used"
_LAST_TIME = 253_402_300_799_000  # milliseconds, at the end of the year 9999


def account(turns: Sequence[SavedTurn], shown: Sequence[SavedTurn], cells: Sequence[SavedCell]) -> str:
    """Return the account as Markdown. `turns` and `cells` are all of the notebook's, and `shown` the report's."""
    outputs = [turn.output for turn in shown if turn.output]
    answers = [output for output in outputs if not output.map_counts]
    sentences = [
        _who_answered(answers),
        _calls(shown),
        *(_map(output) for output in outputs if output.map_counts),
        _written_cells(cells),
        *dict.fromkeys(output.caveat for output in outputs),
        _unsourced(outputs),
        _left_out(turns, shown),
    ]
    said = " ".join(filter(None, sentences)) or "The saved notebook holds no sign that squilla_nb's agent was used."
    return f"## {HEADING}\n\n{literal(said)}"


def _who_answered(answers: Sequence[TurnOutput]) -> str:
    if not answers:
        return ""
    models = Counter(output.model for output in answers)
    named = (f"{model} ({count:,})" if len(models) > 1 else model for model, count in models.items())
    who = f"the model{'s' if len(models) > 1 else ''} {_listed(named)}"
    what = (
        "answer under the question was" if len(answers) == 1 else f"{len(answers):,} answers under the questions were"
    )
    return f"The {what} written by {who}{_when(answers)}, through squilla_nb."


def _when(outputs: Sequence[TurnOutput]) -> str:
    times = [output.record.time for output in outputs if output.record and 0 < output.record.time < _LAST_TIME]
    if len(times) < len(outputs):
        return ""
    first, last = (
        datetime.datetime.fromtimestamp(time / 1000, datetime.UTC).date() for time in (min(times), max(times))
    )
    return f" on {first}" if first == last else f" between {first} and {last}"


def _calls(turns: Sequence[SavedTurn]) -> str:
    calls = (call for turn in turns if turn.record for call in turn.record.every_call)
    names = Counter(call.name for call in calls if call.status == "ok")
    ran = names.pop("run_python", 0)
    did = [f"wrote and ran {plural(ran, 'piece')} of Python"] if ran else []
    did += [f"used the tool{'s' if len(names) > 1 else ''} {_listed(sorted(names))}"] if names else []
    return f"For them, the agent {', and '.join(did)}." if did else ""


def _map(output: TurnOutput) -> str:
    return f"The model {output.model} was asked one question for each item of a table or list ({output.map_counts})."


def _written_cells(cells: Sequence[SavedCell]) -> str:
    kinds = Counter("text" if cell.kind == "markdown" else "code" for cell in cells if cell.mark.get("turn"))
    counts = [f"{plural(count, 'cell')} of {kind}" for kind, count in sorted(kinds.items())]
    return f"The agent wrote or edited {_listed(counts)} in the notebook." if counts else ""


def _unsourced(outputs: Sequence[TurnOutput]) -> str:
    count = sum(len(output.unsourced) for output in outputs)
    if not count:
        return ""
    return f"{plural(count, 'number')}, marked {MARK}, could not be found in any output, and may be wrong."


def _left_out(turns: Sequence[SavedTurn], shown: Sequence[SavedTurn]) -> str:
    undone = sum(turn.standing == "undone" for turn in turns)
    counts = {"undone": undone, "other": len(turns) - len(shown) - undone}
    parts = [plural(count, f"{kind} turn") for kind, count in counts.items() if count]
    return f"This report leaves out {_listed(parts)}." if parts else ""


def _listed(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last
