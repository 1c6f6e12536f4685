"""Words a replayed call's result as the release that recorded it did. Its results must never change."""

import dataclasses

from ..engine.call_output import Rendering, ResultFor
from ..runtime.executors.thread import off_loop
from ..runtime.output import Output
from ..runtime.scopes import Scope
from ..text import as_on_screen, paragraphs
from ..types.images import caption, pictures_in
from ..types.messages import NO_OUTPUT, Result
from .record import Record


def rendering_of(record: Record) -> Rendering:
    """Return how a replay must word its calls' results, to compare them with this record's."""
    if record.rendering == 1:
        return Rendering(1, reads_objects=False, finished=_finished_in_rendering_1)
    return Rendering(record.rendering)


async def _finished_in_rendering_1(result_for: ResultFor, output: Output) -> Result:
    result = result_for(output.text(as_on_screen))
    if not (displays := output.displays()):
        return result if result.text else dataclasses.replace(result, text=NO_OUTPUT)
    images = await off_loop(lambda: pictures_in(displays), Scope())
    notes = [f"[Shown to the user: {caption(display)}]" for display in displays]
    if output.displays_dropped:
        notes.insert(0, f"[{output.displays_dropped:,} earlier displays were not kept.]")
    text = paragraphs(result.text, *notes)
    return dataclasses.replace(result, text=text, images=result.images + images, displays=displays)
