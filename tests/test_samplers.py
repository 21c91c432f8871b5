"""Each real sampler, run to a closed form."""

import ctypes
import pickle
import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT
from sampler_problem import LOG_EVIDENCE, NAMES, check_posterior, corner, loglike, named_loglike
from scipy import special, stats

import priorjit as pj

QUIET = {"show_status": False, "viz_callback": False}


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(1)  # noqa: NPY002 (UltraNest draws from the global generator)


@pytest.fixture(scope="module")
def plain():
    return pj.compile("p0 = N(2, 1)\nstep = 2 * p0\np1 = p0 + N(0, 0.1)\nfloor = 3")


def printed_evidences(example):
    run = subprocess.run([sys.executable, ROOT / "examples" / example], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    found, exact = run.stdout.splitlines()[-2:]
    return float(found.split()[2]), float(found.split()[4]), float(exact.split()[2])


def test_the_ultranest_example_prints_the_closed_form_beside_its_evidence():
    found, error, exact = printed_evidences("ultranest_fit.py")
    by_parts = stats.norm.logpdf(2.6, 2, np.sqrt(1.0025)) + stats.norm.logpdf(
        2.8, 2 + 0.6 / 1.0025, np.sqrt(0.0125 + 0.0025 / 1.0025)
    )
    assert exact == round(by_parts, 2)
    assert abs(found - exact) < 2 * error < 0.6


def test_importing_the_adapters_imports_no_sampler():
    code = "import sys, priorjit.samplers; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"ultranest", "dynesty", "nautilus", "emcee", "bilby"} & set(loaded.split())


@pytest.mark.parametrize(
    ("mass", "vectorized", "steps"), [(0.1, False, 0), (0.001, True, 0), (0.001, False, 4)]
)
def test_ultranest(mass, vectorized, steps):
    from ultranest import ReactiveNestedSampler, stepsampler

    sampler = pj.samplers.ultranest(corner(mass), loglike, vectorized=vectorized)
    assert isinstance(sampler, ReactiveNestedSampler) and list(sampler.wrapped_axes) == [3]
    if steps:
        sampler.stepsampler = stepsampler.SliceSampler(steps, stepsampler.generate_mixture_random_direction)
    result = sampler.run(min_num_live_points=200, **QUIET)
    assert abs(result["logz"] - LOG_EVIDENCE) < 4 * np.sqrt((2 - np.log(mass)) / 200)
    assert result["paramnames"] == ["a", "b", "c", "phase", "gap"]
    stored = result["weighted_samples"]
    x, counts = stored["points"][:, [0, 1, 4, 2, 3]], stored["weights"] > 0
    check_posterior(x, stored["weights"], effective=200)
    np.testing.assert_allclose(stored["logl"][counts], loglike(x[counts]) - np.log(mass), atol=0.005)
    assert not steps or len(sampler.stepsampler.logstat) > 200


@pytest.mark.parametrize(
    ("mass", "options"),
    [(0.1, {"vectorized": True}), (0.001, {}), (0.1, {"dynamic": True})],
)
def test_dynesty(mass, options):
    prior = corner(mass)
    sampler = pj.samplers.dynesty(prior, loglike, nlive=200, rstate=np.random.default_rng(1), **options)
    sampler.run_nested(print_progress=False, **({"maxbatch": 0} if "dynamic" in options else {}))
    for _ in range(3 if "dynamic" in options else 0):  # from the prior, and smaller than the first run
        sampler.add_batch(nlive=30, mode="full", print_progress=False)
        assert sampler.results.logl[sampler.results.samples_batch > 0].min() > -1e300
    result = sampler.results
    assert abs(result.logz[-1] - LOG_EVIDENCE) < 0.55  # four times the scatter, at any mass
    assert np.isfinite(result.samples).all()
    check_posterior(pj.samplers.all_columns(prior, result.samples), result.importance_weights(), 200)


def test_dynestys_uniform_sampler_keeps_inside_the_cube_when_every_column_is_periodic():
    prior = pj.compile("angle[i] = U(0, 2*pi) for i in range(2) {periodic}")
    options = {"sample": "unif", "bound": "single", "first_update": {"min_eff": 100}}
    sampler = pj.samplers.dynesty(
        prior, lambda x: 2 * np.cos(x - 0.3).sum(), nlive=200, rstate=np.random.default_rng(1), **options
    )
    sampler.run_nested(print_progress=False)
    result = sampler.results
    assert abs(result.logz[-1] - 2 * np.log(special.i0(2))) < 3 * result.logzerr[-1]
    assert result.samples_u.min() > 0 and result.samples_u.max() < 1


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning:nautilus")
@pytest.mark.parametrize(("mass", "vectorized"), [(0.1, False), (0.001, True)])
def test_nautilus(mass, vectorized):
    sampler = pj.samplers.nautilus(
        corner(mass), named_loglike, as_dict=True, vectorized=vectorized, n_live=300, n_networks=0, seed=1
    )
    sampler.run(n_eff=2000, discard_exploration=True)
    assert abs(sampler.log_z - LOG_EVIDENCE) < 4 / np.sqrt(2000)
    assert list(sampler.periodic) == [3]
    x, log_weights, _ = sampler.posterior()
    check_posterior(x, np.exp(log_weights), effective=2000)


@pytest.mark.parametrize(("mass", "vectorized"), [(0.1, False), (0.001, True)])
def test_emcee(mass, vectorized):
    prior = corner(mass)
    sampler = pj.samplers.emcee(prior, loglike, vectorized=vectorized, rng=1)
    assert prior.allowed(sampler.initial_state.coords).all()
    sampler.run_mcmc(None, 2000)
    chains = pj.samplers.all_columns(prior, sampler.get_chain(discard=300))
    check_posterior(chains.reshape(-1, 5), effective=600)
    crossings = (np.abs(np.diff(chains[..., 4], axis=0)) > np.pi).sum(axis=0)
    assert crossings.min() > 20


def test_the_circular_move_leaves_a_wide_posterior_unchanged():
    def flatter(x):
        return np.cos(x[:, 4] - 1)

    sampler = pj.samplers.emcee(corner(), flatter, vectorized=True, nwalkers=400, rng=2)
    sampler.run_mcmc(None, 600)
    phases = sampler.get_chain(discard=100, thin=50, flat=True)[:, 3]
    assert stats.kstest((phases - 1 + np.pi) % (2 * np.pi) - np.pi, stats.vonmises(1).cdf).pvalue > 0.001


def test_emcee_is_seeded_and_goes_on_from_its_backend(tmp_path):
    from emcee.backends import HDFBackend

    def chain(steps, **options):
        sampler = pj.samplers.emcee(corner(), loglike, rng=3, **options)
        sampler.run_mcmc(None, steps)
        return sampler.get_chain()

    chain(4, nwalkers=10, backend=HDFBackend(tmp_path / "chain.h5"))
    np.testing.assert_array_equal(chain(3, backend=HDFBackend(tmp_path / "chain.h5")), chain(7, nwalkers=10))


def test_emcee_refuses_a_discrete_prior():
    with pytest.raises(ValueError, match="emcee needs a continuous prior, but `k` is discrete"):
        pj.samplers.emcee(pj.compile("x = N(0, 1)\nk = Bernoulli(0.5)"), np.sum)


def test_pymultinest_changes_the_cube_in_place():
    arguments = pj.samplers.pymultinest(corner(0.125), loglike, n_live_points=50)
    transform, likelihood = arguments.pop("Prior"), arguments.pop("LogLikelihood")
    assert arguments == {
        "n_dims": 4,
        "n_params": 5,
        "wrapped_params": [0, 0, 0, 1],
        "n_live_points": 50,
        "importance_nested_sampling": False,
    }
    cube = ctypes.cast((ctypes.c_double * 6)(0.9, 0.725, 0.5, 0.25, -1, -1), ctypes.POINTER(ctypes.c_double))
    transform(cube, 4, 5)
    np.testing.assert_allclose(cube[:6], [0.9, 0.725, 0, np.pi / 2, 0.5, -1], atol=1e-14)
    assert likelihood(cube, 4, 5) == pytest.approx(loglike(np.array([0.9, 0.725, 0.5, 0, np.pi / 2])))
    cube[0] = cube[1] = cube[2] = cube[3] = 0.1
    transform(cube, 4, 5)
    assert np.isfinite(cube[:5]).all() and -np.inf < likelihood(cube, 4, 5) < -1e100
    with pytest.raises(ValueError, match="Ordered or Truncated"):
        pj.samplers.pymultinest(corner(), loglike, importance_nested_sampling=True)


@pytest.mark.parametrize("derived", [False, True])
@pytest.mark.parametrize("as_dict", [False, True])
@pytest.mark.parametrize("vectorized", [False, True])
def test_every_form_of_likelihood_gives_the_same(derived, as_dict, vectorized):
    function, options = named_loglike if as_dict else loglike, {"as_dict": as_dict, "vectorized": vectorized}
    functions = pj.samplers.cube_functions(corner(0.125), function, derived=derived, **options)
    transform, likelihood = pickle.loads(pickle.dumps(functions))
    u = np.random.default_rng(0).random((200, 4))
    x = transform(u) if vectorized else np.array([transform(point) for point in u])
    values = likelihood(x) if vectorized else np.array([likelihood(point) for point in x])

    allowed = u[:, 0] + u[:, 1] > 1.5
    a, b, c, phase = u[allowed].T
    expected = np.transpose([a, b, np.sqrt(2 * (a + b) - 3), special.ndtri(c), 2 * np.pi * phase])
    np.testing.assert_allclose(x[allowed], expected if derived else np.delete(expected, 2, 1), atol=1e-12)
    np.testing.assert_allclose(values[allowed], loglike(expected) + np.log(8), atol=0.003)
    assert np.isfinite(x).all() and (values[~allowed] == -np.inf).all()


def test_a_point_forbidden_by_an_undefined_value_stays_forbidden():
    prior = pj.compile("s = U(-1, 1)\nx = N(0, sqrt(s))\nrequire x > -1")
    transform, likelihood = pj.samplers.cube_functions(prior, lambda x: 0.0)
    x = transform(np.array([0.25, 0.5]))
    assert np.isfinite(x).all() and likelihood(x) == -np.inf


def test_a_dict_holds_the_constants_and_extra_arguments_get_through(plain):
    seen = []

    def record(*arguments, **keywords):
        seen.append((arguments, keywords))
        return float(len(seen))

    point, expected = np.array([1.0, 4.0]), {"p0": 1.0, "step": 2.0, "p1": 4.0, "floor": 3.0}
    sampler = pj.samplers.dynesty(plain, record, as_dict=True, nlive=10, logl_args=[7], logl_kwargs={"x": 8})
    sampler.loglikelihood(point)
    pj.samplers.emcee(plain, record, as_dict=True, args=[7], kwargs={"x": 8}).compute_log_prob(point[None])
    assert seen[-2:] == [((expected, 7), {"x": 8})] * 2
    sampler = pj.samplers.nautilus(
        plain, record, as_dict=True, likelihood_args=[7], likelihood_kwargs={"x": 8}
    )
    sampler.likelihood(np.array([1.0, 2.0, 4.0]))
    assert seen[-1] == ((7, expected), {"x": 8})


def test_all_columns_reads_a_dataframe_by_name():
    frame = corner().sample_frame(5, rng=0)
    columns = pj.samplers.all_columns(corner(), frame[["phase", "c", "b", "a"]].assign(weight=1.0))
    np.testing.assert_allclose(columns, frame[NAMES], rtol=1e-12)


@pytest.mark.parametrize(
    ("function", "vectorized", "message"),
    [
        (np.sum, True, "one number for each of its 2 rows"),
        (np.exp, False, "must return one number"),
        (lambda x: None, False, "returned None"),
        (lambda x: (1.0, [1, 2]), False, "derived column"),
    ],
)
def test_a_likelihood_that_returns_the_wrong_thing_is_named(plain, function, vectorized, message):
    with pytest.raises(ValueError, match=message):
        pj.samplers.ultranest(plain, function, vectorized=vectorized)


@pytest.mark.parametrize("name", ["ultranest", "dynesty", "nautilus", "emcee", "pymultinest"])
def test_mistakes_are_refused_before_the_run(plain, name):
    adapter = getattr(pj.samplers, name)
    with pytest.raises(TypeError, match="`prior` must come from pj.compile"):
        adapter(loglike, plain)
    with pytest.raises(TypeError, match="`loglike` must be a function"):
        adapter(plain, 1.5)
    with pytest.raises(pj.PriorError, match="Ordered, Truncated"):
        adapter(corner(1e-7), loglike)
