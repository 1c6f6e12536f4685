"""Labels: how often the intervals hold the truth, the statistics' time on 100,000 rows, and the review view's."""

import itertools
import statistics as basic
import sys
import tempfile
import time
from pathlib import Path
from typing import Literal

import numpy
import pandas

from squilla_nb.mapping.labels import statistics
from tests.support.lab import jupyterlab
from tests.support.labels import coverage, labelled

from .report import table, verdict

SHARES, CLASSES, CHECKED = [0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5], [2, 3, 5, 10], [30, 50, 100, 200, 500]
ACCURACIES = [0.6, 0.8, 0.95, 0.99]
ROWS = 100_000
SETUP = """\
%load_ext squilla_nb
from squilla_nb import Agent
from squilla_nb.testing import ScriptedModel
rows = [f"Row {n}. " + "Some words. " * 80 for n in range(1_000)]
labels = Agent(ScriptedModel(lambda _: "true")).map_sync("$`item`", rows, output_type=bool)
labels.review("checked.csv")"""
# From the key's own time stamp to the end of the frame that shows the next row.
TIMER = """() => { window.delays = []; document.addEventListener("keydown", event => requestAnimationFrame(
    () => setTimeout(() => delays.push(performance.now() - event.timeStamp))), true) }"""


def kappa_coverage(classes, accuracy, checked, repeats=400):
    """Return how often kappa's interval holds that of the population, whose classes' sizes halve one after another."""
    chance = numpy.random.default_rng(1)
    sizes = 0.5 ** numpy.arange(classes)
    given = numpy.where(numpy.eye(classes), accuracy, (1 - accuracy) / (classes - 1))
    cells = given * (sizes / sizes.sum())[:, None]
    truth, hits = statistics.kappa(cells), 0
    for counts in chance.multinomial(checked, cells.ravel(), repeats).reshape(-1, classes, classes):
        used = numpy.flatnonzero(counts.sum(axis=0) + counts.sum(axis=1))
        low, high = statistics.kappa_interval(counts[numpy.ix_(used, used)])
        hits += low <= truth <= high
    return hits / repeats


def intervals():
    rows = []
    for checked in CHECKED:
        settings = itertools.product(SHARES, CLASSES, ACCURACIES)
        found = [coverage(*setting, checked, repeats=4_000) for setting in settings]
        rows.append([checked, 100 * min(found), 100 * basic.median(found), verdict("93%", min(found) >= 0.93)])
    table(["Checked rows", "A share's worst coverage, %", "Median, %", "Target"], [map(shown, row) for row in rows])
    found = [kappa_coverage(*setting) for setting in itertools.product([2, 5, 10], [0.6, 0.95], [30, 100])]
    table(["Kappa's worst coverage, %", "Median, %"], [[shown(100 * min(found)), shown(100 * basic.median(found))]])


def shown(value):
    return f"{value:.1f}" if isinstance(value, float) else value


def times():
    classes = [f"class {number}" for number in range(10)]
    answers = numpy.random.default_rng(1).choice(classes, ROWS).tolist()
    results = labelled(answers, Literal[tuple(classes)], pandas.Series([f"text {n}" for n in range(ROWS)]))
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        review = results.review(Path(folder, "checked.csv"), 500)
        for card in review.cards():
            review.save(card.position, answers[card.position])
        results.shares(review)  # so that imports are not counted
        for name, truth in [("A CSV of 500 rows", review), ("A Series of every row", pandas.Series(answers))]:
            calls = [results.agreement, results.shares, lambda truth: results.compare(results, truth), results.correct]
            seconds = [timed(call, truth) for call in calls]
            rows.append([name, *seconds, verdict("Under 1 s each", max(seconds) < 1)])
    table([f"Truth, for {ROWS:,} rows", "agreement, s", "shares, s", "compare, s", "correct, s", "Target"], rows)


def timed(call, truth):
    began = time.process_time()
    call(truth)
    return time.process_time() - began


def view():
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryDirectory() as home,
        jupyterlab(Path(folder), Path(home)) as lab,
    ):
        lab.create("a.ipynb", SETUP)
        lab.run(0).locator(".squilla-review .text").click()
        lab.page.evaluate(TIMER)
        for _ in range(60):
            lab.page.keyboard.press("y")
            lab.page.wait_for_timeout(200)
        delays = sorted(lab.page.evaluate("delays"))
    row = [basic.median(delays), delays[-3], verdict("50 ms", delays[-3] <= 50)]
    table(["From a key to the next row: median, ms", "95th percentile, ms", "Target"], [row])


if __name__ == "__main__":
    for part in sys.argv[1:] or ["intervals", "times", "view"]:
        {"intervals": intervals, "times": times, "view": view}[part]()
