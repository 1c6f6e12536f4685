"""Which files can be part of an effect, what they are called, and how a folder is compared before and after."""

import contextlib
import functools
import glob
import itertools
import os
import site
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from ...tools.files.workspace import shown
from ..flow.paths import PathUse

MOST_COMPARED = 5_000  # entries of the working folder, nearest its top first
MOST_NAMED = 10_000  # files under one folder or pattern that code names
IN_MEMORY = "memory:"  # starts the key of a database that has no file; its variable's name follows
_CACHES = {".cache", "Caches", "__pycache__", ".ipynb_checkpoints", ".squilla", ".ipython", ".matplotlib", ".numba"}
_NOT_COMPARED = {*_CACHES, "node_modules", "site-packages", "venv"}
_SIDE_FILES = ("-wal", "-shm", "-journal", ".wal", ".pyc")
_TEMPORARY = ("tmp", "ipykernel", "joblib", "matplotlib", "pymp-", "dask-", "pip-", "torch")  # how such names start
_SYSTEM = ("/usr/", "/etc/", "/lib/", "/System/", "/Library/")

Stamp = tuple[int, int, int]


def key_of(path: str | os.PathLike[str], *, follows_link: bool = True) -> str:
    """Return the one spelling by which we know a file."""
    path = os.path.abspath(os.path.expanduser(path))
    folder, name = os.path.split(path)
    return os.path.realpath(path) if follows_link else os.path.join(os.path.realpath(folder), name)


def name_of(key: str) -> str:
    """Return what a record and its reader call a file: its path from the working directory, if it lies there."""
    if key.startswith(IN_MEMORY):
        return key
    path, here = Path(key), Path(os.path.realpath(os.getcwd()))
    return shown(path.relative_to(here) if path.is_relative_to(here) else path)


def key_of_name(name: str) -> str:
    return name if name.startswith(IN_MEMORY) else key_of(name, follows_link=False)


def for_user(key_or_name: str) -> str:
    return name_of(key_of_name(key_or_name)).removeprefix(IN_MEMORY)


def is_users_file(key: str, *, is_read: bool = False) -> bool:
    """Whether a file can be part of an effect. Python's own files, caches and temporary files can't."""
    here = os.path.join(os.path.realpath(os.getcwd()), "")
    rest = key.removeprefix(here)
    if key.endswith(_SIDE_FILES) or not _CACHES.isdisjoint(rest.split(os.sep)):
        return False
    if any(key.startswith(folder) and not here.startswith(folder) for folder in _pythons_own()):
        return False
    if rest != key:
        return True
    temporary = os.path.join(os.path.realpath(tempfile.gettempdir()), "")
    first = key.removeprefix(temporary).partition(os.sep)[0]
    if key.startswith(temporary) and first.startswith(_TEMPORARY) and not here.startswith(temporary + first):
        return False
    return not (is_read and (key.startswith(_SYSTEM) or f"{os.sep}." in key))  # libraries read their settings there


@functools.cache
def _pythons_own() -> tuple[str, ...]:
    folders = {sys.prefix, sys.base_prefix, site.getusersitepackages(), "/proc", "/sys", "/dev"} - {"/usr", "/"}
    folders |= {os.path.dirname(os.__file__), *site.getsitepackages()}
    folders |= {os.environ[name] for name in ("XDG_CACHE_HOME", "MPLCONFIGDIR", "HF_HOME") if os.environ.get(name)}
    return tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)


def named_files(path: PathUse) -> list[str]:
    """Return the keys of the files that a use of a path covers. Deleting a folder covers all in it."""
    follows_link = path.use != "deletes"
    with contextlib.suppress(OSError, ValueError):
        text = os.path.expanduser(path.text)
        found = itertools.islice(glob.iglob(text), MOST_NAMED + 1) if path.is_pattern else [text]
        files = (file for item in found for file in (files_under(item) if path.use == "deletes" else [item]))
        keys = (key_of(file, follows_link=follows_link) for file in itertools.islice(files, MOST_NAMED + 1))
        return [
            key for key in keys if not os.path.isdir(key) and is_users_file(key, is_read=path.use in ("names", "reads"))
        ]
    return []


def files_under(path: str) -> Iterator[str]:
    """Yield a file, or all the files in a folder. No link is followed."""
    if not os.path.isdir(path) or os.path.islink(path):
        yield path
        return
    for folder, folders, names in os.walk(path):
        yield from (os.path.join(folder, name) for name in names)
        yield from filter(os.path.islink, (os.path.join(folder, name) for name in folders))


def stamp_of(key: str) -> Stamp | None:
    try:
        status = os.lstat(key)
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns, status.st_ino


class FolderListing:
    """The stamps of the working folder's files, as far as the limit reaches. Hidden folders are left out."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.stamps: dict[str, Stamp] = {}
        self._whole: set[str] = set()  # the folders of which every entry was seen
        self._met: set[str] = set()
        room, pending = MOST_COMPARED, deque([root])
        while pending and room > 0:
            room -= self._read(pending.popleft(), pending, room)

    def _read(self, folder: str, pending: deque[str], room: int) -> int:
        count = 0
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for count, entry in enumerate(itertools.islice(entries, room), 1):  # noqa: B007
                if entry.is_dir(follow_symlinks=False):
                    self._met.add(entry.path)
                    pending += [] if entry.name.startswith(".") or entry.name in _NOT_COMPARED else [entry.path]
                elif not entry.name.endswith(".ipynb") and (stamp := stamp_of(entry.path)):  # Jupyter saves them
                    self.stamps[entry.path] = stamp
            self._whole |= {folder} if count < room else set()
        return count

    def _surely_lacked(self, key: str) -> bool:
        folder = os.path.dirname(key)
        if folder in self._whole:
            return True
        return folder != self.root and folder not in self._met and self._surely_lacked(folder)

    def changes(self) -> dict[str, Stamp | None]:
        """Return the old stamp of each file that is now different, gone or new. A new one has None."""
        now = FolderListing(self.root).stamps
        changed: dict[str, Stamp | None] = {
            key: stamp for key, stamp in self.stamps.items() if (now.get(key) or stamp_of(key)) != stamp
        }
        changed |= {key: None for key in now.keys() - self.stamps.keys() if self._surely_lacked(key)}
        return {key: stamp for key, stamp in changed.items() if is_users_file(key)}
