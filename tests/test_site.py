"""The site works from disk, and its build finds what is broken."""

import json
import re
from pathlib import Path

import build_site
import pytest
from conftest import require
from playwright.sync_api import expect


@pytest.fixture
def site(root):
    require("site")
    return root / "_site"


@pytest.fixture
def offline(page):
    """A browser in which a request to a network, a missing file or a script's complaint fails the test."""
    wrong = []
    page.route(re.compile("^(?!file:)"), lambda route: route.abort())
    page.on("requestfailed", lambda request: "ABORTED" in request.failure or wrong.append(request.url))
    page.on("console", lambda message: message.type == "error" and wrong.append(message.text))
    yield page
    assert wrong == []


def test_search_leads_to_a_method_with_its_equation_code_and_figure(site, offline):
    offline.goto((site / "docs/install.html").as_uri())
    offline.keyboard.press("/")
    offline.locator(".aa-Input").fill("CIDEr-D")
    offline.locator('a.search-result-link[href*="metrics/ngrams.html"]').first.click()
    offline.wait_for_url("**/ngrams.html*")

    above, below = (
        part.bounding_box()
        for part in offline.locator("math[display=block] mfrac").first.locator("> *").all()
    )
    assert above["y"] + above["height"] <= below["y"]  # laid out as a fraction, and not as a line of text
    assert offline.locator("details[open] code", has_text="def ").first.is_visible()
    assert offline.locator(".cell-output img").first.evaluate("image => image.naturalWidth") > 300
    assert "#|" not in offline.locator("main").inner_text()


def test_the_readme_leads_to_the_tour_and_to_a_result_table(site, offline):
    offline.goto((site / "index.html").as_uri())
    sections = offline.locator(".sidebar-menu-container > ul > li > div .menu-text").all_inner_texts()
    assert sections[2:] == ["Manual", "Methods", "Studies", "Library"]
    offline.locator('main a[href$="nbs/index.html"]').first.click()
    expect(offline.locator("table.dataframe").first).to_be_visible(timeout=30_000)
    offline.goto((site / "docs/methods.html").as_uri())
    offline.get_by_text("covers too little").click()
    assert "jackknife" in offline.locator(":target").inner_text()


def test_every_page_is_found_and_every_pattern_finds_one(root):
    written = [*root.glob("docs/*.md"), *root.glob("nbs/**/*.ipynb")]
    expected = {path.relative_to(root) for path in written if ".ipynb_checkpoints" not in path.parts}
    assert expected <= set(build_site.find_pages(root))
    patterns = [pattern for section in build_site.SECTIONS.values() for pattern in section]
    assert [pattern for pattern in patterns if not any(root.glob(pattern))] == []


def test_the_text_under_a_notebooks_title_is_kept(tmp_path):
    cell = {"cell_type": "markdown", "metadata": {}, "source": "# A: b\n\n> One\n> two.\n\nThe question."}
    Path("a.ipynb").write_text(json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4}))
    build_site.stage(tmp_path, Path("a.ipynb"), Path("out/a.ipynb"))
    front, text = ("".join(cell["source"]) for cell in json.loads(Path("out/a.ipynb").read_text())["cells"])
    assert ("title: 'A: b'" in front, "two." in front, text.strip()) == (True, True, "The question.")


@pytest.mark.parametrize(
    ("html", "fault"),
    [
        ('<a href="../index.html#top"></a><a href="https://example.org"></a><img src="data:,">', None),
        ('<a href="gone.html"></a>', "broken link to gone.html"),
        ('<a href="../../outside.html"></a>', "broken link to ../../outside.html"),
        ('<img src="gone.png">', "broken link to gone.png"),
        ('<a href="../index.html#gone"></a>', "broken anchor in ../index.html#gone"),
        ('<a href="#top"></a>', "broken anchor in #top"),
        ('<script src="//example.org/a.js"></script>', "loads //example.org/a.js from the network"),
        (r'<span class="math display">$$\oops$$</span>', r"can't read the equation $$\oops$$"),
    ],
)
def test_faults_are_found(html, fault, tmp_path):
    Path("site/docs").mkdir(parents=True)
    Path("outside.html").touch()
    Path("site/index.html").write_text('<p id="top"></p>')
    Path("site/docs/a.html").write_text(html)
    found = build_site.faults(tmp_path / "site", [Path("README.md"), Path("docs/a.md")])
    assert found == ([f"docs/a.md: {fault}"] if fault else [])
