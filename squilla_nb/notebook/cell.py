"""One %agent or %%agent: from its line and body to a finished output."""

import contextlib
import dataclasses
import functools
import keyword
import math
import time
import typing
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any

from IPython.core.displaypub import CapturingDisplayPublisher

from .. import _private
from ..agent import model_name, standard_setup, with_schema
from ..core.approval import Approval, Approver, deny_all
from ..core.call import CallRun
from ..core.errors import Cancelled, UsageError
from ..core.messages import Turn
from ..core.model import Model
from ..core.text import one_line
from ..core.tool import Preview
from ..core.turn import TurnRun
from ..core.typed import TypedAnswer
from ..core.waiting import Waiter, refuse_nested_turn
from ..journal.library import Question
from ..journal.playback import Playback
from ..journal.record import digest
from . import flags
from .briefing import notebook_path
from .capture import displays_captured, with_figures
from .exporting import as_code
from .privacy import outputs_approved_by
from .prompt import evaluate
from .replay import KernelSurroundings, with_playback
from .session import Aftermath, Session
from .undo import Changes
from .view.live import LiveView
from .view.state import Ending
from .view.views import TerminalView, View

_HINT = 'No model is named, so the embedded one is used. Choose another with "%squilla model PROVIDER:NAME".'
_HOW_TO_ALLOW = 'To allow it, use -y, run "%squilla approve all", or set SQUILLA_APPROVE=all.'


@dataclasses.dataclass(frozen=True)
class _Order:
    """What the user typed, checked."""

    text: str
    given: Mapping[flags.Flag, str]
    out: str | None
    tools: list[str]
    deadline: float | None

    @classmethod
    def read(cls, line: str, body: str) -> "_Order":
        given, text = flags.parse(line, flags.AGENT_FLAGS)
        text = "\n".join(filter(None, [text, body.replace("\r\n", "\n").strip("\n")]))
        if not text.strip():
            raise UsageError('There is no prompt. Write it after "%agent", or on the lines below "%%agent".')
        if (out := given.get(flags.OUT)) is not None and (not out.isidentifier() or keyword.iskeyword(out)):
            raise UsageError(f"\"{out}\" can't be a variable's name. Write, for example, --out answer.")
        tools = [name.strip() for name in given[flags.TOOLS].split(",")] if flags.TOOLS in given else []
        if "" in tools:
            raise UsageError("Write the tools with commas and no spaces, as in --tools a,b.")
        return cls(text, given, out, tools, _seconds(given[flags.DEADLINE]) if flags.DEADLINE in given else None)


