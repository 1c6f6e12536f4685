"""Reading one page or sheet beside reading all of the file, refusing a bomb, and the diff of a large edit."""

import gzip
import random
import tempfile
import threading
import time
from pathlib import Path

import psutil
import pyarrow.parquet

from squilla_nb import tools
from squilla_nb.tools.files.writing import Change
from tests.support.documents import write_pdf, write_workbook

from .report import table, verdict

WORDS = "station depth sample north river measured before after the of and with mean error".split()  # noqa: SIM905
choices = random.Random(0).choices


def sentence():
    return " ".join(choices(WORDS, k=12))


def measured(work):
    """Return the work's value, its seconds, and the most memory in MB that a child process had meanwhile."""
    peak, over = 0, threading.Event()

    def watch():
        nonlocal peak
        while not over.wait(0.01):
            try:
                peak = max([peak, *(child.memory_info().rss for child in psutil.Process().children())])
            except psutil.Error:
                continue

    (watcher := threading.Thread(target=watch)).start()
    began = time.perf_counter()
    value = work()
    seconds = time.perf_counter() - began
    over.set()
    watcher.join()
    return value, seconds, peak / 1e6


def parts(folder, read_file, grep_search):
    write_pdf(folder / "a.pdf", ["\n".join(sentence() for _ in range(60)) for _ in range(1_000)])
    sheets = {f"S{number}": [[sentence(), sentence(), row] for row in range(5_000)] for number in range(1, 21)}
    write_workbook(folder / "a.xlsx", **sheets)
    rows = pyarrow.table({"n": range(2_000_000), "text": [sentence() for _ in range(1_000)] * 2_000})
    pyarrow.parquet.write_table(rows, folder / "a.parquet", row_group_size=100_000)
    cases = [
        ("Page 900 of a PDF of 1,000", "a.pdf", {"part": "900"}),
        ("The first of 20 sheets of 5,000 rows of text", "a.xlsx", {"part": "S1"}),
        ("The last of those sheets", "a.xlsx", {"part": "S20"}),
        ("The last rows of 2,000,000 in Parquet", "a.parquet", {"start": 1_999_900}),
    ]
    wholes, lines = {}, []
    for label, path, arguments in cases:
        if path not in wholes:
            found, *wholes[path] = measured(lambda path=path: grep_search("absent", path))
            assert found.endswith("had no match.]"), found
        result, seconds, memory = measured(lambda path=path, arguments=arguments: read_file(path, **arguments))
        assert result.status == "ok", result.text
        whole_seconds, whole_memory = wholes[path]
        ratio = seconds / whole_seconds
        lines.append([label, seconds, whole_seconds, ratio, memory, whole_memory, verdict("0.25", ratio <= 0.25)])
    table(["Reading", "That, s", "Searching all, s", "Ratio", "That, MB", "All, MB", "Target ratio"], lines)


def bomb(folder, grep_search):
    (folder / "a.gz").write_bytes(gzip.compress(b"a" * 10**7) * 10_000)
    found, seconds, memory = measured(lambda: grep_search("b", "a.gz"))
    assert "expands past the limit" in found, found
    table(["Refusing", "Seconds", "MB"], [["A search of a gzip file that expands to 100 GB", seconds, memory]])


def diffs():
    before = "".join(f"{number},old\n{number},kept\n" for number in range(10_000))
    cases = [
        ("Every second line of 20,000", before.replace("old", "new")),
        ("All 20,000 lines, shuffled", "\n".join(random.Random(0).sample(before.split(), 20_000))),
    ]
    lines = []
    for label, after in cases:
        _, seconds, _ = measured(Change(Path("a"), before, after, b"").diff)
        lines.append([label, 1000 * seconds, verdict("1,000", seconds < 1)])
    table(["The diff of an edit to", "ms", "Target, ms"], lines)


def main():
    with tempfile.TemporaryDirectory() as name:
        named = {item.name: item for item in tools.builtin(name)}
        parts(Path(name), named["read_file"], named["grep_search"])
        bomb(Path(name), named["grep_search"])
    diffs()


if __name__ == "__main__":
    main()
