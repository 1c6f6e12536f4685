"""Runs a served agent's calls that overlap in time, by the same path as a background turn's."""

import asyncio
import contextlib
import dataclasses
import functools
import os
from collections import deque
from collections.abc import Sequence
from typing import NoReturn

from ...assembly import Spec, checked_hooks, new_turn
from ...engine.interfaces import ActiveCall
from ...engine.open_batch import OpenBatch
from ...engine.run import Run, status_of
from ...engine.turn import TurnRun
from ...features.conversation import Conversation
from ...runtime.scopes import racing
from ...text import paragraphs
from ...types import events
from ...types.messages import Call, Message, Result, Turn, Usage
from ...types.model import IncomingCall, Model, Notifier
from ...types.tool import Preview, Tool
from ..context.briefing import Briefer
from ..context.privacy import outputs_approved_by
from ..document.capture import displays_captured, with_figures
from ..effects.observer import Observer
from ..effects.write_log import Author
from ..history.entries import TurnEntry
from ..history.runs import PastRun
from ..history.state import NotebookState
from ..replay import out_of_date
from ..session import Session
from ..setup.approvers import ApprovalPolicy
from ..tools.cell_editor import CellEditor
from ..tools.scratch.routing import ScratchRouter
from ..tools.turn_cells import TurnCells
from ..values.summaries import Summariser
from .cells import ServedCells
from .clients import ServedCall

_NOTHING_SENT = "The user's privacy level sends nothing unasked. Each output of your calls needs their approval."


class _NoModel(Model):
    """The agent's own model makes the calls, so we ask none."""

    label = ""

    def connect(self, notifier: Notifier) -> NoReturn:
        raise AssertionError("A served call asks no model.")


class CallGroup(Run):
    """Takes calls from `waiting` until none is left running. One undo takes them all back."""

    def __init__(self, turn: TurnRun, waiting: deque[ServedCall]) -> None:
        super().__init__(turn.context, "")
        self._setup, self._waiting = turn.setup, waiting
        self._taken: dict[str, ServedCall] = {}
        self._unanswered = 0
        self._calls: Sequence[Call] = ()
        self.changed = asyncio.Event()
        self.context.watchers.append(self._on_event)

    def take(self) -> list[IncomingCall]:
        """Take the waiting calls, unless all of ours are answered: a call that follows those is undone by itself."""
        if self._taken and not self._unanswered:
            return []
        incoming = []
        while self._waiting and not self.scope.is_set:
            call = self._waiting.popleft()
            self._taken[call.request.id] = call
            self._unanswered += 1
            incoming.append(IncomingCall(call.request, functools.partial(self._answer, call)))
        return incoming

    def _answer(self, served: ServedCall, call: Call) -> None:
        self._unanswered -= 1
        news = served.client.news
        served.client.news = []
        served.answer(Result(paragraphs(call.result, *news), call.status, call.images))

    def served_call(self, call: ActiveCall) -> ServedCall:
        return self._taken[call.request.id]

    @property
    def served_calls(self) -> list[ServedCall]:
        return list(self._taken.values())

    def _on_event(self, event: events.Event) -> None:
        if (call := self._taken.get(event.call_id or "")) is None:
            return
        if isinstance(event, events.ToolRequested):
            call.scope.forward_to(self.context.tree.in_flight[call.request.id])
        call.hear(event)

    async def _work(self) -> None:
        self._calls = await OpenBatch(self.context, self._setup, self._setup.tools(), self).run()

    def snapshot(self, error: BaseException | None) -> Turn:
        return Turn(self.context.id, "", "", *status_of(error, None), Usage(), "", tuple(self._calls), ())


class GroupSetup:
    """What one group of calls runs under: the settings and the notebook as they are when its first call comes."""

    def __init__(self, session: Session, state: NotebookState, homeless: list[str], client: str) -> None:
        self._session, self._state = session, state
        self._is_private = state.privacy != "samples"
        id, path = os.urandom(6).hex(), state.document.path
        author = Author(id, id, path.name if path else "", None, id, session.write_log.kernel)
        self.past = past = PastRun(TurnEntry(f"the calls of {client}", in_background=True), None)
        past.earlier_turn = author.turn
        self.changes = past.changes = session.new_changes(author, lambda: session.runs.push(past))
        editor = CellEditor(session.documents, state.run, session.mask, private=self._is_private)
        editor.changes, editor.turn_id = self.changes.cells, author.turn
        self.cells = ServedCells(session.shell, session.cell_log, state, editor, self.changes, offers=False)
        self.cells.homeless = homeless

    def new_group(self, tools: Sequence[Tool], conversation: Conversation, waiting: deque[ServedCall]) -> CallGroup:
        group = CallGroup(new_turn(self._spec(tools), conversation, Message("user", "")), waiting)
        group.context.attached |= {TurnCells: self.cells, Summariser: self._state.privacy, GroupSetup: self}
        group.context.attached[CallGroup] = group
        group.context.tree.hooks += checked_hooks(self._session.settings.hooks)
        return group

    def running(self) -> contextlib.AbstractContextManager[None]:
        return displays_captured(self._session.shell)

    def end(self) -> list[str]:
        """Note that the calls have ended, and return what the user must know of them."""
        self.changes.end(is_complete=True)
        self.changes.report_any()
        return list(filter(None, [*self.cells.notes, self.changes.not_covered()]))

    def overview(self, seen: dict[str, str]) -> Result:
        """Return the outline, the main cells and the variables, as far as the privacy level sends them unasked."""
        session, level = self._session, self._state.privacy
        if level == "none":
            return Result(_NOTHING_SENT, reveals_data=False)
        state = dataclasses.replace(self._state, document=self.cells.editor.document(), placed=())
        whole = functools.partial(session.documents.whole, state.document)
        briefer = Briefer(session.shell, state, (), session.summariser_at(level), Message("user", ""), (), whole, set())
        briefer.remark(out_of_date.for_model(session.flow.freshness()))
        message = briefer.message()
        seen |= briefer.whole_sources
        return Result(message.text.strip(), images=message.images, reveals_data=False)

    def _spec(self, tools: Sequence[Tool]) -> Spec:
        session, settings, cells = self._session, self._session.settings, self.cells
        approval = ApprovalPolicy(settings.approve, True, True, session.prompter, settings)
        observer = Observer(self.changes, goes_without_copies=settings.approve == "all")
        router = ScratchRouter(
            *(session.toolbox.run_python, session.shell, session.forecaster, session.deadlocks),
            confines=settings.confine,
            undo_limit_mb=settings.undo_limit_mb,
            is_private=self._is_private,
            denies_all=settings.approve == "none",
            only_looks=False,
            would_ask=approval.would_ask,
        )
        spec = Spec(
            *(_NoModel(), "", tools, settings.agent_config(), approval.approver(), session.masker),
            router=router,
            output_approval=outputs_approved_by(self._release) if self._is_private else None,
            cell_work=cells.around,
            observe=observer.around,
            on_kernel=lambda call, work: observer.on_kernel(call, cells.on_kernel(call, with_figures(work))),
            shows_output=True,
        )
        spec.learn_secrets()
        return spec

    async def _release(self, call: ActiveCall, output: Preview) -> str | None:
        """Ask whether an output may be sent. The question goes when its call is stopped, or expires."""
        with racing(call.scope):
            return await self._session.prompter.release(call, output)
