"""`vlmcap init` renews what an upgrade outdates, and loses nothing of the user's."""

from pathlib import Path

import nbformat
import pytest

import vlmcap


def write_notebook(path, code):
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)]), path)
    return Path(path).read_bytes()


def test_outdated_notebooks_are_renewed_and_all_else_is_kept(root):
    vlmcap.init(".")
    outdated = write_notebook(
        "nbs/studies/10_arena_rank.ipynb", "from vlmcap.figures.reports import show  # my edit"
    )
    kept = {
        "nbs/studies/12_arena_figures.ipynb": "from vlmcap.study import show",
        "nbs/studies/60_mine.ipynb": "from vlmcap.stats.paired import mcnemar",
    }
    before = {name: write_notebook(name, code) for name, code in kept.items()}
    Path("params/default.yaml").write_text("mine")
    with pytest.warns(vlmcap.VlmcapWarning) as said:
        written, _ = vlmcap.init(".")
    assert written == ["nbs/studies/10_arena_rank.ipynb"]
    assert Path(written[0]).read_bytes() == (root / written[0]).read_bytes()
    assert [path.read_bytes() for path in Path("nbs/earlier").iterdir()] == [outdated]
    assert {name: Path(name).read_bytes() for name in kept} == before
    assert Path("params/default.yaml").read_text() == "mine"
    assert ["nbs/earlier" in str(said[0].message), "60_mine" in str(said[1].message)] == [True, True]
