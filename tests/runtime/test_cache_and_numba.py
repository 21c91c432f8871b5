"""The kernel cache leans on Numba's private parts, and must not drift from them in silence."""

import pytest
from test_faults import finish, start

from priorjit.runtime import cache

KERNEL = "from numba import njit, float64\ndouble = njit(lambda x: 2 * x)\ndouble.signature = (float64,)\n"


def test_machine_code_stays_in_our_folder(tmp_path):
    finish(start(tmp_path / "ours", NUMBA_CACHE_DIR=str(tmp_path / "theirs")))
    assert list((tmp_path / "ours").rglob("*.nbc")) and not list((tmp_path / "theirs").rglob("*.nbc"))


def test_a_change_in_numba_is_not_swallowed(monkeypatch):
    monkeypatch.delattr("numba.core.caching.Cache._load_overload")
    with pytest.raises(AttributeError, match="_load_overload"):
        cache.load_module("changed Numba", lambda: KERNEL).kernel("double")
