"""A long call can be stopped, and a process that cannot compile says so."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import priorjit as pj


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer that signals")
def test_ctrl_c_ends_a_long_batch():
    prior = pj.compile("p = Mixture([N(700 / n, 0.001) for n in range(1, 1001)])")
    u, out = np.random.default_rng(0).random((5_000_000, 1)), np.zeros((5_000_000, 1))
    prior.transform(u[:1000])
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 1)
        with pytest.raises(KeyboardInterrupt):
            prior.transform(u, out)
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert out[0] != 0 and out[-1] == 0


def test_without_the_compiler():
    script = "import priorjit as pj; pj.compile('x = Gamma(2, scale=1)').transform([0.5])"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert "RuntimeError: priorjit cannot run with NUMBA_DISABLE_JIT" in result.stderr
