"""Tells from a prompt's words what the code for it is meant to do. The words are English."""

import enum
import re


class Intent(enum.Enum):
    SHOW = enum.auto()  # the user wants to read the code, so it doesn't run
    LOOK = enum.auto()  # the user wants an answer, so nothing that the code does is to last
    WORK = enum.auto()  # anything else


_SHOW = re.compile(
    r"\b(show|give|suggest|propose|draft)( (me|us))?( [\w-]+){0,3}? (code|snippet|one-liner|syntax|script|command)\b"
    r"(?! (of|column|for each)\b)|\ban example of how\b|\bhow (do|can|could|would|should) (i|you|we|one)\b|\bhow to\b"
    r"|\bwhat (code\b|(should|do|would|can) i (write|type))|\b(don['’]t|do not|without) (run|execut)",
    re.IGNORECASE,
)
_RUN = re.compile(r"\b(and|then) (run|execute|do) (it|that)\b", re.IGNORECASE)
_CLAUSE = r"(?:^|[.?!;:,]\s+|\n|\b(?:and|then|also|now|please|you)\s+)"
_CHANGE = re.compile(
    _CLAUSE + r"(add|append|assign|build|cast|change|clean|convert|create|define|delete|drop|encode|export|fill|filter"
    r"|fix|impute|join|keep|load|make|merge|move|name|normali[sz]e|parse|put|read|recode|remove|rename|replace|reset"
    r"|round|save|scale|set|sort|split|standardi[sz]e|store|train|turn|update|write)\b"
    r"|\bcall (it|them)\b|\b(in|into|as) a (new )?(variable|column|frame|dataframe)\b",
    re.IGNORECASE,
)
_LOOK = re.compile(
    r"[?？](\s|$)|^\W*(what|which|who|when|where|why|how|is|are|does|count|list|show|plot|draw|describe|summari[sz]e"
    r"|compare|find|tell|give|print|check|explain)\b",
    re.IGNORECASE,
)


def intent_of(prompt: str) -> Intent:
    if _SHOW.search(prompt):
        return Intent.WORK if _RUN.search(prompt) else Intent.SHOW
    return Intent.LOOK if _LOOK.search(prompt) and not _CHANGE.search(prompt) else Intent.WORK
