"""The evaluation's own machinery, on a scripted server. Its scores for a real model come from `make eval`."""

import json
import os
import pathlib
import subprocess
import sys

import pytest

pytest.importorskip("statsmodels", reason="it needs the examples extra")
ROOT = pathlib.Path(__file__).parents[1]

from benchmarks.eval.data import frames  # noqa: E402
from benchmarks.eval.scoring import Expected  # noqa: E402
from benchmarks.eval.tasks import tasks  # noqa: E402

FIRMS = Expected(12160.4, "General Motors", ("General Motors", "IBM"))


@pytest.mark.parametrize(
    ("expected", "answer", "right"),
    [
        (Expected(5076.016), "About 5,076.02 g.", True),
        (Expected(5076.016), "It is 5076 g.", True),
        (Expected(5076.016), "It is 5077.5 g.", False),
        (Expected(0.86), "It is 1.", False),
        (Expected(13.502), "It grew by -13.5%.", False),
        (Expected(11), "There are 11.", True),
        (Expected(11), "There are 110, or 1.11.", False),
        (FIRMS, "General Motors, with 12160.4, ahead of IBM.", True),
        (FIRMS, "IBM, with 12160.4, ahead of General Motors.", False),
        (FIRMS, "General Motors.", False),
        (Expected(text="body_mass_g"), "", False),
    ],
)
def test_an_answer_in_words_is_checked(expected, answer, right):
    assert expected.is_met_by(answer, None) is right


def test_a_typed_answer_is_checked_by_its_value():
    expected = Expected(value=["a", "b"])
    assert expected.is_met_by("", ["a", "b"]) and not expected.is_met_by('["a", "b"]', ["b", "a"])


def test_a_change_is_checked_by_the_frame_whatever_the_answer_says():
    penguins = frames()["penguins"]
    expected = Expected(frame=penguins.dropna())
    assert expected.is_met_by("", None, penguins.dropna().reset_index(drop=True))
    assert not expected.is_met_by("Done.", None, penguins) and not expected.is_met_by("Done.", None, None)


def test_the_committed_transcripts_are_scored_as_the_checks_score_them():
    by_name = {task.name: task for task in tasks()}
    saved = [json.loads(path.read_bytes()) for path in (ROOT / "benchmarks" / "eval" / "transcripts").glob("*.json")]
    assert {one["arm"] for one in saved} == {"agent", "bare"}
    for one in saved:
        if (expected := by_name[one["task"]].expected).frame is None:  # no transcript holds its frame
            assert expected.is_met_by(one["answer"], one["value"]) is one["right"], one["task"]


@pytest.mark.kernel
def test_both_arms_run_code_and_a_second_run_does_only_what_is_missing(server, folder):
    def evaluate():
        command = [sys.executable, "-m", "benchmarks.eval", "openai-chat:m", "--out", folder, "--only", "no-sex"]
        env = os.environ | {"SQUILLA_BASE_URL": server.url}
        return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=True).stdout

    count = [("run_python", {"code": "print(df.sex.isna().sum())"})]
    server.script(count, "There are 11.", count, "There are 12.")
    assert "right  agent" in (printed := evaluate()) and "WRONG  bare" in printed
    for arm in ("agent", "bare"):
        saved = json.loads((folder / f"no-sex.{arm}.1.json").read_text("utf-8"))
        assert saved["expected"] == {"number": 11} and saved["messages"][2]["text"].strip() == "11"

    (folder / "no-sex.bare.1.json").unlink()
    server.script("Eleven, so 11.")
    assert "right  bare" in evaluate() and len(server.requests) == 5
