"""The commands of %squilla. Each returns the text to print, and none starts a turn."""

import dataclasses
import getpass
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .. import _private
from .. import tools as tools_package
from ..core import transcript
from ..core.conversation import Conversation
from ..core.cost import dollars
from ..core.errors import UsageError, suggest
from ..core.messages import Message
from ..core.model import Request
from ..core.text import one_line, plural
from ..core.turn import masked_message
from ..providers import PROVIDERS, keys
from . import flags
from .session import Session
from .settings import APPROVALS, PRIVACY_LEVELS

_SENT_UNASKED = {
    "samples": "Sent unasked: your cells, outputs and plots, and each variable's type, shape and first values.",
    "schema": "Sent unasked: your cells' code, and each variable's name, type, shape and columns.",
    "none": "Nothing is sent unasked.",
}


@dataclass(frozen=True)
class Command:
    run: Callable[[Session, str], str]
    usage: str
    completions: Sequence[str]


COMMANDS: dict[str, Command] = {}
_Run = Callable[[Session, str], str]


def command(usage: str = "", completions: Sequence[str] = ()) -> Callable[[_Run], _Run]:
    def register(run: _Run) -> _Run:
        COMMANDS[run.__name__] = Command(run, usage, completions)
        return run

    return register


def dispatch(session: Session, line: str) -> str:
    name, rest = flags.next_word(line)
    rest = rest if name == "context" else re.sub(r"(^|\s+)#.*", "", rest)
    if name in ("", "help", "-h", "--help"):
        return overview()
    if (found := COMMANDS.get(name)) is None:
        hint = suggest(name, COMMANDS) or " To ask the agent, use %agent."
        raise UsageError(f'%squilla has no command "{name}".{hint} The commands are {", ".join(COMMANDS)}.')
    if rest and not found.usage:
        raise UsageError(f'"%squilla {name}" takes nothing after it.')
    return found.run(session, rest.strip())


def overview() -> str:
    return "\n".join(
        f"%squilla {name} {item.usage}".rstrip() + f"\n    {item.run.__doc__}" for name, item in COMMANDS.items()
    )


@command("[SPEC] [--base-url URL]", [*PROVIDERS, "--base-url"])
def model(session: Session, rest: str) -> str:
    """Choose the model, or show it."""
    given, rest = flags.parse(rest, [flags.BASE_URL])
    written, rest = flags.next_word(rest)
    later, rest = flags.parse(rest, [flags.BASE_URL])
    if rest:
        raise UsageError(f'"{rest}" is one word too many. Write "%squilla model PROVIDER:NAME [--base-url URL]".')
    if written or given:
        spec = session.read_spec(written, session.shell.user_ns) if written else session.settings.model
        chosen = session.choose_model(spec, (given | later).get(flags.BASE_URL))
        if (variable := chosen.key_wanted) and _private.someone_can_type():
            _ask_for_key(session, variable)
    return "\n".join(filter(None, [f"Model: {_model_line(session)}", session.model().missing()]))


def _ask_for_key(session: Session, variable: str) -> None:
    """The prompt is hidden, so the key lands in no output."""
    if key := keys.checked(getpass.getpass(f"{variable} (hidden; Enter skips): "), variable, "the prompt"):
        keys.typed[variable] = dataclasses.replace(key, source='"%squilla model", which will ask again')
        session.masker.add(f"${variable}", key.value)
        if input(f"Save it in {keys.saved_file()}, which only you can read? [y/n] ").strip().lower() in ("y", "yes"):
            keys.save(key)


def _model_line(session: Session) -> str:
    spec, url = session.settings.model, session.base_url_for(session.settings.model)
    if not isinstance(spec, str):
        return session.model().label
    address = re.sub(r"(?<=//)[^/]*@|[?].*", "", url)  # a password or key in it must not land in the notebook
    if spec and ":" not in spec and spec != "local":
        spec = f"{spec} ({session.model().label})"
    return (spec or "local (none is named)") + (f" at {address}" if address else "")


@command("[ask|all|none]", APPROVALS)
def approve(session: Session, rest: str) -> str:
    """Choose who approves calls. This forgets each "always"."""
    if rest:
        if rest not in APPROVALS:
            raise UsageError(f'"%squilla approve" takes ask, all or none, not "{rest}".')
        session.settings.approve = rest
        session.person.always.clear()
    return f"Approval: {_approval_line(session)}"


def _approval_line(session: Session) -> str:
    always = ", ".join(sorted(session.person.always))
    return f"{session.settings.approve}" + (f" (always allowed: {always})" if always else "")


@command("[add|remove NAMES]", ["add", "remove"])
def tools(session: Session, rest: str) -> str:
    """List the tools, or change them for later turns."""
    namespace = session.shell.user_ns
    if not rest:
        offered = session.tools(namespace)
        width = max((len(item.name) for item in offered), default=0)
        lines = (f"{item.name:<{width}}  {item.concurrency:<5}  {one_line(item.description, 80)}" for item in offered)
        return "\n".join(lines) or "No tools."
    action, *names = rest.replace(",", " ").split() or [""]
    if action not in ("add", "remove") or not names:
        raise UsageError('Write "%squilla tools", "%squilla tools add NAMES" or "%squilla tools remove NAMES".')
    if action == "add":
        found = {name: session.find_tool(name, namespace) for name in names}
        session.removed -= set(names)
        own = [name for name, item in found.items() if item is not session.builtin.get(name)]
        session.added = list(dict.fromkeys([*session.added, *own]))
    else:
        known = [*session.builtin, *session.added]
        for name in set(names).difference(known):
            raise UsageError(f'"{name}" is not among the tools.{suggest(name, known)} List them with "%squilla tools".')
        session.removed |= set(names).difference(session.added)
        session.added = [name for name in session.added if name not in names]
    return f"Tools: {_tool_names(session)}"


