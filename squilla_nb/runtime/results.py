"""Turns what a function returned or raised into text for the model."""

import asyncio
import functools
import inspect
import json
import os
import re
import traceback
from collections.abc import Awaitable, Callable
from typing import Any

from ..text import clip
from ..types.errors import ToolError
from ..types.messages import Result
from .context import own_call
from .returned import ObjectReader, as_str
from .scopes import call_in

_LIBRARY_FRAME = re.compile(r"\n  (?:(?!<cell>)\S.*, line \d+, in .*(?:\n    .*)?|\[\d+ more\])")
_HIDDEN_FOLDERS = tuple(
    folder + os.sep for folder in (os.path.dirname(os.path.dirname(__file__)), os.path.dirname(asyncio.__file__))
)


def plain(value: Any, fallback: Callable[[Any], str] = as_str) -> Any:
    """Return a value as JSON data. `fallback` gives the text of each part that JSON has no form for."""
    import pydantic_core

    if type(value).__module__ == "numpy" and value.size <= 10_000:
        return value.tolist()
    return pydantic_core.to_jsonable_python(value, fallback=fallback)


class RewordedText(str):
    """Text from a tool that must go on returning a str. `former` is how earlier releases worded it."""

    former: str


def to_result(value: object, reads_objects: bool) -> Result:
    if isinstance(value, RewordedText):
        return Result(str(value), former=functools.partial(Result, value.former))
    if isinstance(value, Result):
        return value
    if value is None or isinstance(value, str):
        return Result(value or "")
    reader = ObjectReader()
    as_data = functools.partial(plain, fallback=reader.text_of if reads_objects else as_str)
    try:
        if isinstance(value, dict | list | tuple | int | float):
            try:
                return Result(json.dumps(value, ensure_ascii=False, default=as_data), images=tuple(reader.images))
            except TypeError:  # keys that JSON lacks, such as dates and tuples
                reader.images.clear()
        data = as_data(value)
        text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
        return Result(text, images=tuple(reader.images))
    except Exception as error:
        raise ToolError(
            f"The tool ran, but its {type(value).__name__} can't be sent to the model ({summary(error)}). "
            "It must return text, data that fits JSON, a table, a chart or a picture."
        ) from None


def invoke(function: Callable[[], Any], reads_objects: bool) -> Result:
    """Call a function and convert its value to a Result. Both happen on the executor, as converting can be slow."""
    value = function()
    return to_result(asyncio.run(_until_stopped(value)) if inspect.isawaitable(value) else value, reads_objects)


async def invoke_async(function: Callable[[], Awaitable[Any]], reads_objects: bool) -> Result:
    return to_result(await function(), reads_objects)


async def _until_stopped(awaitable: Awaitable[Any]) -> Any:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    unsubscribe = own_call().scope.subscribe(lambda: call_in(loop, task.cancel))
    try:
        return await awaitable
    finally:
        unsubscribe()


def summary(error: BaseException) -> str:
    try:
        message = str(error)
    except Exception:
        message = ""
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def describe(error: BaseException) -> str:
    """Format an error for the model: its message, then the first and last few frames that are not ours."""
    if isinstance(error, ToolError):
        return str(error)
    lines = [clip(summary(error), 8_000)]
    if isinstance(error, SyntaxError) and error.text:
        lines.append(f"    {error.text.strip()[:200]}")
    if isinstance(error, RuntimeError) and "different" in lines[0] and "loop" in lines[0]:
        lines.append("This object belongs to the kernel's event loop, which runs only while a cell awaits the turn.")
    # Python keeps each file whose line is looked up, so only the lines that are shown are.
    stack = traceback.StackSummary.extract(traceback.walk_tb(error.__traceback__), lookup_lines=False)
    frames = [frame for frame in stack if not _is_internal(frame.filename)]
    if frames:
        lines.append("Traceback (most recent call last):")
    for index, frame in enumerate(frames):
        if index < 3 or index >= len(frames) - 2:
            lines.append(f"  {_short_name(frame.filename)}, line {frame.lineno}, in {frame.name}")
            lines += [f"    {frame.line[:200]}"] if frame.line else []
        elif index == 3:
            lines.append(f"  [{len(frames) - 5} more]")
    if error.__cause__ is not None:
        lines.append(f"Caused by {clip(summary(error.__cause__), 1_000)}")
    return "\n".join(lines)


def failed_line(text: str) -> int | None:
    """Return the line of a cell's code at which it failed, from an error as `describe` wrote it."""
    found = re.search(r"^  <cell>, line (\d+), in <module>$", text, re.MULTILINE)
    return int(found[1]) if found else None


def without_library_frames(text: str) -> str:
    """Return a result in which an error, as `describe` wrote it, names only the lines of cells."""
    return _LIBRARY_FRAME.sub("", text)


def _is_internal(path: str) -> bool:
    return path.startswith(_HIDDEN_FOLDERS) or f"{os.sep}IPython{os.sep}" in path


def _short_name(path: str) -> str:
    """Shorten a frame's path. A cell's becomes "<cell>", since it holds a process id that differs in each run."""
    if re.search(r"ipykernel_\d+|<ipython-input", path):
        return "<cell>"
    return path.rpartition(f"site-packages{os.sep}")[2]
