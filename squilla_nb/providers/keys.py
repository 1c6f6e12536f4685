"""Where a named provider's key is found: the environment, the user's config folder, a project's `.env`, or Colab."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..text import textfile
from ..types.errors import UsageError
from . import colab_secrets

_MAX_FILE = 1_000_000  # characters


@dataclass(frozen=True)
class Key:
    value: str = field(repr=False)
    variable: str
    source: str  # for an error to name
    file: Path | None = None


# Keys typed at a prompt, kept while this process lives. They stay out of the environment, which commands inherit.
typed: dict[str, Key] = {}


def checked(value: str | None, variable: str, source: str, file: Path | None = None) -> Key | None:
    """Return the value as a Key, or None if it is empty. Raises, without quoting it, if a header can't carry it."""
    value = (value or "").strip()
    if not (value.isascii() and value.isprintable()):
        raise UsageError(
            f"The key in {source} holds a line break or another character that no key has. Copy the key again."
        )
    return Key(value, variable, source, file) if value else None


def saved_file() -> Path:
    base = os.environ.get("XDG_CONFIG_HOME") or os.environ.get("APPDATA") or Path.home() / ".config"
    return Path(base, "squilla_nb", "keys.env")


def values_in(path: Path) -> dict[str, str | None]:
    try:
        if not path.is_file() or (opened := textfile.open_text(path)) is None:
            return {}
        with opened[0] as stream:
            text = stream.read(_MAX_FILE)
    except OSError:
        return {}
    import dotenv

    return dotenv.dotenv_values(stream=io.StringIO(text), interpolate=False)


def _candidates(variables: Sequence[str], folders: Iterable[Path]) -> Iterator[Key | None]:
    yield from map(typed.get, variables)
    yield from (checked(os.environ.get(name), name, name) for name in variables)
    for path in [saved_file(), *(folder / ".env" for folder in folders)]:
        values = values_in(path)
        yield from (checked(values.get(name), name, f"{name} in {path}", path) for name in variables)
    for name in (name for name in variables if name.endswith("KEY")):
        yield checked(colab_secrets.secret(name), name, f"Colab's secret {name}")


def find(variables: Sequence[str], folders: Iterable[Path]) -> Key | None:
    return next(filter(None, _candidates(variables, folders)), None) if variables else None


def save(key: Key) -> Path:
    """Add the key to a file that only its owner can read."""
    import dotenv

    path = saved_file()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.chmod(0o600)
        dotenv.set_key(path, key.variable, key.value)
    except OSError as error:
        raise UsageError(
            f"The key holds for this kernel, but could not be saved in {path} ({error.strerror})."
        ) from None
    return path
