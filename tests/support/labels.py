"""Maps with given answers, and a simulation of checking a labeller."""

import json

import numpy

from squilla_nb import Agent
from squilla_nb.mapping.labels import statistics
from squilla_nb.testing import ScriptedModel

FAILS = object()


def labelled(answers, kind=None, items=None, prompt="Label: $`item`", **options):
    """Return the results of a map whose scripted model gives these answers. An item's text ends in its number."""

    def reply(prompt):
        answer = answers[int(prompt.split()[-1])]
        return [] if answer is FAILS else json.dumps(answer) if kind else answer

    items = [f"text {number}" for number in range(len(answers))] if items is None else items
    return Agent(ScriptedModel(reply)).map_sync(prompt, items, output_type=kind, **options)


def coverage(share, classes, accuracy, checked, *, repeats, rows=2_000, seed=1):
    """Return how often one class's interval holds its share of the table.

    The other classes share the rest evenly, and a wrong label is any other class. Each repeat has a new table and a
    new sample, drawn as counts of the four pairs of true and given label.
    """
    chance = numpy.random.default_rng(seed)
    wrongly_given = (1 - accuracy) / (classes - 1)
    pairs = [(1 - share) * (1 - wrongly_given), (1 - share) * wrongly_given, share * (1 - accuracy), share * accuracy]
    hits = 0
    for table in chance.multinomial(rows, pairs, repeats).tolist():
        sample = chance.multivariate_hypergeometric(table, checked).reshape(2, 2).tolist()
        _, (low, high) = statistics.corrected_share(sample, (table[1] + table[3]) / rows, rows)
        hits += low <= (table[2] + table[3]) / rows <= high
    return hits / repeats
