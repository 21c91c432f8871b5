"""bilby's `.prior` files, against bilby itself."""

import itertools
import json
import pickle
import re

import numpy as np
import pytest
from bilby.core import prior as core
from bilby.gw import conversion
from bilby.gw import prior as gw
from scipy import integrate, stats

import priorjit as pj
from priorjit.language.bilby.quantities import derivations

LEVELS = np.array([0.05, 0.3, 0.5, 0.9])
REFUSED = {
    "bilby-dev__bilby__prior_with_function.prior": "(?s)Python condition function.*line 2 .*Uniform",
    "ML4GW__aframe__end_o3_ratesandpops.prior": "(?s)Python condition function.*line 7 ",
    "nuclear-multimessenger-astronomy__nmma__GWNSBH.prior": "(?s)`lambda_2`.*line 12 .*extra=",
    "bilby-dev__bilby__joint_prior.prior": "(?s)FakeJointPriorDist.*line 1 ",
}


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "test.prior").write_bytes(text.encode())
        return pj.load(tmp_path / "test.prior", **options)

    return load


def quantiles(prior, levels=LEVELS):
    values = prior.without_constraints().transform(np.repeat(levels[:, None], prior.ndim, axis=1))
    return dict(zip(prior.names, values.T, strict=True))


def test_files_from_the_field(shared):
    for name, expected in json.loads((shared / "bilby_priors/expected.json").read_text()).items():
        path = shared / "bilby_priors" / name
        if name in REFUSED:
            with pytest.raises(pj.PriorError, match=REFUSED[name]):
                pj.load(path)
            if "GWNSBH" not in name:
                continue
        prior = pj.load(path, extra="lambda_2 = 100 * mass_2" if name in REFUSED else "")
        if "error" in expected:
            continue
        assert list(prior.free) == expected["sampled"] and list(prior.periodic) == expected["periodic"], name
        assert prior.constants == expected["fixed"], name
        stated = re.findall(r"require (\S+) < (\w+) < (\S+)", prior.declaration.statements)
        limits = {key: [*map(float, ends)] for key, ends in expected["constraints"].items()}
        assert {key: [float(low), float(high)] for low, key, high in stated} == limits, name
        found = quantiles(prior)
        for key, values in expected["quantiles"].items():
            tolerance = 2e-4 if key in expected.get("interpolated", ()) else 1e-9
            floor = 1e-14 * max(map(abs, values))  # for a median of 0
            np.testing.assert_allclose(
                found[key], values, rtol=tolerance, atol=floor, err_msg=f"{name} {key}"
            )


def test_every_analytic_class_as_bilby_writes_it(tmp_path):
    theirs = [
        core.Uniform(-1, 3, boundary="periodic"),
        core.LogUniform(0.1, 30),
        core.SymmetricLogUniform(0.01, 10),
        core.PowerLaw(-2.35, 2, 100),
        core.Sine(0.2, 2),
        core.Cosine(-0.3),
        core.Normal(1, 2, boundary="periodic"),
        core.TruncatedGaussian(1, 2, 0, np.inf),
        core.HalfGaussian(3),
        core.LogGaussian(0.5, 0.7),
        core.Exponential(3),
        core.StudentT(3, 1, 2),
        core.Beta(2, 5, -1, 4),
        core.Logistic(1, 2),
        core.Lorentzian(1, 2),
        core.Gamma(2.5, 3),
        core.ChiSquared(3),
        core.FermiDirac(2, mu=6),
        core.Triangular(1, 0, 4),
        core.Categorical(7),
        core.WeightedDiscreteValues([3.5, -1, 2], weights=[1, 2, 4]),
        core.SlabSpikePrior(core.Uniform(-1, 2), 0, 0.25),
        gw.UniformInComponentsChirpMass(5, 50),
        gw.UniformInComponentsMassRatio(0.125, 1),
    ]
    core.PriorDict({f"x{k}": one for k, one in enumerate(theirs)}).to_file(tmp_path, "all")
    prior, levels = pj.load(tmp_path / "all.prior"), np.array([0.05, 0.31, 0.52, 0.9])
    assert prior.periodic == ("x0",) and prior.ndim == len(theirs)
    for one, values in zip(theirs, quantiles(prior, levels).values(), strict=True):
        np.testing.assert_allclose(values, one.rescale(levels), rtol=1e-9, err_msg=repr(one))


