"""Only a quantity's number is read, so quantities that meet must be in one unit."""

import pickle

import numpy as np
import pytest
from astropy import units
from astropy.table import Column

import priorjit as pj

DATA = {
    "kpc": 1 * units.kpc,
    "tenth": 0.1 * units.kpc,
    "pc": 50 * units.pc,
    "pcs": [50, 60] * units.pc,
    "column": Column([50.0, 60.0], unit="pc"),
    "area": [[4, 1], [1, 4]] * units.pc**2,
    "km": 3 * units.km,
    "speed": 2 * units.km / units.s,
    "hubble": 70 * units.km / units.s / units.Mpc,
    "mpc": 10 * units.Mpc,
    "year": 1 * units.yr,
    "per_day": 2 / units.day,
    "deg": 2 * units.deg,
    "mas": 2 * units.mas,
    "rad": 2 * units.rad,
    "mag": 20 * units.ABmag,
    "dex": 4 * units.dex(units.cm / units.s**2),
    "per_kpc": 1000,
    "half": 0.5 * units.one,
    "percent": 5 * units.percent,
    "mmag": 10 * units.mmag,
}


@pytest.mark.parametrize(
    "text",
    [
        "d = N(kpc, pc)",
        "f = N(half, percent)",
        "m = N(mag, mmag)",
        "d = N(kpc, tenth) + pc",
        "d = N(kpc, 0.01 * pc)",
        "d = Truncated(N(kpc, tenth), high=pc)",
        "d = Mixture([N(kpc, tenth), N(pc, 1)])",
        "e = N(2 * d, width)\nwidth = pc\nd = N(kpc, tenth)",
        "d[i] = N(kpc, pcs[i]) for i in range(2)",
        "d = N(kpc, column)",
        "d = N([kpc, pc], 1)",
        "d = U(log(pc), log(100 * kpc))",
        "d = N(kpc, tenth)\nr = N(pc, 1)\nangle = r / d",
        "d = N(kpc, tenth)\nrequire d > pc",
        "d = N(kpc, tenth)\nr = hypot(d, pc)",
        "d = N(kpc, tenth)\nr = sqrt(d^2 + pc^2)",
        "d = N(kpc, tenth)\nr = where(d > 1, d, pc)",
        "w[0] = N(kpc, tenth)\nw[i] = w[i-1] + N(0, pc) for i in range(1, 3)",
        "x = N(km + speed * year, 1)",
        "t = year + Exponential(rate=per_day)",
        "n = Poisson(per_day * year)",
        "x = MultivariateNormal([kpc, kpc], area)",
        "x = FromPdf(v -> exp(-v / pc), 0, kpc)",
        "x = FromPdf(v -> pc, 0, kpc) + pc",
        "a = Sine() + deg",
        "a = Truncated(VonMises(0, 2), high=deg)",
    ],
)
def test_mixed_units_are_refused(text):
    with pytest.raises(pj.PriorError, match="(?s)units are not converted.*one unit"):
        pj.compile(text, data=DATA)


@pytest.mark.parametrize(
    "text",
    [
        "x = U(km, year)",
        "x = N(km + year, 1)",
        "x = N(kpc, percent)",
        "x = 2 * km + year * N(0, 1)",
        "x = N(km, 1)\nrequire x < speed",
        "x = max([km, year]) + N(0, 1)",
        "x = N(km^2, km)",
        "x = Mixture([N(km, 1), N(year, 1)])",
        "x = Truncated(N(km, 1), low=year)",
        "x = U(1, km) + Exponential(rate=km)",
        "x = FromPdf(v -> exp(-(v - year)^2), 0, km)",
        "x = N(mag, year)",
        "x = VonMises(km, 2)",
    ],
)
def test_unlike_units_are_refused(text):
    with pytest.raises(pj.PriorError, match="different kinds"):
        pj.compile(text, data=DATA)


@pytest.mark.parametrize(
    "text",
    ["a = Sine(0, deg)", "a = Cosine(high=deg)", "a = VonMises(deg, 2)", "a = U(0, mas)\nx = cos(a / 2)"],
)
def test_degrees_are_refused_where_radians_are_meant(text):
    with pytest.raises(pj.PriorError, match="takes radians"):
        pj.compile(text, data=DATA)


@pytest.mark.parametrize(
    "text",
    [
        "d = N(kpc, tenth)\nr = N(pc, 1)",
        "d, r = [N(kpc, tenth), N(pc, 1)]",
        "d = N(kpc, 0.2) + 3",
        "d = N(kpc * 1000, pc) + pc",
        "d = N(kpc, pc / per_kpc) * 2 + kpc",
        "d = N(kpc, tenth)\nr = N(d / kpc * pc, pc)",
        "d = N(kpc, tenth)\nr = N(where(d > kpc, pc, 2 * pc), pc)",
        "v = N(hubble * mpc, speed)",
        "a = N(deg, 2 * mas / 3.6e6)\nx = half * sin(10 * a * pi / 180)",
        "spin = N(kpc, tenth) * speed",
        "a = U(0, deg)\nx = sin(a * pi / 180) + cos(a * pi / 360)",
        "a = N(deg, 1)\nb = Sine(0, rad)\nx = kpc * sin(b)",
        "m = N(mag, 1)\ng = N(dex, 0.1)",
        "x = Gamma(half, scale=kpc) + PowerLaw(half, tenth, kpc)",
        "m = N(mag, 1) + 5 * log10(N(pc, 1))",
        "x = MultivariateNormal([kpc, year], [[1, 0], [0, 1]])",
        "x = N([kpc, year], [tenth, year])",
        "arc = kpc + tenth * Sine()",
        "period = U(1, 2)\nx = kpc + tenth * (year / period)",
        "x = N(kpc, tenth) * exp(-year / U(1, 2)) + kpc",
        "x = Tabulated(pcs, [1 / kpc, 2 / kpc])",
    ],
)
def test_the_rest_is_read_as_its_numbers(text):
    plain = {name: getattr(value, "value", value) for name, value in DATA.items()}
    prior, expected = pj.compile(text, data=DATA), pj.compile(text, data=plain)
    assert prior.declaration.to_bytes() == expected.declaration.to_bytes()


@pytest.mark.parametrize(
    "declare",
    [
        lambda: pj.Truncated(pj.N(1 * units.kpc, 0.1 * units.kpc), high=1100 * units.pc),
        lambda: pj.N(1 * units.kpc, 0.1) + 50 * units.pc,
        lambda: [50, 60] * units.pc - pj.N(1 * units.kpc, 0.1),
        lambda: pj.N([1 * units.kpc, 50 * units.pc], 1),
        lambda: pj.N([1, 2] * units.kpc, 1) + [1 * units.pc, 2 * units.pc],
        lambda: pj.N(pj.log(1 * units.kpc), pj.log(50 * units.pc)),
        lambda: pj.FromPdf(lambda v: np.exp(-v / (50 * units.pc)), 0, 1 * units.kpc),
        lambda: pj.Sine(0 * units.deg, 2 * units.deg),
        lambda: np.sin(pj.U(0 * units.deg, 2 * units.deg)),
    ],
)
def test_in_python(declare):
    with pytest.raises(pj.PriorError, match="units are not converted"):
        pj.compile({"x": declare()})


def test_a_pickle_holds_plain_numbers():
    angle = pj.U(0 * units.deg, 60 * units.deg)
    prior = pj.compile({"angle": angle, "y": 4 * units.km * np.sin(np.radians(angle))})
    assert b"astropy" not in pickle.dumps(prior)
    assert prior.transform([0.5]) == pytest.approx([30, 2])
