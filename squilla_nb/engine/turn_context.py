"""What any part of a running turn may use: its scope, its events, and ways to tell and ask the user."""

import contextlib
import functools
import io
import os
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import _private
from ..runtime.activity import Activity
from ..runtime.context import current_call
from ..runtime.executors.job import Job
from ..runtime.scopes import Scope, racing
from ..runtime.slots import SharedSlots
from ..text import visible
from ..types import events
from ..types.config import AgentConfig
from ..types.messages import Usage
from ..types.model import Connection, Model
from ..types.question import Answer, Choice, Question
from .history import History
from .tree import Hook, TurnTree


@dataclass(frozen=True)
class Origin:
    """Where a child turn comes from. A stop of `scope` ends it, and so does cancelling `id`."""

    parent: "TurnContext"
    id: str
    scope: Scope
    name: str


class TurnContext:
    """The context of one turn, or of a map. `mask` is applied to text as it enters the conversation."""

    def __init__(
        self, history: History, config: AgentConfig, mask: Callable[[str], str], origin: Origin | None = None
    ) -> None:
        self.id = os.urandom(6).hex()
        self.history, self.config, self.mask, self.origin = history, config, mask, origin
        self._started_by = caller = origin or current_call()
        self.scope = Scope(caller.scope if caller else None)
        self.root: TurnContext = origin.parent.root if origin else self
        # A tool that starts a turn may hold the very lock that the turn's calls would wait for.
        self.tree: TurnTree = origin.parent.tree if origin else TurnTree(SharedSlots() if caller else history.shared)
        self.activity = Activity()
        self.usage = Usage()
        self.window: int | None = None  # tokens, once the model is connected
        self.mask_reply = mask  # for the model's own words
        self.watchers: list[Hook] = []  # unlike hooks, they get no event of a child
        self.attached: dict[type, Any] = {}  # where a feature's tools find its state for this turn

    def emit(self, event: events.Event, call_id: str | None = None) -> None:
        stamp = object.__setattr__  # the event is frozen for everyone who sees it
        stamp(event, "turn_id", self.id)
        stamp(event, "call_id", call_id)
        stamp(event, "parent_id", self._started_by.id if self._started_by else None)
        self.tree.deliver(event, self.watchers)

    def notice(self, text: str, progress: float | None = None) -> None:
        self.emit(events.Notice(text, progress))

    def notice_once(self, text: str) -> None:
        """Show a notice, unless a turn in this tree has already shown the same one."""
        if text not in self.tree.notices:
            self.tree.notices.add(text)
            self.root.notice(text)

    @property
    def can_ask(self) -> bool:
        """Whether somebody is there to answer a question."""
        return self.tree.executors.serves_kernel and _private.someone_is_there()

    async def confirm(self, question: str) -> bool | None:
        """Ask for a yes or no. Returns None in an unattended run."""
        if not self.can_ask:
            return None
        choices = Choice("y", "Yes"), Choice("n", "No")
        answer = await self.ask(Question(question, choices, f"{question} [y/n] "), self.scope)
        return (answer.choice or answer.text.lower()) in ("y", "yes")

    async def choose(self, question: str, options: Sequence[str], scope: Scope) -> str:
        """Return the option that the user picks, or their own words, or "" if they skip the question."""
        numbered = {str(number): option for number, option in enumerate(options, 1)}
        choices = [*(Choice(*item) for item in numbered.items()), Choice("send", "Send"), Choice("skip", "Skip")]
        preface = "\n".join([question, *(f"  {number}. {option}" for number, option in numbered.items())])
        typed = "A number, or your own answer: " if options else "Your answer: "
        await self.tree.asking.acquire(scope)
        try:
            with self.activity.held():
                asked = Question(
                    question, choices, typed, preface, box="Your own answer", box_choice="send", is_markdown=True
                )
                answer = await self.ask(asked, scope)
        finally:
            self.tree.asking.release()
        if answer.choice is None and answer.text not in options:
            return numbered.get(answer.text, answer.text)
        if answer.choice and answer.choice in numbered:  # words in the box add to the option that was clicked
            return f"{numbered[answer.choice]}\n{answer.text}".strip()
        return "" if answer.choice == "skip" else answer.text

    async def ask(self, question: Question, scope: Scope) -> Answer:
        """Ask the user: through the view if the turn has one, and otherwise with input()."""
        typed = functools.partial(self._read_line, question.typed, scope, question.preface)
        return await self.tree.asker(question, scope, typed) if self.tree.asker else Answer(None, await typed())

    async def _read_line(self, prompt: str, scope: Scope, preface: str) -> str:
        """Read a line from the user, on the kernel thread: elsewhere, input() survives an interrupt."""

        def read() -> str:
            shown = visible(f"{preface}\n") if preface else ""
            if not isinstance(sys.stdout, io.StringIO):  # under %%capture, only the prompt reaches the user
                print(shown, end="", flush=True)
                shown = ""
            try:
                return input(shown + prompt).strip()
            except (EOFError, NotImplementedError):  # the cell that waits may not be one that takes input
                return ""

        if self.tree.executors.background:
            self.notice('A question waits for you. Run "%squilla wait" to answer it.', 0)
        job = Job(read, scope, needs_a_cell=True)
        await self.tree.executors.kernel(job)
        return str(job.result())

    @contextlib.asynccontextmanager
    async def connected(self, model: Model, existing: Connection | None = None) -> AsyncIterator[Connection]:
        """Connect to a model for the length of the block, unless a connection exists."""
        async with contextlib.AsyncExitStack() as stack:
            if existing is None:
                with self.activity.held(), racing(self.scope):
                    existing = await stack.enter_async_context(model.connect(self))
            yield existing
