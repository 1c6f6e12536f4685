"""The commands that work on the conversation and its records."""

import dataclasses
from collections import Counter

from ... import _private
from ...features import abandoned_calls
from ...features.simplifying import simplified
from ...text import one_line, plural
from ...types import transcript
from ...types.messages import Message
from ...types.model import Request
from ...types.window import is_small, smallest
from .. import flags
from ..context.light import Lightener
from ..history.entries import StoredRecords
from ..history.state import turns_of
from ..session import Session
from ..setup.system_prompt import system_prompt
from ..tools.scratch.routing import why_not_confined
from ..view import NOTE
from .registry import command


@command("[PROMPT]")
def context(session: Session, rest: str) -> str:
    """Show all that the next request would hold."""
    state, namespace, conversation = session.catch_up(), session.shell.user_ns, session.dialogue.conversation
    window = smallest(session.settings.context_window, session.models.get().window)
    message = session.briefer(state, session.filled_in(rest or "(your prompt)", namespace)).message(window)
    messages = [*conversation.sent(), message.masked(session.mask)]
    skills = session.skills_for(rest, state)
    offered = conversation.archive.with_reader([*session.toolbox.offered(state, namespace), *skills.tools], window)
    confines = not why_not_confined(session.settings.confine)

    def system(window: int | None, in_blocks: bool = False) -> str:
        ours = system_prompt(session.folder, state, window, confines=confines, in_blocks=in_blocks)
        return session.mask(ours + skills.for_model(window))

    request = Request(system(window), messages, offered)
    if is_small(window):
        optional = session.toolbox.optional(rest).union(skills.tools)
        lightener = Lightener(system, optional, set(), session.models.get(), namespace)
        request = _as_sent(lightener.lightened(request, window))
    if note := abandoned_calls.note_for(conversation, request.messages):
        request = dataclasses.replace(request, messages=[*request.messages, Message("user", note)])
    total = f"About {transcript.tokens_in(request):,} tokens. Privacy: {state.privacy}. Nothing was sent."
    return f"{transcript.as_text(request)}\n\n{total}"


def _as_sent(light: Request) -> Request:
    from ...providers.quirks.code_blocks import in_blocks  # imported late, to keep %load_ext fast

    request = dataclasses.replace(light, messages=simplified(light.messages))
    return in_blocks(request) if request.code_blocks else request


@command("[N]")
def undo(session: Session, rest: str) -> str:
    """Restore what the latest turn that changed something changed, or the last N."""
    from . import undoing  # imported late, to keep %load_ext fast

    return undoing.undo(session, rest)


@command()
def keep(session: Session, _: str) -> str:
    """Make plain cells of the last turn's code."""
    from ..history.runs import key_of
    from . import keeping

    state = session.catch_up()
    marks, cells, meant = session.marks(state.document), state.document.cells, state.latest
    kept = keeping.Kept("")
    if (bound := marks.bound("keep")) is not None:
        meant = next((item for item in state.placed if key_of(item.entry, cells[item.index].place) in bound), None)
        advice = "This cell stays bound to the turn that it first kept. To keep another, use a new cell."
        kept = keeping.Kept(keeping.REPLACED if any(map(marks.is_replaced, bound)) else "", [advice])
    if meant and meant.entry.turn:
        kept = keeping.keep(session, state, meant, attended=_private.someone_is_there())
        if kept.text and bound is None:
            marks.add("keep", [key_of(meant.entry, cells[meant.index].place)])
    return f"\n{NOTE}".join([kept.text or "The last turn ran no code that worked.", *kept.notes])


@command()
def history(session: Session, _: str) -> str:
    """List the conversation's turns and maps."""
    state = session.catch_up()
    lines, conversation = [], state.conversation
    for number, (entry, turn) in enumerate(zip(conversation, turns_of(conversation), strict=True), 1):
        marks = [turn.status, turn.model, *["stale"] * bool(turn.stale)]
        lines.append(f"{number}. [{', '.join(marks)}] {one_line(turn.prompt, 200)}")
        counts = Counter((call.name, call.status) for call in turn.calls)
        calls = [f"{name} {state}" + (f" ×{count}" if count > 1 else "") for (name, state), count in counts.items()]
        lines += [f"   calls: {', '.join(calls)}"] if calls else []
        lines += [f"   → {one_line(session.mask(turn.text), 400)}"] if turn.text else []
        lines += [f"{NOTE}Undone, so the model is not sent this turn."] if entry.undone else []
    maps = [f"{NOTE}{line}" for entry in state.maps() for line in entry.lines()]
    return "\n".join([*(lines or ["No turns yet."]), *maps])


@command()
def refresh(session: Session, _: str) -> str:
    """Have every turn that is stale, or proves to be, ask the model when its cell next runs."""
    state = session.catch_up()
    records = StoredRecords(session.store, state.document.path)
    stale = [turn.id for turn in turns_of(state.conversation) if turn.stale]
    marks, cells = session.marks(state.document, saves=True), state.document.cells
    recorded = {item.entry.record.id for item in state.placed if item.entry.record}
    recorded |= {shown.id for cell in cells for shown in cell.records}
    recorded |= {entry.id for cell in cells if cell.asks_the_agent for entry in records.of_cell(cell)}
    if unmarked := sorted(id for id in recorded if not marks.wants_renewal(id)):
        marks.add("renew", unmarked)
    note = (
        f"\n{NOTE}Any {'other ' * bool(stale)}turn that proves stale when it next runs will ask at once. Now Run All."
    )
    if not stale:
        return "No turn in this conversation is stale." + note * bool(recorded)
    return f"{plural(len(stale), 'stale turn')} will ask the model when run again.{note}"


@command("FILE")
def export(session: Session, rest: str) -> str:
    """Write the conversation as Markdown (.md), or the code that ran as a notebook (.ipynb)."""
    from .export import exporting  # imported late, to keep %load_ext fast

    path, more = flags.next_word(rest)
    return exporting.export(session, rest if more else path)


@command("[off]", ["off"])
def compact(session: Session, rest: str) -> str:
    """Have the model sum up the turns above, and send that in their place. "off" sends them whole again."""
    from . import compacting  # imported late, to keep %load_ext fast

    return compacting.compact(session, rest)


@command()
def reset(session: Session, _: str) -> str:
    """Start a new conversation. Variables and settings stay."""
    session.dialogue.reset(session.cell_log.running())
    session.prompter.always.clear()
    return "The conversation is empty. Your variables and settings are unchanged."
