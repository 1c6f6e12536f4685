"""How long the context takes to build, beside pandas' own repr() of the largest frame in the same run."""

import statistics

from .report import table, verdict
from .workloads import kernel_and_server

USUAL = """
import numpy as np, pandas as pd
random = np.random.default_rng(0)
for n in range(8):
    globals()[f"frame{n}"] = frame = pd.DataFrame(random.random((50_000, 15))).assign(site="north").rename(columns=str)
for n in range(15):
    globals()[f"array{n}"], globals()[f"rows{n}"] = random.random((500, 500)), [{"id": n}] * 1_000
    globals()[f"name{n}"], globals()[f"count{n}"] = "text " * n, n
"""
HOSTILE = """
class Raises:
    def __repr__(self): raise ValueError
class Sleeps:
    def __repr__(self): time.sleep(60)
frame, text, raises, sleeps = pd.DataFrame(random.random((120_000, 420))), "x" * 5_000_000, Raises(), Sleeps()
"""
OBJECTS = """
import sqlite3, duckdb, plotly.graph_objects as go
from matplotlib.figure import Figure
tables = "".join(f"CREATE TABLE t{n} (id INTEGER, site TEXT, depth REAL);" for n in range(500))
(lite := sqlite3.connect("field.db")).executescript(f"BEGIN; {tables} COMMIT")
with lite: lite.executemany("INSERT INTO t0 VALUES (?, 'north', 1.5)", zip(range(1_000_000)))
(duck := duckdb.connect()).execute(tables).fetchall()
x, y = random.random((2, 1_000_000))
chart, figure = go.Figure(go.Scattergl(x=x, y=y)), Figure()
figure.subplots().scatter(x, y)
chart
"""
MEASURE = """
def measure():
    from squilla_nb.types.transcript import estimate
    session = get_ipython().magics_manager.registry["AgentMagics"].session
    began = time.perf_counter()
    message = session.briefer(session.catch_up(), session.filled_in("Why did that fail?", globals())).message()
    built = time.perf_counter()
    repr(frame)
    ended = time.perf_counter()
    assert all(f"- {name}: " in message.text for name in globals().keys() & {"lite", "duck", "chart", "figure"})
    return 1000 * (built - began), 1000 * (ended - built), estimate(message.text)
"""
CASES = [
    ("8 frames and 60 other variables", USUAL, 100),
    ("The same, a 120,000 × 420 frame, a 5 MB string, bad reprs", HOSTILE, 1000),
    ("The same, 500 tables in SQLite and in DuckDB, a million points in Plotly and in matplotlib", OBJECTS, 1000),
    ("The same at the privacy level `schema`", "%squilla privacy schema", 1000),
]


def main():
    rows = []
    with kernel_and_server() as (kernel, _):
        kernel.run(MEASURE)
        for label, code, target in CASES:
            kernel.run(code)
            ours, base, tokens = zip(*kernel.value("[measure() for _ in range(9)]"), strict=True)
            median, judged = statistics.median(ours), verdict(target, max(ours) <= target)
            rows.append([label, median, max(ours), median / statistics.median(base), f"{tokens[0]:,}", judged])
    table(["Namespace", "Median, ms", "Longest, ms", "Median over one `repr(frame)`", "Tokens", "Target, ms"], rows)


if __name__ == "__main__":
    main()
