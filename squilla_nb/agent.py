"""Agent, the Python API."""

import os
import time
import weakref
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from . import _private, _registry, providers
from .assembly import Spec, address_of, as_tools, checked_hooks, checked_text, model_name, new_map, new_turn
from .engine.approval import Approver
from .engine.run import Run
from .engine.tree import Hook, log
from .engine.waiting import Waiter
from .features.approvers import PendingCall, ask_function, deny_all
from .features.conversation import Conversation
from .features.masking import Masker
from .features.typed_answers import TypedAnswer
from .journal.modes import checked_mode
from .runtime.scopes import CancelToken, scope_of
from .text import encodable
from .types.config import AgentConfig, checked_effort
from .types.errors import UsageError
from .types.events import Event, Notice, TurnFinished
from .types.messages import Message, Turn
from .types.model import Model

if TYPE_CHECKING:
    from .journal.matching import QuestionKey, RecordStore
    from .journal.turn_journal import TurnJournal
    from .mapping.results import Results
    from .mapping.run import MapRun

_Run = TypeVar("_Run", bound=Run)


class Agent:
    """A model, its tools and one conversation. It runs one turn at a time.

    Args:
        model: "PROVIDER[:NAME]" or a model object. By default, the embedded model.
        base_url: The server's address, up to its API version, such as "http://localhost:8080/v1".
        api_key: The server's key, if it wants one, or a function that returns it for each request.
        system: The system prompt.
        tools: Functions, with or without @tool.
        approve: Who answers for calls that need approval: "none", "all", or a function of the call.
        config: The turn's limits.
        hooks: Functions that get every event, in order.
        extra_headers: Added to each request.
        extra_body: Merged into each request's JSON.
        journal: A file in which turns are recorded, and from which they are replayed.
        replay: With a journal: "auto", "strict" or "off". By default SQUILLA_REPLAY, or "auto".
        effort: How hard the model thinks: "low", "medium", "high" or "max". By default, the provider chooses.
    """

    def __init__(
        self,
        model: str | Model | None = None,
        *,
        base_url: str | None = None,
        api_key: str | Callable[[], Any] | None = None,
        system: str | None = None,
        tools: Iterable[Callable[..., Any]] = (),
        approve: Literal["all", "none"] | Callable[[PendingCall], object] = "none",
        config: AgentConfig | None = None,
        hooks: Iterable[Hook] = (),
        extra_headers: Mapping[str, str] | None = None,
        extra_body: Mapping[str, Any] | None = None,
        journal: str | os.PathLike[str] | None = None,
        replay: Literal["auto", "strict", "off"] | None = None,
        effort: Literal["low", "medium", "high", "max"] | None = None,
    ) -> None:
        _registry.find_provider(model)
        self._model = providers.resolve(
            model, base_url=base_url, api_key=api_key, extra_headers=extra_headers, extra_body=extra_body
        )
        self._effort = checked_effort(effort)
        self._system = encodable(system or "")
        if callable(tools):
            raise UsageError("tools must be a list, as in tools=[function].")
        self._tools = as_tools(tools)
        self._config = config or AgentConfig()
        if not isinstance(self._config, AgentConfig):
            raise UsageError("config must be an AgentConfig, as in config=AgentConfig(max_iterations=10).")
        self._hooks = checked_hooks(hooks)
        self._approver: Approver | None = None
        if callable(approve):
            self._approver = ask_function(approve)
        elif approve == "none":
            self._approver = deny_all('To allow it, give the Agent approve="all" or a function.')
        elif approve != "all":
            raise UsageError(f'approve must be "all", "none" or a function, not {approve!r}.')
        self._conversation = Conversation()
        self._masker = Masker()
        self._named, self._address, self._extra_body = model_name(model), address_of(model, base_url), extra_body
        self._items_run: set[tuple[str, int]] = set()
        if replay and journal is None:
            raise UsageError('replay needs a journal, as in journal="agent.jsonl".')
        self._replay = "auto" if journal is None else checked_mode(replay, "auto")
        self._store = None if journal is None else _store_of(journal)

    @property
    def history(self) -> tuple[Message, ...]:
        """The messages of the turns that have ended."""
        return self._conversation.messages()

    def run_turn(
        self,
        prompt: str,
        *,
        cancel: CancelToken | None = None,
        deadline: float | None = None,
        output_type: Any = None,
        fresh: bool = False,
    ) -> AsyncGenerator[Event, None]:
        """Run a turn and yield its events. Closing or dropping the iterator stops the turn."""
        run = self._prepare(prompt, cancel, deadline, output_type, fresh)
        events = Waiter(run).events()
        # After a `break`, asyncio closes the iterator only later; the stop must not wait for that.
        weakref.finalize(events, run.interrupt).atexit = False
        return events

    async def run(
        self,
        prompt: str,
        *,
        cancel: CancelToken | None = None,
        deadline: float | None = None,
        output_type: Any = None,
        fresh: bool = False,
    ) -> Turn:
        """Run a turn to its end. `deadline` is in seconds; with `output_type`, `turn.value` is of that type."""
        return await Waiter(self._prepare(prompt, cancel, deadline, output_type, fresh)).wait()

    def run_sync(
        self,
        prompt: str,
        *,
        cancel: CancelToken | None = None,
        deadline: float | None = None,
        output_type: Any = None,
        fresh: bool = False,
    ) -> Turn:
        """Run a turn and block until its end. It works inside a running loop too."""
        return Waiter(self._prepare(prompt, cancel, deadline, output_type, fresh)).block()

    async def map(
        self,
        prompt: str | Callable[[Any], str],
        items: Iterable[Any],
        *,
        output_type: Any = None,
        concurrency: int = 8,
        sample: int | None = None,
        budget: float | None = None,
        cancel: CancelToken | None = None,
        deadline: float | None = None,
        fresh: bool = False,
        retry: bool = False,
        repeat: int = 1,
        batch: bool | Literal["cancel"] = False,
    ) -> "Results":
        """Run a separate turn for each item or table row. A repeated call asks only for the missing results.

        Args:
            prompt: Text with $`item` or $`item.column` in it, or a function of the item.
            concurrency: How many items are in flight.
            sample: Run only the first so many, and project the cost of all.
            budget: Dollars that all runs of this question may cost. No item starts once they are spent.
            retry: Ask again for the items that failed, and for no other that has a result.
            repeat: Ask so many times for each item, and take the commonest answer.
            batch: Use the provider's half-price batch service. "cancel" cancels its job, and keeps what is finished.
        """
        run = self._prepare_map(
            prompt, items, output_type, concurrency, sample, budget, cancel, deadline, fresh, retry, repeat, batch
        )
        await Waiter(run).wait()
        return run.results

    def map_sync(
        self,
        prompt: str | Callable[[Any], str],
        items: Iterable[Any],
        *,
        output_type: Any = None,
        concurrency: int = 8,
        sample: int | None = None,
        budget: float | None = None,
        cancel: CancelToken | None = None,
        deadline: float | None = None,
        fresh: bool = False,
        retry: bool = False,
        repeat: int = 1,
        batch: bool | Literal["cancel"] = False,
    ) -> "Results":
        """Run a map and block until its end."""
        run = self._prepare_map(
            prompt, items, output_type, concurrency, sample, budget, cancel, deadline, fresh, retry, repeat, batch
        )
        Waiter(run).block()
        return run.results

    def interrupt(self, reason: str | None = None) -> None:
        """Stop the running turn or map, from any thread. Does nothing when none runs."""
        self._conversation.interrupt(reason)

    def steer(self, text: str) -> None:
        """Add a user message after the current calls' results, from any thread. Between turns, it joins the next."""
        self._conversation.steering.append(checked_text("What you steer with", text))

    def _spec(self) -> Spec:
        spec = Spec(self._model, self._system, self._tools, self._config, self._approver, self._masker, self._effort)
        spec.learn_secrets()
        return spec

    def _with_limits(self, run: _Run, cancel: CancelToken | None, deadline: float | None) -> _Run:
        run.cancel, run.deadline = scope_of(cancel) if cancel else None, deadline
        run.context.tree.hooks += [_LogHook(self._store), *self._hooks]
        return run

    def _question(self, spec: Spec, prompt: str, answer: TypedAnswer | None, *, is_map: bool = False) -> "QuestionKey":
        from .journal.matching import QuestionKey
        from .journal.record import digest

        def asked(mask: Callable[[str], str]) -> str:
            effort = [spec.effort] if spec.effort else []  # without one, a question keeps the digest that it had
            more = ["each", mask(spec.system), *effort] if is_map else []
            return digest(mask(prompt), answer and answer.schema, sorted(item.name for item in self._tools), *more)

        return QuestionKey(asked(spec.mask), spec.mask(prompt), self._named, former_digest=asked(spec.digest_mask))

    def _prepare(
        self, prompt: str, cancel: CancelToken | None, deadline: float | None, output_type: Any, fresh: bool
    ) -> Run:
        _check_limits(cancel, deadline)
        answer = None if output_type is None else TypedAnswer(output_type)
        message, spec = Message("user", checked_text("The prompt", prompt)), self._spec()
        journal = self._turn_journal(spec, prompt, answer, fresh)
        run = new_turn(spec, self._conversation, message, answer=answer, journal=journal)
        return self._with_limits(run, cancel, deadline)

    def _turn_journal(self, spec: Spec, prompt: str, answer: TypedAnswer | None, fresh: bool) -> "TurnJournal | None":
        store, conversation = self._store, self._conversation
        if store is None or not store.journals or self._replay == "off":
            return None
        from .journal.renewal import RenewalTerms, can_be_continued
        from .journal.staleness import TurnInputs
        from .journal.turn_journal import TurnJournal, look_up

        question = self._question(spec, prompt, answer)
        found = look_up(store, conversation, question, self._model, by_order=not _private.someone_can_type())
        inputs = TurnInputs(
            spec.digest_mask(spec.system), effort=spec.effort, extra_body=self._extra_body, address=self._address
        )
        strict = self._replay == "strict"
        can_continue = bool(found and found.record and can_be_continued(found.record))
        terms = RenewalTerms(is_wanted=self._replay == "refresh", can_continue=can_continue)
        return TurnJournal(
            store, conversation, question, inputs, self._model, found, strict=strict, fresh=fresh, terms=terms
        )

    def _prepare_map(
        self,
        prompt: str | Callable[[Any], str],
        items: Iterable[Any],
        output_type: Any,
        concurrency: int,
        sample: int | None,
        budget: float | None,
        cancel: CancelToken | None,
        deadline: float | None,
        fresh: bool,
        retry: bool,
        repeat: int,
        batch: bool | Literal["cancel"],
    ) -> "MapRun":
        from .journal.map_journal import MapJournal
        from .journal.staleness import TurnInputs
        from .mapping.items import Items, renderer
        from .mapping.plan import Plan

        _check_limits(cancel, deadline)
        spec, answer = self._spec(), None if output_type is None else TypedAnswer(output_type)
        text = (
            f"({getattr(prompt, '__name__', 'a function')})" if callable(prompt) else checked_text("The prompt", prompt)
        )
        strict, inputs = self._replay == "strict", TurnInputs(spec.mask(spec.system), effort=spec.effort)
        plan = Plan(
            Items.of(items),
            renderer(prompt),
            answer,
            inputs,
            concurrency,
            sample,
            budget,
            strict,
            fresh,
            retry,
            _private.someone_can_type(),
            self._items_run if any(item.concurrency != "safe" for item in self._tools) else set(),
            repeat=repeat,
            batch=False if batch == "cancel" else batch,
            cancels_batch=batch == "cancel",
            is_recorded=self._replay != "off",
            tools=tuple(item.name for item in self._tools),
        )
        self._store = self._store or _store_of()  # without a journal, results are remembered while the agent lasts
        store = _store_of() if self._replay == "off" else self._store
        journal = MapJournal(store, self._question(spec, text, answer, is_map=True))
        return self._with_limits(new_map(spec, self._conversation, text, plan, journal), cancel, deadline)


