"""The shipped profiles and study notebooks, run for real."""

import json
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import pytest
from scipy.stats import binomtest

import vlmcap
from vlmcap.datasets import PINS, fetch


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def rebuilt(tmp_path_factory):
    """The default profile, run in an empty folder."""
    folder = tmp_path_factory.mktemp("default")
    subprocess.run([sys.executable, "-m", "vlmcap", "rebuild"], cwd=folder, check=True)
    return folder


def test_two_forced_rebuilds_give_the_same_bytes(rebuilt, cli):
    assert cli("rebuild", "--force", "--out", "again").status == 0
    first, second = files(rebuilt / "figures"), files("again/figures")
    assert [name for name in {*first, *second} if first.get(name) != second.get(name)] == []
    assert {step["status"] for step in cli("rebuild", "--out", "again", "--format", "json").records} == {
        "skipped"
    }


def test_the_committed_figures_are_current(rebuilt, root):
    fresh, committed = files(rebuilt / "figures"), files(root / "figures")
    assert set(fresh) - {Path("manifest.json")} == set(committed) - {Path("manifest.json")}
    assert [name for name in fresh if name.suffix in (".md", ".tex") and fresh[name] != committed[name]] == []


def test_the_summary_has_every_figure_and_every_table_its_source(rebuilt):
    page = (rebuilt / "figures/README.md").read_text("utf-8")
    assert all(f"]({path.parent.name}/{path.name})" in page for path in rebuilt.glob("figures/*/*.png"))
    assert all("source" in pd.read_csv(path) for path in rebuilt.glob("figures/*/*.csv"))
    assert "14 of 26 closed models trail the best open one. | does not hold" in page
    assert "It leads for good from vote 19. | holds" in page


def test_the_judge_posts_tables(rebuilt):
    tallies, tests = (
        pd.read_csv(rebuilt / f"figures/judges/{name}.csv") for name in ("tallies", "six_tests")
    )
    assert tallies[["a_right", "b_right"]].to_numpy().tolist() == [[11, 13], [11, 19], [5, 1], [6, 12]]
    assert tests["p_value"].tolist() == pytest.approx([0.84, 0.20, 0.52, 0.014, 0.0007, 0.021], rel=0.05)


def test_mcnemar():
    assert all(vlmcap.mcnemar(a, 13).p_value == pytest.approx(binomtest(a, a + 13).pvalue) for a in range(30))
    for count in (-1, 1.5, "3", float("nan")):
        with pytest.raises(vlmcap.VlmcapError, match="whole counts"):
            vlmcap.mcnemar(count, 2)


def test_a_notebook_runs_under_plain_papermill(root):
    from vlmcap.arena.simulation import simulate_votes

    simulate_votes({"=p": 0.6, "$q_{$": 0.4}, images=8).to_csv("votes.csv")
    for name, parameters in [
        ("10_arena_rank", "votes votes.csv -p source simulated"),
        ("12_arena_figures", "tables mine"),
    ]:
        arguments = [
            root / f"nbs/studies/{name}.ipynb",
            "ran.ipynb",
            "-p",
            "out",
            "mine",
            "-p",
            *parameters.split(),
        ]
        subprocess.run([sys.executable, "-m", "papermill", *arguments], check=True, capture_output=True)
    assert json.loads(Path("mine/ranking.contents.json").read_text())["figures"][0]["source"] == "simulated"


@pytest.fixture
def mirror(datasets, tmp_path, monkeypatch):
    """A local server that holds the pinned files at their upstream paths."""
    for name, pin in PINS.items():
        (tmp_path / "mirror" / pin.path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "mirror" / pin.path).write_bytes((datasets / name).read_bytes())
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        monkeypatch.delenv("VLMCAP_DATASETS")
        monkeypatch.setenv("VLMCAP_MIRROR", f"http://127.0.0.1:{server.server_port}")
        yield tmp_path / "mirror"
        server.shutdown()


def test_the_paper_profile_downloads_and_recomputes_the_committed_tables(mirror, cli, root):
    assert cli("rebuild", "--profile", "paper", "--only", "arena-samplebooks").status == 0
    assert pd.read_csv("data/arena/samplebooks/agreement.csv")["numbers"].item() == 30
    for path in (root / "data/arena/samplebooks").iterdir():
        pd.testing.assert_frame_equal(pd.read_csv(path.relative_to(root)), pd.read_csv(path), atol=1e-7)


def test_every_pin_is_right_and_is_downloaded_once(mirror):
    for name, pin in PINS.items():
        content = fetch(name).read_bytes()
        (mirror / pin.path).unlink()
        assert fetch(name).read_bytes() == content


def test_a_wrong_hash_and_a_failed_download_say_so(mirror, cli):
    served = mirror / PINS["samplebooks/matchups.csv"].path
    served.write_text("something else")
    assert cli("rebuild", "--profile", "paper").refused("matchups.csv", "wrong SHA-256")
    served.unlink()
    assert cli("rebuild", "--profile", "paper").refused("Could not download", "HTTP 404", "VLMCAP_DATASETS")
    assert not Path("runs").exists()
