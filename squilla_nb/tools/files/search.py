"""The tools that search a tree of files, by name and by content."""

import dataclasses
import fnmatch
import functools
import itertools
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ... import _system
from ...runtime.results import Reworded
from ...text import plural, textfile
from ...types.errors import ToolError
from ...types.tool import Tool
from .excerpts import matching_lines
from .file_tools import MAX_LISTED, reading_policy
from .reading import IMAGE_TYPES
from .workspace import Workspace, holds_keys, os_name

MAX_MATCHES = 200
_SKIPPED = {".git", ".hg", ".svn", ".ipynb_checkpoints", ".squilla", "__pycache__", "node_modules", "site-packages"}
_SKIPPED |= {".venv", ".tox", ".nox", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
_BULK = 2_000_000  # bytes
_MOST_NAMED = 10  # of the files that were not searched


def search_tools(workspace: Workspace) -> list[Tool]:
    globs = reading_policy(workspace, lambda arguments: _split(arguments["pattern"])[0])
    greps = reading_policy(workspace, lambda arguments: arguments.get("path", "."))
    return [
        Tool(functools.partial(glob_search, workspace), "glob_search", globs),
        # A regular expression can hold the GIL for hours, and only a process can be stopped then.
        Tool(functools.partial(grep_search, workspace), "grep_search", dataclasses.replace(greps, run_in="process")),
    ]


def _is_skipped(folder: Path) -> bool:
    return folder.name in _SKIPPED or any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))


def _walk(base: Path, depth: int | None = None) -> Iterator[Path]:
    """The entries below a folder, in order. Links to folders are not entered."""
    for folder, folders, files in os.walk(base):
        here = Path(folder)
        folders[:] = sorted(name for name in folders if not holds_keys(here / name) and not _is_skipped(here / name))
        yield from (here / name for name in sorted([*folders, *files]) if not holds_keys(here / name))
        if depth is not None and len(here.parts) - len(base.parts) + 1 >= depth:
            folders.clear()
        folders[:] = [name for name in folders if not _system.is_link(here / name)]


def _split(pattern: str) -> tuple[str, list[str]]:
    """Split a glob pattern into its leading folder, which has no wildcards, and the remaining parts."""
    parts = Path(pattern.replace("\\", "/")).parts
    fixed = list(itertools.takewhile(lambda part: not re.search(r"[*?\[{]", part), parts[:-1]))
    return str(Path(*fixed)), [os_name(part) for part in parts[len(fixed) :]]


def _fits(names: Sequence[str], parts: Sequence[str]) -> bool:
    if not parts or not names:
        return not names and all(part == "**" for part in parts)
    if parts[0] == "**":
        return any(_fits(names[skip:], parts[1:]) for skip in range(len(names) + 1))
    braces = re.fullmatch(r"(.*)\{([^{}]*,[^{}]*)\}(.*)", parts[0])
    choices = [braces[1] + choice + braces[3] for choice in braces[2].split(",")] if braces else [parts[0]]
    return any(fnmatch.fnmatch(names[0], choice) for choice in choices) and _fits(names[1:], parts[1:])


def glob_search(workspace: Workspace, pattern: str) -> str:
    """Find files by name, as in data/**/*.csv."""
    folder, parts = _split(pattern)
    base = workspace.resolve(folder)
    entries = _walk(base, None if "**" in parts else len(parts))
    matches = (path for path in entries if _fits(path.relative_to(base).parts, parts))
    found = [workspace.name(path) + "/" * os.path.isdir(path) for path in itertools.islice(matches, MAX_LISTED + 1)]
    if len(found) > MAX_LISTED:
        found[-1] = f"[stopped at {MAX_LISTED}; narrow the pattern]"
    return "\n".join(found) or "No file matches." + ("" if "**" in parts else " Use **/ to look in subfolders.")


def grep_search(workspace: Workspace, pattern: str, path: str = ".", glob: str = "*", ignore_case: bool = False) -> str:
    """Find the lines that match a Python regular expression, in a file or in a folder's files that match glob."""
    try:
        regex = re.compile(unicodedata.normalize("NFC", pattern), re.IGNORECASE if ignore_case else 0)
    except re.error as error:
        raise ToolError(f"The pattern is not a regular expression ({error}). Escape ( [ * + ? with \\.") from None
    base = workspace.resolve(path)
    with workspace.plain_errors(base):
        base.stat()
    parts = ["**", *Path(os_name(glob)).parts]

    def searched(file: Path) -> bool:
        real = Path(os.path.realpath(file))  # a link must not lead to what would have needed approval
        allowed = (real.is_relative_to(base) or real.is_relative_to(workspace.root)) and not holds_keys(real)
        return allowed and _fits(file.relative_to(base).parts, parts)

    files = filter(searched, _walk(base)) if base.is_dir() else [base]
    return _search(workspace, files, regex, is_one_file=not base.is_dir())


def _search(workspace: Workspace, files: Iterable[Path], regex: re.Pattern[str], *, is_one_file: bool) -> str:
    """Search the text files, then the documents, and name what could not be searched."""
    from .documents import kinds, searching  # imported late, to keep %load_ext fast

    in_text: list[str] = []
    documents: list[searching.Target] = []
    skipped: list[str] = []
    for file in filter(os.path.isfile, files):
        name = workspace.name(file)
        try:
            if (kind := kinds.kind_of(file)) and not is_one_file and _is_bulk_data(file):
                skipped.append(f"{name} is data of over {_BULK // 10**6} MB. To search it, give it as path.")
            elif kind:
                documents.append(searching.Target(file, name, kind))
            elif opened := textfile.open_text(file):
                with opened[0] as stream:
                    lines = itertools.islice(matching_lines(stream, regex), MAX_MATCHES + 1 - len(in_text))
                    in_text += (f"{name}:{line}" for line in lines)
            elif is_one_file or file.suffix.lower() not in IMAGE_TYPES:
                skipped.append(f"{name} is not text.")
        except OSError as error:
            skipped.append(f"{name} can't be read ({error.strerror}).")
        if len(in_text) > MAX_MATCHES:
            return _listed(in_text)
    found = searching.search(documents, regex, MAX_MATCHES + 1 - len(in_text))
    skipped = [*found.skipped, *skipped]
    notes = [f"[Not searched: {sentence}]" for sentence in skipped[:_MOST_NAMED]]
    if len(skipped) > _MOST_NAMED:
        notes.append(f"[Not searched: {len(skipped) - _MOST_NAMED:,} more.]")
    if documents and not found.matches and not found.skipped:
        notes.append(f"[{plural(len(documents), 'PDF, Office, Parquet or compressed file')} had no match.]")
    text = Reworded("\n".join([_listed([*in_text, *found.matches]), *notes]))
    text.former = _listed(in_text)
    return text


def _is_bulk_data(document: Path) -> bool:
    """Whether a document would hold up the search of its folder. A large paper's size is mostly its pictures."""
    return document.suffix.lower() not in (".pdf", ".docx") and document.stat().st_size > _BULK


def _listed(matches: Sequence[str]) -> str:
    stopped = [f"[stopped at {MAX_MATCHES} matches; narrow the search]"] if len(matches) > MAX_MATCHES else []
    return "\n".join([*matches[:MAX_MATCHES], *stopped]) or "No line matches."
