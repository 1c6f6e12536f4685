"""Reads the notebook from Colab's page, as it is on no disk that the kernel has."""

import logging
import time
from collections.abc import Callable, Iterable
from typing import Any

from ... import _private
from ...journal.record import MARKER
from ...runtime.context import on_kernel_thread
from .saved import NotebookSnapshot, cells_from

_TIMEOUT, _TIMEOUT_WHILE_SILENT = 10, 1  # seconds; the page sends every output whole
log = logging.getLogger("squilla_nb")


class ColabNotebook:
    """`on_records` is given the records that the notebook's outputs hold, each time that it is read."""

    def __init__(self, on_records: Callable[[Iterable[Any]], object]) -> None:
        self._on_records = on_records
        self._latest: NotebookSnapshot | None = None
        self._is_silent = False

    def read(self) -> NotebookSnapshot | None:
        """Return the notebook as the page has it, or else as it last had it. None where this is not Colab."""
        if _private.in_colab() and on_kernel_thread():  # two threads would take each other's replies
            try:
                self._ask()
            except Exception as error:  # the request is private, and so are its errors
                log.debug("Colab's page did not give the notebook: %r", error)
        return self._latest

    def _ask(self) -> None:
        asked = time.time()
        notebook = _private.colab_notebook(_TIMEOUT_WHILE_SILENT if self._is_silent else _TIMEOUT)
        self._is_silent = notebook is None
        if notebook is None:
            return
        # A request names its cell by the id in the metadata, which need not be that of the format.
        cells = [cell | {"id": cell.get("metadata", {}).get("id") or cell.get("id")} for cell in notebook["cells"]]
        self._latest = NotebookSnapshot(cells_from(cells), asked, "file", None)
        about_outputs = (output.get("metadata") or {} for cell in cells for output in cell.get("outputs", ()))
        self._on_records([metadata[MARKER] for metadata in about_outputs if MARKER in metadata])
