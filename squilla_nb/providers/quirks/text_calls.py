"""Finds tool calls that a model wrote into its text and that the server did not parse."""

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...text import one_line
from ...types.messages import CallRequest
from ...types.tool import Tool
from .. import wire
from . import forms, mending
from .forms import FORMS, CallForm, Written
from .quoting import is_quoted

_TAGS = tuple(dict.fromkeys(opener for form in FORMS for opener in form.openers))
_TAG = re.compile("|".join(map(re.escape, _TAGS)))
_CLOSERS = re.compile(
    r"(?:\s*(?:</(?:\w+:)?(?:tool|function|invoke)\w*>|<[|｜](?:/tool_call|tool[_▁]calls?[_▁]end|eo[mt]_id)[|｜]>"
    r"|\[/TOOL_CALLS\]|\[END_TOOL_REQUEST\]))*",
    re.IGNORECASE,
)
_BETWEEN_CALLS = re.compile(r"[\s;,]*")
_FIRST_KEYS = (*forms.NAME_KEYS, "tool_calls", "arguments", "parameters", "type", "id")
_BARE_NAME = re.compile(r"""(?:["'](?:name|tool|tool_name)["']\s*:\s*["']|^[\s\[]*)([\w.-]+)""")
MAX_QUOTED = 200  # per reply. Checking one rereads all the text before it, so any more are assumed to be quoted


@dataclass(frozen=True)
class TextCalls:
    """The calls in a reply. `prose` came before them, and `made_up` after."""

    prose: str
    calls: tuple[CallRequest, ...]
    form: CallForm
    written: str
    made_up: str


class CallFinder:
    """Finds calls of these tools. Without `bare`, a call must have a tag."""

    def __init__(self, tools: Sequence[Tool], *, bare: bool) -> None:
        self._tools = tools
        self._start, self._bare_starts = _starts(tuple(tool.name for tool in tools), bare)

    def next_start(self, text: str, at: int = 0) -> int | None:
        """Return where the next thing that looks like a call begins."""
        return found.start() if (found := self._start.search(text, at)) else None

    def unfinished_start(self, text: str, at: int) -> int:
        """Return the index of a tail that may yet become the start of a call, or else the text's length."""
        for found in re.compile(r"[<\[]|^[ \t]*\S", re.MULTILINE).finditer(text, max(at, len(text) - 80)):
            tail, opens_line = text[found.start() :], text[found.start() - 1 : found.start()] in ("", "\n")
            if any(tag.startswith(tail.lstrip()) for tag in _TAGS):
                return found.start()
            compact = "".join(tail.split()).replace("'", '"')
            if opens_line and any(start.startswith(compact) for start in self._bare_starts):
                return found.start()
        return len(text)

    def find(self, text: str, example: CallForm) -> TextCalls | None:
        """Return the first run of calls that are not merely quoted. `example` is shown for one that is broken."""
        at = 0
        for _ in range(MAX_QUOTED):
            if (start := self.next_start(text, at)) is None:
                break
            if not is_quoted(text[:start]) and (found := self._run_at(text, start, example)):
                return found
            at = self._end_of_quotation(text, start)
        return None

    def _end_of_quotation(self, text: str, start: int) -> int:
        """Return where to resume searching after a quoted call, so that no part of it is taken for a new call."""
        end = start + 1
        try:
            while start < len(text) and (_TAG.match(text, start) or text.startswith(("{", "["), start) or end > start):
                end = _read(text, start)[2]
                start = _after(_BETWEEN_CALLS, text, end)
        except ValueError:
            pass
        return end

    def _run_at(self, text: str, start: int, example: CallForm) -> TextCalls | None:
        calls: list[CallRequest] = []
        at = end = start
        form = example
        while True:
            tagged = bool(_TAG.match(text, at))
            try:
                written, read_as, after = _read(text, at)
            except ValueError as error:
                if broken := self._broken(text[at:], str(error), form, tagged):
                    calls.append(broken)
                    end = _end_of_broken(text, at)
                break
            if not tagged and not self._are_calls(written, text[at:after]):
                break
            in_a_sentence = text[:start].rpartition("\n")[2].strip() or not tagged
            if not calls and in_a_sentence and _sentence_goes_on(text, after):
                break
            calls += [_as_request(name, arguments) for name, arguments in written]
            form, end, at = read_as, after, _after(_BETWEEN_CALLS, text, after)
            if not (_TAG.match(text, at) or self._start.match(text[at:])):
                break
        if not calls:
            return None
        return TextCalls(text[:start], tuple(calls), form, _closed(text[start:end].strip(), form), text[end:].strip())

    def _are_calls(self, written: list[Written], source: str) -> bool:
        """Return whether untagged JSON is a call, and not data that happens to have a name."""
        has_arguments = re.search(rf"""["']({"|".join(forms.ARGUMENT_KEYS)})["']\s*:""", source)
        for name, arguments in written:
            tool = mending.tool_named(name, self._tools)
            if tool is None and not (has_arguments and has_arguments[1] == "arguments"):
                return False
            if re.search(r"""["']description["']\s*:""", source) and "properties" in str(arguments):
                return False  # a tool's definition
            is_flat_json = not has_arguments and source.lstrip("[ \n\t").startswith("{")
            if tool and is_flat_json and not (arguments and arguments.keys() <= tool.schema["properties"].keys()):
                return False
        return True

    def _broken(self, source: str, cause: str, form: CallForm, tagged: bool) -> CallRequest | None:
        """Return a failing call whose fault shows the right form, or None if the text was not meant as a call."""
        names = re.findall(r"[\w.-]+" if tagged else _BARE_NAME, source[:300])
        tool = next(filter(None, (mending.tool_named(name, self._tools) for name in names)), None)
        if not tagged and (tool is None or re.match(r"\s*\w+\([\w, \[\]=]*\)[ \t]*\S", source)):
            return None
        if tagged and tool is None and re.match(r"<tools>|<\w+> +[a-z]+ [a-z]", source):
            return None  # a sentence about the tag, or a list of tools
        shown = tool or self._tools[0]
        example = form.write(shown.name, dict.fromkeys(shown.schema.get("required", ()), "..."))
        fault = (
            f"Nothing ran: the call could not be read ({one_line(cause, 120)}). "
            f"Write it in this form, with quotes inside a JSON string escaped:\n{example}\n"
        )
        return CallRequest("", tool.name if tool else "unnamed", {}, fault)


