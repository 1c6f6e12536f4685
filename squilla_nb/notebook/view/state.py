"""What a timeline shows, folded from a turn's events. It needs no kernel."""

import dataclasses
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

from ...features.masking import within
from ...journal.record import NewCell, Record, RecordedCall
from ...runtime.output import MAX_DISPLAYS
from ...text import one_line, paragraphs, plural
from ...types import events
from ...types.messages import Display, Turn
from . import progress
from .rows import ACTIVE, Draft, TimelineRow

FOLDED = "squilla_folded"  # in the metadata of an output that a later round's has replaced
_LATEST = 5  # of a map's results, and of its failures
_ENDINGS = {
    "ok": "finished",
    "error": "failed",
    "timed_out": "timed out",
    "denied": "denied",
    "cancelled": "cancelled",
    "abandoned": "may still be running",
    "skipped": "skipped",
}


@dataclass(frozen=True)
class Ending:
    """What is known of a turn only once it is over."""

    turn: Turn
    notes: list[str] = field(default_factory=list)
    changes: str = ""
    proposals: Sequence[str] = ()
    unplaced: Sequence[NewCell] = ()
    not_shown: Set[str] = frozenset()  # the calls whose displays are not outputs of the turn
    displays: Sequence[Display] | None = None  # those of the last run, where this one ran nothing
    banner: str = ""
    shows_results: bool = False  # no answer speaks for what its code printed, so its rows start open
    code_diff: str = ""  # how a renewal changed the turn's code
    in_cell: Set[str] = frozenset()  # the code of the calls that its cell shows
    metadata: dict[str, Any] = field(default_factory=dict)
    record: Record | None = None  # the one that was replayed to its end
    recorded: Mapping[str, RecordedCall] = field(default_factory=dict)  # its calls, by their ids in this run
    listing: str = ""  # a map's first answers and failures, by their labels
    plain_listing: str = ""  # the same by position, for the plain text that nbval compares
    all_answers: str = ""  # the HTML of a fold that shows all that a map's record holds
    not_run: Mapping[str, RecordedCall] = field(default_factory=dict)


