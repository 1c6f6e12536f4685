"""Completes /NAME at the start of a prompt."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from IPython.core import completer

_MATCHER = "squilla_nb.skills"
_AT_THE_PROMPTS_START = re.compile(r"(?:^%%agent\b.*\n\s*|^[ \t]*%%?agent\b.* )(/[\w.:-]*)\Z", re.MULTILINE)


def matching(names: Iterable[str], typed: str) -> list[str]:
    return [f"/{name}" for name in names if f"/{name}".startswith(typed)]


def attach(shell: Any, names: Callable[[], Iterable[str]]) -> None:
    """Add a matcher that sees the whole cell, and hides Python's names. IPython has those from version 8.6."""
    if not hasattr(completer, "context_matcher"):
        return

    @completer.context_matcher(identifier=_MATCHER)  # type: ignore[untyped-decorator, unused-ignore]
    def match_skills(context: Any) -> Any:
        lines = context.full_text.split("\n")[: context.cursor_line]
        found = _AT_THE_PROMPTS_START.search("\n".join([*lines, context.text_until_cursor]))
        matches = matching(names(), found[1]) if found else []
        completions = [completer.SimpleCompletion(text, type="skill") for text in matches]
        return {"completions": completions, "suppress": bool(completions)}

    others = (item for item in shell.Completer.custom_matchers if getattr(item, "matcher_identifier", "") != _MATCHER)
    shell.Completer.custom_matchers = [*others, match_skills]
