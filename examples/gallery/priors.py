"""Each prior of the gallery, with the data that it needs. The data are made up."""

from pathlib import Path

import numpy as np

import priorjit as pj

DATA = {
    "star_formation": {
        "masses": np.linspace(8.9, 12.1, 9),
        "medians": np.array([-0.6, -0.55, -0.35, -0.1, 0.02, 0.08, 0.11, 0.13, 0.14]),
        "scatters": np.array([0.5, 0.48, 0.44, 0.3, 0.2, 0.16, 0.15, 0.14, 0.14]),
        "widths": np.diff([0, 3e7, 1e8, 3e8, 1e9, 3e9, 1e10, 1.3e10]),
        "steps": np.tri(7, 6, -1),  # sums the ratios before each bin
    },
    "varying_slopes": {"group": np.arange(60) % 20, "x": np.linspace(-1, 1, 60)},
    "gaussian_process": {"t": np.linspace(0, 10, 40)},
}
NAMES = [*sorted(path.stem for path in Path(__file__).parent.glob("*.pj")), "redshift"]


def merger_rate(z):
    """Sources that are uniform in comoving volume, seen through time dilation."""
    from astropy.cosmology import Planck18

    return Planck18.differential_comoving_volume(z).value / (1 + z)


def prior(name):
    if name == "redshift":
        z = pj.Tabulated(merger_rate, low=0, high=2)
        mass = pj.PowerLaw(-2.3, 5, 80)
        return pj.compile({"z": z, "mass": mass, "observed_mass": mass * (1 + z)})
    return pj.load(Path(__file__).with_name(f"{name}.pj"), DATA.get(name))


if __name__ == "__main__":
    for name in NAMES:
        print(name, prior(name).summary(), sep="\n", end="\n\n")
