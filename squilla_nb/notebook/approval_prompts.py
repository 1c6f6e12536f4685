"""Asks the user to approve a call or its output: with buttons where they work, and with input() elsewhere."""

import time

from ..engine.approval import Approval
from ..engine.interfaces import ActiveCall
from ..engine.turn_context import TurnContext
from ..features.approvers import denied_by_user
from ..runtime.scopes import Scope, first
from ..text import paragraphs
from ..types.question import Question as Asked
from ..types.tool import Preview
from .view.question import Question
from .view.views import WAIT_FOR_WIDGETS, View


def _for_whom(call: ActiveCall) -> str:
    return f" for {call.turn.origin.name}" if call.turn.origin else ""


class ApprovalPrompter:
    """Asks for approvals. It remembers each "always" answer, and which front ends can show widgets."""

    def __init__(self) -> None:
        self.always: set[str] = set()
        self._runs_widgets: dict[str, bool] = {}

    def saw_widgets(self, front_end: str) -> None:
        self._runs_widgets[front_end] = True

    async def approve(self, view: View, front_end: str, approval: Approval) -> str | None:
        """Ask whether the call may run. Return the reason for a denial, or None if it is approved."""
        call, name = approval.call, approval.subject
        if name in self.always:
            return None
        question = Question(f"Approve {name}{_for_whom(call)}?", "Run", await approval.preview())
        reason = await self._ask(view, front_end, call.turn, call.scope, question, name)
        return None if reason is None else denied_by_user(reason)

    async def release(self, view: View, front_end: str, call: ActiveCall, output: Preview) -> str | None:
        """Ask whether the call's output may go to the model. Return the reason for a denial, or None if it may."""
        subject = f"output of {call.request.name}"
        if subject in self.always:
            return None
        question = Question(f"Send this {subject} to the model?", "Send", output)
        reason = await self._ask(view, front_end, call.turn, call.turn.scope, question, subject)
        return None if reason is None else f"the user keeps it private. {reason}".strip()

    async def _ask(
        self, view: View, front_end: str, turn: TurnContext, scope: Scope, question: Question, subject: str
    ) -> str | None:
        if await self._has_buttons(view, front_end, scope) and (clicked := await view.ask(question, scope)):
            choice, reason = clicked
        else:
            preview = question.preview
            shown = paragraphs(
                f"{subject}:", preview.text, *(f"[and an image: {i.description}]" for i in preview.images)
            )
            prompt = f"{question.title} y = once, a = always, n or a reason = deny: "
            typed = (await turn.ask(Asked(question.title, (), prompt, shown), scope)).text
            choice = {"y": "once", "yes": "once", "a": "always", "always": "always"}.get(typed.lower(), "deny")
            reason = "" if typed.lower() in ("n", "no") else typed
        if choice == "always":
            self.always.add(subject)
        return turn.mask(reason) if choice == "deny" else None

    async def _has_buttons(self, view: View, front_end: str, scope: Scope) -> bool:
        view.appear()
        if view.timeline.in_background:  # no need to wait for widgets: a cell that waits can still use input()
            return view.takes_clicks and not view.buttons_are_dead.is_set
        if view.takes_clicks and front_end not in self._runs_widgets:
            await first(view.drawn, scope, timeout=view.shown_at + WAIT_FOR_WIDGETS - time.monotonic())
            scope.check()
        return view.takes_clicks and self._runs_widgets.setdefault(front_end, view.drawn.is_set)
