"""One turn's dealings with the journal: whether it replays, and what is recorded or found stale at its end."""

import dataclasses
import functools
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from ..core.control import Scope
from ..core.conversation import Conversation
from ..core.errors import ReplayError, UsageError
from ..core.model import Audience, Model
from ..core.places.thread import off_loop
from ..core.text import one_line, plural
from ..core.turn import Setup, TurnRun
from .library import Library, Question
from .record import Depends, Record, digest
from .recording import Recorder
from .replaying import Replayer
from .signing import signed

MODES = ("auto", "strict", "off")


def checked_mode(mode: str | None, default: str) -> str:
    """The mode that was given, else SQUILLA_REPLAY's, else the default."""
    chosen = mode or os.environ.get("SQUILLA_REPLAY", "").strip().lower() or default
    if chosen not in MODES:
        raise UsageError(f'{"replay" if mode else "SQUILLA_REPLAY"} is "{chosen}". Set it to auto, strict or off.')
    return chosen


@dataclass(frozen=True)
class Surroundings:
    """What a turn depends on besides its results. In Python that is the system prompt; a notebook adds more."""

    instructions: str
    instructions_name: str = "the system prompt"
    how_to_ask: str = "ask again with fresh=True"
    private: bool = False

    def measure(self, answer: str) -> Depends:
        return Depends(digest(self.instructions))

    def differences(self, then: Depends, notebook: Path | None) -> list[str]:
        return [] if then.instructions == digest(self.instructions) else [f"{self.instructions_name} has changed"]


class _Refusal(Model):
    label = "no model"

    def __init__(self, message: str) -> None:
        self._message = message

    def connect(self, audience: Audience) -> NoReturn:
        raise ReplayError(self._message)


class Playback:
    """`stored` is what the turn's output must hold. It starts as the record found, so that no failure loses that."""

    def __init__(
        self,
        library: Library,
        conversation: Conversation,
        question: Question,
        surroundings: Surroundings,
        model: Model,
        *,
        strict: bool,
        fresh: bool,
        by_order: bool,
        replaces: str | None = None,
    ) -> None:
        self._library, self._question, self._surroundings, self._strict = library, question, surroundings, strict
        self._earlier = conversation.live(before=replaces)
        taken = {turn.id for turn in conversation.turns} - {replaces}

        def fits(record: Record) -> bool:
            return model.would_give(_script_of(record))

        found = library.find(question, [turn.id for turn in self._earlier], taken, by_order=by_order, fits=fits)
        self._source = found.entry.notebook if found else None
        self.stored: dict[str, Any] | None = None
        if found:
            self.stored = found.record.as_json() if found.record else json.loads(found.entry.data)
        self.in_journal = True
        self.stale: list[str] = []
        self.replayer: Replayer | None = None
        self._refusal: str | None = None
        if found and found.record and not fresh:
            self.replayer = Replayer(
                found.record, library, private=surroundings.private, how_to_ask=surroundings.how_to_ask
            )
            library.used.add(found.record.id)
            model.pass_over(len(found.record.rounds))
        elif found and not fresh:
            self._refusal = f"This turn was recorded by a newer squilla_nb. Upgrade, or {surroundings.how_to_ask}."
        elif strict:
            cause = "This turn asks for a fresh answer" if fresh else "No record fits this turn"
            self._refusal = (
                f"{cause}, and strict replay makes no request. Run it once with SQUILLA_REPLAY=auto, and save."
            )
        self._recorder = Recorder(question, question.model or "local")

    @property
    def asks_the_model(self) -> bool:
        return self.replayer is None and self._refusal is None

    def adapt(self, setup: Setup) -> Setup:
        if self._refusal:
            return dataclasses.replace(setup, model=_Refusal(self._refusal), takes_steering=False)
        if (replayer := self.replayer) is None:
            return dataclasses.replace(
                setup, call_wrappers=setup.with_masked_results(self._recorder.around), conclusions=[self._record]
            )
        return dataclasses.replace(
            setup,
            model=replayer,
            request_wrappers=[],
            call_checks=[replayer.check, *setup.call_checks],
            call_gates=[replayer.gate],
            call_wrappers=setup.with_masked_results(replayer.around),
            steps=[replayer.after_round],
            takes_steering=False,
            conclusions=[self._judge],
        )

    def hook(self, turn: TurnRun) -> Callable[[Any], None]:
        return functools.partial(self.replayer.watch, turn) if self.replayer else self._recorder.on_event

    async def _record(self, turn: TurnRun) -> None:
        def make() -> None:
            depends = self._surroundings.measure(turn.text)
            self.stored = signed(self._recorder.record(turn, depends, private=self._surroundings.private)).as_json()
            self.in_journal = self._library.keep(self.stored)
            self._library.used.add(turn.id)

        await off_loop(make, Scope())  # the answer has been paid for, so a stop now waits for this

    async def _judge(self, turn: TurnRun) -> None:
        assert self.replayer is not None
        record, surroundings = self.replayer.record, self._surroundings
        changes = await off_loop(lambda: surroundings.differences(record.depends, self._source), turn.scope)
        if unseen := [earlier for earlier in self._earlier if earlier.id not in record.after]:
            first = one_line(unseen[0].prompt, 40) if not surroundings.private else "…"
            changes.append(f'it follows {plural(len(unseen), "turn")} that it never saw ("{first}")')
        found = list(dict.fromkeys([*self.replayer.differences, *((change, "") for change in changes)]))
        self.stale = [change + detail for change, detail in found]
        if self.stale and self._strict:
            raise ReplayError(
                f"Stale: {_few(self.stale)}. To renew it, set SQUILLA_REPLAY=auto and {surroundings.how_to_ask}."
            )
        if self.stale:
            said = _few([change for change, _ in found])
            turn.say(
                f"[The replies above were replayed from an earlier run, and are stale: {said}. Don't rely on them.]"
            )
        turn.mark_replayed(record.id, self.stale)
        if not self._strict:
            await off_loop(lambda: self._adopt(record), Scope())

    def _adopt(self, record: Record) -> None:
        """Every call that ran has now been approved here. The journal's copy outlives a cleared output."""
        assert self.replayer is not None
        ran_all = not any(call.approved and call.replay == "run" for call in self.replayer.not_run.values())
        own = signed(record) if ran_all else record
        self.stored = own.as_json()
        if own is not record or all(entry.id != record.id for entry in self._library.journals[0].read()):
            self._library.keep(self.stored)

    @property
    def banner(self) -> str:
        return (
            f"Stale: {_few(self.stale)}. To get a current answer, {self._surroundings.how_to_ask}."
            if self.stale
            else ""
        )


def _few(changes: Sequence[str]) -> str:
    return "; ".join(changes[:4]) + (f"; and {len(changes) - 4:,} more" if len(changes) > 4 else "")


def _script_of(record: Record) -> list[tuple[str, list[tuple[str, Any]]]]:
    return [(round.text, [(call.name, json.loads(call.arguments)) for call in round.calls]) for round in record.rounds]
