"""One %agent or %%agent: how it is approved, shown and waited for, whatever it runs."""

import abc
import contextlib
import dataclasses
import os
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any

from ... import _private, _registry
from ...assembly import Spec, checked_hooks
from ...engine.interfaces import ActiveCall, RequestWrapper
from ...engine.run import Run
from ...engine.waiting import Waiter, refuse_nested_turn
from ...journal.notebook_identity import Notebook
from ...journal.record import digest
from ...text import one_line
from ...types import events
from ...types.config import checked_effort
from ...types.errors import Cancelled, ReplayError
from ...types.messages import Turn, every_call
from ...types.tool import Preview, Tool
from .. import flags
from ..commands.buttons import TurnButtons
from ..commands.export.literals import as_code, handle_as_code
from ..commands.marking import OutOfDateMarks
from ..context.privacy import outputs_approved_by
from ..document.capture import displays_captured, with_figures
from ..effects.observer import Observer
from ..effects.write_log import Author
from ..history.entries import TurnEntry
from ..history.runs import PastRun
from ..session import Session
from ..setup import unattended
from ..setup.approvers import ApprovalPolicy
from ..setup.models import read_spec
from ..setup.saved_model import saved_model
from ..tools.scratch.routing import ScratchRouter
from ..view.background import Background
from ..view.state import Ending
from .arguments import MagicArguments
from .model_trial import ModelTrial

_HINT = 'No model is named, so the embedded one is used. Choose another with "%squilla model PROVIDER:NAME".'


def _place(cell_id: str | None, earlier_turns: int) -> str | None:
    """Return the cell's id, with a count if this run of the cell has made a turn already."""
    return f"{cell_id}#{earlier_turns + 1}" if cell_id and earlier_turns else cell_id


