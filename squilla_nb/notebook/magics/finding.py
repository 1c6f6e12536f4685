"""Fills in a cell's prompt, and finds the record that answers it."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...journal.matching import Match, QuestionKey
from ...journal.notebook_identity import Notebook
from ...journal.record import Record, digest
from ...journal.turn_journal import look_up
from ...text.turn_source import DIGEST_LENGTH
from ...types.model import Model
from ..context.prompt import FilledPrompt
from ..history.entries import TurnEntry
from ..history.runs import PastRun
from ..history.state import NotebookState
from ..replay.dependencies import last_error
from ..replay.fingerprints import named_in_prompt
from ..replay.last_run import RunStanding
from ..session import Session
from .arguments import MagicArguments
from .own_code import OwnCode
from .rewording import Ask, Rewording


@dataclass(frozen=True)
class FoundRecord:
    """A cell's question, and what is recorded for it."""

    state: NotebookState  # as it is once the cell's last run has been dealt with
    prompt: FilledPrompt
    question: QuestionKey
    match: Match | None
    is_fresh: bool  # the user wants a new answer, recorded or not

    @property
    def record(self) -> Record | None:
        """The record to replay."""
        return self.match.record if self.match and not self.is_fresh else None


@dataclass
class RecordFinder:
    session: Session
    arguments: MagicArguments
    namespace: Callable[[], Mapping[str, Any]]
    schema: Mapping[str, Any] | None  # of --type
    model: Model
    model_name: str | None
    place: str | None
    notebook: Notebook | None
    code: OwnCode
    last: PastRun | None  # the cell's last run in this kernel
    ask: Ask | None  # None if nobody is there

    @property
    def typed(self) -> str:
        """A digest of the question as it was typed."""
        return self._digest([], self.session.mask)

    def find(
        self, state: NotebookState, rewording: Rewording | None, *, is_fresh: bool, approves_all: bool
    ) -> FoundRecord:
        """Find the record. If this is another question than last time, `rewording` first deals with that run."""
        code, last = self.code, self.last
        found = self._look_up(state, is_fresh=is_fresh, is_as_typed=is_fresh)
        code.is_replaced = code.exists and (is_fresh or code.is_for_another_prompt)
        if found.record and code.is_gone(found.record) and not code.puts_back(found.record, self.ask):
            found = dataclasses.replace(found, is_fresh=True)
        record = found.record
        if code.exists and not code.is_replaced:
            return found if record is None or code.is_known_to(record) else dataclasses.replace(found, match=None)
        is_same_turn = record and (last.key == record.id if last else not code.exists)
        if rewording is None or is_same_turn or (record and code.is_known_as_old(record)):
            return found
        is_renewal = last is not None and last.typed == self.typed and self.session.store.is_retired(last.key)
        if not rewording.leave(state, self.ask, asks_always=not (approves_all or is_renewal), is_fresh=found.is_fresh):
            return found
        return self._look_up(self.session.catch_up(), is_fresh=found.is_fresh, is_as_typed=True)

    def _look_up(self, state: NotebookState, *, is_fresh: bool, is_as_typed: bool) -> FoundRecord:
        code = self.code
        prompt = self.session.filled_in(self.arguments.text, self.namespace())
        prompt = prompt if is_as_typed else self._as_last_asked(prompt, state)
        code.prompt_digest = self._prompt_digest(prompt)
        question = self._question(prompt, state)
        match = self._match(question, state, code.source.code_digest if code.exists else "")
        if match is None and code.is_for_another_prompt:  # it may have been reworded back
            match = self._match(question, state, "")
        return FoundRecord(state, prompt, question, match, is_fresh)

    def _as_last_asked(self, prompt: FilledPrompt, state: NotebookState) -> FilledPrompt:
        """Return the prompt with its old values, if only the turn itself has changed them. It is the same question."""
        session, last = self.session, self.last
        if last is None or last.typed != self.typed or prompt.wholes == last.wholes:
            return prompt
        now = RunStanding(last.changes, state.document, session.cell_log, session.runs)
        changed = named_in_prompt(self.arguments.text) & last.changes.variables.names()
        return prompt._replace(wholes=list(last.wholes)) if any(now.of(name) != "new" for name in changed) else prompt

    def _prompt_digest(self, prompt: FilledPrompt) -> str:
        """Return the digest by which a divider knows its prompt. Editors strip the spaces at the ends of lines."""
        words = self.session.mask(self.arguments.text).split()
        return digest(words, prompt.wholes, self.schema, self.arguments.plans)[:DIGEST_LENGTH]

    def _question(self, prompt: FilledPrompt, state: NotebookState) -> QuestionKey:
        session = self.session
        return QuestionKey(
            self._digest(prompt.wholes, session.mask),
            session.mask(self.arguments.text),
            self.model_name,
            self.place,
            last_error(state.document),
            self.notebook,
            self._digest(prompt.former_wholes, session.digest_mask),
        )

    def _match(self, question: QuestionKey, state: NotebookState, code: str) -> Match | None:
        """Look the question up. `code` is the digest of the code that the cell holds, or ""."""
        session = self.session
        if session.settings.replay == "off":
            return None
        current = (item.entry for item in state.placed if item.is_current)
        taken = [entry.turn.id for entry in current if entry.turn and not self._is_borrowed(entry)]
        question = dataclasses.replace(question, code=code or None)
        conversation = session.dialogue.conversation
        return look_up(session.store, conversation, question, self.model, by_order=self.ask is None, taken=taken)

    def _is_borrowed(self, entry: TurnEntry) -> bool:
        """Whether an undone duplicate shows this cell's own record."""
        return entry.undone and entry.record is not None and entry.record.cell == self.place

    def _digest(self, wholes: Sequence[str], mask: Callable[[str], str]) -> str:
        arguments = self.arguments
        plan = ["plan"] if arguments.plans else []  # without it, a question keeps the digest that it had
        return digest(mask(arguments.text), wholes, self.schema, sorted(arguments.tools), *plan)
