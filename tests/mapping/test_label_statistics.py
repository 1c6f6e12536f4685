"""The formulas: worked values, other libraries' results, and how often the intervals hold the truth."""

import itertools

import numpy
import pandas as pd
import pytest
from statsmodels.stats import contingency_tables, inter_rater
from support.labels import coverage, labelled

from squilla_nb.mapping.labels import statistics

# 100 checked rows, with 15 true positives, 5 false negatives and 8 false positives, of 2,000 that are 24% positive
ANSWERS = [True] * 15 + [False] * 5 + [True] * 8 + [False] * 72 + [True] * 457 + [False] * 1_443
TRUTH = dict(enumerate([True] * 20 + [False] * 80))


@pytest.fixture(scope="module")
def worked():
    return labelled(ANSWERS, bool)


def test_the_worked_agreement(worked):
    found = worked.agreement(TRUTH)
    assert (found.n, found.accuracy, found.confusion.to_numpy().tolist()) == (100, 0.87, [[15, 5], [8, 72]])
    assert (found.kappa, found.kappa_error) == pytest.approx((0.61538, 0.09647), abs=1e-5)
    assert (found.precision[True], found.recall[True]) == (15 / 23, 15 / 20)
    assert found.accuracy_interval == pytest.approx((0.790, 0.922), abs=1e-3)
    assert found.kappa_interval == pytest.approx((0.41, 0.77), abs=0.02)


def test_the_worked_share(worked):
    shares = worked.shares(pd.Series(TRUTH))
    assert list(shares) == ["model", "estimate", "low", "high"]
    assert shares.loc[True].tolist() == pytest.approx([0.24, 0.20587, 0.14254, 0.26920], abs=1e-5)
    assert shares.estimate.sum() == pytest.approx(1)


def test_the_worked_comparison():
    this = labelled([True] * 12 + [False] * 3 + [True] * 20 + [False], bool)
    other = labelled([False] * 12 + [True] * 3 + [True] * 20 + [True], bool)
    found = this.compare(other, dict.fromkeys(range(35), True))
    assert found.p_value == pytest.approx(0.03515625) == contingency_tables.mcnemar([[0, 12], [3, 0]]).pvalue
    assert (found.accuracy, found.other_accuracy, found.only_this_right) == (32 / 35, 23 / 35, 12)
    assert list(found.differences.index) == [*range(15), 35] and this.compare(this, {0: True}).p_value == 1


def test_kappa_of_many_classes_is_what_statsmodels_gives():
    table = numpy.random.default_rng(1).integers(0, 9, (5, 5)) + 20 * numpy.eye(5, dtype=int)
    theirs = inter_rater.cohens_kappa(table)
    assert (statistics.kappa(table), statistics.kappa_error(table)) == pytest.approx((theirs.kappa, theirs.std_kappa))


@pytest.mark.parametrize("checked", [1, 3, 19, 20, 30])
@pytest.mark.parametrize("start", [0, 28])
def test_a_few_checked_rows_that_all_agree_give_wide_intervals(worked, start, checked):
    truth = {position: ANSWERS[position] for position in range(start, start + checked)}
    share, found = worked.shares(truth).loc[True], worked.agreement(truth)
    assert share.high - share.low > min(0.5, 2.5 / checked)
    assert found.accuracy_interval.low < 0.9 and found.kappa_interval.low < 0.85


def test_when_every_row_is_checked_the_shares_are_exact():
    shares = labelled([True] * 4, bool).shares({0: True, 1: False, 2: False, 3: False})
    assert shares.loc[True].tolist() == [1, 0.25, 0.25, 0.25] and len(shares.notes) == 1


@pytest.mark.parametrize("checked", [10, 40])
def test_an_interval_leaves_out_what_the_checked_rows_rule_out(checked):
    shares = labelled([True] * 2 + [False] * 48, bool).shares({n: n < 2 for n in range(checked)})
    assert shares.low[True] == 2 / 50 and shares.high[False] == 48 / 50


def test_a_shares_interval_holds_the_truth_93_times_in_100():
    settings = itertools.product([0.01, 0.05, 0.2, 0.5], [2, 10], [0.6, 0.99], [30, 100, 500])
    found = {setting: coverage(*setting, repeats=2_000) for setting in settings}
    assert min(found.values()) >= 0.93, found
