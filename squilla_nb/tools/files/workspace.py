"""The folder that the tools work in: what a path means, which paths need approval, and what the model has seen."""

import contextlib
import hashlib
import os
import stat
import weakref
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from ... import _system
from ...engine.interfaces import active_call
from ...text import one_line
from ...types.errors import ToolError, UsageError, suggest
from .guarded import holds_keys, is_ours, own_folders

_HASHED_UP_TO = 20_000_000  # bytes; a larger file is known by its size and time


def os_name(text: str) -> str:
    """Return a file name as the operating system wants it. If the locale can't encode it, UTF-8 is assumed."""
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        return os.fsdecode(text.encode("utf-8", "replace"))
    return text


def shown(name: str | Path) -> str:
    """Return a file name as readable text: the reverse of os_name(). A path has forward slashes on any system."""
    text = name if isinstance(name, str) else name.as_posix()
    try:
        return os.fsencode(text).decode("utf-8")
    except UnicodeError:
        return text


class Workspace:
    def __init__(self, root: str | os.PathLike[str]) -> None:
        self._root = None if Path(root) == Path() else Path(root).expanduser().resolve()
        if self._root and not self._root.is_dir():
            raise UsageError(f"The tools' root, {root}, is not a folder. Create it first.")
        self._seen: dict[Path, dict[object, object]] = {}  # each reader's fingerprint; None has the latest
        self._own_folders: list[Path] = []  # set in another process, which is then spared their imports

    def __reduce__(self) -> tuple[type, tuple[Path], dict[str, object]]:
        return Workspace, (self.root,), {"_own_folders": self.own_folders}  # a search there needs no more

    @property
    def own_folders(self) -> list[Path]:
        return self._own_folders or own_folders()

    @property
    def root(self) -> Path:
        return self._root or Path.cwd().resolve()  # Windows keeps it as it was spelt

    def resolve(self, path: str) -> Path:
        """The real path, with links followed."""
        try:
            _system.check_path(path)
        except OSError as error:
            raise ToolError(f"{error.strerror}: {one_line(path, 200)}") from None
        return _system.real_path(os.path.expanduser(os_name(path)), self.root)

    def name(self, path: Path) -> str:
        return shown(path.relative_to(self.root) if path.is_relative_to(self.root) else path)

    def is_guarded(self, path: str) -> bool:
        """Whether even reading here needs approval."""
        real = self.resolve(path)
        if not real.is_relative_to(self.root):
            return True
        ours = self.own_folders
        return any(holds_keys(spelling) or is_ours(spelling, ours) for spelling in (real, PureWindowsPath(path)))

    def leads_outside(self, path: str) -> bool:
        """Whether a path seems to lie in the root, while a link takes it elsewhere."""
        spelt = Path(os.path.normpath(self.root / os.path.expanduser(os_name(path)).replace("\\", "/")))
        return spelt.is_relative_to(self.root) and not self.resolve(path).is_relative_to(self.root)

    @contextlib.contextmanager
    def plain_errors(self, path: Path) -> Iterator[None]:
        """Report the operating system's errors in a line that says what to do."""
        try:
            yield
        except FileNotFoundError:
            siblings: list[str] = []
            with contextlib.suppress(OSError):
                siblings = [shown(name) for name in os.listdir(path.parent)[:2_000]]
            hint = suggest(shown(path.name), siblings) or " Find it with list_dir or glob_search."
            raise ToolError(f"No such file: {self.name(path)}.{hint}") from None
        except OSError as error:
            raise ToolError(f"{error.strerror or error}: {self.name(path)}.") from None

    def require_file(self, path: Path) -> int:
        """Return a regular file's size, or raise ToolError. Opening a pipe or a device could block for ever."""
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise ToolError(f"{self.name(path)} is a folder. Use list_dir.")
        if not stat.S_ISREG(status.st_mode):
            raise ToolError(f"{self.name(path)} is a device, pipe or socket, not a file.")
        return status.st_size

    def note_seen(self, path: Path, *, if_unseen: bool = False) -> None:
        """Remember the file's state as this agent saw it. Each agent and sub-agent is tracked separately."""
        if if_unseen and path in self._seen:
            return
        state, reader = fingerprint(path), _reader()
        self._seen[path] = (self._seen.get(path, {}) if reader else {}) | {None: state, reader: state}

    def changed_since_seen(self, path: Path) -> bool:
        now, seen = fingerprint(path), self._seen.get(path, {})
        return now is not None and seen.get(_reader(), seen.get(None, now)) != now


def _reader() -> object:
    """The conversation whose call this is, or None."""
    call = active_call()
    return call and weakref.ref(call.turn.history)


def fingerprint(path: Path) -> object:
    """A value that differs when the file's content does. None when there is no file."""
    try:
        status = path.stat()
        if status.st_size > _HASHED_UP_TO or not stat.S_ISREG(status.st_mode):
            return status.st_size, status.st_mtime_ns
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None
