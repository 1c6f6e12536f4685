"""Puts masks in the place of secrets, and says so."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from ..types.errors import ToolError
from ..types.images import MEDIA_TYPES
from ..types.messages import Display, Result
from .secrets import is_mixed, is_secret, is_secret_field, kind_of_name

if TYPE_CHECKING:  # %load_ext needs a Masker, and not yet the engine
    from ..engine.interfaces import ActiveCall, ActiveRequest, Proceed, Send
    from ..engine.turn_messages import TurnMessages
    from ..types.model import Model, Reply, Request

SHORTEST = 12  # characters; masking a shorter value would garble ordinary text
_RECOGNISABLE = 20  # leading characters that identify a secret, even where a table or log has cut it short
MASK = re.compile(r"\[masked:(\$?[\w.-]+)\]")
Mask = Callable[[str], str]

_FORMATS = re.compile(
    r"(?<![A-Za-z0-9])(?:sk-(?:ant|proj|or|svcacct|admin)-[\w-]{16,}|sk-(?=[\w-]*\d)[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}"
    r"|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|hf_[A-Za-z0-9]{30,}|gsk_\w{30,}|xai-\w{30,}|tvly-[\w-]{20,}"
    r"|(?:AKIA|ASIA)[0-9A-Z]{16}(?![A-Za-z0-9])|AIza[\w-]{35}|xox[abprs]-[\w-]{20,}|pypi-AgE[\w-]{30,}"
    r"|eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,})"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[\w+/=:,\s\\-]{0,20000}?-----END [A-Z ]*-----|(?:\s*[\w+/=\\]{16,})*)",
    re.ASCII,
)
_FORMAT_HINTS = (
    "sk-",
    "k_",
    "gh",
    "github_pat_",
    "glpat-",
    "hf_",
    "xai-",
    "tvly-",
    "AKIA",
    "ASIA",
    "AIza",
    "xox",
    "pypi-",
    "eyJ",
    "-----BEGIN",
)
_URL_PASSWORD = re.compile(r"(://[\w.%+-]{1,100}:)[\w.%+=!*~-]{3,200}(?=@)")
_SETTING_HINTS = ("key", "token", "secret", "password")
_SETTING = re.compile(
    r"""((?:key|token|secret|password)["']?\]?[ \t]{0,20}[=:][ \t]{0,20}["']?)([\w+/~-]{12,500}=*)(?=["'\s,;]|$)""",
    re.IGNORECASE | re.ASCII,
)


class Suspect(NamedTuple):
    """A value under a secret-looking name, and whether it is a secret indeed."""

    name: str
    value: str
    is_secret: bool


def mask_for(name: str) -> str:
    return "[masked:{}]".format(re.sub(r"(?!^\$)[^\w.-]", "_", name))


class _Values:
    """Values to be masked wherever they stand."""

    def __init__(self) -> None:
        self._masks: dict[str, str] = {}
        self._longest_first: list[tuple[str, str]] = []

    def add(self, name: str, value: str) -> None:
        new = len(value := value.strip()) >= SHORTEST and value not in self._masks and not MASK.fullmatch(value)
        if new and not os.path.exists(value):  # `credentials` and `pwd` often hold a path
            self._masks[value] = mask_for(name)
            self._longest_first = sorted(self._masks.items(), key=lambda item: -len(item[0]))

    def masked(self, text: str) -> str:
        """Return the text without these values, and without keys in well-known formats."""
        if len(text) < SHORTEST:
            return text
        for value, mask in self._longest_first:
            if value[:_RECOGNISABLE] in text:
                text = re.sub(_cut_short(value), mask, text.replace(value, mask))
        return _FORMATS.sub("[masked:key]", text) if any(hint in text for hint in _FORMAT_HINTS) else text


class Masker:
    """Masks secrets in text. It remembers each one, since a deleted variable's value may still be in a cell or file."""

    def __init__(self, find_more: Callable[[], Iterable[Suspect]] = tuple) -> None:
        self._find_more = find_more
        self._secrets, self._suspects = _Values(), _Values()

    def refresh(self) -> None:
        for name in list(os.environ):
            if kind_of_name(name):
                self.add(f"${name}", os.environ.get(name, ""))
        for suspect in self._find_more():
            self.consider(suspect)

    def add(self, name: str, value: str) -> None:
        self.consider(Suspect(name, value, True))

    def consider(self, suspect: Suspect) -> None:
        self._suspects.add(suspect.name, suspect.value)
        if suspect.is_secret:
            self._secrets.add(suspect.name, suspect.value)

    def __call__(self, text: str) -> str:
        return _without_settings(self._secrets.masked(text), _mask_secret_setting)

    def widely(self, text: str) -> str:
        """Mask all that may be a secret, as earlier releases did. Records hold digests of this, so it can't change."""
        return _without_settings(self._suspects.masked(text), _mask_any_setting)

    def in_reply(self, text: str) -> str:
        """Mask only certain secrets. What else looks like one in a model's words is an example, or data."""
        return self._secrets.masked(text)

    async def around_request(self, model: Model, run: ActiveRequest, send: Send, request: Request) -> Reply:
        """Send the request, and register any key that the model fetched for it.

        The reply is masked as its record will be, so that a replay gives the same value.
        """
        try:
            reply = await send(request)
        finally:
            for key in list(model.fetched_keys):
                self.add("key", key)
        text = run.turn.mask_reply(reply.text)
        return reply if text == reply.text else dataclasses.replace(reply, text=text)

    async def around_call(self, call: ActiveCall, run: Proceed) -> Result:
        """Run the call, and mask the secrets in its result, prints, image descriptions and displays."""
        result = await run()
        if call.tool and not call.tool.policy.only_reads:
            self.refresh()  # the call may have loaded a key
        if former := result.former:
            result = dataclasses.replace(result, former=lambda: _masked(former(), self.widely))
        return _masked(result, self.widely if call.is_legacy else self)


