"""Which columns identify people. Every name and number here is made up."""

import datetime

import pandas as pd
import polars as pl
import pytest

from squilla_nb.features.people import identifies_people
from squilla_nb.features.people_in_text import without_identifiers, without_personal_columns
from squilla_nb.text.html_output import html_text

RARE = ["Oluwaseun Quimby", "Thandiwe van Quist", "Quill, Eilidh"]


@pytest.mark.parametrize(
    ("name", "values", "beside"),
    [
        *((name, ["Quimby"], []) for name in ("surname", "First Name", "patientName", "last_names", "Prénom", "姓名")),
        *((name, RARE, []) for name in ("name", "names", "patient", "reviewed_by")),
        *((name, [4722334455], []) for name in ("phone", "National ID", "ssn", "nhs_number", "MRN", "passport_no")),
        ("name", ["Quimby", "Quist"], ["age"]),
        ("name", ["alice", "bob"], []),
        ("Name", ["Quimby, Mr. Owen Harris", "Quist, Mrs. Jo (Florence Briggs)"], []),
        ("dob", [datetime.date(1980, 1, 2)], []),
        ("date_of_birth", ["02/01/1980"], []),
        ("home_address", ["Storgata 1"], []),
        ("ip", ["10.20.30.40"], []),
        *((None, [value], []) for value in ("ann@example.org", "078-05-1120", "+47 22 33 44 55", "(555) 010-0199")),
        *((3, [value], []) for value in ("QQ 12 34 56 C", "11010519491231002X", "12 High Street, Leeds")),
        ("col2", ["Maria Quimby", "José Quist", "Eilidh Quill"], []),
        ("x", ["Alice", "Bob", "Priya"], []),
    ],
)
def test_these_identify_people(name, values, beside):
    assert identifies_people(name, values, beside)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("name", ["Oslo", "Lima", "New York"]),
        ("name", ["BRCA1", "TP53"]),
        ("name", ["chevrolet chevelle malibu", "buick skylark"]),
        ("species", ["Adelie Penguin", "Gentoo Penguin"]),
        ("country_name", ["United States", "South Africa"]),
        ("file_name", ["a.csv"]),
        ("patient_id", [1, 2]),
        ("subject", ["Maths", "History"]),
        ("phone", ["iPhone 12", "Pixel 8"]),
        ("mobile", [True, False]),
        ("email", ["yes", "no"]),
        ("sin", [0.5, 0.87]),
        ("born", [1980]),
        ("date", ["2024-01-05"]),
        ("gain", ["+1.5", "+12 345"]),
        ("remote", ["git@example.org:lab/x.git"]),
        ("city", ["北京", "上海"]),
        ("surname", []),
    ],
)
def test_these_do_not(name, values):
    assert not identifies_people(name, values)


TABLE = {"site": ["Oslo", "Lima"], "last name": ["Quimby", "van Quist"], "phone": [4722334455, 4799887766], "n": [7, 8]}
FRAME = pd.DataFrame(TABLE)


@pytest.mark.parametrize(
    "text",
    [
        *(repr(frame) for frame in (FRAME, FRAME.set_index("last name"), pl.DataFrame(TABLE))),
        *(FRAME.to_csv(index=False, sep=delimiter) for delimiter in ",;\t"),
        f"Loaded, with 2 rows\n{FRAME.to_string(index=False)}\nDone",
        html_text(FRAME.to_html()),
    ],
    ids=range(8),
)
def test_a_printed_table_loses_those_columns_and_nothing_else(text):
    left = without_personal_columns(text)
    assert [word for word in ("Quimby", "Quist", "47") if word in left] == []
    assert all(word in left for word in ("Oslo", "Lima", "last name", "phone", "7", "8"))


def test_a_printed_series_loses_those_labels_or_values():
    series = (FRAME.iloc[0], FRAME["last name"], FRAME["last name"].value_counts())
    left = without_personal_columns("\n".join(map(repr, series)))
    assert "Qui" not in left and "47" not in left
    assert all(word in left for word in ("Oslo", "phone    [withheld]", "1    [withheld]", "[withheld]    1"))


def test_other_text_is_left_as_it_is():
    text = f"{FRAME[['site', 'n']]}\n{FRAME.dtypes}\n\na, b\nc; d | e\n2024-01-05 12:30 +0.5 100-200-3000\n"
    assert without_identifiers(without_personal_columns(text)) == text
