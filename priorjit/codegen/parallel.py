"""The source of the kernel that shares a batch among threads.

It calls the serial kernel by its address, so it is compiled once and serves every prior.
"""

from __future__ import annotations

from priorjit.codegen.jobs import Job

_SOURCE = """\
from numba import float64, intp, njit, prange
from numba.types import Array
from priorjit.numerics.twins import call_batch


@njit(parallel=True, nogil=True)
def parallel(address, threads, numbers, {arrays}):
    status, share = 0, (len(given) // (8 * threads) + 1) * 8
    for part in prange((len(given) + share - 1) // share):
        rows = slice(part * share, (part + 1) * share)
        status = max(status, abs(call_batch(address, (numbers, {slices}))))
    return status


POINT, ROWS = Array(float64, 1, "C", readonly=True), Array(float64, 2, "C", readonly=True)
SIGNATURES = {{"parallel": (intp, intp, POINT, {types})}}
"""


def parallel_source(job: Job) -> str:
    slices = ", ".join(f"{name}[rows]" for name in job.arrays)
    return _SOURCE.format(arrays=", ".join(job.arrays), slices=slices, types=job.batch_types)
