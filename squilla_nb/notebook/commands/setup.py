"""The commands that choose the tools, approval and privacy, and show the settings."""

import contextlib
import os

from ... import tools as tools_package
from ...journal.modes import PRIVACY_LEVELS
from ...text import few, one_line, plural
from ...types.cost import dollars
from ...types.errors import UsageError, suggest
from ...types.window import smallest
from .. import flags
from ..context.instructions import Instructions
from ..effects.copies import undo_folder
from ..history.state import NotebookState, turns_of
from ..session import Session
from ..setup.settings import APPROVALS
from ..tools.ask_user import ask_user
from ..tools.scratch.routing import why_not_confined
from ..view import NOTE
from . import serving
from .choosing_a_model import model_line
from .registry import COMMANDS, command
from .running import state_of

_SENT_UNASKED = {
    "samples": "Sent unasked: your cells, outputs and plots, and each variable's type, shape and first values.",
    "schema": "Sent unasked: your cells' code, and each variable's name, type, shape and columns.",
    "none": "Nothing is sent unasked.",
}


@command("[ask|auto|all|none]", APPROVALS)
def approve(session: Session, rest: str) -> str:
    """Choose who approves calls. This forgets each "always"."""
    session.kernel.read_project()
    if rest:
        if rest not in APPROVALS:
            raise UsageError(f'"%squilla approve" takes ask, auto, all or none, not "{rest}".')
        session.settings.approve = rest
        session.prompter.always.clear()
    return "\n".join([f"Approval: {_approval_line(session)}", *_limit_note(session, "approve")])


def _limit_note(session: Session, name: str) -> list[str]:
    note = session.settings.why_not(name, session.settings.wanted(name))
    return [NOTE + note] if note else []


def _approval_line(session: Session) -> str:
    always = ", ".join(sorted(session.prompter.always))
    setting = session.settings.approve
    name = f"the function {getattr(setting, '__name__', type(setting).__name__)}" if callable(setting) else setting
    return f"{name} (always allowed: {always})" if always else str(name)


def _confinement_line(session: Session) -> str:
    if why := why_not_confined(session.settings.confine):
        return f"Scratch code is not confined, as {why}. So it needs approval."
    return "Scratch code runs on a confined copy of the kernel, and needs no approval."


@command("[add|remove NAMES]", ["add", "remove"])
def tools(session: Session, rest: str) -> str:
    """List the tools, or change them for later turns."""
    namespace = session.shell.user_ns
    if not rest:
        offered = session.toolbox.offered(session.catch_up(), namespace)
        listed = [item for item in offered if item.function is not ask_user]  # nbval, which compares this, never has it
        width = max((len(item.name) for item in listed), default=0)
        lines = [f"{item.name:<{width}}  {item.concurrency:<5}  {one_line(item.description, 80)}" for item in listed]
        note = [f"{NOTE}ask_user lets the model put a question to you."] if len(listed) < len(offered) else []
        return "\n".join([*(lines or ["No tools."]), *note])
    action, *names = rest.replace(",", " ").split() or [""]
    if action not in ("add", "remove") or not names:
        raise UsageError('Write "%squilla tools", "%squilla tools add NAMES" or "%squilla tools remove NAMES".')
    if action == "add":
        found = {name: session.toolbox.find(name, namespace) for name in names}
        session.toolbox.removed -= set(names)
        session.toolbox.asked_for |= set(names)
        own = [name for name, item in found.items() if item is not session.toolbox.builtin.get(name)]
        session.toolbox.added = list(dict.fromkeys([*session.toolbox.added, *own]))
    else:
        known = [*session.toolbox.builtin, *session.toolbox.added]
        for name in set(names).difference(known):
            raise UsageError(f'"{name}" is not among the tools.{suggest(name, known)} List them with "%squilla tools".')
        session.toolbox.removed |= set(names).difference(session.toolbox.added)
        session.toolbox.added = [name for name in session.toolbox.added if name not in names]
    return f"Tools: {_tool_names(session, session.catch_up())}"


def _tool_names(session: Session, state: NotebookState) -> str:
    builtin = (name for name, item in session.toolbox.offered_builtins(state).items() if item.function is not ask_user)
    return ", ".join(dict.fromkeys([*builtin, *session.toolbox.added])) or "none"


@command("[add NAME COMMAND...|add NAME URL|add FILE|remove NAME]", ["add", "list", "remove"])
def mcp(session: Session, rest: str) -> str:
    """List, connect or disconnect MCP servers."""
    servers = session.toolbox.mcp_servers
    action, rest = flags.next_word(rest)
    name, server = flags.next_word(rest)
    if action == "add" and name:
        if not server and not name.endswith(".json") and not os.path.isfile(name):
            raise UsageError(f'Give its command or URL, as in "%squilla mcp add {name} uvx some-server".')
        connected = {name: tools_package.mcp(name, server)} if server else tools_package.mcp_servers(name)
        for name, added in connected.items():
            if earlier := servers.get(name):
                earlier.close()
            servers[name] = added
    elif action == "remove" and name and not server:
        if name not in servers:
            raise UsageError(
                f'No MCP server is named "{name}".{suggest(name, servers)} List them with "%squilla mcp list".'
            )
        servers.pop(name).close()
    elif action not in ("", "list") or name:
        raise UsageError(f'Write "%squilla mcp {COMMANDS["mcp"].usage}".')
    lines = (f"{name}: {', '.join(item.name for item in server) or 'no tools'}" for name, server in servers.items())
    return "\n".join(lines) or "No MCP servers."


