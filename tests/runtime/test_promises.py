"""Stored priors open, and the map from the cube stays as it was when they were stored.

`stored/format-N.pickle` is a list of pickled priors, and `stored/format-N.json` their columns and values at
points of the cube. These are the one place where our own past output is the truth. Never rewrite them.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import priorjit as pj
from priorjit.runtime.storage import FORMAT

FOLDER = Path(__file__).parents[1] / "stored"


def check(prior, record):
    assert (list(prior.names), list(prior.free), list(prior.periodic)) == (
        record["names"],
        record["free"],
        record["periodic"],
    )
    assert (prior.constrained, prior.labels) == (record["constrained"], record["labels"])
    assert np.allclose(
        prior.without_constraints().transform(record["u"]), record["x"], rtol=1e-10, atol=1e-12
    )


@pytest.mark.parametrize("version", [*range(1, FORMAT + 1), "1-mistakes"])
def test_stored_priors(version):
    records = json.loads((FOLDER / f"format-{version}.json").read_text())
    for prior, record in zip(
        pickle.loads((FOLDER / f"format-{version}.pickle").read_bytes()), records, strict=True
    ):
        check(prior, record)


def test_what_format_1_accepted_survives_storing_it_again():
    for prior in pickle.loads((FOLDER / "format-1-mistakes.pickle").read_bytes()):
        restore, (version, _, payload) = prior.__reduce__()
        assert restore(version, f"not remembered: {prior.names}", payload).names == prior.names


def test_a_stored_declaration():
    check(pj.load(FOLDER / "model.pj"), json.loads((FOLDER / "format-1.json").read_text())[0])


def test_a_pickle_from_a_later_release_says_so():
    restore, (_, _, payload) = pj.compile("x = N(0, 1)").__reduce__()
    with pytest.raises(ValueError, match="newer priorjit"):
        restore(FORMAT + 1, "unknown", payload)
