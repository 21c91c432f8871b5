"""Runs that span processes: resumed ones, pools, MPI and Dask."""

import json
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from sampler_problem import LOG_EVIDENCE, check_posterior, corner, loglike

import priorjit as pj

QUIET = {
    "show_status": False,
    "viz_callback": False,
    "min_num_live_points": 200,
    "max_num_improvement_loops": 0,
}
OPENING = f"""
import json, numpy as np, priorjit as pj
from sampler_problem import corner, loglike
np.random.seed(2)
QUIET = {QUIET}
"""
TOLERANCE = 0.55  # four times the scatter of the log evidence with 200 live points


def run_script(code, folder, launcher=()):
    """The JSON that the script leaves in `out*.json`."""
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    command, environment = (
        [*launcher, sys.executable, "-c", OPENING + code],
        os.environ | {"PYTHONPATH": path},
    )
    run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    return [json.loads(file.read_text()) for file in sorted(folder.glob("out*.json"))]


def launches_threads(prior):
    """Whether batches that are large enough for threads reach for them."""
    balancer = prior.compiled.program("screened_transform").balanced
    load, loads = balancer._load_parallel, []
    balancer._load_parallel, balancer._parallel = lambda: loads.append(1) or balancer._serial, None
    for _ in range(3):
        prior.sample(20_000, rng=0)
    balancer._load_parallel, balancer._parallel = load, None
    return bool(loads)


@pytest.mark.parametrize("iterations", [200, 700])  # with forbidden live points left, and without
def test_ultranest_resumes_in_a_new_process(tmp_path, iterations):
    np.random.seed(1)  # noqa: NPY002
    sampler = pj.samplers.ultranest(corner(), loglike, log_dir=tmp_path / "run", resume=True)
    first = sampler.run(max_iters=iterations, **QUIET)
    sampler.pointstore.close()
    code = """
result = pj.samplers.ultranest(corner(), loglike, log_dir="run", resume=True).run(**QUIET)
json.dump([result["logz"], result["weighted_samples"]["upoints"].tolist()], open("out.json", "w"))
"""
    [(log_evidence, points)] = run_script(code, tmp_path)
    assert abs(log_evidence - LOG_EVIDENCE) < TOLERANCE
    np.testing.assert_array_equal(points[:iterations], first["weighted_samples"]["upoints"][:iterations])


def test_a_dynesty_checkpoint_resumes_in_a_new_process(tmp_path):
    sampler = pj.samplers.dynesty(corner(), loglike, nlive=200, rstate=np.random.default_rng(1))
    for iteration, _ in enumerate(sampler.sample()):
        if iteration == 300:
            break
    sampler.save(str(tmp_path / "run.save"))
    code = """
import dynesty
sampler = dynesty.NestedSampler.restore("run.save")
sampler.run_nested(resume=True, print_progress=False)
json.dump([sampler.results.logz[-1], sampler.results.samples.tolist()], open("out.json", "w"))
"""
    [(log_evidence, samples)] = run_script(code, tmp_path)
    assert abs(log_evidence - LOG_EVIDENCE) < TOLERANCE
    np.testing.assert_array_equal(samples[:300], sampler.results.samples[:300])


@pytest.mark.skipif(sys.platform == "win32", reason="there is no mpich wheel")
def test_ultranest_on_two_mpi_ranks(tmp_path):
    code = """
from test_workers import launches_threads
sampler = pj.samplers.ultranest(corner(0.01), loglike, vectorized=True, log_dir="run")
result = sampler.run(**QUIET)
found = [sampler.mpi_size, result["logz"], result["samples"].tolist(), launches_threads(corner())]
json.dump(found, open(f"out{sampler.mpi_rank}.json", "w"))
"""
    mpiexec = shutil.which(
        "mpiexec", path=os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    )
    ranks = run_script(code, tmp_path, [mpiexec, "-n", "2"])
    assert len(ranks) == 2 and ranks[0][1] == ranks[1][1]
    for size, log_evidence, samples, threads in ranks:
        assert size == 2 and not threads
        assert abs(log_evidence - LOG_EVIDENCE) < 4 * np.sqrt((2 - np.log(0.01)) / 200)
        check_posterior(np.array(samples)[:, [0, 1, 4, 2, 3]], effective=200)


@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS == 1, reason="there is one core")
def test_a_lone_process_does_use_threads():
    assert launches_threads(corner(0.2))


def check_dynesty(pool):
    options = {"nlive": 200, "walks": 15, "rstate": np.random.default_rng(1)}
    sampler = pj.samplers.dynesty(corner(), loglike, pool=pool, queue_size=8, **options)
    sampler.run_nested(print_progress=False, dlogz=0.5)
    assert abs(sampler.results.logz[-1] - LOG_EVIDENCE) < TOLERANCE


def check_nautilus(pool):
    sampler = pj.samplers.nautilus(
        corner(), loglike, vectorized=True, pool=(pool, None), n_live=300, n_networks=0, n_batch=400, seed=1
    )
    sampler.run(n_eff=2000, discard_exploration=True)
    assert abs(sampler.log_z - LOG_EVIDENCE) < 4 / np.sqrt(2000)


@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_pools(method):
    for _ in range(3):  # threads have run in the parent, which is what makes a fork dangerous
        corner().sample(20_000, rng=0)
    with multiprocessing.get_context(method).Pool(2) as pool:
        check_dynesty(pool)
        check_nautilus(pool)
        chains = [
            pj.samplers.emcee(corner(), loglike, rng=1, pool=given).run_mcmc(None, 20).coords
            for given in (pool, None)
        ]
        np.testing.assert_allclose(*chains, rtol=1e-12)
        assert pool.map(launches_threads, [corner()] * 4, chunksize=1) == [False] * 4


def test_dask():
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        check_nautilus(client)
        assert list(client.run(launches_threads, corner()).values()) == [False, False]


def test_unpickling_again_builds_nothing(monkeypatch):
    stored = pickle.dumps(pj.samplers.cube_functions(corner(), loglike))
    u = np.array([0.9, 0.95, 0.5, 0.5])
    transform, likelihood = pickle.loads(stored)
    expected = likelihood(transform(u))
    for builder in "priorjit.prior.Prior.__init__", "priorjit.runtime.program.Program.__init__":
        monkeypatch.setattr(builder, lambda *_: pytest.fail("built again"))
    transform, likelihood = pickle.loads(stored)
    assert likelihood(transform(u)) == expected > -np.inf
