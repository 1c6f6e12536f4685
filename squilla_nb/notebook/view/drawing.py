"""The parts of a timeline as HTML. The live widget and the saved output are both made of them."""

import functools
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from ...text import clip, one_line, plural
from ...types.cost import cached_share, dollars
from ...types.events import MapProgress
from . import markup, progress
from .markup import AMBER, BLUE, GREEN, GREY, MONO, PURPLE, RED, ink, text
from .rows import TimelineRow
from .state import Timeline

FRAME = (
    "border:1px solid rgba(128,128,128,.3);border-radius:6px;padding:6px 12px;margin-bottom:8px;"
    "font-size:13px;line-height:1.4"
)
FOLDS = '<span aria-hidden="true" style="opacity:.7">▾</span>'
REPLAYED = "Replayed, with no model call."
WAITS_FOR_YOU = "Waiting for you"
ROW = "display:flex;align-items:center;gap:6px;min-height:21px"

TURN_LOOKS = {
    "ok": ("✓", "Done", GREEN),
    "cut_short": ("!", "Cut short", AMBER),
    "cancelled": ("■", "Interrupted", AMBER),
    "failed": ("✕", "Failed", RED),
}
_LOOKS = {
    "waiting": ("○", GREY),
    "running": ("●", BLUE),
    "ok": ("✓", GREEN),
    "error": ("✕", RED),
    "timed_out": ("✕", RED),
    "denied": ("⊘", RED),
    "cancelled": ("■", AMBER),
    "abandoned": ("!", PURPLE),
    "skipped": ("–", GREY),
    "said": ("»", BLUE),
}
_LANGUAGES = {"code": "python", "command": "bash"}
_SCROLLS_PAST = 420  # pixels of what opens under a row
_TICK = 36  # pixels that a label on the axis needs
_TAG = "font-size:10px;border:1px solid rgba(128,128,128,.5);border-radius:3px;padding:0 3px"
_CUT = "overflow:hidden;white-space:nowrap;text-overflow:ellipsis"
_MARK, _LABEL, _TRACK, _NOTE = "flex:0 0 16px", "flex:0 0 32%", "position:relative;flex:1 1 0%", "flex:0 0 22%"


def seconds(value: float) -> str:
    if value < 59.95:
        return f"{value:.1f} s"
    minutes, rest = divmod(round(value), 60)
    return f"{minutes} min {rest:02} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60:02} min"


def _tokens(count: int) -> str:
    return f"{count / 1000:.1f}k" if count >= 1000 else str(count)


def dim(body: str, style: str = "") -> str:
    return f'<span style="opacity:.7;{style}">{body}</span>'


def span_of(timeline: Timeline) -> float:
    """The seconds that the axis covers. A live one grows in steps, so that finished bars seldom move."""
    longest = max([0, *(timeline.now - row.origin for row in timeline.rows)]) if timeline.mapped else timeline.now
    if timeline.turn:
        return max(longest * 1.02, 0.1)
    return float(2 * 1.5 ** math.ceil(math.log(max(longest * 1.05 / 2, 1), 1.5)))


def heading(timeline: Timeline, state: str = "") -> str:
    """Return the status and its facts. `state` replaces the word for a turn that has not ended."""
    if timeline.turn is None:
        running = sum(row.status == "running" for row in timeline.calls.values())
        doing = "Replaying" if timeline.replayed else "In the background" if timeline.in_background else "Running"
        if timeline.mapped and timeline.mapped.is_paused:
            state = state or "Paused"
        mark, word, colour = ("?" if state == WAITS_FOR_YOU else "■", state, AMBER) if state else ("●", doing, BLUE)
        facts = [f"{plural(running, 'tool')} in flight" if running else "", timeline.model]
        if timeline.mapped:
            facts = _map_facts(timeline, timeline.mapped)
    else:
        mark, word, colour = TURN_LOOKS[timeline.turn.status]
        if timeline.banner:
            mark, word, colour = "!", "Stale", AMBER
        elif timeline.turn.replayed and timeline.turn.status == "ok":
            mark, word = "↻", "Replayed"
        if timeline.mapped and timeline.mapped.failed and colour == GREEN:
            mark, colour = "!", AMBER
        most = timeline.most_at_once() if timeline.went_well else 0
        facts = [timeline.tally() + (f", {most} at once" if most > 1 else "")]
        facts += [f"overlap saved {seconds(saved)}"] if (saved := timeline.time_saved()) >= 0.1 else []
    rest = " · ".join(filter(None, [seconds(timeline.now), *facts]))
    status = f'<b class="squilla-state" style="{ink(colour)}"><span aria-hidden="true">{mark} </span>{word}</b>'
    return f"<span>{status} {dim(text('· ' + rest))}</span>"


