"""What stands below the timeline: the model's prose in order between its calls, and then what the turn leaves."""

import base64
import contextlib
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ...text import charts, clip, encodable, one_line
from ...types.images import MEDIA_TYPES
from ...types.messages import Display
from ..tools.ask_user import answer_in
from . import drawing, markup
from .carried import LONGEST_EARLIER
from .parts import SLOT, Part
from .rows import TimelineRow
from .state import FOLDED, Timeline

PROPOSED = "Proposed cell, not run:"
UNPLACED = "This {} cell could not be placed, as the page did not answer:"
_CHART_LATER = "An interactive chart was drawn. This view can't show it until the turn ends."
_NO_CHART_HERE = "A background turn can't show this interactive chart. Run the cell without --bg to see it."
_BLOCK, _LONGEST_BLOCK = 1_500, 6_000  # characters of streaming text that are drawn again together
_LONGEST_LIVE = 300_000  # characters of the streaming reply
_NAMED_CALLS = 6
_MAY_BE_A_KEY = re.compile(r"[\w+/=.-]{12,}$", re.ASCII)  # a key can be masked only once it is whole


class _Blocks:
    """Renders a text that grows. Its finished blocks are rendered once."""

    def __init__(self) -> None:
        self._done, self._html, self._fence = "", list[str](), ""

    def of(self, text: str) -> list[str]:
        if not text.startswith(self._done):
            self._done, self._html, self._fence = "", [], ""
        while len(tail := text[len(self._done) :][:_LONGEST_BLOCK]) > _BLOCK:
            cut = markup.last_block_start(self._fence + tail) - len(self._fence)
            if cut <= 0 and len(tail) < _LONGEST_BLOCK:
                break
            cut = cut if cut > 0 else tail.rfind("\n") + 1 or tail.rfind(" ") + 1 or len(tail)
            block = self._fence + tail[:cut]
            self._html.append(markup.markdown(block))
            self._done, self._fence = self._done + tail[:cut], "```\n" * (block.count("```") % 2)
        return [*self._html, markup.markdown(self._fence + tail)]


class Story:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._blocks: dict[TimelineRow, _Blocks] = {}
        self._drawn: dict[TimelineRow, tuple[object, Part]] = {}

    def parts(self) -> list[Part]:
        timeline = self._timeline
        if timeline.mapped:
            return [*self._results(), *self._displays()]
        return [*self._told(), *self._draft(), *self._left(), *self._displays()]

    def _told(self) -> Iterator[Part]:
        """Yield each reply's prose and each answered question. From the first, a line names the calls between them."""
        rows = [
            row
            for row in self._timeline.rows
            if _is_answered(row) or (not row.depth and (row.call_id or row.text or row.is_steer))
        ]
        from_first_prose = itertools.dropwhile(lambda row: not (row.text or _is_answered(row)), rows)
        for are_calls, together in itertools.groupby(from_first_prose, _is_named_call):
            if are_calls:
                calls = list(together)
                yield Part(f"{calls[0].key}s", drawing.calls_in_a_line(calls, _NAMED_CALLS))
            else:
                yield from map(self._prose, together)

    def _prose(self, row: TimelineRow) -> Part:
        version = len(row.text), row.status, row.made_calls, self._timeline.turn is None, row is self._last_reply
        if row not in self._drawn or self._drawn[row][0] != version:
            self._drawn[row] = version, self._drawn_anew(row)
        return self._drawn[row][1]

    @property
    def _last_reply(self) -> TimelineRow | None:
        return self._timeline.replies[-1] if self._timeline.replies else None

    def _drawn_anew(self, row: TimelineRow) -> Part:
        timeline, key = self._timeline, f"{row.key}p"
        if row.is_steer:
            return Part(key, drawing.remark(f"You: {timeline.mask(row.arguments['said'])}", style="margin:0 0 1em"))
        if _is_answered(row):
            return Part(key, _exchange(row))
        text, is_answer = timeline.mask("".join(row.text)), row is self._last_reply and not row.made_calls
        if timeline.turn is None:
            text = text.replace("\r", "")[:_LONGEST_LIVE]
            unfinished = _MAY_BE_A_KEY.search(text[-200:]) if row.status == "running" else None
            blocks = self._blocks.setdefault(row, _Blocks()).of(text.removesuffix(unfinished[0] if unfinished else ""))
            children = [Part(f"{key}{index}", f"<div>{block}</div>") for index, block in enumerate(blocks)]
            return Part(key, f'<div class="squilla-prose">{SLOT}</div>', children)
        if row.is_cut_off:
            mark = drawing.remark("■ Cut off here. The model won't remember this text.", markup.AMBER)
            as_streamed = "".join(self._blocks.get(row, _Blocks()).of(text.replace("\r", "")))  # so Stop is quick
            return Part(key, f'<div class="squilla-prose squilla-cut-off">{as_streamed}{mark}</div>')
        if is_answer:
            return Part(key, f'<div class="squilla-answer">{self._answer(text)}</div>')
        return Part(key, f'<div class="squilla-prose">{markup.markdown(clip(text, LONGEST_EARLIER))}</div>')

    def _answer(self, text: str) -> str:
        with contextlib.suppress(ValueError, RecursionError):  # Markdown would garble a typed answer
            if isinstance(data := json.loads(text), list | dict):
                return markup.scrolling(markup.code(_in_lines(data), "json"), 320)
        turn = self._timeline.turn
        return markup.markdown(text, {**dict(turn.sourced), **dict.fromkeys(turn.unsourced)} if turn else {})

    def _draft(self) -> Iterator[Part]:
        """Yield the call that the model is writing."""
        if (draft := self._timeline.draft) is not None:
            title = drawing.remark(f"Writing a call of {one_line(draft.name, 64) or 'a tool'}…")
            code = drawing.arguments(draft.arguments(self._timeline.mask), _LONGEST_BLOCK)
            body = markup.scrolling(f"<div>{code}</div>", 260, "display:flex;flex-direction:column-reverse")
            yield Part("draft", f'<div class="squilla-draft">{title}{body if code else ""}</div>')

    def _left(self) -> Iterator[Part]:
        timeline = self._timeline
        if timeline.code_diff:
            diff = markup.scrolling(markup.code(timeline.code_diff, "diff"), 320)
            yield Part("diff", f'<div class="squilla-diff">{drawing.remark("Its code had to change:")}{diff}</div>')
        cells = [(PROPOSED, source, "python") for source in timeline.proposals]
        cells += [
            (UNPLACED.format(c.kind), c.source, "python" if c.kind == "code" else "text") for c in timeline.unplaced
        ]
        for index, (title, source, language) in enumerate(cells):
            yield Part(
                f"cell{index}", f"<div>{drawing.remark(title)}{markup.panel(markup.code(source, language))}</div>"
            )

    def _results(self) -> Iterator[Part]:
        """Yield a map's results: the latest while it runs, and its listing at the end."""
        timeline = self._timeline
        if timeline.turn is None:
            for title, lines in (("Latest results", timeline.latest_results), ("Latest failures", timeline.failures)):
                if lines:
                    body = drawing.remark(title) + markup.panel(markup.code("\n".join(lines)))
                    yield Part(title.split()[1], f"<div>{body}</div>")
        elif timeline.listing:
            yield Part("answer", f'<div class="squilla-answer">{markup.panel(markup.code(timeline.listing))}</div>')
        if timeline.all_answers:
            yield Part("all", timeline.all_answers)

    def _displays(self) -> Iterator[Part]:
        """Yield the plots and tables, unless they are outputs of their own. A background turn can't add outputs."""
        timeline = self._timeline
        if timeline.turn is None:
            for item in timeline.latest_displays()[-3:]:
                shown = _inline(item, as_html=False, in_background=timeline.in_background)
                yield Part(f"shown{id(item)}", f"<div>{shown}</div>")
        elif timeline.in_background and timeline.displays:
            yield Part("shown", f"<div>{_embedded(timeline.displays)}</div>")


