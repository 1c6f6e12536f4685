"""Records of a release that masked more and summarised less still replay strictly, and still see a change.

That release made earlier_summaries.jsonl from these cells, with a scripted model. Never remake it.
"""

import pathlib
import shutil
import sys

import pytest
from support.page import code

DATA = """
%squilla privacy samples
import collections, dataclasses, sqlite3, types, numpy as np, pandas as pd, polars as pl, xarray as xr
df = pd.DataFrame({"id": [1, 2, 2], "dose": [1.5, None, 7.25], "token": [3, 4, 5]}, index=[10, 20, 20])
wide, row = df.dropna().pivot(index="id", columns="dose", values="token"), df.iloc[0].set_axis([7, 8, 9])
table = pl.DataFrame({"n": [7, None]})
held, grid, cube = {"a": df, "pwd": "x", "b": [1.5, (2, b"c")]}, np.eye(2), xr.Dataset({"t": ("n", [1.0, 2.0])})
Point = dataclasses.make_dataclass("Point", ["x"], slots=True)
point, pair, bag = Point(1), collections.namedtuple("Pair", "a b")(1, 2), types.SimpleNamespace(a=1)
con, lazy, column = sqlite3.connect(":memory:"), table.lazy(), table["n"]
for token in ["internationalization"]: word = token
print(word, "sample_key: a1b2c3d4e5f6a7")
"""
LOOKS = [*"df wide row table held grid cube Point point pair bag con lazy column token word".split(), "df.dose"]  # noqa: SIM905
CELLS = [
    DATA,
    "%agent -y Look at $`word` and internationalization.",
    "%agent --each [word, 'other'] -j 1 --out labels Label $`item` beside $`token`",
    "%squilla privacy schema",
    "%agent Look again.",
]
REPLIES = [
    [*(("inspect_variable", {"name": name}) for name in LOOKS), ("run_python", {"code": "print(word)"})],
    *("The top dose is 7.25.", "long", "short"),
    [("inspect_variable", {"name": name}) for name in LOOKS],
    "Seen.",
]


@pytest.fixture(autouse=True, scope="module")
def dataclasses_as_recorded(module_kernel):
    """Before Python 3.12, a class from make_dataclass named `types` as its module."""
    if sys.version_info >= (3, 12):
        module_kernel.run(
            "import dataclasses as d, functools\nd.make_dataclass = functools.partial(d.make_dataclass, module='types')"
        )


def opened(page, data=DATA):
    return page(*(code(source, id=f"cell{number}") for number, source in enumerate([data, *CELLS[1:]])))


@pytest.fixture
def journal(folder):
    (folder / ".squilla").mkdir()
    shutil.copy(pathlib.Path(__file__).with_name("earlier_summaries.jsonl"), folder / ".squilla" / "journal.jsonl")


def test_they_replay_strictly_with_no_word_of_a_change(journal, page, server):
    nb = opened(page)
    nb.kernel.run("%config Squilla.replay = 'strict'")
    shown = "".join(cell.text for cell in nb.run_all(answers=["a"]))
    assert shown.count("Replayed") == 3 and "Stale" not in shown and "Since this answer" not in shown
    assert nb.kernel.value("list(labels)") == ["long", "short"] and not server.requests
    nb.add("%config Squilla.replay = 'auto'\n%agent And now?")
    assert "2 columns (float64) whose labels may be values" in server.said("tool")[len(LOOKS) + 2]


def test_a_change_in_what_they_looked_at_is_still_seen(journal, page):
    nb = opened(page, DATA.replace("np.eye(2)", "np.eye(3)"))
    assert "inspect_variable(grid) gave another result" in nb.run_all(answers=["a"])[1].text
