"""No example of a column that identifies people is sent unasked, and counts are exact or say that they are not."""

import collections
import contextlib
import json
import re
import sqlite3

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support.documents import rewrite, write_workbook

from squilla_nb.notebook.values.code_log import CodeLog
from squilla_nb.notebook.values.details import inspected
from squilla_nb.notebook.values.labels import Labels
from squilla_nb.notebook.values.summaries import Summariser

TABLE = {
    "name": ["Ann Zqimby", "Bo Zqist", "Cy Zqill"],
    "email": ["zqa@example.org", "zqb@example.org", None],
    "national_id": [7019190001, 7019190002, 7019190003],
    "dob": pd.to_datetime(["1919-01-02", "1919-03-04", "1919-05-06"]).date.tolist(),
    "site": ["Oslo", "Lima", "Pune"],
}
FRAME = pd.DataFrame(TABLE)
MARK = re.compile("zq|1919", re.IGNORECASE)
Person = collections.namedtuple("Person", TABLE)


def told(namespace, paths=""):
    """All that the model can learn of `x` unasked."""
    summariser = Summariser(str, True, Labels(namespace, CodeLog()))
    looks = [inspected(f"x{path}", namespace, summariser) for path in ["", *paths.split()]]
    return "\n".join([summariser.variable("x", namespace["x"]), *looks])


@pytest.mark.parametrize(
    ("value", "paths"),
    [
        (FRAME, ".iloc[:2] .iloc[0] .loc[1,'name'] .loc[1,'dob'] .T .values .email .name.values ['dob'] .name[0][4:]"),
        (FRAME.set_index("name"), ".index .site .iloc[0] .T"),
        (FRAME.set_index(["site", "name"]), ".index .dob"),
        (FRAME.astype({"name": "category"}), ".dtypes .name.cat.categories"),
        (pd.concat([FRAME] * 1_000), ".iloc[-1] .national_id"),
        (pl.DataFrame(TABLE), "[0] ['name'] [0,'name']"),
        ({"a": FRAME}, "['a'] ['a'].iloc[0]"),
        (TABLE, "['name'] ['dob'] ['dob'][0]"),
        (FRAME.to_dict("records"), "[0] [0]['name'] [0]['dob']"),
        ([Person(*row) for row in FRAME.values], "[0] [0].email"),
    ],
    ids=range(10),
)
def test_no_look_at_a_table_of_people_gives_one_away(value, paths):
    text = told({"x": value}, paths)
    assert not MARK.search(text) and "Oslo" in text, text


@pytest.mark.parametrize(
    "value",
    [
        FRAME.name[0],
        FRAME.name.tolist(),
        FRAME.name.to_numpy(),
        FRAME.to_records(),
        set(FRAME.national_id.tolist()),
        dict(zip(FRAME.name, FRAME.site, strict=True)),
        FRAME.name.value_counts(),
        pd.crosstab(FRAME.site, FRAME.name),
        "Write to zqc@example.org",
    ],
    ids=range(9),
)
def test_nor_does_what_was_made_from_one(value):
    assert not MARK.search(told({"frame": FRAME, "x": value}))


def test_nor_does_a_database_or_a_workbook(tmp_path):
    rows = FRAME.astype(str).fillna("").values.tolist()
    write_workbook(tmp_path / "a.xlsx", May=[["Our patients"], [], list(TABLE), *rows])
    with contextlib.closing(sqlite3.connect(":memory:")) as database, pd.ExcelFile(tmp_path / "a.xlsx") as book:
        pd.DataFrame(rows * 10, columns=list(TABLE)).to_sql("May", database, index=False)
        for text in (told({"x": value}, "['May']") for value in (database, book)):
            assert not MARK.search(text) and "Oslo" in text and "national_id" in text, text


def test_a_question_about_something_else_sends_nobody_and_a_value_in_the_prompt_is_sent(page, server, folder):
    FRAME.to_csv(folder / "a.csv", index=False)
    nb = page(
        "import pandas as pd\npd.read_csv('a.csv').rename(columns={'name': 'patient'})",
        "df = pd.read_csv('a.csv')\nfor name in df.name: print('Next is', name)",
        "int(name)",
    )
    for number in range(3):
        nb.run(number, check=False)
    server.script([("read_cell", {"cell": cell["id"]}) for cell in nb.cells], "Use rotation.")
    nb.add("%agent How do I rotate tick labels?")
    sent = json.dumps(server.requests)
    assert not re.search("Zq|zq[ab]@|70191900|1919-", sent) and "Oslo" in sent and "Next is [withheld]" in sent
    nb.add("%agent Who is in $`df`?")
    assert "Ann Zqimby" in server.said("user")[-1]


@pytest.mark.parametrize("library", [pd, pl])
def test_a_count_is_exact_or_says_what_it_covers(library):
    times = np.ones(111_279)
    times[-1_863:] = np.nan
    ids = np.arange(len(times))
    ids[-1] = 0
    text = told({"x": library.DataFrame({"time": times, "row_id": ids} | {f"c{n}": ids for n in range(22)})})
    summary, detail = text.split("DataFrame")[1:]
    assert "1,863 missing" in summary and "unique in the first 50,000 rows" in summary
    assert "1,863 missing" in detail and "not unique (111,278 distinct)\n" in detail
    assert "at least 2,000,000 missing" in told({"x": library.Series(np.full(2_000_001, np.nan))})
    assert "numbers stored as text (in a sample of 59)" in told({"x": library.Series(["12"] * 1_000)})


@pytest.mark.parametrize("stated", [b"A1:A1", b"A1:B2", b"A1:Z9999"])
def test_a_sheets_size_is_measured_whatever_its_file_states(tmp_path, stated):
    write_workbook(path := tmp_path / "a.xlsx", May=[[1, 2, 3]] * 40)
    rewrite(path, "xl/worksheets/sheet1.xml", lambda xml: xml.replace(b"A1:C40", stated))
    with pd.ExcelFile(path) as book:
        assert told({"x": book}).count("'May', 40 rows × 3 columns") == 2


def test_a_long_sheets_size_says_that_it_is_a_lower_bound(tmp_path):
    write_workbook(tmp_path / "a.xlsx", May=[[1, 2, 3]] * 6_000)
    with pd.ExcelFile(tmp_path / "a.xlsx") as book:
        text = told({"x": book})
    assert re.search(r"at least [\d,]+ rows × 3 columns \(the file states 6,000 rows\)", text)
    assert "'May', 6,000 rows × 3 columns" in text
