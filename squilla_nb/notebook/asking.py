"""Puts a call to the person at the notebook: with buttons where they work, and with input() elsewhere."""

import time

from ..core.approval import denied_by_user, preview_of
from ..core.call import CallRun
from ..core.control import first
from .view.live import LiveView
from .view.views import View

_WAIT_FOR_WIDGETS = 3.0  # seconds that a front end gets, once, to show that it runs them


class Person:
    """What the user has allowed for good, and what each of their front ends can do."""

    def __init__(self) -> None:
        self.always: set[str] = set()
        self._runs_widgets: dict[str, bool] = {}

    def saw_widgets(self, front_end: str) -> None:
        self._runs_widgets[front_end] = True

    async def approve(self, view: View, front_end: str, call: CallRun) -> str | None:
        name = call.request.name
        if name in self.always:
            return None
        preview = await preview_of(call)
        if isinstance(view, LiveView) and await self._has_buttons(view, front_end, call):
            choice, reason = await view.ask(name, preview, call.scope)
        else:
            question = f"Approve {name}? y = once, a = always, n or a reason = deny: "
            typed = await call.turn.ask(question, call.scope, preface=f"{name}:\n{preview.text}")
            choice = {"y": "once", "yes": "once", "a": "always", "always": "always"}.get(typed.lower(), "deny")
            reason = "" if typed.lower() in ("n", "no") else typed
        if choice == "always":
            self.always.add(name)
        return denied_by_user(reason) if choice == "deny" else None

    async def _has_buttons(self, view: LiveView, front_end: str, call: CallRun) -> bool:
        if view.takes_clicks and front_end not in self._runs_widgets:
            await first(view.drawn, call.scope, timeout=view.shown_at + _WAIT_FOR_WIDGETS - time.monotonic())
            call.scope.check()
        return view.takes_clicks and self._runs_widgets.setdefault(front_end, view.drawn.is_set)
