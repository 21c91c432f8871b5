"""Less kind machines: every core busy, and a processor with neither wide vectors nor fused products."""

import contextlib
import os
import pickle
import subprocess
import sys
import time
from dataclasses import astuple

import numpy as np
from harness import Result, compare, report
from transforms import SAMPLES, WORKLOADS, notebook_numpy

import priorjit as pj


def notebook():
    return pj.load(WORKLOADS / "notebook.pj", data={"samples": SAMPLES})


@contextlib.contextmanager
def busy_cores():
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()


def mean_times(functions, rounds=6, budget=0.4):
    """The mean and not the best, since a stall is just what is to be measured."""
    calls, totals = np.zeros(len(functions)), np.zeros(len(functions))
    for k, function in [*enumerate(functions)] * rounds:
        start = time.perf_counter()
        while time.perf_counter() - start < budget:
            function()
            calls[k] += 1
        totals[k] += time.perf_counter() - start
    return totals / calls


def on_this_processor():
    prior, u = notebook(), np.random.default_rng(0).random((10_000, 10))
    job = "notebook.pj, transform, 10,000 rows, our kernels held to SSE2"
    return compare(job, lambda: prior.transform(u), {"NumPy by hand": lambda: notebook_numpy(u)})


def run():
    prior = notebook()
    program = prior.compiled.program("transform")
    for rows in (10_000, 300_000):
        u, out = np.random.default_rng(0).random((rows, 10)), np.empty((rows, 11))
        prior.transform(u), prior.transform(u)
        with busy_cores():
            times = mean_times(
                [
                    lambda u=u, out=out: prior.transform(u, out),
                    lambda u=u, out=out: program.batch(program.table, u, out),
                ]
            )
        yield Result(f"notebook.pj, transform, {rows:,} rows, busy cores", *times, "our serial kernel", 0.8)
    plain = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    yield Result(
        *pickle.loads(
            subprocess.run(
                [sys.executable, __file__, "here"], env=plain, capture_output=True, check=True
            ).stdout
        )
    )


if __name__ == "__main__":
    sys.stdout.buffer.write(pickle.dumps(astuple(on_this_processor()))) if sys.argv[1:] else report(run())
