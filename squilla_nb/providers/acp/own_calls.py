"""The calls that an agent runs itself. Each gets a stand-in tool, which follows its reports and asks for approval."""

import asyncio
import concurrent.futures
import contextlib
import dataclasses
import difflib
import json
import os
import re
from collections.abc import Collection
from typing import Any

from ...runtime.activity import Activity
from ...runtime.context import own_call
from ...text import as_on_screen, paragraphs
from ...types.limits import within_limits
from ...types.messages import CallRequest, CallStatus, Result
from ...types.tool import Policy, Preview, Tool
from .fields import Json, dicts_in, part

SERVER = "squilla"  # our MCP server's name, which agents build into the names of its tools
_OUR_TOOL = re.compile(rf"(?:mcp[_.]+)?{SERVER}[_./:-]+([\w-]+)")
_CHANGING = ("execute", "edit", "delete", "move")  # the title of such a call is its command or its file
_LOOKING = ("read", "search", "fetch", "think")


def new_id() -> str:
    return f"acp_{os.urandom(6).hex()}"


def is_ours(report: Json, tools: Collection[str]) -> bool:
    """Return whether an agent's first report of a call is of one that will come to us over MCP."""
    given = report.get("rawInput")
    if part(given, "server") == SERVER and part(given, "command") is None:
        return str(part(given, "tool")) in tools
    # Gemini CLI's titles leave the server out, but its ids start with the tool's whole name.
    names = (report.get("name") or report.get("title"), str(report.get("toolCallId")).partition("__")[0])
    found = filter(None, (_OUR_TOOL.fullmatch(str(name)) for name in names))
    return any(match[1] in tools for match in found) and report.get("kind") not in _CHANGING


class Permission:
    """An agent's request for permission. It is answered once."""

    def __init__(self, params: Json, choice: concurrent.futures.Future[str | None]) -> None:
        offered = reversed(dicts_in(params.get("options")))  # so that the first of each kind wins
        self._options = {str(option.get("kind")): option.get("optionId") for option in offered}
        self._choice = choice

    def allow(self) -> None:
        """Allow it once. An "always" is remembered by us, since the agent would save it beyond this kernel."""
        self._answer(self._options.get("allow_once"))

    def reject(self) -> None:
        self._answer(self._options.get("reject_once"))

    def cancel(self) -> None:
        self._answer(None)

    def _answer(self, option: str | None) -> None:
        with contextlib.suppress(concurrent.futures.InvalidStateError):
            self._choice.set_result(option)


