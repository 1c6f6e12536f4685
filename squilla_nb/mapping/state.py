"""What the parts of a running map share: its requests, their outcomes so far, and the way to run an item's turn."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..engine.run import Run
from ..engine.turn_context import Origin, TurnContext
from ..journal.map_journal import MapJournal
from ..journal.map_record import Item, RecordedSetup
from ..journal.recording import Recorder
from ..journal.replaying import Replayer
from ..journal.signing import signed
from ..runtime.results import summary
from ..types.cost import priced
from ..types.errors import InvalidOutput, ModelError
from ..types.messages import Message, Turn, Usage
from ..types.model import Connection, Model
from . import queue, reuse
from .pauses import Pauses
from .plan import Plan
from .projection import projected_usage, reworded
from .provenance import setup_of
from .requests import Requests
from .shared_start import SharedStart
from .tally import Tally

BATCH_DISCOUNT = 0.5  # at every provider that has batches


@dataclass
class MapState:
    """`new_turn` makes an item's turn, and `report` tells of the map's progress."""

    context: TurnContext
    plan: Plan
    journal: MapJournal
    model: Model
    requests: Requests
    tally: Tally
    shared_start: SharedStart
    pauses: Pauses
    new_turn: Callable[[Message, Origin, Recorder | Replayer, Connection | None], Run]
    report: Callable[[], None]

    @property
    def patience(self) -> float | None:
        """The seconds for which the server may be down, or None if a person is there to stop the map."""
        return None if self.plan.is_attended else queue.UNATTENDED_PATIENCE

    @functools.cached_property
    def setup(self) -> RecordedSetup:
        return setup_of(self.model, self.context.mask, masks_secrets=self.context.config.mask_secrets)

    def unasked(self) -> list[int]:
        return [number for number in range(self.requests.wanted) if number not in self.tally.items]

    def is_within_budget(self) -> bool:
        return not reuse.is_spent(self.plan.budget, self.journal.spent)

    def price(self, usage: Usage, reported: str | None = None) -> float | None:
        return priced(usage, self.model, reported or self.tally.label, self.context.config.prices).cost

    def projected(self, numbers: Sequence[int]) -> Usage | None:
        """Return the likely usage of these requests, going by those of them that have ended."""
        ended = self.tally.items
        sample = [(self.requests.size(number), ended[number]) for number in numbers if number in ended]
        rest = [self.requests.size(number) for number in numbers if number not in ended]
        price = self._batch_price if self.plan.batch else self.price
        return projected_usage(sample, rest, price, is_cached=self.shared_start.is_cached)

    def _batch_price(self, usage: Usage) -> float | None:
        full = self.price(usage)
        return full and (1 - BATCH_DISCOUNT) * full

    def item_run(self, number: int, observer: Recorder | Replayer, connection: Connection | None) -> Run:
        origin = Origin(self.context, f"item {number}", self.context.scope, f"item {self.requests.name(number)}")
        return self.new_turn(self.requests.message(number), origin, observer, connection)

    def item_of(
        self,
        number: int,
        turn: Turn,
        error: BaseException | None,
        spent_before: float,
        setup: RecordedSetup,
        recorder: Recorder | None = None,
    ) -> Item:
        """Return the record of a request whose turn has ended."""
        # Text that was cut short is a failure, unless it is a typed answer that passed validation.
        failure = reworded(turn.reason or summary(error)) if error else None if self.plan.answer else turn.reason
        record = None
        if turn.calls and recorder and recorder.has_watched:  # without tools, a stray call is only refused
            record = signed(recorder.record(private=self.plan.inputs.private))
        key = self.requests.keys[number]
        text = "" if failure else turn.text
        when = self.journal.time_for(key)
        return Item(key, when, text, failure, turn.model, turn.usage, spent_before, record, self.journal.key_of(setup))


def is_final(error: BaseException | None) -> bool:
    """Return whether an item's outcome is its own: an answer, or a failure that asking again is unlikely to mend."""
    return error is None or isinstance(error, InvalidOutput) or (isinstance(error, ModelError) and error.lasting)