class Timeline:
    def __init__(self) -> None:
        self.rows: list[TimelineRow] = []
        self.calls: dict[str, TimelineRow] = {}
        self.replies: list[TimelineRow] = []
        self.model = ""
        self.caveat: str | None = None
        self.notices: list[str] = []
        self.progress: events.Notice | None = None
        self.displays: list[Display] = []
        self.changes = ""
        self.proposals: Sequence[str] = ()
        self.unplaced: Sequence[NewCell] = ()
        self.banner = ""
        self.code_diff = ""
        self.in_cell: Set[str] = frozenset()
        self.carried = ""  # HTML that shows the rest of what the output's record holds
        self.listing = self.plain_listing = self.all_answers = ""
        self.replayed = False
        self.in_background = False
        self.mapped: events.MapProgress | None = None
        self.most_items = 0  # the highest concurrency limit that a map has had
        self.turn_id: str | None = None
        self.mask: Callable[[str], str] = str  # for what the model wrote; all else is masked before it gets here
        self.turn: Turn | None = None
        self.origin: float | None = None
        self.now = 0.0
        self.draft: Draft | None = None
        self.unsent: Sequence[str] = ()  # steering that waits for the end of this step
        self.latest_results: deque[str] = deque(maxlen=_LATEST)
        self.failures: deque[str] = deque(maxlen=_LATEST)
        self._retry: TimelineRow | None = None
        self._round_of: dict[int, int] = {}  # by a display's id

    def tick(self, time: float) -> None:
        if self.origin is None:
            self.origin = time
        if self.turn is None:
            self.now = max(self.now, time - self.origin)

    def apply(self, event: events.Event) -> None:
        self.tick(event.time)
        at = event.time - (self.origin or 0)
        if self.turn_id is None:
            self.turn_id = event.turn_id
        if event.call_id is not None:
            self._apply_to_call(event, event.call_id, at)
        elif event.turn_id != self.turn_id:
            self._apply_to_child(event, event.parent_id or "", at)
        else:
            self._apply_to_turn(event, at)

    def _apply_to_turn(self, event: events.Event, at: float) -> None:
        match event:
            case events.TextDelta(text):
                self.replies[-1].text.append(text)
            case events.ReasoningDelta(text):
                self.replies[-1].reasoning.append(text)
                self.replies[-1].remark = "thinking"
            case events.CallDelta(index, name, text):
                if self.draft is None or self.draft.index != index:
                    self.draft = Draft(index)
                self.draft.name = name
                self.draft.pieces.append(text)
                self.replies[-1].remark = f"writing {one_line(name, 64)}"
            case events.TextWithdrawn(text):
                self.replies[-1].withdrawn = text
                self.replies[-1].text.clear()
            case events.RenewalStarted():
                self.replayed = False
                self.rows = [row for row in self.rows if row not in self.replies or row.made_calls]
                self.replies = [row for row in self.replies if row.made_calls]
                for reply in self.replies:
                    reply.text.clear()
            case events.RetryScheduled(attempt, delay):
                self._retry = TimelineRow("model", at, remark=f"attempt {attempt} in {delay:.1f} s")
                self.rows.append(self._retry)
            case events.ModelRequestStarted(attempt, model, caveat, purpose):
                self.model, self.caveat, self.progress = model, caveat, None
                if (row := self._retry) is None:
                    self.rows.append(row := TimelineRow("model", at))
                row.status, row.started, row.remark = "running", at, f"attempt {attempt}" if attempt > 1 else ""
                row.remark = row.remark if purpose == "reply" else "summing up earlier rounds"
                self.replies.append(row)
                self._retry = None
            case events.ModelResponseFinished(_, success, error, model=model):
                row, self.model = self.replies[-1], model or self.model
                self.draft, row.remark = None, "" if self.draft else row.remark
                if row.reasoning:
                    row.arguments, row.reasoning = {"reasoning": self.mask("".join(row.reasoning))}, []
                row.status, row.ended, row.output = "ok" if success else "error", at, error or ""
            case events.Steered(text):
                for reply in self.replies[-1:]:
                    reply.steered_after = True
                self.rows.append(TimelineRow("you", at, arguments={"said": text}, status="said", ended=at))
            case events.Notice(text, part):
                if part is None:
                    self.notices.append(text)
                else:
                    self.progress = event
            case events.MapProgress(at_once=at_once, model=model, caveat=caveat):
                self.mapped, self.model, self.caveat, self.progress = event, model, caveat, None
                self.most_items = max(self.most_items, at_once)
            case events.TurnFinished(turn):
                self.close(turn)

    def _apply_to_child(self, event: events.Event, parent_id: str, at: float) -> None:
        """Apply a child turn's event. A sub-agent uses its spawning call's row; an item has a row while it runs."""
        row = self.calls.get(parent_id)
        match event:
            case events.TurnStarted(prompt, name) if row is None:
                row = TimelineRow(name or "", at, parent_id, {"prompt": prompt}, "running", at, origin=at)
                self.calls[parent_id] = row
                self.rows.append(row)
            case _ if row is None:
                pass
            case events.TurnStarted(_, name):
                row.child, row.status, row.ended, row.output = name or "", "running", None, ""
            case events.RetryScheduled(attempt, delay):
                row.remark = f"attempt {attempt} in {delay:.1f} s"
            case events.ModelRequestStarted():
                row.remark, self.progress = "", None
            case events.Notice(text, part):
                self._apply_to_turn(events.Notice(f"{row.child or row.name}: {text}", part), at)
            case events.TurnFinished(turn) if not row.child:
                if turn.status != "cancelled":
                    lines, said = (
                        (self.failures, turn.reason) if turn.status == "failed" else (self.latest_results, turn.text)
                    )
                    lines.append(f"{row.name}: {one_line(self.mask(said or ''), 160)}")
                start = self.rows.index(row)
                for gone in self.rows[start : self._end_of(row)]:
                    del self.calls[gone.call_id or ""]
                del self.rows[start : self._end_of(row)]
            case events.TurnFinished(turn):
                row.status = {"failed": "error", "cancelled": "cancelled"}.get(turn.status, "ok")
                row.ended, row.remark, row.output = at, "", self.mask(paragraphs(turn.reason, turn.text))

    def _end_of(self, parent: TimelineRow) -> int:
        """The index after the last of the rows that are nested in this one."""
        start = self.rows.index(parent) + 1
        later = (index for index in range(start, len(self.rows)) if self.rows[index].depth <= parent.depth)
        return next(later, len(self.rows))

    def _apply_to_call(self, event: events.Event, call_id: str, at: float) -> None:
        if isinstance(event, events.ToolRequested):
            self.calls[call_id] = row = TimelineRow(event.name, at, call_id, within(event.arguments, self.mask))
            row.round = len(self.replies)
            if event.turn_id == self.turn_id:
                self.rows.append(row)
                self.replies[-1].made_calls = True
            else:
                parent = self.calls[event.parent_id or ""]
                row.parent, row.depth, row.origin = parent, parent.depth + 1, parent.origin
                self.rows.insert(self._end_of(parent), row)
        row = self.calls[call_id]
        match event:
            case events.ToolWaiting(_, "") if row.status == "waiting":  # it was rerouted
                row.status, row.started, row.remark = "running", at, ""
            case events.ToolWaiting(_, reason):
                row.remark = reason
            case events.ToolStarted():
                row.status, row.started, row.remark = "running", at, ""
            case events.ToolPlaced(_, worker):
                row.worker, row.remark = worker, ""
            case events.ToolRerouted(_, arguments, place):
                row.arguments, row.worker, row.output = within(arguments, self.mask), place, ""
                row.status, row.started = "waiting", None
            case _ if row.child:
                pass
            case events.ToolHeartbeat(_, _, quiet, output):
                row.output, row.quiet_since = output, at - quiet
            case events.ToolNotRun(_, status, result):
                row.status, row.ended, row.remark, row.output = status, at, "", result
            case events.ToolFinished(_, status, result, printed, displays):
                row.status, row.ended, row.remark, row.displays = status, at, "", displays
                row.output = f"{printed.rstrip()}\n→ {result}" if printed.strip() else result
                if self.mapped is None or len(self.displays) < MAX_DISPLAYS:
                    self.displays += displays
                    self._round_of |= dict.fromkeys(map(id, displays), row.round)
                    if displays and row.is_scratch:
                        self._order_scratch_displays()

    def _order_scratch_displays(self) -> None:
        """Put scratch calls' displays in the order of the calls, so that no output depends on which ended first."""
        present = set(map(id, self.displays))
        ordered = [item for row in self.rows if row.is_scratch for item in row.displays if id(item) in present]
        ids, replacements = set(map(id, ordered)), iter(ordered)
        self.displays = [next(replacements) if id(item) in ids else item for item in self.displays]

    def latest_displays(self) -> list[Display]:
        """Return the plots of the last round that drew any, and the other displays of the last round that had any."""

        def is_plot(item: Display) -> bool:
            return any(kind.startswith(("image/", "application/vnd.")) for kind in item.data)

        last = {is_plot(item): self._round_of.get(id(item)) for item in self.displays if id(item) in self._round_of}
        return [item for item in self.displays if self._round_of.get(id(item)) in (None, last.get(is_plot(item)))]

    @property
    def thought(self) -> str:
        """The end of the reasoning that is streaming now."""
        row = self.replies[-1] if self.replies else None
        return (
            self.mask("".join(row.reasoning[-200:]).rpartition(" ")[0])[-300:]
            if row and not (row.text or self.turn)
            else ""
        )

    def end(self, ending: Ending) -> None:
        self.close(ending.turn)
        self.notices += ending.notes
        self.changes, self.banner = ending.changes, ending.banner
        self.code_diff, self.in_cell = ending.code_diff, ending.in_cell
        self.proposals, self.unplaced = ending.proposals, ending.unplaced
        hidden = {id(item) for call_id in ending.not_shown & self.calls.keys() for item in self.calls[call_id].displays}
        self.displays = [item for item in self.displays if id(item) not in hidden]
        self.listing, self.plain_listing = ending.listing, ending.plain_listing
        self.all_answers = ending.all_answers
        for call_id, then in ending.not_run.items():
            if (row := self.calls.get(call_id)) and then.started is not None:
                row.remark = "not re-run"
                self.displays += [Display({i.media_type: i.base64, "text/plain": i.description}) for i in then.images]
        latest = set(map(id, self.latest_displays()))
        self.displays = [
            item if id(item) in latest else dataclasses.replace(item, metadata={**item.metadata, FOLDED: True})
            for item in self.displays
        ]
        self.displays = self.displays if ending.displays is None else list(ending.displays)
        if ending.record:
            self._retime(ending.record, ending.recorded)

    def _retime(self, record: Record, recorded: Mapping[str, RecordedCall]) -> None:
        """Draw the bars as they were when the turn was recorded."""
        for reply, round in zip(self.replies, record.rounds, strict=False):
            reply.requested = reply.started = round.started / 1000
            self.now = reply.ended = round.ended / 1000
        made = {id(call): round.ended for turn in record.family for round in turn.rounds for call in round.calls}
        for call_id, then in recorded.items():
            row, ends = self.calls[call_id], [made[id(then)], then.ended or 0]
            ends += [round.ended for turn in then.child.family for round in turn.rounds] if then.child else []
            row.requested, row.started = ends[0] / 1000, None if then.started is None else then.started / 1000
            row.ended = max(ends) / 1000
            self.now = max(self.now, row.ended)

    def close(self, turn: Turn) -> None:
        """End the timeline. Rows are still open here when the user has stopped waiting for them."""
        if self.turn is not None:
            return
        self.turn, self.progress, self.model = turn, None, self.model or turn.model
        self.draft, self.unsent = None, ()
        for row in self.rows:
            if row.status in ACTIVE:
                running = "abandoned" if row.call_id else "cancelled"
                row.status, row.ended, row.remark = "skipped" if row.status == "waiting" else running, self.now, ""
                row.withdrawn, row.text = "".join(row.text), []
        if turn.status == "cancelled" and self.replies and self.replies[-1].output == turn.reason:
            self.replies[-1].status = "cancelled"
        for last in self.replies[-1:]:
            if last.status == "cancelled" and last.withdrawn:
                last.text, last.is_cut_off = [last.withdrawn], True

    @property
    def answer(self) -> str:
        """The newest reply's text, after any answers that the user's steering followed."""
        standing = [row for row in self.replies[:-1] if row.steered_after and not row.made_calls] + self.replies[-1:]
        return self.mask("\n\n".join("".join(row.text) for row in standing if row.text and not row.is_cut_off))

    @property
    def reason(self) -> str:
        """Why the turn ended early, unless its cell's error says that."""
        turn = self.turn
        return turn.reason or "" if turn and (turn.status == "cut_short" or self.in_background) else ""

    @property
    def went_well(self) -> bool:
        ended_well = self.turn is not None and self.turn.status == "ok"
        return ended_well and all(row.status == "ok" for row in self.calls.values())

    @property
    def is_quiet(self) -> bool:
        """Whether one line can stand for the timeline: all went well, or the model has mended the code that failed."""
        slips = [row for row in self.calls.values() if row.status != "ok"]
        code = [row for row in self.calls.values() if row.name == "run_python"]
        is_mended = all(row.status == "error" and row in code for row in slips) and code[-1:] != slips[-1:]
        is_answered = self.turn is not None and self.turn.status == "ok" and not (self.banner or self.mapped)
        return is_answered and (not slips or is_mended)

    def tally(self) -> str:
        """Return the counts of calls by status, such as "2 finished, 1 cancelled", or those of a map's items."""
        if self.mapped:
            return progress.counts(self.mapped)
        counts = Counter(row.status for row in self.calls.values())
        if self.went_well or not counts:
            return plural(len(self.calls), "tool") if counts else ""
        return ", ".join(f"{counts[status]:,} {words}" for status, words in _ENDINGS.items() if counts[status])

    def most_at_once(self) -> int:
        spans = [
            (row.started, row.ended or self.now)
            for row in self.calls.values()
            if row.started is not None and not row.child
        ]
        running = most = 0
        for _, change in sorted(edge for start, end in spans for edge in ((start, 1), (end, -1))):
            running += change
            most = max(most, running)
        return most

    def time_saved(self) -> float:
        """Return how many seconds longer the calls would have taken one after another."""
        together: defaultdict[TimelineRow | None, list[tuple[float, float]]] = defaultdict(list)
        for row in self.calls.values():
            if row.started is not None and row.name != "sessions_wait":  # which only idles beside the sub-agents
                together[row.parent].append((row.started, row.ended or self.now))
        saved = 0.0
        for spans in together.values():
            busy_until = 0.0
            for start, end in sorted(spans):
                saved += max(0, min(end, busy_until) - start)
                busy_until = max(busy_until, end)
        return saved

    def can_cancel(self, row: TimelineRow) -> bool:
        """Whether the row gets a cancel button. A short call ends before anyone could click."""
        return row.call_id is not None and row.status == "running" and self.now - (row.started or 0) > 0.4

    def pick(self, limit: int, opened: Set[str] = frozenset()) -> list[TimelineRow]:
        """Return about `limit` rows, in order.

        Lanes and opened rows always stay. Then come those that run, that went wrong, and that are nearest the present.
        """
        if len(self.rows) <= limit:
            return list(self.rows)
        rows = self.rows
        present = next((index for index, row in enumerate(rows) if row.status in ACTIVE), len(rows))

        def rank(index: int) -> tuple[bool, bool, int]:
            status = rows[index].status
            notable = self.turn is not None and (status not in ("ok", "skipped") or rows[index].call_id is None)
            return status != "running", not notable, abs(index - present)

        picked = set(sorted(range(len(rows)), key=rank)[:limit])
        return [row for index, row in enumerate(rows) if index in picked or row.child or row.key in opened]
