"""Asks the user to approve a call or its output."""

from ...engine.approval import Approval
from ...engine.interfaces import ActiveCall
from ...features.approvers import denied_by_user
from ...runtime.executors.thread import off_loop
from ...runtime.scopes import Scope
from ...text import paragraphs
from ...types.question import Choice, Question
from ...types.tool import Preview
from ..tools.forecast import Forecast, Forecaster

_TYPED = {"y": "once", "yes": "once", "a": "always", "always": "always"}
_ALWAYS = Choice("always", "Always", "Allow this for every call of this tool")
_ALWAYS_FOR_CODE = Choice("always", "Always", "Allow this, and from now on all code whose changes undo can take back")


def _for_whom(call: ActiveCall) -> str:
    return f" for {call.turn.origin.name}" if call.turn.origin else ""


class ApprovalPrompter:
    """Asks for approvals, and remembers each "always" answer. For code, that covers only what undo can take back."""

    def __init__(self, forecaster: Forecaster) -> None:
        self.always: set[str] = set()
        self._forecaster = forecaster

    async def approve(self, approval: Approval, *, is_auto: bool = False) -> str | None:
        """Ask whether the call may run, unless it needs no question. Return the reason for a denial, or None."""
        call, name = approval.call, approval.subject
        forecast = await self._forecast(call)
        if self._covers(call, name, forecast, is_auto):
            return None
        assert call.tool is not None
        policy, preview = call.tool.policy, await approval.preview()
        is_auto = forecast is not None and (is_auto or name in self.always)
        lines = forecast.lines(is_scratch=policy.scratch(call.values), is_auto=is_auto) if forecast else []
        title = paragraphs(f"Approve {name}{_for_whom(call)}?", preview.reason, *lines)
        always = None if is_auto and policy.code else _ALWAYS_FOR_CODE if policy.code else _ALWAYS
        reason = await self._ask(call, call.scope, name, title, "Run", preview, always)
        return None if reason is None else denied_by_user(reason)

    async def lets_through(self, call: ActiveCall, subject: str, *, is_auto: bool) -> bool:
        """Whether approve() would ask nothing."""
        return (is_auto or subject in self.always) and self._covers(call, subject, await self._forecast(call), is_auto)

    async def concerns(self, call: ActiveCall) -> list[str]:
        """Return why `approve auto` does not let a call through, in sentences."""
        forecast = await self._forecast(call)
        return [f"It seems to {concern}." for concern in forecast.concerns] if forecast else []

    async def _forecast(self, call: ActiveCall) -> Forecast | None:
        return await off_loop(lambda: self._forecaster.of_call(call), call.scope)

    def _covers(self, call: ActiveCall, subject: str, forecast: Forecast | None, is_auto: bool) -> bool:
        assert call.tool is not None
        is_reversible = forecast is not None and not (forecast.concerns or forecast.irreversible)
        if subject in self.always:
            return is_reversible or call.tool.policy.code is None
        return is_auto and is_reversible

    async def release(self, call: ActiveCall, output: Preview) -> str | None:
        """Ask whether the call's output may go to the model. Return the reason for a denial, or None if it may."""
        subject = f"output of {call.request.name}"
        if subject in self.always:
            return None
        title = f"Send this {subject} to the model?"
        reason = await self._ask(call, call.turn.scope, subject, title, "Send", output, _ALWAYS)
        return None if reason is None else f"the user keeps it private. {reason}".strip()

    async def _ask(
        self,
        call: ActiveCall,
        scope: Scope,
        subject: str,
        title: str,
        verb: str,
        preview: Preview,
        always: Choice | None,
    ) -> str | None:
        keys = "y = once, a = always" if always else "y = once"
        question = Question(
            title,
            [
                Choice("once", verb, "Allow this once"),
                *([always] if always else []),
                Choice("deny", "Deny", "Refuse"),
            ],
            typed=f"{' '.join(title.splitlines())} {keys}, n or a reason = deny: ",
            preface=paragraphs(
                f"{subject}:", preview.text, *(f"[and an image: {i.description}]" for i in preview.images)
            ),
            preview=preview,
            box="Reason, if you deny",
            box_choice="deny",
        )
        answer = await call.turn.ask(question, scope)
        choice = answer.choice or _TYPED.get(answer.text.lower(), "deny")
        if choice == "always" and always:
            self.always.add(subject)
        is_bare_no = answer.choice is None and answer.text.lower() in ("n", "no")
        return call.turn.mask("" if is_bare_no else answer.text) if choice == "deny" else None
