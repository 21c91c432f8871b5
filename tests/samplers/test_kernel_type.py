"""Kernels of all priors have one Numba type, so a user's function is compiled once, and can be cached."""

import gc
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numba import njit, typed, typeof
from numba.core.errors import TypingError

import priorjit as pj

HALF = np.full(1, 0.5)
SCRIPT = """
import sys, numpy as np, priorjit as pj
from numba import njit

@njit(cache=True)
def median(transform):
    x = np.empty(1)
    transform(np.full(1, 0.5), x)
    return x[0]

print(median(pj.compile(f"x = N({sys.argv[1]}, 1)").kernels.transform), len(median.stats.cache_hits))
"""


@njit
def median(transform):
    x = np.empty(1)
    transform(HALF, out=x)
    return x[0]


def test_one_compiled_function_serves_every_prior():
    texts = "x = N(3, 1)", "x = N(4, 1)", "x = U(0, 2)"
    assert [median(pj.compile(text).kernels.transform) for text in texts] == [3, 4, 1]
    assert len(median.signatures) == 1


def test_with_and_without_constraints_allowed_has_one_type():
    kernels = [pj.compile(f"x = N(0, 1)\n{line}").kernels.allowed for line in ("", "require x > 1")]
    assert typeof(kernels[0]) == typeof(kernels[1]) and [kernel(HALF) for kernel in kernels] == [True, False]


def test_a_cached_function_runs_the_prior_that_it_is_given(tmp_path):
    (script := tmp_path / "mine.py").write_text(SCRIPT)
    for mean, expected in ("3", "3.0 0"), ("7", "7.0 1"):
        assert subprocess.check_output([sys.executable, script, mean], text=True).strip() == expected


def test_a_kernel_outlives_its_prior_and_pickles():
    kernels = typed.List([pj.compile(f"x = N({mean}, 1)").kernels.transform for mean in (5, 6)])
    gc.collect()
    assert [median(kernel) for kernel in kernels] == [5, 6]
    assert median(pickle.loads(pickle.dumps(kernels[1]))) == 6


def test_the_wrong_number_of_dimensions_is_refused():
    with pytest.raises(TypingError, match=r"arrays of \[1, 1\] dimensions"):
        pj.compile("x = N(3, 1)").kernels.transform(HALF[None], np.empty((1, 1)))
