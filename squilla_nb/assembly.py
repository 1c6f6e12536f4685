"""The one place that assembles a turn or a map, for the Python API and the magics alike."""

import dataclasses
import functools
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar, cast

from .engine.approval import Approver
from .engine.interfaces import CallWrapper, KernelWrapper, RequestWrapper, Router
from .engine.loop import converse
from .engine.setup import Setup
from .engine.tree import Hook
from .engine.turn import TurnRun
from .engine.turn_context import Origin, TurnContext
from .engine.turn_messages import TurnMessages
from .features import abandoned_calls, guardrails, outside_agents, retries, steps
from .features.compaction import Compactor
from .features.conversation import Conversation
from .features.guessed_answers import asked_again_if_guessed
from .features.image_limits import images_within_limits
from .features.masking import Masker, announce_masks, refuse_masks
from .features.number_sources import NumberSources
from .features.simplifying import simplified_for_small_window
from .features.spending import Spending
from .features.subagents import Subagents, system_for_child
from .features.typed_answers import TypedAnswer
from .journal.dependencies import NUMBERS
from .providers.quirks import ServedModel
from .text import encodable
from .types.config import AgentConfig
from .types.errors import UsageError
from .types.messages import Message
from .types.model import Connection, Model
from .types.tool import Tool, is_async, tool
from .types.transcript import tool_text

if TYPE_CHECKING:
    from .journal.map_journal import MapJournal
    from .journal.recording import Recorder
    from .journal.replaying import Replayer
    from .journal.turn_journal import TurnJournal
    from .mapping.plan import Plan
    from .mapping.run import MapRun

_T = TypeVar("_T")


@dataclass(frozen=True)
class Spec:
    """What a caller chooses for a turn. Its sub-agents, and a map's items, get the same."""

    model: Model
    system: str
    tools: Sequence[Tool]
    config: AgentConfig
    approver: Approver | None  # None approves everything
    masker: Masker
    effort: str | None = None
    # From a notebook:
    light_request: RequestWrapper | None = None
    output_approval: CallWrapper | None = None
    replay_approver: Approver | None = None  # in place of `approver`, for recorded calls that this user never approved
    unlisted: Sequence[Tool] = ()
    optional: Collection[Tool] = ()  # the tools that the user has not asked for by name
    router: Router | None = None
    cell_work: CallWrapper | None = None
    place_cells: Callable[[TurnMessages], Awaitable[None]] | None = None
    observe: CallWrapper | None = None
    on_kernel: KernelWrapper | None = None
    shows_output: bool = False
    # From a map:
    shared_start: RequestWrapper | None = None
    rate_limiter: RequestWrapper | None = None
    connection: Connection | None = None

    def learn_secrets(self) -> None:
        """Register the current secrets with the masker, including the keys of the model and the tools."""
        self.masker.refresh()
        for secret in [*self.model.secrets, *(secret for item in self.tools for secret in item.policy.secrets)]:
            self.masker.add("key", secret)

    @property
    def mask(self) -> Callable[[str], str]:
        return self.masker if self.config.mask_secrets else str

    @property
    def digest_mask(self) -> Callable[[str], str]:
        return self.masker.for_digest if self.config.mask_secrets else str


