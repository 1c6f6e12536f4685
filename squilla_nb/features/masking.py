"""Puts masks in the place of secrets, and says so."""

from __future__ import annotations

import collections
import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ..text import FROM_A_SAMPLE
from ..types.errors import ToolError
from ..types.images import MEDIA_TYPES
from ..types.messages import Display, Result
from . import masking_legacy
from .known_secrets import LONG, KnownSecrets
from .secret_patterns import keys_in, replaced, secrets_in_context
from .secrets import is_placeholder, is_random, is_secret, kind_of_name, looks_secret

if TYPE_CHECKING:  # %load_ext needs a Masker, and not yet the engine
    from ..engine.interfaces import ActiveCall, ActiveRequest, Proceed, Send
    from ..engine.turn_messages import TurnMessages
    from ..types.model import Model, Reply, Request

MASK = re.compile(r"\[masked:(\$?[\w.-]+)\]")
Mask = Callable[[str], str]


class Suspect(NamedTuple):
    """A value under a secret-looking name, and whether it is a secret indeed.

    `formerly` is what earlier releases took it for. By default that goes by this name and value alone.
    """

    name: str
    value: str
    is_secret: bool
    formerly: Literal["secret", "suspect", "nothing", "by name"] = "by name"


def mask_for(name: str) -> str:
    return "[masked:{}]".format(re.sub(r"(?!^\$)[^\w.-]", "_", name))


def spelt_out(text: str) -> Iterator[Suspect]:
    """Yield the passwords that a cell or a connection string spells out, so that they are known anywhere else."""
    for start, end, label in secrets_in_context(text):
        if not text[start:end].isalpha():  # a word may have been misjudged, and would then be masked all over
            yield Suspect(label, text[start:end], True, "nothing")


class Masker:
    """Masks secrets in text: the values that it has been told of, and those that it finds there."""

    def __init__(self, find_more: Callable[[], Iterable[Suspect]] = tuple) -> None:
        self._find_more = find_more
        self._known = KnownSecrets()
        self._models_code: collections.deque[str] = collections.deque(maxlen=100)  # its latest calls' arguments
        self._former_secrets = masking_legacy.FormerValues()
        self._former_suspects = masking_legacy.FormerValues()

    def refresh(self) -> None:
        for name, value in list(os.environ.items()):
            if kind_of_name(name):
                self.add(f"${name}", value)
            self.consider(Suspect(f"${name}", value, is_secret(name, value), "nothing"))
            for suspect in spelt_out(value) if "://" in value and "@" in value else ():
                self.consider(suspect)
        for suspect in self._find_more():
            self.consider(suspect)

    def add(self, name: str, value: str) -> None:
        """Remember a key. A short one is a local server's stand-in, such as "ollama"."""
        self.consider(Suspect(name, value, False, "secret"))
        if len(value.strip()) >= LONG:  # it was given as a key, so it is one even if it reads like a placeholder
            self._known.add(value, mask_for(name))

    def consider(self, suspect: Suspect) -> None:
        name, value, is_a_secret, formerly = suspect
        if formerly == "by name" and looks_secret(name, value):
            formerly = "secret" if masking_legacy.is_secret(name, value) else "suspect"
        is_new = is_a_secret and value not in self._known
        if is_new and not is_placeholder(value.strip()) and not self._is_the_models_own(value):
            self._known.add(value, mask_for(name))
        if formerly in ("secret", "suspect"):
            self._former_suspects.add(value, mask_for(name))
        if formerly == "secret":
            self._former_secrets.add(value, mask_for(name))

    def _is_the_models_own(self, value: str) -> bool:
        """Whether the model made up this password. Masking it would break the replay of the code that holds it."""
        quoted = (f'"{value}"', f"'{value}'", f":{value}@")
        return not is_random(value) and any(form in code for code in list(self._models_code) for form in quoted)

    def __call__(self, text: str) -> str:
        text = _without_keys(self._known.masked(text))
        return replaced(text, secrets_in_context(text))

    def in_reply(self, text: str) -> str:
        """Mask only certain secrets. What else looks like one in a model's words is an example, or data."""
        return _without_keys(self._known.masked(text, spares_data=True))

    def in_view(self, text: str) -> str:
        """Mask a model's words for a cell's output, which nbval compares with what earlier releases showed."""
        return masking_legacy.without_secret_settings(self.in_reply(text))

    def for_digest(self, text: str) -> str:
        """Mask all that may be a secret, as version 0.1.0 did. Records hold digests of this, so it can't change."""
        return masking_legacy.without_any_settings(self._former_suspects.masked(text))

    def formerly(self, text: str) -> str:
        """Mask as version 0.2.0 did, to compare a result with one that it recorded."""
        return masking_legacy.without_secret_settings(self._former_secrets.masked(text))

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
        if call.tool and not call.tool.policy.only_reads:
            self._models_code.append(" ".join(item for item in call.values.values() if type(item) is str)[:50_000])
        result = await run()
        if call.tool and not call.tool.policy.only_reads:
            self.refresh()  # the call may have loaded a key
        earlier = self.for_digest if call.rendering.version == 1 else self.formerly

        def as_recorded() -> Result:
            then = _masked(result.former() if result.former else result, earlier)
            return dataclasses.replace(then, text=then.text.replace(FROM_A_SAMPLE, ""))

        masked = _masked(_masked(result, self.for_digest) if call.rendering.version == 1 else result, self)
        if call.rendering.version in (1, 2):
            return dataclasses.replace(masked, former=as_recorded)
        return dataclasses.replace(masked, former=None) if result.former else masked


def _without_keys(text: str) -> str:
    return replaced(text, keys_in(text)) if len(text) >= LONG else text


def _masked(result: Result, mask: Mask) -> Result:
    text, printed = mask(result.text), result.printed and mask(result.printed)
    if text == result.text and printed == result.printed and not (result.images or result.displays):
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


def within(value: Any, mask: Callable[[str], str]) -> Any:
    """A copy of JSON data with every string masked."""
    if isinstance(value, dict):
        return {key: within(item, mask) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [within(item, mask) for item in value]
    return mask(value) if isinstance(value, str) else value


async def announce_masks(turn: TurnMessages) -> None:
    """Tell the user what was masked in the turn's prompt, context, results and replies."""
    masker = turn.context.mask
    mask = masker.in_view if isinstance(masker, Masker) else masker  # a reply is shown with more masks than it holds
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
