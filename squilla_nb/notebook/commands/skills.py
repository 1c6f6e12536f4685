"""The command that lists the skills."""

from ...text import one_line
from ..context.skills import short_path
from ..session import Session
from ..view import NOTE
from .registry import command

_NONE = "No skills. To add one, write .agents/skills/NAME/SKILL.md in this project, or in your home folder."


@command()
def skills(session: Session, rest: str) -> str:
    """List the skills that "%agent /NAME" can call."""
    found = session.find_skills()
    lines = [
        f"/{skill.name}  {one_line(skill.description, 100)}  ({short_path(skill.folder)})"
        for skill in found.by_name.values()
    ]
    lines += [f"Not used, as a nearer skill has its name: {short_path(skill.folder)}" for skill in found.shadowed]
    lines += found.warnings.values()
    return session.mask("\n".join(NOTE + line for line in lines or [_NONE]))  # as notes, since each user has others
