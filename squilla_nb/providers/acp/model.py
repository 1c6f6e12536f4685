"""An outside agent as a model: it lends each turn a session of the agent's program."""

import contextlib
import json
import weakref
from collections import deque
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any

from ...engine.turn_context import TurnContext
from ...runtime.executors.thread import off_loop
from ...types.errors import ModelError, UsageError
from ...types.model import Connection, Model, Notifier
from .. import trust
from . import project_files
from .command import AgentCommand
from .exchange import Exchange
from .session import AgentSession


class OutsideAgent(Model):
    """Keeps one program running between turns. A turn that starts while another runs gets a second one."""

    is_outside_agent = True

    def __init__(self, command: str, options: Mapping[str, Any]) -> None:
        self._command = AgentCommand.parse(command)
        self._options = _checked(options)
        self._idle: deque[AgentSession] = deque()
        self._has_warned = False
        self.label = f"acp:{self._command.name}"
        weakref.finalize(self, _close, self._idle).atexit = False  # at exit, the program's watcher ends it

    def missing(self) -> str | None:
        return self._command.missing()

    @contextlib.asynccontextmanager
    async def connect(self, notifier: Notifier) -> AsyncIterator[Connection]:
        assert isinstance(notifier, TurnContext)
        if missing := self.missing():
            raise ModelError(missing)
        for named in trust.in_dot_env([Path.cwd()], trust.from_environment(["SQUILLA_MODEL"])):
            await trust.require(named, notifier, "Take SQUILLA_MODEL out of that file.")
        if settings := await off_loop(lambda: project_files.settings_for(self._command, Path.cwd()), notifier.scope):
            await trust.require(settings, notifier, "Remove those files, or choose a model that is no outside agent.")
        if not self._has_warned:
            self._has_warned = True
            notifier.notice(
                f"{self._command.title} has its own shell and file tools. They are outside undo, masking and the "
                "privacy levels, and need your approval only where it asks for that."
            )
        try:
            session = self._idle.pop()
        except IndexError:
            session = AgentSession(self._command, self._options)
        try:
            with contextlib.closing(Exchange(session, notifier, self.label)) as exchange:
                yield Connection(self.label, exchange.reply, calls=exchange)
        finally:
            _close(self._idle)
            self._idle.append(session)


def _close(sessions: deque[AgentSession]) -> None:
    with contextlib.suppress(IndexError):  # turns on other threads may take from it too
        while True:
            sessions.pop().close()


def _checked(options: Mapping[str, Any]) -> dict[str, str | bool]:
    if not isinstance(options, Mapping) or not all(isinstance(value, str | bool) for value in options.values()):
        example = json.dumps({"model": "NAME"})
        raise UsageError(f"For an outside agent, extra_body sets its options to text, True or False, as in {example}.")
    return {str(name): value for name, value in options.items()}
