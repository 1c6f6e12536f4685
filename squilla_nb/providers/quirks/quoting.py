"""Decides whether a model is using a tag, or only quoting it or talking about it."""

import re

_FENCE = re.compile(r"^[ \t]*(?:[-*+] +|\d+[.)] +)?(`{3,}|~{3,})(.*)$", re.MULTILINE)
_SHOWING = re.compile(
    r"\b(example|e\.g|for instance|looks? like|like (this|so)|such as|format|syntax|would (look|be|write|send)"
    r"|could (write|send)|says|said|reads|contains|wrote)\b[^.!?]*:\W*$",
    re.IGNORECASE,
)


def in_code(before: str) -> bool:
    """Return whether what follows this text is in a code fence, in backticks or in a block quote."""
    opened = ""
    for fence, rest in _FENCE.findall(before):
        if not opened and "`" not in rest:
            opened = fence
        elif opened and fence.startswith(opened) and not rest.strip():
            opened = ""
    line = before.rpartition("\n")[2]
    return bool(opened) or len(re.findall("`+", line)) % 2 == 1 or line.lstrip().startswith(">")


def introduces_example(before: str) -> bool:
    """Return whether this text ends in words such as "for example:"."""
    return bool(_SHOWING.search(before.rstrip()[-200:]))


def is_quoted(before: str) -> bool:
    """Return whether a call that follows this text is only shown: in code, inside a sentence, or as an example."""
    earlier, _, line = before.rpartition("\n")
    if line.strip() and (not re.search(r"([.!?…。]\s*|:)$", line) or re.search(r"\b(e\.g|i\.e)\.\s*$", line)):
        return True
    if re.fullmatch(r" {4,}|\t+", line) and earlier.strip():  # Markdown's other kind of code block
        return True
    return introduces_example(before) or in_code(before)
