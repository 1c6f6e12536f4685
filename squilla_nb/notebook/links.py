"""Keeps the links in a cloned folder from leading our own reads and writes elsewhere."""

import os
from pathlib import Path

from .. import _system
from ..types.errors import UsageError


def leads_out_of(folder: Path, path: Path) -> bool:
    """Whether a path that is spelt as if inside the folder really lies outside it."""
    looks_inside = Path(os.path.abspath(path)).is_relative_to(folder)
    return looks_inside and not _real(path).is_relative_to(_real(folder))


def refuse_link(path: Path) -> None:
    """Raise UsageError if writing to this path would write somewhere else."""
    if _system.is_link(path) or leads_out_of(Path.cwd(), path):
        raise UsageError(f"{path} leads through a link to {_real(path)}. If you mean that file, give that path.")


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
