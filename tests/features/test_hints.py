"""The hints for a small model, from a real summary of a frame."""

import pytest
from support.server_kinds import as_vllm

from squilla_nb.features.hints import ListedColumn, hint_for, hint_on_output

pandas = pytest.importorskip("pandas")

COLUMNS = [
    ListedColumn("df", "'pay'", "str", ", such as '$1,200.50', '$3'"),
    ListedColumn("df", "'age'", "int64", ", such as 1"),
]


@pytest.mark.parametrize(
    ("error", "code", "words"),
    [
        ("KeyError: 'wage'", "df['wage']", "The columns of df are 'pay', 'age'."),
        ("KeyError: 'wage'", "other['wage']", ""),
        ("KeyError: 1", "fit.params[1]", ".iloc"),
        ("ModuleNotFoundError: No module named 'x'", "import x", "Don't install"),
        ("TypeError: Cannot perform reduction 'mean' with string dtype", "df.pay.mean()", "pd.to_numeric(df['pay']"),
        ("TypeError: bad operand", "~df.age", "'age' is int64"),
        ("ZeroDivisionError", "df.age / 0", ""),
    ],
)
def test_an_error_gets_its_hint(error, code, words):
    hint = hint_for(error, code, COLUMNS)
    assert words in hint and bool(hint) is bool(words)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$1,200.50", "-$3"], [1200.5, -3]),
        (["316.1 ppm", "12 ppm"], [316.1, 12]),
        (["1.200,50", "3,5"], None),
        (["00123", "00456"], None),
        (["12 High Street", "3 Low Road"], None),
    ],
)
def test_a_conversion_is_given_only_for_amounts_and_works(cells, numbers):
    code = ListedColumn("df", "'a'", "str", f", such as {repr(cells)[1:-1]}").conversion
    assert (eval(code, {"pd": pandas, "df": pandas.DataFrame({"a": cells})}).tolist() if code else None) == numbers


@pytest.mark.parametrize(
    ("output", "words"), [("0 True\ndtype: bool\n", "print((df.a > 1).sum())"), ("nan\n", "Nothing"), ("3\n", "")]
)
def test_an_odd_output_gets_its_hint(output, words):
    hint = hint_on_output(output, "print(df.a > 1)")
    assert words in hint and bool(hint) is bool(words)


def test_a_light_request_has_the_hints_and_no_output_does(kernel, server):
    as_vllm(server)
    kernel.run("import pandas as pd\ndf = pd.DataFrame({'day': ['2020-01-02', '2020-01-03'], 'co2': ['1 ppm'] * 2})")
    server.script([("run_python", {"code": "df['date']"})])
    cell = kernel.run("%agent -y Look")
    assert all(words in server.said("user")[0] for words in ["pd.to_datetime(df['day'])", "pd.to_numeric(df['co2']"])
    assert "The columns of df are 'day', 'co2'." in server.said("tool")[0] and "columns of" not in cell.html
