"""What must begin at %load_ext: the settings, and the noting of cells, secrets and records that may soon be gone."""

import contextlib
import copy
import functools
import os
import re
from pathlib import Path
from typing import Any

from ... import _private
from ...features.masking import Masker, Suspect
from ...features.secrets import is_secret, looks_secret
from ...journal.matching import RecordStore
from ...journal.store import Journal
from ...types.errors import UsageError
from ..context.secrets import literal_secrets, secrets_in
from ..document.cells import Document
from ..document.colab import ColabNotebook
from ..document.log import CellLog
from ..document.saved import named_path
from ..document.vscode import Windows
from ..values.code_log import CodeLog
from .origins import Origins
from .project_limits import limits_for
from .settings import Squilla


class KernelState:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.settings = Squilla(parent=shell)
        self.origins = Origins(self.settings)
        self.model_at_load = self.settings.model
        self.approve_at_load: object = None  # by their environment or profile, and not by a cell
        with contextlib.suppress(UsageError):  # the first turn reports a bad value
            self.approve_at_load = self.settings.approve
        self._at_load = {name: copy.deepcopy(getattr(self.settings, name)) for name in ("effort", "extra_body")}
        self.masker = Masker(functools.partial(secrets_in, shell))
        self.code_log = CodeLog()
        self.windows = Windows(shell, functools.partial(self.masker.add, "key"))
        self.cell_log = CellLog(shell, self._learn_from, self.digest_mask, self.windows)
        self._first_folder = Path.cwd()
        self.default_journal = Journal(self.folder / ".squilla" / "journal.jsonl", own_folder=True)
        self.store = RecordStore([self.default_journal], self.notebook_folders)
        self.store.notebooks.read(self.notebook_folders())  # before Run All's empty outputs are autosaved
        self.colab = ColabNotebook(self.store.notebooks.take_in)
        self.colab.read()  # before Run All clears them
        if (
            (path := named_path(shell))
            and _private.someone_can_type()
            and os.environ.get("SQUILLA_REPLAY", "auto") in ("auto", "refresh")
        ):
            self.store.rescue(path)

    def notebook_folders(self) -> list[Path]:
        return list(dict.fromkeys([self.folder, Path.cwd()])) if getattr(self.shell, "kernel", None) else []

    def read_project(self) -> None:
        """Apply the project's [tool.squilla] as it now stands. Raises UsageError if that can't be understood."""
        self.settings.limits = limits_for(self.folder)

    def set_here(self, name: str, document: Document) -> Any:
        """Return a setting if this notebook sets it, and None if it only comes from the user's own configuration."""
        value = getattr(self.settings, name)
        is_set = value != self._at_load[name] or any(f"Squilla.{name}" in cell.source for cell in document.cells)
        return value if is_set else None

    @property
    def folder(self) -> Path:
        """The notebook's folder, as far as we can know it."""
        path = named_path(self.shell)
        return path.parent if path and path.parent.is_dir() else self._first_folder

    def _learn_from(self, code: str) -> None:
        """Note a cell's code, and the secrets in it and in the variables that it names, as they may soon be gone."""
        self.code_log.note(code)
        namespace = self.shell.user_ns
        for name in namespace.keys() & set(re.findall(r"\w+", code)):
            if type(value := namespace.get(name)) is str and looks_secret(name, value):
                self.masker.consider(Suspect(name, value, is_secret(name, value)))
        self.learn_literal_secrets(code)

    def learn_from_document(self, document: Document) -> None:
        """Note the running cell's code, and the secrets in the cells that have not run as they stand."""
        self.code_log.note(document.running.source)
        for cell in document.cells:
            if cell.run is None or cell.is_edited or cell is document.running:  # the others were searched when they ran
                self.learn_literal_secrets(cell.source)

    def learn_literal_secrets(self, code: str) -> None:
        for suspect in literal_secrets(code):
            self.masker.consider(suspect)

    def mask(self, text: str) -> str:
        return self.masker(text) if self.settings.mask_secrets else text

    def mask_models_words(self, text: str) -> str:
        """Mask what the model wrote. It never saw a secret, so the passwords in its code are examples."""
        return self.masker.in_view(text) if self.settings.mask_secrets else text

    def digest_mask(self, text: str) -> str:
        """Mask all that may be a secret. This is for digests, with which earlier records must agree."""
        return self.masker.for_digest(text) if self.settings.mask_secrets else text