def _store_of(*journals: str | os.PathLike[str]) -> "RecordStore":
    """Return a store of these journals. An agent that records nothing is spared importing all this."""
    from .journal.matching import RecordStore
    from .journal.store import Journal

    return RecordStore([Journal.named(journal) for journal in journals])


def _check_limits(cancel: object, deadline: object) -> None:
    if cancel is not None and not isinstance(cancel, CancelToken):
        raise UsageError(f"cancel must be a CancelToken, not {type(cancel).__name__}.")
    if deadline is not None and (not isinstance(deadline, int | float) or deadline != deadline):
        raise UsageError(f"deadline must be a number of seconds, not {deadline!r}.")


class _LogHook:
    """A hook that logs notices and warnings, such as a download's size, since the Python API has no timeline."""

    def __init__(self, store: "RecordStore | None") -> None:
        self._store = store
        self._turn_id: str | None = None
        self._next_progress = 0.0

    def __call__(self, event: Event) -> None:
        kind = type(event)
        if kind is not Notice and kind is not TurnFinished:
            self._turn_id = self._turn_id or event.turn_id
        elif isinstance(event, Notice) and (event.progress is None or time.monotonic() >= self._next_progress):
            self._next_progress = time.monotonic() + 5
            log.warning("%s", event.text)
        elif isinstance(event, TurnFinished) and event.turn_id == self._turn_id:
            turn = event.turn
            budget = turn.reason if turn.status == "cut_short" and not turn.messages else None
            for text in filter(None, [*self._about_records(turn), budget]):
                log.warning("%s", text)

    def _about_records(self, turn: Turn) -> list[str]:
        if self._store is None:
            return []
        from .journal.staleness import TurnInputs, banner

        return [*self._store.new_warnings(), banner(turn.stale, TurnInputs.how_to_ask)]
