"""bilby's prior classes, under its names and arguments, as expressions of our language."""

from __future__ import annotations

from math import inf, pi
from typing import Any

import numpy as np

from priorjit.language.bilby.arguments import REQUIRED, Arguments, BilbyClass, Unsupported
from priorjit.language.bilby.cosmology import QUANTITIES, distance_table
from priorjit.language.bilby.values import Construction, Reference, written
from priorjit.language.errors import PriorError

_MOST_CATEGORIES = 10_000
_ROUNDING = 0.01  # radians
CLASSES: dict[str, BilbyClass] = {}
_NOTES: dict[str, Any] = dict.fromkeys(["name", "latex_label", "unit", "boundary"])


def _define(names: str, required: str, form: Any, least: float = -inf, **defaults: Any) -> None:
    signature = dict.fromkeys(required.split(), REQUIRED) | defaults
    signature |= {name: None for name in _NOTES if name not in signature}
    CLASSES.update(dict.fromkeys(names.split(), BilbyClass(signature, form, least)))


def _beta(a: Arguments) -> str:
    if not a["minimum"] < a["maximum"]:
        raise a.error("minimum", "must be below `maximum`")
    stretch = "" if a.window() == (0, 1) else "{minimum} + ({maximum} - {minimum}) * "
    return a.filled(stretch + "Beta({alpha}, {beta})")


def _symmetric_log_uniform(a: Arguments) -> str:
    if not 0 < a["minimum"] < a["maximum"]:
        raise a.error("minimum", "must be positive and below `maximum`")
    return a.filled(
        "FromPdf(v -> where(abs(v) < {minimum}, 0, 1 / abs(v)), low=-{maximum}, high={maximum}, "
        "points=[-{minimum}, {minimum}])"
    )


def _angle(a: Arguments) -> str:
    """An end that was rounded past its limit, such as 3.1416, means that limit."""
    least, most = a.kind.signature["minimum"], a.kind.signature["maximum"]
    low = least if least - _ROUNDING < a["minimum"] < least else a["minimum"]
    high = most if most < a["maximum"] < most + _ROUNDING else a["maximum"]
    return f"{a.call.name}({written(low)}, {written(high)})"


def _fermi_dirac(a: Arguments) -> str:
    if not a["sigma"] > 0:
        raise a.error("sigma", "must be positive")
    r = "{mu} / {sigma}" if a.values["r"] is None else "{r}"
    return a.filled(
        f"FromPdf(v -> 1 / (1 + exp(v / {{sigma}} - {r})), low=0, high=inf, points={r} * {{sigma}})"
    )


def _discrete(a: Arguments) -> str:
    if "values" in a.values:
        values = a.array("values")
    elif 1 <= a["ncategories"] <= _MOST_CATEGORIES and a["ncategories"] % 1 == 0:
        values = np.arange(a["ncategories"])
    else:
        raise a.error("ncategories", f"must be a whole number from 1 to its limit of {_MOST_CATEGORIES:,}")
    weights = np.ones(len(values)) if a.values.get("weights") is None else a.array("weights", len(values))
    if weights.min() < 0 or not weights.any():
        raise a.error("weights", "must not be negative, or all 0")
    order = np.argsort(values)
    return f"Categorical({written(weights[order] / weights.sum())}, values={written(values[order])})"


def _tabulated(a: Arguments, x: Any, density: Any) -> str:
    table, (low, high) = f"Tabulated({written(x)}, {written(density)})", a.window(min(x), max(x))
    is_whole = (low, high) == (min(x), max(x))
    return table if is_whole else f"Truncated({table}, low={written(low)}, high={written(high)})"


def _from_file(a: Arguments) -> str:
    from priorjit.data.files import read_density

    try:
        return _tabulated(a, *read_density(a.place.folder.file(a.text("file_name") or "")))
    except ValueError as error:
        raise error if isinstance(error, PriorError) else PriorError(f"in FromFile: {error}") from None


def _slab_spike(a: Arguments) -> str:
    slab = a.inner("slab")
    a.values |= {name: slab.values[name] for name in _NOTES}
    spike = a.optional("spike_location", slab.optional("minimum", slab.kind.least))
    weights = a.filled("[{spike_height}, 1 - {spike_height}]")
    return f"Mixture([{written(spike)}, {slab.expression()}], weights={weights})"


