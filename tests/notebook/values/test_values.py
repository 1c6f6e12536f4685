"""Exact digests and copies within a kernel, and fingerprints that other machines agree with."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from squilla_nb.notebook.flow.syntax import structure_digest
from squilla_nb.notebook.values.content import content_digest
from squilla_nb.notebook.values.fingerprints import difference, file_fingerprint, fingerprint
from squilla_nb.notebook.values.snapshots import Snapshot
from squilla_nb.notebook.values.survey import survey

IMPORTS = """
import array, collections, dataclasses, random, types, numpy as np, pandas as pd, polars as pl, xarray as xr
import scipy.sparse
from matplotlib.figure import Figure
Slotted = dataclasses.make_dataclass('Slotted', ['held'], slots=True)
def frame(**more):
    made = pd.DataFrame({'a': [1., None], 's': ['u', 'v'], 'k': pd.Categorical(['m', 'n'], ordered=True), **more})
    made.attrs['unit'], made.index.name = ['g'], 'row'
    return made
def plot(kind, *data):
    getattr((figure := Figure()).subplots(), kind)(*data)
    return figure
"""


@pytest.fixture(scope="module")
def names():
    exec(IMPORTS, found := {"__name__": "__main__"})
    return found


@pytest.mark.parametrize(
    ("value", "change"),
    [
        ("collections.OrderedDict(a=1, b=2)", "x.move_to_end('a')"),
        ("collections.deque([1, 2], 2)", "x.append(3)"),
        ("collections.defaultdict(list)", "x['new']"),
        ("[-1]", "x[0] = -2"),
        ("[1]", "x[0] = 1.0"),
        ("(bytearray(b'ab'), array.array('d', [1]))", "x[0].extend(b'c'); x[1][0] = 2"),
        ("set(range(100))", "x -= set(range(90))"),
        ("np.ma.array([1, 2])", "x[0] = np.ma.masked"),
        ("np.ma.array([1, 2], mask=[0, 1])", "x[1] = 2"),
        ("np.zeros(2, [('a', 'i4'), ('b', 'U3')])", "x['b'][1] = 'z'"),
        ("np.array(['2020-01-01'], 'M8[D]')", "x += 1"),
        ("np.zeros((400, 300)).T", "x[299, 399] = 1e-300"),
        ("np.array(5.)", "x += 1"),
        ("np.zeros(4)", "x.resize((2, 2))"),
        ("np.random.default_rng(0), np.random.RandomState(0), random.Random(0)", "[item.random() for item in x]"),
        ("scipy.sparse.csr_matrix(np.eye(2))", "x.data *= 2"),
        ("frame()", "x.attrs['unit'].append('kg')"),
        ("frame()", "x.attrs.clear(); x.index.name = 'other'; x.columns.name = 'c'"),
        ("frame()", "x['k'] = x['k'].cat.as_unordered()"),
        ("frame()", "x.flags.allows_duplicate_labels = False"),
        ("frame(n=pd.array([1, None]))", "x.loc[1, 'n'] = 0"),
        ("frame(t=pd.to_datetime([0, 1], utc=True))", "x['t'] = x['t'].dt.tz_convert('Asia/Tokyo')"),
        ("frame(cells=[[1], [2]])", "x.loc[0, 'cells'].append(3)"),
        ("frame().set_index(['s', 'k'])", "x.sort_index(ascending=False, inplace=True)"),
        ("frame()['a']", "x.name = 'b'"),
        ("pl.Series('a', [1, 2])", "x[0] = 5"),
        ("pl.DataFrame({'a': ['u', 'v']})", "x.insert_column(0, pl.Series('b', [1, 2]))"),
        ("xr.Dataset({'t': ('n', [1., 2.])}, {'n': [5, 6]})", "x['t'][0] = 9; x['u'] = x.t; x.attrs['by'] = 'me'"),
        ("xr.DataArray([1., 2.], name='t')", "x *= 2; x.name = 'u'"),
        ("Slotted(frame())", "x.held['a'] = 0"),
        ("Slotted(1)", "del x.held"),
        ("types.SimpleNamespace(_own=[1], lock=__import__('threading').Lock())", "x._own.append(2)"),
    ],
)
@pytest.mark.filterwarnings("error:Series.values")
def test_a_change_is_seen_and_a_copy_puts_it_back_twice(names, value, change):
    scope = {**names, "x": eval(value, names)}
    found, shown, printed = survey([scope["x"]]), repr(scope["x"]), fingerprint(scope["x"])
    snapshot = Snapshot(found)
    assert found.digest is not None and survey([scope["x"], *snapshot.parts]).digest == found.digest
    for _ in range(2):
        exec(change, dict(scope))
        assert survey([scope["x"], *snapshot.parts]).digest != found.digest
        snapshot.restore()
        assert (survey([scope["x"]]).digest, fingerprint(scope["x"])) == (found.digest, printed)
        assert repr(scope["x"]) == shown or isinstance(scope["x"], set)


@pytest.mark.parametrize(
    ("value", "look"),
    [
        ("frame()", "x.describe(); x['a']; x.groupby('s').size(); x.loc[0]; repr(x)"),
        ("xr.Dataset({'t': ('n', [1., 2.])}, {'n': [5, 6]})", "x.sel(n=5); x.attrs; x.t.encoding; repr(x)"),
        ("frame().groupby('s')", "x.size(); x.groups"),
        ("plot('plot', [1, 2])", "x.savefig(__import__('io').BytesIO())"),
        (
            "__import__('statsmodels.formula.api').formula.api.ols('a ~ b', {'a': [1, 2, 4], 'b': [1, 2, 3]}).fit()",
            "x.params; x.rsquared; x.pvalues; x.predict({'b': [1]})",
        ),
    ],
)
def test_looking_is_no_change(names, value, look):
    x = eval(value, names)
    before = survey([x])
    exec(look, {"x": x})
    assert before.sees_all and survey([x]).digest == before.digest


def test_a_survey_and_a_fingerprint_can_be_cut_short(names):
    def stop():
        if next(calls) == 20:
            raise KeyboardInterrupt

    for value in (
        "np.zeros(10**7)",
        "pd.DataFrame({'a': np.zeros(10**7)})",
        "pl.Series(np.zeros(10**7))",
        "[0] * 10**6",
    ):
        for work in (lambda x: survey([x], stop), lambda x: fingerprint(x, check=stop)):
            calls = iter(range(21))
            with pytest.raises(KeyboardInterrupt):
                work(eval(value, names))


OLD_KINDS = [
    "pd.DataFrame({'a': [N], 's': 'x', 't': pd.Timestamp(2020, 1, 1)}).set_index(['s', 't'])",
    "pd.DataFrame({'s': [str(N), None]})",
    "pd.Series([[N]])",
    "pd.Series([1], index=[N], dtype='category')",
    "pd.Index([N])",
    "pl.DataFrame({'a': [N]})",
    "pl.Series([N])",
    "np.array([[0.5, N]]).T",
    "np.array([{'a': N}])",
    "np.array([N], 'datetime64[D]')",
    "xr.Dataset({'a': ('x', [N])})",
    "xr.DataArray([N])",
    "{'k': [{'p', 'q', str(N)}, (N / 3, b'x')]}",
    "dataclasses.make_dataclass('A', ['n'])(N)",
]
NEW_KINDS = [
    *("Slotted(N)", "dict.fromkeys({'p', 'q', 'r'}, N)", "frame(n=pd.array([N, None]))", "np.array([N * 1e-20j])"),
    *("plot('plot', [N])", "plot('bar', [0], [N])", "plot('scatter', [0], [N])", "plot('imshow', [[N]])"),
    *("pl.DataFrame({'s': [str(N), None]})", "np.ma.array([1, 2], mask=[N - 1, 0])", "'x' * 5000 + str(N)"),
    "pl.Series([N], dtype=getattr(pl, 'Int128', None))",
]
PRINTING = """
import sys
from squilla_nb.notebook.values.content import content_digest
from squilla_nb.notebook.values.fingerprints import fingerprint
for N in (1, 2):
    print(*(eval(sys.argv[1])(eval(value)) for value in sys.argv[2:]))
