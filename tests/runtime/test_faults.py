"""The cache and threads under abuse. Each process checks its transform against a closed form."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from conftest import ROOT

from priorjit.runtime import cache

SCRIPT = """
import numpy as np, priorjit as pj
prior = pj.compile("x = Exponential(scale=2)")
assert abs(prior.transform([0.5])[0] - 2 * np.log(2)) < 1e-15
"""
BATCH = """
u = np.random.default_rng(0).random((100_000, 1))
def is_right(_=None):
    return all(np.allclose(prior.transform(u), -2 * np.log1p(-u), rtol=1e-13, atol=0) for _ in range(4))
"""


def start(folder, script=SCRIPT, **variables):
    environment = os.environ | variables | ({"PRIORJIT_CACHE_DIR": str(folder)} if folder else {})
    command = [sys.executable, "-c", textwrap.dedent(script)]
    return subprocess.Popen(
        command, env=environment, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def finish(process, code=0):
    output = process.communicate(timeout=300)[0]
    assert process.returncode == code, output
    return output


def is_warm(folder):
    hits = "prior.compiled.program('transform').point.stats.cache_hits"
    compilers = "{'sympy', 'numba.np.arraymath'}"
    check = f"import sys; print(not {compilers} & set(sys.modules) and bool({hits}))"
    return finish(start(folder, SCRIPT + check)).strip() == "True"


def test_six_processes_at_once_and_then_truncated_files(tmp_path):
    for process in [start(tmp_path) for _ in range(6)]:
        finish(process)
    assert is_warm(tmp_path)
    for pattern in ("*.nbc", "*"):
        for file in filter(Path.is_file, tmp_path.rglob(pattern)):
            file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
        assert not is_warm(tmp_path)
        assert is_warm(tmp_path)


def test_helpers_are_shared_between_priors_and_mended_when_damaged(tmp_path):
    def check(scale):
        script = f"""
            import priorjit as pj
            from scipy import stats
            x = pj.compile("a = U(1, 3)\\nx = {scale} * Gamma(a, scale=1)").transform([0.5, 0.3])
            assert abs(x[1] / stats.gamma(2, scale={scale.replace("a", "2")}).ppf(0.3) - 1) < 1e-10
        """
        finish(start(tmp_path, script))
        return {file: file.stat().st_ino for file in tmp_path.rglob("newton_*")}

    first = check("3")
    assert len(first) == 1 and check("a") == first
    for file in first:
        file.write_bytes(file.read_bytes().replace(b"A", b"B", 50))
    assert check("a * a") != first


def test_machine_code_with_flipped_bytes(tmp_path):
    finish(start(tmp_path))
    (file,) = tmp_path.rglob("*.nbc")
    content = bytearray(file.read_bytes())
    content[200:1200] = bytes(1000)
    file.write_bytes(content)
    assert not is_warm(tmp_path)


@pytest.mark.parametrize("ending", [".py", ".nbc"])
def test_a_process_killed_while_it_writes(tmp_path, ending):
    trap = f"""
import os, signal
replace = os.replace
def dying(source, target):
    if str(target).endswith({ending!r}):
        os.truncate(source, 100)
        os.kill(os.getpid(), signal.SIGKILL)
    replace(source, target)
os.replace = dying
"""
    finish(start(tmp_path, trap + SCRIPT), -signal.SIGKILL)
    finish(start(tmp_path))


def test_a_folder_that_cannot_be_made_or_written(tmp_path):
    (tmp_path / "file").touch()
    finish(start(tmp_path / "file" / "cache"))
    # Root may write anywhere, so refuse in the calls that create a file.
    read_only = """
import builtins, os, tempfile
def refuse(*arguments, **options):
    raise PermissionError(30, "Read-only file system")
tempfile.NamedTemporaryFile = tempfile.TemporaryFile = os.replace = refuse
"""
    finish(start(tmp_path / "cache", read_only + SCRIPT))
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_folder_that_others_can_write_to_is_not_trusted(tmp_path, monkeypatch):
    monkeypatch.setenv("PRIORJIT_CACHE_DIR", str(tmp_path))
    cache.cache_folder().mkdir()
    cache.cache_folder().chmod(0o777)
    assert cache.load_module("shared folder", lambda: "ANSWER = 1\n").namespace.ANSWER == 1
    assert not cache.entries()


def test_an_upgrade_gets_new_entries(monkeypatch):
    def module():
        cache._environment.cache_clear()
        return cache.load_module("upgrade", lambda: "\n")

    before = module()
    assert module() is before
    with monkeypatch.context() as patch:
        patch.setattr("numba.__version__", "99.0")
        assert module() is not before
    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", lambda file: b"a later priorjit")
        assert module() is not before
    assert module() is before


def test_the_cache_keeps_to_its_size(tmp_path, monkeypatch):
    monkeypatch.setenv("PRIORJIT_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "SIZE_LIMIT", 35_000)
    for number in range(10):
        cache.load_module(f"size {number}", lambda: "#" * 10_000 + "\n")
    assert 2 <= len(cache.entries()) <= 4


@pytest.mark.parametrize("layer", ["workqueue", "omp", "tbb"])
def test_python_threads_and_then_a_fork(layer):
    pytest.importorskip(
        {"workqueue": "numba", "omp": "numba.np.ufunc.omppool", "tbb": "numba.np.ufunc.tbbpool"}[layer],
        exc_type=ImportError,
    )
    script = """
import concurrent.futures, os, numba
with concurrent.futures.ThreadPoolExecutor(8) as pool:
    assert all(pool.map(is_right, range(32)))
print(numba.threading_layer())
if (child := os.fork()) == 0:
    os._exit(0 if is_right() else 1)
assert os.waitpid(child, 0)[1] == 0 and is_right()
"""
    assert layer in finish(
        start(None, SCRIPT + BATCH + script, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS="2")
    )


def test_a_processor_without_wide_vectors_or_fused_products():
    script = """
        import json, numpy as np, priorjit as pj
        entries = json.load(open("tests/reference/quantiles.json"))
        entries = [e for e in entries if len(e["points"]) == 14 and "Truncated(Student" not in e["prior"]]
        prior = pj.compile("\\n".join(f"x{k} = {entry['prior']}" for k, entry in enumerate(entries)))
        u, x, slack = np.array([[(p["u"], p["x"], p["tolerance"]) for p in e["points"]] for e in entries]).T
        print((abs(prior.transform(u) - x) / slack).max())
    """
    assert float(finish(start(None, script, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=""))) <= 1
