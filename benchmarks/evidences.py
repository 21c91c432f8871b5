"""`smc` on known evidences: against the nested samplers, or with `--seeds N [particles]` against the truth.

Times are CPU times, so our threads gain nothing.
"""

import logging
import multiprocessing
import runpy
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from harness import Result, report

import priorjit as pj

KNOWN = runpy.run_path(str(Path(__file__).parent.parent / "tests" / "known_evidences.py"))
PROBLEMS, SPIKES = KNOWN["PROBLEMS"], KNOWN["SPIKES"]
LONGEST = 900  # seconds, for one peer
QUICK = ["Rosenbrock, 6-d", "egg box, 2-d", "unequal peaks, 8-d", "funnel, 10-d"]  # `--all` adds the rest


def dynesty(transform, loglike, ndim, sample="auto"):
    from dynesty import NestedSampler

    yield
    sampler = NestedSampler(loglike, transform, ndim, sample=sample, rstate=np.random.default_rng(1))
    sampler.run_nested(print_progress=False)
    yield sampler.results.logz[-1], sampler.results.logzerr[-1]


def dynesty_rwalk(transform, loglike, ndim):
    """Often far quicker than the default below 10 dimensions."""
    return dynesty(transform, loglike, ndim, "rwalk")


def ultranest(transform, loglike, ndim):
    from ultranest import ReactiveNestedSampler

    logging.getLogger("ultranest").addHandler(logging.NullHandler())
    logging.getLogger("ultranest").setLevel(logging.WARNING)
    np.random.seed(1)  # noqa: NPY002
    yield
    sampler = ReactiveNestedSampler(list(map(str, range(ndim))), loglike, transform)
    result = sampler.run(show_status=False, viz_callback=False)
    yield result["logz"], result["logzerr"]


def nautilus(transform, loglike, ndim):
    from nautilus import Sampler

    yield
    sampler = Sampler(transform, loglike, n_dim=ndim, seed=1)
    sampler.run()
    yield sampler.log_z, sampler.n_eff**-0.5


def timed(peer, name, pipe):
    """With the peer's defaults. Its imports and the likelihood's compiling come before the clock starts."""
    problem = PROBLEMS[name]
    prior = pj.compile(problem.declaration)
    low, high = prior.transform(np.outer([0.0, 1.0], np.ones(prior.ndim)))
    problem.loglike(low)
    warnings.simplefilter("ignore")
    steps = peer(lambda u: low + (high - low) * u, problem.loglike, prior.ndim)
    pipe.send(next(steps))
    start = time.process_time()
    pipe.send((*next(steps), time.process_time() - start))


def fastest_peer(name):
    """Its name, log evidence, error and time. A peer is stopped once it has taken longer than the best."""
    best, context = ("no peer finished", np.nan, 0.25, LONGEST), multiprocessing.get_context("spawn")
    for peer in dynesty_rwalk, dynesty, ultranest, nautilus:
        ours, theirs = context.Pipe()
        process = context.Process(target=timed, args=(peer, name, theirs))
        process.start()
        theirs.close()
        ours.recv()
        if ours.poll(best[-1]):
            best = peer.__name__, *ours.recv()
        process.kill()
    return best


def run(names=QUICK):
    for name in names:
        (peer, log_evidence, error, seconds), problem = fastest_peer(name), PROBLEMS[name]
        prior, times = pj.compile(problem.declaration), []
        particles = max(1024, 64 * prior.ndim)  # a quarter of the default already has the smaller error
        for seed in range(4):  # the first compiles
            start = time.process_time()
            ours = pj.samplers.smc(prior, problem.loglike, particles=particles, max_error=error, rng=seed)
            times.append(time.process_time() - start)
            assert ours.converged and ours.logz_error <= error
        misses = [f"{found - problem.log_evidence:+.2f}" for found in (ours.logz, log_evidence)]
        job = f"smc, {name} (off by {misses[0]} ± {ours.logz_error:.2f})"
        yield Result(job, np.median(times[1:]), seconds, f"{peer} ({misses[1]} ± {error:.2f})", goal=10)


def calibrate(seeds, particles=None):
    print("| problem | failures reported | mean miss, in errors | beyond 3 errors | error |")
    print("|---|--:|--:|--:|--:|")
    warnings.simplefilter("ignore")
    for name, problem in (PROBLEMS | SPIKES).items():
        prior = pj.compile(problem.declaration)
        runs = [
            pj.samplers.smc(prior, problem.loglike, particles=particles, rng=seed) for seed in range(seeds)
        ]
        misses, errors = np.reshape(
            [(run.logz - problem.log_evidence, run.logz_error) for run in runs if run.converged], (-1, 2)
        ).T
        scores = misses / errors
        figures = f"{scores.mean():+.2f} | {(abs(scores) > 3).sum()} | {np.median(errors):.3f}"
        print(f"| {name} | {seeds - len(scores)} of {seeds} | {figures} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--seeds"]:
        calibrate(*map(int, sys.argv[2:]))
    else:
        report(run(PROBLEMS if sys.argv[1:] == ["--all"] else sys.argv[1:] or QUICK))
