"""One case of the race for one runtime, in a fresh process: python -m benchmarks.peers.cases RUNTIME CASE URL."""

import asyncio
import gc
import json
import os
import sys
import time
from typing import NamedTuple

from .. import mock
from .adapters import ADAPTERS, RELEASE


class Clock(NamedTuple):
    """Milliseconds."""

    cpu: float
    wall: float

    @classmethod
    def now(cls):
        return cls(time.process_time() * 1e3, time.perf_counter() * 1e3)

    def __sub__(self, other):
        return Clock(self.cpu - other.cpu, self.wall - other.wall)


def resident_mib():
    import psutil

    return psutil.Process().memory_info().rss / 2**20


def as_work(function):
    """Name a function as the mock calls it."""
    function.__name__, function.__doc__ = "work", "Do some work."
    return function


@as_work
async def nothing(i: int) -> str:
    return "ok"


class Cases:
    """Each checks that the work was done, and returns its measurements."""

    def __init__(self, runtime, url):
        self._runtime, self._url = runtime, url
        self._loop = asyncio.new_event_loop()

    def _build(self, scenario, tools, **options):
        self._model = f"{scenario}@{os.urandom(4).hex()}"
        return ADAPTERS[self._runtime](tools, self._url, self._model, **options)

    def _turn(self, scenario, tools, **options):
        """The time of one turn, after one that warms the runtime up, and the text deltas seen."""
        self._loop.run_until_complete(self._build("steps-3", [nothing]).turn("go"))
        self._agent = self._build(scenario, tools, **options)
        gc.collect()
        began = Clock.now()
        deltas = self._loop.run_until_complete(self._agent.turn("go"))
        return Clock.now() - began, deltas

    def start(self):
        began = Clock.now()
        assert self._loop.run_until_complete(self._build("steps-1", [nothing]).turn("go")) == 1
        return {"start": (Clock.now() - began).wall}

    def steps(self):
        marks = []

        async def work(i: int) -> str:
            marks.append(Clock.now())
            return f"{i:08}" * 256

        took, _ = self._turn("steps-200", [as_work(work)])
        memory = resident_mib()
        assert (len(marks), mock.received(self._url, self._model)["count"]) == (200, 201)
        growth = (marks[-1] - marks[-21]).cpu / (marks[20] - marks[0]).cpu
        return {"step": took.cpu / 200, "growth": growth, "memory": memory}

    def _batch(self, count):
        made = []

        async def work(i: int) -> str:
            made.append(i)
            return "ok"

        took, _ = self._turn(f"batch-{count}", [as_work(work)])
        assert len(made) == count
        return took.cpu

    def batch(self):
        cpu = self._batch(1_000)
        return {"batch": cpu} | (
            {"scaling": self._batch(10_000) / cpu} if self._runtime in ("squilla_nb", RELEASE) else {}
        )

    def text(self):
        took, deltas = self._turn("text-20000", [nothing])
        assert deltas == 20_000
        return {"delta": took.cpu * 1e3 / deltas}

    def overlap(self):
        ended = []

        async def coroutine(i: int) -> str:
            await asyncio.sleep(0.2)
            ended.append(i)
            return "ok"

        def function(i: int) -> str:
            time.sleep(0.2)
            ended.append(i)
            return "ok"

        over = [self._turn("batch-6", [as_work(work)])[0].wall - 200 for work in (coroutine, function)]
        assert len(ended) == 12
        return dict(zip(("coroutines", "threads"), over, strict=True))

    def mixed(self):
        written, seen = set(), {}

        async def read(key: str, ms: int) -> str:
            """Read a key, at the start of the call."""
            seen[key] = key in written
            await asyncio.sleep(ms / 1e3)
            return "ok"

        async def write(key: str, ms: int) -> str:
            """Write a key, at the end of the call."""
            await asyncio.sleep(ms / 1e3)
            written.add(key)
            return "ok"

        took, _ = self._turn("mixed", [read, write], writers=["write"])
        assert seen["b"], "a read overtook the write before it"
        return {"mixed": took.wall}


CASES = [name for name in vars(Cases) if not name.startswith("_")]

if __name__ == "__main__":
    runtime, case, url = sys.argv[1:]
    print("\n" + json.dumps(getattr(Cases(runtime, url), case)()))
