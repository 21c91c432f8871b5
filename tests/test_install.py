"""The main job runs from a built wheel and from a git URL, outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_the_main_job(route, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("priorjit", "grammar"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    pip, offline = (sys.executable, "-m", "pip"), ("--no-deps", "--no-build-isolation", "--no-index")
    if route == "wheel":
        run(*pip, "wheel", *offline, "-w", tmp_path, source)
        (package,) = tmp_path.glob("*.whl")
    else:
        for command in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Test"],
        ):
            run("git", *command, cwd=source)
        package = f"git+{source.as_uri()}"
    run(*pip, "install", *offline, "--target", site, package)
    installed = {file.relative_to(site) for file in site.rglob("*")}
    assert {file.relative_to(ROOT) for file in (ROOT / "priorjit").rglob("*.py")} <= installed
    assert (site / "priorjit" / "py.typed").exists()

    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    places = run(
        sys.executable,
        "-c",
        "import priorjit, priorjit_grammar as g; print(priorjit.__file__, g.__file__)",
        **options,
    )
    assert places.count(str(site)) == 2
    assert "closed form" in run(
        sys.executable, shutil.copy(ROOT / "examples" / "ultranest_fit.py", tmp_path), **options
    )
