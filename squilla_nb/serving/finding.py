"""Chooses, among the notebooks that serve, the one that an agent means."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..runtime import announcements
from ..runtime.private_socket import knock

HOW_TO_SERVE = 'Ask the user to run "%load_ext squilla_nb" and "%squilla serve" in the notebook, and then call again.'


class Unreachable(Exception):
    """No notebook can take the call. Its text tells the agent why, and what to do."""


@dataclass(frozen=True)
class ServingNotebook:
    path: Path  # where its file is not known, a made-up name in its kernel's folder
    address: str = ""
    token: str = field(default="", repr=False)


def serving_now() -> list[ServingNotebook]:
    found = (fields for fields in announcements.announced("serve") if knock(fields["address"]))
    return [ServingNotebook(real(fields["notebook"]), fields["address"], fields["token"]) for fields in found]


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def chosen(serving: Sequence[ServingNotebook], folder: Path, named: Path | None) -> ServingNotebook:
    """Return the named notebook, or else the only one that belongs to the agent's folder. Raises Unreachable."""
    fitting = [item for item in serving if item.path == named] if named else _near(serving, folder)
    if len(fitting) == 1:
        return fitting[0]
    if fitting and named:
        raise Unreachable(f'Several kernels serve {named}. Ask the user to run "%squilla serve off" in all but one.')
    if fitting:
        raise Unreachable(f"Several notebooks are serving. Choose one with use_notebook:{_listed(fitting)}")
    missing = f"{named} is not serving." if named else f"No notebook in {folder} is serving."
    others = f" These others are serving:{_listed(serving)}" if serving else ""
    raise Unreachable(f"{missing} {HOW_TO_SERVE}{others}")


def _near(serving: Sequence[ServingNotebook], folder: Path) -> list[ServingNotebook]:
    """Return the notebooks inside the folder, or else those in the nearest folder above it that has any."""
    if inside := [item for item in serving if item.path.is_relative_to(folder)]:
        return inside
    for parent in folder.parents:
        if beside := [item for item in serving if item.path.parent == parent]:
            return beside
    return []


def _listed(notebooks: Sequence[ServingNotebook]) -> str:
    return "".join(sorted(f"\n- {item.path}" for item in notebooks))
