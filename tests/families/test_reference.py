"""Quantiles from mpmath at 400 digits, and faults reported against other libraries."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import priorjit as pj

FOLDER = Path(__file__).parents[1] / "reference"
QUANTILES = json.loads((FOLDER / "quantiles.json").read_text())
CASES = json.loads((FOLDER / "reported_cases.json").read_text())
POINTS = max(len(entry["points"]) for entry in QUANTILES)


def table(entries, key):
    """One column for each distribution, padded with its last point."""
    rows = [[point.get(key, np.nan) for point in entry["points"]] for entry in entries]
    return np.array([row + row[-1:] * (POINTS - len(row)) for row in rows]).T.copy()


def misses(entries, wrong):
    return sorted({entries[k]["prior"] for k in np.nonzero(wrong)[1]})


@pytest.mark.parametrize("entries", [QUANTILES[:16], QUANTILES[16:28], QUANTILES[28:]])
def test_constant_arguments_on_every_path(entries):
    prior = pj.compile("\n".join(f"x{k} = {entry['prior']}" for k, entry in enumerate(entries)))
    u, x, tolerance = (table(entries, key) for key in ("u", "x", "tolerance"))
    program, threaded = prior.compiled.program("transform"), np.empty_like(x)
    assert program.parallel(program.table, u, threaded) == 0
    for found in (np.array([prior.transform(row) for row in u]), prior.transform(u), threaded):
        assert not misses(entries, ~(abs(found - x) <= tolerance))

    log_densities = table(entries, "logpdf")
    rows, columns = np.nanargmax(log_densities, axis=0), np.arange(len(entries))
    middle = log_densities[rows, columns]
    for k, entry in enumerate(entries):
        known = np.isfinite(log_densities[:, k])
        points = np.tile(x[rows, columns], (known.sum(), 1))
        points[:, k] = x[known, k]
        expected = middle.sum() - middle[k] + log_densities[known, k]
        assert np.allclose(prior.logpdf(points), expected, rtol=0, atol=1e-9), entry["prior"]


@pytest.mark.parametrize("entries", [QUANTILES[:16], QUANTILES[16:28], QUANTILES[28:]])
def test_dependent_arguments(entries):
    dependent = [re.sub(r"=(-?[\d.]+(e[+-]\d+)?)", r"=(\1 + zero)", entry["prior"]) for entry in entries]
    lines = ["t = U(0, 1)", "zero = 0 * t", *(f"x{k} = {text}" for k, text in enumerate(dependent))]
    u, x, tolerance = (table(entries, key) for key in ("u", "x", "tolerance"))
    found = pj.compile("\n".join(lines)).transform(np.c_[np.full(POINTS, 0.5), u])[:, 2:]
    assert not misses(entries, ~(abs(found - x) <= 100 * tolerance))


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_reported_case(case):
    if "error" in case:
        with pytest.raises(pj.PriorError, match=case["error"]):
            pj.compile(case["prior"])
        return
    prior = pj.compile(case["prior"])
    if check := case.get("transform"):
        found = dict(zip(prior.names, prior.transform(check["u"]), strict=True))
        assert found == pytest.approx(check["expect"], rel=check["rtol"], abs=0)
    else:
        check = case["logpdf"]
        assert prior.logpdf(check["x"]) == pytest.approx(float(check["expect"]), rel=check["rtol"])
