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
    result = sampler.results
    assert abs(result.logz[-1] - LOG_EVIDENCE) < 0.55  # four times the scatter, at any mass
    np.testing.assert_allclose(result.logl, loglike(pj.samplers.all_columns(prior, result.samples)))
    check_posterior(pj.samplers.all_columns(prior, result.samples), result.importance_weights(), 200)


def cornered(x):
    return -0.5 * (((x[0] + x[1] - 1.9) / 0.01) ** 2)


def short_dynesty_run(seed, dynamic=False):
    """Of a prior that allows 2% of the square. a + b has the density 50 (2 - a - b), which is 5 at 1.9."""
    options = {"nlive": 60, "walks": 10, "rstate": np.random.default_rng(seed), "dynamic": dynamic}
    sampler = pj.samplers.dynesty(corner(0.02), cornered, **options)
    limits = {"maxbatch": 0, "dlogz_init": 0.1} if dynamic else {"dlogz": 0.1}
    sampler.run_nested(print_progress=False, **limits)
    return sampler, np.log(5 * 0.01 * np.sqrt(2 * np.pi))


@pytest.mark.filterwarnings("ignore::UserWarning:dynesty")
def test_every_route_to_dynestys_evidence_under_a_constraint():
    from dynesty import utils

    (first, exact), (second, _) = short_dynesty_run(1), short_dynesty_run(2, dynamic=True)
    second.add_batch(nlive=30, mode="full", dlogz=0.1, print_progress=False)
    rng, static, dynamic = np.random.default_rng(0), first.results, second.results
    first.reset()
    first.run_nested(print_progress=False, dlogz=0.1)
    strands = utils.unravel_run(static, print_progress=False)
    routes = [static, dynamic, first.results, utils.reweight_run(static, static.logl)]
    routes += [utils.merge_runs(runs, print_progress=False) for runs in ([static, dynamic], strands)]
    for result in routes:
        assert abs(result.logz[-1] - exact) < 3.5 * result.logzerr[-1] < 0.8
    for result in static, dynamic:
        for perturbed in utils.jitter_run, utils.resample_run:
            found = [perturbed(result, rstate=rng).logz[-1] for _ in range(30)]
            assert np.mean(found) == pytest.approx(result.logz[-1], abs=0.12)
            assert 0.5 < np.std(found) / result.logzerr[-1] < 1.6


@pytest.mark.parametrize("dynamic", [False, True])
def test_dynesty_refuses_forbidden_live_points(dynamic):
    transform, likelihood = pj.samplers.cube_functions(corner(), loglike, derived=False, vectorized=True)
    u = np.random.default_rng(0).random((100, 4))
    points = [u, transform(u), likelihood(transform(u))]
    with pytest.raises(ValueError, match="first live point breaks a constraint"):
        if dynamic:
            pj.samplers.dynesty(corner(), loglike, dynamic=True).run_nested(live_points=points)
        else:
            pj.samplers.dynesty(corner(), loglike, nlive=100, live_points=points)


def test_ultranest_without_derived_columns_takes_a_population_sampler_and_a_warm_start(plain, tmp_path):
    from ultranest import ReactiveNestedSampler, popstepsampler
    from ultranest.integrator import warmstart_from_similar_file

    def near(p):
        return -2 * (p["step"] - 2) ** 2

    exact = np.log(0.5 / np.sqrt(4.25)) - 2 / 4.25
    sampler = pj.samplers.ultranest(
        plain, near, as_dict=True, vectorized=True, derived=False, log_dir=tmp_path, resume=True
    )
    sampler.stepsampler = popstepsampler.PopulationSimpleSliceSampler(
        50, 4, popstepsampler.generate_mixture_random_direction
    )
    options = {"min_num_live_points": 100, "max_num_improvement_loops": 0, **QUIET}
    result = sampler.run(**options)
    assert result["paramnames"] == ["p0", "p1"] and result["logz"] == pytest.approx(exact, abs=0.5)

    file = tmp_path / "chains" / "weighted_post_untransformed.txt"
    *warm, _ = warmstart_from_similar_file(file, sampler.paramnames, sampler.loglike, sampler.transform, True)
    assert ReactiveNestedSampler(*warm, vectorized=True).run(**options)["logz"] == pytest.approx(
        exact, abs=0.5
    )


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