@command("[samples|schema|none]", PRIVACY_LEVELS)
def privacy(session: Session, rest: str) -> str:
    """Choose what is sent unasked."""
    if rest and rest not in PRIVACY_LEVELS:
        raise UsageError(f'"%squilla privacy" takes samples, schema or none, not "{rest}".')
    before = session.settings.privacy
    session.kernel.read_project()
    if rest:
        session.settings.privacy = rest
    level = session.settings.privacy
    lines = [f"Privacy: {level}. {_SENT_UNASKED[level]}", *_limit_note(session, "privacy")]
    if level != "samples":
        lines.append("You see each output of code, commands, reads and searches before it is sent, even with -y.")
    if PRIVACY_LEVELS.index(level) > PRIVACY_LEVELS.index(before):
        session.prompter.always -= {name for name in session.prompter.always if name.startswith("output of")}
        if session.book.finished():
            lines.append(NOTE + 'Earlier questions and answers are still sent. "%squilla reset" drops them.')
    if not rest and (note := session.catch_up().privacy_note):
        lines.append(NOTE + note)
    return "\n".join(lines)


def _document_line(state: NotebookState) -> str:
    document = state.document
    if state.has_link:
        return "Notebook: as on the screen, through the link. The agent can edit cells."
    if document.origin == "file" and document.path is None:
        return "Notebook: as Colab's page gives it. The agent proposes cells, and can't edit them."
    source = f"{document.path.name} as last saved, and " if document.origin == "file" and document.path else ""
    if state.run.request.is_from_vscode and state.run.request.link:
        advice = 'The link did not answer. Run "squilla install-vscode" again, and reload the window.'
    elif state.run.request.is_from_vscode:
        advice = 'In VS Code, run "squilla install-vscode" in its terminal to let the agent see and edit unsaved cells.'
    elif state.run.request.link:
        advice = "The link did not answer. Reload the page; if that fails, install one version in server and kernel."
    else:
        advice = "To let the agent edit cells, install squilla-nb where JupyterLab or Notebook 7 is, and reload."
    return f"Notebook: {source}the cells that have run. {advice}"


def _instructions_line(session: Session) -> str:
    window = session.settings.context_window
    with contextlib.suppress(UsageError):  # a misnamed model is the very thing that status should show
        window = smallest(window, session.models.get().window)
    return Instructions(session.folder).described(window)


def _skills_lines(session: Session) -> list[str]:
    found = session.find_skills()
    names = [f'Skills: {few(found.by_name)}. "%squilla skills" describes them.'] if found.by_name else []
    return [*names, *found.warnings.values()]


@command("[NAME]")
def status(session: Session, rest: str) -> str:
    """Show the model, approval, tools, cost and background turns, or one of those turns."""
    from . import refreshing  # imported late, to keep %load_ext fast

    background = [f"{NOTE}{state_of(session, handle)}" for handle in session.background_turns.named(rest)]
    if rest:
        return "\n".join(background)
    state = session.catch_up()
    turns = turns_of(state.conversation)
    used = session.dialogue.conversation.usage
    cost = "" if used.cost is None else f"; {dollars(used.cost)}"
    answered = f", last answered by {turns[-1].model}" if turns else ""
    cached = f"({used.cache_read_tokens:,} cached)"
    lines = [
        f"Model: {model_line(session)}",
        f"Approval: {_approval_line(session)}",
        f"Privacy: {session.settings.privacy}",
        f"Tools: {_tool_names(session, state)}",
        f"Conversation: {plural(len(turns), 'turn')}{answered}",
        f"{NOTE}Used: {used.input_tokens:,} tokens in {cached}, {used.output_tokens:,} out{cost}",
        NOTE + _document_line(state),
        NOTE + _confinement_line(session),
    ]
    lines += [NOTE + line for line in [*serving.status_lines(session), *session.kernel.origins.lines()]]
    lines += [NOTE + line for line in refreshing.status_lines(session, state)]
    lines += [NOTE + state.privacy_note] if state.privacy_note else []
    lines += [NOTE + files] if state.privacy != "none" and (files := _instructions_line(session)) else []
    lines += [NOTE + line for line in _skills_lines(session)]
    lines += [NOTE + refusal for refusal in Instructions(session.folder).refusals]
    lines.append(f"{NOTE}Copies of files for undo: {undo_folder()}, up to {session.settings.undo_disk_mb:,} MB.")
    if abandoned := session.dialogue.conversation.still_running():
        lines.append(f"Abandoned and still running: {', '.join(abandoned)}")
    return "\n".join([*lines, *background])
