"""One turn with an outside agent, which the loop sees as replies and calls.

The agent has one prompt open for many of our rounds. A reply ends where it makes a call, or ends that prompt.
Whatever it must be told in between, such as a steer, takes a cancel and a new prompt: the protocol has no other way.
"""

import asyncio
import concurrent.futures
import functools
import re

from ...engine.turn_context import TurnContext
from ...runtime.scopes import Stop, call_in
from ...text import one_line
from ...types import events
from ...types.limits import within_limits
from ...types.messages import Call, CallRequest, Message, Result, Usage
from ...types.model import IncomingCall, OnText, Reply, Request
from ...types.tool import Tool
from ..quirks.fences import without_fences
from ..wire import refusal
from .fields import Json, dicts_in, part
from .heard import Heard
from .own_calls import OwnCall, Permission, is_ours, new_id, text_of
from .program import NO_TURN, Pending
from .session import AgentSession

_PLAN_MARKS = {"completed": "✓", "in_progress": "▸"}
_CUT_OFF = ("max_tokens", "max_turn_requests", "cancelled")
_REMARK = re.compile(r"Info: \S+ .+\.$")
_FAILURE = re.compile(r"Error: \S+ \S")
_NOT_NOW = Result("Not run: this prompt is over. Wait for the next message.", "skipped")

Answer = concurrent.futures.Future[Result]


