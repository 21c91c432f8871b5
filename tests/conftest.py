import os
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"


def pytest_configure(config):
    """One fresh kernel cache for the run, which its workers and subprocesses share."""
    os.environ.setdefault("MPLBACKEND", "Agg")
    # The workers fill the cores, where BLAS's idle threads would spin against them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    if "PRIORJIT_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["PRIORJIT_CACHE_DIR"] = folder.name


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the third-party reference files are absent")
    return SHARED
