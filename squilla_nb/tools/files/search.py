"""The tools that search a tree of files, by name and by content."""

import dataclasses
import fnmatch
import functools
import itertools
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...runtime.results import RewordedText
from ...text import plural, textfile
from ...types.errors import ToolError
from ...types.tool import Tool
from .excerpts import search_text
from .file_tools import MAX_LISTED, reading_policy
from .reading import IMAGE_TYPES
from .walking import Walk
from .workspace import Workspace, os_name

MAX_MATCHES = 200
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
    return _fits_one(names[0], parts[0]) and _fits(names[1:], parts[1:])


def _fits_one(name: str, part: str) -> bool:
    braces = re.fullmatch(r"(.*)\{([^{}]*,[^{}]*)\}(.*)", part)
    choices = [braces[1] + choice + braces[3] for choice in braces[2].split(",")] if braces else [part]
    return any(fnmatch.fnmatch(name, choice) for choice in choices)


def _may_hold(names: Sequence[str], parts: Sequence[str]) -> bool:
    """Whether something below the folder with these names could fit the pattern's parts."""
    if not parts or not names:
        return bool(parts)
    return parts[0] == "**" or (_fits_one(names[0], parts[0]) and _may_hold(names[1:], parts[1:]))


def _walk(workspace: Workspace, base: Path, parts: Sequence[str]) -> Walk:
    depth = len(base.parts)
    return Walk(
        workspace,
        base,
        is_wanted=lambda path: _fits(path.parts[depth:], parts),
        may_hold=lambda path: _may_hold(path.parts[depth:], parts),
    )


def _notes(skipped: Sequence[str]) -> list[str]:
    notes = [f"[Not searched: {sentence}]" for sentence in skipped[:_MOST_NAMED]]
    if len(skipped) > _MOST_NAMED:
        notes.append(f"[Not searched: {len(skipped) - _MOST_NAMED:,} more.]")
    return notes


def glob_search(workspace: Workspace, pattern: str) -> str:
    """Find files by name, as in data/**/*.csv."""
    folder, parts = _split(pattern)
    walk = _walk(workspace, workspace.resolve(folder), parts)
    found: list[str] = []
    not_linked: list[str] = []
    for path in itertools.islice(walk, MAX_LISTED + 1):
        found.append(workspace.name(path) + "/" * os.path.isdir(path))
        not_linked += [] if walk.is_in_a_link else found[-1:]

    def listed(names: list[str]) -> str:
        stopped = [f"[stopped at {MAX_LISTED}; narrow the pattern]"] if len(names) > MAX_LISTED else []
        advice = "" if "**" in parts else " Use **/ to look in subfolders."
        return "\n".join([*names[:MAX_LISTED], *stopped]) or f"No file matches.{advice}"

    text = RewordedText("\n".join([listed(found), *_notes(walk.skipped)]))
    text.former = listed(not_linked)
    return text


def grep_search(workspace: Workspace, pattern: str, path: str = ".", glob: str = "*", ignore_case: bool = False) -> str:
    """Search a file or folder for a Python regex."""
    try:
        regex = re.compile(unicodedata.normalize("NFC", pattern), re.IGNORECASE if ignore_case else 0)
    except re.error as error:
        raise ToolError(f"The pattern is not a regular expression ({error}). Escape ( [ * + ? with \\.") from None
    base = workspace.resolve(path)
    with workspace.plain_errors(base):
        base.stat()
    walk = _walk(workspace, base, ["**", *Path(os_name(glob)).parts]) if base.is_dir() else None
    return _search(workspace, base, walk, regex)


def _each_once(walk: Walk) -> Iterator[Path]:
    """Yield a walk's files, but not one that a linked folder leads to again."""
    seen: set[str] = set()
    for file in filter(os.path.isfile, walk):
        real = os.path.realpath(file) if walk.is_in_a_link else str(file)
        if real not in seen:
            seen.add(real)
            yield file


def _search(workspace: Workspace, base: Path, walk: Walk | None, regex: re.Pattern[str]) -> str:
    """Search the text files, then the documents, and name what could not be searched. One file has no walk."""
    from .documents import kinds, searching  # imported late, to keep %load_ext fast

    in_text: list[str] = []
    not_linked = 0  # how many of those matches earlier releases found
    documents: list[searching.SearchTarget] = []
    skipped: list[str] = []
    for file in _each_once(walk) if walk else filter(os.path.isfile, [base]):
        name = workspace.name(file)
        try:
            if (kind := kinds.kind_of(file)) and walk and _is_bulk_data(file):
                skipped.append(f"{name} is data of over {_BULK // 10**6} MB. To search it, give it as path.")
            elif kind:
                documents.append(searching.SearchTarget(file, name, kind))
            elif opened := textfile.open_text(file):
                with opened[0] as stream:
                    lines = search_text(stream, opened[1], regex, name, skipped)
                    in_text += itertools.islice(lines, MAX_MATCHES + 1 - len(in_text))
            elif not walk or file.suffix.lower() not in IMAGE_TYPES:
                skipped.append(f"{name} is not text.")
        except OSError as error:
            skipped.append(f"{name} can't be read ({error.strerror}).")
        if not (walk and walk.is_in_a_link):
            not_linked = len(in_text)
        if len(in_text) > MAX_MATCHES:
            return _listed(in_text)
    found = searching.search(documents, regex, MAX_MATCHES + 1 - len(in_text))
    notes = _notes([*(walk.skipped if walk else ()), *found.skipped, *skipped])
    if documents and not found.matches and not found.skipped:
        notes.append(f"[{plural(len(documents), 'PDF, Office, Parquet or compressed file')} had no match.]")
    text = RewordedText("\n".join([_listed([*in_text, *found.matches]), *notes]))
    text.former = _listed(in_text[:not_linked])
    return text


def _is_bulk_data(document: Path) -> bool:
    """Whether a document would hold up the search of its folder. A large paper's size is mostly its pictures."""
    return document.suffix.lower() not in (".pdf", ".docx") and document.stat().st_size > _BULK


def _listed(matches: Sequence[str]) -> str:
    stopped = [f"[stopped at {MAX_MATCHES} matches; narrow the search]"] if len(matches) > MAX_MATCHES else []
    return "\n".join([*matches[:MAX_MATCHES], *stopped]) or "No line matches."
