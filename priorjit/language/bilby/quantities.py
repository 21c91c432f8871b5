"""The standard quantities of a binary or a population, from whichever of them a bilby file defines."""

from __future__ import annotations

import re
from collections.abc import Collection

from priorjit.language.bilby.cosmology import redshift_formula


def _companion(mass: str) -> str:
    """The other mass over this one: the positive root of r^3 = a (1 + r), with a = (chirp_mass / mass)^5."""
    s = f"sqrt(6.75 * ({mass} / chirp_mass)**5)"
    return f"3 / {s} * cosh(acosh(max({s}, 1)) / 3) * cos(acos(min({s}, 1)) / 3)"


_ETA, _GAP = "symmetric_mass_ratio", "sqrt(max(1 - 4*symmetric_mass_ratio, 0))"
_MASSES = [
    ("mass_1", "total_mass - mass_2"),
    ("mass_2", "total_mass - mass_1"),
    ("mass_2", "mass_ratio * mass_1"),
    ("mass_1", "mass_2 / mass_ratio"),
    ("mass_1", "total_mass / (1 + mass_ratio)"),
    ("mass_1", "chirp_mass * (1 + mass_ratio)**0.2 / mass_ratio**0.6"),
    ("mass_ratio", "mass_2 / mass_1"),
    ("mass_ratio", f"4 * {_ETA} / (1 + sqrt(1 - 4*{_ETA}))**2"),
    ("mass_ratio", _companion("mass_1")),
    ("mass_ratio", f"1 / ({_companion('mass_2')})"),
    (_ETA, "mass_ratio / (1 + mass_ratio)**2"),
    (_ETA, "(chirp_mass / total_mass)**(5/3)"),
    ("total_mass", "mass_1 + mass_2"),
    ("chirp_mass", "(mass_1 * mass_2)**0.6 / (mass_1 + mass_2)**0.2"),
]
_FRAMED = ("mass_1", "mass_2", "total_mass", "chirp_mass")

# lambda_tilde = A (lambda_1 + lambda_2) + B (lambda_1 - lambda_2); delta_lambda_tilde has C and D.
_A = f"8/13 * (1 + 7*{_ETA} - 31*{_ETA}**2)"
_B = f"8/13 * {_GAP} * (1 + 9*{_ETA} - 11*{_ETA}**2)"
_C = f"{_GAP} * (1319 - 13272*{_ETA} + 8944*{_ETA}**2) / 2638"
_D = f"(1319 - 15910*{_ETA} + 32850*{_ETA}**2 + 3380*{_ETA}**3) / 2638"
_DETERMINANT = f"2 * ({_A} * {_D} - {_B} * {_C})"
_TIDES = [
    ("lambda_1", f"(({_D} - {_C}) * lambda_tilde + ({_A} - {_B}) * delta_lambda_tilde) / ({_DETERMINANT})"),
    ("lambda_2", f"(({_D} + {_C}) * lambda_tilde - ({_A} + {_B}) * delta_lambda_tilde) / ({_DETERMINANT})"),
    # With one tidal parameter, bilby gives both stars the same radius.
    ("lambda_1", f"lambda_tilde / ({_A} * (1 + mass_ratio**-5) + {_B} * (1 - mass_ratio**-5))"),
    ("lambda_2", "lambda_1 / mass_ratio**5"),
    ("lambda_tilde", f"{_A} * (lambda_1 + lambda_2) + {_B} * (lambda_1 - lambda_2)"),
    ("delta_lambda_tilde", f"{_C} * (lambda_1 + lambda_2) + {_D} * (lambda_1 - lambda_2)"),
]
_SPIN = [
    ("a_#", "hypot(chi_#, chi_#_in_plane)"),
    ("cos_tilt_#", "cos(tilt_#)"),
    ("a_#", "abs(chi_#)"),  # with no part in the plane, a spin is aligned
    ("cos_tilt_#", "where(a_# > 0, chi_# / a_#, 1)"),
    ("tilt_#", "acos(cos_tilt_#)"),
    ("chi_#", "a_# * cos_tilt_#"),
    ("chi_#_in_plane", "a_# * sin(tilt_#)"),
]
# The shapes of a Beta distribution of spins on 0 to `amax`. In gwpopulation, `sigma_chi` is its variance.
_SHAPE = [
    ("alpha_chi#", "mu_chi# / TOP * (mu_chi# * (TOP - mu_chi#) / sigma_chi# - 1)"),
    ("beta_chi#", "(1 - mu_chi# / TOP) * (mu_chi# * (TOP - mu_chi#) / sigma_chi# - 1)"),
]
_REDSHIFT = "redshift_at(luminosity_distance)"  # its formula needs astropy, so it is made only if it is used
_RULES = [
    *_MASSES,
    *[tuple(re.sub(rf"\b({'|'.join(_FRAMED)})\b", r"\1_source", part) for part in rule) for rule in _MASSES],
    *[(mass, f"{mass}_source * (1 + redshift)") for mass in _FRAMED],
    *[(f"{mass}_source", f"{mass} / (1 + redshift)") for mass in _FRAMED],
    *_TIDES,
    *[(name.replace("#", body), formula.replace("#", body)) for body in "12" for name, formula in _SPIN],
    ("chi_eff", "(chi_1 + mass_ratio * chi_2) / (1 + mass_ratio)"),
    *[
        (name.replace("#", suffix), formula.replace("TOP", top).replace("#", suffix))
        for suffix in ("", "_1", "_2")
        for top in ("amax#", "amax", "1")
        for name, formula in _SHAPE
    ],
    ("redshift", _REDSHIFT),
]


def _inputs(formula: str) -> set[str]:
    return set(re.findall(r"\b[a-z]\w*\b(?!\()", formula))


def derivations(wanted: Collection[str], defined: Collection[str]) -> dict[str, str]:
    """Formulas for those of `wanted` that follow from `defined`, and for the steps towards them."""
    formulas: dict[str, str] = {}
    known = set(defined)
    while rule := next((rule for rule in _RULES if rule[0] not in known and _inputs(rule[1]) <= known), None):
        formulas[rule[0]] = rule[1]
        known.add(rule[0])
    needed = set(wanted)
    for name in reversed(formulas):
        needed |= _inputs(formulas[name]) if name in needed else set()
    used = {name: formula for name, formula in formulas.items() if name in needed}
    return used | {"redshift": redshift_formula()} if used.get("redshift") == _REDSHIFT else used
