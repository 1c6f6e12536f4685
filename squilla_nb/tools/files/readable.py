"""Lists what may be read unasked in a folder, for a system that can grant a path but can't take one away."""

import contextlib
import os
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from .guarded import holds_keys, is_ours, own_folders


@dataclass(frozen=True)
class Reach:
    """How far a search goes."""

    folders: int
    entries: int
    single_files: int  # that are granted one by one, because something beside or below them is guarded


QUICK = Reach(folders=3_000, entries=300_000, single_files=1_000)
THOROUGH = Reach(folders=100_000, entries=2_000_000, single_files=2_000_000)


@dataclass
class Grants:
    paths: list[str] = field(default_factory=list)  # files, and folders that hold nothing guarded
    is_complete: bool = True


@dataclass(frozen=True)
class _Listing:
    """What one folder holds that is not guarded. Links are left out, since each counts as its target does."""

    stamp: object
    files: Collection[str] = ()
    folders: Sequence[str] = ()
    is_clean: bool = False


class ReadableFiles:
    """Remembers each folder's listing, so that a later search reads only those that have changed."""

    def __init__(self) -> None:
        self._listings: dict[str, _Listing] = {}

    def under(self, root: str, reach: Reach, skipped: Collection[str] = ()) -> Grants:
        """Return the paths that cover all in a real folder but its guarded files. `skipped` are granted elsewhere."""
        ours, grants = own_folders(), Grants()
        if holds_keys(PurePath(root, "_")) or is_ours(PurePath(root), ours):
            return grants
        found = self._search(root, reach, {*skipped, *map(str, ours)})
        whole: set[str] = set()
        for folder, listing in reversed(found.items()):
            if listing and listing.is_clean and whole.issuperset(listing.folders):
                whole.add(folder)
        room = reach.single_files
        for folder, listing in found.items():
            if folder in whole:
                grants.paths += [] if folder != root and os.path.dirname(folder) in whole else [folder]
            elif listing is None or len(listing.files) > room:
                grants.is_complete = False
            else:
                grants.paths += (os.path.join(folder, name) for name in listing.files)
                room -= len(listing.files)
        return grants

    def _search(self, root: str, reach: Reach, skipped: Collection[str]) -> dict[str, _Listing | None]:
        """Return the folders, nearest the top first. One that is out of reach has no listing."""
        found: dict[str, _Listing | None] = {}
        pending, entries = [root], 0
        for folder in pending:  # it grows as we go
            found[folder] = None
            if len(found) <= reach.folders and entries < reach.entries:
                found[folder] = listing = self._listing_of(folder)
                entries += len(listing.files)
                pending += (inner for inner in listing.folders if inner not in skipped)
        return found

    def _listing_of(self, folder: str) -> _Listing:
        known = self._listings.get(folder, _Listing(None))
        with contextlib.suppress(OSError):
            status = os.lstat(folder)
            stamp = status.st_ino, status.st_ctime_ns
            if stamp != known.stamp:
                known = self._listings[folder] = _read(folder, stamp if _is_settled(stamp[1]) else None, known.files)
            return known
        return _Listing(None)


def _is_settled(changed_ns: int) -> bool:
    """Whether a further change would get another time. Some file systems count only in seconds."""
    step = 0.02 if changed_ns % 10**9 else 2
    return time.time() - changed_ns / 10**9 > step


def _read(folder: str, stamp: object, judged: Collection[str]) -> _Listing:
    files: set[str] = set()
    folders: list[str] = []
    is_clean = True
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name
            if entry.is_file(follow_symlinks=False) and (name in judged or not holds_keys(PurePath(name))):
                files.add(name)
            elif entry.is_dir(follow_symlinks=False) and not _is_guarded_folder(name):
                folders.append(entry.path)
            elif not entry.is_symlink():  # reading a pipe or a device would change it
                is_clean = False
    return _Listing(stamp, files, folders, is_clean)


def _is_guarded_folder(name: str) -> bool:
    return holds_keys(PurePath(name, "_")) or is_ours(PurePath(name), ())