def _is_answered(row: TimelineRow) -> bool:
    return (row.name, row.status) == ("ask_user", "ok")


def _exchange(row: TimelineRow) -> str:
    """Draw a question of the model's with the user's answer."""
    question = markup.markdown(str(row.arguments.get("question", "")))
    answer = answer_in(row.output)
    said = f"You: {markup.label(answer)}" if answer else "You skipped this question."
    style = "font-size:12px;opacity:.75;margin:-.7em 0 1em;white-space:pre-line"
    return f'<div>{question}<div style="{style}">{said}</div></div>'


def _is_named_call(row: TimelineRow) -> bool:
    return bool(row.call_id) and not _is_answered(row)


def _embedded(displays: Sequence[Display]) -> str:
    earlier = "".join(_inline(item) for item in displays if item.metadata.get(FOLDED))
    folded = f'<details><summary style="cursor:pointer">Earlier outputs</summary>{earlier}</details>' * bool(earlier)
    return folded + "".join(_inline(item) for item in displays if not item.metadata.get(FOLDED))


def _inline(display: Display, *, as_html: bool = True, in_background: bool = True) -> str:
    """Return a display as HTML. Its own HTML is the kernel's, which would otherwise have been an output."""
    data = display.data
    if kind := next((kind for kind in MEDIA_TYPES if isinstance(data.get(kind), str)), None):
        return markup.picture(kind, data[kind])
    if isinstance(svg := data.get("image/svg+xml"), str):
        return markup.picture("image/svg+xml", base64.b64encode(svg.encode()).decode())
    if as_html and data.get("text/html"):
        return str(data["text/html"])
    if charts.is_in(data):
        return drawing.remark(_NO_CHART_HERE if in_background else _CHART_LATER)
    return markup.code(clip(str(data.get("text/plain", "")), _LONGEST_BLOCK))


def _in_lines(data: list[Any] | dict[str, Any]) -> str:
    """JSON with a line for each item, unless it is short."""
    if len(whole := json.dumps(data, ensure_ascii=False)) <= 100:
        return encodable(whole)
    items = [{key: value} for key, value in data.items()] if isinstance(data, dict) else [[item] for item in data]
    lines = ",\n".join(f"  {json.dumps(item, ensure_ascii=False)[1:-1]}" for item in items)
    return encodable(f"{whole[0]}\n{lines}\n{whole[-1]}")
