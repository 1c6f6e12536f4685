"""Writes a report's file, and replaces none unasked."""

from pathlib import Path

from ...notebook.links import refuse_link
from ...tools.files.writing import write_atomically
from ...types.errors import UsageError


def destination(notebook: Path, named: str | None, to: str, *, force: bool) -> Path:
    """Return where the report goes. Raises UsageError if it may not be written there."""
    path = Path(named).expanduser() if named else notebook.with_name(f"{notebook.stem}-report.{to}")
    refuse_link(path)
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is not a file. Name one, such as {path / f'report.{to}'}.")
    if path.exists() and path.samefile(notebook):
        raise UsageError(f"{path} is the notebook itself. Choose another name with -o.")
    if path.exists() and not force:
        raise UsageError(f"{path} exists already. Add --force to replace it, or choose another name with -o.")
    return path


def save(path: Path, data: bytes) -> None:
    try:
        write_atomically(path, data)
    except OSError as error:
        raise UsageError(f"{path} can't be written: {error.strerror}.") from None
