"""Offers new cells to a front end that has no link."""

from collections.abc import Sequence
from typing import Any

from .request import ExecuteRequest


def offer_cells(shell: Any, sources: Sequence[str]) -> list[str]:
    """Ask the front end to insert these cells below the running one. Return any note for the user."""
    if not sources:
        return []
    is_vscode = ExecuteRequest.running_in(shell).is_from_vscode
    if is_vscode:  # it inserts them all, each just below the running cell
        sources = sources[::-1]
    shell.set_next_input(sources[0])
    for source in sources[1:] if hasattr(shell, "kernel") else ():
        shell.payload_manager.write_payload(
            {"source": "set_next_input", "text": source, "replace": False}, single=False
        )
    note = "Your front end may insert only the first of these cells; copy the others from here."
    return [note] if len(sources) > 1 and not is_vscode else []
