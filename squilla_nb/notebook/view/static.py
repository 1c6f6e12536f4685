"""The output that a finished turn leaves in the notebook: HTML and plain text."""

from ...core.text import one_line, visible
from . import drawing, markup
from .state import Row, Timeline

MAX_ROWS = 150
_DETAIL_BUDGET = 60_000  # characters, shared among the rows
_DETAIL_OF_ONE = 12_000
NOTE = "  » "
_PROPOSED = "Proposed cell, not run:"


def bundle(timeline: Timeline) -> dict[str, str]:
    return {"text/html": as_html(timeline), "text/plain": as_text(timeline)}


def as_html(timeline: Timeline) -> str:
    span, rows = drawing.span_of(timeline), timeline.pick(MAX_ROWS)
    limit = min(_DETAIL_OF_ONE, _DETAIL_BUDGET // max(1, sum(bool(row.call_id) for row in rows)))
    lines = [drawing.axis(span)] if rows else []
    for row in rows:
        cells, details = drawing.cells(row, timeline.now, span), drawing.details(row, limit)
        if details:
            lines.append(f'<details><summary style="{drawing.ROW};cursor:pointer">{cells}</summary>{details}</details>')
        else:
            lines.append(f'<div style="{drawing.ROW}">{cells}</div>')
    body = "".join(lines) + drawing.left_out(timeline, len(rows)) + drawing.caveat(timeline)
    heading, cost = drawing.heading(timeline), drawing.cost(timeline)
    if timeline.went_well and not timeline.banner:
        line = f"{heading}{drawing.miniature(timeline, span)}{cost}{drawing.dim('▾')}"
        title = 'title="Show or hide the timeline"'
        body = f'<details><summary {title} style="{drawing.ROW};cursor:pointer">{line}</summary>{body}</details>'
    else:
        body = f'<div style="{drawing.ROW}">{heading}{cost}</div>{body}'
    answer = markup.markdown(timeline.answer)
    if timeline.proposal:
        answer += drawing.remark(_PROPOSED) + markup.panel(markup.code(timeline.proposal, "python"))
    return (
        f'<div class="squilla-timeline" style="{drawing.FRAME};margin-bottom:8px">{body}{drawing.remarks(timeline)}'
        '<span class="squilla-timeline-end"></span></div>'
        + drawing.banner(timeline)
        + (f'<div class="squilla-answer">{answer}</div>' if answer else "")
    )


def call_line(row: Row) -> str:
    return visible(f"  {row.status:<9} {one_line(row.name, 64)} {row.subject}".rstrip())


def closing_lines(timeline: Timeline) -> list[str]:
    turn = timeline.turn
    assert turn is not None
    heading = " · ".join(filter(None, [drawing.TURN_LOOKS[turn.status][1], timeline.tally(), timeline.model]))
    return [heading, *([turn.reason or ""] if turn.status == "cut_short" else [])]


def outcome_lines(timeline: Timeline) -> list[str]:
    """Lines that start with NOTE may differ between a turn and its replay, and nbval is told to pass over them."""
    changes = [f"{timeline.changes} · undo with %squilla undo"] if timeline.changes else []
    return [*(f"{NOTE}{line}" for line in [*changes, *timeline.notices]), *filter(None, [timeline.banner])]


def proposal_text(timeline: Timeline) -> str:
    return f"{_PROPOSED}\n{timeline.proposal}" if timeline.proposal else ""


def as_text(timeline: Timeline) -> str:
    """It has no times or ids, so that nbval can compare it."""
    calls = [call_line(row) for row in timeline.calls.values()]
    lines = [
        *closing_lines(timeline),
        *calls,
        *outcome_lines(timeline),
        *filter(None, [timeline.caveat]),
    ]
    return visible("\n\n".join(filter(None, ["\n".join(lines), timeline.answer, proposal_text(timeline)])))
