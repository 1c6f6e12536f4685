"""What the model is told of databases, workbooks, models and frames. Looking changes nothing, and never waits."""

import collections
import contextlib
import dataclasses
import functools
import sqlite3
import threading

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sqlalchemy

from squilla_nb import tool
from squilla_nb.errors import ToolError
from squilla_nb.notebook.values.details import inspected
from squilla_nb.notebook.values.summaries import Summariser
from squilla_nb.notebook.values.survey import survey

SCHEMA = """
CREATE TABLE sites (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE "lab results" (site_id INTEGER REFERENCES sites(id), depth REAL, password TEXT);
INSERT INTO sites VALUES (1, 'Oslo'), (2, 'Lima');
INSERT INTO "lab results" VALUES (1, 12.5, 'hunter2');
"""
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) AS total FROM n"


def summary(value):
    return Summariser(str).variable("x", value)


def look(value, path="x"):
    return inspected(path, {"x": value}, Summariser(str))


def lacks(text, *wanted):
    return [(words, text) for words in wanted if words not in text]


@pytest.fixture
def connect(tmp_path):
    with contextlib.ExitStack() as stack:
        with contextlib.closing(sqlite3.connect(tmp_path / "field.db")) as first:
            first.executescript(SCHEMA)
        yield lambda **options: stack.enter_context(
            contextlib.closing(sqlite3.connect(tmp_path / "field.db", **options))
        )


def test_a_sqlite_connection_gives_its_tables_columns_keys_and_sizes(connect):
    connection = connect()
    connection.execute(f"CREATE VIEW endless AS {ENDLESS}")
    connection.executescript("CREATE TABLE gone (a); CREATE VIEW broken AS SELECT a FROM gone; DROP TABLE gone")
    connection.execute("CREATE TEMP TABLE scratch (note TEXT)")
    assert summary(connection).split("\n") == [
        "sqlite3.Connection to field.db, 5 tables",
        "    broken (view, which can't be read): ",
        "    endless (view): total",
        '    "lab results" (1 row): site_id INTEGER → sites, depth REAL, password TEXT',
        "    sites (2 rows): id INTEGER (primary key), name TEXT",
        "    temp.scratch (0 rows): note TEXT",
    ]
    assert not lacks(look(connection), "1, 'Oslo'", "1, 12.5, [masked:password]")
    assert look(connection, "x['SITES']").split("\n")[2:] == ["        1, 'Oslo'", "        2, 'Lima'"]
    connection.executemany("INSERT INTO sites (name) VALUES (?)", [["Oslo"]] * 20 + [["Pune"]])
    assert not lacks(look(connection), "name, in the first 23 rows: 'Oslo', 'Lima', 'Pune'", ENDLESS)
    with pytest.raises(ToolError, match=r'no table "site"\. Did you mean "sites"'):
        look(connection, "x['site']")


def test_looking_at_sqlite_leaves_the_connection_and_its_work_as_they_were(connect):
    connection = connect(timeout=7)
    pending = connection.execute("SELECT id FROM sites")
    connection.execute("INSERT INTO sites VALUES (3, 'Pune')")
    connection.row_factory, connection.text_factory = lambda *_: 1 / 0, bytes
    assert not lacks(look(connection), "with uncommitted changes", "sites (3 rows)", "'Pune'")
    connection.row_factory = None
    assert connection.in_transaction and connection.execute("PRAGMA busy_timeout").fetchone() == (7000,)
    assert pending.fetchone() == (1,)


def test_looking_takes_no_lock_in_an_open_transaction(connect):
    connection = connect()
    connection.execute("BEGIN")
    assert not lacks(summary(connection), "sites (2 rows)", "A transaction is open")
    connect(timeout=0).execute("BEGIN EXCLUSIVE")


def test_a_closed_locked_foreign_or_damaged_connection_is_described_as_such(connect, tmp_path):
    closed, patient, made = connect(), connect(timeout=600), []
    closed.close()
    assert summary(closed) == look(closed) == "sqlite3.Connection, closed"
    connect().execute("BEGIN EXCLUSIVE")
    assert "locked: another connection is writing" in summary(patient)
    (thread := threading.Thread(target=lambda: made.append(sqlite3.connect(":memory:")))).start()
    thread.join()
    assert "belongs to another thread" in summary(made[0])
    (tmp_path / "text.db").write_text("no database " * 50)
    assert "file is not a database" in summary(sqlite3.connect(tmp_path / "text.db"))