def test_interpolated_classes_as_bilby_writes_them(tmp_path):
    x = np.linspace(0, 2, 900)
    np.savetxt(tmp_path / "density.txt", np.c_[x, 1 + x**2])
    theirs = [
        gw.UniformSourceFrame(100, 5000, name="luminosity_distance", cosmology="Planck18"),
        gw.UniformComovingVolume(0, 4000, name="comoving_distance"),
        gw.UniformSourceFrame(0.1, 3, name="redshift"),
        gw.AlignedSpin(core.Uniform(0, 0.8)),
        gw.AlignedSpin(core.PowerLaw(2, 0.1, 0.9), core.Uniform(-0.5, 1), num_interp=1500),
        core.Interped(x, 1 + x),
    ]
    core.PriorDict({f"x{k}": one for k, one in enumerate(theirs)}).to_file(tmp_path, "all")
    with (tmp_path / "all.prior").open("a") as file:
        file.write("table = FromFile('density.txt', minimum=0.5)")
    theirs.append(core.FromFile(str(tmp_path / "density.txt"), minimum=0.5, maximum=2))
    prior = pj.load(tmp_path / "all.prior")
    assert prior.units == {"x0": "Mpc", "x1": "Mpc"}
    for one, values in zip(theirs, quantiles(prior).values(), strict=True):
        np.testing.assert_allclose(
            values, one.rescale(LEVELS), rtol=2e-4, atol=2e-5, err_msg=type(one).__name__
        )


def test_distance_in_a_curved_universe(load):
    from astropy.cosmology import LambdaCDM, z_at_value

    universe, numbers = LambdaCDM(70, 0.3, 0.5), "{'H0': 70, 'Om0': 0.3, 'Ode0': 0.5}"
    prior = load(f"luminosity_distance = UniformSourceFrame(0, 4e4, cosmology={numbers})")

    def mass(distance):
        z = z_at_value(universe.luminosity_distance, distance * universe.hubble_distance.unit).value
        return integrate.quad(lambda z: universe.differential_comoving_volume(z).value / (1 + z), 0, z)[0]

    levels = np.array([1e-6, 0.05, 0.5, 0.99])
    found = [mass(d) / mass(4e4) for d in quantiles(prior, levels)["luminosity_distance"]]
    np.testing.assert_allclose(found, levels, rtol=2e-5)


@pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning:bilby")
def test_density_and_constraints_of_the_black_hole_prior():
    theirs = gw.BBHPriorDict()
    prior = pj.load(f"{gw.DEFAULT_PRIOR_DIR}/precessing_spins_bbh.prior")
    x = prior.without_constraints().sample(500, 0)[:, : prior.ndim]
    expected = theirs.ln_prob(dict(zip(prior.free, x.T, strict=True)), axis=0, normalized=False)
    assert 100 < np.isinf(expected).sum() < 450
    np.testing.assert_allclose(prior.logpdf(x) + prior.log_mass, expected, atol=1e-3)


MASSES = ["mass_1", "mass_2", "total_mass", "chirp_mass", "mass_ratio", "symmetric_mass_ratio"]
TIDES = ["lambda_1", "lambda_2", "lambda_tilde", "delta_lambda_tilde"]


def derived_constants(given, wanted):
    text = "".join(f"{name} = {formula}\n" for name, formula in (given | derivations(wanted, given)).items())
    constants = pj.compile(text + "x = U(0, 1)").constants
    return {name: constants[name] for name in wanted}


@pytest.mark.parametrize("mass_2", [0.2, 1.3])
def test_any_two_masses_give_the_rest(mass_2):
    truth = conversion.generate_mass_parameters({"mass_1": 1.7, "mass_2": mass_2})
    for pair in itertools.combinations(MASSES, 2):
        if pair != ("mass_ratio", "symmetric_mass_ratio"):
            found = derived_constants({name: truth[name] for name in pair}, MASSES)
            assert found == pytest.approx(truth, rel=1e-11), pair
    source = {"mass_1_source": 1.7 / 1.5, "mass_ratio": truth["mass_ratio"], "redshift": 0.5}
    assert derived_constants(source, MASSES) == pytest.approx(truth, rel=1e-11)


@pytest.mark.parametrize("names", [TIDES[:2], TIDES[2:], TIDES[:1], TIDES[2:3]])
def test_tidal_parameters(names):
    given = {"chirp_mass": 1.2, "mass_ratio": 0.7} | dict(zip(names, [400.0, 90.0], strict=False))
    truth = gw.BNSPriorDict({}).default_conversion_function(given)
    assert derived_constants(given, TIDES) == pytest.approx({name: truth[name] for name in TIDES}, rel=1e-10)


