"""Finds the nearest effort that a model has to the one that was asked for."""

import dataclasses
import re

from ...types.errors import ModelError
from ...types.model import Ask, Notifier, OnText, Reply, Request
from .profile import Profile

_NEAREST_FIRST = {
    "low": ("low", "medium", "high"),
    "medium": ("medium", "high", "low"),
    "high": ("high", "medium", "low"),
    "max": ("max", "xhigh", "high", "medium", "low"),
}
# Some servers name only the value that they refuse.
_ABOUT_EFFORT = re.compile(
    r"effort|thinking.?(level|config)|output_config|param\w*\W+reasoning\b|support thinking"
    r"|(value|level)\W+(low|medium|x?high|max)\b",
    re.IGNORECASE,
)


async def map_effort(profile: Profile, notifier: Notifier, ask: Ask, request: Request, on_text: OnText) -> Reply:
    """Send the request. While the server refuses its effort, try the next nearest, and at last none."""
    if (asked := request.effort) is None:
        return await ask(request, on_text)
    levels = [*(_NEAREST_FIRST[asked] if profile.has_effort else ()), None]
    for level in [profile.efforts[asked]] if asked in profile.efforts else levels:
        try:
            reply = await ask(dataclasses.replace(request, effort=level), on_text)
            break
        except ModelError as error:
            is_refused = error.lasting and _ABOUT_EFFORT.search(error._server_message)
            if level is None or asked in profile.efforts or not is_refused:
                raise
    if asked not in profile.efforts and level != asked:
        instead = f'so it gets the nearest, "{level}"' if level else "nor any other, so it works as it usually does"
        notifier.notice(f'This model has no effort "{asked}", {instead}.')
    profile.efforts[asked] = level
    return reply
