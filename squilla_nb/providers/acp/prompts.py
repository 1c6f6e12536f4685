"""Turns the messages that an agent has not seen into one prompt, since the protocol has no way to give it a history."""

import itertools
from collections.abc import Sequence
from typing import Any

from ...types import transcript
from ...types.images import in_words
from ...types.messages import Message
from ...types.model import Request
from .own_calls import SERVER

MAX_IMAGES = 20  # in one prompt; older ones go as descriptions
_ALREADY = "[This has already happened in our conversation. Don't repeat it.]"
_ABOUT_TOOLS = (
    'The MCP server "{server}" gives you these tools: {names}. If you don\'t see them, search your tools for '
    '"{server}". They work in the user\'s live Python session, where the user can see and undo what they do. '
    "Prefer them to your own shell and file tools, which can't reach that session."
)


def opening(request: Request) -> str:
    """Return what a new session is told first. It names our tools, as Codex hides them until its model looks."""
    names = ", ".join(tool.name for tool in request.tools)
    parts = list(filter(None, [request.system, names and _ABOUT_TOOLS.format(server=SERVER, names=names)]))
    return "<instructions>\n{}\n</instructions>".format("\n\n".join(parts)) if parts else ""


def blocks(opening: str, messages: Sequence[Message], *, sees_images: bool) -> list[dict[str, Any]]:
    """Return a prompt's content. The user's last messages stand as they are, after a transcript of any others."""
    latest = list(itertools.takewhile(lambda message: message.role == "user", reversed(messages)))[::-1]
    earlier = messages[: len(messages) - len(latest)]
    texts = [opening]
    if earlier:
        history = "\n\n".join(map(transcript.message_text, earlier)).replace("</earlier>", "<\\/earlier>")
        texts.append(f"{_ALREADY}\n<earlier>\n{history}\n</earlier>")
    texts += [(message if sees_images else in_words(message)).text for message in latest] or ["[Go on from there.]"]
    images = [image for message in messages for image in message.images][-MAX_IMAGES:] if sees_images else []
    return [
        {"type": "text", "text": "\n\n".join(filter(None, texts))},
        *({"type": "image", "mimeType": image.media_type, "data": image.base64} for image in images),
    ]