def _map_facts(timeline: Timeline, mapped: MapProgress) -> list[str]:
    rate = progress.rate(mapped, timeline.now)
    moving = [progress.speed(rate), f"{seconds((mapped.total - mapped.done) / rate)} left"] if rate else []
    slowed = f"slowed to {mapped.at_once} at once by the server" if mapped.at_once < timeline.most_items else ""
    return [timeline.tally(), *moving, progress.spending(mapped), progress.projected(mapped), slowed, timeline.model]


def _track(*parts: tuple[float, str]) -> str:
    """A progress bar. Each part is its share, and its colour."""
    bars, start = "", 0.0
    for share, colour in parts:
        bars += _placed(start, start := start + share, 1, f"height:6px;background:{colour}")
    look = "position:relative;height:6px;margin:4px 0;border-radius:3px;overflow:hidden;background:rgba(128,128,128,.2)"
    return f'<div class="squilla-progress" style="{look}">{bars}</div>'


def map_bar(timeline: Timeline) -> str:
    if not (mapped := timeline.mapped) or not mapped.total:
        return ""
    answered = (mapped.done - mapped.failed) / mapped.total
    return _track((answered, GREEN if timeline.turn else BLUE), (mapped.failed / mapped.total, RED))


def cost(timeline: Timeline) -> str:
    assert timeline.turn is not None
    usage = timeline.turn.usage
    counted = [f"{_tokens(usage.input_tokens)} in", f"{_tokens(usage.output_tokens)} out"] if usage.input_tokens else []
    counted += filter(None, [cached_share(usage)])
    counted += [] if usage.cost is None else [dollars(usage.cost)]
    kind = (timeline.caveat or "").partition(":")[0]  # shown even when the timeline is folded
    facts = [*counted, *([] if timeline.model in kind.lower() else [timeline.model])]
    warning = f' <span style="{ink(AMBER)}">{text(kind)}</span>' if kind else ""
    return (
        f'<span style="margin-left:auto;font-size:12px;text-align:right">{dim(text(" · ".join(facts)))}{warning}</span>'
    )


def axis(span: float, room: int = 0) -> str:
    unit, symbol = (3600, "h") if span > 18_000 else (60, "min") if span > 300 else (1, "s")
    rough = span / unit / 5
    step = next(
        n * 10 ** math.floor(math.log10(rough))
        for n in (1, 2, 5, 10)
        if n * 10 ** math.floor(math.log10(rough)) >= rough
    )
    ticks = "".join(
        _tick(index * step * unit / span, step * unit / span, f"{index * step:g} {symbol}", is_minor=index % 2 == 1)
        for index in range(int(0.92 * span / unit / step) + 1)
    )
    return (
        f'<div aria-hidden="true" style="display:flex;gap:6px;font-size:10px;opacity:.7;margin-top:4px">'
        f'<span style="{_MARK}"></span>'
        f'<span style="{_LABEL}"></span><span style="{_TRACK};height:15px">{ticks}</span>'
        f'<span style="{_NOTE};padding-right:{room}px"></span></div>'
    )


def _tick(start: float, step: float, label: str, *, is_minor: bool) -> str:
    """Draw a label on the axis. `start` and `step` are shares of its length.

    On a narrow axis every other label wraps out of sight, and leaves its room to the one before.
    """
    place = f"position:absolute;left:{100 * start:.1f}%;white-space:nowrap"
    line = "border-left:1px solid rgba(128,128,128,.5);padding-left:3px"
    if not is_minor:
        return f'<span style="{place};{line}">{label}</span>'
    wraps = f"width:{100 * step:.1f}%;height:15px;overflow:hidden;display:flex;flex-wrap:wrap"
    return (
        f'<span style="{place};{wraps}"><span style="height:15px"></span>'
        f'<span style="{line};min-width:{_TICK}px">{label}</span></span>'
    )


def _placed(start: float, end: float, span: float, style: str, kind: str = "") -> str:
    left, width = 100 * start / span, 100 * (end - start) / span
    name = f' class="squilla-bar squilla-{kind}"' if kind else ""
    return f'<span{name} style="position:absolute;left:{left:.1f}%;width:{width:.1f}%;{style}"></span>'


