"""The density of a distance or a redshift for sources spread evenly through an expanding universe."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from priorjit.language.errors import PriorError

QUANTITIES = ("luminosity_distance", "comoving_distance", "redshift")
_MOST_REDSHIFT = 1e4
_STEP = 0.005  # in log z. Straight lines between such points are within 1e-5 of the density.
_LEAST_POINTS = 100
_NEAR = 1e-4  # share of the greatest redshift within which lies about 1e-12 of the mass
# log(z / d) is so smooth in log1p(d / 2000 Mpc) that this polynomial is within 2e-7 of it up to z = 1000.
_FITTED_REDSHIFT, _FITTED_SCALE, _FITTED_DEGREE = 1000, 2000, 20
_LAL = {"H0": 67.9, "Om0": 0.3065}


def _universe(cosmology: Any) -> Any:
    try:
        import astropy.cosmology as models
    except ImportError:
        raise PriorError("a cosmological prior needs astropy.", hint="pip install astropy") from None
    cosmology = _LAL if str(cosmology).lower() == "planck15_lal" else cosmology or "Planck15"
    if isinstance(cosmology, dict):
        model = "FlatLambdaCDM" if "Ode0" not in cosmology else "wCDM" if "w0" in cosmology else "LambdaCDM"
        try:
            return getattr(models, model)(**cosmology)
        except (TypeError, ValueError) as error:
            raise PriorError(f"`cosmology` does not describe a {model}: {error}") from None
    if cosmology not in models.realizations.available:
        names = ", ".join([*models.realizations.available, "Planck15_LAL"])
        raise PriorError("`cosmology` is unknown.", hint=f"give {{'H0': 70, 'Om0': 0.3}} or one of {names}.")
    return getattr(models, cosmology)


def redshift_formula() -> str:
    """The redshift at `luminosity_distance` under Planck15, which is what bilby's conversions assume."""
    z = np.geomspace(1e-6, _FITTED_REDSHIFT, 2000)
    distance = _universe(None).luminosity_distance(z).value
    stretched = np.log1p(distance / _FITTED_SCALE)
    half = math.ceil(500 * stretched[-1]) / 1000
    coefficients = np.polynomial.polynomial.polyfit(
        stretched / half - 1, np.log(z / distance), _FITTED_DEGREE
    )
    variable = f"min(log1p(luminosity_distance / {_FITTED_SCALE}) / {half} - 1, 1)"
    horner = f" + {variable} * (".join(f"{coefficient:.12g}" for coefficient in coefficients)
    return f"luminosity_distance * exp({horner}{')' * _FITTED_DEGREE})"


def distance_table(
    quantity: str, low: float, high: float, cosmology: Any, dilated: bool
) -> tuple[list[float], list[float]]:
    """Points, in Mpc for a distance, and the density there. A `dilated` rate slows by 1 + z."""
    from scipy.optimize import brentq

    universe = _universe(cosmology)

    def measured(z: Any) -> Any:
        return z if quantity == "redshift" else getattr(universe, quantity)(z).value

    if not 0 <= low < high < measured(_MOST_REDSHIFT):
        raise PriorError(
            f"`minimum` and `maximum` must be in order, and between redshifts 0 and {_MOST_REDSHIFT:g}."
        )
    nearest, farthest = (
        brentq(lambda z, end=end: measured(z) - end, 0, _MOST_REDSHIFT, xtol=1e-15) for end in (low, high)
    )
    start = max(nearest, _NEAR * min(farthest, 1))
    z = np.geomspace(start, farthest, max(_LEAST_POINTS, math.ceil(math.log(farthest / start) / _STEP)))
    z = z if start == nearest else np.append(nearest, z)

    # Distances are in units of the Hubble distance, and slopes are by z.
    across = (universe.comoving_transverse_distance(z) / universe.hubble_distance).value
    comoving_slope = universe.inv_efunc(z)
    slope = {
        "redshift": 1,
        "comoving_distance": comoving_slope,
        "luminosity_distance": across + (1 + z) * comoving_slope * np.sqrt(1 + universe.Ok0 * across**2),
    }[quantity]
    density = across**2 * comoving_slope / (1 + z) ** dilated / slope
    inner = [float(f"{x:.8g}") for x in measured(z[1:-1])]
    return [low, *np.clip(inner, low, high), high], [float(f"{p:.7g}") for p in density / density.max()]
