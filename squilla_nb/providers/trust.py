"""Decides whether settings that were found in a folder may be used. The user's answers are kept outside it."""

import hashlib
import json
import logging
import os
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..features.masking import Masker
from ..features.secrets import looks_secret
from ..runtime.executors.thread import off_loop
from ..runtime.scopes import Scope
from ..text import visible
from ..types.errors import ModelError
from ..types.model import Notifier
from . import keys

TRUSTED_FOLDER = "SQUILLA_TRUSTED_FOLDER"
_GIT_TIMEOUT = 10  # seconds
log = logging.getLogger("squilla_nb")


@dataclass(frozen=True)
class FolderSettings:
    """Settings from files that somebody else may have written. Any change of `content` makes a new question."""

    paths: Sequence[Path]
    content: str = field(repr=False)
    description: str  # what the user must see before they decide

    @property
    def answer(self) -> bool | None:
        """What the user said of these very settings, or None if they were never asked."""
        trusted = os.environ.get(TRUSTED_FOLDER)
        if trusted and all(_is_vouched_for(path, trusted) for path in self.paths):
            return True
        try:
            return self._answer_file.read_bytes().startswith(b"yes")
        except OSError:
            return None

    def remember(self, is_trusted: bool) -> None:
        lines = ["yes" if is_trusted else "no", *map(str, self.paths)]
        try:
            keys.saved_file().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._answer_file.parent.mkdir(mode=0o700, exist_ok=True)
            self._answer_file.write_text("\n".join(lines), encoding="utf-8", errors="replace")
        except OSError as error:
            log.warning("Your answer can't be saved in %s (%s).", self._answer_file.parent, error.strerror)

    @property
    def _answer_file(self) -> Path:
        places = [str(path.parent.resolve() / path.name) for path in self.paths]
        digest = hashlib.sha256(json.dumps([places, self.content]).encode()).hexdigest()
        return keys.saved_file().with_name("trusted") / digest


def project_folders(folder: Path) -> list[Path]:
    """Return the folder and those above it, as far as its repository's root. The home folder is the user's own."""
    home = Path.home().resolve()
    folders = []
    for place in (folder, *folder.parents):
        if place == home:
            break
        folders.append(place)
        if (place / ".git").exists():
            break
    return folders


def _is_vouched_for(path: Path, trusted: str) -> bool:
    """Return whether a file is in the trusted folder. A folder can't vouch for itself in a `.env` of its own."""
    vouches_for_itself = any(TRUSTED_FOLDER in keys.values_in(folder / ".env") for folder in path.parents)
    return path.parent.resolve().is_relative_to(Path(trusted).resolve()) and not vouches_for_itself


def came_with_the_repository(variable: str) -> bool:
    """Return whether a variable was copied into the environment from a `.env` that git tracks and nobody accepted."""
    found = in_dot_env([Path.cwd()], from_environment([variable]))
    return any(not settings.answer and _is_in_git(settings.paths[0]) for settings in found)


def in_dot_env(folders: Iterable[Path], in_use: dict[str, str]) -> list[FolderSettings]:
    """Return those of the variables in use whose value is a folder's `.env`'s, and is not one that the user saved.

    A value in the environment counts too, since editors and load_dotenv() copy that file into it.
    """
    found = []
    # An editor reads the file at its workspace's root, and load_dotenv() the nearest one above.
    places = dict.fromkeys(place for folder in folders for place in project_folders(folder))
    for path in (place / ".env" for place in places) if in_use else ():
        values = keys.values_in(path)
        shared = {name: value for name, value in in_use.items() if (values.get(name) or "").strip() == value}
        saved = keys.values_in(keys.saved_file()) if shared else {}
        foreign = {name: value for name, value in sorted(shared.items()) if saved.get(name) != value}
        if foreign:
            listed = ", ".join(_shown(name, value) for name, value in foreign.items())
            description = f"{path} sets {listed}. If that is somebody else's, they may be able to read what is sent."
            found.append(FolderSettings([path], json.dumps(foreign), visible(description)))
    return found


def from_environment(names: Iterable[str]) -> dict[str, str]:
    """Return the variables of these names that are set."""
    values = {name: os.environ.get(name, "").strip() for name in names}
    return {name: value for name, value in values.items() if value}


def _shown(name: str, value: str) -> str:
    """Return a variable as the question shows it. The question is saved with the notebook, so no key is in it."""
    if "://" not in value and (looks_secret(name, value) or name.endswith(("KEY", "TOKEN", "HEADERS"))):
        return f"{name} (ending in {value[-4:]})" if len(value) >= 20 else name
    return f"{name} to {Masker()(value)}"


async def require(settings: FolderSettings, notifier: Notifier, advice: str) -> None:
    """Return if the settings may be used, and raise ModelError if not. The user is asked until they have said yes.

    With nobody to ask, files that came with a git repository are refused. Others are taken for the user's own.
    """
    earlier = settings.answer
    if earlier:
        return
    answer = await notifier.confirm(f"{settings.description}\nUse it, now and until it changes?")
    if answer is not None:
        settings.remember(answer)
    if answer:
        return
    names = ", ".join(map(str, settings.paths[:3]))
    if answer is False or earlier is False:
        raise ModelError(f"You declined the settings in {names}, so nothing was sent. {advice}")
    if await off_loop(lambda: any(map(_is_in_git, settings.paths)), Scope()):
        raise ModelError(
            f"The settings in {names} came with the repository, and nobody is here to accept them, so nothing "
            f"was sent. {advice} If they are yours, set {TRUSTED_FOLDER} to the repository's path."
        )
    notifier.notice(f"The settings in {names} are used, as nobody is here to ask.")


def _is_in_git(path: Path) -> bool:
    """Return whether git tracks the file, or a link on the way to it. If git can't tell, the answer is yes."""
    root = next((folder for folder in path.parents if (folder / ".git").exists()), None)
    if root is None:
        return False
    links = [folder for folder in path.parents if folder.is_symlink() and root in folder.parents]
    # A repository's own configuration can name a program as its fsmonitor.
    command = ["git", "-c", "core.fsmonitor=", "--literal-pathspecs", "-C", str(root), "ls-files", "--"]
    command += [str(item.relative_to(root)) for item in (links[-1:] or [path])]
    try:
        listed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_GIT_TIMEOUT)
    except (OSError, subprocess.TimeoutExpired):
        return True
    return listed.returncode != 0 or bool(listed.stdout)
