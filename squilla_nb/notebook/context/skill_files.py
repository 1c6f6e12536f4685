"""Finds and reads skills in the Agent Skills format: a folder with a SKILL.md, which is YAML and then Markdown."""

import functools
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

from ...text import one_line, textfile, visible
from ...tools.files.guarded import holds_keys
from ..project import up_to_the_root

MAIN_FILE = "SKILL.md"
MAX_FILE = 100_000  # characters, of any file of a skill
MAX_SKILLS = 500  # in one folder
MAX_DESCRIPTION = 1_024  # characters
NAME = r"\w[\w.:-]{0,63}"
_MAX_FRONT_MATTER = 5_000  # characters
_FOLDERS = (".agents/skills", ".claude/skills")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_PLAIN_WITH_A_COLON = re.compile(r"""^([\w-]+:[ \t]+)([^\s"'|>\[{].*:(?:[ \t].*)?)$""", re.MULTILINE)

Owner = Literal["project", "user"]


class UnreadableSkill(Exception):
    """A skill's file can't be used. The message is a clause that says why."""


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str = field(repr=False)
    folder: Path  # its real path
    owner: Owner
    only_when_called: bool = False  # the model is not told of it

    def read(self, name: str) -> str:
        """Return another of the skill's files. Raises UnreadableSkill if it is hidden, holds keys or lies outside."""
        try:
            real = Path(os.path.realpath(self.folder / name))
        except ValueError:
            raise UnreadableSkill("that is no file's name") from None
        if not real.is_relative_to(self.folder):
            raise UnreadableSkill("it lies outside the skill's folder")
        for spelling in (real.relative_to(self.folder), PureWindowsPath(name)):
            if holds_keys(spelling) or any(part.startswith(".") for part in spelling.parts):
                raise UnreadableSkill("it is hidden, or may hold keys")
        return _text_of(real)


@dataclass(frozen=True)
class FoundSkills:
    by_name: dict[str, Skill] = field(default_factory=dict)  # the nearest first
    warnings: dict[Path, str] = field(default_factory=dict)  # by the folder that was passed over
    shadowed: list[Skill] = field(default_factory=list)  # a nearer one has the same name


def find_skills(folder: Path, *, with_users: bool) -> FoundSkills:
    """Return the skills of the project that this folder is in, and then the user's own."""
    found = FoundSkills()
    seen: set[Path] = set()
    for place, root in _places(folder, with_users):
        for entry in _folders_in(place, found.warnings):
            try:
                skill = _skill_in(entry, root)
            except UnreadableSkill as error:
                found.warnings[entry] = f"The skill {entry / MAIN_FILE} is passed over: {error}."
                continue
            if skill is None or skill.folder in seen:  # one folder is often a link to the other
                continue
            seen.add(skill.folder)
            if found.by_name.setdefault(skill.name, skill) is not skill:
                found.shadowed.append(skill)
    return found


def _places(folder: Path, with_users: bool) -> Iterator[tuple[Path, Path | None]]:
    """Yield each folder of skills, with the real path of its project's root, or None if it is the user's."""
    home = Path(os.path.expanduser("~"))
    folders = up_to_the_root(folder)
    root = Path(os.path.realpath(folders[-1]))
    yield from ((above / name, root) for above in folders if above != home for name in _FOLDERS)
    if with_users:
        yield from ((home / name, None) for name in _FOLDERS)


def _folders_in(place: Path, warnings: dict[Path, str]) -> list[Path]:
    try:
        names = sorted(name for name in os.listdir(place) if not name.startswith("."))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        warnings[place] = f"The skills in {place} are passed over: {error.strerror}."
        return []
    if len(names) > MAX_SKILLS:
        warnings[place] = f"Only the first {MAX_SKILLS} skills in {place} are read."
    return [place / name for name in names[:MAX_SKILLS]]


def _skill_in(folder: Path, root: Path | None) -> Skill | None:
    """Return the folder's skill, or None if it has none. A clone's link may lead to any file, so none may leave it."""
    path = os.path.join(folder, MAIN_FILE)
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UnreadableSkill(str(error.strerror)) from None
    real = Path(os.path.realpath(path))
    if root and not (real.is_relative_to(root) and real.name.upper() == MAIN_FILE.upper()):
        raise UnreadableSkill("it is a link, and not to a skill of this project. Put a copy in its place")
    return _parsed(real, "project" if root else "user", (status.st_ino, status.st_size, status.st_mtime_ns))


@functools.lru_cache(maxsize=4 * MAX_SKILLS)
def _parsed(path: Path, owner: Owner, stamp: object) -> Skill:
    """`stamp` changes with the file. Its `allowed-tools` would grant approval, and so is never read."""
    text = _text_of(path)
    if (found := _FRONT_MATTER.match(text)) is None:
        raise UnreadableSkill('it does not start with its name and description between two lines of "---"')
    fields = _fields(found[1])
    description = fields.get("description")
    if not (isinstance(description, str) and description.strip()):
        raise UnreadableSkill("it has no description")
    names = (name for name in (fields.get("name"), path.parent.name) if isinstance(name, str))
    if (name := next((name for name in names if re.fullmatch(NAME, name)), None)) is None:
        raise UnreadableSkill("its name must be up to 64 letters, digits and hyphens")
    only_when_called = str(fields.get("disable-model-invocation")).lower() in ("true", "yes")
    description = visible(one_line(description, MAX_DESCRIPTION))
    return Skill(name, description, text[found.end() :].strip(), path.parent, owner, only_when_called)


def _fields(front_matter: str) -> dict[str, Any]:
    """Parse the YAML, with every value as text. Other agents accept a colon in an unquoted value, so we do."""
    import yaml

    if len(front_matter) > _MAX_FRONT_MATTER:
        raise UnreadableSkill(f"its YAML is over the limit of {_MAX_FRONT_MATTER:,} characters")
    quoted = _PLAIN_WITH_A_COLON.sub(lambda line: line[1] + json.dumps(line[2], ensure_ascii=False), front_matter)
    try:
        fields = yaml.load(quoted, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", in line {mark.line + 2}" if mark else ""
        cause = one_line(str(getattr(error, "problem", None) or error), 100)
        raise UnreadableSkill(f"its YAML is not valid ({cause}{where})") from None
    return {name: value for name, value in fields.items() if isinstance(value, str)} if isinstance(fields, dict) else {}


def _text_of(path: Path) -> str:
    try:
        if not path.is_file():
            raise UnreadableSkill("there is no such file")
        if (text := textfile.start_of(path, MAX_FILE + 1)) is None:
            raise UnreadableSkill("it is not text")
    except OSError as error:
        raise UnreadableSkill(str(error.strerror)) from None
    if len(text) > MAX_FILE:
        raise UnreadableSkill(f"it is over the limit of {MAX_FILE:,} characters")
    return text
