"""Acts on what a VS Code window says: its buttons, for which JupyterLab runs code, and the order of its cells."""

import asyncio
import functools
import logging
from typing import Any

from ...text import visible
from ...types.errors import SquillaError
from ..document.idle import when_idle
from ..document.vscode import WindowLink
from ..session import Session
from . import refreshing

log = logging.getLogger("squilla_nb")


def take(session: Session, link: WindowLink, event: dict[str, Any]) -> None:
    """Act on an event, on the kernel's loop. A button waits for the running cell."""
    if event.get("kind") in ("press", "plan_refresh"):
        when_idle(session.shell, asyncio.get_running_loop(), functools.partial(_press, session, link, event))
    elif pages := session.screens.pages:
        pages.act(event)


def _press(session: Session, link: WindowLink, event: dict[str, Any]) -> None:
    try:
        with session.cell_log.standing_in(link.request):
            outcome = _outcome(session, event)
    except Exception as error:
        log.debug("A button in VS Code failed.", exc_info=True)
        said = str(error) if isinstance(error, SquillaError) else f"That failed: {error!r}"
        outcome = {"said": session.mask(said)}
    link.send("", "done", press=event.get("press"), **outcome)


def _outcome(session: Session, event: dict[str, Any]) -> dict[str, Any]:
    if event["kind"] == "plan_refresh":
        return {"plan": refreshing.plan(session, session.catch_up_for_page(), event.get("cell"))}
    pages = session.screens.pages
    said = pages.press(str(event.get("view")), str(event.get("button"))) if pages else ""
    return {"said": visible(session.mask(said))}
