"""An agent's session: starting one, what it has been told, and starting afresh when that no longer holds."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ... import _system
from ...runtime.scopes import first
from ...text import one_line, visible
from ...types.errors import ModelError
from ...types.messages import Message
from ...types.model import Notifier, Request
from ...types.transcript import tool_text
from . import prompts
from .command import AgentCommand
from .fields import Json, dicts_in, part
from .program import AgentListener, Pending, Program

START_WITHIN = 60.0  # seconds, for each step of its start
_PROTOCOL_VERSION = 1
# With these, an agent names its command for signing in, and keeps its warnings out of its answer.
_CAPABILITIES = {"auth": {"terminal": True}, "session": {"notices": {}}}
_AUTH_REQUIRED = -32000
_NOT_ELIGIBLE = re.compile(r"IneligibleTier|no longer supported for Gemini Code Assist")
_EFFORTS = {"max": ("max", "xhigh", "high")}  # the nearest levels, for an agent that lacks ours


class AgentSession:
    """Keeps one program and one session of it in step with a conversation. One turn uses it at a time."""

    def __init__(self, command: AgentCommand, options: Mapping[str, Any]) -> None:
        self.command, self._options = command, options
        self.id: str | None = None
        self.model: str | None = None  # the one behind the agent, if it says
        self._program: Program | None = None
        self._about: Json = {}  # its answer to `initialize`
        self._setup: object = None  # all that the session was made with
        self._told: list[tuple[str, str]] = []
        self._prompt: Pending | None = None
        self._is_cancelled = False

    @property
    def ignores_our_tools(self) -> bool:
        return self._program is not None and self._program.ignores_our_tools

    def note_told(self, messages: Sequence[Message]) -> None:
        """Note that the agent's history now holds these messages."""
        self._told = list(map(_gist, messages))

    async def prepare(self, request: Request, notifier: Notifier) -> list[Json]:
        """Get ready for a prompt, and return its content, which holds all that the agent has not seen."""
        if self._prompt:
            self.cancel()
            await first(self._prompt.done)
        setup = (request.system, list(map(tool_text, request.tools)), request.effort, os.getcwd())
        count = len(self._told)
        goes_on = 0 < count < len(request.messages) and self._told == list(map(_gist, request.messages[:count]))
        opening = ""
        if not (self._program and self._program.is_usable and goes_on and setup == self._setup):
            try:
                await self._start_afresh(request, notifier)
            except BaseException:
                self.close()
                raise
            self._setup, count, opening = setup, 0, prompts.opening(request)
        sees_images = bool(part(self._about, "agentCapabilities", "promptCapabilities", "image"))
        self.note_told(request.messages)
        return prompts.blocks(opening, request.messages[count:], sees_images=sees_images)

    def send(self, content: list[Json], listener: AgentListener) -> Pending:
        """Send a prompt. All that the agent does goes to the listener, until `stop_listening`."""
        assert self._program is not None
        self._program.listener = listener
        params = {"sessionId": self.id, "prompt": content}
        self._prompt, self._is_cancelled = self._program.request("session/prompt", params), False
        return self._prompt

    def stop_listening(self) -> None:
        if self._program:
            self._program.listener = None

    def cancel(self) -> None:
        """Cancel the prompt, if one is running."""
        if self._program and self.id and self._prompt and not self._prompt.done.is_set and not self._is_cancelled:
            self._is_cancelled = True
            self._program.cancel(self.id, self._prompt)

    def close(self) -> None:
        """End the program. The next prompt starts it again."""
        if self._program:
            self._program.end()

    def result_of(self, pending: Pending) -> Json:
        """Return the result of a request that is done, or raise ModelError."""
        assert self._program is not None
        if pending.result is not None:
            return pending.result
        if pending.error is None:
            raise self._program.failure()
        detail = pending.error["data"] and f" {json.dumps(pending.error['data'], ensure_ascii=False)}"
        said = f"{pending.error['message']}{detail or ''}"
        if pending.error["code"] == _AUTH_REQUIRED or _NOT_ELIGIBLE.search(said):
            self.close()  # it reads its credentials as it starts
            raise ModelError(f"{self.command.title} wants you to sign in ({_brief(said)}). {self._how_to_sign_in()}")
        raise self.error(said)

    def error(self, said: str) -> ModelError:
        return ModelError(f"{self.command.title} gave an error ({_brief(said)}). Try again, or try it in a terminal.")

    def _how_to_sign_in(self) -> str:
        command = self.command
        in_terminal = [way for way in dicts_in(self._about.get("authMethods")) if way.get("type") == "terminal"]
        if command.preset:
            line = command.preset.sign_in
        elif in_terminal:
            line = _system.join_command([*command.argv, *map(str, in_terminal[0].get("args") or ())])
        else:
            line = command.argv[0]
        advice = f'Run "{visible(line)}" in a terminal, sign in there, and ask again.'
        return f"{advice} {command.preset.who_can_sign_in}".strip() if command.preset else advice

    async def _ask(self, method: str, params: Json, request: Request | None = None) -> Json:
        assert self._program is not None
        pending = self._program.request(method, params, request.tools if request else None)
        await first(pending.done, timeout=START_WITHIN)
        if not pending.done.is_set:
            self._program.end(f"did not start within {START_WITHIN:g} s")
            await first(pending.done)
        return self.result_of(pending)

    async def _start_afresh(self, request: Request, notifier: Notifier) -> None:
        """Make a new session, in a new run of the program unless the last is still running."""
        title = self.command.title
        if self._program is None or not self._program.is_usable:
            notifier.notice(f"{title} is starting.", 0)
            self._program, self._prompt, self.id = Program(self.command, os.getcwd()), None, None
            about_us = {"protocolVersion": _PROTOCOL_VERSION, "clientCapabilities": _CAPABILITIES}
            self._about = await self._ask("initialize", about_us)
        if (version := self._about.get("protocolVersion")) != _PROTOCOL_VERSION:
            raise ModelError(f"{title} speaks version {version!r:.20} of its protocol, and we speak 1. Upgrade both.")
        if request.tools and not part(self._about, "agentCapabilities", "mcpCapabilities", "http"):
            raise ModelError(f"{title} takes no MCP server over HTTP, so it can't use our tools. Upgrade it.")
        if self.id and part(self._about, "agentCapabilities", "sessionCapabilities", "close") is not None:
            await first(self._program.request("session/close", {"sessionId": self.id}).done, timeout=5)
        made = await self._ask("session/new", {"cwd": os.getcwd()}, request)
        if not isinstance(id := made.get("sessionId"), str):
            raise ModelError(f"{title} made no session. Check that its command starts it as an ACP agent.")
        self.id = id
        await self._configure(made, request.effort, notifier)

    async def _configure(self, made: Json, effort: str | None, notifier: Notifier) -> None:
        """Set the preset's mode, the user's options and the effort, as the session offers them."""
        title, preset = self.command.title, self.command.preset
        if preset and preset.mode:
            await self._ask("session/set_mode", {"sessionId": self.id, "modeId": preset.mode})
        offered = dicts_in(made.get("configOptions"))
        self.model = part(made, "models", "currentModelId")

        async def choose(name: object, value: object) -> list[Json]:
            params = {"sessionId": self.id, "configId": name, "value": value}
            params |= {"type": "boolean"} if isinstance(value, bool) else {}
            answer = await self._ask("session/set_config_option", params)
            return dicts_in(answer.get("configOptions")) or offered

        for name, value in self._options.items():
            if any(option.get("id") == name for option in offered):
                offered = await choose(name, value)
            elif name == "model" and self.model:
                await self._ask("session/set_model", {"sessionId": self.id, "modelId": value})
                self.model = value
            else:
                names = [str(option.get("id")) for option in offered] or (["model"] if self.model else ["none"])
                known = visible(", ".join(names))
                raise ModelError(f'{title} has no option "{name}". Take it out of extra_body. It has: {known}.')
        if effort:
            levels = next((option for option in offered if option.get("category") == "thought_level"), {})
            values = [choice.get("value") for choice in dicts_in(levels.get("options"))]
            if level := next((level for level in _EFFORTS.get(effort, [effort]) if level in values), None):
                offered = await choose(levels.get("id"), level)
            else:
                notifier.notice(f'{title} offers no effort "{effort}", so it thinks as it is set up to.')
        chosen = (option.get("currentValue") for option in offered if option.get("category") == "model")
        self.model = next(chosen, self.model)


def _brief(said: str) -> str:
    return visible(one_line(said, 400)).rstrip(".")


def _gist(message: Message) -> tuple[str, str]:
    """Return what tells a message from another. A reply's calls are told by the results that follow it."""
    return message.role, message.text
