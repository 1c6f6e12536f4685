"""A map's results stay with their rows, and are checked against people's labels."""

import copy
import csv
import dataclasses
import enum
import io
import itertools
import json
import pickle
from typing import Annotated, Literal

import numpy
import pandas as pd
import polars as pl
import pydantic
import pytest
from support.labels import FAILS, labelled
from support.maps import DOLLAR_EACH, answering, asked, journalled
from support.server import by_prompt, status

from squilla_nb import Agent, errors
from squilla_nb.testing import ScriptedModel

Mood = Literal["good", "bad", "naïve"]
MOODS = ["good", "bad", "naïve", "good"] * 15


def table(count=60):
    return pd.Series([f"text {n}" for n in range(count)], index=[f"k{n}" for n in range(count)])


def lines_of(path):
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"), newline="")))


def filled(results, path="a.csv", n=30, **options):
    """Return a review in which each row has the model's own label."""
    review = results.review(path, n, **options)
    for card in review.cards():
        review.save(card.position, str(results[card.position]))
    return review


class Size(enum.Enum):
    BIG = "big"
    SMALL = "small"


class Model(pydantic.BaseModel, frozen=True):
    size: Size
    why: str


@dataclasses.dataclass(frozen=True)
class Plain:
    size: Size
    why: str


def test_a_series_keeps_each_answer_with_its_row():
    frame = table(4).to_frame("text")
    results = labelled([1, FAILS, 3, 4], int, frame.text)
    frame = frame.sort_index(ascending=False).assign(n=results.to_series())
    assert frame.n.to_dict() == {"k3": 4, "k2": 3, "k1": None, "k0": 1} and frame.n.dtype == "Int64"
    assert labelled([1, 2], int, pl.Series(["a 0", "a 1"])).to_series().to_list() == [1, 2]
    results.reverse()
    with pytest.raises(errors.UsageError, match="no longer line up"):
        results.to_series()


def test_a_hand_edit_is_the_users_and_never_flatters_the_model():
    results = labelled(["good", FAILS, "bad"], Mood)
    assert "source" not in results.to_frame()
    results[0] = results[1] = "naïve"
    frame = pickle.loads(pickle.dumps(results)).to_frame()
    assert frame.source.tolist() == ["person", "person", "model"] and frame.model.isna().tolist() == [1, 1, 0]
    assert frame.value.tolist() == ["naïve", "naïve", "bad"] and not results.errors
    assert results.agreement({0: "naïve", 2: "bad"}).accuracy == 0.5 and "We changed 2 answers" in results.methods()


@pytest.mark.parametrize("kind", [Model, Plain])
def test_one_field_of_a_structured_answer_is_checked_and_corrected(kind):
    results = labelled([{"size": "big", "why": "a"}, {"size": "big", "why": "b"}, FAILS], kind)
    truth = {0: Size.BIG, 1: "Small", 2: "small"}
    assert results.agreement(truth, field="size").accuracy == results.agreement(truth).accuracy == 0.5
    corrected = results.correct(truth, field="size")
    assert corrected[1] == kind(size=Size.SMALL, why="b") and results[1].size is Size.BIG
    assert corrected.to_series("size").tolist() == ["big", "small", "small"]
    assert corrected.to_frame().source.tolist() == ["person"] * 3 and corrected.agreement(truth).accuracy == 0.5
    frame = corrected.to_frame()
    assert frame.by_person.tolist() == ["size"] * 3 and frame.model.notna().tolist() == [True, True, False]
    bare = labelled(["big", "small", "small"], Size)
    assert results.compare(bare, truth, field="size").other_accuracy == 1
    assert bare.compare(results, truth, field="size").other_accuracy == 0.5
    with pytest.raises(errors.UsageError, match='Did you mean "size"'):
        results.shares(truth, field="siz")


def test_rows_that_failed_are_counted_and_covered_by_the_corrected_shares(folder):
    truth = ["bad" if n % 4 == 0 else "good" for n in range(200)]
    results = labelled([FAILS if label == "bad" else label for label in truth], Mood, concurrency=1)
    review = results.review("a.csv", 120)
    for card in review.cards():
        review.save(card.position, truth[card.position])
    found, bad = results.agreement(review), results.shares("a.csv").loc["bad"]
    assert found.n + found.failed == 120 and found.failed > 0 and "failed on 50 of 200" in repr(found)
    assert bad.model == 0 and bad.low < 0.25 < bad.high and "no usable answer for 50" in results.methods()


