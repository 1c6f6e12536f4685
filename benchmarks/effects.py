"""What observing effects costs: a plain cell, a long notebook, a large folder and a large file."""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.analysis import python
from tests.support.kernel import Kernel

from .report import table, verdict
from .workloads import kernel_and_server

PLAIN_CELLS = {
    "With 5,000 variables": "x = 1",
    "A print loop": "for n in range(20_000): print(n)",
    "`deepcopy`": "copy.deepcopy(nested);",
    "Opening 10,000 files": "for n in range(10_000): open('a.txt').close()",
}
SETUP = """\
import copy, os, time
globals().update({f"v{n}": n for n in range(5_000)})
nested = [{"n": [n]} for n in range(20_000)]
open("a.txt", "w").close()"""
GIGABYTE = 10**9


def timed(kernel, code, **options):
    """Return the milliseconds from request to reply."""
    began = time.perf_counter()
    kernel.run(code, **options)
    return 1000 * (time.perf_counter() - began)


def turn(kernel, server, code, name):
    server.script(python(code), "Done.")
    return timed(kernel, f"%agent -y {name}", cell_id=name, stdin=True)


def plain_cells():
    with kernel_and_server() as (ours, server), tempfile.TemporaryDirectory() as folder, Kernel(Path(folder)) as bare:
        ours.run(SETUP), bare.run(SETUP)
        turn(ours, server, "open('b.txt', 'w').write('b')", "first")
        for label, code in PLAIN_CELLS.items():
            count = 200 if label.startswith("With") else 11
            pairs = [[timed(kernel, code, cell_id="plain") for kernel in (ours, bare)] for _ in range(count)]
            with_us, without = map(statistics.median, zip(*pairs, strict=True))
            yield [label, with_us, without, with_us / without, verdict("At most 1.2", with_us <= 1.2 * without)]


def long_notebook():
    measured = {}
    with kernel_and_server() as (kernel, server):
        kernel.run("import time\n%config Squilla.budget = None")
        journal = kernel.folder / ".squilla" / "journal.jsonl"
        for number in range(1, 2_001):
            if number in (181, 1_981):
                start = kernel.value("time.process_time()"), journal.stat().st_size
            turn(kernel, server, f"x = {number}", f"turn{number:04}")
            server.requests.clear()
            if number in (200, 2_000):
                cpu, size = kernel.value("time.process_time()") - start[0], journal.stat().st_size - start[1]
                measured[number] = 1000 * cpu / 20, size / 20
    for index, (label, most) in enumerate([("CPU, ms", 3), ("bytes added", 1.2)]):
        late, early = measured[2_000][index], measured[200][index]
        met = verdict(f"At most {most}", late <= most * early)
        yield [f"A turn at 2,000 turns, beside one at 200: {label}", late, early, late / early, met]


def large_folder():
    with kernel_and_server() as (kernel, server):
        empty = statistics.median(turn(kernel, server, "x = 1", f"empty{n}") for n in range(9))
        for number in range(100):
            (folder := kernel.folder / "data" / str(number)).mkdir(parents=True)
            for name in range(1_000):
                (folder / f"{name}.txt").touch()
        full = statistics.median(turn(kernel, server, "x = 1", f"full{n}") for n in range(9))
    yield ["A call beside 100,000 files", full, empty, full / empty, verdict("Under 100 ms more", full - empty < 100)]


def large_file():
    with kernel_and_server() as (kernel, server):
        path = kernel.folder / "big.bin"

        def fill():
            with path.open("wb") as file:
                file.writelines(b"0123456789" * 10**6 for _ in range(GIGABYTE // 10**7))

        code = "open('big.bin', 'w').close()"
        turn(kernel, server, "x = 1", "warm"), fill()
        began = time.perf_counter()
        shutil.copyfile(path, path.with_suffix(".copy"))
        copying = 1000 * (time.perf_counter() - began)
        path.with_suffix(".copy").unlink()
        bare = timed(kernel, code) + turn(kernel, server, "x = 2", "idle")
        fill()
        more = turn(kernel, server, code, "overwrite") - bare
        met = verdict("At most 1", more <= copying)
        yield ["Overwriting 1 GB: the time added, beside one copy's", more, copying, more / copying, met]

        fill(), server.script(python(code))
        cell = kernel.start("%agent -y stop", cell_id="stop", stdin=True)
        kernel.until(lambda: not server.replies)
        time.sleep(0.1)
        began = time.perf_counter()
        kernel.interrupt(), kernel.finish(cell)
        stopping = 1000 * (time.perf_counter() - began)
        assert path.stat().st_size == GIGABYTE
        yield ["A stop during that copy", stopping, "", "", verdict("Under 500 ms", stopping < 500)]


def main(*cases):
    rows = [row for case in cases or (plain_cells, large_folder, large_file, long_notebook) for row in case()]
    table(["Case", "Ours", "Baseline", "Ratio", "Target"], rows)


if __name__ == "__main__":
    main()
