"""Wires together what one kernel's magics share."""

import functools
from collections.abc import Callable, Iterable, Mapping, Set
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import _private
from ..engine.interfaces import active_call
from ..types.tool import Tool
from .context.briefing import Briefer
from .context.dialogue import Dialogue
from .context.privacy import level_in
from .context.prompt import FilledPrompt, filled_in
from .context.skill_files import FoundSkills, find_skills
from .context.skills import TurnSkills
from .context.summary_book import SummaryBook
from .document.cells import CellRun, Document
from .document.link import CHANGE_TIMEOUT, READ_TIMEOUT
from .document.reader import DocumentReader
from .history.entries import StoredRecords, TurnBook
from .history.marks import Marks
from .history.state import NotebookState
from .setup.kernel_state import KernelState
from .setup.models import ModelChoice
from .setup.toolbox import Toolbox
from .values import variables
from .values.labels import Labels
from .values.summaries import Summariser

if TYPE_CHECKING:
    from .effects.changes import TurnChanges
    from .effects.write_log import Author, WriteLog
    from .history.kernel_flow import KernelFlow
    from .history.runs import PastRuns
    from .setup.approval_prompts import ApprovalPrompter
    from .tools.forecast import Forecaster
    from .tools.scratch.foresight import Deadlocks
    from .view.background import BackgroundTurns
    from .view.screens import Screens