def new_turn(
    spec: Spec,
    conversation: Conversation,
    prompt: Message,
    *,
    answer: TypedAnswer | None = None,
    journal: "TurnJournal | None" = None,
    observer: "Recorder | Replayer | None" = None,
    origin: Origin | None = None,
    prompt_for_window: Callable[[int], Message] | None = None,
) -> TurnRun:
    """Return a turn that is ready to start.

    Args:
        journal: Finds and keeps the record of a turn that the user asked for.
        observer: Records or replays a child turn, which has no journal of its own.
        prompt_for_window: Gives the prompt again, with as much context as suits the model's window.
    """
    observer = journal.observer if journal else observer
    replayer = observer if isinstance(observer, Model) else None  # it stands in for the model
    model = replayer or (journal and journal.refusing_model) or spec.model
    renewal, masks = journal and journal.renewal, spec.config.mask_secrets
    if model.is_outside_agent or (renewal and spec.model.is_outside_agent):
        spec = _for_outside_agent(spec)
    context = TurnContext(conversation, spec.config, spec.mask, origin)
    context.mask_reply = spec.masker.in_reply if masks else str
    turn = TurnMessages(context, answer.asked_for(prompt) if answer else prompt, model.label)
    # A replay that may go on to ask the model is recorded too.
    recorder = journal.recorder if journal and renewal else None if replayer else observer

    def fit_prompt(turn: TurnMessages) -> None:
        if prompt_for_window and context.window:
            fitted = prompt_for_window(context.window)
            turn.set_prompt(answer.asked_for(fitted) if answer else fitted)

    def new_child(conversation: Conversation, task: Message, origin: Origin) -> TurnRun:
        child_spec = dataclasses.replace(spec, system=system_for_child(spec.system), shared_start=None)
        parent = recorder or replayer
        return new_turn(child_spec, conversation, task, observer=parent and parent.child(origin.id), origin=origin)

    subagents = Subagents(turn, conversation, new_child, replayer.child_keys if replayer else {})
    numbers = NumberSources(spec.system)
    if origin is None and spec.config.budget is not None:
        context.attached[Spending] = Spending(spec.config.budget)
    spending: Spending | None = context.root.attached.get(Spending)
    count = spending.count if spending else None

    def request_wrappers(model: Model) -> list[RequestWrapper]:
        wrappers: list[RequestWrapper | None] = [
            functools.partial(renewal.without_repeats, turn) if renewal and not model.is_outside_agent else None,
            functools.partial(renewal.around_request, turn) if renewal else None,
            functools.partial(abandoned_calls.named, turn),
            spec.light_request,
            spec.shared_start,
            Compactor(conversation.summaries, turn, model),
            functools.partial(asked_again_if_guessed, turn) if isinstance(model, ServedModel) else None,
            simplified_for_small_window,
            functools.partial(retries.never_empty, turn),
            retries.retried,
            spending.around_request if spending else None,
            spec.rate_limiter,
            functools.partial(images_within_limits, model),
            functools.partial(spec.masker.around_request, model),
        ]
        return _given(*wrappers)

    def call_wrappers(replayer: "Replayer | None") -> list[CallWrapper]:
        is_for_the_model = model is spec.model or renewal is not None
        wrappers: list[CallWrapper | None] = [
            spec.output_approval if is_for_the_model else None,
            conversation.archive.around_call,
            recorder.around_call if recorder else None,  # these two see each result masked, but not yet truncated
            replayer.around_call if replayer else None,
            spec.masker.around_call if masks else None,
            spec.cell_work if is_for_the_model else None,
            spec.observe,
        ]
        return _given(*wrappers)

    def setup_for(model: Model) -> Setup:
        is_live, playing = model is spec.model, replayer if model is replayer else None
        has_answer = not (playing and journal and journal.playback and not journal.playback.has_answer)
        validate = answer.conclude if answer and has_answer else None
        is_validated_first = not (playing and journal and journal.replay.outlasts_failure)  # it may end with no answer
        live_steps = [*guardrails.for_one_turn(spec.config), steps.truncation, steps.iteration_limit]
        live_steps += _given(answer and answer.after_round, steps.steering)
        recorded = playing.record.digests(*NUMBERS) if playing else ()
        return Setup(
            model=model,
            connection=spec.connection if is_live else None,
            system=spec.mask(spec.system),
            tools=lambda: conversation.archive.with_reader(spec.tools, context.window),
            unlisted=spec.unlisted,
            answer_schema=answer.schema if answer else None,
            effort=spec.effort,
            takes_steering=is_live,
            watchers=_given(playing and playing.watch, recorder and recorder.watch, count),
            openers=_given(fit_prompt, playing and playing.open),
            request_wrappers=[] if playing else request_wrappers(model),
            call_checks=_given(playing and playing.check, refuse_masks if masks else None),
            router=spec.router,
            call_gates=_given(playing and playing.gate),
            approver=(spec.replay_approver if playing else None) or spec.approver,
            call_wrappers=call_wrappers(playing),
            on_kernel=spec.on_kernel,
            shows_output=spec.shows_output,
            steps=[playing.after_round] if playing else live_steps,
            conclusions=_given(
                subagents.conclude,
                validate if is_validated_first else None,
                spec.place_cells if is_live and not origin else None,
                None if origin else functools.partial(numbers.conclude, recorded),
                journal and functools.partial(journal.conclude, numbers, lambda: converse(turn, setup_for(spec.model))),
                None if is_validated_first else validate,
            ),
            cleanups=_given(subagents.clean_up, functools.partial(announce_masks, turn) if masks else None),
            amendments=_given(subagents.amend, journal and journal.amend, numbers.amend),
        )

    return TurnRun(turn, setup_for(model))


