"""What one prompt's model is told of the skills, and the tool with which it reads one."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ...text import one_line, plural
from ...tools.files.workspace import shown
from ...types.errors import ToolError, suggest
from ...types.messages import Result
from ...types.tool import Policy, Tool
from ...types.window import is_small, within
from .skill_files import MAIN_FILE, NAME, FoundSkills, Skill, UnreadableSkill

TOOL = "read_skill"
MAX_LIST = 20_000  # characters, of all the names and descriptions
_LIST_SHARE = 0.05  # of a window
_CALL = re.compile(rf"\s*/({NAME})(?=[\s,]|$)")
_ABOUT = (
    f"Skills are the user's instructions for kinds of task. If one fits the task, read it with {TOOL} first, and "
    "follow it. Its scripts need approval like any code."
)


class TurnSkills:
    """The skills as one prompt finds them. If `lists_them` is false, only one that the prompt calls is sent."""

    def __init__(self, found: FoundSkills, prompt: str, *, lists_them: bool) -> None:
        self.found = found
        call = _CALL.match(prompt)
        self._typed = call[1] if call else ""
        self.called = found.by_name.get(self._typed) or found.by_name.get(self._typed.rstrip(".:"))
        listed = (skill for skill in found.by_name.values() if lists_them and not skill.only_when_called)
        self._listed = list(listed)
        self._readable = {skill.name: skill for skill in [*self._listed, self.called] if skill}
        self.tools = [self._tool()] if self._readable else []
        self.recalled: list[str] = []

    def recall(self, names: Iterable[str]) -> None:
        """Note what the turn's record used, as NAME or NAME/FILE. An answer that is renewed gets it as it is now."""
        self.recalled = [name for name in names if name.partition("/")[0] in self._readable]

    def for_model(self, window: int | None = None) -> str:
        """Return the part of the system prompt. A light request has no list, as it has no tool to read with."""
        parts = [] if is_small(window) or not self._listed else [f"{_ABOUT}\n{self._list(window)}"]
        if skill := self.called:
            parts.append(f"With /{skill.name}, the user has called this skill. Follow it now.\n{_whole(skill)}")
        for name in self.recalled:
            if "/" in name:
                parts.append(f"The skill's file {one_line(name, 200)} may have changed since you read it.")
            elif self._readable[name] is not self.called:
                parts.append(f"You used this skill for this turn. It now reads:\n{_whole(self._readable[name])}")
        return "".join(f"\n\n{part}" for part in parts)

    def about_the_call(self) -> list[str]:
        """Return a note if the prompt seems meant to call a skill, and calls none."""
        if self.called or not self._typed:
            return []
        broken = [warning for folder, warning in self.found.warnings.items() if folder.name == self._typed]
        hint = suggest(self._typed, self.found.by_name)
        return broken or ([f'No skill is named "{self._typed}", so it went as text.{hint}'] if hint else [])

    def _list(self, window: int | None) -> str:
        """Return a line for each skill. If there are many, descriptions are cut alike, and then the last ones go."""
        room = within(MAX_LIST, window, _LIST_SHARE)
        lines = [f"- {skill.name}: {skill.description}" for skill in self._listed]
        longest = room // len(lines) if sum(map(len, lines)) > room else room
        kept: list[str] = []
        for skill, line in zip(self._listed, lines, strict=True):
            line = one_line(line, max(longest, len(skill.name) + 40))
            room -= len(line)
            if room < 0:
                return "\n".join([*kept, f"[{plural(len(lines) - len(kept), 'more skill')} left out]"])
            kept.append(line)
        return "\n".join(kept)

    def _tool(self) -> Tool:
        def read_skill(name: str, file: str = "") -> Result:
            """Read a skill's instructions, or another of its files.

            Args:
                file: A path in the skill's folder, such as references/terms.md.
            """
            skill = self._readable.get(name.strip().removeprefix("/"))
            if skill is None:
                raise ToolError(f'No skill is named "{one_line(name, 80)}".{suggest(name, self._readable)}')
            if file in ("", MAIN_FILE):
                return Result(_whole(skill), reveals_data=False)
            try:
                return Result(skill.read(file))
            except UnreadableSkill as error:
                raise ToolError(f"{one_line(file, 200)} can't be read: {error}.") from None

        # A replay compares the skill itself, and a colleague may lack one of the user's own.
        return Tool(read_skill, TOOL, Policy("safe", only_reads=True, replay="never"))


def _whole(skill: Skill) -> str:
    body = skill.body.replace("</skill>", "<\\/skill>")
    return f'<skill name="{skill.name}" folder="{short_path(skill.folder)}">\n{body}\n</skill>'


def short_path(path: Path) -> str:
    """Return the path from the working directory or the home folder, where it can, so that it names no user."""
    return shown(min(_spellings(path), key=len))


def _spellings(path: Path) -> Iterator[str]:
    yield str(path)
    here = Path.cwd().resolve()
    if path.drive == here.drive:
        yield os.path.relpath(path, here)
    home = os.path.realpath(os.path.expanduser("~"))
    if path.is_relative_to(home):
        yield os.path.join("~", path.relative_to(home))