class OwnCall:
    """What an agent has reported of one of its own calls."""

    def __init__(self, agent: str, activity: Activity) -> None:
        self.permissions: list[Permission] = []  # not yet answered
        self.id: str | None = None  # ours, once it is on the timeline
        self.outcome: Result | None = None
        self._agent, self._activity = agent, activity
        self._report: Json = {}
        self._printed: list[str] = []
        self._changed = asyncio.Event()

    @property
    def is_ready(self) -> bool:
        """Whether enough is known to show it. Some agents report a call while its arguments are being written."""
        return bool(self.permissions or self.outcome or self._report.get("status") == "in_progress")

    @property
    def is_running(self) -> bool:
        """Whether it has begun, as far as we can tell, and has not ended."""
        return self.id is not None and self.outcome is None and not self.permissions

    def turns_out_ours(self, question: Json, tools: Collection[str]) -> bool:
        """Return whether the agent's request for permission shows that this is a call of our tool after all.

        Copilot CLI guesses a call's kind from its name, and only its question tells an MCP tool from a command.
        """
        name = str(question.get("title"))
        is_named_as_ours = name in tools and self._report.get("title") == f"{SERVER}-{name}"
        return self.id is None and is_named_as_ours and question.get("kind") == "other"

    def update(self, report: Json, permission: Permission | None = None) -> None:
        self._report |= {name: value for name, value in report.items() if value is not None}
        self.permissions += [permission] if permission else []
        for name in ("terminal_output", "terminal_output_delta"):
            self._printed += [str(data)] if (data := part(report, "_meta", name, "data")) else []
        if report.get("status") in ("completed", "failed"):
            self.end("ok" if report["status"] == "completed" else "error", self._output())
        self._changed.set()

    def end(self, status: CallStatus, text: str) -> None:
        """Give the call its outcome, unless it has one, and refuse whatever it still asks for."""
        self.outcome = self.outcome or Result(text, status)
        while self.permissions:
            self.permissions.pop().reject()
        self._changed.set()

    def announce(self) -> CallRequest:
        """Give the call an id, and return it as it is shown and recorded."""
        given, title = self._report.get("rawInput"), str(self._report.get("title") or "")
        arguments = dict(given) if isinstance(given, dict) else {}
        if " " in title or not arguments:  # a single word is only the tool's name
            arguments = {"title": title} | arguments
        if isinstance(command := arguments.get("command"), str):
            arguments = {"command": command} | arguments
        self.id = new_id()
        request = within_limits(CallRequest(self.id, self._name, arguments))
        return dataclasses.replace(request, fault=None)  # the agent runs it, whatever we can show of it

    def stand_in(self) -> Tool:
        only_reads = self._report.get("kind") in _LOOKING
        return Tool(self._follow, self._name, Policy("safe", run_in="loop", delegates=True, only_reads=only_reads))

    @property
    def _name(self) -> str:
        """Such as "codex-execute". No function is named so, and any provider takes it in a history."""
        report = self._report
        kind = report.get("kind") if report.get("kind") != "other" else None
        word = kind or report.get("name") or re.split(r"[ (]", str(report.get("title") or ""))[0] or "other"
        return re.sub(r"[^A-Za-z0-9_-]", "_", f"{self._agent[:20]}-{str(word)[:40]}")

    async def _follow(self) -> Result:
        """Wait for the agent to finish the call."""
        call, shown = own_call(), 0
        while self.outcome is None:
            self._changed.clear()
            call.output.write("".join(self._printed[shown:]))
            shown = len(self._printed)
            if self.permissions:
                await call.approve(self._preview(), "its own tool")
                if self.permissions:  # unless the agent has given up meanwhile
                    self.permissions.pop(0).allow()
            else:
                with self._activity.not_held():  # only the agent's reports show that it is alive
                    await self._changed.wait()
        call.output.write("".join(self._printed[shown:]))
        return self.outcome

    def _preview(self) -> Preview:
        title, given = str(self._report.get("title") or ""), self._report.get("rawInput")
        details = json.dumps(given, ensure_ascii=False, indent=2) if given else ""
        has_diff = any(item.get("type") == "diff" for item in dicts_in(self._report.get("content")))
        return Preview(paragraphs(title, self._content(), details), "diff" if has_diff else "text")

    def _content(self) -> str:
        items = dicts_in(self._report.get("content"))
        return paragraphs(*(_diff(item) if item.get("type") == "diff" else text_of(item) for item in items))

    def _output(self) -> str:
        if (content := self._content()) or self._printed:
            return content
        raw: Any = self._report.get("rawOutput")
        return as_on_screen(raw if isinstance(raw, str) else json.dumps(raw, ensure_ascii=False)) if raw else ""


def text_of(holder: Json) -> str:
    """Return the text of the content block that an update or a call's content holds, or a note in place of it."""
    text, kind = part(holder, "content", "text"), part(holder, "content", "type")
    return text if isinstance(text, str) else f"[{part(holder, 'content', 'uri') or kind}]" if kind else ""


def _diff(item: Json) -> str:
    old, new = (str(item.get(name) or "").splitlines() for name in ("oldText", "newText"))
    path = str(item.get("path"))
    return "\n".join(difflib.unified_diff(old, new, path, path, lineterm=""))