@pytest.mark.parametrize(
    ("truth", "says"),
    [
        ({"k1": "good", "k99": "bad", 3: "bad"}, "not among the items: 'k99', 3"),
        (pd.Series(["good", "bad"], index=["k1", "k1"]), "more than once: k1"),
        ({"k1": "great", "k2": "bad"}, r'"great" \(row k1\)\. The type allows good, bad, naïve'),
        ({"k1": None, "k2": " ", "k3": float("nan")}, "No row has both"),
        (["good"] * 60, "not a list"),
        ("missing.csv", "There is no file"),
    ],
)
def test_a_bad_truth_is_named(folder, truth, says):
    with pytest.raises(errors.UsageError, match=says):
        labelled(MOODS, Mood, table()).agreement(truth)


def test_a_repeated_index_needs_a_truth_that_cannot_be_mistaken():
    rows = pd.Series(["a 0", "a 1", "a 2"], index=[5, 5, 6])
    results = labelled([True, False, True], bool, rows)
    assert results.agreement(pd.Series([True, False, None], index=rows.index)).accuracy == 1
    with pytest.raises(errors.UsageError, match="Several items have the index 5"):
        results.agreement({5: True})


@pytest.mark.parametrize(
    ("kind", "answer", "spellings", "wrong"),
    [
        (bool, True, ["yes", "TRUE", "WAHR", " y ", 1, 1.0, "1,0", True], "maybe"),
        (Annotated[int, pydantic.Field(ge=-2, le=2)], -1, ["-1", -1.0, "-1,00"], "3"),
        (int, 12, ["12", 12.0], "1.5"),
        (Literal["yes", "no", "N/A"], "yes", ["Yes", True, "y", "TRUE", 1], "y?"),
        (Literal["01", "02"], "01", ["1", 1], "3"),
        (Literal["a"] | None, None, ["None", "null"], "b"),
    ],
)
def test_a_label_is_read_as_people_and_spreadsheets_write_it(kind, answer, spellings, wrong):
    results = labelled([answer] * len(spellings), kind)
    found = results.agreement(dict(enumerate(spellings)))
    assert (found.n, found.accuracy) == (len(spellings), 1) and repr(results.shares({0: spellings[0]}))
    with pytest.raises(errors.UsageError, match="outside the answers' type"):
        results.agreement({0: wrong})


@pytest.mark.parametrize(
    ("answers", "kind", "says"), [([["a"]], list[str], "not one label"), (range(201), int, "201 values")]
)
def test_answers_that_are_no_classes_are_refused(answers, kind, says):
    with pytest.raises(errors.UsageError, match=says):
        labelled(answers, kind).agreement({0: 1})


def test_free_text_answers_that_differ_only_in_case_are_one_class():
    shares = labelled(["Card.", "card", "card", "Cash"]).shares({0: "CARD", 3: "loan"})
    assert shares.model.to_dict() == {"Cash": 0.25, "card": 0.75, "loan": 0}


def test_free_text_takes_any_spelling_of_yes_and_names_a_label_that_the_model_never_gave():
    results = labelled(["Yes.", "no"] * 3)
    assert results.agreement({0: "y", 1: 0, 2: "TRUE", 3: False, 4: numpy.float32("nan")}).accuracy == 1
    assert "never answered yse" in repr(results.shares({0: "yse"}))


def test_rows_that_a_pilot_has_not_run_are_no_failures(folder):
    review = filled(labelled(MOODS, Mood))
    pilot = labelled(MOODS, Mood, sample=20)
    found = pilot.agreement(review)
    assert found.failed == 0 and f"has not run {len(review.cards()) - found.n} checked rows" in found.notes[-1]
    assert f"labels for {found.n} items" in pilot.methods(review) and "not answered" not in pilot.methods(review)


def test_a_pilots_review_is_no_random_sample_of_the_whole_table(folder):
    review = filled(labelled(MOODS, Mood, sample=10))
    whole = labelled(MOODS, Mood)
    assert "Draw a new one" in whole.shares(review).notes[-1] and "not a random sample" in whole.methods(review)


@pytest.mark.parametrize("text", [",label\n0,good\n", "id,label\n0,good\n"])
def test_a_csv_that_is_not_from_a_review_is_told_to_become_a_series(folder, text):
    (folder / "own.csv").write_text(text)
    with pytest.raises(errors.UsageError, match="as a Series"):
        labelled(["good"], Mood).agreement("own.csv")


