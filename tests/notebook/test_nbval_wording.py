"""Lines of a saved notebook that differ in nbval's run, and must not fail it."""

import re
from types import SimpleNamespace

import pytest

from squilla_nb.notebook import nbval_plugin

QUESTION = '  » mcp.json starts or connects to these. Each…\n  »   "lab": {}\n  » Use them? [y/N] y\n'


def compared(text):
    collector = SimpleNamespace(sanitize_patterns={})
    nbval_plugin.pytest_collectstart(collector)
    for pattern, replacement in collector.sanitize_patterns.items():
        text = re.sub(pattern, replacement, text)
    return text


@pytest.mark.parametrize(
    ("saved", "now", "passes"),
    [
        ("Model: anthropic (claude-sonnet-5-5)\n", "Model: anthropic (claude-sonnet-5-6)\n", True),
        ("Model: anthropic (claude-sonnet-5-5)\n", "Model: openai (gpt-6.2-sol)\n", False),
        (f"{QUESTION}lab: lab__add\n", "lab: lab__add\n", True),
        (f"{QUESTION}lab: lab__add\n", "lab: no tools\n", False),
    ],
)
def test_a_providers_default_name_and_the_mcp_question_are_not_compared(saved, now, passes):
    assert (compared(saved) == compared(now)) is passes
