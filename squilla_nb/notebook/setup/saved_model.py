"""The model that the user has saved for new questions in every notebook that names none."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from ...providers import keys
from ...types.errors import UsageError
from ...types.model import Model, Notifier

_MAX_FILE = 100_000  # bytes
_HOW_TO_MEND = 'Save another with "%squilla model SPEC --save", or run "%squilla model --forget".'


@dataclass(frozen=True)
class SavedModel:
    spec: str
    base_url: str


class UnusableModel(Model):
    """Stands in for a saved model that can't be built, so that records still replay and only a new question fails."""

    label = "no model"

    def __init__(self, cause: str) -> None:
        self._message = f"The model saved in {saved_file()} can't be used. {cause} {_HOW_TO_MEND}"

    def missing(self) -> str:
        return self._message

    def connect(self, notifier: Notifier) -> NoReturn:
        raise UsageError(self._message)


def saved_file() -> Path:
    return keys.saved_file().with_name("model.json")


def saved_model() -> SavedModel | None:
    """Return the saved model, or None if there is none. A file that can't be read gives an empty `spec`."""
    try:
        with saved_file().open("rb") as file:
            data = json.loads(file.read(_MAX_FILE))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, RecursionError):
        data = None
    match {"base_url": "", **data} if isinstance(data, dict) else None:
        case {"model": str(spec), "base_url": str(base_url)}:
            return SavedModel(spec.strip(), base_url.strip())
    return SavedModel("", "")


def save_model(spec: str, base_url: str) -> Path:
    """Save the model in a file that only its owner can read, as an address may hold a password. Return the file."""
    path = saved_file()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(json.dumps({"model": spec, "base_url": base_url}, indent=2) + "\n", encoding="utf-8")
    except OSError as error:
        raise UsageError(
            f"The model could not be saved in {path} ({error.strerror}). Set SQUILLA_MODEL instead."
        ) from None
    return path


def forget_model() -> bool:
    """Delete the saved model, and return whether there was one."""
    try:
        saved_file().unlink()
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise UsageError(f"{saved_file()} can't be deleted ({error.strerror}). Delete it by hand.") from None
    return True
