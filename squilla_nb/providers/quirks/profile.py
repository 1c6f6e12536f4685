"""What is known about one model and its server, and the error messages that reveal a server's quirks."""

import enum
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from ...types.errors import ModelError
from ...types.model import Request
from .forms import HERMES, CallForm, form_for


class Quirk(enum.Enum):
    """A server's limitation that requests must work around. The value is the notice that the user gets."""

    NO_TOOLS = (
        "This server takes no tools, so they are described in the prompt and calls are read from the model's text. "
        "Calls may fail more often."
    )
    DROPS_CALLS = "This server's chat template drops earlier calls, so calls and results are sent as text."
    NO_SYSTEM_ROLE = "This server takes no system message, so the instructions open your first message instead."
    ALTERNATES_ROLES = (
        "This server insists on an order of roles, so messages in a row are joined, "
        "and a short reply is put in the model's mouth where one is missing."
    )
    WANTS_REASONING = (
        "This server wants the model's reasoning sent back, which costs tokens. "
        "Replies that were replayed or came from another model go without any."
    )
    NO_REASONING = "This server does not take its model's reasoning back, so each step goes without the earlier steps'."
    NO_STOP = "This server takes no stop text, so the model may spend time on made-up text after a call."
    NO_SCHEMA = "This server does not hold typed answers to their schema, so they are only asked for and checked."
    NO_CACHE_MARKS = "This server takes no marks for its prompt cache, so repeated text may cost the full price."
    SHORT_REPLIES = "This model takes no limit of 64,000 tokens on a reply, so its limit is 16,000."
    NO_EMPTY_TEXT = "This server takes no empty text, so a reply that holds only calls is sent without any."


@dataclass
class Profile:
    """What we have learnt about a model and its server. It lasts as long as the model, so each quirk is shown once."""

    quirks: set[Quirk] = field(default_factory=set)
    told: set[Quirk] = field(default_factory=set)
    ruled_out: set[Quirk] = field(default_factory=set)  # by a request that worked
    form: CallForm = HERMES  # the form in which the model writes a call as text
    wrote_call_as_text: bool = False
    invents_results: bool = False  # it goes on after a call, unless the server stops it there
    starts_in_thought: bool = False  # the template opens the thinking tag, so a reply holds only the closing one
    continues_replies: bool = False  # the server goes on from a reply that we have begun
    has_effort: bool = True
    efforts: dict[str, str | None] = field(default_factory=dict)  # what is sent for each that was asked for
    argument_name: re.Pattern[str] | None = None  # what the name of a tool's argument must match
    tools_left_out: dict[str, str] = field(default_factory=dict)  # why, by each one's name and schema

    @property
    def has_calls_as_text(self) -> bool:
        """Whether the server has no form of its own for calls, so that we choose one."""
        return not self.quirks.isdisjoint({Quirk.NO_TOOLS, Quirk.DROPS_CALLS})

    def learn(self, quirks: Iterable[Quirk], template: str) -> None:
        """Add the quirks that a server reports. Its template sets the call form, unless the model has used one."""
        self.quirks.update(quirks)
        if not self.wrote_call_as_text:
            self.form = form_for(template, self.form)


_ROLE_ORDER = (
    r"roles must alternate|unexpected role\W+user\W+after|expected last role|successive user|consecutive user"
    r"|should alternate"
)
# The first matching quirk that is not yet known is tried. So if alternating roles is not enough, calls go as text.
_REFUSALS = [
    (Quirk.SHORT_REPLIES, r"max_tokens.{0,80}\b64,?000\b|\b64,?000\b.{0,80}(max_tokens|completion|output)"),
    (Quirk.SHORT_REPLIES, r"range of max_tokens|max_tokens.{0,30}range"),
    (Quirk.NO_CACHE_MARKS, r"cache_control|prompt_cache_"),
    (Quirk.NO_EMPTY_TEXT, r"(content|text)( blocks?)? (must be non-empty|(must not|cannot) be empty)"),
    (Quirk.WANTS_REASONING, r"missing\W+reasoning_content|reasoning_content.{0,60}(is missing|must be passed back)"),
    (Quirk.NO_REASONING, r"(messages|property).{0,60}\breasoning\b.{0,60}(unsupported|not permitted|unknown)"),
    (Quirk.NO_SYSTEM_ROLE, r"system (role|messages?|prompts?) (is |are )?not (supported|allowed)"),
    (Quirk.NO_SYSTEM_ROLE, r"developer instruction is not enabled|(does not support|unsupported role)\W+system"),
    (Quirk.ALTERNATES_ROLES, _ROLE_ORDER),
    (Quirk.NO_TOOLS, _ROLE_ORDER + r"|(unsupported|invalid|unknown) role\W+tool|only user and assistant roles"),
    (Quirk.NO_TOOLS, r"(not|n't) support\W+(tools|tool[ _](use|call\w*)|function[ _]call\w*)\b|that support tool use"),
    (Quirk.NO_TOOLS, r"\b(tools|tool (use|call\w*)|function call\w*)\W+((is|are) )?(not |un)(supported|enabled)"),
    (Quirk.NO_TOOLS, r"enable-auto-tool-choice|requires --jinja|(unsupported|unknown) param\w*\W+tools\W*( |$)"),
    (Quirk.NO_TOOLS, r"unrecognized request arguments? supplied: (\w+, )?tools"),
    (Quirk.NO_SYSTEM_ROLE, _ROLE_ORDER + r"|only user and assistant roles"),
    (Quirk.NO_STOP, r"unsupported param\w*\W+stop\b|not support\W+(\w+ )?stop\b|\bstop\W+is not supported"),
]  # fmt: skip
_ABOUT_A_SCHEMA = re.compile(r"schema|response.?(format|mime)|output_config|text\.format|structured", re.IGNORECASE)


def quirks_tested_by(request: Request) -> list[Quirk]:
    """Return the quirks that would refuse one of this request's optional parts."""
    parts = {Quirk.NO_SCHEMA: request.answer_schema, Quirk.NO_CACHE_MARKS: request.shared_start}
    return [quirk for quirk, part in parts.items() if part is not None]


def quirks_behind(error: ModelError, request: Request, profile: Profile) -> list[Quirk]:
    """Return the quirks that would explain a server's refusal, the mildest first."""
    named = [quirk for quirk, words in _REFUSALS if re.search(words, error._server_message, re.IGNORECASE)]
    if error.status not in (400, 422) or error.overflow:
        return named
    if request.answer_schema is not None and _ABOUT_A_SCHEMA.search(error._server_message):
        named.insert(0, Quirk.NO_SCHEMA)
    # Until an optional part has worked once, it is suspected whatever the server's words.
    return named + [quirk for quirk in quirks_tested_by(request) if quirk not in profile.ruled_out]
