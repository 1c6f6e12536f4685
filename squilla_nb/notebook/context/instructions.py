"""Finds the AGENTS.md files that apply to a notebook, and words them for the system prompt."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ... import _system
from ...journal.record import Record, digest
from ...providers import keys
from ...text import textfile
from ...types.window import scaled
from ..links import leads_out_of
from ..project import up_to_the_root

MAX_INSTRUCTIONS = 20_000  # characters, of all the files together
_SHARE = 0.12  # of a small window
_NAME = "AGENTS.md"


@dataclass(frozen=True)
class InstructionFile:
    path: Path
    title: str  # what the model is told it is
    text: str | None  # up to one character more than the limit; None if it can't be read as text


class Instructions:
    """The user's own file, and then the project's, from the repository's root down to the notebook's folder."""

    def __init__(self, folder: Path) -> None:
        own = keys.saved_file().with_name(_NAME)
        self._beside = folder / _NAME
        named = {above / _NAME: "../" * up + _NAME for up, above in enumerate(up_to_the_root(folder))}
        root = next(reversed(named)).parent
        self._refused = [path for path in named if path != own and _is_diverted(path, root)]
        wanted = [(path, title) for path, title in reversed(named.items()) if path not in (own, *self._refused)]
        self._project = _read(wanted)
        self._files = [*_read([(own, f"their own {_NAME} for all projects")]), *self._project]

    @property
    def refusals(self) -> list[str]:
        """A note for the user on each file that is left out because of where it leads."""
        why = "it is a link, and not to a Markdown file of this project. To have it sent, put a copy in its place."
        return [f"{path} is not sent: {why}" for path in self._refused]

    def for_model(self, window: int | None = None) -> str:
        """Return the part of the system prompt."""
        files = [file for file in self._files if file.text]
        limits = _shared_out(files, scaled(MAX_INSTRUCTIONS, window, _SHARE))
        order = "\n\nWhere the instructions below disagree, follow the later ones." if len(files) > 1 else ""
        return order + "".join(_worded(file, limits[file]) for file in files)

    def for_record(self, record: Record | None) -> str:
        """Return the text whose digest a record holds. The user's own file is no part of it.

        Earlier releases read only the file beside the notebook, and their records go on depending on that alone.
        """
        files = [file for file in self._project if file.text]
        beside = "".join(_worded(file, MAX_INSTRUCTIONS) for file in files if file.path == self._beside)
        if record and record.digests("setting").get("instructions") == digest(beside):
            return beside
        return "\0".join(["From the root down", *((file.text or "").strip() for file in files)])

    def described(self, window: int | None = None) -> str:
        """Return a line for the user that names the files, or "" if there are none."""
        limits = _shared_out([file for file in self._files if file.text], scaled(MAX_INSTRUCTIONS, window, _SHARE))

        def name(file: InstructionFile) -> str:
            if file.text is None:
                return f"{file.path} (left out: it can't be read as text)"
            cut = f" (only its first {limits[file]:,} characters)" if len(file.text) > limits[file] else ""
            return f"{file.path}{cut}"

        return f"Instructions: {', '.join(map(name, self._files))}" if self._files else ""


def _is_diverted(path: Path, root: Path) -> bool:
    """Whether it is a link to anything but a Markdown file in the project. A clone's link may lead to any secret."""
    if not _system.is_link(path):
        return False
    return leads_out_of(root, path) or Path(os.path.realpath(path)).suffix.lower() not in (".md", ".mdc")


def _read(titled: Sequence[tuple[Path, str]]) -> list[InstructionFile]:
    """Read those of the files that exist and are not blank."""
    files = (InstructionFile(path, title, _start_of(path)) for path, title in titled if os.path.isfile(path))
    return [file for file in files if file.text is None or file.text.strip()]


def _start_of(path: Path) -> str | None:
    with contextlib.suppress(OSError):
        if opened := textfile.open_text(path):
            with opened[0] as stream:
                return stream.read(MAX_INSTRUCTIONS + 1)
    return None


def _shared_out(files: Sequence[InstructionFile], room: int) -> dict[InstructionFile, int]:
    """Return how many characters each file gets: an equal share, and what the shorter ones leave."""
    limits: dict[InstructionFile, int] = {}
    for file in sorted(files, key=lambda file: len(file.text or "")):
        limits[file] = min(len(file.text or ""), room // (len(files) - len(limits)))
        room -= limits[file]
    return limits


def _worded(file: InstructionFile, limit: int) -> str:
    """Return one file's part of the system prompt. Earlier records hold a digest of these very words."""
    text = file.text or ""
    cut = "\n[It goes on; read the rest with read_file.]" if len(text) > limit else ""
    title = f"{file.title} ({file.path})" if cut and not file.title.endswith(_NAME) else file.title
    return f"\n\nThe user's instructions, from {title}:\n{text[:limit].strip()}{cut}"
