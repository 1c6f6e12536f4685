"""What a turn shares with all the turns that descend from it."""

import dataclasses
import logging
from collections.abc import Awaitable, Callable

from ..runtime.executors import Executors
from ..runtime.scopes import Scope
from ..runtime.slots import SharedSlots, Slots
from ..types.events import Event
from ..types.messages import INVENTED_ID
from ..types.model import Reply
from ..types.question import Answer, Question

log = logging.getLogger("squilla_nb")
Hook = Callable[[Event], object]
# Shows a question. Where no click can answer it, it calls its last argument to read a typed line.
Asker = Callable[[Question, Scope, Callable[[], Awaitable[str]]], Awaitable[Answer]]


class TurnTree:
    """The state that a turn shares with its descendants, so they show as one and ask one question at a time."""

    def __init__(self, shared: SharedSlots) -> None:
        self.shared = shared
        self.hooks: list[Hook] = []
        self.executors = Executors()  # replaced by whoever starts the root turn
        self.asking = Slots(1)
        self.asker: Asker | None = None
        self.in_flight: dict[str, Scope] = {}  # the calls and child turns that can be cancelled, by id
        self.call_ids: set[str] = set()
        self.notices: set[str] = set()  # the texts that notice_once has shown
        self._failed_hooks: set[int] = set()

    def deliver(self, event: Event, watchers: list[Hook]) -> None:
        """Give an event to one turn's watchers, and then to the hooks. One that raises is logged once."""
        for hook in (*watchers, *self.hooks) if watchers else self.hooks:
            try:
                hook(event)
            except BaseException:
                if id(hook) not in self._failed_hooks:
                    self._failed_hooks.add(id(hook))
                    log.warning("A hook raised. The turn goes on, and it will not be reported again.", exc_info=True)

    def with_unique_ids(self, reply: Reply) -> Reply:
        """Return the reply with an id of its own on each call. Some servers repeat ids, and others refuse that."""
        calls = []
        for call in reply.calls:
            if not call.id or call.id in self.call_ids:
                call = dataclasses.replace(call, id=f"{'call_' if call.id else INVENTED_ID}{len(self.call_ids)}")
                while call.id in self.call_ids:
                    call = dataclasses.replace(call, id=call.id + "x")
            self.call_ids.add(call.id)
            calls.append(call)
        return dataclasses.replace(reply, calls=tuple(calls))
