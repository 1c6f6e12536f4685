"""The output that a finished turn leaves in the notebook: HTML, Markdown and plain text."""

from ...text import encodable, one_line, visible
from ...text.answers import answer_as_markdown
from ...text.inert import fenced, literal
from . import NOTE, drawing
from .parts import joined
from .rows import TimelineRow
from .scene import Scene
from .state import Timeline
from .story import PROPOSED, UNPLACED


def bundle(timeline: Timeline, scene: Scene | None = None) -> dict[str, str]:
    return {
        "text/html": as_html(timeline, scene),
        "text/markdown": as_markdown(timeline),
        "text/plain": as_text(timeline),
    }


def as_html(timeline: Timeline, scene: Scene | None = None) -> str:
    return joined((scene or Scene(timeline)).parts())


def as_markdown(timeline: Timeline) -> str:
    """Return what Word and PDF show, as they take no HTML: the answer, and any reason not to rely on it."""
    turn = timeline.turn
    assert turn is not None
    ending = closing_lines(timeline) if turn.status != "ok" or timeline.mapped else []
    parts = [f"**{literal(line)}**" for line in [*ending, timeline.banner] if line]
    if timeline.mapped:
        parts += [fenced(visible(timeline.listing), "text")] if timeline.listing else []
    else:
        parts.append(answer_as_markdown(timeline.answer, turn.unsourced))
    for source in timeline.proposals:
        parts += [PROPOSED, fenced(visible(source), "python")]
    parts += [f"*{literal(timeline.caveat)}*"] if timeline.caveat else []
    return encodable("\n\n".join(filter(None, parts))) or literal(closing_lines(timeline)[0])


def call_line(row: TimelineRow) -> str:
    return visible(f"  {row.status:<9} {'  ' * row.depth}{one_line(row.name, 64)} {row.subject}".rstrip())


def closing_lines(timeline: Timeline) -> list[str]:
    turn = timeline.turn
    assert turn is not None
    heading = " · ".join(filter(None, [drawing.TURN_LOOKS[turn.status][1], timeline.tally(), timeline.model]))
    return [heading, *filter(None, [timeline.reason])]


def outcome_lines(timeline: Timeline) -> list[str]:
    changes = [f"{timeline.changes} · undo with %squilla undo"] if timeline.changes else []
    return [*(f"{NOTE}{line}" for line in [*changes, *timeline.notices]), *filter(None, [timeline.banner])]


def proposal_text(timeline: Timeline) -> str:
    proposed = [f"{PROPOSED}\n" + "\n\n".join(timeline.proposals)] if timeline.proposals else []
    return "\n\n".join([*proposed, *(f"{UNPLACED.format(cell.kind)}\n{cell.source}" for cell in timeline.unplaced)])


def as_text(timeline: Timeline) -> str:
    """Return the timeline as plain text, without times or ids, so that nbval can compare it."""
    calls = [call_line(row) for row in timeline.rows if row.call_id]
    lines = [
        *closing_lines(timeline),
        *calls,
        *outcome_lines(timeline),
        *filter(None, [timeline.caveat]),
    ]
    return visible(
        "\n\n".join(
            filter(None, ["\n".join(lines), timeline.plain_listing or timeline.answer, proposal_text(timeline)])
        )
    )
