"""Sends fewer images to a server that refuses some, and descriptions to a model that takes none."""

import dataclasses
import operator
import re
from collections.abc import Sequence

from ..engine.interfaces import ActiveRequest, Send
from ..text import one_line, plural
from ..types.errors import ModelError
from ..types.images import in_words
from ..types.messages import Message
from ..types.model import Model, Reply, Request

# A server that says this can see, and objects only to these images.
_ABOUT_THESE_IMAGES = re.compile(
    r"too (many|large|small|big)|exceed|invalid[ _](base64[ _])?image|could not process|corrupt|pars(e|ing)[ _]error",
    re.IGNORECASE,
)


async def images_within_limits(model: Model, run: ActiveRequest, send: Send, request: Request) -> Reply:
    """Send the request. While it is refused, describe the older half of its images in words, and try again.

    Refusals vary too much to read a limit from them. An image that had to go is described in later requests too.
    """
    if not any(map(operator.attrgetter("images"), request.messages)):
        return await send(request)
    if not model.sees_images:
        return await send(dataclasses.replace(request, messages=list(map(in_words, request.messages))))
    key = ("as sent to", model.label)
    messages: list[Message] = [message.encoded.get(key, message) for message in request.messages]
    count = kept = sum(len(message.images) for message in messages)
    refusal: ModelError | None = None
    while True:
        try:
            reply = await send(dataclasses.replace(request, messages=messages))
            break
        except ModelError as error:
            if not kept or not _may_be_about_images(error):
                raise
            refusal, kept = error, kept // 2
            messages = _with_newest_images(messages, kept)
    model.has_seen_an_image |= kept > 0
    if refusal:
        for original, sent in zip(request.messages, messages, strict=True):
            if sent is not original:
                original.encoded[key] = sent
        is_blind = not model.has_seen_an_image and refusal.status != 413
        if is_blind and not _ABOUT_THESE_IMAGES.search(str(refusal)):
            model.sees_images = False
            run.turn.notice("This model does not take images, so it gets descriptions of them.")
        else:
            cause = one_line(refusal._server_message or str(refusal.status), 120).rstrip(".")
            gone = plural(count - kept, "image")
            run.turn.notice(f"The server refused the images ({cause}), so the oldest {gone} went as words instead.")
    return reply


def _may_be_about_images(error: ModelError) -> bool:
    return not error.overflow and (error.status in (400, 413, 415, 422) or "image" in str(error).lower())


def _with_newest_images(messages: Sequence[Message], count: int) -> list[Message]:
    kept = []
    for message in reversed(messages):
        kept.append(in_words(message, keep=count))
        count = max(0, count - len(message.images))
    return kept[::-1]