def test_joint_normal(tmp_path):
    mean, cov = [1, -2, 3], np.array([[1, 0.6, -0.2], [0.6, 0.5, 0], [-0.2, 0, 2]])
    joint = core.MultivariateGaussianDist(["a", "b", "c"], mus=mean, covs=cov)
    theirs = core.PriorDict({n: core.MultivariateGaussian(joint, n, latex_label=f"${n}$") for n in "abc"})
    theirs.to_file(tmp_path, "joint")
    prior, x = pj.load(tmp_path / "joint.prior"), np.random.default_rng(0).normal(size=(5, 3))
    assert prior.labels == {"a": "$a$", "b": "$b$", "c": "$c$"}
    np.testing.assert_allclose(prior.logpdf(x), stats.multivariate_normal(mean, cov).logpdf(x), rtol=1e-10)


def test_spins_that_depend_on_the_aligned_one(load):
    theirs = [
        gw.ConditionalChiUniformSpinMagnitude(0, 0.9, "a_1"),
        gw.ConditionalChiInPlane(0, 0.9, "chi_1_in_plane"),
    ]
    lines = [f"{one.name} = {type(one).__name__}(0, 0.9, '{one.name}')\n" for one in theirs]
    prior = load("".join(lines) + "chi_1 = Uniform(-0.9, 0.9)")
    a, in_plane, chi = prior.transform([0.3, 0.6, 0.2])
    assert [a, in_plane] == pytest.approx(
        [theirs[0].rescale(0.3, chi_1=chi), theirs[1].rescale(0.6, chi_1=chi)]
    )


CLEAN = "a = Uniform(minimum=0, maximum=2 * np.pi, boundary='periodic', unit='rad')\nb = -1.5\nc = Sine()\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", ",  # a note\n \n\t"),
        CLEAN.replace(", ", ",\n    ").replace("'", '"').rstrip(),
        CLEAN.replace("Uniform(minimum=0, maximum=2 * np.pi", "bilby.core.prior.Uniform(0, np.radians(360)"),
        CLEAN.replace("-1.5", "DeltaFunction(peak=-(1 + 2**-1), name='b')"),
    ],
)
def test_files_as_people_write_them(load, text):
    expected = 'a = Uniform(0, 2*pi)  {periodic, unit="rad"}\nb = -1.5\nc = Sine(0, pi)\n'
    assert load(text).declaration.statements == expected


@pytest.mark.parametrize(
    ("written", "label"),
    [
        (r"'$\theta$'", r"$\theta$"),
        (r"r'$\\theta$'", r"$\theta$"),
        (r'"$\\\\nu$"', r"$\nu$"),
        (r"""'"} # (x, =)'""", '"} # (x, =)'),
        (r"'$f\'$'", "$f'$"),
    ],
)
def test_labels(load, written, label):
    assert load(f"a = Uniform(0, 1, latex_label={written})").labels == {"a": label}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("b = LogUniform(minimum=0, maximum=1)", "`minimum` of LogUniform must be positive"),
        ("b = Uniform(minimum=2, maximum=1)", "minimum = 2 and maximum = 1"),
        ("b = Uniform(low=0, maximum=1)", "no argument `low`"),
        ("b = Uniform(0)", "needs `maximum`"),
        ("b = Uniform(0, a)", "must be a number"),
        ("b = Uniform(0, 1/0)", "cannot be computed"),
        ("b = Uniform(0, 9**9**9)", "cannot be computed"),
        ("b = Uniform(0, 1, boundary='wrap')", "`boundary`"),
        ("b = Unifrom(0, 1)", "did you mean `Uniform`"),
        ("b = mine.Uniform(0, 1)", "`mine.Uniform` is not a class"),
        ("b = Uniform(0, print('run'))", "must be a number"),
        ("b = Uniform(0, 1", "never closed"),
        ("b = 'text'", "must be a number or a prior"),
        ("b = " + "-" * 500 + "1", "nested"),
        ("pi = 1", "rename"),
        ("mass_1 = Constraint(1, 2)", "`mass_1`, which the file does not define"),
        ("redshift = UniformSourceFrame(0, 1, cosmology='Plank')", "Planck15"),
        ("redshift = UniformSourceFrame(2, 1)", "in order"),
        ("b = FromFile('absent.txt')", "absent.txt"),
        ("b = AlignedSpin(Beta(2, 5))", "extra="),
    ],
)
def test_mistakes_point_at_their_line(load, line, message):
    with pytest.raises(pj.PriorError, match=message) as caught:
        load(f"# a title\na = Interped(np.linspace(0, 1, 99), np.linspace(1, 2, 99))\n{line}\n")
    assert (caught.value.span.line, caught.value.span.text) == (3, line)