def test_a_connection_that_another_thread_keeps_busy_is_not_waited_for(connect):
    connection, began, done = connect(check_same_thread=False), threading.Event(), threading.Event()
    connection.create_function("wait", 0, lambda: began.set() or done.wait(60))
    (thread := threading.Thread(target=connection.execute, args=["SELECT wait()"])).start()
    began.wait(60)
    try:
        assert "busy: another thread" in summary(connection)
    finally:
        done.set()
        thread.join()
        for waiting in (item for item in threading.enumerate() if item.name == "squilla-look"):
            waiting.join()


def test_of_many_or_long_tables_only_a_part_is_read():
    connection, queries = sqlite3.connect(":memory:"), []
    connection.executescript("".join(f"CREATE TABLE t{number:03} (a, b);" for number in range(500)))
    connection.executemany("INSERT INTO t000 VALUES (?, 0)", zip(range(20_000)))
    connection.set_trace_callback(queries.append)
    text = summary(connection)
    assert not lacks(text, "500 tables", "t000 (over 10,000 rows)", "more. inspect_variable with ['TABLE']")
    assert len(text) < 1_800 and len(queries) < 200 and "t499 (0 rows): a, b" in look(connection, "x['t499']")


def test_duckdb_gives_its_tables_and_keeps_a_waiting_result():
    connection = duckdb.connect()
    connection.execute("CREATE TABLE sites AS SELECT 1 AS id, 'Oslo' AS name; CREATE SCHEMA raw")
    connection.execute(f"CREATE VIEW raw.endless AS {ENDLESS}")
    relation = connection.sql(ENDLESS)
    connection.execute("SELECT 42")
    assert not lacks(summary(connection), "sites (about 1 row): id INTEGER, name VARCHAR", "raw.endless (view): total")
    assert "1, 'Oslo'" in look(connection) and connection.fetchall() == [(42,)]
    assert look(relation) == "duckdb.DuckDBPyRelation (lazy, not computed), columns 'total' BIGINT"
    connection.close()
    assert summary(connection) == "duckdb.DuckDBPyConnection, closed" and "could not" not in look(relation)


def test_sqlalchemy_gives_tables_without_making_a_file_or_a_transaction(connect, tmp_path):
    from sqlalchemy.orm import Session

    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path / 'field.db'}")
    assert "sites (2 rows)" in summary(engine) and engine.pool.checkedin() == 0
    with engine.connect() as connection:
        assert all("sites (2 rows)" in summary(value) for value in (connection, Session(engine), Session(connection)))
        assert not connection.in_transaction()
    assert "'Oslo'" in look(engine, "x['sites']") and summary(connection) == "sqlalchemy.Connection, closed"
    engine.dispose()
    assert "not connected yet" in look(sqlalchemy.create_engine(f"sqlite:///{tmp_path / 'new.db'}"))
    assert not (tmp_path / "new.db").exists()


@pytest.mark.parametrize("pool", [sqlalchemy.pool.SingletonThreadPool, sqlalchemy.pool.StaticPool])
def test_looking_at_an_engine_in_memory_rolls_nothing_back(pool):
    engine = sqlalchemy.create_engine("sqlite://", poolclass=pool)
    with engine.connect() as connection:
        connection.exec_driver_sql("CREATE TABLE t (a)")
        connection.exec_driver_sql("INSERT INTO t VALUES (1)")
        assert "t (1 row)" in summary(engine)
        assert connection.exec_driver_sql("SELECT count(*) FROM t").scalar() == 1
    engine.dispose()


