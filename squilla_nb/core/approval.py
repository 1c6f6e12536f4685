"""Whether a call may run: who is asked, and what they are shown."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .places.job import Job
from .places.thread import off_loop
from .results import summary
from .tool import Preview, is_async

if TYPE_CHECKING:
    from .call import CallRun


@dataclass(frozen=True)
class Approval:
    """A question about a call, or about a further step of one. "Always" holds for all with the same subject."""

    call: "CallRun"
    subject: str
    arguments: dict[str, Any]
    step: Preview | None = None

    async def preview(self) -> Preview:
        call, preview = self.call, self.step
        assert call.tool is not None
        if preview is None and (make := call.tool.policy.preview):
            preview = await off_loop(lambda: make(call.values), call.scope)
        preview = preview or Preview(json.dumps(self.arguments, ensure_ascii=False, indent=2, default=repr), "json")
        return Preview(call.turn.mask(preview.text), preview.language)


# Returns why the call may not run, or None.
Approver = Callable[[Approval], Awaitable[str | None]]


@dataclass(frozen=True)
class PendingCall:
    """What an `approve` function gets. `preview` is the whole command, code or diff."""

    name: str
    arguments: dict[str, Any]
    preview: str


def denied_by_user(reason: str = "") -> str:
    return f"The user denied this call: {reason}" if reason.strip() else "The user denied this call."


def deny_all(advice: str) -> Approver:
    async def deny(approval: Approval) -> str:
        step = f"\n{approval.step.text}" if approval.step else ""
        return f"Denied: {approval.call.request.name} needs approval. {advice}{step}"

    return deny


def ask_function(approve: Callable[[PendingCall], object]) -> Approver:
    """Put each question to the user's function. A plain one may call input(), so it runs where its caller waits."""

    async def ask(approval: Approval) -> str | None:
        call = approval.call
        pending = PendingCall(call.request.name, approval.arguments, (await approval.preview()).text)
        places = call.turn.places
        job = Job(lambda: approve(pending), call.scope)
        await (places.callers_loop if is_async(approve) else places.kernel)(job)
        if isinstance(awaitable := job.value, Awaitable):
            job = Job(lambda: awaitable, call.scope)
            await places.callers_loop(job)
        call.scope.check()
        if job.error is not None:
            return f"Denied, because the approve function raised {summary(job.error)}"
        if job.value is True:
            return None
        return denied_by_user(job.value if isinstance(job.value, str) else "")

    return ask
