"""What reading large outputs costs: a cell's time with and without the extension, and the context that follows."""

import statistics
import tempfile
from pathlib import Path

from .report import table, verdict
from .workloads import Kernel, kernel_and_server

SETUP = """
import time, numpy as np, pandas as pd, matplotlib.pyplot as plt, plotly.express as px
x, y = np.random.default_rng(0).random((2, 1_000_000))
frame = pd.DataFrame(x[:5_000].reshape(500, 10))
began = []
get_ipython().events.register("pre_execute", lambda: began.append(time.process_time()))
"""
CASES = {
    "matplotlib, a million points": "plt.plot(x, y, ',');",
    "Plotly, a million points": "px.scatter(x=x, y=y)",
    "`df.style`, 500 × 10": "frame.style",
}


def cpu_of(kernel, code):
    """Return the kernel's CPU time for a cell in ms, with all that runs after its code."""

    def once():
        kernel.run(code)
        return kernel.value("1000 * (began[-1] - began[-2])")

    return statistics.median(once() for _ in range(3))


def main():
    rows = []
    with kernel_and_server() as (ours, _), tempfile.TemporaryDirectory() as folder, Kernel(Path(folder)) as bare:
        ours.run(SETUP), bare.run(SETUP)
        for label, code in CASES.items():
            with_us, without = cpu_of(ours, code), cpu_of(bare, code)
            context = cpu_of(ours, "%squilla context Critique the chart.")
            rows.append([label, with_us, with_us / without, context, verdict(1000, context <= 1000)])
    table(["Output", "The cell, CPU ms", "Over a kernel without us", "The context, CPU ms", "Target, ms"], rows)


if __name__ == "__main__":
    main()
