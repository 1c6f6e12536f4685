"""Finds the folders of the project that a notebook belongs to."""

import os
from pathlib import Path

_ROOT_MARKS = (".git", ".hg", ".jj")


def up_to_the_root(folder: Path) -> list[Path]:
    """Return the folder and those above it, up to its repository's root. Outside a repository, only the folder."""
    folders = [folder, *folder.parents]
    for count, above in enumerate(folders, 1):
        if any(os.path.exists(above / mark) for mark in _ROOT_MARKS):
            return folders[:count]
    return [folder]
