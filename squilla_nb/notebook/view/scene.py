"""Lays out a turn: its timeline, and its story below. The live view and the saved output are both this layout."""

import json
from collections.abc import Sequence, Set

from ...journal.abridging import ALL_RESULTS, ONE_RESULT
from ...text import one_line
from . import drawing, markup
from .parts import SLOT, Part
from .rows import TimelineRow
from .state import Timeline
from .story import Story

SAVED_ROWS, LIVE_ROWS, _MAP_ROWS = 150, 24, 8
_LIVE_DETAIL = 1_000  # characters
_LANE_ANSWER = 30_000
_CROSS = 30  # pixels at the end of each row, for its cancel button
_SUMMARY = f'style="{drawing.ROW};cursor:pointer"'


class Scene:
    """Draws one timeline again and again. `opened` has the keys of the rows that the user has opened."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self._story = timeline, Story(timeline)
        self._details: dict[TimelineRow, tuple[object, str]] = {}
        self.opened: Set[str] = frozenset()

    def parts(self, state: str = "", controls: str = "", below: Sequence[Part] = (), heading: str = "") -> list[Part]:
        """Return the whole view. A live one has a `state` such as "Stopping", and `controls` if clicks can arrive."""
        timeline = self._timeline
        span, heading = drawing.span_of(timeline), heading or drawing.heading(timeline, state)
        most = SAVED_ROWS if timeline.turn else _MAP_ROWS if timeline.mapped else LIVE_ROWS
        rows = timeline.pick(most, self.opened)
        chart = [
            Part("axis", f"<div>{drawing.map_bar(timeline)}{drawing.axis(span, _CROSS) if rows else ''}</div>"),
            *self._rows(rows, span, can_cancel=bool(controls)),
            Part("rest", f"<div>{drawing.left_out(timeline, rows)}{drawing.caveat(timeline)}</div>"),
            *([Part("carried", timeline.carried)] if timeline.carried else []),
        ]
        if timeline.is_quiet:
            line = heading + drawing.miniature(timeline, span) + drawing.changes(timeline)
            line += drawing.cost(timeline) + drawing.FOLDS
            is_open = " open" * any(row.key in self.opened for row in rows)
            fold = f'<details{is_open}><summary title="Show or hide the timeline" {_SUMMARY}>{line}</summary>{SLOT}'
            chart = [Part("fold", f"{fold}</details>", chart)]
        else:
            end = Part("end", controls or (drawing.cost(timeline) if timeline.turn else "<span></span>"))
            chart.insert(0, Part("top", f'<div style="{drawing.ROW}">{SLOT}</div>', [Part("heading", heading), end]))
        chart.append(Part("remarks", f"<div>{drawing.remarks(timeline)}</div>"))
        frame = Part("frame", f'<div class="squilla-timeline" style="{drawing.FRAME}">{SLOT}</div>', chart)
        banner = [Part("banner", drawing.banner(timeline))] if timeline.banner else []
        return [frame, *banner, *self._story.parts(), *below]

    def _rows(self, rows: list[TimelineRow], span: float, *, can_cancel: bool) -> list[Part]:
        """Draw the rows, with those of each sub-agent inside its lane."""
        timeline = self._timeline
        share = ALL_RESULTS // max(1, sum(bool(row.call_id) for row in rows)) if timeline.turn else _LIVE_DETAIL
        self._details = {row: self._details[row] for row in rows if row in self._details}
        top: list[Part] = []
        lanes: dict[TimelineRow | None, list[Part]] = {}
        for row in rows:
            limit = ONE_RESULT if row.key in self.opened or row.child else min(share, ONE_RESULT)
            cells, details = drawing.cells(row, timeline.now, span, _CROSS), self._details_of(row, limit)
            cross = _cross(row) if can_cancel and timeline.can_cancel(row) else ""
            children = [Part(f"{row.key}d", details)] if details else []
            if row.child:
                lanes[row] = inside = list[Part]()
                children = [*children, Part(f"{row.key}c", f"<div>{SLOT}</div>", inside), *_answer_of(row)]
            # A page takes `open` from us once for each kind, so a lane that starts open is the user's to fold.
            is_open = " open" * (row.key in self.opened or bool(row.child and not timeline.turn))
            kind = "squilla-lane" if row.child else "squilla-row"
            body = f'<div style="{drawing.ROW}">{cells}</div>'
            if children:
                body = f'<details class="{kind}"{is_open}><summary {_SUMMARY}>{cells}</summary>{SLOT}</details>'
            part = Part(row.key, f'<div style="position:relative">{body}{cross}</div>', children)
            lanes.get(row.parent, top).append(part)
        return top

    def _details_of(self, row: TimelineRow, limit: int) -> str:
        is_in_cell = str(row.arguments.get("code")).strip() in self._timeline.in_cell
        version = row.status, row.output, len(row.arguments), limit, is_in_cell
        if row not in self._details or self._details[row][0] != version:
            self._details[row] = version, drawing.details(row, limit, with_arguments=not is_in_cell)
        return self._details[row][1]


def _cross(row: TimelineRow) -> str:
    label = markup.attribute(f"Cancel {row.child or row.name} {one_line(row.subject, 40)}".strip())
    says = markup.attribute(json.dumps({"kind": "cancel", "row": row.key}))
    return f'<button class="squilla-cancel" data-says="{says}" title="{label}" aria-label="{label}">✕</button>'


def _answer_of(lane: TimelineRow) -> list[Part]:
    return [Part(f"{lane.key}a", drawing.lane_answer(lane.output, _LANE_ANSWER, lane.key))] if lane.output else []
