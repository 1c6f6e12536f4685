"""Who approves one turn's calls, under each value of Squilla.approve."""

from collections.abc import Callable
from dataclasses import dataclass

from ...engine.approval import Approval, Approver
from ...engine.interfaces import ActiveCall
from ...features.approvers import PendingCall, ask_function, deny_all
from ...text import paragraphs
from ..document.cells import Document
from ..tools.scratch.routing import ScratchRouter
from .approval_prompts import ApprovalPrompter
from .foreign_records import approve_if_shown
from .settings import Squilla

_HOW_TO_ALLOW = 'To allow it, use -y, run "%squilla approve all", or set SQUILLA_APPROVE=all.'


@dataclass(frozen=True)
class ApprovalPolicy:
    """`is_users_own` says that the setting came from their environment or profile, and not from a cell."""

    setting: str | Callable[[PendingCall], object]
    is_users_own: bool
    is_attended: bool
    prompter: ApprovalPrompter
    settings: Squilla

    @property
    def how_to_allow(self) -> str:
        return self.settings.why_not("approve", "all") or _HOW_TO_ALLOW

    def approver(self) -> Approver | None:
        """Return who is asked, or None if every call is approved."""
        if callable(self.setting):
            return ask_function(self.setting)
        if self.setting == "all":
            return None
        if self.setting == "none":
            advice = self.settings.why_not("approve", "ask") or 'To allow it, use -y or run "%squilla approve ask".'
            return deny_all(f'Approval is set to "none". {advice}')
        return self._ask_if_need_be

    def replay_approver(self, document: Document) -> Approver | None:
        """Return who approves someone else's recorded calls, where the notebook itself says that nobody need be."""
        if self.setting in ("ask", "none") or self.is_users_own:
            return None
        guard = self.prompter.approve if self.is_attended else approve_if_shown(document)
        if (usual := self.approver()) is None or (self.is_attended and self.setting == "auto"):
            return guard

        async def both(approval: Approval) -> str | None:
            return await usual(approval) or await guard(approval)

        return both

    async def would_ask(self, call: ActiveCall) -> bool:
        """Whether a call that needs approval is judged, or denied, rather than let through."""
        if call.approved or self.setting == "all":
            return False
        if self.setting not in ("ask", "auto"):
            return True
        return not await self.prompter.lets_through(call, call.request.name, is_auto=self.setting == "auto")

    async def _ask_if_need_be(self, approval: Approval) -> str | None:
        is_auto = self.setting == "auto"
        if self.is_attended:
            return await self.prompter.approve(approval, is_auto=is_auto)
        if is_auto and await self.prompter.lets_through(approval.call, approval.subject, is_auto=True):
            return None
        denial = await deny_all(f"Nobody is here to give it. {self.how_to_allow}")(approval)
        concerns = await self.prompter.concerns(approval.call) if is_auto else []
        reason = (await approval.preview()).reason if ScratchRouter in approval.call.attached else ""
        return paragraphs(denial, reason, *concerns)
