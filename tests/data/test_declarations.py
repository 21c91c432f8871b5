"""Files of samples and densities, reached through a declaration."""

import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas
import pytest

import priorjit as pj

LEVELS = (np.arange(200_000)[:, None] + 0.5) / 200_000


def test_samplers_files(shared):
    for name, expected in json.loads((shared / "sample_files/expected.json").read_text()).items():
        check, path, weights = expected["check"], shared / "sample_files" / name, expected["weight_column"]
        if expected["kind"] == "density_table":
            x = pj.compile(f'x = Tabulated("{path}")').transform(LEVELS)
            assert x.mean() == pytest.approx(check["piecewise_linear_mean"], rel=1e-5)
            assert x.std() == pytest.approx(check["piecewise_linear_sd"], rel=1e-3)
            continue
        option = "" if expected["columns"] else f", weights={'equal' if weights is None else weights!r}"
        x = pj.compile(f'x = Empirical("{path}", column={check["column"]!r}{option})').transform(LEVELS)
        assert x.mean() == pytest.approx(check["weighted_mean"], abs=0.01 * check["weighted_sd"]), name
        assert x.std() == pytest.approx(check["weighted_sd"], rel=0.01), name


@pytest.fixture
def model(tmp_path, monkeypatch):
    """A declaration in a folder of its own, away from the working one."""
    (tmp_path / "model/data").mkdir(parents=True)
    (tmp_path / "model/prior.pj").write_text('x = Tabulated("data/p.txt")')
    (tmp_path / "model/data/p.txt").write_text("x p\n0 1\n2 1\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "model"


def test_a_changed_file_is_read_again(model):
    before, times = pj.load("model/prior.pj"), (model / "data/p.txt").stat()
    (model / "data/p.txt").write_text("x p\n0 1\n8 1\n")
    os.utime(model / "data/p.txt", ns=(times.st_atime_ns, times.st_mtime_ns))
    priors = [before, pj.load("model/prior.pj")]
    priors += [pickle.loads(pickle.dumps(prior)) for prior in priors]
    assert [prior.transform([0.5])[0] for prior in priors] == pytest.approx([1, 4, 1, 4])


def test_a_pickle_carries_its_data(model):
    np.save(model / "y.npy", np.linspace(10, 20, 1001))
    stored = pickle.dumps(pj.load("model/prior.pj", extra='y = Empirical("y.npy")'))
    (model / "data/p.txt").unlink()
    (model / "y.npy").unlink()
    code = "import pickle, sys; print(*pickle.load(sys.stdin.buffer).transform([0.25, 0.25]))"
    output = subprocess.run(
        [sys.executable, "-c", code], input=stored, capture_output=True, check=True
    ).stdout
    assert [*map(float, output.split())] == pytest.approx([0.5, 12.5], rel=1e-3)


def test_several_weighted_columns_from_pandas(tmp_path):
    rng = np.random.default_rng(0)
    pairs = rng.normal(size=(4000, 2))
    weights = np.exp(0.5 * pairs[:, 1])  # which moves the second mean to 0.5
    pandas.DataFrame(np.c_[pairs, weights]).to_csv(tmp_path / "post.csv")
    prior = pj.compile(f'a, b = Empirical("{tmp_path / "post.csv"}", column=[0, 1], weights=2)')
    assert prior.sample(100_000, rng).mean(axis=0) == pytest.approx(np.average(pairs, 0, weights), abs=0.02)


def test_a_fault_names_both_lines(model):
    (model / "data/p.txt").write_text("x p\n0 1\n1 nan\n2 1\n")
    with pytest.raises(pj.PriorError, match=r"(?s)line 3 of .*p\.txt.*line 1 \| x = Tabulated"):
        pj.load("model/prior.pj")
