"""Whole declarations from real fields."""

import numpy as np
import pytest
from conftest import ROOT
from scipy import stats

import priorjit as pj

SAMPLES = np.r_[np.random.default_rng(0).uniform(0, 3, 2000), np.random.default_rng(1).normal(3, 0.2, 2000)]
MARGINALS = {
    "tests/workloads/notebook.pj": {
        "p1": stats.norm(2, np.hypot(1, 0.1)),
        "y": stats.norm(3, 0.4**0.5),
        "frac[2]": stats.beta(1, 2),
    },
    "tests/workloads/hierarchy.pj": {"tau": stats.halfnorm(0, 2), "noise[999]": stats.norm()},
    "examples/binary_black_hole.pj": {"psi": stats.uniform(0, np.pi), "dec": stats.anglit(scale=2)},
    "examples/galaxy.pj": {"phases[3]": stats.beta(5, 4.7), "log_sfr[0]": stats.norm()},
    "examples/planets.pj": {"e[2]": stats.beta(0.867, 3.03), "jitter": stats.halfcauchy(0, 2)},
}


@pytest.mark.parametrize("path", MARGINALS)
def test_workload(path):
    prior = pj.load(ROOT / path, data={"samples": SAMPLES})
    x = prior.sample(3000, rng=0)
    for name, frozen in MARGINALS[path].items():
        assert stats.kstest(x[:, prior.names.index(name)], frozen.cdf).pvalue > 1e-3, name
    assert np.isfinite(prior.logpdf(x)).all()

    free, u = prior.without_constraints(), np.random.default_rng(0).random((50, prior.ndim))
    smooth = [name not in prior.discrete for name in prior.free]
    # A time near 1e9 with a range of 0.2 keeps only six digits of its coordinate.
    tolerance = np.where([name == "time" for name in prior.free], 2e-6, 1e-9)
    assert (abs(free.inverse(free.transform(u)) - u) < tolerance)[:, smooth].all()
    corners = np.r_[np.zeros((1, prior.ndim)), np.ones((1, prior.ndim)), u.round()]
    assert np.isfinite(free.transform(corners)).all()