@functools.lru_cache(maxsize=16)
def _starts(names: tuple[str, ...], bare: bool) -> tuple[re.Pattern[str], list[str]]:
    """Return a pattern for the start of any call, and the ways that a bare one starts, without their spaces."""
    if not bare:
        return _TAG, []
    json_start = rf"""\{{\s*["'](?:{"|".join(_FIRST_KEYS)})["']"""
    python_start = rf"(?:{'|'.join(map(re.escape, names))})\("
    pattern = re.compile(rf"{_TAG.pattern}|^ {{0,3}}(?:\[\s*)?(?:{json_start}|{python_start})", re.MULTILINE)
    starts = [*(f'{{"{key}"' for key in _FIRST_KEYS), *(f"{name}(" for name in names)]
    return pattern, [*starts, *(f"[{start}" for start in starts)]


def _after(pattern: re.Pattern[str], text: str, at: int) -> int:
    return found.end() if (found := pattern.match(text, at)) else at


def _read(text: str, at: int) -> tuple[list[Written], CallForm, int]:
    """Read the call that starts here. Returns what it holds, its form and its end, or raises ValueError."""
    tag = _TAG.match(text, at)
    while tag and (inner := _TAG.match(text, _after(_BETWEEN_CALLS, text, tag.end()))):
        tag = inner
    faults = []
    for form in [form for form in FORMS if tag[0] in form.openers] if tag else [forms.LLAMA]:
        try:
            written, end = form.read(text, tag.end() if tag else at)
            return written, form, _after(_CLOSERS, text, end)
        except ValueError as fault:
            faults.append(fault)
    raise faults[0]


def _sentence_goes_on(text: str, end: int) -> bool:
    return bool(re.compile(r"[ \t]*(?:[.,;)]\s*$|[,)]? +[a-z])", re.MULTILINE).match(text, end))


def _end_of_broken(text: str, start: int) -> int:
    closers = "|".join(re.escape(form.closer) for form in FORMS if form.closer)
    found = re.compile(rf"{closers}|(?=\n\n|<tool_response>)").search(text, start)
    return found.end() if found else len(text)


def _closed(written: str, form: CallForm) -> str:
    """Put back the closing tag at which the server stopped the model."""
    opener = _TAG.match(form.write("name", {}))
    is_open = form.closer and opener and written.count(opener[0]) > written.count(form.closer)
    return f"{written}\n{form.closer}" if is_open else written


def _as_request(name: str, arguments: object) -> CallRequest:
    if isinstance(arguments, str) and not arguments.lstrip().startswith("{"):
        arguments = {"0": arguments} if arguments.strip() else {}  # the only argument, without its name
    call = wire.call_from("", name, arguments if isinstance(arguments, str) else wire.dumps(arguments).decode())
    return dataclasses.replace(call, name=call.name.strip())


class ProseFilter:
    """Passes on a reply's text as it streams, and holds back all that follows the start of a call."""

    def __init__(self, finder: CallFinder, show: Callable[[str], None]) -> None:
        self._finder, self._show = finder, show
        self._shown: list[str] = []
        self._held = ""
        self._quoted = 0
        self._in_call = False

    def feed(self, piece: str) -> None:
        if self._in_call:
            return self._show("")
        context = self._shown[-1][-1] if self._shown else ""  # so that the start of a line can be told
        is_mid_line = context not in ("", "\n") and "\n" not in piece
        if piece and is_mid_line and not self._held and "<" not in piece and "[" not in piece:  # no call starts here
            self._shown.append(piece)
            return self._show(piece)
        text, at = context + self._held + piece, len(context)
        while (start := self._finder.next_start(text, at)) is not None:
            self._quoted += 1
            if self._quoted > MAX_QUOTED or not is_quoted("".join(self._shown) + text[len(context) : start]):
                self._in_call = True
                break
            at = start + 1
        else:
            start = self._finder.unfinished_start(text, at)
        safe = text[len(context) : start]
        if not self._shown and not safe.strip() and (self._in_call or len(safe) < 80):
            safe = ""  # blank lines before a call are no prose
        self._held = text[len(context) + len(safe) :]
        self._shown += [safe] if safe else []
        self._show(safe)