def test_a_server_is_asked_only_when_its_engine_is_named(connect, tmp_path):
    """SQLite's dialect stands in for a server's, under another name."""
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path / 'field.db'}")
    engine.dialect.name = "server"
    assert "inspect_variable lists its tables" in summary(engine) and engine.pool.checkedin() == 0
    assert not lacks(look(engine), "sites: id INTEGER (primary key), name TEXT", "site_id INTEGER → sites")
    engine.dispose()
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path / 'no' / 'such.db'}")
    engine.dialect.name = "server"
    assert "can't be reached: unable to open" in look(engine)


def test_a_workbook_gives_its_sheets_and_first_rows_and_stays_as_it_was(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Budget 2024"], [], ["site", "cost", "password"], ["Oslo", 12.5, "hunter2"]):
        book.active.append(row)
    book.create_sheet("Old").sheet_state = "hidden"
    book.save(tmp_path / "b.xlsx")
    wanted = ["2 sheets", "'Sheet', 4 rows × 3 columns", "row 3: 'site', 'cost'", "12.5, [masked:password]", "hidden"]
    assert not lacks(summary(book), *wanted)
    book["Old"].append(["first"])
    assert (book["Old"]["A1"].value, book.active.max_row) == ("first", 4)
    with pd.ExcelFile(tmp_path / "b.xlsx") as file:
        before = summary(file)
        assert not lacks(before, *wanted) and len(pd.read_excel(file)) == 3 and summary(file) == before
        assert "Old" not in look(file, "x['Sheet']")
    assert summary(file) == "pandas.ExcelFile, closed, 2 sheets: 'Sheet', 'Old'"


FRAME = pd.DataFrame({"dose": [1.0, 2, 3, 4, 5, 6], "arm": list("ababab"), "pulse": [3.1, 4.9, 7.2, 8.8, 11.1, 13]})


def test_containers_and_records_give_their_frames_shapes_and_columns():
    slotted = dataclasses.make_dataclass("Trial", ["rate", "data", "api_key"], slots=True)(0.5, FRAME, "abc")
    assert summary(slotted).split("\n")[0].endswith("rate=0.5, data=<pandas.DataFrame 6 × 3>, api_key=[masked:api_key]")
    assert ".data (6 rows): 'dose' float64, 'arm'" in summary(slotted)
    sheets = {"May": FRAME, "June": FRAME[:2], "Notes": pl.DataFrame({"text": ["a"]})}
    assert not lacks(summary(sheets), "['May'] (6 rows), ['June'] (2 rows): 'dose'", "['Notes'] (1 row): 'text' String")
    assert summary(collections.namedtuple("Point", "x y")(1, 2)).endswith("Point with x=1, y=2")


def test_a_records_summary_has_its_declared_fields_and_does_not_change_as_caches_fill():
    @dataclasses.dataclass
    class Run:
        rate: float
        log: str = dataclasses.field(default="long", repr=False)
        total = functools.cached_property(lambda self: 1)

    @tool
    def wait_for(seconds: float):
        """Wait."""

    run = Run(0.5)
    assert run.total and wait_for.schema
    assert summary(run).endswith("Run with rate=0.5") and summary(wait_for) == "tool(seconds): Wait."


def test_a_sparse_matrix_gives_its_shape_and_is_never_made_dense():
    huge = scipy.sparse.coo_matrix(([2.5], ([0], [7])), shape=(10**7, 10**7))
    assert look(huge) == "scipy.coo_matrix, shape (10000000, 10000000), float64, 1 stored (1e-12%): 2.5"
    assert look(scipy.sparse.dok_array(np.eye(2))).endswith("2 stored (50%): [[1.0, 0.0], [0.0, 1.0]]")


def test_a_scikit_learn_model_gives_its_settings_and_what_it_has_learnt():
    from sklearn import compose, ensemble, linear_model, model_selection, pipeline, preprocessing

    ridge = linear_model.Ridge(alpha=0.5)
    assert summary(ridge) == "sklearn.Ridge(alpha=0.5), not fitted"
    ridge.fit(FRAME[["dose"]], FRAME.pulse)
    assert not lacks(summary(ridge), f"coef_: 'dose' {ridge.coef_[0]:.6g}", f"intercept_: {ridge.intercept_:.6g}")
    encode = compose.make_column_transformer((preprocessing.OneHotEncoder(), ["arm"]), remainder="passthrough")
    steps = pipeline.make_pipeline(encode, linear_model.Ridge()).fit(FRAME[["arm", "dose"]], FRAME.pulse)
    assert f"'remainder__dose' {steps[-1].coef_[-1]:.6g}" in summary(steps)
    assert str(steps[-1].coef_.tolist()) in look(steps, "x.named_steps['ridge'].coef_") == look(steps, "x[-1].coef_")
    forest = ensemble.RandomForestClassifier(3).fit(FRAME[["dose"]], FRAME.arm)
    assert not lacks(look(forest), "(n_estimators=3)", "classes: 'a', 'b'", "feature_importances_: 'dose' 1")
    search = model_selection.GridSearchCV(linear_model.Ridge(), {"alpha": [0.1, 99]}, cv=2)
    assert "best_params_: {'alpha': 0.1}" in summary(search.fit(FRAME[["dose"]], FRAME.pulse))


def test_a_statsmodels_result_gives_its_coefficients_and_counts_as_unchanged():
    import statsmodels.api as sm
    import statsmodels.formula.api as smf

    fit = smf.ols("pulse ~ dose + arm", FRAME).fit()
    before, text, long = survey([fit]).digest, summary(fit), look(fit)
    assert "float64" in look(fit, "x.f_pvalue") and survey([fit]).digest == before
    row = f"dose: {fit.params['dose']:.6g}, {fit.bse['dose']:.6g}, {fit.pvalues['dose']:.3g}"
    assert not lacks(text, "OLS 'pulse ~ dose + arm', 6 observations", f"rsquared {fit.rsquared:.6g}", row, "arm[T.b]")
    assert f"{row}, {fit.conf_int().loc['dose', 0]:.6g}" in long
    assert f"dose,{fit.params['dose']}" in look(fit, "x.params") and str(fit.aic) in look(fit, "x.aic")
    assert fit.bse.size and fit.remove_data() is None and f"dose: {fit.params['dose']:.6g}" in summary(fit)
    assert "'smoothing_level': " in summary(sm.tsa.ExponentialSmoothing(FRAME.pulse).fit())
    counts = sm.GLM([1, 3, 2, 6], [[1, 0], [1, 1], [1, 1], [1, 2]], sm.families.Poisson()).fit()
    assert not lacks(summary(counts), "GLM (Poisson)", f"x1: {counts.params[1]:.6g}")


MESSY = {
    "patient_id": [1, 2, 2, 4, 5, 6],
    "visit_id": ["1", "2", "3", "4", "5", "6"],
    "weight": [70.5, None, None, 81.0, 64.2, 90.1],
    "cost": ["1,200.50", "$3", "n/a", "7", "8", "9"],
    "seen": ["2024-01-05", "2024-02-11", None, "2024-03-01", "2024-03-02", "2024-03-09"],
    "zip": ["01234", "90210", "10001", "10002", "10003", "10004"],
    "site": ["Oslo", "oslo ", "Lima", "?", "Lima", "Lima"],
}


@pytest.mark.parametrize("make", [pd.DataFrame, lambda data: pd.DataFrame(data, dtype=object), pl.DataFrame])
def test_a_frames_summary_shows_what_bites(make):
    notes = [line.partition("; ")[2] for line in summary(make(MESSY)).split("\n")[1:]]
    assert notes == [
        "not unique (5 distinct)",
        "unique",
        "2 missing",
        "numbers stored as text, but for 'n/a'",
        "1 missing; dates stored as text",
        "",
        "may mean missing: '?'",
    ]
    long = look(make({name: cells * 100 for name, cells in MESSY.items()}))
    assert not lacks(long, "case or spaces: 'Oslo', 'oslo '", "repeat an earlier one: 594", "'Lima' ×300")


def test_mixed_types_repeated_labels_and_unchecked_rows_are_named():
    odd = pd.DataFrame([[1, [1]], ["x", [2]]], columns=["a", "a"], index=["p", "p"])
    assert not lacks(look(odd), "mixed types (int, str)", "with repeated labels", "share a name: 'a'")
    assert "header may be in a later row" in summary(pd.DataFrame(columns=["Title", "Unnamed: 1", "Unnamed: 2"]))
    assert "Only the first 200,000 rows were checked" in summary(pd.DataFrame({"a": np.zeros(300_000)}))
    assert summary(FRAME[:0]).startswith("pandas.DataFrame, 0 rows × 3 columns\n    'dose' float64\n")


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_a_small_frame_is_shown_whole_but_for_its_secrets(make):
    frame = make({"sample_key": [f"a1b2c3d4e5f6a1b{n}" for n in range(8)], "password": ["hunter2"] * 8})
    assert look(frame).endswith("\n".join(f"a1b2c3d4e5f6a1b{n},[masked:password]" for n in range(8)))
    paths = ["x['password']", "x[:2]"] + ["x.iloc[0]", "x.values", "x.T", "x.iat[0, 1]"] * (make is pd.DataFrame)
    assert [path for path in paths if "hunter2" in look(frame, path)] == [] and frame["password"][0] == "hunter2"


@pytest.mark.parametrize(
    ("value", "path", "says"),
    [
        (FRAME, "x.iloc[4:]", "5.0,a,11.1\n6.0,b,13.0"),
        (FRAME, "x.loc[2, 'pulse']", "= 7.2"),
        (FRAME, "x.pulse[1]", "= 4.9"),
        (FRAME, "x[['arm']].shape", "(6, 1)"),
        (FRAME, "x.columns", "'dose', 'arm', 'pulse'"),
        ({"a": [np.eye(2)]}, "x['a'][-1][:, 0]", "[1.0, 0.0]"),
        ({"n": list(range(50)), "pwd": "abc"}, "x", "48, 49], 'pwd': [masked:pwd]}"),
        ({"creds": {"host": "db.example.org", "word": "abc"}}, "x['creds']['word']", "str [masked:creds]"),
        ({"creds": {"host": "db.example.org"}}, "x['creds']['host']", "db.example.org"),
        ({"token": "internationalization"}, "x['token']", "internationalization"),
    ],
)
def test_a_path_gives_the_value(value, path, says):
    assert says in look(value, path)


class Watched:
    plain, ran = 3, []

    @property
    def costly(self):
        self.ran.append("property")

    def __getattr__(self, name):
        self.ran.append(name)

    def __getitem__(self, key):
        self.ran.append(key)


@pytest.mark.parametrize(
    "path", ["x.costly", "x.other", "x[0]", "x.plain()", "x.__class__", "x[len(x)]", "x +", "x.plain.conjugate", ""]
)
def test_a_path_runs_no_code(path):
    with pytest.raises(ToolError, match="use run_python"):
        look(Watched(), path)
    assert look(Watched(), "x.plain") == "int = 3" and Watched.ran == []


@pytest.mark.parametrize("path", ["x.loc[:3]", "x['a':'m']", "x.loc[:, :'m']"])
def test_a_slice_by_label_is_refused_while_values_are_private(path):
    with pytest.raises(ToolError, match="Slice by position"):
        inspected(path, {"x": FRAME.set_index("arm").sort_index()}, Summariser(str, values=False))


def test_a_path_adds_no_key_to_a_defaultdict():
    with pytest.raises(ToolError, match="has no item 'new'"):
        look(counts := collections.defaultdict(int), "x['new']")
    assert not counts


def test_in_a_kernel_objects_reach_the_context_a_prompt_and_a_look_at_out(page, server):
    nb = page(
        "import sqlite3; con = sqlite3.connect(':memory:'); con.execute('CREATE TABLE sites (name TEXT)');", "[6 * 7]"
    )
    nb.run_all()
    server.script([("inspect_variable", {"name": f"Out[{nb.cells[1]['execution_count']}]"})], "Seen.")
    nb.add("%agent Read $`con`")
    assert server.said("user")[0].count("sites (0 rows): name TEXT") == 2 and "0x" not in server.said("user")[0][-200:]
    assert server.said("tool") == ["list, 1 item: [42]"]
    nb.restart()
    replayed = nb.run_all()[-1].text
    assert "Replayed" in replayed and "Stale" not in replayed
