"""`priorjit shrink`."""

import io
from pathlib import Path

import numpy as np
import pandas
import pytest

import priorjit as pj
from priorjit.cli import main

X, S = np.array([0.25, np.nan, -6.5, 1.5, 8.25]), np.array([1.5, np.nan, 0.5, 1.25, 1.0])
CLEAN = "gene,beta,se\na,0.25,1.5\nb,NA,NA\nc,-6.5,0.5\nd,1.5,1.25\ne,8.25,1.0\n"


@pytest.fixture
def shrink(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(text, options="", status=0):
        Path("in.csv").write_bytes(text.encode(errors="surrogateescape"))
        assert main(f"shrink in.csv --x beta --s se {options}".split()) == status
        out, err = capsys.readouterr()
        return err if status or not out else pandas.read_csv(io.StringIO(out))

    return run


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        "Results of May\n" + CLEAN.replace(",", ";").replace(".", ",").replace("beta", "Beta"),
        CLEAN.replace(",", "\t").replace("NA", ""),
    ],
)
def test_the_table_is_that_of_the_fit(shrink, text):
    table = shrink(text, "--df 4")
    assert list(table.pop("gene")) == list("abcde")
    pandas.testing.assert_frame_equal(table, pj.fit_normal_means(X, S, df=4).table(), rtol=1e-13, atol=0)


@pytest.mark.parametrize(
    ("text", "first_column"),
    [
        (
            "id,beta,se\n#0,3.5,1\n# a remark, here\nPlot #1,1,1\n#2,8,1\nd,2,1\n",
            ["#0", "Plot #1", "#2", "d"],
        ),
        ("beta,se,note\n3.5,1,lot #0\n-0.25,1,lot #1\n", ["lot #0", "lot #1"]),
        ('id,beta,se\n"a\n\nb, ""c""",3.5,1\n"d\ne",1,1\n', ['a\n\nb, "c"', "d\ne"]),
        ("beta\tse\tp\n1\t3.5\t1\t0.5\n2\t-0.25\t1\t0.5\n", [1, 2]),
        ("beta,se\n3.5,1\n,\n\n8.125,1\n", [3.5, "", 8.125]),
        ("beta se\n3.5 1 # first\n# 2 1\n8.125 1\n", [3.5, 8.125]),
    ],
)
def test_no_row_or_label_is_lost(shrink, text, first_column):
    assert ["" if cell != cell else cell for cell in shrink(text).iloc[:, 0]] == first_column


def test_a_declared_prior_and_a_column_of_freedoms(shrink):
    Path("g.pj").write_text("b = N(0, 2)")
    text = "beta,se,n\n" + "".join(f"{x},1,inf\n" for x in (1, 5, -10))
    assert list(shrink(text, "--prior g.pj --df n").PosteriorMean) == pytest.approx([0.8, 4, -8])
    assert "overwrite the input" in shrink(text, "--prior g.pj -o g.pj", status=1)
    assert "cannot go with --prior" in shrink(text, "--prior g.pj --mode 1", status=1)


def test_labels_stay_text_and_a_first_row_may_be_missing(shrink):
    table = shrink('"",beta,se,lfsr\n"x, y",NA,NA,NA\n=1+1,2,1,-0.5\n-,3,1,0\n')
    assert list(table.iloc[:, 0]) == ["x, y", "'=1+1", "-"] and table.lfsr_given[1] == -0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("beta", "betas"), "did you mean 'betas'"),
        (CLEAN.replace("1.25", "-1.25"), "line 5 of in.csv has a negative standard error"),
        (CLEAN.replace("-6.5", "about 6"), "line 4 of in.csv has 'about 6' in column 'beta'"),
        (CLEAN.replace("d,1.5,", "d,"), "line 5 of in.csv has 2 values"),
        (CLEAN.replace("d,", "\udce9,"), "not UTF-8"),
        (CLEAN + "Total,3.5,4.25\n", "line 7 of in.csv looks like a summary"),
    ],
)
def test_mistakes_are_named(shrink, text, message):
    assert message in shrink(text, status=1)


def test_set_gives_hypers_their_values(tmp_path, capsys):
    (path := tmp_path / "m.pj").write_text("low = Hyper(0)\nw = Hyper([1, 1])\nb = U(low, low + w[1])")
    assert main(["sample", str(path), "-n", "50", "--set", "low=-7", "--set", "w=9,0.5"]) == 0
    draws = pandas.read_csv(io.StringIO(capsys.readouterr().out)).b
    assert -7 <= draws.min() < -6.9 < -6.6 < draws.max() <= -6.5
    assert main(["check", str(path), "--set", "lo=1"]) == 1 and "`low`" in capsys.readouterr().err
