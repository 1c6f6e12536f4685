"""The skills that an answer rests on, and whether they have changed."""

import json
import logging
from collections.abc import Iterator

from ...journal.dependencies import Dependency, Difference
from ...journal.record import Record, digest
from ...text import one_line
from ..context.skill_files import MAIN_FILE, UnreadableSkill
from ..context.skills import TOOL, TurnSkills

log = logging.getLogger("squilla_nb")


def used_by(record: Record, skills: TurnSkills) -> Iterator[Dependency]:
    """Yield the skill that the prompt called, and each file of a skill that the model read, as NAME or NAME/FILE."""
    names = [skills.called.name] if skills.called else []
    names += skills.recalled
    for call in record.every_call:
        if (call.name, call.status) == (TOOL, "ok"):
            given = json.loads(call.arguments)
            skill, file = str(given.get("name")).strip().removeprefix("/"), given.get("file") or MAIN_FILE
            names.append(skill if file == MAIN_FILE else f"{skill}/{file}")
    for name in dict.fromkeys(names):
        if found := _digest_of(name, skills):
            yield Dependency("skill", name, found, skills.found.by_name[name.partition("/")[0]].owner)


def differences(record: Record, skills: TurnSkills) -> Iterator[Difference]:
    """Yield what has changed. A user's own skill that is missing has not, as colleagues don't have it."""
    for then in record.depends_on("skill"):
        now = _digest_of(then.name, skills)
        if now != then.digest and (now or then.place == "project"):
            change = "has changed" if now else "is gone"
            yield Difference("skill", then.name, f"the skill {one_line(then.name, 100)} {change}")
    if skills.called and record.rules >= 4 and skills.called.name not in record.digests("skill"):
        yield Difference("skill", skills.called.name, f"/{skills.called.name} now calls a skill")


def _digest_of(name: str, skills: TurnSkills) -> str | None:
    name, _, file = name.partition("/")
    if (skill := skills.found.by_name.get(name)) is None:
        return None
    try:
        return digest(skill.read(file).strip() if file else skill.body)
    except UnreadableSkill as error:
        log.debug("%s of the skill %s can't be read: %s", file, name, error)
        return None
