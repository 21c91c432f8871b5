"""PyMC's density and gradient on its Numba back end. It runs in an environment of its own, from `plates.py`.

It prints the seconds for one call inside a compiled loop, as nutpie makes it.
"""

import sys

import numba
import numpy as np
import pymc as pm
import pytensor
from harness import best_times
from pymc.pytensorf import join_nonshared_inputs

CALLS = 1000

y = np.load(sys.argv[1])
with pm.Model() as model:
    mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
    pm.Normal("y", mu + tau * pm.Normal("z", 0, 1, shape=len(y)), 1, observed=y)

(logp,), flat = join_nonshared_inputs(model.initial_point(), [model.logp()], model.value_vars)
kernel = pm.compile([flat], [logp, pytensor.grad(logp, flat)], mode="NUMBA").vm.jit_fn


@numba.njit
def repeated(point):
    total = 0.0
    for _ in range(CALLS):
        total += kernel(point)[1][0]
    return total


point = np.random.default_rng(0).normal(size=len(y) + 2)
print(best_times({"PyMC": lambda: repeated(point)})["PyMC"] / CALLS)
