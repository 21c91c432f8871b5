"""Files and tables mean what their writers mean."""

import pickle
from pathlib import Path

import numpy as np
import pandas
import pytest

import priorjit as pj
from priorjit.cli import main


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def table(rng):
    return pandas.DataFrame({"mass": rng.normal(30, 1, 500), "radius": rng.normal(1, 0.1, 500)})


@pytest.fixture
def weighted(rng):
    """Flat samples, and weights that make them N(2, 0.3)."""
    a = rng.uniform(-5, 5, 3000)
    return a, np.exp(-0.5 * ((a - 2) / 0.3) ** 2)


def draws(declaration, **data):
    return pj.compile(declaration, data).sample(20_000, 0)


def means(declaration, **data):
    return draws(declaration, **data).mean(axis=0)


def test_names_outrank_order(table):
    table.insert(1, "note", "text")
    table.to_csv("post.csv", index=False)
    sources = {"frame": table, "record": table.to_records(), "columns": table.to_dict("list")}
    for source in ['"post.csv"', *sources]:
        assert means(f"radius, mass = Empirical({source})", **sources) == pytest.approx([1, 30], rel=0.02)
        assert means(f"Radius = Empirical({source})", **sources) == pytest.approx([1], rel=0.02)
        assert means(f"r = Empirical({source}, column='radius')", **sources) == pytest.approx([1], rel=0.02)
    assert means("radius = Truncated(Empirical(t), low=1)", t=table) == pytest.approx([1.08], rel=0.02)


def test_an_index_holds_no_samples(table):
    table.index = pandas.MultiIndex.from_product([["one", "two"], range(250)], names=["chain", "draw"])
    assert means("x = Empirical(t)", t=table) == pytest.approx([30, 1], rel=0.02)
    assert means({"x": pj.Empirical(table["mass"])}) == pytest.approx([30], rel=0.02)
    steps = pandas.Series(np.tile(np.arange(250.0), 2), table.index)
    assert draws("x = Empirical(t, burn=0.4)", t=steps).min() == pytest.approx(100, abs=1)
    table.index = pandas.Index(1.0 * (table["mass"] > 30), name="Weight")
    assert draws("mass = Empirical(t)", t=table).min() > 30
    assert means("x = Empirical(t, weights='equal')", t=table) == pytest.approx([30, 1], rel=0.02)


def test_weights_beside_their_logs_are_no_samples(weighted):
    columns = {"a": weighted[0], "weight": weighted[1], "logwt": np.log(weighted[1])}
    assert means("x = Empirical(t, log_weights='logwt')", t=columns) == pytest.approx([2], abs=0.05)


@pytest.mark.parametrize("names", [["b[10]", "b[2]"], ["b.10", "b.2"], ["b.1.1", "b.2.1"]])
def test_the_elements_of_a_name(names, table):
    columns = {"B": -table["mass"], names[0]: table["mass"], names[1]: table["radius"]}
    expected = [30, 1] if names[0] == "b.1.1" else [1, 30]
    assert means("b = Empirical(t)", t=columns) == pytest.approx(expected, rel=0.02)


def test_an_astropy_table(table):
    astropy_table = pytest.importorskip("astropy.table")
    given = astropy_table.QTable.from_pandas(table, units={"mass": "kg"})
    assert means("radius, mass = Empirical(t)", t=given) == pytest.approx([1, 30], rel=0.02)
    given["radius"] = astropy_table.MaskedColumn(given["radius"], mask=np.arange(500) == 7)
    with pytest.raises(pj.PriorError, match="row 7 .* 'radius'"):
        pj.compile("radius = Empirical(t)", {"t": given})


def test_a_plate_reads_and_fits_once(table):
    table.to_csv("post.csv")
    few, many = (
        pj.compile(f'radius[i], mass[i] = Empirical("post.csv") for i in range({n})') for n in (2, 50)
    )
    assert len(pickle.dumps(many)) < 1.01 * len(pickle.dumps(few))
    assert many.transform(np.full(100, 0.5)) == pytest.approx([1, 30] * 50, rel=0.02)


def test_order_serves_other_names_but_contradicts_none(table):
    assert means("m, radius = Empirical(t)", t=table) == pytest.approx([30, 1], rel=0.02)
    assert means("radius, m = Empirical(t, column=[1, 0])", t=table) == pytest.approx([1, 30], rel=0.02)
    with pytest.raises(pj.PriorError, match="'radius' in another place but lacks \\['m'\\]"):
        pj.compile("radius, m = Empirical(t)", {"t": table})