@pytest.mark.parametrize(
    ("declaration", "phase"),
    [
        ("a = VonMises(m, 0) {periodic}", lambda m, a: (a - m) / (2 * np.pi) + 0.5),
        ("a = U(1000, 1000 + m) {periodic}", lambda m, a: (a - 1000) / m),
        ("a = -m * U(0, 1) {periodic}", lambda m, a: -a / m),
    ],
)
def test_walkers_cross_a_seam_that_moves(declaration, phase):
    """The likelihood is of the phase alone, so `m` and the circle beyond `a` keep their priors."""
    prior = pj.compile(f"m = U(1, 5)\n{declaration}\nb = U(a, a + m) {{periodic}}")

    def peaked(x):
        return 6 * np.cos(2 * np.pi * (phase(x[:, 0], x[:, 1]) - 0.05))

    sampler = pj.samplers.emcee(prior, peaked, vectorized=True, nwalkers=400, rng=1)
    sampler.run_mcmc(None, 300)
    m, a, b = sampler.get_chain(discard=100).T
    assert np.median((abs(np.diff(phase(m, a))) > 0.5).sum(axis=1)) > 4
    angles = 2 * np.pi * ((phase(m, a) + 0.45) % 1 - 0.5)
    for values, law in (m, stats.uniform(1, 4)), ((b - a) / m, stats.uniform), (angles, stats.vonmises(6)):
        assert stats.kstest(values[:, ::99].ravel(), law.cdf).pvalue > 0.001


def test_walkers_start_where_the_likelihood_is_finite(plain):
    sampler = pj.samplers.emcee(plain, lambda x: np.where(x[:, 0] > 4, 0.0, -np.inf), vectorized=True, rng=1)
    assert (sampler.initial_state.coords[:, 0] > 4).all()
    with pytest.raises(ValueError, match="finite at only 0 of"):
        pj.samplers.emcee(plain, lambda x: x[:, 0] - np.inf, vectorized=True).run_mcmc(None, 1)


def test_emcees_own_ways_of_calling_give_the_same_chain(plain):
    def chain(function, **options):
        sampler = pj.samplers.emcee(plain, function, rng=1, **options)
        list(sampler.sample(None, iterations=2))
        sampler.reset()  # as after a burn-in
        sampler.run_mcmc(None, 2, store=False)
        list(sampler.sample(None, iterations=2))
        return sampler.get_chain()

    expected = pj.samplers.emcee(plain, lambda x: -x[1], rng=1).run_mcmc(None, 6).coords
    np.testing.assert_allclose(chain(lambda x: -x[:, 1], vectorize=True)[-1], expected)
    np.testing.assert_allclose(chain(lambda p: -p["step"], parameter_names=["p0", "p1"])[-1], expected)
    with pytest.raises(ValueError, match="`parameter_names` must list the free columns in order .p0, p1"):
        chain(np.sum, parameter_names=["p1", "p0"])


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


def test_pymultinest_gets_factors_and_keeps_the_volume_that_the_likelihood_rules_out():
    prior = pj.compile("a = U(0, 1)\nb = U(0, 1)\nfactor log(b)\nrequire a < b")
    # Over the allowed triangle, the factor has the mean 2 / 3, and a quarter has b < 0.5.
    whole = pj.samplers.pymultinest(prior, lambda x: 1.5)["LogLikelihood"]
    assert whole([0.1, 0.4], 2, 2) == pytest.approx(1.5 + np.log(0.4 * 3 / 2), abs=0.005)
    cut = pj.samplers.pymultinest(prior, lambda x: 1.5 if x[1] < 0.5 else -np.inf)["LogLikelihood"]
    assert cut([0.1, 0.4], 2, 2) - whole([0.1, 0.4], 2, 2) == pytest.approx(np.log(1 / 4), abs=0.07)
    assert max(cut([0.95, 0.4], 2, 2), cut([0.1, 0.9], 2, 2)) < -1e100
    with pytest.raises(ValueError, match="only 0 of 50,100 draws"):
        pj.samplers.pymultinest(prior, lambda x: np.full(len(x), -np.inf), vectorized=True)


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
        adapter(pj.compile("x = U(0, 1)\nrequire x^2 > x + 1") if name == "emcee" else corner(1e-7), loglike)
