"""Finds the page behind a cell that a server runs, such as jupyter-server-documents.

Such a server sends only the code, with no id and no leave to ask for input. So we ask which page started it.
"""

import functools
import os
from typing import Any

from ...runtime.scopes import Scope
from ...types.errors import ToolError
from .link import READ_TIMEOUT, CommLink, NoAnswer
from .request import NBVAL_NOTEBOOK
from .runner import runner

ANY_PAGE = "squilla-any-page"  # a comm on which every page with our extension listens


class PageFinder:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._was_answered = False

    @functools.cached_property
    def _link(self) -> CommLink:
        return CommLink(self._shell, ANY_PAGE)

    def complete_request(self, source: str) -> None:
        """Add to the running request what its page would have sent, if a page says that its user ran this code."""
        if not (self._was_answered or "squilla" in source or "%agent" in source) or not self._may_have_a_page():
            return
        try:
            claim = self._link.ask("", "claim", READ_TIMEOUT, Scope(), source=source)
        except (NoAnswer, ToolError):
            claim = None
        self._was_answered = isinstance(claim, dict)
        if isinstance(claim, dict):
            self._shell.parent_header["metadata"] = {**claim, "squilla_claimed": True}

    def _may_have_a_page(self) -> bool:
        request = getattr(self._shell, "parent_header", None) or {}
        is_bare = request.get("content", {}).get("allow_stdin") is False and not request.get("metadata")
        is_a_servers = "JPY_SESSION_NAME" in os.environ and NBVAL_NOTEBOOK not in os.environ
        return is_bare and is_a_servers and runner() is None and self._link.hears_answers
