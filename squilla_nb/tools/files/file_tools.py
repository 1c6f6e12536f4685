"""The tools that read and write one file or folder."""

import dataclasses
import os
from collections.abc import Callable

from ...text import plural
from ...types.errors import ToolError
from ...types.messages import FileWrite, Result
from ...types.tool import Arguments, Policy, Preview, Tool, always
from . import reading, writing
from .excerpts import Range
from .workspace import Workspace, fingerprint, shown

TIMEOUT = 120  # seconds
MAX_LISTED = 500
_BOOKKEEPING = (".squilla", ".ipynb_checkpoints")


def reading_policy(workspace: Workspace, path_of: Callable[[Arguments], str]) -> Policy:
    return Policy(
        "safe",
        timeout=TIMEOUT,
        run_in="thread",
        only_reads=True,
        replay="run",
        lists_files=True,
        needs_approval=lambda arguments: workspace.is_guarded(path_of(arguments)),
        preview=lambda arguments: Preview(
            "\n".join(
                [f"Read {shown(workspace.resolve(path_of(arguments)))}"]
                + [f"{name}: {value}" for name, value in arguments.items() if name != "path"]
            )
        ),
    )


def file_tools(workspace: Workspace) -> list[Tool]:
    def read_file(
        path: str, start: int = 1, lines: int = 2000, column: int = 1, encoding: str = "", part: str = ""
    ) -> Result:
        """Read text, a notebook, image, PDF, Excel, Word or Parquet file.

        Args:
            part: Pages (3-5), a sheet, or a file in a ZIP.
        """
        real = workspace.resolve(path)
        with workspace.plain_errors(real):
            return reading.read(workspace, real, Range(start, lines, column), encoding, part)

    def list_dir(path: str = ".") -> str:
        """List a folder, with sizes."""
        real = workspace.resolve(path)
        with workspace.plain_errors(real), os.scandir(real) as found:
            entries = sorted((entry for entry in found if entry.name not in _BOOKKEEPING), key=lambda entry: entry.name)
        rows = [_row(entry, workspace) for entry in entries[:MAX_LISTED]]
        if len(entries) > MAX_LISTED:
            rows.append(f"[and {len(entries) - MAX_LISTED:,} more; narrow it with glob_search]")
        return "\n".join(rows) or "(empty folder)"

    def refuse_a_link_to_outside(path: str) -> None:
        """Someone who allows all writes has not seen where a cloned folder's links lead."""
        if workspace.leads_outside(path):
            raise ToolError(
                f"Not written: a link takes {path} outside the working folder, to {shown(workspace.resolve(path))}. "
                "Ask the user. If they mean that file, give its real path."
            )

    def plan(arguments: Arguments) -> writing.Change:
        real = workspace.resolve(arguments["path"])
        refuse_a_link_to_outside(arguments["path"])
        with workspace.plain_errors(real):
            if "content" in arguments:
                return writing.plan_write(workspace, real, arguments["content"])
            everywhere = arguments.get("everywhere", False)
            return writing.plan_edit(workspace, real, arguments["old"], arguments["new"], everywhere)

    def preview(arguments: Arguments) -> Preview:
        real = workspace.resolve(arguments["path"])
        refuse_a_link_to_outside(arguments["path"])
        if "content" in arguments:
            workspace.note_seen(real, if_unseen=True)  # a change while the user decides must not be overwritten
        try:
            return Preview(plan(arguments).diff(), "diff")
        except ToolError as error:
            if workspace.is_guarded(arguments["path"]):  # still ask, as even a failure reveals content
                return Preview(f"Try a change to {shown(real)}, which will fail: {error}")
            raise

    def apply(change: writing.Change, done: str, *, model_knows_it: bool) -> Result:
        path = change.path
        with workspace.plain_errors(path):
            writing.write_atomically(path, change.data)
        if model_knows_it:
            workspace.note_seen(path)
        said = f"{done} {workspace.name(path)} ({plural(len(change.data), 'byte')}).{change.note}"
        return Result(said, writes=(FileWrite(path, fingerprint(path)),))

    def write_file(path: str, content: str) -> Result:
        """Create or replace a text file."""
        return apply(plan({"path": path, "content": content}), "Wrote", model_knows_it=True)

    def edit_file(path: str, old: str, new: str, everywhere: bool = False) -> Result:
        """Replace exact text, which must occur once unless everywhere."""
        change = plan({"path": path, "old": old, "new": new, "everywhere": everywhere})
        return apply(change, "Edited", model_knows_it=not workspace.changed_since_seen(change.path))

    reads = reading_policy(workspace, lambda arguments: arguments.get("path", "."))
    writes = Policy(
        needs_approval=always,
        preview=preview,
        finishes_anyway=True,
        reveals_data=False,
        replay="run",
        workspace=workspace,
    )
    return [
        Tool(read_file, "read_file", dataclasses.replace(reads, lists_files=False, workspace=workspace)),
        Tool(list_dir, "list_dir", reads),
        Tool(write_file, "write_file", writes),
        Tool(edit_file, "edit_file", writes),
    ]


def _row(entry: os.DirEntry[str], workspace: Workspace) -> str:
    try:
        if entry.is_symlink() and not entry.is_dir() and workspace.leads_outside(entry.path):
            return f"{shown(entry.name)} (a link that leads outside)"
        return (
            f"{shown(entry.name)}/"
            if entry.is_dir()
            else f"{shown(entry.name)} ({plural(entry.stat().st_size, 'byte')})"
        )
    except OSError:
        return f"{shown(entry.name)} (can't be read)"