class Session:
    """Made by the first magic that runs, on top of what has been noted since the extension was loaded."""

    def __init__(self, kernel: KernelState) -> None:
        self.kernel = kernel
        self.shell = kernel.shell
        self.settings = kernel.settings
        self.masker = kernel.masker
        self.mask = kernel.mask
        self.digest_mask = kernel.digest_mask
        self.cell_log = kernel.cell_log
        self.store = kernel.store
        self.documents = DocumentReader(
            self.shell, self.cell_log, kernel.notebook_folders, kernel.colab, kernel.windows
        )
        self.book = TurnBook(self.mask, self.digest_mask)
        summaries = SummaryBook(self.store, self.mask, lambda: self.settings.keeps_records)
        self.dialogue = Dialogue(self.book, summaries, self.mask)
        self.models = ModelChoice(self.settings, lambda: self.folder)
        self.toolbox = Toolbox(self._kernel_tools)
        self.exported: dict[Path, object] = {}  # the fingerprints of the files that "export" has written
        self._said: set[str] = set()

    def unsaid(self, notes: Iterable[str]) -> list[str]:
        """Return those of the notes that this kernel has not shown yet. The caller must show them."""
        new = [note for note in dict.fromkeys(notes) if note not in self._said]
        self._said.update(new)
        return new

    @functools.cached_property
    def runs(self) -> "PastRuns":
        from .history.runs import PastRuns

        return PastRuns()

    @functools.cached_property
    def flow(self) -> "KernelFlow":
        from .history.kernel_flow import KernelFlow

        return KernelFlow(self.shell, self.cell_log)

    @functools.cached_property
    def write_log(self) -> "WriteLog":
        from .effects.write_log import WriteLog

        return WriteLog(self.folder)

    def new_changes(self, author: "Author", on_change: Callable[[], object]) -> "TurnChanges":
        from .effects.changes import TurnChanges
        from .effects.copies import Copies
        from .effects.files import TurnFiles
        from .effects.variables import VariableChanges

        files = TurnFiles(author, self.write_log, Copies(self.settings.undo_disk_mb), self.shell)
        return TurnChanges(VariableChanges(self.shell, self.settings.undo_limit_mb), files, on_change)

    @functools.cached_property
    def prompter(self) -> "ApprovalPrompter":
        from .setup.approval_prompts import ApprovalPrompter

        return ApprovalPrompter(self.forecaster)

    @functools.cached_property
    def forecaster(self) -> "Forecaster":
        from .tools.forecast import Forecaster

        return Forecaster(self.shell, self.masker, lambda: self.settings.undo_limit_mb)

    @functools.cached_property
    def deadlocks(self) -> "Deadlocks":
        from .tools.scratch.foresight import Deadlocks

        return Deadlocks()

    @functools.cached_property
    def screens(self) -> "Screens":
        from .view.screens import Screens

        return Screens(self.shell, self.kernel.windows)

    @functools.cached_property
    def background_turns(self) -> "BackgroundTurns":
        from .view.background import BackgroundTurns

        return BackgroundTurns(self.shell)

    @property
    def folder(self) -> Path:
        return self.kernel.folder

    def find_skills(self) -> FoundSkills:
        return find_skills(self.folder, with_users=self.settings.skills == "all")

    def skills_for(self, prompt: str, state: NotebookState, *, lists_them: bool = True) -> TurnSkills:
        return TurnSkills(self.find_skills(), prompt, lists_them=lists_them and state.privacy != "none")

    def read_notebook(self, run: CellRun | None = None, timeout: float = READ_TIMEOUT) -> NotebookState:
        """Return the notebook as this run of a cell finds it, by default the running one."""
        self.kernel.read_project()
        run = run or self.cell_log.running()
        document = self.documents.read(run, timeout)
        records = StoredRecords(self.store, document.path)
        self.kernel.learn_from_document(document)
        self.flow.follow(document)
        level, note = level_in(document, records, self.settings.privacy, is_set=self.settings.privacy_is_set)
        return NotebookState(
            run, document, self.book.placed(document, records, private=level != "samples"), level, note
        )

    def catch_up_for_page(self) -> NotebookState:
        """Catch up for a button, which stands for no cell and can wait longer for a slow page."""
        state = self.catch_up(CHANGE_TIMEOUT)
        self.cell_log.forget(state.run)
        return state

    def catch_up(self, timeout: float = READ_TIMEOUT) -> NotebookState:
        """Read the notebook, and make the conversation the turns above the running cell."""
        state = self.read_notebook(timeout=timeout)
        self.dialogue.follow(state, lambda: self.marks(state.document))
        return state

    def marks(self, document: Document, *, saves: bool | None = None) -> Marks:
        """Return the notebook's marks. By default, new ones are saved only if someone is there to have meant them."""
        saves = (_private.someone_is_there() if saves is None else saves) and self.settings.keeps_records
        return Marks(self.store, self.documents, document, saves=saves)

    def _kernel_tools(self) -> list[Tool]:
        from .tools.cell_tools import cell_tools
        from .tools.inspect_variable import inspect_tool
        from .tools.run_python import python_tool

        return [
            python_tool(self.shell, lambda: self.settings.undo_limit_mb, self.kernel.code_log.note),
            inspect_tool(self.shell, self._summariser, self.digest_mask),
            *cell_tools(self.documents, self.mask),
        ]

    def _summariser(self) -> Summariser:
        """Return the summariser for the running call. A replay sets the level that its record was made under."""
        call = active_call()
        level = call.turn.root.attached.get(Summariser) if call else None
        return self.summariser_at(level or self.settings.privacy)

    def summariser_at(self, level: str) -> Summariser:
        return Summariser(self.mask, level == "samples", Labels(dict(variables(self.shell)), self.kernel.code_log))

    def filled_in(self, text: str, namespace: Mapping[str, Any]) -> FilledPrompt:
        self.masker.refresh()
        return filled_in(text, namespace, self.mask, self.digest_mask)

    def briefer(self, state: NotebookState, prompt: FilledPrompt, unlisted: Set[str] = frozenset()) -> Briefer:
        whole = functools.partial(self.documents.whole, state.document)
        summariser = self.summariser_at(state.privacy)
        earlier = self.dialogue.conversation.sent()
        return Briefer(self.shell, state, self.dialogue.notes, summariser, prompt.message, earlier, whole, unlisted)