def test_extra_defines_and_replaces(load):
    text = "a = Uniform(0, 1)\nb = ConditionalUniform(0, 1, condition_func=f)\ngap = Constraint(0.5, 9)\n"
    prior = pickle.loads(pickle.dumps(load(text, extra="b = Uniform(0, a)\ngap = a - b")))
    assert prior.allowed([[0.9, 0.1], [0.9, 0.6]]).tolist() == [True, False]
    with pytest.raises(pj.PriorError, match="(?s)in `extra`: `c` is not defined.*line 2 "):
        load(text, extra="b = Uniform(0, a)\ngap = a - c")
    with pytest.raises(pj.PriorError, match="`a` is defined twice"):
        load("a = Uniform(0, 1)", extra="a = Uniform(0, 2)")


def test_a_conversion_of_the_users_own_is_not_guessed(load):
    text = "mass_1 = Uniform(1, 2)\nmass_2 = Uniform(1, 2)\nmass_ratio = Constraint(0, 1)\n"
    assert load(text).names == ("mass_1", "mass_2", "mass_ratio")
    with pytest.raises(pj.PriorError, match="`mass_ratio`"):
        load(text + "conversion_function = mine.convert")


def varied_priors():
    from astropy.cosmology import FlatLambdaCDM

    joint = core.MultivariateGaussianDist(["x", "y"], mus=[1, 2], covs=[[1, 0.5], [0.5, 2]])
    universe = FlatLambdaCDM(70, 0.3, Tcmb0=2.7, m_nu=[0, 0, 0.06])
    entries = {
        "chirp_mass": gw.UniformInComponentsChirpMass(25, 100, latex_label=r"$\mathcal{M}$"),
        "mass_ratio": core.Uniform(0.125, 1),
        "mass_1": core.Constraint(5, 100),
        "phase": core.Uniform(0, 2 * np.pi, boundary="periodic"),
        "luminosity_distance": gw.UniformSourceFrame(100, 5000, universe, "luminosity_distance"),
        "table": core.Interped(np.linspace(0, 1, 900), np.linspace(1, 3, 900)),
        "time": 3,
    }
    return gw.BBHPriorDict(entries | {name: core.MultivariateGaussian(joint, name) for name in "xy"})


@pytest.mark.parametrize("form", ["json", "live", "plain"])
def test_json_and_live_dicts(form, tmp_path):
    theirs = varied_priors()
    theirs["mass_ratio"].minimum = 0.5
    theirs.to_json(tmp_path, "run")
    source = {"json": tmp_path / "run_prior.json", "live": theirs, "plain": {**theirs, "time": 3}}[form]
    prior = pj.compile(source) if form == "plain" else pj.load(source)
    assert list(prior.free) == theirs.non_fixed_keys and prior.constants == {"time": 3}
    assert prior.periodic == ("phase",) and prior.labels["chirp_mass"] == r"$\mathcal{M}$"
    assert "require 5 < mass_1 < 100" in prior.declaration.statements
    found = quantiles(prior)
    for key in prior.free[:5]:
        np.testing.assert_allclose(found[key], theirs[key].rescale(LEVELS), rtol=2e-4, err_msg=key)
    np.testing.assert_allclose(found["x"], stats.norm.ppf(LEVELS, 1))


def test_a_live_label_stays_text():
    label = '$x$"}\nb = 1 # \\'
    prior = pj.compile({"a": core.Uniform(0, 1, latex_label=label)})
    assert prior.labels == {"a": label.replace("\n", " ")} and not prior.constants


def test_a_live_dicts_own_code_is_not_guessed():
    class Uniform(core.Uniform):
        pass

    masses = {"mass_1": core.Uniform(1, 2), "mass_2": core.Uniform(1, 2), "mass_ratio": core.Constraint(0, 1)}
    for priors, message in [
        ({"a": Uniform(0, 1)}, "(?s)Uniform` is not a class.*in `a`"),
        ({"a": core.ConditionalUniform(lambda _, b: {}, minimum=0, maximum=1)}, "condition function"),
        (core.PriorDict(masses, conversion_function=lambda sample: sample), "`mass_ratio`"),
        (pj.samplers.bilby(pj.compile("a = U(0, 1)")), "column of a priorjit prior"),
        ({"a": core.Uniform(0, 1), "b = 1\nc": 2}, "cannot be a parameter's name"),
    ]:
        with pytest.raises(pj.PriorError, match=message):
            pj.compile(priors)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1,\n"b"}', "(?s)not JSON.*line 2"),
        ("[1]", "no bilby prior"),
        ("[" * 100_000, "nested"),
        ('{"__prior_dict__": true, "a": {"__prior__": true}}', "must be a number or a prior"),
    ],
    ids=["broken", "other", "deep", "partial"],
)
def test_other_json(text, message, tmp_path):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(pj.PriorError, match=message):
        pj.load(tmp_path / "other.json")