def test_a_review_draws_a_seeded_sample_without_the_answers_and_resumes(folder):
    results = labelled(MOODS, Mood, table())
    review = results.review("a.csv", 10, seed=3)
    first = lines_of(folder / "a.csv")
    assert len(first) == 10 and not any(mood in str(first) for mood in MOODS)
    review.save(review.cards()[0].position, "BAD")
    labelled(MOODS, Mood, table()[::-1]).review("b.csv", 10, seed=3)
    results.review("c.csv", 10, seed=4)
    assert first == lines_of(folder / "b.csv") != lines_of(folder / "c.csv")
    cards = results.review("a.csv", 15, seed=3).cards()
    assert [card.label for card in cards] == ["bad"] + [""] * 14
    assert [card.name for card in cards[:10]] == [line["row"] for line in first]
    with pytest.raises(errors.UsageError, match="seed=3"):
        results.review("a.csv")


def test_a_csv_still_matches_after_rows_are_added_sorted_and_numbered_anew(folder):
    rows = table(120).reset_index(drop=True)
    moods = MOODS * 2
    filled(labelled(moods, Mood, rows[:60]))
    results = labelled(moods, Mood, rows[::-1].reset_index(drop=True), prompt="Reworded: $`item`")
    found = results.agreement("a.csv")
    assert (found.n, found.accuracy) == (30, 1) and "table has changed" in found.notes[0]
    needed = int(found.notes[0].rpartition("n=")[2].rstrip("."))
    assert not results.agreement(filled(results, n=needed)).notes
    with pytest.raises(errors.UsageError, match="not among the items"):
        labelled(moods, Mood, rows[:10]).agreement("a.csv")


def test_a_csv_holds_only_the_columns_that_were_sent_and_outlasts_a_prompt_with_more(folder):
    frame = pd.DataFrame({"title": "T", "text": table(), "gold": MOODS})
    first = labelled(MOODS, Mood, frame, prompt=lambda row: f"Label {row.text}")
    filled(first)
    assert lines_of(folder / "a.csv")[0]["text"].startswith("text ")
    second = labelled(["good"] * 60, Mood, frame[::-1], prompt="$`item.title` $`item.text`")
    assert second.agreement("a.csv").n == first.compare(second, "a.csv").n == 30
    assert len(first.compare(second, "a.csv").differences) == 30


def test_it_says_when_the_checked_rows_are_no_random_sample(folder):
    results = labelled(MOODS, Mood)
    review = filled(results)
    assert not results.agreement(review).notes and "drawn at random (seed 0)" in results.methods(review)
    review.save(review.cards()[3].position, "")
    assert "1 row that got no label" in results.shares(review).notes[-1]
    assert "not drawn by review()" in repr(results.shares({0: "good"}))
    assert "not known to be a random sample" in results.methods({0: "good"})


@pytest.mark.parametrize(
    ("separator", "encoding", "above"),
    [(";", "cp1252", ""), ("\t", "utf-16", ""), (",", "utf-8", "My labels\r\n\r\n"), (";", "utf-8-sig", "sep=;\r\n")],
)
def test_a_csv_reads_the_same_after_a_spreadsheet_has_saved_it(folder, separator, encoding, above):
    results = labelled(MOODS, Mood, [f'très "déjà", vu;\nété {n}' for n in range(60)])
    review = filled(results)
    before = repr(results.agreement(review))
    lines = sorted(
        [line["label"], line["id"], line["seed"], line["text"], "mine"] for line in lines_of(folder / "a.csv")
    )
    with (folder / "a.csv").open("w", encoding=encoding, newline="") as file:
        file.write(above)
        rows = [
            ["Label ", "ID", "Seed", "Text", "Notes"],
            *([cell.upper() for cell in line] for line in lines),
            [""] * 5,
        ]
        csv.writer(file, delimiter=separator).writerows(rows)
    assert repr(results.agreement("a.csv")) == before
    review.save(review.cards()[0].position, results[review.cards()[0].position])
    assert repr(results.agreement("a.csv")) == before and (folder / "a.csv").read_text("utf-8").count("MINE") == 30


