"""Fills in a cell's prompt, and finds the record that answers it."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...journal.belonging import Notebook
from ...journal.matching import Match, QuestionKey
from ...journal.record import digest
from ...journal.turn_journal import look_up
from ...text.turn_source import DIGEST_LENGTH
from ...types.model import Model
from ..context.prompt import FilledPrompt
from ..history.runs import PastRun
from ..history.state import NotebookState
from ..replay.dependencies import last_error
from ..replay.fingerprints import named_in_prompt
from ..replay.last_run import RunStanding
from ..session import Session
from .arguments import MagicArguments


@dataclass
class RecordFinder:
    session: Session
    arguments: MagicArguments
    schema: Mapping[str, Any] | None  # of --type
    place: str | None
    notebook: Notebook | None

    @property
    def typed(self) -> str:
        """A digest of the question as it was typed."""
        return self._digest([], self.session.mask)

    def prompt(self, namespace: Mapping[str, Any], last: tuple[PastRun, RunStanding] | None) -> FilledPrompt:
        """Fill in the prompt. A value that the turn's `last` run has changed doesn't make it another question."""
        text = self.arguments.text
        prompt = self.session.filled_in(text, namespace)
        if last is None or last[0].typed != self.typed or prompt.wholes == last[0].wholes:
            return prompt
        run, now = last
        if any(now.of(name) != "new" for name in named_in_prompt(text) & run.changes.variables.names()):
            return prompt._replace(wholes=list(run.wholes))
        return prompt

    def prompt_digest(self, prompt: FilledPrompt) -> str:
        """Return the digest by which a divider knows its prompt. Editors strip the spaces at the ends of lines."""
        words = self.session.mask(self.arguments.text).split()
        return digest(words, prompt.wholes, self.schema, self.arguments.plans)[:DIGEST_LENGTH]

    def question(self, prompt: FilledPrompt, state: NotebookState, model: str | None) -> QuestionKey:
        session = self.session
        return QuestionKey(
            self._digest(prompt.wholes, session.mask),
            session.mask(self.arguments.text),
            model,
            self.place,
            last_error(state.document),
            self.notebook,
            self._digest(prompt.former_wholes, session.digest_mask),
            session.models.default_name(),
        )

    def find(
        self, question: QuestionKey, state: NotebookState, model: Model, code: str, *, by_order: bool
    ) -> Match | None:
        """Find the record. `code` is the digest of the code that the cell holds, or ""."""
        session = self.session
        if session.settings.replay == "off":
            return None
        taken = [item.entry.turn.id for item in state.placed if item.entry.turn and item.is_current]
        question = dataclasses.replace(question, code=code or None)
        return look_up(session.store, session.dialogue.conversation, question, model, by_order=by_order, taken=taken)

    def _digest(self, wholes: Sequence[str], mask: Callable[[str], str]) -> str:
        arguments = self.arguments
        plan = ["plan"] if arguments.plans else []  # without it, a question keeps the digest that it had
        return digest(mask(arguments.text), wholes, self.schema, sorted(arguments.tools), *plan)
