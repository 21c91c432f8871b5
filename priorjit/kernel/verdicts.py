"""What a kernel gathers while its steps run, and what it makes of a row from that.

A *fault* is a failed check: an error, or for a density a point off the support. A *failure* is a point on
the support at which the density is not known. `size` sums the gradient's magnitudes, to find a NaN in it.
"""

from __future__ import annotations

from collections.abc import Collection

from priorjit.kernel.code import Body, If, Name
from priorjit.kernel.jobs import BAD_INPUT, LIKELIHOOD_ADDRESS, LOG_CONSTANT, NO_GRADIENT, Job
from priorjit.kernel.quotes import formula, quoted
from priorjit.kernel.tiling import Tiling

GATHERED = (
    "failure",
    "seen",
    "seen_lanes",
    "size",
    "size_lanes",
    "total_lanes",
)  # if the kernel has a use for it
_OPENING = """
    fault = zero + inf
    failure = zero + inf
    seen = zero
    seen_lanes = zero_lanes()
    size = zero
    size_lanes = zero_lanes()
    total_lanes = zero_lanes()
"""
_SCREENED = "fault = where((result[outputs - 1] == 0.0) & (fault != bad_input), inf, fault)"
_NO_GRADIENT = """
    if any_lane(size != size):
        status, total = no_gradient, zero + nan
"""
_LIKELIHOOD = """
    if not (fault == inf and failure == inf and abs(total) < inf):
        return rejected(out, memory)
    seeds = advanced(adjoints, inputs)
    total += log_likelihood(integer(pointer(numbers), address), x, seeds, outputs, memory)
    if not abs(total) < inf:
        return rejected(out, memory)
"""
_SPOILT_SEEDS = """
    if not (size < inf or all_finite(seeds, outputs)):
        return rejected(out, memory)
"""


def opening(job: Job) -> Body:
    return quoted(_OPENING) + (quoted("total = zero + numbers[k]", k=LOG_CONSTANT) if job.has_density else ())


def _folded(job: Job, used: Collection[str]) -> Body:
    body = Body()
    for seen in (name for name in ("seen", "seen_lanes") if name in used):
        is_sound = formula(
            "all_in_cube(seen)" if job.reads == "from_cube" else "seen == 0.0", seen=Name(seen)
        )
        if seen == "seen_lanes":
            is_sound = formula("plate_all(is_sound, zero)", is_sound=is_sound)
        body += quoted(
            "fault = where(is_sound, fault, bad_input)", is_sound=is_sound, bad_input=float(BAD_INPUT)
        )
    for name in (name for name in ("total", "size") if f"{name}_lanes" in used):
        body += quoted("sum += plate_sum(lanes, zero)", sum=Name(name), lanes=Name(f"{name}_lanes"))
    return body


def _reported(found: Name, spoiling: Body) -> Body:
    body = quoted("status = int(lane_least(found))", found=found) + spoiling
    return (If(formula("any_lane(found < inf)", found=found), body),)


def _of_density(job: Job, tiling: Tiling, may_fail: bool) -> Body:
    body = quoted("total = where((fault < inf) | (total != total), -inf, total)")
    if may_fail:
        body += quoted("failure = where(total > -inf, failure, inf)")
        body += _reported(Name("failure"), quoted("total = where(failure < inf, nan, total)"))
    if job.has_reverse:
        zeroing = tiling.for_each_result("result[place] = where(total > -inf, result[place], 0.0)")
        zeroing += quoted("size = where(total > -inf, size, 0.0)")
        body += (If(formula("any_lane(~(total > -inf))"), zeroing),)
    return body


def likelihood(job: Job, tiling: Tiling, used: Collection[str]) -> Body:
    """What a posterior does between its passes. `used` has the names that the first one uses."""
    return _folded(job, used) + tiling.quoted(_LIKELIHOOD, address=LIKELIHOOD_ADDRESS)


def posterior_closing(job: Job, tiling: Tiling, used: Collection[str]) -> Body:
    """A gradient that the prior spoils is passed on, and one that the likelihood spoils rejects the point."""
    return _folded(job, used) + tiling.quoted(_SPOILT_SEEDS)


def closing(job: Job, tiling: Tiling, used: Collection[str]) -> Body:
    """`used` has the names that the steps use."""
    body, may_fail = _folded(job, used), "failure" in used
    if job.screened:
        body += tiling.quoted(_SCREENED, bad_input=float(BAD_INPUT))
    if job.has_density:
        body += _of_density(job, tiling, may_fail)
    if job.has_reverse:
        body += quoted(_NO_GRADIENT, no_gradient=NO_GRADIENT)
    if not job.has_density or (job.has_reverse and may_fail):
        found = Name("failure" if job.has_density else "fault")
        body += _reported(
            found,
            tiling.for_each_result("result[place] = where(found < inf, nan, result[place])", found=found),
        )
    return body
