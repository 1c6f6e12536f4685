"""Which steps are out of date, and what a Refresh runs. No kernel is needed."""

import pytest

from squilla_nb.notebook.flow.facts import facts_of
from squilla_nb.notebook.flow.freshness import Freshness, StepRun, Version


def after(order, *runs):
    """Run each "key: code" in turn, and return how the cells in `order` then stand."""
    values, current, steps = {}, {}, {}
    for key, code in (run.split(": ") for run in runs):
        facts = facts_of(code)
        inputs = {name: current[name] for name in facts.reads}
        exec(code, values)
        outputs = {name: Version(key, repr(values[name])) for name in facts.makes}
        steps[key], current = StepRun(key, inputs, outputs), current | outputs
    return Freshness([steps[key] for key in order], current, steps.keys() - {"console"})


CHAIN = ("a: x = 1", "b: y = x", "c: z = y", "d: other = 0")
IN_PLACE = ("a: x = [1]", "b: k = 2", "c: x.append(k)", "d: x.append(0)")


@pytest.mark.parametrize(
    ("order", "runs", "causes", "rebuilt"),
    [
        ("abcd", CHAIN, {}, ""),
        ("abcd", (*CHAIN, "a: x = 3 - 2"), {}, ""),
        ("abcd", (*CHAIN, "a: x = 2"), {"b": "changed", "c": "out of date"}, "bc"),
        ("abcd", (*CHAIN, "a: x = 2", "b: y = x"), {"c": "changed"}, "c"),
        ("abcd", (*CHAIN, "a: x = 2", "a: x = 1"), {}, ""),
        ("abcd", (*IN_PLACE, "b: k = 3"), {"c": "changed", "d": "out of date"}, "acd"),
        ("abcd", (*IN_PLACE, "a: x = [1]"), {"d": "lost"}, "cd"),
        ("abcd", (*IN_PLACE, "d: x.append(0)"), {"d": "changed"}, "acd"),
        ("abc", ("a: x = 1", "b: x += 1", "c: x += 1", "a: x = 1", "c: x += 1"), {"c": "changed"}, "abc"),
        ("abd", IN_PLACE, {"d": "changed"}, "ad"),
        ("ab", ("a: x = 1", "b: x = 2", "a: x = 1"), {"b": "overwritten"}, "b"),
        ("ab", ("a: x = 1", "console: x = 5", "b: y = x"), {}, ""),
        ("ba", ("a: x = 1", "b: y = x"), {}, ""),
    ],
)
def test_what_is_out_of_date_and_what_mends_it(order, runs, causes, rebuilt):
    freshness = after(order, *runs)
    assert {key: cause.kind for key, cause in freshness.causes.items()} == causes
    rebuild = freshness.rebuild(freshness.causes.keys())
    assert ("".join(rebuild.keys), list(rebuild.missing)) == (rebuilt, [])


def test_a_step_whose_input_nothing_makes_cannot_be_rebuilt():
    freshness = after("bcd", *CHAIN)
    assert freshness.causes["b"].kind == "gone" and freshness.names() == {"y", "z"}
    assert freshness.rebuild({"c"}).missing == [("b", "x")]
    assert after("b", "console: x = []", "b: x.append(1)").rebuild({"b"}).missing == [("b", "x")]
