"""The rules of a replay that does no harm, and what a renewal says. No kernel is needed."""

import pytest

from squilla_nb.journal.compare import first_difference
from squilla_nb.journal.effect import Effect, FileChange
from squilla_nb.journal.record import RULES
from squilla_nb.notebook.flow.graph import Step
from squilla_nb.notebook.replay.plan import Circumstances, FileState, KnownWrite, PlannedCall, plan_replay, standing_of
from squilla_nb.notebook.replay.renewed import changed_numbers

WRITES = PlannedCall(Step("w", binds=frozenset("a")), Effect(files=(FileChange("f", "0", "1"),)))
POSTS = PlannedCall(Step("p"), Effect(outside=("a POST",)))
NEEDS_IT, OTHER = PlannedCall(Step("n", reads=frozenset("a"))), PlannedCall(Step("o"))
HARMS = {
    "none": {"calls": [WRITES], "files": {"f": FileState("left", builds_on=False)}},
    "a variable twice": {"calls": [OTHER], "variables_at_risk": ["df"]},
    "a file twice": {"calls": [WRITES], "files": {"f": FileState("built on", builds_on=True)}},
    "an edited file": {"calls": [WRITES], "files": {"f": FileState("edited", builds_on=False)}},
    "another file": {"calls": [WRITES], "unforeseen": ["g"]},
    "outside": {"calls": [POSTS]},
}
WHO = [
    {"is_attended": True},
    {"is_attended": True, "approves_all": True},
    {"is_attended": True, "may_repeat_outside": True},
    {"is_attended": False},
    {"is_attended": False, "approves_all": True},
    {"is_attended": False, "may_repeat_outside": True},
]


@pytest.mark.parametrize(
    ("harm", "actions"),
    [
        ("none", "run run run run run run"),
        ("a variable twice", "ask ask ask fail fail fail"),
        ("a file twice", "ask ask ask fail fail fail"),
        ("an edited file", "ask ask ask fail run fail"),
        ("another file", "ask ask ask fail run fail"),
        ("outside", "ask ask run fail run run"),
    ],
)
def test_each_harm_for_each_audience(harm, actions):
    assert [plan_replay(Circumstances(**HARMS[harm], **who)).action for who in WHO] == actions.split()


@pytest.mark.parametrize("harm", ["a variable twice", "a file twice", "outside"])
@pytest.mark.parametrize("is_attended", [True, False])
def test_what_is_as_it_was_left_is_skipped_unasked(harm, is_attended):
    plan = plan_replay(Circumstances(**HARMS[harm], is_as_left=True, is_attended=is_attended))
    assert (plan.action, plan.reason, plan.skips_all) == ("run", "as left", True)


def test_declining_skips_the_harmful_call_and_those_that_need_it():
    plan = plan_replay(Circumstances([WRITES, NEEDS_IT, OTHER], files=HARMS["an edited file"]["files"]))
    assert plan.declined().skipped == {"w", "n"}


def test_an_undone_turn_runs_nothing_and_asks_nothing():
    plan = plan_replay(Circumstances(**HARMS["outside"], is_undone=True))
    assert (plan.action, plan.skips_all) == ("run", True)


@pytest.mark.parametrize(
    ("now", "later", "written_here", "standing"),
    [
        ("0", None, True, "clean"),
        (None, None, True, "clean"),
        ("1", None, True, "left"),
        ("2", FileChange("f", "1", "2", builds_on=True), True, "built on"),
        ("2", FileChange("f", "1", "2"), True, "clean"),
        ("9", None, True, "edited"),
        ("9", None, False, "clean"),
    ],
)
def test_how_a_file_stands(now, later, written_here, standing):
    known = [KnownWrite(FileChange("f", "0", "1"), True), *([KnownWrite(later, False)] if later else [])]
    assert standing_of(now, known, feeds_back=False, written_here=written_here) == standing


def test_the_same_content_from_another_turn_is_not_the_turns_own_result():
    own, other = FileChange("f", "0", "00", builds_on=True), FileChange("f", "x", "00", builds_on=True)
    known = [KnownWrite(own, True), KnownWrite(other, False)]
    assert standing_of("00", known, feeds_back=False, written_here=True) == "clean"


@pytest.mark.parametrize(
    ("old", "new", "pairs"),
    [
        ("4.2 kg in 342 birds", "4.3 kg in 342 birds", [("4.2", "4.3")]),
        ("r = 0.83", "r = -0.83", [("0.83", "-0.83")]),
        ("3 groups", "4 groups", [("3", "4")]),
        ("12.5 of 40", "Of 40, 12.5", []),
        ("12.5 of 40, and 7.5", "13.5 of 40", [("12.5", "13.5"), ("7.5", "")]),
        (
            "Males are 707 g, so 443 g more (p = 0.004), n = 324",
            "Males are 697 g more (p = 0.002), n = 290",
            [("707", "697"), ("443", ""), ("0.004", "0.002"), ("324", "290")],
        ),
        ("Of 40 birds, 12 fled", "The mean is 4.5", [("40", ""), ("12", ""), ("", "4.5")]),
        ("A has 11.5, B has 12.5", "A has 12.5, B has 11.5", [("11.5", "12.5"), ("12.5", "11.5")]),
    ],
)
def test_old_numbers_stand_beside_new_ones(old, new, pairs):
    assert changed_numbers(old, new) == pairs


def test_a_difference_is_quoted_from_the_start_of_a_word():
    then, now = (f"Dep. Variable: mass   R-squared: {value}" for value in (0.861, 0.868))
    assert first_difference(then, now, RULES).startswith(' (was "Variable: mass R-squared: 0.861", now "Variable:')