def _tool_names(session: Session) -> str:
    builtin = [name for name in session.builtin if name not in session.removed]
    return ", ".join(dict.fromkeys([*builtin, *session.added])) or "none"


@command("[add NAME COMMAND...|add NAME URL|add FILE|remove NAME]", ["add", "list", "remove"])
def mcp(session: Session, rest: str) -> str:
    """List, connect or disconnect MCP servers."""
    servers = session.mcp_servers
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


@command("[PROMPT]")
def context(session: Session, rest: str) -> str:
    """Show all that the next request would hold."""
    namespace, conversation = session.shell.user_ns, session.conversation
    message = session.next_message(rest or "(your prompt)", namespace)
    waiting = [Message("user", text) for text in conversation.steering]
    new = [masked_message(item, session.mask) for item in [message, *waiting]]
    offered = [*session.tools(namespace), *conversation.archive.tools]
    request = Request(session.mask(session.system_prompt()), [*conversation.sent, *new], offered)
    if note := conversation.abandoned_note():
        request = dataclasses.replace(request, messages=[*request.messages, note])
    total = f"About {transcript.tokens_in(request):,} tokens. Privacy: {session.settings.privacy}. Nothing was sent."
    return f"{transcript.as_text(request)}\n\n{total}"


@command("[samples|schema|none]", PRIVACY_LEVELS)
def privacy(session: Session, rest: str) -> str:
    """Choose what is sent unasked."""
    if rest and rest not in PRIVACY_LEVELS:
        raise UsageError(f'"%squilla privacy" takes samples, schema or none, not "{rest}".')
    before, level = session.settings.privacy, rest or session.settings.privacy
    session.settings.privacy = level
    lines = [f"Privacy: {level}. {_SENT_UNASKED[level]}"]
    if level != "samples":
        lines.append("You see each output of code, commands, reads and searches before it is sent, even with -y.")
    if PRIVACY_LEVELS.index(level) > PRIVACY_LEVELS.index(before):
        session.person.always -= {name for name in session.person.always if name.startswith("output of")}
        lines.append('Earlier messages are not cleaned, and go with each request. "%squilla reset" drops them.')
    return "\n".join(lines)


@command()
def undo(session: Session, _: str) -> str:
    """Restore what the latest turn that changed something changed."""
    changes, session.undoable = session.undoable, None
    if changes is None:
        return "Nothing to undo. Only the latest turn that changed something is kept."
    report = changes.undo()
    session.notes.append(f"The user undid your latest changes.\n{report}")
    return report


@command()
def keep(session: Session, _: str) -> str:
    """Put the last turn's code that worked into a new cell."""
    calls = session.conversation.turns[-1].calls if session.conversation.turns else ()
    worked = [str(call.arguments["code"]) for call in calls if (call.name, call.status) == ("run_python", "ok")]
    if not worked:
        return "The last turn ran no code that worked."
    code = session.mask("\n\n".join(piece.strip("\n") for piece in worked))
    session.shell.set_next_input(code)
    return code


@command()
def status(session: Session, _: str) -> str:
    """Show the model, approval, tools tokens and cost."""
    turns = session.conversation.turns
    used = session.conversation.usage
    cost = "" if used.cost is None else f"; {dollars(used.cost)}"
    answered = f", last answered by {turns[-1].model}" if turns else ""
    lines = [
        f"Model: {_model_line(session)}",
        f"Approval: {_approval_line(session)}",
        f"Privacy: {session.settings.privacy}",
        f"Tools: {_tool_names(session)}",
        f"Conversation: {plural(len(turns), 'turn')}{answered}",
        f"Used: {used.input_tokens:,} tokens in ({used.cache_read_tokens:,} cached), {used.output_tokens:,} out{cost}",
    ]
    if abandoned := session.conversation.still_running():
        lines.append(f"Abandoned and still running: {', '.join(abandoned)}")
    return "\n".join(lines)


@command()
def history(session: Session, _: str) -> str:
    """List the conversation's turns."""
    lines = []
    for number, turn in enumerate(session.conversation.turns, 1):
        lines.append(f"{number}. [{turn.status}, {turn.model}] {one_line(turn.prompt, 200)}")
        counts = Counter((call.name, call.status) for call in turn.calls)
        calls = [f"{name} {state}" + (f" ×{count}" if count > 1 else "") for (name, state), count in counts.items()]
        lines += [f"   calls: {', '.join(calls)}"] if calls else []
        lines += [f"   → {one_line(session.mask(turn.text), 400)}"] if turn.text else []
    return "\n".join(lines) or "No turns yet."


@command()
def reset(session: Session, _: str) -> str:
    """Start a new conversation. Variables and settings stay."""
    earlier, session.conversation = session.conversation, Conversation()
    session.conversation.abandoned = earlier.abandoned
    session.person.always.clear()
    session.notes.clear()
    return "The conversation is empty. Your variables and settings are unchanged."
