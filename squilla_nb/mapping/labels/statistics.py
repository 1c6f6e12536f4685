"""The formulas. Every interval is a 95% one."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy
from scipy import stats

FEWEST_TO_CORRECT = 20  # checked rows; the padded interval was not tried on fewer
FEWEST_FOR_NORMAL = 100  # checked rows; with fewer, 1.96 leaves a poor labeller's coverage at 93%
_KAPPA_DRAWS = 4_000
_MOST_CELLS_DRAWN = 2_000_000


class Interval(NamedTuple):
    low: float
    high: float


def wilson(hits: int, count: int) -> Interval:
    return Interval(*map(float, stats.binomtest(hits, count).proportion_ci(method="wilson")))


def mcnemar(only_first: int, only_second: int) -> float:
    """Return the exact two-sided p-value, from the counts of rows on which only one labeller is right."""
    differing = only_first + only_second
    return float(stats.binomtest(only_first, differing).pvalue) if differing else 1.0


def kappa(tables: Any) -> Any:
    """Return Cohen's kappa of a square table, or of each in a stack. It is NaN where both use one class alone."""
    cells = tables / tables.sum(axis=(-2, -1), keepdims=True)
    by_chance = (cells.sum(axis=-1) * cells.sum(axis=-2)).sum(axis=-1)
    with numpy.errstate(invalid="ignore"):
        return (numpy.trace(cells, axis1=-2, axis2=-1) - by_chance) / (1 - by_chance)


def kappa_error(table: Any) -> float:
    """Return kappa's large-sample standard error."""
    value = float(kappa(table))
    if math.isnan(value):
        return math.nan
    cells = table / table.sum()
    rows = cells.sum(axis=1)
    columns = cells.sum(axis=0)
    by_chance = rows @ columns
    on_diagonal = numpy.diag(cells) @ (1 - (rows + columns) * (1 - value)) ** 2
    off_diagonal = cells * (columns[:, None] + rows[None, :]) ** 2
    numpy.fill_diagonal(off_diagonal, 0)
    total = on_diagonal + (1 - value) ** 2 * off_diagonal.sum() - (value - by_chance * (1 - value)) ** 2
    return math.sqrt(max(0, total) / (table.sum() * (1 - by_chance) ** 2))


def kappa_interval(table: Any) -> Interval:
    """Return percentiles of kappa over Dirichlet draws. Two imaginary rows are spread evenly over the table's cells.

    An interval from the standard error has no width where the checked rows show no disagreement. With more than
    two classes the draws alone hold the truth too seldom, so the interval takes in that one too.
    """
    value = kappa(table)
    if numpy.isnan(value):
        return Interval(-1.0, 1.0)
    size = len(table)
    count = min(_KAPPA_DRAWS, max(400, _MOST_CELLS_DRAWN // size**2))
    draws = numpy.random.default_rng(0).standard_gamma(table + 2 / size**2, (count, size, size))
    low, high = numpy.nanpercentile(kappa(draws), [2.5, 97.5])
    margin = 1.96 * kappa_error(table) if size > 2 else 0
    return Interval(float(max(min(low, value - margin), -1)), float(min(max(high, value + margin), 1)))


def corrected_share(table: Sequence[Sequence[int]], model_share: float, population: int) -> tuple[float, Interval]:
    """Return one class's share of all the rows, by prediction-powered inference with a padded variance.

    Args:
        table: The counts of checked rows as [[neither, only the model], [only the person, both]] give them the class.
        model_share: The share of all the rows to which the model gave it.
    """
    (neither, only_model), (only_person, both) = table
    count = neither + only_model + only_person + both
    true_share = (only_person + both) / count
    if count >= population:
        return true_share, Interval(true_share, true_share)

    def possible(share: float) -> float:
        """Return the nearest share that the checked rows allow, whatever the others are."""
        known = only_person + both
        return min(max(float(share), known / population), (known + population - count) / population)

    if count < FEWEST_TO_CORRECT:
        return true_share, Interval(*map(possible, stats.binomtest(only_person + both, count).proportion_ci()))
    checked_share = (only_model + both) / count
    spread = checked_share * (1 - checked_share)
    weight = min(max((both / count - true_share * checked_share) / spread, 0), 1) if spread else 0
    estimate = possible(true_share + weight * (model_share - checked_share))

    # Each cell gains one imaginary row, so that a sample with no disagreement still has a variance.
    residuals = [(neither + 1, 0), (only_model + 1, -weight), (only_person + 1, 1), (both + 1, 1 - weight)]
    mean = sum(rows * residual for rows, residual in residuals) / (count + 4)
    variance = sum(rows * (residual - mean) ** 2 for rows, residual in residuals) / (count + 4)
    margin = _quantile(count) * math.sqrt(variance * count / (count - 1) * (1 / count - 1 / population))
    return estimate, Interval(possible(estimate - margin), possible(estimate + margin))


@functools.cache
def _quantile(count: int) -> float:
    return 1.96 if count >= FEWEST_FOR_NORMAL else float(stats.t.ppf(0.975, count - 1))
