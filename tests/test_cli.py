"""The `priorjit` command."""

import csv
import io
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import priorjit as pj
from priorjit.cli import main
from priorjit.display.export import write_csv

COMMAND = [sys.executable, "-m", "priorjit"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.pj").write_text("θ = U(0, 2)\nshift[0, j] = N(0, 1) for j in range(2)", "utf-8")


@pytest.fixture
def run(capsys):
    def run(line, *more, status=0):
        assert main([*line.split(), *more]) == status
        out, err = capsys.readouterr()
        assert not (out if status else err)
        return err if status else out

    return run


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    assert done.returncode == 0 and "convert" in done.stdout and "priorjit.cli" in done.stderr
    assert not any(name in done.stderr for name in ("numba", "sympy", "numpy"))


def test_check(run):
    assert run("check m.pj").splitlines()[1].split() == ["θ", "free", "[0,", "2]", "0.1", "1", "1.9"]
    assert "mass of 0.25:" in run("check m.pj --extra", "require θ < 0.5")
    assert "θ" not in run("check m.pj --names shift")


def test_samples_read_back_exactly(run):
    expected = pj.load("m.pj").sample(50_000, 7)
    header, *rows = csv.reader(run("sample m.pj -n 5e4 --seed 7").splitlines())
    assert header == ["θ", "shift[0,0]", "shift[0,1]"] and np.array_equal(np.array(rows, float), expected)
    run("sample m.pj -n 50000 --seed 7 -o out.npy")
    assert np.array_equal(np.load("out.npy"), expected)
    assert run("sample m.pj -n 0") == 'θ,"shift[0,0]","shift[0,1]"\n'


def test_extreme_values_in_csv():
    values = np.array([[np.inf, 5e-324], [-np.inf, 1.7976931348623157e308], [np.nan, -0.0]])
    write_csv(file := io.BytesIO(), ["a", "b"], [values])
    np.testing.assert_array_equal(np.loadtxt(io.BytesIO(file.getvalue()), delimiter=",", skiprows=1), values)


def test_memory_does_not_grow(run):
    run("sample m.pj -n 100000 -o", os.devnull)
    tracemalloc.start()
    run("sample m.pj -n 2000000 -o", os.devnull)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12e6  # the numbers alone take 48e6


def test_a_failed_run_leaves_the_file_whole(run):
    Path("rare.pj").write_text("s = U(-1e-5, 1)\nx = N(0, s)")
    Path("out.csv").write_text("precious")
    assert "`sigma`" in run("sample rare.pj -n 5000000 --seed 1 -o out.csv", status=1)
    assert "not supported" in run("plot m.pj -o out.csv", status=1)
    assert "overwrite the input" in run("sample m.pj -o m.pj", status=1)
    assert Path("out.csv").read_text() == "precious" and sorted(os.listdir()) == [
        "m.pj",
        "out.csv",
        "rare.pj",
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.pj", 'x = Empirical("in.csv")'),
        ("b.pj", 'x = Tabulated("in.csv")'),
        ("c.prior", "x = FromFile('in.csv')"),
    ],
)
def test_a_file_that_the_declaration_reads_is_not_replaced(run, name, text):
    table = "x\n1\n2\n4\n" if "Empirical" in text else "0.5 1\n1.5 2\n"
    Path("in.csv").write_text(table), Path(name).write_text(text)
    assert "overwrite the input" in run(f"sample {name} -o in.csv", status=1)
    assert Path("in.csv").read_text() == table


def test_a_replaced_file_keeps_its_mode_and_links(run):
    Path("real.csv").touch(0o600)
    Path("link.csv").symlink_to("real.csv")
    run("sample m.pj -n 3 -o link.csv")
    assert (
        len(Path("real.csv").read_bytes().splitlines()) == 4
        and Path("real.csv").stat().st_mode & 0o777 == 0o600
    )


def test_a_closed_pipe_is_no_error():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "sample", "m.pj", "-n", "1e9"], **pipes) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check absent.pj", "absent.pj: No such file"),
        ("check bad.pj", "line 1 | x = Nromal(0, 1)"),
        ("check binary.pj", "not UTF-8"),
        ("check m.pj --names x", "no column `x`"),
        ("sample m.pj -o nowhere/out.csv", "no folder nowhere"),
        ("plot m.pj", "-o prior.png"),
        ("convert m.pj", "line 2 "),
    ],
)
def test_mistakes(run, line, message):
    Path("bad.pj").write_text("x = Nromal(0, 1)")
    Path("binary.pj").write_bytes(b"\xff\xfe\x00")
    assert message in run(line, status=1)


def test_data(run):
    Path("ends.txt").write_text("2\n6\n")
    Path("d.pj").write_text("x = U(ends[0], ends[1])")
    assert "[2, 6]" in run("check d.pj --data ends=ends.txt")


def test_plot_and_show(run):
    run("plot m.pj -n 1000 -o m.pdf")
    assert Path("m.pdf").read_bytes().startswith(b"%PDF")
    assert run("show m.pj").startswith("θ = 2*u₀")
    assert "def run(" in run("show m.pj --source") and r"\begin{aligned}" in run("show m.pj --latex")


def test_converted_file_stands_alone(run):
    Path("p.txt").write_text("1 1\n3 1\n")
    Path("gw.prior").write_text(
        "a = FromFile('p.txt')\nredshift = UniformSourceFrame(0, 2)\nb = Constraint(0, 4)"
    )
    run("convert gw.prior -o gw.pj --extra b=a+redshift")
    original = pj.load("gw.prior", extra="b = a + redshift").without_constraints()
    Path("p.txt").unlink()
    converted = pj.load("gw.pj")
    assert converted.constrained and converted.names == ("a", "redshift", "b")
    point = converted.without_constraints().transform([0.25, 0.5])
    assert point[0] == pytest.approx(1.5) and np.array_equal(point, original.transform([0.25, 0.5]))


def test_cache(run, tmp_path, monkeypatch):
    from priorjit.runtime.cache import cache_folder

    monkeypatch.setenv("PRIORJIT_CACHE_DIR", str(tmp_path))
    (cache_folder() / "priorjit_0").mkdir(parents=True)
    (cache_folder() / "notes.txt").touch()
    assert "\n1 compiled" in run("cache") and "\n0 compiled" in run("cache clear")
    assert os.listdir(cache_folder()) == ["notes.txt"]
