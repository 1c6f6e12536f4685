"""%agent, %%agent and %squilla, with their help and completion."""

import asyncio
import contextlib
import dataclasses
import functools
import inspect
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from IPython.core.error import TryNext
from IPython.core.magic import Magics, line_cell_magic, line_magic, magics_class, needs_local_scope, no_var_expand

from ... import _private
from ...text import visible
from ...types.errors import SquillaError, TurnInterrupted, UsageError
from .. import flags
from ..document.capture import without_traceback
from ..document.request import ExecuteRequest
from ..document.vscode import WindowLink
from ..setup.kernel_state import KernelState
from ..view import NOTE
from .interrupts import ignore_repeats, interruptible
from .skill_completion import matching

if TYPE_CHECKING:
    from ..session import Session
    from .cell import AgentCell


def _help_for_flags() -> str:
    lines = [f"{flag.usage:22}{flag.meaning}" for flag in flags.AGENT_FLAGS]
    return "\n".join([inspect.cleandoc(AgentMagics.agent.__doc__ or ""), "", *lines, f"{'--':22}End the flags"])


def _help_for_commands() -> str:
    from .. import commands

    return f"{AgentMagics.squilla.__doc__}\n\n{commands.overview()}"


@magics_class
class AgentMagics(Magics):
    def __init__(self, shell: Any, kernel: KernelState) -> None:
        super().__init__(shell)
        self.kernel = kernel
        kernel.windows.on_event = self._on_vscode_event

    @functools.cached_property
    def session(self) -> "Session":
        from ..session import Session  # it and the commands are imported late, to keep %load_ext fast

        return Session(self.kernel)

    @contextlib.contextmanager
    def _running_magic(self) -> Iterator[None]:
        """Keep a magic's output out of the cell log, and show its errors masked and without a traceback."""
        try:
            _private.shield_the_reply(self.kernel.shell)
            with self.kernel.cell_log.paused():
                yield
        except SquillaError as error:
            error.args = (self.session.mask(str(error)),)
            without_traceback(error)
            raise
        except (TurnInterrupted, asyncio.CancelledError) as error:
            ignore_repeats(self.kernel.shell)
            _private.without_traceback(error, "Interrupted.")
            raise
        except KeyboardInterrupt:  # it came before the turn had begun
            ignore_repeats(self.kernel.shell)
            bare = KeyboardInterrupt()  # or Python would read, and keep, the source of each frame that it has stopped
            _private.without_traceback(bare, "Interrupted.")
            raise bare from None

    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def agent(self, line: str, cell: str | None = None, local_ns: dict[str, Any] | None = None) -> None:
        """Give the agent a task in this kernel.

        %agent [FLAGS] TEXT, or %%agent [FLAGS] with the text below it. The text is literal, but
        $`expression` puts in a value, and /NAME at its start calls a skill. Interrupt the kernel to stop the turn.
        """
        with self._running_magic():
            (first := self._cell(line, cell or "", local_ns)).block()
            if first.is_superseded:
                self._cell(line, cell or "", local_ns).block()

    vars(agent)["getdoc"] = _help_for_flags  # what IPython shows for "%%agent?"

    async def awaited(self, line: str, cell: str) -> None:
        """What a whole agent cell is rewritten to, so that the kernel's loop runs while it waits."""
        with self._running_magic():
            await (first := self._cell(line, cell, awaits=True)).wait()
            if first.is_superseded:
                await self._cell(line, cell, awaits=True).wait()

    async def awaited_command(self, line: str) -> None:
        """The same for "%squilla wait", so that a background turn's buttons work meanwhile."""
        from .. import commands

        with self._running_magic():
            await self.session.background_turns.wait(
                commands.running.to_wait_for(self.session, commands.registry.split(line)[1])
            )
            print(visible(commands.dispatch(self.session, line)))

    def _cell(
        self, line: str, body: str, local_ns: dict[str, Any] | None = None, *, awaits: bool = False
    ) -> "AgentCell":
        with interruptible():
            from .arguments import MagicArguments
            from .map_cell import MapCell
            from .turn_cell import TurnCell

            arguments = MagicArguments.read(line, body)
            link = ExecuteRequest.running_in(self.session.shell).link
            clicked = link if isinstance(link, dict) else {}
            given = {**arguments.given, flags.FRESH: ""} if clicked.get("fresh") else arguments.given
            arguments = dataclasses.replace(
                arguments, given=given, renews=bool(clicked.get("renew")), redoes=bool(clicked.get("redo"))
            )
            kind = MapCell if flags.EACH in arguments.given else TurnCell
            cell = kind(self.session, arguments, local_ns)
            cell.prepare(awaits=awaits)
            return cell

    def press(self, view: str, button: str) -> None:
        """What the page runs for a button under a finished turn."""
        with self._running_magic():
            if pages := self.session.screens.pages:
                print(visible(self.session.mask(pages.press(view, button))))

    def plan_refresh(self, cell: str | None = None) -> None:
        """What the page runs to learn which cells a Refresh would run."""
        from ..commands import refreshing

        with self._running_magic():
            print(json.dumps(refreshing.plan(self.session, self.session.catch_up_for_page(), cell)))

    def _on_vscode_event(self, link: WindowLink, event: dict[str, Any]) -> None:
        if "session" in vars(self) or event.get("kind") == "plan_refresh":  # the others are about turns
            from ..commands import vscode_events

            vscode_events.take(self.session, link, event)

    def refuse_several_lines(self) -> None:
        with self._running_magic():
            raise UsageError("%agent takes one line, and what follows it is not Python. For more lines, use %%agent.")

    def refuse_below_code(self, *_: object) -> None:
        with self._running_magic():
            raise UsageError(
                "%%agent must be the first line of its cell. Move it and your question to a new cell, "
                "or write %agent and the question on one line."
            )

    @no_var_expand
    @line_magic
    def squilla(self, line: str) -> None:
        """Set up and inspect the agent. No command starts a turn."""
        from ... import _registry
        from .. import commands

        with self._running_magic():
            said = commands.dispatch(self.session, line)
            notes = [NOTE + self.session.mask(warning) for warning in _registry.new_warnings()]
            print(visible("\n".join([said, *notes])))

    vars(squilla)["getdoc"] = _help_for_commands  # what IPython shows for "%squilla?"

    def complete_agent(self, _: Any, event: Any) -> list[str]:
        if event.symbol.startswith("/") and (names := matching(self.session.find_skills().by_name, event.symbol)):
            return names
        if not event.symbol.startswith("-"):
            raise TryNext
        return [flag.name for flag in flags.AGENT_FLAGS]

    def complete_squilla(self, _: Any, event: Any) -> list[str]:
        from .. import commands

        words = event.text_until_cursor.removesuffix(event.symbol).split()[1:]
        if not words:
            return list(commands.COMMANDS)
        if words[0] in ("status", "steer", "stop", "wait"):
            return [handle._name for handle in self.session.background_turns.handles]
        if words[0] == "tools" and words[1:]:
            functions = [name for name, value in self.session.shell.user_ns.items() if callable(value)]
            return [*self.session.toolbox.builtin, *(name for name in functions if not name.startswith("_"))]
        return list(commands.COMMANDS[words[0]].completions) if words[0] in commands.COMMANDS else []
