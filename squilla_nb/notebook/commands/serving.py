"""%squilla serve: lets a terminal agent use this kernel, and says how to register it."""

import sys
import weakref
from typing import TYPE_CHECKING

from IPython.core.displaypub import CapturingDisplayPublisher

from ... import _private, _system
from ...engine.waiting import refuse_nested_turn
from ...text import few
from ...types.errors import UsageError
from ..document.offering import offer_cells
from ..history.state import NotebookState
from ..session import Session
from ..view import NOTE
from .registry import command

if TYPE_CHECKING:
    from ..serving.server import KernelServer

_servers: "weakref.WeakKeyDictionary[Session, KernelServer]" = weakref.WeakKeyDictionary()
_NO_LINK = 'This front end has no link, so its code gets no cells until "%squilla serve off".'
_NOT_PRIVATE = "The privacy level covers only our tools. With its own, the agent can read the notebook's file."


@command("[off]", ["off"])
def serve(session: Session, rest: str) -> str:
    """Let a terminal agent, such as Claude Code or Codex, use this kernel. "off" ends that."""
    if rest not in ("", "off"):
        raise UsageError('Write "%squilla serve" or "%squilla serve off".')
    return "\n".join(NOTE + line for line in (_stop(session) if rest else _start(session)))


def status_lines(session: Session) -> list[str]:
    if (server := _servers.get(session)) is None or not server.is_on:
        return []
    return [f"Serving, to {few(server.client_names()) or 'no agent yet'}."]


def stop_serving(session: Session, reason: str) -> None:
    if server := _servers.get(session):
        server.stop(reason)


def _start(session: Session) -> list[str]:
    refuse_nested_turn("Serving can't start")
    if not hasattr(session.shell, "kernel"):
        raise UsageError("Serving needs a notebook's kernel, which is free between cells. Run it in a notebook.")
    if not _private.someone_is_there():
        return ["Not serving, as nobody is here to approve an agent's calls."]
    if isinstance(session.shell.display_pub, CapturingDisplayPublisher):
        raise UsageError("Serving shows its questions in its cell, so it can't run under %%capture.")

    from ..serving.server import KernelServer

    state = session.catch_up()
    try:
        if session not in _servers:
            _servers[session] = KernelServer(session)
        _servers[session].start(state)
    except (OSError, RuntimeError) as error:
        advice = "Run it in a cell of its own, and check that your home folder can be written."
        raise UsageError(f"Serving could not start: {error}. {advice}") from None
    return [*_how_to_register(), *_warnings(session, state)]


def _how_to_register() -> list[str]:
    start = _system.join_command([sys.executable, "-P", "-m", "squilla_nb", "mcp"])  # -P imports nothing of the folder
    return [
        "Register it once in a terminal, and start your agent in this notebook's folder:",
        f"claude mcp add squilla -- {start}",
        'For Codex, write "codex" for "claude". Any other agent takes what follows "--" as a local MCP server.',
    ]


def _warnings(session: Session, state: NotebookState) -> list[str]:
    lines = [] if state.has_link and session.documents.hears_answers(state.run) else [_NO_LINK]
    lines += [_NOT_PRIVATE] if state.privacy != "samples" else []
    return lines + (['Approval is "all", so its calls run unasked.'] if session.settings.approve == "all" else [])


def _stop(session: Session) -> list[str]:
    from ..serving.server import BY_THE_USER

    server = _servers.get(session)
    lines = ["Serving has stopped." if server and server.is_on else "This notebook was not serving."]
    if server is None:
        return lines
    code, server.homeless[:] = "\n\n".join(server.homeless), []
    server.stop(BY_THE_USER)
    if code:
        offer_cells(session.shell, [session.mask(code)])
        lines.append("The new cell below has the agent's code, which has run already.")
    return lines
