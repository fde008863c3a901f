"""The manual's commands run, and its links lead somewhere."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer
from conftest import quietly

from vlmcap.cli.app import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "data/README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def commands(page, language):
    lines = (line for block in blocks(page, language) for line in block.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("vlmcap ")]


@quietly
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_a_page(page, cli):
    shutil.copytree(ROOT / "data", "data")
    Path("references.json").write_text(
        json.dumps({path.name: ["A photograph."] for path in Path("data/photos").iterdir()})
    )
    for words in commands(page, "sh"):
        assert (ran := cli(*words)).status == 0, ran.err
    for code in blocks(page, "python"):
        exec(code, {})
    for words in commands(page, "bash"):  # these need a model or a person, so they are only parsed
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert not command.make_context("vlmcap", words).args
    for target in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


def test_the_example_profile(cli):
    Path("mine.yaml").write_text(blocks(ROOT / "docs/rebuild.md", "yaml")[0])
    shutil.copy(ROOT / "data/arena/live/votes.csv", ".")
    assert (ran := cli("rebuild", "--profile", "mine.yaml")).status == 0, ran.err
    assert Path("figures/mine/ranking.pdf").exists()


@pytest.mark.parametrize("profile", sorted(path.stem for path in ROOT.glob("params/*.yaml")))
def test_every_profile_passes_a_dry_run(profile, cli, monkeypatch):
    monkeypatch.delenv("VLMCAP_DATASETS", raising=False)
    assert {
        step["status"]
        for step in cli("rebuild", "--profile", profile, "--dry-run", "--format", "json").records
    } == {"would run"}


def test_the_record_profile_covers_every_measured_file():
    from vlmcap.pipeline.profile import read_profile
    from vlmcap.settings import load_settings

    made = {
        f"{entry.spec.out[1:]}/{name}"
        for entry in read_profile("record", load_settings())
        for name in entry.spec.outputs
    }
    files = [
        path
        for path in (ROOT / "data").rglob("*.*")
        if path.suffix == ".jsonl" or b",measured" in path.read_bytes()
    ]
    assert len(files) > 9
    assert {path.relative_to(ROOT).as_posix() for path in files} <= made
