"""A map with no budget of its own asks before it costs more than the default one."""

import pytest
from support.maps import asked

DOLLAR_EACH = "%config Squilla.prices = {'m': (1e5, 0)}"
MAP = "%%agent --each range(100, {}) --out labels {}\n$`item`"


def run(kernel, count, flags="", *answers):
    kernel.answers.extend(answers)
    return kernel.run(MAP.format(100 + count, flags), stdin=True)


def test_it_asks_once_and_a_no_keeps_what_is_paid_for(kernel, server):
    kernel.run(DOLLAR_EACH)
    stopped = run(kernel, 40, "-j 30", "n")
    assert len(stopped.prompts) == 1 and "about $40.00" in stopped.prompts[0] and "32 items left" in stopped.text
    assert len(asked(server)) == kernel.value("sum(map(bool, labels))") == 8
    finished = run(kernel, 40, "", "y")
    assert len(finished.prompts) == 1 and "about $32.00" in finished.prompts[0] and len(asked(server)) == 32
    assert not run(kernel, 44, "-j 1").prompts


@pytest.mark.parametrize(
    ("setting", "flags", "attended"),
    [("", "--budget 50", True), ("", "", False), ("%config Squilla.budget = 30", "", True)],
)
def test_no_question_with_a_budget_unattended_or_under_a_higher_default(kernel, server, setting, flags, attended):
    kernel.run(f"{DOLLAR_EACH}\n{setting}")
    assert not kernel.run(MAP.format(120, flags), stdin=attended).prompts and len(server.requests) == 20


def test_with_no_price_it_asks_past_a_hundred_requests(kernel, server):
    assert "101 requests" in run(kernel, 101, "-j 1", "n").prompts[0] and len(server.requests) == 1
    assert not run(kernel, 101).prompts and len(server.requests) == 101
    kernel.run("from squilla_nb.testing import ScriptedModel\nfree = ScriptedModel(str)")
    assert not run(kernel, 101, "-m $`free`").prompts
