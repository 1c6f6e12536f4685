"""Completes a call's result with what the call printed and displayed."""

import dataclasses
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from ..runtime.executors.thread import off_loop
from ..runtime.output import Output, text_of
from ..runtime.scopes import Scope
from ..text import paragraphs
from ..text.outputs import readable
from ..text.screen import ends_of
from ..types.images import caption, has_picture, pictures_in
from ..types.limits import MAX_RESULT
from ..types.messages import FROM_WORKERS, NO_OUTPUT, Display, Result

# Gives the result for what was printed. It sets `printed` if that is for the user only.
ResultFor = Callable[[str], Result]
SHOWN = "[Shown to the user"  # starts the remark that follows a plot or a table in a result


async def finished(result_for: ResultFor, output: Output) -> Result:
    """Return the result with each display's content and pictures, and with what worker processes printed."""
    result = await _whole(result_for, output)
    return result if len(result.text) <= MAX_RESULT else _without_middle(result)


def _without_middle(result: Result) -> Result:
    """Drop the middle of a result that is too large to mask, record and keep."""
    head, tail = ends_of(result.text, MAX_RESULT)
    lost = len(result.text) - len(head) - len(tail)
    text = f"{head}\n[… {lost:,} characters were not kept, as a result may have {MAX_RESULT:,} …]\n{tail}"
    return dataclasses.replace(result, text=text, former=result.former or (lambda: result))


async def _whole(result_for: ResultFor, output: Output) -> Result:
    if displays := output.displays():
        result = await off_loop(lambda: _with_displays(result_for, output, displays), Scope())  # even after a stop
    else:
        result = result_for(output.text())
    if workers := output.workers.text():
        if result_for(workers).printed:
            return dataclasses.replace(result, printed=paragraphs(result.printed, workers))
        return dataclasses.replace(result, text=result.text + FROM_WORKERS + workers)
    return result if result.text else dataclasses.replace(result, text=NO_OUTPUT)


def _with_displays(result_for: ResultFor, output: Output, displays: tuple[Display, ...]) -> Result:
    result = result_for(output.with_displays(_for_model))
    if result.printed:  # the tool has returned a value, so its prints are not sent
        text = paragraphs(result.text, *map(_for_model, displays))
        result = dataclasses.replace(result, text=text, printed=output.text())
    dropped = (
        output.displays_dropped and f"[The first {output.displays_dropped:,} displays were not kept for the user.]"
    )
    drawn = {display.words for display in displays if has_picture(display)}  # a figure may be both shown and returned
    images = (*(image for image in result.images if image.description not in drawn), *pictures_in(displays))
    return dataclasses.replace(result, text=paragraphs(result.text, dropped or ""), images=images, displays=displays)


def _for_model(display: Display) -> str:
    """Return a display's text. A picture's words go with the picture, since records never compare what is drawn."""
    text = readable(display.data) if has_picture(display) else text_of(display)
    if has_picture(display) and "\n" not in text:
        return f"{SHOWN}: {caption(display)}]"
    return text and f"{text}\n{SHOWN}]"


@dataclass(frozen=True)
class Rendering:
    """How a call's result is worded. A replay takes the wording that its record was made with."""

    version: int | None = None  # of that record's; None for a live call
    reads_objects: bool = True  # a returned table or chart is read, and not just turned into a str
    finished: Callable[[ResultFor, Output], Awaitable[Result]] = field(default_factory=lambda: finished)
