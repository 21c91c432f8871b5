"""Sample files as samplers, spreadsheets and people write them."""

import json
from pathlib import Path

import numpy as np
import pytest

from priorjit.data import files
from priorjit.data.files import read_density

SAMPLE_FILES = Path(__file__).parents[3] / "shared" / "sample_files"
CLEAN = "weight,mass,r\n1,1.5,7\n2,-2.25,8\n0.5,30,9\n"
SAVED_AS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "padded": CLEAN.replace(",", " , "),
    "comma and tab": CLEAN.replace(",", ",\t"),
    "capitals": CLEAN.upper(),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Run 42, final\n\n" + CLEAN,
    "title of the table's width": "My best samples\n# " + CLEAN.replace(",", " "),
    "long preamble": "some words about the run, and more\n" * 150 + CLEAN,
    "old Mac": CLEAN.replace("\n", "\r"),
    "units": CLEAN.replace("r\n", "r\n-,kg,km\n"),
    "no units": CLEAN.replace("r\n", "r\n-,-,-\n"),
    "comments": CLEAN.replace("8\n", "8  # odd, this\n") + "# done in 3 s\n",
    "savetxt": CLEAN.replace("weight,mass,r", "# weight mass r"),
    "margins": "".join(f",{line},\n" for line in CLEAN.split()),
    "joined": CLEAN.replace("0.5", "weight,mass,r\n0.5"),
    "quotes": '"weight","mass","a, #b"\n"1","1,5","x, y"\n"2","-2,25",""\n"0,5","30","z"\n',
    "fortran": "weight mass\n0.1D+01 1.5\n2 -0.225E+01\n0.5+000 30\n",
    **{f"decimal commas and {mark!r}": CLEAN.replace(",", mark).replace(".", ",") for mark in ";\t "},
}


def read_samples(path, column=None, weights=None):
    return files.read_samples([path], files.Choice(column, weights))[:2]


@pytest.fixture
def saved(tmp_path):
    def save(content):
        if isinstance(content, str):
            (tmp_path / "table.csv").write_bytes(content.encode())
            return tmp_path / "table.csv"
        np.save(tmp_path / "table.npy", content)
        return tmp_path / "table.npy"

    return save


@pytest.mark.skipif(not SAMPLE_FILES.exists(), reason="the samplers' files are absent")
def test_samplers_files():
    for name, expected in json.loads((SAMPLE_FILES / "expected.json").read_text()).items():
        check, weight_column = expected["check"], expected["weight_column"]
        if expected["kind"] == "density_table":
            samples, weights = read_density(SAMPLE_FILES / name)
        else:
            given = None if expected["columns"] else "equal" if weight_column is None else weight_column
            samples, weights = read_samples(SAMPLE_FILES / name, check["column"], given)
            width = expected["n_columns"] - (weight_column is not None)
            assert read_samples(SAMPLE_FILES / name, None, given)[0].shape == (expected["rows"], width)
        mean = np.average(samples, weights=weights)
        sd = np.sqrt(np.average((samples - mean) ** 2, weights=weights))
        assert (mean, sd) == pytest.approx((check["weighted_mean"], check["weighted_sd"]), rel=1e-10), name


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_form_reads_alike(saved, form):
    samples, weights = read_samples(saved(SAVED_AS[form]), "mass", None)
    assert samples.tolist() == [1.5, -2.25, 30] and weights.tolist() == [1, 2, 0.5]


@pytest.mark.parametrize(
    ("content", "column", "weights", "samples", "shares"),
    [
        (CLEAN, None, None, [[1.5, 7], [-2.25, 8], [30, 9]], [1, 2, 0.5]),
        (CLEAN, ["r", 1], "equal", [[7, 1.5], [8, -2.25], [9, 30]], None),
        (CLEAN, ["mass"], "r", [[1.5], [-2.25], [30]], [7, 8, 9]),
        (CLEAN, "weight", None, [1, 2, 0.5], None),
        ("1.5\n2\n", None, None, [1.5, 2], None),
        ("mass\n1,5\n2\n3,25\n", None, None, [1.5, 2, 3.25], None),
        ("mass\n2\n1,5\n4\n", None, None, [2, 1.5, 4], None),
        ("mass\n1,5\n3,25\n", "mass", None, [1.5, 3.25], None),
        ("mass\n1,5\n3,05\n", None, None, [1.5, 3.05], None),
        ("Run 7\n1,5\n3,25\n", 1, 0, [5, 25], [1, 3]),
        ("0,1,2\n1.5,2.5,7\n3.5,4.0,8\n", 1, "equal", [2.5, 4], None),
        (",0,1\n0,1.5,2.5\n1,3.5,4.0\n", 0, "equal", [1.5, 3.5], None),
        (",0\n0,1.5\n1,3.5\n", None, None, [1.5, 3.5], None),
        ("0\n0.5\n2\n", None, None, [0, 0.5, 2], None),
        ("a,b\n0,1\n0.5,2.5\n", "b", None, [1, 2.5], None),
        ("a,b\n1,5\n3,25\n", "b", None, [5, 25], None),
        ("m,M\n1,5\n3,25\n", "M", None, [5, 25], None),
        (",a\n0,1.5\n1,2.5\n", None, None, [1.5, 2.5], None),
        ("a,note\n1.5,\n2.5,odd\n3,\n", "a", None, [1.5, 2.5, 3], None),
        ("1 0.46-309\n2 3\n", 1, 0, [0.46e-309, 3], [1, 2]),
        (np.array([1, 2]), None, None, [1, 2], None),
        (np.array([[1, 2], [3, 4]]), None, 0, [2, 4], [1, 3]),
        (np.array([(1, 2), (3, 4)], dtype=[("a", float), ("weight", int)]), "a", None, [1, 3], [2, 4]),
    ],
)
def test_columns_and_weights(saved, content, column, weights, samples, shares):
    read, read_weights = read_samples(saved(content), column, weights)
    assert read.tolist() == samples
    assert (None if read_weights is None else read_weights.tolist()) == shares


