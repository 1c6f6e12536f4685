"""Times `squilla check` on large notebooks, start-up included, and building the context with 200 skills.

python -m benchmarks.sharing
"""

import base64
import copy
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from squilla_nb.sharing.check import check
from squilla_nb.sharing.notebook_file import read_notebook

from .report import table, verdict
from .workloads import kernel_and_server

SIZE = 30_000_000  # bytes
TUTORIAL = json.loads((Path(__file__).parents[1] / "notebooks" / "tutorial.ipynb").read_bytes())
TURN = next(cell for cell in TUTORIAL["cells"] if "".join(cell["source"]).startswith("%%agent"))
chance = random.Random(0)
WORDS = ["".join(chance.choices("abcdefghilmnoprstuw", k=chance.randint(2, 9))) for _ in range(5_000)]


def cell(**output):
    return {"cell_type": "code", "source": "show(df)", "metadata": {}, "execution_count": 1, "outputs": [output]}


def shown(data):
    return cell(output_type="display_data", data=data, metadata={})


def printed(lines):
    return cell(output_type="stream", name="stdout", text=lines)


def figure():
    return shown({"image/png": base64.b64encode(chance.randbytes(110_000)).decode(), "text/plain": "<Figure>"})


def frame():
    columns = {f"measure_{n}": [chance.random() for _ in range(10)] for n in range(6)}
    df = pd.DataFrame({"site": chance.choices(WORDS, k=10), **columns})
    return shown({"text/html": df._repr_html_().splitlines(True), "text/plain": repr(df).splitlines(True)})


def log():
    return printed([f"epoch {n}: loss {chance.random():.5f}, rate {chance.random():.5f}\n" for n in range(5_000)])


def chart():
    trace = {"type": "scatter", "x": list(range(5_000)), "y": [chance.random() for _ in range(5_000)]}
    return shown({"application/vnd.plotly.v1+json": {"data": [trace], "layout": {}}})


def prose():
    return printed([" ".join(chance.choices(WORDS, k=14)) + "\n" for _ in range(2_000)])


def turn():
    return copy.deepcopy(TURN)


KINDS = {
    "An analysis: a figure, a table and a turn, repeated": [figure, frame, turn],
    "Training logs": [log],
    "Plotly charts": [chart],
    "Printed prose, with no line twice": [prose],
}


def save(path, cells):
    path.write_text(json.dumps({**TUTORIAL, "cells": cells}, indent=1))
    return path


def of_full_size(makers):
    cells, size = [], 0
    while size < SIZE:
        cells += (made := [make() for make in makers])
        size += len(json.dumps({"cells": made}, indent=1))
    return cells


def best_of_three(work):
    times = []
    for _ in range(3):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def command(*arguments):
    return best_of_three(
        lambda: subprocess.run([sys.executable, "-m", "squilla_nb", *arguments], check=True, capture_output=True)
    )


CONTEXT = """
def measure():
    session = get_ipython().magics_manager.registry["AgentMagics"].session
    began = time.perf_counter()
    state = session.catch_up()
    listed = session.skills_for("Why?", state).for_model()
    session.briefer(state, session.filled_in("Why?", globals())).message()
    return 1000 * (time.perf_counter() - began), listed.count("\\n- ")
"""


def write_skills(folder):
    for number in range(200):
        path = Path(folder, ".agents", "skills", f"skill-{number}", "SKILL.md")
        path.parent.mkdir(parents=True)
        description, body = (" ".join(chance.choices(WORDS, k=count)) for count in (50, 1_000))
        path.write_text(f"---\nname: skill-{number}\ndescription: {description}\n---\n{body} —\n", encoding="utf-8")


def skills():
    with kernel_and_server() as (kernel, _):
        kernel.run(CONTEXT)
        without = statistics.median(ms for ms, _ in kernel.value("[measure() for _ in range(9)]"))
        write_skills(kernel.folder)
        (first, listed), *others = kernel.value("[measure() for _ in range(10)]")
    assert listed == 200
    later = statistics.median(ms for ms, _ in others)
    rows = [
        [name, ms, ms / without, verdict("under 100", ms < 100)]
        for name, ms in (("The first time, with imports", first), ("Each later time", later))
    ]
    table(["The context with 200 skills", "ms", "Over none", "Target, ms"], rows)


def checking():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.ipynb")
        rows = [["`squilla --help`", "", command("--help"), ""]]
        for name, makers in KINDS.items():
            cells = of_full_size(makers)
            seconds = command("check", save(path, cells))
            rows.append([name, f"{len(cells):,}", seconds, verdict("under 1 s", seconds < 1)])
        table(["`squilla check` on 30 MB of", "Cells", "Seconds", "Target"], rows)

        times = []
        for count in (100, 1_000):
            save(path, [make() for _ in range(count) for make in (frame, turn)])
            times.append(best_of_three(lambda: check(read_notebook(path))))
        ratio = times[1] / times[0]
        row = [*times, ratio, verdict("at most 12", ratio <= 12)]
        table(["Seconds for 200 cells of tables and turns", "For 2,000", "Ratio", "Target"], [row])


if __name__ == "__main__":
    checking()
    skills()
