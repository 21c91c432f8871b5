"""A kernel that shares a job among threads. It calls the serial one by address, so it serves all priors."""

from __future__ import annotations

from collections.abc import Sequence

from priorjit.kernel.code import Definition, Module, Name, operation
from priorjit.kernel.jobs import Job
from priorjit.kernel.quotes import formula, quoted
from priorjit.simd.tracing import WIDTH


def sharing(parameters: dict[str, str], count: str, step: int, arguments: Sequence[str]) -> Module:
    """Each thread gets a multiple of `step` of the `count` items. `arguments` may use `first` and `last`."""
    body = quoted(
        """
        count, status = items, 0
        share = (count // (step * threads) + 1) * step
        for part in prange((count + share - 1) // share):
            first, last = part * share, min((part + 1) * share, count)
            status = max(status, abs(call_batch(address, arguments)))
        return status
        """,
        items=formula(count),
        step=step,
        arguments=operation(",", *map(formula, arguments)),
    )
    kinds = operation(",", *map(Name, ["INTEGER", "INTEGER", *parameters.values()]))
    ending = quoted("parallel = threaded(share_out, kinds)", kinds=kinds)
    function = Definition("share_out", ("address", "threads", *parameters), body)
    return Module("Runs a batch on threads.", (function,), ending)


def parallel_module(job: Job) -> Module:
    parameters = {"numbers": "POINT", **dict.fromkeys(job.arrays, "ROWS")}
    parameters["out"] = "VECTOR" if job.gives == "density" else "MATRIX"
    return sharing(
        parameters, "len(given)", WIDTH, ["numbers", *(f"{name}[first:last]" for name in job.arrays)]
    )
