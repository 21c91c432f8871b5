"""What a mixture's kernels compute. Running them needs this module, so it imports no SymPy."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum

BLOCK = 4096  # rows summed together; it is fixed, so that sums do not depend on the number of threads
UNINFORMATIVE = 1e40  # stands for an infinite error, in the prior's own unit


class Role(IntEnum):
    """What a parameter does, which says where a fit should start it."""

    SHAPE = 0
    PROPORTION = 1
    LOCATION = 2
    SCALE = 3
    POWER = 4  # a scale that is a power of a width, and so keeps its sign
    UNKNOWN = 5  # in a user's formula, where it may be any power of a scale


@dataclass(frozen=True)
class MixtureJob:
    """`weigh` runs for each component once `share` (its probability) and `ratio` (that over its weight)
    are known, with that component's formulas as `own_mean` and so on.

    Each output is a value for an ordinary row and one for a row that is known exactly.
    """

    summary: str
    needs: tuple[str, ...] = ()
    accumulators: tuple[str, ...] = ()
    weigh: tuple[str, ...] = ()
    outputs: dict[str, str] = field(default_factory=dict)
    loglik: bool = False
    scores: bool = False  # slopes in the table
    unused: bool = False  # whether components of weight zero matter

    def output_rows(self, components: int) -> int:
        return len(self.outputs) if self.outputs or self.scores else components


# `drift` is the mean's rounding error, whose square would swamp the variance of a very precise estimate.
_SPREAD = (
    "variance += share * (own_variance + square(own_mean - mean))",
    "drift += share * (own_mean - mean)",
)
_NULL = "null += where((own_variance == 0.0) & (own_mean == 0.0), share, 0.0)"
_TAILS = ("below += times(share, own_below)", "above += times(share, own_above)")
_MOMENTS = {"mean * unit": "estimate", "sqrt(maximum(variance - square(drift), 0.0)) * unit": "0.0"}
_NULL_OUTPUT = {"minimum(null, 1.0)": "where(estimate == 0.0, 1.0, 0.0)"}
_TAIL_OUTPUTS = {
    "clip(below, 0.0, 1.0)": "where(estimate <= extra, 1.0, 0.0)",
    "clip(above, 0.0, 1.0)": "where(estimate >= extra, 1.0, 0.0)",
}
JOBS = {
    "mean": MixtureJob("Posterior means.", ("mean",), outputs={"mean * unit": "estimate"}),
    "kept_mean": MixtureJob(
        "Posterior means, with a copy of the data that costs less here than on its own.",
        ("mean",),
        outputs={"mean * unit": "estimate", "estimate": "estimate", "error": "error"},
    ),
    "moments": MixtureJob(
        "Posterior means and standard deviations.",
        ("mean", "variance"),
        ("variance", "drift"),
        _SPREAD,
        _MOMENTS,
        loglik=True,
    ),
    "log_marginal": MixtureJob(
        "Each row's log marginal.", outputs={"where(counted > 0.0, loglik, 0.0)": "0.0"}, loglik=True
    ),
    "null": MixtureJob(
        "The probability that the effect is exactly 0.",
        ("mean", "variance"),
        ("null",),
        (_NULL,),
        _NULL_OUTPUT,
    ),
    "tails": MixtureJob(
        "The probabilities that the effect is at most, and at least, the extra value.",
        ("below", "above"),
        ("below", "above"),
        _TAILS,
        _TAIL_OUTPUTS,
    ),
    "summaries": MixtureJob(
        "The mean, the standard deviation, the probability of 0, and the tails at the extra value.",
        ("mean", "variance", "below", "above"),
        ("variance", "drift", "null", "below", "above"),
        (*_SPREAD, _NULL, *_TAILS),
        _MOMENTS | _NULL_OUTPUT | _TAIL_OUTPUTS,
    ),
    "ratios": MixtureJob(
        "Each component's density over the mixture's, a row of `out` for each.",
        weigh=("store_some(out, k * length + row, rows, minimum(ratio, 1e100))",),
        unused=True,
    ),
    "gradient": MixtureJob(
        "The log-likelihood and its slopes in the table.",
        ("log_slopes",),
        loglik=True,
        scores=True,
        unused=True,
    ),
    "pullback": MixtureJob(
        "The slopes of sum(extra * mean) - loglik, in the table and in the logarithm of all the errors.",
        ("mean", "log_slopes", "mean_slopes"),
        scores=True,
        unused=True,
    ),
}
