"""A pytest plugin that has nbval ignore our timelines' HTML, whose bars and times differ on every run.

Their plain text is still compared, but for notes such as "Replayed", and so is every other output.
"""

from typing import Any

TIMELINE = r'(?s)<div class="squilla-timeline".*?<span class="squilla-timeline-end"></span>'
NOTES = r"\n  » [^\n]*"


def pytest_collectstart(collector: Any) -> None:
    if isinstance(patterns := getattr(collector, "sanitize_patterns", None), dict):
        patterns[TIMELINE] = "(timeline)"
        patterns[NOTES] = ""
