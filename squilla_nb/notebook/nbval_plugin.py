"""A pytest plugin that has nbval ignore our timelines' HTML, whose bars and times differ on every run.

Their plain text is still compared, but for notes such as "Replayed", and so is every other output.
"""

import os
from collections.abc import Iterator
from typing import Any

import pytest

TIMELINE = r'(?s)<div class="squilla-timeline".*?<span class="squilla-timeline-end"></span>'
NOTES = r"(?:^|\n)  » [^\n]*"
TOOL_LIST = r"(?m)^Tools: run_python, .*"  # it grows with our releases and the services that are configured


def pytest_collectstart(collector: Any) -> None:
    if isinstance(patterns := getattr(collector, "sanitize_patterns", None), dict):
        patterns[TIMELINE] = "(timeline)"
        patterns[NOTES] = ""
        patterns[TOOL_LIST] = "(tools)"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_setup(item: Any) -> Iterator[None]:
    """Tell the kernel that nbval starts here which notebook it runs, so that it prefers that notebook's records."""
    if not hasattr(item.parent, "sanitize_patterns"):
        yield
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SQUILLA_NOTEBOOK", os.fspath(item.path))
        yield