def test_rounded_angles(load):
    prior = load("a = Sine(maximum=3.1416)\nb = Cosine(-1.571, 1.571)\nc = Sine(0, 3.14)")
    assert prior.declaration.statements == "a = Sine(0, pi)\nb = Cosine(-pi/2, pi/2)\nc = Sine(0, 3.14)\n"
    with pytest.raises(pj.PriorError, match="`maximum` of Sine"):
        load("a = Sine(maximum=6.28)")


def test_a_repeated_key_is_read_as_in_bilby(load, tmp_path):
    prior = load("a = Uniform(0, 1/0)\nb = Uniform(0, 1)\na = Uniform(2, 4)\n")
    theirs = core.PriorDict(str(tmp_path / "test.prior"))
    assert list(prior.free) == list(theirs)
    assert prior.transform([0.5, 0.5]) == pytest.approx(theirs.rescale(theirs, [0.5, 0.5]))


def test_a_file_of_fixed_values(load):
    prior = pickle.loads(pickle.dumps(load("a = 1.5\nb = DeltaFunction(2)")))
    assert prior.constants == {"a": 1.5, "b": 2} and prior.sample(3).shape == (3, 0)
    assert "a = 1.5" in str(prior.summary()) and pj.samplers.bilby(prior).sample() == prior.constants
    with pytest.raises(ValueError, match="every entry of this prior is fixed"):
        pj.samplers.dynesty(prior, np.sum)


def test_the_centre_of_a_symmetric_log_uniform(load):
    prior = load("x = SymmetricLogUniform(1e-24, 1e-12)")
    assert prior.logpdf(prior.transform([0.5])) == pytest.approx(-np.log(2e-24 * np.log(1e12)))


@pytest.mark.parametrize(
    "given",
    [
        {"chi_1": -0.3, "chi_1_in_plane": 0.4, "chi_2": 0.2, "chi_2_in_plane": 0.1},
        {"chi_1": -0.3, "chi_2": 0.2},
        {"a_1": 0.5, "tilt_1": 2.0, "a_2": 0.3, "cos_tilt_2": 0.6},
    ],
)
def test_spins_from_their_parts(given):
    given = given | {"mass_1": 30.0, "mass_ratio": 0.5}
    truth, _ = conversion.convert_to_lal_binary_black_hole_parameters(given)
    aligned = [truth[f"a_{k}"] * np.cos(truth[f"tilt_{k}"]) for k in "12"]
    truth["chi_eff"] = np.average(aligned, weights=[30, 15])
    names = ["a_1", "a_2", "tilt_1", "tilt_2", "chi_eff"]
    assert derived_constants(given, names) == pytest.approx({name: truth[name] for name in names})


@pytest.mark.parametrize(("suffix", "top"), [("", {"amax": 0.8}), ("_2", {"amax_2": 0.8}), ("_1", {})])
def test_the_shapes_of_a_spin_population(suffix, top):
    mean, variance = stats.beta(2, 5, scale=0.8 if top else 1).stats()
    given = {f"mu_chi{suffix}": mean, f"sigma_chi{suffix}": variance} | top
    found = derived_constants(given, [f"alpha_chi{suffix}", f"beta_chi{suffix}"])
    assert list(found.values()) == pytest.approx([2, 5])


def test_detector_frame_masses_through_the_distance(load):
    from astropy.cosmology import Planck15

    prior = load("mass_1_source = 10\nluminosity_distance = Uniform(0, 2e7)\nmass_1 = Constraint(0, 9000)")
    z = np.geomspace(1e-5, 1000, 50)
    columns = pj.samplers.all_columns(prior, Planck15.luminosity_distance(z).value[:, None])
    assert prior.names[1:] == ("redshift", "mass_1")
    np.testing.assert_allclose(columns[:, 1:], np.c_[z, 10 * (1 + z)], rtol=2e-7)
