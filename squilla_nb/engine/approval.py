"""Decides whether a call needs approval, and puts the question to the approver."""

import contextlib
import contextvars
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from ..runtime.context import CallContext, enter_call
from ..runtime.executors.thread import off_loop
from ..runtime.output import Output
from ..types.tool import Preview
from .interfaces import ActiveCall, Refused


@dataclass(frozen=True)
class Approval:
    """A request to approve a call, or a further step of one. An "always" answer covers all with the same subject."""

    call: ActiveCall
    subject: str
    arguments: dict[str, Any]
    step: Preview | None = None

    async def preview(self) -> Preview:
        call, preview = self.call, self.step
        assert call.tool is not None
        if preview is None and (make := call.tool.policy.preview):
            context = contextvars.copy_context()
            context.run(enter_call, CallContext(call.request.id, call.scope, Output(), call=call))
            preview = await off_loop(lambda: context.run(make, call.values), call.scope)
        preview = preview or Preview(json.dumps(self.arguments, ensure_ascii=False, indent=2, default=repr), "json")
        return Preview(call.turn.mask(preview.text), preview.language, reason=call.turn.mask(preview.reason))


# Returns why the call may not run, or None.
Approver = Callable[[Approval], Awaitable[str | None]]


class CallApprovals:
    """Asks about one call. A denial raises `Refused`. A tree of turns asks one question at a time."""

    def __init__(self, call: ActiveCall, approver: Approver | None) -> None:
        self._call, self._approver = call, approver

    async def ask_if_needed(self) -> None:
        call = self._call
        assert call.tool is not None
        if call.approved or self._approver is None or not call.tool.policy.needs_approval(call.values):
            return
        async with self._lock():
            if call.tool.policy.needs_approval(call.values):  # an earlier answer may have covered it meanwhile
                if denial := await self._approver(Approval(call, call.request.name, call.request.arguments)):
                    raise Refused("denied", denial)
                call.tool.policy.on_approved(call.values)

    async def ask_for_step(self, preview: Preview, topic: str, **arguments: Any) -> bool:
        """Ask about a further step of a running call, such as a redirect. Return false if there is no approver."""
        call = self._call
        if self._approver is None:
            return False
        approval = Approval(call, f"{call.request.name}: {topic}", call.request.arguments | arguments, preview)
        async with self._lock():
            if denial := await self._approver(approval):
                raise Refused("denied", denial)
        call.announce_wait("")
        return True

    @contextlib.asynccontextmanager
    async def _lock(self) -> AsyncIterator[None]:
        turn = self._call.turn
        self._call.announce_wait("waits for approval")
        await turn.tree.asking.acquire(self._call.scope)
        try:
            with turn.activity.held():
                yield
        finally:
            turn.tree.asking.release()
