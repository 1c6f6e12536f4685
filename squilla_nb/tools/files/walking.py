"""Walks a tree of files for a search, and notes what it leaves out."""

import collections
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from ... import _system
from .guarded import holds_keys, is_ours
from .workspace import Workspace

# These hold none of the user's own files, so they are left out without a word.
_BOOKKEEPING = {".git", ".hg", ".svn", ".ipynb_checkpoints", ".squilla", "__pycache__"}
_BOOKKEEPING |= {".mypy_cache", ".pytest_cache", ".ruff_cache"}
_PACKAGES = {"node_modules", "site-packages", ".venv", ".tox", ".nox"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_HOW = "To search it, give it as path."


class Walk:
    """The entries below a folder, in order. Linked folders come last, and each is entered once.

    `is_wanted` says whether the search takes an entry, and `may_hold` whether it could take one below a folder.
    """

    def __init__(
        self, workspace: Workspace, base: Path, is_wanted: Callable[[Path], bool], may_hold: Callable[[Path], bool]
    ) -> None:
        self._workspace = workspace
        self._base = base
        self._is_wanted = is_wanted
        self._may_hold = may_hold
        self._links: collections.deque[Path] = collections.deque()
        self._root = workspace.root
        self._ours = workspace.own_folders
        self._is_base_ours = is_ours(base, self._ours)  # then the user has approved this search
        self.skipped: list[str] = []  # a sentence for each
        self.is_in_a_link = False  # the latest entry lies in a linked folder

    def __iter__(self) -> Iterator[Path]:
        yield from self._below(self._base)
        self.is_in_a_link = True
        entered: set[Path] = set()
        while self._links:
            link = self._links.popleft()
            target = _real(link)
            if _real(link.parent).is_relative_to(target):
                if not target.is_relative_to(self._base):
                    self._skip(link, f"is a link to a folder above it. {_HOW}")
            elif target in entered:
                self._skip(link, "is a second link to a folder that was searched.")
            else:
                entered.add(target)
                yield from self._below(link)

    def _below(self, top: Path) -> Iterator[Path]:
        for folder, folders, files in os.walk(top, onerror=self._note_unreadable):
            here = Path(folder)
            real_here = _real(here)
            kept = {name for name in folders if self._admits_folder(here / name, real_here / name)}
            wanted = [name for name in files if self._is_wanted(here / name)]
            listed = [name for name in wanted if self._admits(here / name, real_here / name)]
            listed += [name for name in kept if self._is_wanted(here / name)]
            yield from (here / name for name in sorted(listed))
            below = [here / name for name in sorted(kept) if self._may_hold(here / name)]
            self._links += filter(_system.is_link, below)
            folders[:] = [path.name for path in below if not _system.is_link(path)]

    def _admits_folder(self, path: Path, place: Path) -> bool:
        if path.name in _BOOKKEEPING or not (self._may_hold(path) or self._is_wanted(path)):
            return False
        if not self._admits(path, place):
            return False
        if path.name in _PACKAGES or any(os.path.exists(path / mark) for mark in _ENVIRONMENT_MARKS):
            self._skip(path, f"holds installed packages. {_HOW}")
            return False
        return True

    def _admits(self, path: Path, place: Path) -> bool:
        """Whether an entry may be read unasked. `place` is its name in its folder's real path."""
        real = _real(path) if _system.is_link(path) else place
        if holds_keys(place) or holds_keys(real):
            reason = "may hold keys. To read it, name it, and the user is asked."
        elif is_ours(real, self._ours) and not self._is_base_ours:
            reason = "is squilla's own."
        elif real != place and not (real.is_relative_to(self._base) or real.is_relative_to(self._root)):
            reason = "is a link that leads outside. To search it, give it as path, and the user is asked."
        elif real != place and not os.path.exists(real):
            reason = "is a broken link."
        else:
            return True
        self._skip(path, reason)
        return False

    def _note_unreadable(self, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            self._skip(Path(error.filename), f"can't be read ({error.strerror}).")

    def _skip(self, path: Path, reason: str) -> None:
        self.skipped.append(f"{self._workspace.name(path)} {reason}")


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
