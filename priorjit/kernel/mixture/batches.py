"""A mixture's kernels for many rows, which take eight at a time."""

from __future__ import annotations

import sympy as sp

from priorjit.derive.convolution.component import s
from priorjit.derive.convolution.mixture import Group, mixing_slopes
from priorjit.kernel.code import Assign, Body, Definition, Expression, For, If, Name, call, mapped
from priorjit.kernel.lowering import expression
from priorjit.kernel.mixture.jobs import MixtureJob
from priorjit.kernel.mixture.loops import Loops, Places
from priorjit.kernel.quotes import formula, quoted

_PARAMETERS = ("x_array", "s_array", "extra_array", "numbers", "out_array", "block_sums", "first", "last")
_OPENING = """
    estimates, errors, extras = pointer(x_array), pointer(s_array), pointer(extra_array)
    table, out, length = pointer(numbers), pointer(out_array), len(x_array)
    unit, count, zero = table[0], int(table[1]), zero_lanes()
    per_unit, log_unit = 1.0 / unit, log(unit)
    work, handle = scratch(zero, count * room)
    scores = advanced(work, count * stored)
"""
_BLOCK_OPENING = """
    faults, logliks, error_score = zero, zero, zero
    for k in range(count * scored):
        scores[k] = zero
"""
# `counted` is positive unless the row is exact, uninformative or bad.
_ROWS_OPENING = """
    rows = length - row
    estimate, error = load_some(estimates, row, rows, 0.0), load_some(errors, row, rows, 0.0)
    x, s = estimate * per_unit, error * per_unit
    counted = minimum(error, 1e308 - error)
    is_unusual = any_lane(~(counted > 0.0))
    if is_unusual:
        x, s = where(counted > 0.0, x, 0.0), where(counted > 0.0, s, where(error == 0.0, 1.0, UNINFORMATIVE))
"""
_BLOCK_ENDING = """
    sums = advanced(pointer(block_sums), block * block_sums.shape[1])
    sums[0], sums[1], sums[2] = lane_sum(faults), lane_sum(logliks), lane_sum(error_score)
    for k in range(count * scored):
        sums[3 + k] = lane_sum(scores[k])
"""


def _scores(group: Group, place: Places, scored: int, pulled: bool) -> Body:
    """Of the log-likelihood or, if `pulled`, of the cotangent times the mean less the log-likelihood."""
    slopes = mixing_slopes(-1, sp.Symbol("cotangent", real=True)) if pulled else mixing_slopes(1, 0)
    by_weight, by_slot = map(expression, slopes)

    def filled(template: Expression, holes: Places) -> Expression:
        return mapped(template, lambda name: holes.get(name.text, name))

    def total(column: int) -> Expression:
        return formula("scores[k * n + column]", n=scored, column=column)

    of_weight = call("times", Name("ratio"), filled(by_weight, place)) if slopes[0] != 1 else Name("ratio")
    body = [Assign(total(0), of_weight, "+")]
    totals = {name: total(1 + index) for index, name in enumerate(group.slots)} | {s: Name("error_score")}
    for name, target in totals.items():
        own = {
            kind: place[key] for kind in ("log_slope", "mean_slope") if (key := f"{kind}s_{name}") in place
        }
        if own:
            body.append(Assign(target, call("times", Name("share"), filled(by_slot, place | own)), "+"))
    return tuple(body)


def _outputs(job: MixtureJob) -> Body:
    """A row that is not counted needs a sound value only if it gets the prior's own summary."""
    excused = formula("error == 0.0" if job.outputs and job.needs else "~(counted > 0.0)")
    body = quoted("everything = total + mean")
    body += tuple(Assign(Name("everything"), Name(name), "+") for name in job.accumulators)
    checks = quoted(
        """
        valid = (error >= 0.0) & (abs(estimate) < inf) & (excused | (blemish == 0.0))
        faults += where(valid, 0.0, 1.0)
        """,
        excused=excused,
    )
    stores: Body = ()
    for index, (usual, exact) in enumerate(job.outputs.items()):
        value = Name(f"out{index}")
        body += (Assign(value, formula(usual)),)
        checks += quoted(
            "value = where(valid, where(error == 0.0, exact, value), nan)", value=value, exact=formula(exact)
        )
        stores += quoted("store_some(out, index * length + row, rows, value)", index=index, value=value)
    body += quoted("blemish = 0.0 * everything")
    return *body, If(formula("is_unusual or any_lane(blemish != 0.0)"), checks), *stores


def batch_kernel(loops: Loops, name: str, job: MixtureJob, scored: int) -> Definition:
    """`scored` is the number of slopes that a component has."""
    pulled, scored = "mean_slopes" in job.needs, scored * job.scores
    body = quoted(_ROWS_OPENING)
    if pulled or "below" in job.needs:
        body += quoted("extra = load_some(extras, row, rows, 0.0)")
        body += quoted("cotangent = extra * unit" if pulled else "b = extra * per_unit")
    densities = loops.densities(job.needs, not job.unused)
    body += densities.body + tuple(Assign(Name(name), Name("zero")) for name in job.accumulators)
    if job.unused:
        body += quoted("per_total = where(counted > 0.0, per_total, 0.0)")
    weigh = []
    for group, place in zip(loops.mixture.groups, densities.places, strict=True):
        ratio = "ratio = times(per_total, density)" if job.unused else "ratio = per_total * density"
        lines = quoted("\n".join([ratio, "share = record[0] * ratio", *job.weigh]), **place)
        weigh.append(lines + _scores(group, place, scored, pulled) if job.scores else lines)
    if job.weigh or job.scores:
        body += loops.over_components(weigh, not job.unused)
    if job.loglik:
        body += quoted("loglik = log(total) + peak - log_unit; logliks += where(counted > 0.0, loglik, 0.0)")
    rows = formula("range(block * BLOCK, min((block + 1) * BLOCK, length), 8)")
    block = quoted(_BLOCK_OPENING, scored=scored)
    block += (For(Name("row"), rows, body + _outputs(job)), *quoted(_BLOCK_ENDING, scored=scored))
    opening = quoted(_OPENING, room=densities.stored + scored, stored=densities.stored)
    blocks = For(Name("block"), formula("range(first, last)"), block)
    return Definition(
        name, _PARAMETERS, (*opening, blocks, *quoted("release(handle); return 0")), None, job.summary
    )