"""


@pytest.mark.parametrize(
    ("function", "values"), [("content_digest", OLD_KINDS), ("fingerprint", OLD_KINDS + NEW_KINDS)]
)
def test_a_fingerprint_follows_the_content_and_not_the_process(function, values):
    argv = [sys.executable, "-c", IMPORTS + PRINTING, function, *values]
    runs = [subprocess.check_output(argv, env=os.environ | {"PYTHONHASHSEED": seed}, text=True) for seed in "12"]
    ones, twos = (line.split(" ") for line in runs[0].splitlines())
    assert runs[0] == runs[1] and [value for value, a, b in zip(values, ones, twos, strict=True) if a == b] == []


def test_the_old_digest_is_that_of_the_release():
    assert content_digest({"k": [1, 2.5, "x"]}) == "331d36ca281e9c3ec72e9bb25f7af4dc"


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [
        ("[0.1 + 0.2, np.float64(1.5), -0.0]", "[0.3, 1.5, 0.0]"),
        ("np.array([0.1 + 0.2, -np.nan, -0.0])", "np.array([0.3, np.nan, 0.0])"),
        ("np.array([1], 'i4')", "np.array([1], 'i8')"),
        ("np.arange(90_000.).reshape(300, 300)", "np.asfortranarray(np.arange(90_000.).reshape(300, 300))"),
        ("'a\\r\\nb'", "'a\\nb'"),
        ("pd.DataFrame({'s': ['a\\r\\n', None]}, dtype=object)", "pd.DataFrame({'s': ['a\\n', None]}, dtype='string')"),
        ("pd.DataFrame({'t': np.array([0], 'M8[ns]')})", "pd.DataFrame({'t': np.array([0], 'M8[s]')})"),
        ("pd.Series([1, 2], index=range(0, 4, 2))", "pd.Series([1, 2], index=[0, 2])"),
        ("pl.Series(range(90_000))", "pl.concat([pl.Series(range(7)), pl.Series(range(7, 90_000))], rechunk=False)"),
        ("__import__('sqlite3').connect(':memory:')", "__import__('sqlite3').connect('')"),
    ],
)
def test_another_machine_agrees(names, mine, theirs):
    assert fingerprint(eval(mine, names)) == fingerprint(eval(theirs, names)) != ""


def test_a_files_line_ends_do_not_count(tmp_path):
    for name, content in {"unix": b"a\n1\n", "windows": b"a\r\n1\r\n", "other": b"a\n2\n"}.items():
        (tmp_path / name).write_bytes(content)
    unix, windows, other, gone = (file_fingerprint(tmp_path / name) for name in ("unix", "windows", "other", "gone"))
    assert unix == windows != other and gone == ""


@pytest.mark.parametrize(
    ("now", "says"),
    [
        ("frame(a=[2., None])", "column `a` differs"),
        ("frame(a=0, s='z', new=1)", "columns `a`, `s` differ, and column `new` is new"),
        ("frame().drop(columns='s')", "a column is gone"),
        ("frame()[:1]", "it had 2 rows, and now has 1"),
        ("frame().set_axis([7, 9])", "its index or the order of its columns differs"),
    ],
)
def test_a_frames_difference_is_put_in_words(names, now, says):
    value = eval(now, names)
    assert difference(fingerprint(names["frame"]()), fingerprint(value), value) == says


def test_code_counts_apart_from_comments_and_layout():
    plain = structure_digest("y = f(x, 'a')")
    assert (
        plain
        == structure_digest('%squilla model x\n# why\ny = f(\n    x,\n    "a",\n)  # so')
        != structure_digest("y = f(x)")
    )


@pytest.mark.parametrize("kind", [Path, str])
def test_a_temporary_folders_random_name_is_no_part_of_a_fingerprint(kind):
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        mine, theirs, other = (kind(Path(*parts)) for parts in [(first, "a.db"), (second, "a.db"), (second, "b.db")])
    assert fingerprint(mine) == fingerprint(theirs) != fingerprint(other)
    assert fingerprint(kind("data/tmp20250101.csv")) != fingerprint(kind("data/tmp20250102.csv"))
