"""Compares the dependencies that only older records have."""

import json
import os
from collections.abc import Callable, Iterator, Set
from pathlib import Path
from typing import Any

from ...features.secrets import looks_secret
from ...journal.dependencies import Dependency, Difference
from ...journal.record import CellMark, Record
from ..document.cells import Cell, Document
from ..effects.databases import handles_on
from ..effects.locations import named_files
from ..effects.namespace import KernelNamespace
from ..flow.facts import facts_of
from ..flow.syntax import statements
from ..values import kind_of, variables
from ..values.content import content_digest
from ..values.fingerprints import file_fingerprint

_BY_SIZE = " bytes"  # ends the fingerprint of a file of over 200 MB


def differences(
    record: Record, shell: Any, document: Document, mask: Callable[[str], str], excused: Set[str]
) -> Iterator[Difference]:
    """Yield, for formats 1 and 2, the variables that differ after the turn, and the output of the cell before it."""
    then = record.digests("old variable")
    now = {
        name: content_digest(value, mask)
        for name, value in variables(shell)
        if name in then and kind_of(value) != "module" and not looks_secret(name, value)
    }
    for name, content in then.items():
        if now.get(name, content) != content and name not in excused:
            yield Difference("old variable", name, f"the variable {name} has changed")
    for output in record.depends_on("old output"):
        mark = _mark_of(_same_cell(output, document))
        if mark and mark.output not in ("", output.digest):
            yield Difference("old output", "", "the output of the cell before has changed")


def _same_cell(then: Dependency, document: Document) -> Cell | None:
    same_code = (cell for cell in reversed(document.cells) if (mark := _mark_of(cell)) and mark.code == then.name)
    if found := document.get(then.place) or next(same_code, None):
        return found
    return None if then.place and document.has_ids else document.code_above


def _mark_of(cell: Cell | None) -> CellMark | None:
    return cell.run.mark if cell and cell.run else None


def changed_files(record: Record, shell: Any) -> Iterator[Difference]:
    """Yield, for format 3, the files that the code names and that differ. It knows each only by its last name."""
    if not (then := record.depends_on("named file")):
        return
    code = [statement for source in _code_of(record) for statement in statements(source)]
    paths = (path for path in facts_of(code, KernelNamespace(shell)).paths if path.use in ("names", "reads"))
    named = [(os.path.basename(path.text), key) for path in paths for key in named_files(path)]
    for file in then:
        keys = [key for name, key in named if name == file.name]
        if not keys or any(map(handles_on, keys)):
            continue
        sizes = {f"{os.path.getsize(key)}{_BY_SIZE}" for key in keys if os.path.isfile(key)}
        if file.digest.endswith(_BY_SIZE):
            is_same = any(size in file.digest for size in sizes)
        else:
            is_same = {file_fingerprint(Path(key)) for key in keys} >= set(file.digest.split())
        if not is_same:
            yield Difference("named file", file.name, f"the file {file.name} {'has changed' if sizes else 'is gone'}")


def _code_of(record: Record) -> Iterator[str]:
    """Yield the code that the record's calls ran, scratch work and cells included."""
    for call in record.every_call:
        arguments = json.loads(call.arguments)
        source = (
            arguments.get("code") if call.name == "run_python" else arguments.get("run") and arguments.get("source")
        )
        if isinstance(source, str) and call.started is not None:
            yield source
