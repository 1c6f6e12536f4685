"""Finds the files in a project that an outside agent obeys as it starts, such as its plug-ins and MCP servers."""

import hashlib
import itertools
from pathlib import Path

from ...text import plural, visible
from ...types.errors import ModelError
from ..trust import FolderSettings, project_folders
from .command import AgentCommand
from .presets import PRESETS

MAX_FILES = 500
MAX_FILE = 10_000_000  # bytes


def settings_for(command: AgentCommand, folder: Path) -> FolderSettings | None:
    """Return the project's settings for this agent, or None. An agent that we don't know may read any agent's."""
    presets = [command.preset] if command.preset else PRESETS.values()
    patterns = {pattern for preset in presets for pattern in preset.project_files}
    matches = (path for place in project_folders(folder) for pattern in patterns for path in place.glob(pattern))
    paths = sorted(itertools.islice(filter(Path.is_file, matches), MAX_FILES + 1))
    if not paths:
        return None
    if len(paths) > MAX_FILES:
        raise ModelError(f"{folder} has over {MAX_FILES} files of settings for {command.title}. Remove some.")
    heading = (
        f"{command.title} obeys {plural(len(paths), 'file')} of this project, "
        "which can run programs and send your data elsewhere. Read before you agree:"
    )
    description = "\n".join([heading, *(f"  {path}" for path in paths)])
    return FolderSettings(paths, " ".join(map(_digest, paths)), visible(description))


def _digest(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE:
            raise ModelError(f"{path} is over {MAX_FILE // 10**6} MB, too large for a file of settings. Remove it.")
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError as error:
        raise ModelError(f"{path} can't be read ({error.strerror}). Remove it, or make it readable.") from None
