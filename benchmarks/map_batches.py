"""Submitting and collecting 10,000 and 100,000 rows as a batch, each in a fresh process, against a loopback service."""

import json
import subprocess
import sys
import tempfile

from tests.support.batches import SERVICES

from .report import table, verdict

PROGRAM = """
import json, pathlib, sys, time
from squilla_nb import Agent

def run(prompt, count):
    agent = Agent(sys.argv[1], base_url=sys.argv[2], api_key="k" * 12, journal="journal.jsonl")
    rows = [f"Paper {number}. " + "Some words. " * 10 for number in range(count)]
    assert all(agent.map_sync(prompt, rows, batch=True))
    status = pathlib.Path("/proc/self/status").read_text()  # ru_maxrss would start at our parent's peak
    return time.process_time(), int(status.partition("VmHWM:")[2].split()[0])

before = run("Warm up: $`item`", 50)
print(json.dumps([after - start for start, after in zip(before, run("Label: $`item`", int(sys.argv[3])))]))
"""


def measure(kind, count):
    """Return the CPU milliseconds and the KiB of peak memory for each row."""
    with kind() as service, tempfile.TemporaryDirectory() as folder:
        service.checks = False
        argv = [sys.executable, "-c", PROGRAM, service.spec, service.url, str(count)]
        seconds, memory = json.loads(subprocess.run(argv, cwd=folder, check=True, stdout=subprocess.PIPE).stdout)
    return 1e3 * seconds / count, memory / count


def main():
    rows = []
    for kind in SERVICES:
        if sys.argv[1:] and kind.spec.partition(":")[0] not in sys.argv[1:]:
            continue
        few, many = measure(kind, 10_000), measure(kind, 100_000)
        ratios = [large / small for small, large in zip(few, many, strict=True)]
        rows.append([kind.spec.partition(":")[0], *many, *ratios, verdict("At most 1.25 times", max(ratios) <= 1.25)])
    table(
        ["100,000 rows", "CPU per row, ms", "Memory per row, KiB", "CPU over 10,000's", "Memory over", "Target"], rows
    )


if __name__ == "__main__":
    main()
