"""The manual's code runs, its links lead somewhere, and its generated page is current."""

import re
import runpy

import pytest
from conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    text = page.read_text("utf-8")
    for link in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", text):
        assert (page.parent / link).exists(), link
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "page"}
    for block in re.findall(r"^```python\n(.*?)^```", text, re.S | re.M):
        exec(compile(block, page.name, "exec"), namespace)


def test_the_stubs_are_current():
    script = runpy.run_path(str(ROOT / "docs" / "make_stubs.py"))
    assert script["STUBS"].read_text("utf-8") == script["text"]()
    assert "def Normal(mu: Any, sigma: Any, *, size: Any = None)" in script["text"]()


def test_the_page_of_families_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "make_families.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"]()
