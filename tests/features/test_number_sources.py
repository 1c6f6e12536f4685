"""Which of an answer's numbers have a source."""

import pytest

from squilla_nb import Agent
from squilla_nb.features.number_sources import figures_in
from squilla_nb.testing import ScriptedModel, call


def unsourced(result, answer, prompt="go"):
    def look():
        return result

    return Agent(ScriptedModel([[call("look")], answer]), tools=[look]).run_sync(prompt).unsourced


@pytest.mark.parametrize(
    ("result", "written"),
    [
        ("4201.754", ["4201.75", "4,202", "4 202".replace(" ", "\u202f"), "4,200", "4201", "4.2 kg", "4.2k", "4201,8"]),
        ("0.4419", ["44%", "44.2 %", "44.19 percent", "0.44", ".442"]),
        ("44.19%", ["0.44", "44%"]),
        ("1.234e-05", ["1.2e-5", "1.23 × 10⁻⁵", "1.2 x 10^-5", "0.000012"]),
        ("3456789", ["3.5 million", "3.46M", "3,456,789"]),
        ("-3.27", ["-3.3", "−3.27", "a fall of 3.27"]),
        ("12,345", ["12345", "345"]),
        ("np.float64(38.79139)", ["38.79mm", "$38.79"]),
    ],
)
def test_a_number_may_be_rounded_or_written_another_way(result, written):
    assert unsourced(result, "; or ".join(written)) == ()


@pytest.mark.parametrize("written", ["4,250", "4201.9", "43%", "4.3", "-17", "4.2e-7", "5,000", "11", "3.5 million"])
def test_another_number_is_listed_as_it_was_written(written):
    assert unsourced("4201.754", f"It is {written}, so {written}.") == (written,)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("33.0–48.3%", ()),
        ("from 33.0 to 48.3 percent", ()),
        ("35.0–48.3%", ("35.0",)),
        ("so $p = 0.042$", ("0.042",)),
        ("so $p \\approx 0.33$, with $x^{55}$", ()),
    ],
)
def test_a_range_shares_its_unit_and_maths_may_state_a_result(answer, expected):
    assert unsourced("0.33 0.483", answer) == expected


def test_what_is_no_figure_is_passed_over():
    answer = (
        "11. In 2019, on 2020-03-15 at 14:30, 7 of 10 `x[55]` had $y^{33}$ or \\(z = 44\\), says cell 12 (In [31]).\n"
        "12) See https://example.org/99, COVID-19, v2.11.3, the 95th, x42 and 77.\n```\n88\n```"
    )
    assert unsourced("nothing", answer, prompt="about 77") == ()


def test_nothing_is_said_where_no_data_was_shown():
    assert Agent(ScriptedModel(["Light goes 299,792 km a second."])).run_sync("How fast?").unsourced == ()


def test_repeating_a_made_up_number_does_not_give_it_a_source():
    agent = Agent(ScriptedModel([[call("look")], "12.5 and 99.5", "12.5 and 99.5"]), tools=[_look()])
    assert [agent.run_sync(prompt).unsourced for prompt in ("go", "again")] == [("99.5",), ("99.5",)]


def _look():
    def look():
        return "12.5"

    return look


@pytest.mark.parametrize(
    "text", ["9" * 200_000, "1," * 100_000, "$1 " * 50_000, "1e999 1 × 10⁻⁻", "`" * 50_001, "٣٤٥"], ids=range(6)
)
def test_odd_text_is_no_trouble(text):
    assert "12.5" in unsourced(text, f"12.5 {text}")


@pytest.mark.parametrize(
    ("answer", "figures"),
    [
        ("4.2 kg (95% CI 4.1 to 4.3)", ["4.2", "4.1", "4.3"]),
        ("The 90% bootstrap interval, and the 99 % confidence band", []),
        ("It is significant at the 5% level.", []),
        (
            "95% of birds, 90% city dwellers, 99% confidence, a 42% interval, 0.95% CI",
            ["95%", "90%", "99%", "42%", "0.95%"],
        ),
    ],
)
def test_the_level_of_an_interval_or_a_test_is_no_figure(answer, figures):
    assert figures_in(answer) == figures
