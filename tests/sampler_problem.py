"""A fit with a constraint, a derived and a periodic column, and known answers. Workers import it too."""

import functools

import numpy as np
from scipy import special

import priorjit as pj

# The allowed region is a corner of the square, which a sampler's bounds are apt to cut off.
DECLARATION = """
a     = U(0, 1)
b     = U(0, 1)
gap   = sqrt(a + b - 2 + side) / sqrt(side)     # undefined where the constraint fails
c     = N(0, 1)
phase = U(0, 2*pi)  {periodic, label="$\\\\phi$", unit="rad"}
side  = sqrt(2 * mass)
require a + b > 2 - side
"""
WALNUTPIE = {  # as in the manual
    "min_warmup_iter": 1000,
    "min_sampling_iter": 4000,
    "max_sampling_iter": 4000,
    "mass_init_count": 1.0001,
}
NAMES = ["a", "b", "gap", "c", "phase"]
KAPPA, PEAK = 4.0, 0.3  # the posterior of the phase lies across the seam
LOG_EVIDENCE = -0.5 / 1.25 - 0.5 * np.log(2 * np.pi * 1.25)
_CONSTANT = np.log(3 / special.i0(KAPPA) / np.sqrt(2 * np.pi * 0.25))


@functools.cache
def corner(mass=0.1):
    return pj.compile(DECLARATION, data={"mass": mass})


def loglike(x):
    """gap**2 has the prior Beta(1, 2), with the mean 1/3, and so the posterior Beta(2, 2)."""
    _, _, gap, c, phase = x.T
    assert (gap > 0).all(), "called on a forbidden point"
    return 2 * np.log(gap) - 2 * (c - 1) ** 2 + KAPPA * np.cos(phase - PEAK) + _CONSTANT


def named_loglike(p):
    assert np.all(p["a"] + p["b"] > 2 - p["side"])
    return loglike(np.transpose([p[name] for name in NAMES]))


def check_posterior(x, weights=None, effective=400):
    """Four standard errors for that many independent samples."""
    assert np.isfinite(x).all()
    _, _, gap, c, phase = x.T
    assert (phase >= 0).all() and (phase <= 2 * np.pi).all()
    length = special.i1(KAPPA) / special.i0(KAPPA)
    for values, mean, sd in [
        (gap**2, 0.5, 0.224),
        (c, 0.8, 0.447),
        (np.cos(phase - PEAK), length, 0.196),
        (np.sin(phase - PEAK), 0, 0.465),
    ]:
        assert abs(np.average(values, weights=weights) - mean) < 4 * sd / np.sqrt(effective)
