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

# Returns why the call may not run, or None.
Approver = Callable[["CallRun"], Awaitable[str | None]]


@dataclass(frozen=True)
class PendingCall:
    """What an `approve` function gets. `preview` is the whole command, code or diff."""

    name: str
    arguments: dict[str, Any]
    preview: str


async def preview_of(call: "CallRun") -> Preview:
    assert call.tool is not None
    if (make := call.tool.policy.preview) is None:
        preview = Preview(json.dumps(call.request.arguments, ensure_ascii=False, indent=2, default=repr), "json")
    else:
        preview = await off_loop(lambda: make(call.values), call.scope)
    return Preview(call.turn.mask(preview.text), preview.language)


def denied_by_user(reason: str = "") -> str:
    return f"The user denied this call: {reason}" if reason.strip() else "The user denied this call."


def deny_all(advice: str) -> Approver:
    async def deny(call: "CallRun") -> str:
        return f"Denied: {call.request.name} needs approval. {advice}"

    return deny


def ask_function(approve: Callable[[PendingCall], object]) -> Approver:
    """Put each question to the user's function. A plain one may call input(), so it runs where its caller waits."""

    async def ask(call: "CallRun") -> str | None:
        pending = PendingCall(call.request.name, call.request.arguments, (await preview_of(call)).text)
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