class AgentCell:
    """All is checked here first, so that bad input fails before anything is shown or sent."""

    def __init__(self, session: Session, line: str, body: str, local_ns: Mapping[str, Any] | None = None) -> None:
        refuse_nested_turn()
        self._session, self._order, self._view = session, _Order.read(line, body), View()
        settings, given, namespace = session.settings, self._order.given, {**session.shell.user_ns, **(local_ns or {})}
        spec = session.read_spec(given[flags.MODEL], namespace) if flags.MODEL in given else settings.model
        model = session.model(spec, given.get(flags.BASE_URL))
        answer = TypedAnswer(_type(given[flags.TYPE], namespace)) if flags.TYPE in given else None
        setup = standard_setup(
            session.conversation,
            model,
            session.system_prompt(),
            session.tools(namespace, self._order.tools),
            settings.agent_config(),
            self._approver("all" if flags.YES in given else settings.approve),
            session.masker,
            answer,
        )
        self._place = session.place_of_next_turn()
        replaces = session.turn_of_cell.get(self._place or "")
        message, wholes = session.next_message(self._order.text, namespace, replaces)
        self._playback = self._look_up(spec, model, [wholes, answer and answer.schema], replaces)
        asks = self._playback is None or self._playback.asks_the_model
        self._notes = [_HINT] if asks and not spec and not session.hinted else []

        self._changes = Changes(session.shell, settings.undo_limit_mb, functools.partial(setattr, session, "undoable"))
        wrappers = [*setup.call_wrappers, self._changes.around]
        if asks and settings.privacy != "samples":
            wrappers.insert(0, outputs_approved_by(self._output_approver()))
        setup = dataclasses.replace(setup, call_wrappers=wrappers, shows_output=True, on_kernel=with_figures)
        self._run = TurnRun(
            session.conversation,
            self._playback.adapt(setup) if self._playback else setup,
            with_schema(message, answer),
            replaces=replaces,
            deadline=self._order.deadline,
        )
        self._run.hooks += [self._playback.hook(self._run)] if self._playback else []
        self._waiter = Waiter(self._run)

    def _look_up(self, spec: object, model: Model, also_asked: list[Any], replaces: str | None) -> Playback | None:
        session, order = self._session, self._order
        if session.settings.replay == "off":
            return None
        typed, cells = session.mask(order.text), session.cell_log.sources
        asked, error = digest(typed, *also_asked, sorted(order.tools)), cells[-1].mark.error if cells else None
        return Playback(
            session.library,
            session.conversation,
            Question(asked, typed, model_name(spec), self._place, error, notebook_path(session.shell)),
            KernelSurroundings.of(session, order.text, order.out),
            model,
            strict=session.settings.replay == "strict",
            fresh=flags.FRESH in order.given,
            by_order=not _private.someone_can_type(),
            replaces=replaces,
        )

    def block(self) -> None:
        with self._shown(awaits=False):
            self._bind(self._waiter.block())

    async def wait(self) -> None:
        with self._shown(awaits=True):
            self._bind(await self._waiter.wait())

    def _bind(self, turn: Turn) -> None:
        if self._order.out:
            self._session.shell.user_ns[self._order.out] = turn.value

    @functools.cached_property
    def _front_end(self) -> str:
        return str(getattr(self._session.shell, "parent_header", {}).get("header", {}).get("session", ""))

    def _approver(self, policy: str) -> Approver | None:
        if policy == "all":
            return None
        if policy == "none":
            return deny_all('Approval is set to "none". To allow it, use -y or run "%squilla approve ask".')
        if not _private.someone_can_type():
            return deny_all(f"Nobody is here to give it. {_HOW_TO_ALLOW}")

        async def ask(approval: Approval) -> str | None:
            return await self._session.person.approve(self._view, self._front_end, approval)

        return ask

    def _output_approver(self) -> Callable[[CallRun, Preview], Awaitable[str | None]]:
        """Approving calls, even all of them, says nothing about sending what they give."""
        someone_is_there = _private.someone_can_type()

        async def ask(call: CallRun, preview: Preview) -> str | None:
            if not someone_is_there:
                return "nobody is here to allow it at this privacy level."
            return await self._session.person.release(self._view, self._front_end, call, preview)

        return ask

    def _new_view(self, awaits: bool) -> View:
        shell = self._session.shell
        if isinstance(shell.display_pub, CapturingDisplayPublisher):
            return View()
        if getattr(shell, "kernel", None) is None:
            return TerminalView()
        if not _private.someone_can_type():
            return View()
        view = LiveView(self._run, awaits=awaits, may_be_brief=bool(self._playback and self._playback.replayer))
        view.drawn.subscribe(functools.partial(self._session.person.saw_widgets, self._front_end))
        return view

    @contextlib.contextmanager
    def _shown(self, *, awaits: bool) -> Iterator[None]:
        run = self._run
        # Listening from here to the end, an interrupt can't break off half-made widgets or the saved output.
        with self._waiter.listening():
            _private.shield_the_reply(self._session.shell)
            self._view = view = self._new_view(awaits)
            view.timeline.mask = self._session.mask
            view.timeline.replayed = bool(self._playback and self._playback.replayer)
            self._session.proposals.clear()
            run.hooks.append(view.on_event)
            try:
                with displays_captured(self._session.shell):
                    yield
            finally:
                self._finish(view, run.result or run.snapshot(Cancelled("Interrupted.")))
        self._waiter.raise_if_interrupted()

    def _finish(self, view: View, turn: Turn) -> None:
        session = self._session
        session.hinted |= bool(self._notes)
        if self._place and turn.messages:
            session.turn_of_cell[self._place] = turn.id
        if turn.messages:
            binds = self._order.out and turn.status in ("ok", "cut_short")
            session.aftermath[turn.id] = Aftermath(
                time.monotonic(), f"{self._order.out} = {as_code(turn.value)}" if binds else None
            )
        self._changes.settle()
        self._changes.turn_id = turn.id
        proposal = session.mask("\n\n".join(session.proposals))
        ending = Ending(turn, self._closing_notes(turn), self._changes.summary(), proposal)
        view.finish(with_playback(ending, self._playback, session.library) if self._playback else ending)
        if proposal and not (self._playback and self._playback.replayer):  # each Run All would add the cell again
            session.shell.set_next_input(proposal)  # front ends insert one at most

    def _closing_notes(self, turn: Turn) -> list[str]:
        notes = list(self._notes)
        if not (turn.replayed or _private.someone_can_type()) and any(call.status == "denied" for call in turn.calls):
            notes.append(f"A call was denied, as nobody is here to approve it. {_HOW_TO_ALLOW}")
        unsent = list(self._run.conversation.steering)
        return notes + [
            f"Not sent yet, and goes with your next turn: {one_line(self._session.mask(text), 200)}" for text in unsent
        ]


def _type(written: str, namespace: Mapping[str, Any]) -> Any:
    """Literal and the like work without an import."""
    usual = {name: getattr(typing, name) for name in ("Annotated", "Any", "Literal", "Optional")}
    return evaluate(written, {**usual, **namespace}, f"--type {written}")


def _seconds(written: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (seconds := float(written)) < math.inf:
            return seconds
    raise UsageError(f'--deadline takes a number of seconds above 0, not "{written}".')