def _bars(row: TimelineRow, now: float, span: float) -> str:
    requested, end = row.requested - row.origin, (now if row.ended is None else row.ended) - row.origin
    end -= end % (span / 20) if row.status == "waiting" else 0  # so that a queue of rows is seldom sent again
    waited_until = end if row.started is None else row.started - row.origin
    bars = ""
    if waited_until - requested > span / 100:
        bars = _placed(requested, waited_until, span, f"top:6px;border-top:2px dotted {GREY};opacity:.7")
    if row.started is not None:
        colour = _LOOKS[row.status][1]
        if row.is_scratch:  # hollow, as it leaves nothing
            look = f"top:1px;height:8px;border:2px solid {colour};box-sizing:content-box;margin-left:-2px;opacity:.9"
        elif row.call_id:
            look = f"top:1px;height:12px;background:{colour};opacity:{'.45' if row.child else '.9'}"
        else:
            look = f"top:4px;height:6px;background:{GREY if row.status in ('ok', 'running') else colour};opacity:.5"
        bars += _placed(
            waited_until, end, span, f"min-width:3px;border-radius:3px;{look}", row.status if row.call_id else ""
        )
    return bars


def _note(row: TimelineRow, now: float) -> tuple[str, str]:
    """Return the note at a row's end, and its duration. A status is always in words as well as in colour."""
    took = "" if row.started is None else seconds((now if row.ended is None else row.ended) - row.started)
    match row.status:
        case "waiting":
            return row.remark or "waits", ""
        case "running" if row.call_id and row.remark:
            return row.remark, ""
        case "running" if row.quiet_since is not None and now - row.quiet_since >= 3:
            return f"quiet for {seconds(now - row.quiet_since)}", ""
        case "running":
            return one_line(row.output[-2_000:].rstrip().rpartition("\n")[2], 60), took
        case "error":
            return one_line(row.output[:500].partition("\n")[0], 60) or "failed", took
        case "ok" | "said":
            return row.remark if row.call_id else "", took
        case "abandoned":
            return "may still be running", ""
    return row.status.replace("_", " "), took


def cells(row: TimelineRow, now: float, span: float, room: int = 0) -> str:
    """The inside of a row. `room` is pixels to leave free at its end."""
    mark, colour = _LOOKS[row.status]
    if row.name == "model" and not row.call_id:
        mark, label = mark if row.status == "error" else "", dim(f"model {text(row.remark if row.started else '')}")
    else:
        name = f"<b>{text(one_line(row.child or row.name, 64))}</b>"
        name += f' <span class="squilla-scratch" style="{_TAG}">scratch</span>' if row.is_scratch else ""
        subject = dim(text(row.subject.removeprefix(row.child).lstrip()))
        label = f"{dim(name) if row.status in ('waiting', 'skipped') else name} {subject}"
    words, took = _note(row, now)
    words = " · ".join(filter(None, [row.worker, words]))
    label = (dim("↳ ", f"margin-left:{14 * row.depth - 10}px") if row.depth else "") + label
    waits = row.status == "waiting" or (row.status == "running" and row.remark)  # what for is never cut
    fit = "text-align:right;line-height:1.1" if waits else _CUT
    note = f'<span style="{fit}">{text(words)}</span>' if words else ""
    note += f'<span style="flex:none;white-space:pre">{" · " if words else ""}{took}</span>' if took else ""
    faint = ";opacity:.7" if not row.call_id or row.started is None else ""
    return (
        f'<span style="{_MARK};color:{colour}" role="img" aria-label="{row.status}" title="{row.status}">{mark}</span>'
        f'<span style="{_LABEL};{MONO};{_CUT}">{FOLDS + " " if row.child else ""}{label}</span>'
        f'<span style="{_TRACK};height:14px;background:rgba(128,128,128,.09);border-radius:3px">'
        f"{_bars(row, now, span)}</span>"
        f'<span style="{_NOTE};display:flex;justify-content:flex-end;overflow:hidden;'
        f'font-size:12px;padding-right:{room}px{faint}">{note}</span>'
    )


