"""The source of a kernel that shares a job among threads.

It calls the serial kernel by its address, so it is compiled once and serves every prior.
"""

from __future__ import annotations

from priorjit.codegen.jobs import Job

_SOURCE = """\
from numba import float64, intp, njit, prange
from numba.types import Array
from priorjit.simd.addresses import call_batch


@njit(parallel=True, nogil=True)
def parallel(address, threads, {arrays}):
    count, status = {count}, 0
    share = (count // ({step} * threads) + 1) * {step}
    for part in prange((count + share - 1) // share):
        first, last = part * share, min((part + 1) * share, count)
        status = max(status, abs(call_batch(address, ({arguments}))))
    return status


POINT, ROWS = Array(float64, 1, "C", readonly=True), Array(float64, 2, "C", readonly=True)
SIGNATURES = {{"parallel": (intp, intp, {types})}}
"""


def sharing_source(arrays: str, types: str, count: str, step: int, arguments: str) -> str:
    """Each thread gets a multiple of `step` of the `count` items. `arguments` may use `first` and `last`."""
    return _SOURCE.format(arrays=arrays, types=types, count=count, step=step, arguments=arguments)


def parallel_source(job: Job) -> str:
    arrays, slices = (
        ", ".join(["numbers", *(name + cut for name in job.arrays)]) for cut in ("", "[first:last]")
    )
    return sharing_source(arrays, f"POINT, {job.batch_types}", "len(given)", 8, slices)
