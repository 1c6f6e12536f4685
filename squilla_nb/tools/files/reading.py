"""read_file: a range of a text file, notebook or document, or an image."""

import dataclasses
import functools
import warnings
from collections.abc import Callable
from pathlib import Path

from ...text import one_line, textfile
from ...types import images
from ...types.errors import ToolError
from ...types.messages import Result
from .excerpts import Range, excerpt, with_guess
from .workspace import Workspace

MAX_IMAGE = 50_000_000  # bytes
MAX_PIXELS = 50_000_000
IMAGE_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".bmp": "image/bmp",
    ".tif": "image/tiff",
    ".tiff": "image/tiff",
}


def read(workspace: Workspace, path: Path, wanted: Range, named: str, part: str) -> Result:
    """Read part of a file. `named` is its encoding, or empty."""
    if min(wanted) < 1:
        raise ToolError("start, lines and column count from 1.")
    try:
        " ".encode(named or "utf-8")
    except (LookupError, ValueError):
        raise ToolError(f'There is no encoding "{one_line(named, 40)}". Give one such as cp1250 or gbk.') from None
    name, size = workspace.name(path), workspace.require_file(path)
    if media_type := IMAGE_TYPES.get(path.suffix.lower()):
        return _image(path, name, size, media_type)
    workspace.note_seen(path)  # before the read, so that a change during it counts as a change
    from .documents import kinds, reading  # imported late, to keep %load_ext fast

    as_text = functools.partial(_as_text, path, name, size, wanted, named)
    if (kind := kinds.kind_of(path)) is None:
        return as_text()
    result = reading.read(reading.ReadRequest(path, name, kind, part, wanted, named))
    return dataclasses.replace(result, former=functools.partial(_or_its_error, as_text))


def _as_text(path: Path, name: str, size: int, wanted: Range, named: str) -> Result:
    if (opened := textfile.open_text(path, named)) is None:
        with path.open("rb") as file:
            kind = textfile.binary_kind(file.read(32))
        raise ToolError(f"Not text: {name} is {kind} ({size:,} bytes). Open it with Python code.")
    stream, encoding = opened
    with stream:
        text = excerpt(stream, name, wanted)
    return Result(text if named else with_guess(text, encoding))


def _or_its_error(read: Callable[[], Result]) -> Result:
    try:
        return read()
    except (ToolError, OSError) as error:
        return Result(str(error), "error")


def _image(path: Path, name: str, size: int, media_type: str) -> Result:
    if size > MAX_IMAGE:
        raise ToolError(f"{name} has {size:,} bytes, and the limit for images is {MAX_IMAGE:,}. Plot it with Python.")
    if media_type != "image/jpeg" and _has_too_many_pixels(path):  # a JPEG is scaled as it is unpacked
        raise ToolError(f"{name} is over the limit of {MAX_PIXELS:,} pixels. Scale it down with Python code.")
    if (image := images.for_model(path.read_bytes(), media_type, f"the file {name}")) is None:
        raise ToolError(f"{name} is damaged, or needs Pillow to convert it. Open it with Python code.")
    return Result(f"[The image {name}, {size:,} bytes]", images=(image,))


def _has_too_many_pixels(path: Path) -> bool:
    """Whether the image's header states more than MAX_PIXELS. A small file may unpack to gigabytes."""
    try:
        import PIL.Image
    except ImportError:
        return False  # nothing will unpack it
    try:
        with warnings.catch_warnings(action="ignore"), PIL.Image.open(path) as picture:
            return bool(picture.width * picture.height > MAX_PIXELS)
    except Exception as error:  # damage is reported when it is read
        return isinstance(error, PIL.Image.DecompressionBombError)