def test_a_rows_text_stays_text_in_a_spreadsheet_and_in_a_page(folder):
    texts = ["=SUM(A1) 0", "+1 1", "-a 2", "@b 3", " =c 4", "'=d 5"]
    kind = Literal["=x", "<b>$y$"]
    results = labelled(["=x", "<b>$y$"] * 3, kind, pd.Series(texts, index=texts))
    review = filled(results)
    cells = [cell for line in lines_of(folder / "a.csv") for cell in line.values()]
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)
    assert sorted(card.text for card in review.cards()) == sorted(texts) and results.agreement(review).accuracy == 1
    other = labelled(["=x"] * 6, kind, pd.Series(texts, index=texts))
    shown = [results.agreement(review), results.shares(review), results.compare(other, review), results.methods(review)]
    assert all("&lt;b&gt;<span>$</span>y" in item._repr_html_() for item in shown)


def test_a_review_never_overwrites_another_file_and_keeps_labels_that_were_saved_meanwhile(folder):
    results = labelled(MOODS, Mood)
    for text in ("a,b\n1,2\n", "id,text\n1,mine\n"):
        (folder / "data.csv").write_text(text)
        with pytest.raises(errors.UsageError, match=r"data\.csv"):
            results.review("data.csv")
        assert (folder / "data.csv").read_text() == text
    one, other = results.review("a.csv"), results.review("a.csv")
    one.save(0, "good")
    other.save(1, "good")
    assert [(card.position, answer) for card, answer in one.disagreements()] == [(1, "bad")]


def test_a_pickle_holds_no_items_text_and_still_reads_a_csv(folder):
    results = labelled(MOODS, Mood, [f"patient {n}" for n in range(60)])
    filled(results)
    assert b"patient" not in pickle.dumps(results) and copy.copy(results).review("b.csv").cards()
    assert pickle.loads(pickle.dumps(results)).agreement("a.csv").n == 30


def test_the_methods_come_from_the_records_and_not_from_todays_settings(server, folder):
    def run(rows, temperature):
        options = {"journal": "j.jsonl", "extra_body": {"temperature": temperature}, "system": "Be exact."}
        agent = Agent("openai-chat:m", base_url=server.url, **options)
        return agent.map_sync(lambda row: f"Is {row} a fish?", rows, output_type=bool)

    server.otherwise = by_prompt({"Is rock a fish?": [status(400)]}, "true")
    run(["cod", "eel", "rock"], 0.5)
    said = run(["cod", "eel", "rock", "ray"], 1).methods()
    day = pd.Timestamp.now("UTC").date().isoformat()
    facts = ["4 items", "model m ", day, "“Is {item} a fish?”", "“Be exact.”", "true and false", "answer for 1 item"]
    assert [fact for fact in facts if fact not in said] == [] and server.address.partition("//")[2] not in said
    assert said.index("Of the answers, 2") < said.index('"temperature": 0.5') < said.index("Of the answers, 1")
    assert labelled(["a"]).methods().startswith("Scripted model")


def test_repeats_vote_and_raising_their_count_pays_only_for_the_extra_answers(server, folder):
    replies = {"a": iter(["x", "Y", "y.", "x", "x"]), "b": iter([status(400), "z", "z", "z", "z"])}
    answering(server, lambda row: next(replies[row]))

    def run(repeat):
        return journalled(server, prices=DOLLAR_EACH).map_sync("$`item`", ["a", "b"], repeat=repeat, concurrency=1)

    assert run(1) == ["x", None] and "consistency" not in run(1).to_frame() and len(asked(server)) == 2
    three = run(3)
    assert three == ["Y", "z"] and three.to_frame().consistency.tolist() == [2 / 3, 2 / 3] and len(asked(server)) == 4
    assert run(5).to_frame()[["value", "cost"]].to_numpy().tolist() == [["x", 5], ["z", 4]] and len(asked(server)) == 4
    assert run(3) == three and "tied (1 item)" in run(2).methods() and not server.requests


def test_repeats_vote_on_the_label_and_not_on_its_reason():
    sizes = iter(["small", "big", "big"])
    reasons = itertools.count()
    model = ScriptedModel(lambda _: json.dumps({"size": next(sizes), "why": str(next(reasons))}))
    results = Agent(model).map_sync("$`item`", ["a"], output_type=Plain, repeat=3, concurrency=1)
    assert results == [Plain(Size.BIG, "1")] and results.to_frame().consistency[0] == 2 / 3


@pytest.mark.parametrize("options", [{"repeat": 0}, {"repeat": 101}, {"repeat": 1.5}, {"batch": "yes"}])
def test_bad_options_are_refused(options):
    with pytest.raises(errors.UsageError, match=r"(?i)repeat|batch"):
        labelled(["a"], **options)