def new_map(spec: Spec, conversation: Conversation, prompt: str, plan: "Plan", journal: "MapJournal") -> "MapRun":
    """Return a map that is ready to start."""
    from .journal.recording import Recorder
    from .journal.replaying import Replayer
    from .mapping.run import MapRun

    def new_item(
        run: MapRun, message: Message, origin: Origin, observer: Recorder | Replayer, connection: Connection | None
    ) -> TurnRun:
        item_spec = dataclasses.replace(
            spec, shared_start=run.shared_start, rate_limiter=run.limiter, connection=connection
        )
        answer = plan.answer.again() if plan.answer and isinstance(observer, Recorder) else None
        watched_by = observer if spec.tools or isinstance(observer, Replayer) else None
        return new_turn(
            item_spec, Conversation(conversation), message, answer=answer, observer=watched_by, origin=origin
        )

    preamble = "\n".join([spec.system, *map(tool_text, spec.tools)])
    context = TurnContext(conversation, spec.config, spec.mask)
    run = MapRun(context, prompt, plan, journal, spec.model, preamble, new_item, spec.digest_mask)
    if spec.model.is_outside_agent and run.asks_the_model:
        outside_agents.refuse_map(spec.model)
    run.needs_kernel_thread = any(item.policy.run_in == "kernel" for item in spec.tools)
    return run


def _for_outside_agent(spec: Spec) -> Spec:
    if spec.output_approval:
        outside_agents.refuse_privacy(spec.model)
    return dataclasses.replace(spec, tools=outside_agents.without_subagents(spec.model, spec.tools, spec.optional))


def _given(*parts: _T | None) -> list[_T]:
    return [part for part in parts if part is not None]


def model_name(spec: object) -> str | None:
    """Return the model's name for records: its spec as typed, without its address. None if no model is named."""
    return spec.identity if isinstance(spec, Model) else str(spec or "").strip() or None


def address_of(spec: object, base_url: str | None) -> str | None:
    """Return the server's address if that is all that tells which model this is."""
    is_nameless = isinstance(spec, str) and not spec.partition(":")[2].strip()
    return base_url.rstrip("/") if base_url and is_nameless else None


def as_tools(functions: Iterable[Callable[..., Any]]) -> list[Tool]:
    tools: dict[str, Tool] = {}
    for function in functions:
        if isinstance(function, list | tuple):
            raise UsageError("tools holds a list. Unpack it, as in tools=[mine, *tools.builtin()].")
        declared = tool(function)
        if tools.setdefault(declared.name, declared).function != declared.function:
            raise UsageError(f'Two tools are named "{declared.name}". Rename one with tool(function, name="...").')
    return list(tools.values())


def checked_hooks(hooks: object) -> list[Hook]:
    listed = list(hooks) if isinstance(hooks, Iterable) and not callable(hooks) else [None]
    if not all(callable(hook) and not is_async(hook) for hook in listed):
        raise UsageError("hooks must be a list of plain functions. To await on events, iterate run_turn().")
    return cast(list[Hook], listed)


def checked_text(what: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise UsageError(f"{what} must be some text, not {value!r:.60}.")
    return encodable(value)
