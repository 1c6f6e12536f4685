"""Keeps the thread pools of numerical libraries working across a fork, which copies none of their threads."""

import functools
import os
import sys
from typing import Any

import threadpoolctl

# These OpenBLAS releases can hang in an LU decomposition, unless their threads were started again first.
_HANGS_AFTER_A_FORK = ("0.3.29.dev", "0.3.30")


def loaded_pools() -> list[Any]:
    """Return the controllers of the native pools. Looking takes a while, so it is repeated only after an import."""
    return _pools_with(len(sys.modules))


@functools.lru_cache(maxsize=1)
def _pools_with(module_count: int) -> list[Any]:
    return list(threadpoolctl.ThreadpoolController().lib_controllers)


def after_fork(pools: list[Any]) -> None:
    """Start again the pools that can't do so themselves. Call it on both sides of the fork."""
    for pool in pools:
        if pool.internal_api == "openblas" and str(pool.version).startswith(_HANGS_AFTER_A_FORK):
            pool.set_num_threads(pool.get_num_threads())


def do_without_workers(pools: list[Any]) -> None:
    """In the copy, have the libraries that would wait for a missing thread, or start a process, work alone."""
    for pool in pools:
        if pool.user_api == "openmp":
            pool.set_num_threads(1)
    os.environ.update(OMP_NUM_THREADS="1", JOBLIB_MULTIPROCESSING="0", LOKY_MAX_CPU_COUNT="1")
    os.environ.update(DASK_SCHEDULER="synchronous")
    if dask := sys.modules.get("dask"):
        dask.config.set(scheduler="synchronous")
    if parallel := sys.modules.get("joblib.parallel"):
        parallel.BACKENDS.update(dict.fromkeys(parallel.BACKENDS, parallel.SequentialBackend))