def test_the_python_form(table):
    table["weight"] = 1 + np.arange(500) % 2
    table.to_csv("post.csv")
    r, m = pj.Empirical(table)
    forms = [{"radius": r, "mass": m}, {("radius", "mass"): pj.Empirical([Path("post.csv")])}]
    forms += [{"x": pj.Empirical(table, column=["radius", "mass"], log_weights=np.zeros(500), burn=0.1)}]
    for form in forms:
        assert means(form) == pytest.approx([1, 30], rel=0.02)
    m, r = pj.Empirical(table, low=[0, 0], high=[60, 2], periodic=[False, True])
    assert pj.compile({"m": m, "r": r}, labels={"r": "$r$"}).periodic == ("r",)


def test_a_pickle_keeps_a_tables_names(table):
    prior = pj.compile("radius, mass = Empirical(t)\nx = N(t[0, 0], 1)", {"t": table})
    restore, (version, _, payload) = prior.__reduce__()
    assert b"pandas" not in payload and pickle.loads(payload)
    middle = restore(version, "a named table", payload).transform([0.5] * 3)
    assert middle == pytest.approx([1, 30, table.mass[0]], rel=0.02)


def test_names_in_a_data_file_on_the_command_line(table, weighted):
    table.assign(weight=table.mass > 30).astype(float).to_csv("post.csv")
    Path("a.pj").write_text("radius, mass = Empirical(post)\nfirst = N(post[0, 0], 1e-9)")
    main(["sample", "a.pj", "--data", "post=post.csv", "--seed", "1", "-o", "out.npy"])
    assert np.load("out.npy").mean(axis=0) == pytest.approx([1, 30.8, table.mass[0]], abs=0.1)


def test_anesthetic(weighted):
    a, w = weighted
    labels = pandas.MultiIndex.from_tuples([("a", "$a$"), ("b", "$b$")], names=[None, "labels"])
    index = pandas.MultiIndex.from_arrays([range(len(a)), w], names=[None, "weights"])
    frame = pandas.DataFrame(np.c_[a, np.sin(99 * a)], index, labels)
    frame.to_csv("chain.csv")
    assert Path("chain.csv").read_text().startswith(",,a,b\nlabels,,$a$,$b$\n,weights,,\n")
    for call in '"chain.csv", column="a"', '"chain.csv", column=2', "frame, column='a'", "series":
        assert means(f"x = Empirical({call})", frame=frame, series=frame.iloc[:, 0]) == pytest.approx(
            [2], abs=0.05
        )
    assert means({"x": pj.Empirical(frame.iloc[:, 0])}) == pytest.approx([2], abs=0.05)


@pytest.mark.parametrize("name", ["mult", "multiplicity", "importance", "prob", "w", "sampleWeight", "wt"])
def test_other_names_for_weights(name, weighted):
    np.savetxt("chain.txt", np.c_[weighted[::-1]], header=f"{name} a")
    with pytest.raises(pj.PriorError, match=f"'{name}'.* could hold weights"):
        pj.compile('a = Empirical("chain.txt")')
    assert means(f'a = Empirical("chain.txt", weights="{name}")') == pytest.approx([2], abs=0.05)


def test_only_values_that_could_be_other_weights_are_asked_about(weighted):
    a, w = weighted
    frame = pandas.DataFrame({"a": a, "w": a - 9, "mult": 1.0})
    assert means("a = Empirical(t)", t=frame) == pytest.approx([0], abs=0.2)
    frame = frame.assign(weight=w, log_weight=np.log(w) + 7)
    assert means("a = Empirical(t)", t=frame) == pytest.approx([2], abs=0.05)
    with pytest.raises(pj.PriorError, match="'weight', 'importance_weight'"):
        pj.compile("a = Empirical(t)", {"t": frame.assign(importance_weight=abs(a))})


def test_log_weights(weighted):
    a, w = weighted
    logs = np.where(a < -4, -np.inf, np.log(w) - 9000)
    np.savetxt("chain.txt", np.c_[a, logs], header="a logwt")
    for call in '"chain.txt", log_weights="logwt"', '"chain.txt", log_weights=1', "s, log_weights=logs":
        assert means(f"x = Empirical({call})", s=a, logs=logs) == pytest.approx([2], abs=0.05)
    both = draws("x = Empirical(s, weights=w, log_weights=logs)", s=a, w=w, logs=logs)
    assert both.std() == pytest.approx(0.3 / 2**0.5, rel=0.1)
    with pytest.raises(pj.PriorError, match="log_weights="):
        pj.compile('a = Empirical("chain.txt")')


def cmdstan(rng, centre):
    def rows(values):
        return [f"-7,0.9,{value:.5f},{rng.random():.5f},{5 + rng.random():.5f}" for value in values]

    lines = ["#     save_warmup = 1", "lp__,accept_stat__,mu,b.1,b.2", *rows(rng.normal(8, 3, 100))]
    lines += [
        "# Adaptation terminated",
        "# Step size = 0.8",
        *rows(rng.normal(centre, 1, 200)),
        "# Elapsed",
        "",
    ]
    return "\n".join(lines)


