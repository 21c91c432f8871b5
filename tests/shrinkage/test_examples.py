import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("name", "share"), [("normal_means", 0.5), ("sparse_regression", 0.8), ("trend_filtering", 0.25)]
)
def test_each_example_cuts_the_error_and_draws_its_picture(name, share, tmp_path):
    before, after = runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"](tmp_path)
    assert after < share * before
    assert (tmp_path / f"{name}.png").stat().st_size > 5000
