"""Declarations that could be slow to build, and the wait after Ctrl-C. Each has a limit, not a peer."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time

import numpy as np
from harness import Result, report

import priorjit as pj

COMB = '"p = Mixture([N(700 / n, 0.001) for n in range(1, {} + 1)])"'
RECURRENCE = """{"w": functools.reduce(
    lambda w, _: pj.where(w > 0, 0.5 * w, -0.3 * w) + pj.N(0, 1), range(1000), pj.N(0, 1)
)}"""
DECLARATIONS = {
    "a comb of 20 narrow normals": (COMB.format(20), 1),
    "a comb of 1,000 narrow normals": (COMB.format(1000), 3),
    "a cut von Mises": ('"a = Truncated(VonMises(0.3, 2), 0, 2)"', 3),
    "a recurrence of 1,000 conditions, in Python": (RECURRENCE, 3),
}
SCRIPT = """
import functools, time, priorjit as pj
pj.compile("x = N(0, 1)")
start = time.perf_counter()
pj.compile({})
print(time.perf_counter() - start)
"""


def compile_time(declaration):
    """With an empty cache, after the imports."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"PRIORJIT_CACHE_DIR": folder}
        return float(
            subprocess.check_output([sys.executable, "-c", SCRIPT.format(declaration)], env=environment)
        )


def wait_after_interrupt(text, delay=1.5):
    prior = pj.compile(text)
    u = np.random.default_rng(0).random((5_000_000, prior.ndim))
    prior.transform(u[:20_000])
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts deaf to it
    threading.Timer(delay, os.kill, [os.getpid(), signal.SIGINT]).start()
    start = time.perf_counter()
    try:
        prior.transform(u)
    except KeyboardInterrupt:
        return time.perf_counter() - start - delay
    raise RuntimeError("the batch ended before it was interrupted")


def run():
    for job, (declaration, limit) in DECLARATIONS.items():
        yield Result(
            f"pj.compile, {job}", min(compile_time(declaration) for _ in range(3)), limit, "the limit", 1
        )
    wait = wait_after_interrupt("a = U(1, 2)\nx = FromPdf(v -> v^a * exp(-v), 0, inf)")
    yield Result("from Ctrl-C to the end of a long batch", wait, 1, "the limit", 1)


if __name__ == "__main__":
    report(run())
