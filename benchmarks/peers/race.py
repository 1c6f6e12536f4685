"""Our own cost beside that of other runtimes, in one run. `make bench` installs them in an environment of their own."""

import argparse
import importlib.metadata
import json
import statistics
import subprocess
import sys
from collections import defaultdict

from .. import mock
from ..report import table, verdict
from .adapters import ADAPTERS, PACKAGES, PEERS, RELEASE
from .cases import CASES

ROWS = {  # what it is, the target, and whether our figure and the best peer's meet it
    "start": ("Import, build and a first turn, ms", "3 times faster", lambda ours, best: 3 * ours <= best),
    "step": ("CPU per step over 200 steps, ms", "4 times less", lambda ours, best: 4 * ours <= best),
    "growth": ("The last 20 steps over the first 20", "At most 1.5", lambda ours, _: ours <= 1.5),
    "memory": ("Memory after 200 steps, MiB", "0.7 times", lambda ours, best: ours <= 0.7 * best),
    "batch": ("1,000 calls in one reply, CPU ms", "2 times faster", lambda ours, best: 2 * ours <= best),
    "scaling": ("10,000 calls over 1,000", "At most 12", lambda ours, _: ours <= 12),
    "delta": ("CPU per streamed delta, µs", "2.5 times less", lambda ours, best: 2.5 * ours <= best),
    "coroutines": ("Six 200 ms coroutines: ms over 200", "1.5 times less", lambda ours, best: 1.5 * ours <= best),
    "threads": ("Six 200 ms functions: ms over 200", "1.5 times less", lambda ours, best: 1.5 * ours <= best),
    "mixed": ("Reads and writes in a correct order, ms", "At most 360", lambda ours, _: ours <= 360),
}


def measure(runtime, case, url):
    argv = [sys.executable, "-m", f"{__package__}.cases", runtime, case, url]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=900)
    if done.returncode:
        sys.exit(f"{runtime} failed in the case {case}:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def row(name, figures, runtimes):
    label, target, meets = ROWS[name]
    # A shared machine's noise only adds time, so each runtime's least counts. In a ratio it goes both ways.
    pick = statistics.median if name in ("growth", "scaling") else min
    picked = {runtime: pick(values) for runtime, values in figures.items()}
    ours, best = picked["squilla_nb"], min((picked[peer] for peer in PEERS if peer in picked), default=None)
    judged = verdict(target, meets(ours, best)) if best or target.startswith("At most") else target
    cells = [picked.get(runtime, "") for runtime in runtimes]
    return [label, *cells, best / ours if best else "", judged, beside_release(ours, figures.get(RELEASE))]


def beside_release(ours, released):
    """Judge our figure by the release's runs. The noise reaches from their least to their median."""
    return verdict("No worse", ours <= statistics.median(released)) if released else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", nargs="*", choices=list(ADAPTERS)[1:], default=list(ADAPTERS)[1:])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--repeat", type=int, default=5)
    options = parser.parse_args()
    runtimes, figures = ["squilla_nb", *options.beside], defaultdict(lambda: defaultdict(list))
    with mock.serving() as url:
        for case in options.cases:
            for runtime in runtimes * options.repeat:  # interleaved, to share any noise
                for name, value in measure(runtime, case, url).items():
                    figures[name][runtime].append(value)
    rows = [row(name, figures[name], runtimes) for name in ROWS if name in figures]
    table(["Case", *runtimes, "Best peer over ours", "Target", f"Beside {RELEASE}"], rows)
    if PEERS.keys() & options.beside:
        print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in PACKAGES), end="\n\n")


if __name__ == "__main__":
    main()