def _cosmological(a: Arguments) -> str:
    quantity, cosmology = a.text("name") or a.place.key, a.values["cosmology"]
    if quantity not in QUANTITIES:
        raise a.error("name", f"must be one of {', '.join(QUANTITIES)}")
    if quantity != "redshift":
        if a.text("unit") not in (None, "Mpc"):
            raise a.error("unit", "must be 'Mpc'")
        a.values["unit"] = "Mpc"
    if isinstance(cosmology, Reference):
        cosmology = cosmology.name.rpartition(".")[2]
    if isinstance(cosmology, Construction) and cosmology.name in ("FlatLambdaCDM", "LambdaCDM", "wCDM"):
        cosmology = cosmology.keywords if not cosmology.positional else cosmology
    dilated = a.call.name == "UniformSourceFrame"
    return _tabulated(a, *distance_table(quantity, a["minimum"], a["maximum"], cosmology, dilated))


def _aligned_spin(a: Arguments) -> str:
    """The density of size × z is the integral of p(size) / size over the sizes that can reach the value."""
    size, z = a.inner("a_prior"), a.inner("z_prior")
    if (
        size.call.name not in ("Uniform", "PowerLaw")
        or z.call.name != "Uniform"
        or not z["minimum"] <= 0 < z["maximum"]
    ):
        key = a.place.key
        raise Unsupported(
            "AlignedSpin needs a Uniform or PowerLaw `a_prior`, and a Uniform `z_prior` that reaches 0.",
            hint=f'declare it as in extra="a = Beta(2, 5)\\nz = Uniform(-1, 1)\\n{key} = a * z".',
        )
    if not 0 <= size["minimum"] < size["maximum"]:
        raise size.error("minimum", "must be at least 0 and below `maximum`")
    reach = z.filled("max(v / {maximum}, v / {minimum})" if z["minimum"] else "v / {maximum}")
    reach = "abs(v)" if z.window() == (-1, 1) else reach
    reach = size.filled(f"max({reach}, {{minimum}})") if size["minimum"] else reach
    if size.optional("alpha", 0):
        density = size.filled(f"(1 - ({reach} / {{maximum}})**{{alpha}}) / {{alpha}}")
    else:
        density = size.filled(f"-log({reach} / {{maximum}})")
    low, high = a.window(size["maximum"] * z["minimum"], size["maximum"] * z["maximum"])
    kinks = sorted({size["minimum"] * end + 0.0 for end in z.window() if low < size["minimum"] * end < high})
    points = f", points={written(kinks)}" if kinks else ""
    return f"FromPdf(v -> {density}, low={written(low)}, high={written(high)}{points})"


def _other_entry(a: Arguments, key: str) -> str:
    if key not in a.place.entries:
        raise PriorError(f"{a.call.name} needs `{key[:40]}`, which the file does not define.")
    return key


def _spin_magnitude(a: Arguments) -> str:
    chi = _other_entry(a, (a.text("name") or "").replace("a", "chi"))
    return a.filled(f"LogUniform(abs({chi}), {{maximum}})")


def _spin_in_plane(a: Arguments) -> str:
    chi = _other_entry(a, (a.text("name") or "")[:5])
    return a.filled(f"abs({chi}) * sqrt(expm1(Uniform(0, 2 * log({{maximum}} / abs({chi})))))")


def _joint_normal(a: Arguments) -> str:
    """One element given those before it, so that each keeps its own line and label."""
    dist = a.values["dist"]
    dist = a.place.entries.get(dist.name) if isinstance(dist, Reference) else dist
    if not (isinstance(dist, Construction) and dist.name in JOINT_DISTRIBUTIONS):
        raise a.error("dist", "must name a MultivariateGaussianDist in this file")
    joint = Arguments(dist, a.place)
    names = joint.values["names"]
    if not isinstance(names, list) or a.place.key not in names:
        raise joint.error("names", f"must be a list that holds '{a.place.key}'")
    if joint["nmodes"] != 1:
        hint = "draw the mode with Categorical and let it index the means, or fit samples with Empirical."
        raise Unsupported(f"{dist.name} is known with one mode only.", dist.span, hint)
    size, k = len(names), names.index(a.place.key)
    mean = np.zeros(size) if joint.values["mus"] is None else joint.array("mus", size)
    if joint.values["covs"] is not None:
        cov = joint.array("covs", size, size)
    elif joint.values["sigmas"] is not None or joint.values["corrcoefs"] is not None:
        cov = joint.array("corrcoefs", size, size) * np.outer(*[joint.array("sigmas", size)] * 2)
    else:
        cov = np.eye(size)
    try:
        factor = np.linalg.cholesky(cov if np.allclose(cov, cov.T, atol=0) else -np.eye(size))
    except np.linalg.LinAlgError:
        raise PriorError("the covariance must be symmetric and positive definite.", dist.span) from None
    slopes = np.linalg.solve(factor[:k, :k].T, factor[k, :k])
    terms = [
        f" + {written(slope)} * ({_other_entry(a, str(name))} - {written(centre)})"
        for slope, name, centre in zip(slopes, names, mean, strict=False)
    ]
    bounds = joint.values["bounds"]
    bounds = dict(zip(map(str, names), bounds, strict=False)) if isinstance(bounds, list) else bounds or {}
    if not (
        isinstance(bounds, dict)
        and isinstance(own := bounds.get(a.place.key, [None] * 2), list)
        and len(own) == 2
    ):
        raise joint.error("bounds", "must hold a pair for each name")
    a.values["minimum"], a.values["maximum"] = own
    return f"Normal({written(mean[k])}{''.join(terms)}, {written(factor[k, k])})"