class Exchange:
    """Hears the agent for one turn, on that turn's loop, and gives the loop its replies and calls."""

    def __init__(self, session: AgentSession, turn: TurnContext, label: str) -> None:
        self.loop, self.changed = asyncio.get_running_loop(), asyncio.Event()
        self._session, self._turn, self._label = session, turn, label
        self._heard = Heard()
        self._prompt: Pending | None = None  # until a reply has reported its end
        self._is_over = True  # the agent has ended that prompt
        self._is_cancelled = False  # we have, or the agent lacks a result; either way it needs a new prompt
        self._text_is_an_error = False  # some agents end a failed prompt as usual, with the error for an answer
        self._tools: dict[str, Tool] = {}
        self._own: dict[str, OwnCall] = {}  # by the agent's ids
        self._bridged: set[str] = set()  # its ids for calls of our tools
        self._unanswered: dict[str, Answer] = {}  # by our ids
        self._plan: tuple[str, float] | None = None
        self._unsubscribe = turn.scope.subscribe(functools.partial(call_in, self.loop, self._on_stop))
        turn.watchers.append(self._on_event)

    async def reply(self, request: Request, on_text: OnText) -> Reply:
        if self._needs_a_prompt(request):
            await self._send_prompt(request)
        if self._plan:  # each request clears the view's line of progress
            self._turn.notice(*self._plan)
        while not (calls := self._heard.stream(on_text)) and not self._is_over:
            await self._next_change()
        text = self._heard.end_reply(is_answer=not calls)
        model = f"{self._label} ({one_line(str(self._session.model), 60)})" if self._session.model else self._label
        if calls:
            self._session.note_told(request.messages)
            return Reply(text, calls, "tool_calls", model=model)
        return self._last_reply(request, text, model)

    def take(self) -> list[IncomingCall]:
        return self._heard.take_calls()

    def close(self) -> None:
        """End the turn's part. A prompt that is still open is cancelled, and we don't wait for that."""
        self._unsubscribe()
        self._turn.watchers.remove(self._on_event)
        self._session.stop_listening()
        self._on_stop()
        self._is_over = True
        for call in self._own.values():
            call.end("cancelled", "")
        for id in list(self._unanswered):
            self._answer(id, NO_TURN)

    def on_update(self, params: Json) -> None:
        self._turn.activity.stamp()
        update = params.get("update")
        if self._is_over or not isinstance(update, dict):
            return
        match update.get("sessionUpdate"):
            case "tool_call" | "tool_call_update":
                self._on_report(update)
            case _ if self._is_cancelled or params.get("sessionId") != self._session.id:
                pass
            case "agent_message_chunk":
                self._on_text(text_of(update), update.get("messageId"))
            case "agent_thought_chunk":
                self._heard.add_text(text_of(update), is_thought=True)
            case "notice":
                said = " ".join(str(update[name]) for name in ("title", "description") if update.get(name))
                self._turn.notice_once(self._turn.mask(f"{self._session.command.title}: {one_line(said, 400)}"))
            case "session_info_update" if status := part(update, "_meta", "codex", "threadStatus", "type"):
                self._text_is_an_error = status == "systemError"
            case "plan":
                self._on_plan(dicts_in(update.get("entries")))
        self.changed.set()

    def _on_text(self, text: str, message_id: object) -> None:
        preset = self._session.command.preset
        if preset and preset.reports_in_its_answer:
            if _REMARK.match(text):
                self._turn.notice_once(self._turn.mask(f"{preset.title}: {one_line(text, 400)}"))
                return
            self._text_is_an_error = bool(_FAILURE.match(text))  # unless more of the answer follows
        self._heard.add_text(text, is_thought=False, message_id=message_id)

    def on_permission(self, params: Json, choice: concurrent.futures.Future[str | None]) -> None:
        permission, report = Permission(params, choice), params.get("toolCall")
        if self._is_over or self._is_cancelled:
            permission.cancel()
        else:
            self._on_report(report if isinstance(report, dict) else {}, permission)
            self.changed.set()

    def on_call(self, name: str, arguments: Json, answer: Answer) -> None:
        self._turn.activity.stamp()
        request = without_fences(within_limits(CallRequest(new_id(), name, arguments)), self._tools.values())
        self._unanswered[request.id] = answer
        if self._is_over or self._is_cancelled:
            self._answer(request.id, _NOT_NOW)
            return
        # An agent that tires of waiting would go on without the result, and perhaps make the call again.
        answer.add_done_callback(lambda _: call_in(self.loop, functools.partial(self._on_given_up, request.id)))
        self._heard.add_call(IncomingCall(request, self._on_ended))
        self.changed.set()

    def _last_reply(self, request: Request, text: str, model: str) -> Reply:
        """Return the reply with which the agent ended its prompt. Raises ModelError if the prompt failed."""
        assert self._prompt is not None
        prompt, self._prompt = self._prompt, None
        result = self._session.result_of(prompt)
        reason = str(result.get("stopReason") or "end_turn")
        if self._text_is_an_error:
            raise self._session.error(text.strip().rpartition("\n\n")[2])
        if reason == "refusal":
            raise refusal(text or "it gave no reason")
        if self._session.ignores_our_tools:
            self._turn.notice_once(
                f"{self._session.command.title} did not fetch our tools, so it could not use them. Run it in a "
                "terminal in this folder, have it trust the folder and allow MCP servers, and restart the kernel."
            )
        self._session.note_told([*request.messages, *([Message("assistant", text)] if text.strip() else [])])
        return Reply(text, (), reason, _usage(result), reason in _CUT_OFF, model=model)

    def _needs_a_prompt(self, request: Request) -> bool:
        if self._prompt is None or self._is_cancelled:
            return True
        has_failed = self._is_over and self._prompt.result is None
        return request.messages[-1].role == "user" and not has_failed

    async def _send_prompt(self, request: Request) -> None:
        self._cancel()
        while not self._is_over:
            await self._next_change()
        self._heard.keep_only_own_calls()
        for id in list(self._unanswered):
            self._answer(id, _NOT_NOW)
        self._own, self._bridged, self._tools = {}, set(), {tool.name: tool for tool in request.tools}
        with self._turn.activity.held():
            content = await self._session.prepare(request, self._turn)
        self._is_over = self._is_cancelled = self._text_is_an_error = False
        self._prompt = self._session.send(content, self)
        self._prompt.done.subscribe(functools.partial(call_in, self.loop, self._on_prompt_ended))

    async def _next_change(self) -> None:
        self.changed.clear()
        await self.changed.wait()

    def _cancel(self) -> None:
        if not self._is_over:
            self._is_cancelled = True
            self._session.cancel()

    def _on_stop(self) -> None:
        """Stop the agent. Nothing else can end a command of its own for sure, so if one is running we kill it."""
        self._cancel()
        if not self._is_over and any(call.is_running for call in self._own.values()):
            self._session.close()

    def _on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Steered) and not self._is_over:
            title = self._session.command.title
            self._turn.notice_once(f"{title} takes no message as it works, so it was paused after its calls for yours.")

    def _on_prompt_ended(self) -> None:
        if self._is_over or self._prompt is None:
            return
        self._is_over = True
        has_failed = self._prompt.result is None and not self._is_cancelled
        for call in self._own.values():
            if call.id and call.permissions:  # the question about it is still open
                self._stop_call(call.id, "The agent no longer waits for this approval.")
            call.end("abandoned", "The agent did not report the end of this call, which may still be running.")
        if has_failed:
            for id in self._unanswered:
                self._stop_call(id, "The agent has failed.")
            self._heard.keep_only_own_calls()
        elif self._unanswered:
            self._is_cancelled = True
        self.changed.set()

    def _stop_call(self, id: str, why: str) -> None:
        if scope := self._turn.tree.in_flight.get(id):
            scope.stop(Stop(why))

    def _on_report(self, report: Json, permission: Permission | None = None) -> None:
        """Follow a call that the agent reports. One of our tools is drawn and approved when it reaches the bridge."""
        id = str(report.get("toolCallId") or new_id())
        if id in self._own:
            is_bridged = bool(permission) and self._own[id].turns_out_ours(report, self._tools)
        else:
            is_bridged = id not in self._bridged and is_ours(report, self._tools)
        if is_bridged:
            self._own.pop(id, None)
            self._bridged.add(id)
            self._heard.mark_call()
        if id in self._bridged:
            if permission:
                permission.allow()
            return
        call = self._own.get(id)
        if call is None or (call.outcome and permission):
            call = self._own[id] = OwnCall(self._session.command.name, self._turn.activity)
        call.update(report, permission)
        if call.is_ready and call.id is None:
            on_ended = functools.partial(self._on_own_ended, call)
            self._heard.add_call(IncomingCall(call.announce(), on_ended, call.stand_in()))

    def _on_plan(self, entries: list[Json]) -> None:
        steps = [f"{_PLAN_MARKS.get(str(item.get('status')), '○')} {item.get('content')}" for item in entries]
        if steps:
            done = sum(item.get("status") == "completed" for item in entries)
            self._plan = self._turn.mask(one_line(f"Plan: {' · '.join(steps)}", 300)), done / len(steps)
            self._heard.add_text("\n".join(["\nPlan:", *steps, ""]), is_thought=True)
            self._turn.notice(*self._plan)

    def _on_ended(self, call: Call) -> None:
        self._answer(call.id, Result(call.result, call.status, call.images))

    def _on_given_up(self, id: str) -> None:
        if id in self._unanswered:
            self._cancel()

    def _on_own_ended(self, own: OwnCall, call: Call) -> None:
        """Tell the agent if we ended its call: by a denial, whose reason only a prompt can carry, or by a stop."""
        if own.outcome is None:
            was_running = own.is_running
            own.end(call.status, call.result)
            self._cancel()
            if was_running and not self._is_over:
                self._session.close()

    def _answer(self, id: str, result: Result) -> None:
        if answer := self._unanswered.pop(id, None):
            try:
                answer.set_result(result)
            except concurrent.futures.InvalidStateError:  # it gave up just now
                self._cancel()


def _usage(result: Json) -> Usage | None:
    """Return the tokens that the agent reports for a prompt."""

    def count(name: str) -> int:
        value = part(result, "usage", name)
        return value if type(value) is int and value > 0 else 0

    read, written = count("cachedReadTokens"), count("cachedWriteTokens")
    given, made = count("inputTokens"), count("outputTokens")
    has_cache = given + made == count("totalTokens")  # agents differ in whether their input includes it
    usage = Usage(given if has_cache else given + read + written, made, read, written)
    return None if usage == Usage() else usage