class AgentCell(abc.ABC):
    """Runs one agent magic. The constructor only checks its input, so that it fails before anything is shown."""

    is_map = False

    def __init__(self, session: Session, arguments: MagicArguments, local_ns: Mapping[str, Any] | None = None) -> None:
        refuse_nested_turn()
        self._session, self._arguments, self._local_ns = session, arguments, local_ns or {}
        settings, given, namespace = session.settings, arguments.given, self._namespace()
        self._model_spec = read_spec(given[flags.MODEL], namespace) if flags.MODEL in given else settings.model
        self._model = session.models.get(self._model_spec, given.get(flags.BASE_URL))
        self._effort = checked_effort(given.get(flags.EFFORT, settings.effort))
        self._answer = arguments.answer(namespace)
        self._attended = _private.someone_is_there()
        self._hooks = checked_hooks(settings.hooks)
        self._trial: ModelTrial | None = None
        self.is_superseded = False  # it proved stale after "%squilla refresh", and is to be asked again at once

    def prepare(self, *, awaits: bool) -> None:
        """Read the notebook, and make the run that this magic stands for. The user may be asked a question."""
        session, arguments = self._session, self._arguments
        self._state = state = session.catch_up()
        self._place = _place(state.document.running.place, session.book.count(state.run))
        is_background = flags.BACKGROUND in arguments.given
        self._name = (arguments.out or session.background_turns.free_name()) if is_background else None
        self._entry = TurnEntry(arguments.text, is_background, privacy=state.privacy)
        self._past = past = PastRun(self._entry, self._place, out=arguments.out)
        self._changes = past.changes = session.new_changes(self._author(), lambda: session.runs.push(past))
        self._observer = Observer(self._changes, goes_without_copies=session.settings.approve == "all")
        self._main = session.dialogue.conversation
        self._conversation = self._main.fork(self._name) if self._name else self._main
        self._notes = [state.privacy_note] if state.privacy_note else []
        self._notes += self._overridden_flags()
        self._skills = session.skills_for(arguments.text, state, lists_them=not self.is_map)
        self._view = session.screens.new_view(state, TurnButtons(session, past, self.is_map), awaits=awaits)
        OutOfDateMarks.follow(session, state.run, state.document.path.name if state.document.path else "")
        try:
            self._run = self._prepare()
        except BaseException:
            self._view.discard()
            raise
        self._run.context.tree.hooks += [*self._hooks, *([self._trial.on_event] if self._trial else [])]
        self._run.deadline = arguments.deadline
        if self._asks_the_model:
            self._name_the_turn(self._run.context.id)
            self._notes += session.unsaid(filter(None, [self._why_no_records()]))
            warnings = [*session.unsaid(self._skills.found.warnings.values()), *self._skills.about_the_call()]
            self._notes += map(session.mask, dict.fromkeys(warnings))

    def _why_no_records(self) -> str:
        """Return why an unattended run lacks the notebook's saved answers, or "" if it has them or needs none."""
        session = self._session
        if self._attended or session.settings.replay == "off" or not session.kernel.notebook_folders():
            return ""
        return unattended.why_records_are_missing(self._state.document)

    def _author(self) -> Author:
        run, path = os.urandom(6).hex(), self._state.document.path
        question = digest(self._session.mask(self._arguments.text))
        return Author(run, run, path.name if path else "", self._place, question, self._session.write_log.kernel)

    def _name_the_turn(self, id: str) -> None:
        """Have this run's writes noted under its record's id."""
        files = self._changes.files
        files.author = dataclasses.replace(files.author, turn=id)

    def _settle_on_a_model(self) -> bool:
        """Before a question goes to the model, let the user pick one if there is none. Return whether they did."""
        session = self._session
        if self._model_spec or session.models.default or saved_model():
            return False
        if not self._attended:
            self._notes[:0] = [] if session.models.has_hinted else [_HINT]
            return False

        from .first_run import Chooser

        self._trial = Chooser(session, self._view.ask_first, for_map=self.is_map).try_a_model()
        self._model = session.models.get()
        return True

    def _namespace(self) -> dict[str, Any]:
        return {**self._session.shell.user_ns, **self._local_ns}

    def _notebook(self) -> Notebook | None:
        """Return the notebook that asks, if it can be told."""
        document = self._state.document
        ids = (id for cell in document.cells for id in (None if cell.id_is_made_up else cell.id, cell.place) if id)
        return Notebook(document.path, list(dict.fromkeys(ids))) if document.path else None

    @property
    def _approval(self) -> str:
        return str(self._approval_policy().setting)

    def _overridden_flags(self) -> list[str]:
        """Return a note for each flag that asks for more than the project allows."""
        arguments, settings = self._arguments, self._session.settings
        notes = [settings.why_not("approve", "all")] if flags.YES in arguments.given else []
        if not self.is_map and arguments.budget is not None:
            notes.append(settings.why_not("budget", arguments.budget))
        return list(filter(None, notes))

    @abc.abstractmethod
    def _prepare(self) -> Run: ...

    @property
    @abc.abstractmethod
    def _asks_the_model(self) -> bool: ...

    @abc.abstractmethod
    def _conclude(self, ending: Ending) -> Ending:
        """Bind and save the turn's result, and return `ending` with what the output should also show."""

    def _settle(self, turn: Turn) -> None:
        """Note that the run has ended, and free the copies of values that did not change."""
        self._changes.end(is_complete=turn.status in ("ok", "cut_short"))
        self._changes.report_any()

    def _spec(self, system: str, tools: Sequence[Tool], light_request: RequestWrapper | None = None) -> Spec:
        session, settings = self._session, self._session.settings
        config = settings.agent_config()
        if not self.is_map and self._arguments.budget is not None:
            config = dataclasses.replace(config, budget=settings.within_limits("budget", self._arguments.budget))
        approval = self._approval_policy()
        spec = Spec(
            self._model,
            system,
            tools,
            config,
            approval.approver(),
            session.masker,
            self._effort,
            light_request=light_request,
            replay_approver=approval.replay_approver(self._state.document),
            router=self._scratch_router(approval),
            output_approval=outputs_approved_by(self._output_approver()) if self._is_private else None,
            observe=self._observer.around,
            on_kernel=lambda call, work: self._observer.on_kernel(call, with_figures(work)),
            shows_output=True,
        )
        spec.learn_secrets()
        return spec

    @property
    def _is_private(self) -> bool:
        return self._state.privacy != "samples"

    def block(self) -> None:
        if self._name is None:
            with self._shown() as waiter:
                waiter.block()
        elif handle := self._start_in_background(self._name):
            handle.result()

    async def wait(self) -> None:
        if self._name is None:
            with self._shown() as waiter:
                await waiter.wait()
        elif handle := self._start_in_background(self._name):
            await handle

    def _bind(self, value: object) -> None:
        """Bind --out. Where that replaces a variable of the user's, undo can bring it back."""
        name, namespace = self._arguments.out, self._session.shell.user_ns
        if not name:
            return
        if name in namespace and type(namespace[name]) is not type(value):
            self._changes.variables.bind(name, value, None)
            self._changes.report_any()
        else:
            namespace[name] = value

    def _as_bound(self, turn: Turn) -> str:
        """What --out did, as a line of code."""
        if not self._arguments.out:
            return ""
        return f"{self._arguments.out} = {handle_as_code(turn) if self._name else as_code(turn.value)}"

    def _approval_policy(self) -> ApprovalPolicy:
        session = self._session
        settings = session.settings
        setting = settings.within_limits("approve", "all") if flags.YES in self._arguments.given else settings.approve
        is_users_own = setting == session.kernel.approve_at_load
        return ApprovalPolicy(setting, is_users_own, self._attended, session.prompter, settings)

    def _scratch_router(self, approval: ApprovalPolicy) -> ScratchRouter:
        session = self._session
        return ScratchRouter(
            *(session.toolbox.run_python, session.shell, session.forecaster, session.deadlocks),
            confines=session.settings.confine,
            undo_limit_mb=session.settings.undo_limit_mb,
            is_private=self._is_private,
            denies_all=approval.setting == "none",
            only_looks=self._arguments.plans,
            would_ask=approval.would_ask,
        )

    def _output_approver(self) -> Callable[[ActiveCall, Preview], Awaitable[str | None]]:
        """Return the function that asks whether an output may be sent. It asks even when all calls are approved."""

        async def ask(call: ActiveCall, preview: Preview) -> str | None:
            if not self._attended:
                return "nobody is here to allow it at this privacy level."
            return await self._session.prompter.release(call, preview)

        return ask

    def _open_view(self) -> None:
        self._session.background_turns.give_up(self._place)
        self._session.book.begin(self._state.run, self._entry)
        view, tree = self._view, self._run.context.tree
        view.timeline.mask = self._session.kernel.mask_models_words
        view.timeline.replayed = not self._asks_the_model
        view.timeline.in_background = bool(self._name)
        self._conversation.steering.clear()  # a steer may have come just after the last turn's end
        if self._asks_the_model and self._run.takes_steering:
            self._conversation.steering += self._session.dialogue.unsent_steering.pop(
                (self._place, self._arguments.text), ()
            )
        view.watch(self._run)
        tree.asker = view.ask
        tree.hooks.append(self._keep_turn)

    def _keep_turn(self, event: events.Event) -> None:
        """Put the turn into the conversation. After a second interrupt, it ends later than its cell."""
        if isinstance(event, events.TurnFinished) and event.turn_id == self._run.context.id and event.turn.messages:
            self._session.book.set_turn(self._entry, event.turn)

    @contextlib.contextmanager
    def _shown(self) -> Iterator[Waiter]:
        run, waiter = self._run, Waiter(self._run)
        # The waiter handles interrupts throughout, so that one can't leave the widgets or the saved output half-made.
        with self._unless_superseded(), waiter.listening():
            self._open_view()
            try:
                with displays_captured(self._session.shell):
                    yield waiter
            finally:
                self._finish(run.result or run.snapshot(Cancelled("Interrupted.")))
        waiter.raise_if_interrupted()

    @contextlib.contextmanager
    def _unless_superseded(self) -> Iterator[None]:
        try:
            yield
        except ReplayError:
            if not self.is_superseded:
                raise

    def _start_in_background(self, name: str) -> Background | None:
        """Start the turn in the background. Return its handle if this cell must wait: in a replay or a Refresh."""
        session, run, waiter, captured = self._session, self._run, Waiter(self._run), contextlib.ExitStack()

        def join(event: events.Event) -> None:
            if isinstance(event, events.TurnFinished) and event.turn_id == run.context.id:
                with captured:
                    self._main.usage += event.turn.usage
                    self._finish(event.turn)

        with waiter.listening():
            self._open_view()
            captured.enter_context(displays_captured(session.shell))
            handle = Background(name, run, self._view, self._place)
            run.context.tree.hooks.append(join)
            self._bind(handle)
            session.background_turns.start(handle)
        waiter.raise_if_interrupted()
        return None if self._asks_the_model and not self._arguments.renews else handle

    def _finish(self, turn: Turn) -> None:
        self._session.models.has_hinted |= _HINT in self._notes
        self._settle(turn)
        ending = self._conclude(Ending(turn, self._closing_notes(turn)))
        ending = dataclasses.replace(ending, changes=self._changes.summary())
        self._entry.variables = (*self._changes.variables.names(), *filter(None, [self._arguments.out]))
        if self.is_superseded:
            self._session.book.forget(self._state.run, self._entry)
            self._view.discard()
        else:
            self._view.finish(ending)
            self._past.displays, self._past.outputs = self._view.timeline.displays, self._view.outputs

    def _closing_notes(self, turn: Turn) -> list[str]:
        notes = [self._trial.conclude()] if self._trial else []
        notes += [*self._notes, *map(self._session.mask, _registry.new_warnings())]
        notes += filter(None, [self._changes.not_covered()])
        if turn.stale or turn.status == "failed":
            notes += filter(None, [unattended.about_the_folder(self._state.document)])
        if turn.unsourced:
            notes.append(f"Not found in any output: {self._session.mask(one_line(', '.join(turn.unsourced), 300))}")
        if not (turn.replayed or self._attended) and any(call.status == "denied" for call in every_call(turn)):
            notes.append(f"A call was denied, as nobody is here to approve it. {self._approval_policy().how_to_allow}")
        unsent = (one_line(self._session.mask(text), 200) for text in self._hold_steering(turn))
        return notes + [f"Not sent, as the turn had ended: {text}" for text in unsent]

    def _hold_steering(self, turn: Turn) -> list[str]:
        """Take the steering that came too late. It goes with this prompt if that is asked again, and with no other."""
        unsent = list(self._conversation.steering)
        self._conversation.steering.clear()
        if unsent and turn.status != "ok":
            self._session.dialogue.unsent_steering[self._place, self._arguments.text] = unsent
        return unsent