_RANGE = "minimum maximum"
_define("DeltaFunction", "peak", "{peak}")
_define("Constraint", _RANGE, "")
_define("Uniform", _RANGE, "Uniform({minimum}, {maximum})")
_define("LogUniform", _RANGE, "LogUniform({minimum}, {maximum})")
_define("SymmetricLogUniform", _RANGE, _symmetric_log_uniform)
_define("PowerLaw", "alpha minimum maximum", "PowerLaw({alpha}, {minimum}, {maximum})")
_define("Sine", "", _angle, minimum=0.0, maximum=pi)
_define("Cosine", "", _angle, minimum=-pi / 2, maximum=pi / 2)
_define("Gaussian Normal", "mu sigma", "Normal({mu}, {sigma})")
_define(
    "TruncatedGaussian TruncatedNormal",
    "mu sigma minimum maximum",
    "TruncatedNormal({mu}, {sigma}, {minimum}, {maximum})",
)
_define("HalfGaussian HalfNormal", "sigma", "HalfNormal({sigma})", least=0)
_define("LogNormal LogGaussian", "mu sigma", "LogNormal({mu}, {sigma})", least=0)
_define("Exponential", "mu", "Exponential(scale={mu})", least=0)
_define("StudentT", "df", "StudentT({df}, {mu}, {scale})", mu=0.0, scale=1.0)
_define("Beta", "alpha beta", _beta, minimum=0.0, maximum=1.0)
_define("Logistic", "mu scale", "Logistic({mu}, {scale})")
_define("Cauchy Lorentzian", "alpha beta", "Cauchy({alpha}, {beta})")
_define("Gamma", "k", "Gamma({k}, scale={theta})", least=0, theta=1.0)
_define("ChiSquared", "nu", "ChiSquared({nu})", least=0)
_define("FermiDirac", "sigma", _fermi_dirac, least=0, mu=None, r=None)
_define("Triangular", "mode minimum maximum", "Triangular({minimum}, {mode}, {maximum})")
_define("DiscreteValues", "values", _discrete)
_define("WeightedDiscreteValues", "values", _discrete, weights=None)
_define("Categorical", "ncategories", _discrete)
_define("WeightedCategorical", "ncategories", _discrete, weights=None)
_define(
    "Interped", "xx yy", lambda a: _tabulated(a, a.array("xx"), a.array("yy")), minimum=None, maximum=None
)
_define("FromFile", "file_name", _from_file, minimum=None, maximum=None)
_define("SlabSpikePrior", "slab", _slab_spike, spike_location=None, spike_height=0.0)

JOINT_DISTRIBUTIONS = ("MultivariateGaussianDist", "MultivariateNormalDist")
JOINT_PRIORS = ("MultivariateGaussian", "MultivariateNormal", "JointPrior")
_MODE: dict[str, Any] = dict.fromkeys(["mus", "sigmas", "corrcoefs", "covs", "weights", "bounds"])
_define(" ".join(JOINT_DISTRIBUTIONS), "names", "", nmodes=1.0, **_MODE)
_define(" ".join(JOINT_PRIORS), "dist", _joint_normal)

_define("UniformComovingVolume UniformSourceFrame", _RANGE, _cosmological, cosmology=None)
_define("UniformInComponentsChirpMass", _RANGE, "PowerLaw(1, {minimum}, {maximum})")
_define(
    "UniformInComponentsMassRatio",
    _RANGE,
    "FromPdf(v -> (1 + v)**0.4 / v**1.2, low={minimum}, high={maximum})",
    **_NOTES,
    equal_mass=False,
)
_define(
    "AlignedSpin",
    "",
    _aligned_spin,
    a_prior=Construction("Uniform", [0.0, 1.0], {}, None),
    z_prior=Construction("Uniform", [-1.0, 1.0], {}, None),
    **_NOTES,
    minimum=None,
    maximum=None,
    num_interp=None,
)
_define("ConditionalChiUniformSpinMagnitude", "minimum maximum name", _spin_magnitude)
_define("ConditionalChiInPlane", "minimum maximum name", _spin_in_plane)
