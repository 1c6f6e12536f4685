"""Has a real model label BANKING77's queries by topic, and holds its raw and corrected shares against the data's own.

The data is `banking_data/test.csv` of github.com/PolyAI-LDN/task-specific-datasets (CC BY 4.0; Casanueva, Temčinas,
Gerz, Henderson and Vulić 2020). Its labels stand in for the person who checks a sample. Run again, it resumes.
"""

import argparse
import tempfile
from pathlib import Path

import pandas

from squilla_nb import Agent

from ..report import table

PROMPT = "Is this message to a bank about a top-up?\n\n$`item`"
TOP_UP = "top_up|topping_up"  # in the names of 10 of the 77 intents
SAMPLES = 1_000


def arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.eval.labels", description=__doc__)
    parser.add_argument("model", help="PROVIDER[:NAME]")
    parser.add_argument("data", type=Path, help="the path of test.csv")
    parser.add_argument("--rows", type=int, default=300, help="how many random queries are labelled (300)")
    parser.add_argument("--checked", type=int, default=100, help="how many of those are checked (100)")
    parser.add_argument("--journal", type=Path, default=Path(__file__).parents[2] / "build" / "banking77.jsonl")
    return parser.parse_args()


def main():
    given = arguments()
    queries = pandas.read_csv(given.data).sample(frac=1, random_state=0).head(given.rows)
    truth = queries.category.str.contains(TOP_UP)
    given.journal.parent.mkdir(parents=True, exist_ok=True)
    labels = Agent(given.model, journal=given.journal).map_sync(PROMPT, queries.text, output_type=bool, concurrency=1)
    print(labels.agreement(truth), end="\n\n")

    with tempfile.TemporaryDirectory() as folder:
        review = labels.review(Path(folder, "checked.csv"), given.checked)
        for card in review.cards():
            review.save(card.position, "yes" if truth.iloc[card.position] else "no")
        share = labels.shares(review).loc[True]
        print(labels.methods(review), end="\n\n")
    table(["The data's share, %", "Raw", "Corrected", "Low", "High"], [percents(truth.mean(), *share)])

    samples = (truth.sample(given.checked, random_state=seed) for seed in range(SAMPLES))
    found = pandas.DataFrame([labels.shares(sample).loc[True] for sample in samples])
    holds = (found.low <= truth.mean()) & (truth.mean() <= found.high)
    figures = percents(found.estimate.mean(), (found.estimate - truth.mean()).abs().mean(), holds.mean())
    table([f"Over {SAMPLES:,} other samples: mean estimate, %", "Mean error", "Coverage"], [figures])


def percents(*shares):
    return [f"{100 * share:.1f}" for share in shares]


if __name__ == "__main__":
    main()
