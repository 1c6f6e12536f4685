"""Keeps the code that has run in a kernel. It is analysed only once a privacy level needs it."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..flow.facts import CodeFacts


class CodeLog:
    def __init__(self) -> None:
        self._facts: dict[str, list[CodeFacts] | None] = {}

    def note(self, source: str) -> None:
        self._facts.setdefault(source, None)

    def statements(self) -> "list[CodeFacts]":
        """Return the facts of each statement so far."""
        from ..flow.facts import facts_of  # late, to keep %load_ext fast
        from ..flow.syntax import statements, with_magics_opened

        for source in [source for source, facts in list(self._facts.items()) if facts is None]:
            self._facts[source] = [facts_of([statement]) for statement in with_magics_opened(statements(source))]
        return [item for facts in list(self._facts.values()) for item in facts or ()]