@pytest.mark.parametrize(
    ("content", "column", "message"),
    [
        (CLEAN, "mas", "did you mean 'mass'"),
        (CLEAN, 3, "`column` is 3"),
        (CLEAN, [1, "mass"], "twice"),
        (CLEAN.replace("30", "nan"), "mass", "line 4 .* 'nan' in column 'mass'"),
        (CLEAN.replace("30", ""), "mass", "line 4 .* no value"),
        (CLEAN.replace("-2.25", "-2,25"), "mass", "line 3 .* has 4 values"),
        (CLEAN.replace("1.5", "oops"), "mass", "line 2 "),
        (CLEAN + "Total,29.25,24\n", "mass", "line 5 .* not a row of numbers"),
        (CLEAN.replace("\n2", '\n"2'), "mass", "line 3 .* quote"),
        ('a,note\n1,"x\n2,y\n3,"z\n4,y\n', "a", "line 2 .* quote"),
        (CLEAN.replace("weight", "log_weight"), "mass", "could hold weights"),
        ("a b\n1 2\n3 4\n5\n", "a", "line 4 .* has 1 values"),
        ("a\n1\n#DIV/0!\n3\n", None, "line 3 "),
        ("a\nabout 1.5\n2\n3\n4\n", None, "line 2 "),
        ("a\n#N/A\n1\n3\n", None, "line 2 "),
        ("a;b\n1,234;2\n5,678;3\n", "a", "ambiguous"),
        ("a;b\n1.234;2,5\n5,5;3\n", "a", "decimal mark"),
        ("Run 7\n1,5\n3,25\n", None, "line 2 .* decimal comma or as two columns"),
        ("0\n1.5\n2.5\n", None, "line 1 .* pandas"),
        ("0,1,2\n4,5,6\n7,8,9\n", 0, "line 1 .* pandas"),
        ("0,1,2\n1.5,2.5,3.5\n4.5,5.5,6.5\n", 0, "`weights=`"),
        ("1 2\n3 4\n", 0, "`weights=`"),
        ("a,b\n", None, "no rows of numbers"),
        ("a\0,\0b\0", None, "not UTF-8"),
        (np.array([{}, 1], dtype=object), None, "plain numbers"),
        (np.array([1, np.nan]), None, "row 1"),
        (np.array([1j, 2]), None, "real number"),
    ],
)
def test_faults_are_named(saved, content, column, message):
    with pytest.raises(ValueError, match=message):
        read_samples(saved(content), column, None)


@pytest.mark.parametrize(
    "text",
    [
        '"a" "b"\n"1" 0.5 1.5\n"2" 0.25 2.5\n"3" 1 3.5\n',
        '"a","b"\n"x",0.5,1.5\n"y",0.25,2.5\n"z",1,3.5\n',
        " a b\n0 0.5 1.5\n1 0.25 2.5\n2 1.0 3.5\n",
    ],
)
def test_row_names_under_no_heading(tmp_path, text):
    (path := tmp_path / "table.txt").write_text(text)
    assert read_samples(path, "b")[0].tolist() == [1.5, 2.5, 3.5]
    assert read_samples(path)[0].tolist() == [[0.5, 1.5], [0.25, 2.5], [1, 3.5]]


def test_missing_file(tmp_path):
    with pytest.raises(ValueError, match="cannot read .*absent.txt"):
        read_samples(tmp_path / "absent.txt", None, None)


def test_density_columns(saved):
    assert np.array_equal(read_density(saved("Counts\n0,4\n2,3\n")), [[0, 2], [4, 3]])
    for text in ("pdf,z\n1,0\n3,1\n2,2\n", "density,n\n0,1\n1,3\n2,2\n"):
        assert np.array_equal(read_density(saved(text)), [[0, 1, 2], [1, 3, 2]])
    with pytest.raises(ValueError, match="either could be x"):
        read_density(saved("p,z\n3,0\n2,1\n"))
    path = saved("z a b\n0 1 2\n3 4 5\n")
    assert np.array_equal(read_density(path, "b"), [[0, 3], [2, 5]])
    assert np.array_equal(read_density(path, ["a", 2]), [[1, 4], [2, 5]])
    with pytest.raises(ValueError, match="column="):
        read_density(path)


def test_oddities_far_down_a_long_file(saved):
    """The parser works in chunks, and may find numbers in one and text in the next."""
    rows = "2,5;1,5\n" * 300_000
    samples, weights = read_samples(saved(f"weight;a\n{rows};\nweight;a\n1;\u22122,5 # odd\n3;4\n"))
    assert samples[-3:].tolist() == [1.5, -2.5, 4] and weights.sum() == 750_004
    with pytest.raises(ValueError, match="line 300002 .* has 3 values"):
        read_samples(saved(f"weight;a\n{rows}1;2;3\n3;4\n"))


def test_a_file_long_enough_to_be_parsed_in_parts(tmp_path):
    values = np.random.default_rng(0).random((150_000, 4))
    lines = ["a,b,c,d", *(",".join(map(repr, row)) for row in values.tolist())]
    lines[100_000:100_000] = ["", "a,b,c,d"]
    (path := tmp_path / "long.csv").write_text("\n".join(lines))
    assert (files.read_samples([path], files.Choice("c")).values == values[:, 2]).all()
    lines[120_000] += ",1"
    path.write_text("\n".join(lines))
    with pytest.raises(ValueError, match="line 120001"):
        files.read_samples([path], files.Choice("c"))