def test_saved_warm_up_is_not_posterior(rng):
    runs = cmdstan(rng, 0), cmdstan(rng, -2)
    for name, text in [("out_1.csv", runs[0]), ("out_2.csv", runs[1]), ("joined.csv", "".join(runs))]:
        Path(name).write_text(text)
    assert draws('mu = Empirical("out_1.csv")').std() == pytest.approx(1, abs=0.15)
    for source in '"out_*.csv"', '["out_1.csv", "out_2.csv"]', '"joined.csv"':
        assert means(f"mu = Empirical({source})") == pytest.approx([-1], abs=0.15)
    assert means('b = Empirical("out_1.csv")') == pytest.approx([0.5, 5.5], abs=0.06)
    Path("cut.csv").write_text(runs[0].partition("# Adaptation")[0])
    with pytest.raises(pj.PriorError, match="saved warm-up"):
        pj.compile('mu = Empirical("cut.csv")')


def test_getdist(weighted):
    a, w = weighted
    Path("run.paramnames").write_text("a\t\\alpha_{x y}\nb \\beta\nc*\t\\gamma  # derived\n")
    for number, shift in [(1, 0), (2, 1)]:
        np.savetxt(f"run_{number}.txt", np.c_[w, a**2, a + shift, np.sin(99 * a), 3 * a])
    np.savetxt("run_other_1.txt", np.ones((5, 5)))
    for root in "run", "run.paramnames", "run_[0-9].txt":
        assert means(f'x = Empirical("{root}")') == pytest.approx([2.5, 0], abs=0.1)
    assert means('c = Empirical("run_1.txt")') == pytest.approx([6], abs=0.1)
    Path("a.pj").write_text('a = Empirical("run")')
    assert (
        main(["sample", "a.pj", "-o", "run_2.txt"]) == main(["sample", "a.pj", "-o", "run.paramnames"]) == 1
    )
    Path("run.paramnames").write_text("a\n")
    with pytest.raises(pj.PriorError, match="need 3 columns"):
        pj.compile('a = Empirical("run")')


@pytest.mark.parametrize("temperature", [1, 3])
def test_tempered_chains(temperature, rng):
    a, ones = rng.normal(0, temperature**0.5, 6000), np.ones(6000)
    chi2 = a**2 + 2700
    columns = np.c_[ones, (1.3 + chi2 / 2) / temperature, a, 1.3 * ones, chi2]
    np.savetxt("run.1.txt", columns, "%.8g", header="weight minuslogpost a minuslogprior chi2")
    np.savetxt("getdist.txt", columns[:, :3])
    Path("getdist.paramnames").write_text("a\n")
    Path("getdist.properties.ini").write_text(f"temperature = {temperature}\n")
    for root in "run", "getdist":
        assert draws(f'a = Empirical("{root}")').std() == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("options", [{"extension": "json"}, {"extension": "hdf5"}, {"gzip": True}])
def test_bilby_results(options, table):
    bilby = pytest.importorskip("bilby")
    posterior = table.assign(log_likelihood=-(table.mass**2), fixed=1.0, model="IMR", snr=table.mass + 1j)
    priors = bilby.prior.PriorDict({name: bilby.prior.Uniform(0, 50) for name in table})
    result = bilby.result.Result(
        "run", ".", search_parameter_keys=[*table], posterior=posterior, priors=priors
    )
    result.save_to_file(**options)
    (path,) = Path().glob("run_result.*")
    assert means(f'radius, mass = Empirical("{path}")') == pytest.approx([1, 30], rel=0.02)
    assert means(f'x = Empirical("{path}")') == pytest.approx([30, 1], rel=0.02)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(pj.PriorError, match="not a whole bilby result"):
        pj.compile(f'x = Empirical("{path}")')


def test_burn_drops_a_share_of_each_chain(rng):
    chains = [np.r_[np.full(n, 50.0), rng.normal(size=4 * n)] for n in (100, 300)]
    for number, chain in enumerate(chains):
        np.savetxt(f"c.{number}.txt", chain, header="a", comments="")
    Path("joined.txt").write_text(Path("c.0.txt").read_text() + Path("c.1.txt").read_text())
    frame = pandas.concat([pandas.DataFrame({"chain": k, "a": c}) for k, c in enumerate(chains)]).sort_index()
    for source in '"c"', '"joined.txt"', "frame", "one":
        x = draws(f"x = Empirical({source}, burn=0.2)", frame=frame, one=chains[1])
        assert x.max() < 6 and x.std() == pytest.approx(1, abs=0.1)
    assert draws('x = Empirical("c", burn=0.19)').max() > 40
