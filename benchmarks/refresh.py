"""What a Refresh asks of the model and the user, and how soon answers are marked. The model is scripted."""

import statistics
import tempfile
import time
from pathlib import Path

from tests.support.analysis import python
from tests.support.kernel import PRELUDE, Kernel
from tests.support.page import Page
from tests.support.server import by_prompt

from .effects import timed
from .report import table, verdict
from .workloads import kernel_and_server


def sixteen_turns():
    """Eleven turns build on `rows`, each on the one before. Five use other data."""
    with kernel_and_server() as (kernel, server):
        steps = [f"rows = [row + {n} for row in rows]\nprint(sum(rows))" for n in range(11)]
        steps += [f"print(sum(other) + {n})" for n in range(5)]
        server.otherwise = by_prompt({f"step {n}": [python(step)] for n, step in enumerate(steps)})
        cells = ["rows = [1, 2]", "other = [5]", *(f"%%agent\nstep {n}" for n in range(16))]
        cells[1:] = [*cells[2:13], cells[1], *cells[13:]]
        page = Page(kernel, PRELUDE.format(url=server.url), cells)
        page.run_all(answers=["y"]), page.run(0, "rows = [1, 3]")
        before = len(server.requests)
        ran = page.refresh()
        requests, questions = len(server.requests) - before, sum(len(cell.prompts) for cell in ran.values())
        assert sum("Renewed" in cell.text for cell in ran.values()) == 11
        yield ["Requests, for 11 stale answers of 16", requests, 11, verdict("At most one each", requests <= 11)]
        yield ["Approvals", questions, "", verdict("None", questions == 0)]


def three_hundred_cells():
    with kernel_and_server() as (kernel, server), tempfile.TemporaryDirectory() as folder, Kernel(Path(folder)) as bare:
        server.otherwise = by_prompt({"look": [python("print(v0)")]})
        cells = ["v0 = 0", *(f"v{n} = v{n - 1} + 1" if n % 10 else "%agent -y look" for n in range(1, 300))]
        cells = [cell.replace(f"v{n - 1} ", f"v{n - 2} ") if n % 10 == 1 < n else cell for n, cell in enumerate(cells)]
        page = Page(kernel, PRELUDE.format(url=server.url), cells)
        page.run_all()
        delays = []
        for value in (1, 0) * 5:
            page.run(0, f"v0 = {value}")
            began = time.perf_counter()
            kernel.until(lambda value=value: bool(page.mark(290)) == bool(value))
            delays.append(1000 * (time.perf_counter() - began))
        delay = statistics.median(delays)
        yield ["From a cell's end to the marks, with 300 cells, ms", delay, "", verdict("Under 100", delay < 100)]

        pairs = []
        for _ in range(100):
            time.sleep(0.05)  # so the marks have been worked out, as between a person's cells
            pairs.append([timed(each, "x = 1", cell_id=page.id(299)) for each in (kernel, bare)])
        ours, theirs = map(statistics.median, zip(*pairs, strict=True))
        met = verdict("At most 1.2 times", ours <= 1.2 * theirs)
        yield ["A plain cell there, beside a bare kernel's, ms", ours, theirs, met]


if __name__ == "__main__":
    table(["Case", "Ours", "Baseline", "Target"], [*sixteen_turns(), *three_hundred_cells()])
