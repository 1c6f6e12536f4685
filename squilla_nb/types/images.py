"""Prepares images for a model: scales them down, or describes them in text for a model that takes none."""

import base64
import dataclasses
import io
import sys
from collections.abc import Iterable
from typing import Any

from ..text import one_line, paragraphs
from .messages import Display, Image, Message

MAX_SIDE = 1024  # pixels
MAX_BYTES = 3_000_000
MAX_PER_RESULT = 6
MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_TAKEN_BY_ALL = ("image/png", "image/jpeg", "image/webp")  # Gemini takes no GIF in a result


def for_model(data: bytes, media_type: str, description: str) -> Image | None:
    """Return the image scaled to our limits, or None if that fails. Scaling needs Pillow, which matplotlib brings."""
    try:
        import PIL.Image
    except ImportError:
        pass
    else:
        try:
            with PIL.Image.open(io.BytesIO(data)) as picture:
                if max(picture.size) > MAX_SIDE or media_type not in _TAKEN_BY_ALL or len(data) > MAX_BYTES:
                    picture.thumbnail((MAX_SIDE, MAX_SIDE))
                    photo, buffer = media_type == "image/jpeg", io.BytesIO()
                    picture.convert("RGB" if photo else "RGBA").save(buffer, "JPEG" if photo else "PNG")
                    data, media_type = buffer.getvalue(), media_type if photo else "image/png"
        except Exception:  # Pillow has an error for each way that a file can be damaged
            return None
    if len(data) > MAX_BYTES or media_type not in MEDIA_TYPES:
        return None
    return Image(media_type, base64.b64encode(data).decode("ascii"), description)


def pictures_in(displays: Iterable[Display]) -> tuple[Image, ...]:
    """Return the last MAX_PER_RESULT images in these displays, prepared for the model."""
    found = [(item, kind) for item in displays if (kind := next((k for k in MEDIA_TYPES if k in item.data), None))]
    images = []
    for display, kind in found[-MAX_PER_RESULT:]:
        data = display.data[kind]
        try:
            raw = data if isinstance(data, bytes) else base64.b64decode(data)
        except (TypeError, ValueError):
            continue
        images.append(for_model(raw, kind, display.words or caption(display)))
    return tuple(filter(None, images))


def picture_of(value: Any, description: str) -> Image | None:
    """Return an image of a matplotlib figure or axes, or of anything with a PNG or JPEG repr. Otherwise None.

    A figure is described by what it draws.
    """
    from ..text import charts

    if "matplotlib" in sys.modules and hasattr(figure := getattr(value, "figure", value), "savefig"):
        figure.savefig(buffer := io.BytesIO(), format="png", bbox_inches="tight")
        return for_model(buffer.getvalue(), "image/png", charts.described(figure) or description)
    for kind in ("png", "jpeg"):
        if hasattr(type(value), f"_repr_{kind}_") and (data := getattr(value, f"_repr_{kind}_")()):
            data = data[0] if isinstance(data, tuple) else data
            return for_model(base64.b64decode(data) if isinstance(data, str) else data, f"image/{kind}", description)
    return None


def has_picture(display: Display) -> bool:
    return any(kind in display.data for kind in MEDIA_TYPES)


def caption(display: Display) -> str:
    return one_line(str(display.data.get("text/plain", "a display")), 300)


def in_words(message: Message, keep: int = 0) -> Message:
    """Return the message with each image, but for the last `keep`, replaced by its description."""
    if (gone := len(message.images) - keep) <= 0:
        return message
    if (key := ("in words", keep)) not in message.encoded:
        notes = [f"[An image that you can't see: {image.description}]" for image in message.images[:gone]]
        text = paragraphs(message.text, *notes)
        message.encoded[key] = dataclasses.replace(message, text=text, images=message.images[gone:])
    described: Message = message.encoded[key]
    return described