def _masked(result: Result, mask: Mask) -> Result:
    text, printed = mask(result.text), mask(result.printed)
    if (text, printed) == (result.text, result.printed) and not (result.images or result.displays):
        return result
    return dataclasses.replace(
        result,
        text=text,
        printed=printed,
        images=tuple(dataclasses.replace(image, description=mask(image.description)) for image in result.images),
        displays=tuple(_masked_display(display, mask) for display in result.displays),
    )


def _masked_display(display: Display, mask: Mask) -> Display:
    binary = (*MEDIA_TYPES, "application/pdf")
    data = {kind: value if kind in binary else within(value, mask) for kind, value in display.data.items()}
    return Display(data, display.metadata)


def _without_settings(text: str, replace: Callable[[re.Match[str]], str]) -> str:
    """Mask the passwords in URLs, and have `replace` decide on each value that follows a word such as `token`."""
    if len(text) < SHORTEST:
        return text
    if "://" in text:
        text = _URL_PASSWORD.sub(r"\1[masked:password]", text)
    lowered = text.lower()  # a plain search is many times quicker than the pattern
    return _SETTING.sub(replace, text) if any(word in lowered for word in _SETTING_HINTS) else text


def within(value: Any, mask: Callable[[str], str]) -> Any:
    """A copy of JSON data with every string masked."""
    if isinstance(value, dict):
        return {key: within(item, mask) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [within(item, mask) for item in value]
    return mask(value) if isinstance(value, str) else value


def _cut_short(value: str) -> str:
    return re.escape(value[:_RECOGNISABLE]) + r"[\w+/=-]*(?=\.\.\.|…|\n\[|$)"


def _mask_any_setting(found: re.Match[str]) -> str:
    return f"{found[1]}[masked:key]" if is_mixed(found[2]) else found[0]


def _mask_secret_setting(found: re.Match[str]) -> str:
    """Mask the value in `token: VALUE`, unless the whole name and the value show that it is data."""
    word = re.split(r"\W", found[1])[0]
    before = re.split(r"[^\w-]", found.string[max(0, found.start() - 60) : found.start()])[-1]
    name = before + word if kind_of_name(before + word) else word  # as in PGPASSWORD
    is_field = found[1][len(word)] in "\"'"
    return _mask_any_setting(found) if (is_secret_field if is_field else is_secret)(name, found[2]) else found[0]


async def announce_masks(turn: TurnMessages) -> None:
    """Tell the user what was masked in the turn's prompt, context, results and replies."""
    mask = turn.context.mask  # a reply is shown with more masks than it holds
    texts = (mask(message.text) if message.role == "assistant" else message.text for message in turn.messages)
    if names := sorted({name for text in texts for name in MASK.findall(text)} - {"NAME"}):
        masks = ", ".join(f"[masked:{name}]" for name in names[:6]) + (", …" if len(names) > 6 else "")
        turn.context.notice_once(
            f"What looks like a secret was replaced by {masks}. If it is data, set mask_secrets to False."
        )


def refuse_masks(call: ActiveCall) -> None:
    """Reject a call whose arguments hold a mask. Written back, a mask would overwrite the secret that it stands for."""
    if found := MASK.search(repr(call.request.arguments)):
        name = found[1]
        variable = (
            f'os.environ["{name[1:]}"]' if name[0] == "$" else "that holds it" if name in ("key", "password") else name
        )
        raise ToolError(
            f"Not run: {found[0]} stands for a secret that you may not see. In code, use the variable {variable}. "
            "In a file, leave that text alone, and change the rest with edit_file."
        )
