"""A pytest plugin that has nbval ignore the HTML and Markdown of a turn's output, which differ by run or release.

Its plain text, which has the answer, is still compared, but for notes such as "Replayed". So is every other output.
"""

import os
import re
from collections.abc import Iterator
from typing import Any

import pytest

TIMELINE = r'(?s)^<div class="squilla-timeline".*'
NOTES = r"(?:^|\n)  » [^\n]*"
TOOL_LIST = r"(?m)^Tools: run_python, .*"  # it grows with our releases and the services that are configured
CONTEXT = r"(?s)^=== system ===\n.*\n\nAbout [\d,]+ tokens\. Privacy: \w+\. "  # so does all that a request holds
AFTER_THE_GUIDE = r"^\n(?=%squilla \w)"  # the line end that is left of the notes above the list of commands
SAVED_MODEL = r"(?m)^Model: .* \((?:your saved|this kernel's) default\)$"  # the user's, not the notebook's
DEFAULT_NAME = r"(?m)^(Model: (?:anthropic|openai|gemini)) \([\w.-]+\)"  # a provider's default follows our releases
MCP_QUESTION = r"^  » [^\n]* starts or connects to these[^\n]*\n(?:  » [^\n]*\n)*"  # only a person is asked it, once
COMMANDS = r"(?m)(?:^%squilla \w.*\n    .*\n?){10,}"  # their list grows with our releases
SERVES = r"(?m)^%squilla serve\b"
JOURNAL_CLEARED = r"(?m)^(?:The journal is deleted|This notebook's records are deleted from the journal)\. .*"
OLD_UNDO_LINE = r"\n?What code or commands did outside these variables, such as writing files, stays\."
OLD_NOTHING_TO_UNDO = r"(?m)(?<=^Nothing to undo\.) Only the latest turn that changed something is kept\."
OLD_NONE_STALE = r"(?m)(?<=^No turn in this conversation is stale\.) A turn is found to be when its cell runs\."
OLD_NOT_CLEANED = r"\nEarlier messages are not cleaned, and go with each request\.[^\n]*"
OLD_RESTORED = r"(?m)^Restored: (.* \(removed\).*)\.$"


def _as_restored_today(found: re.Match[str]) -> str:
    names = found[1].split(", ")
    restored = [name for name in names if not name.endswith(" (removed)")]
    removed = [name.removesuffix(" (removed)") for name in names if name not in restored]
    return f"Restored: {', '.join(restored)}.\n" * bool(restored) + f"Removed {', '.join(removed)}."


def pytest_collectstart(collector: Any) -> None:
    if isinstance(patterns := getattr(collector, "sanitize_patterns", None), dict):
        patterns[TIMELINE] = "(timeline)"
        patterns[MCP_QUESTION] = ""
        patterns[NOTES] = ""
        patterns[AFTER_THE_GUIDE] = ""
        patterns[SAVED_MODEL] = "Model: local (none is named)"
        patterns[DEFAULT_NAME] = r"\1"
        patterns[COMMANDS] = "(commands)"
        patterns[JOURNAL_CLEARED] = "(journal cleared)"
        patterns[OLD_UNDO_LINE] = ""
        patterns[OLD_NOTHING_TO_UNDO] = ""
        patterns[OLD_NONE_STALE] = ""
        patterns[OLD_NOT_CLEANED] = ""
        patterns[OLD_RESTORED] = _as_restored_today
        patterns[TOOL_LIST] = "(tools)"
        patterns[CONTEXT] = "(request) "


def pytest_itemcollected(item: Any) -> None:
    """Have nbval compare turns' outputs without their Markdown, which earlier releases did not save."""
    if hasattr(item.parent, "sanitize_patterns") and (compare := getattr(item, "compare_outputs", None)):

        def compare_outputs(test: list[Any], ref: list[Any], *rest: Any, **options: Any) -> Any:
            if re.search(SERVES, item.cell.source):  # nbval never serves, so it shows no view
                test, ref = ([output for output in outputs if "data" not in output] for outputs in (test, ref))
            return compare(list(map(_without_markdown, test)), list(map(_without_markdown, ref)), *rest, **options)

        item.compare_outputs = compare_outputs


def _without_markdown(output: Any) -> Any:
    data = output.get("data", {})
    if not re.match(TIMELINE, str(data.get("text/html"))):
        return output
    others = {kind: value for kind, value in data.items() if kind != "text/markdown"}
    return type(output)({**output, "data": others})


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_setup(item: Any) -> Iterator[None]:
    """Tell the kernel that nbval starts here which notebook it runs, so that it prefers that notebook's records."""
    if not hasattr(item.parent, "sanitize_patterns"):
        yield
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SQUILLA_NOTEBOOK", os.fspath(item.path))
        yield