def arguments(values: Mapping[str, Any], limit: int) -> str:
    """Return a call's arguments, with about `limit` characters of code and as many of the others together."""
    parts = []
    for name, value in list(values.items())[:30]:
        shown = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=repr)
        if name in _LANGUAGES and isinstance(value, str):
            parts.append(markup.code(clip(shown, limit), _LANGUAGES[name]))
        else:
            gap = "\n" if "\n" in shown else " "
            parts.append(markup.code(clip(f"{name}:{gap}{shown}", max(40, limit // len(values)))))
    return "".join(parts)


def details(row: TimelineRow, limit: int, *, with_arguments: bool = True) -> str:
    """What opens under a row: its arguments and output, with about `limit` characters of each."""
    body = arguments(row.arguments, limit) if with_arguments else ""
    if row.output and not row.child:  # a lane ends with its answer
        rule = "margin-top:5px;padding-top:5px;border-top:1px solid rgba(128,128,128,.2)" if body else ""
        body += f'<div style="{rule}">{markup.code(clip(row.output, limit).rstrip())}</div>'
    return markup.scrolling(body, _SCROLLS_PAST, _edge(_LOOKS[row.status][1]), row.key) if body else ""


def _edge(colour: str) -> str:
    return f"border-left:2px solid {colour};margin:2px 0 6px 22px"


@functools.lru_cache(maxsize=64)
def lane_answer(answer: str, limit: int, key: str) -> str:
    return markup.scrolling(markup.markdown(clip(answer, limit)), _SCROLLS_PAST, _edge(GREY), f"{key}a")


def calls_in_a_line(calls: Sequence[TimelineRow], most: int) -> str:
    """Name the calls that came between two pieces of prose."""
    named = [f"{_LOOKS[row.status][0]} {one_line(row.name, 64)} {one_line(row.subject, 36)}" for row in calls[:most]]
    named += [f"and {len(calls) - most:,} more"] if len(calls) > most else []
    spans = " ".join(f'<span style="display:inline-block;margin-right:12px">{text(name)}</span>' for name in named)
    return f'<div class="squilla-between" style="{MONO};opacity:.7;margin:0 0 1em;padding-left:12px">{spans}</div>'


def miniature(timeline: Timeline, span: float) -> str:
    """Draw the timeline's bars in up to six lanes, small enough for the heading."""
    lanes: list[float] = []
    placed = []
    for row in timeline.pick(60):
        if row.started is not None and row.ended is not None:
            lane = next((index for index, free_at in enumerate(lanes) if free_at <= row.started), len(lanes))
            lanes[lane : lane + 1] = [row.ended]
            placed.append((row.started, row.ended, min(lane, 5), GREEN if row.call_id else f"{GREY};opacity:.5"))
    count = min(len(lanes), 6) or 1
    pitch = min(6, 18 // count)
    bars = "".join(
        _placed(
            start,
            end,
            span,
            f"top:{lane * pitch}px;height:{pitch - 1}px;min-width:2px;border-radius:2px;background:{look}",
        )
        for start, end, lane, look in placed
    )
    return f'<span style="position:relative;flex:0 0 120px;height:{count * pitch - 1}px;margin:0 6px">{bars}</span>'


def remark(line: str, colour: str | None = None, style: str = "") -> str:
    look = ink(colour) if colour else "opacity:.75"
    return f'<div style="font-size:12px;margin:3px 0;{look};{style}">{text(line)}</div>'


def changes(timeline: Timeline) -> str:
    if not timeline.changes:
        return ""
    undo = f'<span style="{MONO}">%squilla undo</span>'
    hint = f'<span class="squilla-undo-hint">{dim(f"· undo with {undo}")}</span>'
    return f'<span style="font-size:12px;flex:1 1 0%">{text(timeline.changes)} {hint}</span>'


def remarks(timeline: Timeline) -> str:
    """What the user must see even when the timeline is folded."""
    lines = [remark(notice) for notice in timeline.notices[-20:] if notice != REPLAYED]  # the heading has it
    if timeline.progress:
        share = timeline.progress.progress
        lines.append(remark(timeline.progress.text) + (_track((share, BLUE)) if share else ""))
    lines += [remark(f"To be sent after this step: {timeline.mask(text)}") for text in timeline.unsent]
    lines += [remark(f"… {timeline.thought}")] if timeline.thought else []
    if (mapped := timeline.mapped) and 0 < mapped.reused < mapped.done:
        lines.append(remark(f"{mapped.reused:,} of these came from earlier runs, at no cost."))
    if timeline.changes and not timeline.is_quiet:
        lines.append(f'<div style="margin:3px 0">{changes(timeline)}</div>')
    if timeline.turn and timeline.reason:
        lines.append(remark(timeline.reason, TURN_LOOKS[timeline.turn.status][2]))
    return "".join(lines)


def banner(timeline: Timeline) -> str:
    style = f"border-left:3px solid {AMBER};background:rgba(197,139,19,.14);padding:6px 10px;margin-bottom:8px"
    return f'<div class="squilla-stale" style="{style}">{text(timeline.banner)}</div>' if timeline.banner else ""


def caveat(timeline: Timeline) -> str:
    return remark(timeline.caveat, AMBER) if timeline.caveat else ""


def left_out(timeline: Timeline, shown: list[TimelineRow]) -> str:
    if timeline.mapped:
        items = sum(not row.depth for row in timeline.rows) - sum(not row.depth for row in shown)
        return remark(f"{plural(items, 'more item')} in flight") if items else ""
    more = len(timeline.rows) - len(shown)
    return remark(f"{plural(more, 'more row')} not drawn") if more else ""
