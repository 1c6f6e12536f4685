"""The approvers that need no notebook: one that denies all, and one that asks the user's function."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from ..engine.approval import Approval, Approver
from ..runtime.executors.job import Job
from ..runtime.results import summary
from ..types.tool import is_async


@dataclass(frozen=True)
class PendingCall:
    """What an `approve` function gets. `preview` is the whole command, code or diff.

    `reason` says why the call needs approval, where others of its tool don't.
    """

    name: str
    arguments: dict[str, Any]
    preview: str
    reason: str = ""


def denied_by_user(reason: str = "") -> str:
    return f"The user denied this call: {reason}" if reason.strip() else "The user denied this call."


def deny_all(advice: str) -> Approver:
    async def deny(approval: Approval) -> str:
        step = f"\n{approval.step.text}" if approval.step else ""
        return f"Denied: {approval.call.request.name} needs approval. {advice}{step}"

    return deny


def ask_function(approve: Callable[[PendingCall], object]) -> Approver:
    """Return an approver that asks the user's function. A plain one may call input(), so it runs as a kernel job."""

    async def ask(approval: Approval) -> str | None:
        call = approval.call
        preview = await approval.preview()
        pending = PendingCall(call.request.name, approval.arguments, preview.text, preview.reason)
        executors = call.turn.tree.executors
        job = Job(lambda: approve(pending), call.scope)
        await (executors.callers_loop if is_async(approve) else executors.kernel)(job)
        if isinstance(awaitable := job.value, Awaitable):
            job = Job(lambda: awaitable, call.scope)
            await executors.callers_loop(job)
        call.scope.check()
        if job.error is not None:
            return f"Denied, because the approve function raised {summary(job.error)}"
        if job.value is True:
            return None
        return denied_by_user(job.value if isinstance(job.value, str) else "")

    return ask
