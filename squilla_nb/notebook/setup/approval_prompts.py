"""Asks the user to approve a call or its output."""

from ...engine.approval import Approval
from ...engine.interfaces import ActiveCall
from ...features.approvers import denied_by_user
from ...runtime.scopes import Scope
from ...text import paragraphs
from ...types.question import Choice, Question
from ...types.tool import Preview
from ..effects.observer import Observer

_TYPED = {"y": "once", "yes": "once", "a": "always", "always": "always"}


def _for_whom(call: ActiveCall) -> str:
    return f" for {call.turn.origin.name}" if call.turn.origin else ""


class ApprovalPrompter:
    """Asks for approvals, and remembers each "always" answer."""

    def __init__(self) -> None:
        self.always: set[str] = set()

    async def approve(self, approval: Approval) -> str | None:
        """Ask whether the call may run. Return the reason for a denial, or None if it is approved."""
        call, name = approval.call, approval.subject
        if name in self.always:
            return None
        title, preview = f"Approve {name}{_for_whom(call)}?", await approval.preview()
        if (observer := call.turn.root.attached.get(Observer)) and (warning := observer.warning(call)):
            title = f"{title} {warning}"
        reason = await self._ask(call, call.scope, name, title, "Run", preview)
        return None if reason is None else denied_by_user(reason)

    async def release(self, call: ActiveCall, output: Preview) -> str | None:
        """Ask whether the call's output may go to the model. Return the reason for a denial, or None if it may."""
        subject = f"output of {call.request.name}"
        if subject in self.always:
            return None
        reason = await self._ask(call, call.turn.scope, subject, f"Send this {subject} to the model?", "Send", output)
        return None if reason is None else f"the user keeps it private. {reason}".strip()

    async def _ask(
        self, call: ActiveCall, scope: Scope, subject: str, title: str, verb: str, preview: Preview
    ) -> str | None:
        question = Question(
            title,
            [
                Choice("once", verb, "Allow this once"),
                Choice("always", "Always", "Allow this for every call of this tool"),
                Choice("deny", "Deny", "Refuse"),
            ],
            typed=f"{title} y = once, a = always, n or a reason = deny: ",
            preface=paragraphs(
                f"{subject}:", preview.text, *(f"[and an image: {i.description}]" for i in preview.images)
            ),
            preview=preview,
            box="Reason, if you deny",
            box_choice="deny",
        )
        answer = await call.turn.ask(question, scope)
        choice = answer.choice or _TYPED.get(answer.text.lower(), "deny")
        if choice == "always":
            self.always.add(subject)
        is_bare_no = answer.choice is None and answer.text.lower() in ("n", "no")
        return call.turn.mask("" if is_bare_no else answer.text) if choice == "deny" else None
