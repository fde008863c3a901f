"""No run, failure or kill loses what an earlier run made."""

import json
import multiprocessing
import os
import random
import sqlite3
import subprocess
import sys
import warnings
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import quietly
from PIL import Image

import vlmcap
from vlmcap import VlmcapError, VlmcapWarning
from vlmcap.scaling.data import Regions, RegionStore, rendered_dataset


def lines(*names):
    return [
        json.loads(line)
        for name in names
        if Path(name).exists()
        for line in Path(name).read_text().splitlines()
    ]


def one_run(label, prompt, failing, kill_at, start):
    """A caption run in a process of its own, which dies at its `kill_at`-th step: a call, a flush or a rename."""
    steps = iter(range(1000))

    def step(function):
        return lambda *args: os._exit(9) if next(steps) == kill_at else function(*args)

    def model(image, prompt):
        return f"{label} {prompt} {1 // (image.getpixel((0, 0))[0] not in failing)}"

    os.fsync, os.replace = step(os.fsync), step(os.replace)
    warnings.simplefilter("ignore")
    start.wait()
    vlmcap.caption("pictures", {label: step(model)}, prompt=prompt, out="out.jsonl", cache=False)


@pytest.mark.parametrize("seed", range(3))
def test_interleaved_runs_failures_and_kills_never_lose_a_good_line(seed, pictures):
    pictures(3)
    vlmcap.caption("pictures", lambda image, prompt: "imported once", cache=False)
    draw, context, good, endings = random.Random(seed), multiprocessing.get_context("fork"), set(), set()
    for _ in range(10):
        plans = [
            (
                draw.choice("abc"),
                draw.choice("PQR"),
                draw.sample(range(3), draw.choice([0, 0, 1, 3])),
                draw.randrange(14),
            )
            for _ in range(3)
        ]
        start = context.Event()
        runs = [context.Process(target=one_run, args=(*plan, start)) for plan in plans]
        for run in runs:
            run.start()
        start.set()
        for run, (label, prompt, failing, _) in zip(runs, plans, strict=True):
            run.join()
            endings.add(run.exitcode)
            good |= {(f"0{k}.png", label, prompt) for k in range(3) if k not in failing and run.exitcode == 0}
        current = {(line["image"], line["model"]): line["status"] for line in lines("out.jsonl")}
        kept = {
            (line["image"], line["model"], line["prompt"])
            for line in lines("out.jsonl", "out.earlier.jsonl")
            if line["status"] == "ok"
        }
        assert len(current) == len(lines("out.jsonl"))
        assert good <= kept
        assert all(current[image, label] == "ok" for image, label, _ in kept)
        good = kept
    assert endings == {0, 9}


def test_a_slow_run_keeps_the_lines_of_one_that_ended_meanwhile(pictures):
    def slow(image, prompt):
        vlmcap.caption("pictures", {"quick": lambda image, prompt: "Quick."}, out="out.jsonl")
        return "Slow."

    with pytest.warns(VlmcapWarning, match="also keeps 2"):
        vlmcap.caption(pictures(2), slow, out="out.jsonl")
    assert sorted(line["text"] for line in lines("out.jsonl")) == ["Quick.", "Quick.", "Slow.", "Slow."]
    assert [path.name for path in Path().rglob("*.lock")] == []


def test_another_prompt_or_folder_displaces_lines_and_says_where(provider, pictures, cli):
    command = ["caption", pictures(2), "--model", "openai:x"]
    assert "earlier" not in cli(*command).err + cli(*command).err
    ran = cli(*command, "--prompt", "Other?")
    assert (ran.status, "moved to captions.earlier.jsonl" in ran.err) == (0, True)
    Image.new("RGB", (9, 9)).save("pictures/00.png")
    assert "held 1 earlier record" in cli(*command, "--prompt", "Other?").err
    assert [line["prompt"] for line in lines("captions.jsonl")] == ["Other?"] * 2
    assert [line["prompt"][:5] for line in lines("captions.earlier.jsonl")] == ["Descr", "Descr", "Other"]


@pytest.mark.parametrize("trouble", [["--retries", 0], ["--budget", 0]])
def test_a_failure_never_replaces_a_success(trouble, provider, pictures, cli):
    model, provider.text = "openai:x,input_price=1,output_price=1", lambda body: "Yes."
    Path("checks.csv").write_text("image,check\n00.png,a cat\n01.png,a dog\n")
    vlmcap.build_bench("scenes", tasks="geometry", items=1)
    commands = [
        ["caption", pictures(2), "--model", model],
        ["bench", "run", "bench", "--model", model],
        ["judge", "run", "checks.csv", "--images", "pictures", "--judge", model],
    ]

    def written():
        return {path: path.read_bytes() for path in [*Path().glob("*.jsonl"), *Path().glob("*-evidence/*/*")]}

    assert [cli(*command).status for command in commands] == [0] * 3
    before, provider.then = written(), 500
    for command in commands:
        cli(*command, *trouble, "--cache", "empty.sqlite")
    assert (len(before), written()) == (5, before)


@quietly
def test_a_model_judges_votes_outlive_a_rerun(pictures):
    captions = vlmcap.caption(pictures(3), {"x": lambda image, prompt: "X.", "y": lambda image, prompt: "Y."})

    def vote(judge):
        judge.__name__ = "judge"
        return vlmcap.vote(captions, "pictures", auto=judge)

    vote(lambda image, prompt: "A" if "A. X." in prompt else "B")
    first = vlmcap.export("votes.sqlite")
    with pytest.raises(VlmcapError, match="gave no vote"):
        vote(lambda image, prompt: "Hard to say.")
    pd.testing.assert_frame_equal(vlmcap.export("votes.sqlite"), first)
    with pytest.warns(VlmcapWarning, match="3 earlier answers.*'replaced'"):
        vote(lambda image, prompt: "A")
    assert vlmcap.export("votes.sqlite")["winner"].tolist() == ["tie"] * 3
    with closing(sqlite3.connect("votes.sqlite")) as db:
        assert db.execute("SELECT count(*) FROM tickets WHERE state = 'replaced'").fetchone() == (3,)


@quietly
def test_sweeps_add_up_and_a_damaged_run_is_named():
    data = rendered_dataset(Path("scenes"), images=16)
    with RegionStore(Path("regions.sqlite"), {"detector": "none"}) as store:
        store.add(
            (f"{k:05}.png", str(k), Regions(np.ones((1, 2054), np.float16), ["star"])) for k in range(16)
        )

    def sweep(fractions, metrics="cider", **changes):
        tiny = {"epochs": 1, "width": 32, "beam": 1} | changes
        return vlmcap.sweep(data, changes=tiny, fractions=fractions, repeats=1, metrics=metrics)[
            "fraction"
        ].tolist()

    assert (sweep([0.2, 0.5]), sweep([1])) == ([0.2, 0.5], [1])
    for name in ("runs", "captions"):
        assert set(pd.read_csv(f"sweep/{name}.csv")["fraction"]) == {0.2, 0.5, 1}
    assert not list(Path("sweep").glob("*earlier*"))
    with pytest.warns(VlmcapWarning, match="was kept as"):
        sweep([0.7], epochs=2)
    assert len(pd.read_csv(next(Path("sweep").glob("runs.earlier-*.csv")))) == 3
    path = Path("sweep/20pct-1/test_captions.json")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(VlmcapError, match=r"test_captions\.json is missing or damaged"):
        sweep([0.2])


@quietly
def test_a_report_replaces_only_its_own_files_and_all_of_them(root):
    scaling = vlmcap.fit_scaling({"images": [1, 2, 4], "cider": [0.2, 0.3, 0.35]})
    scaling.report("report", targets=[0.3])
    Path("report/notes.txt").write_text("mine")
    scaling.report("report")
    assert (Path("report/targets.csv").exists(), Path("report/notes.txt").read_text()) == (False, "mine")
    audit = vlmcap.audit_judges(root / "data/judges/published_labels.csv", a="detection", b="gemini")
    page = Path("report/index.html").read_bytes()
    with pytest.warns(VlmcapWarning, match="another kind of report"):
        assert audit.report("report").parent.parent.name == "report"
    assert Path("report/index.html").read_bytes() == page
    Path("report/README.md").write_text("edited")
    with pytest.warns(VlmcapWarning, match="keeps what"):
        scaling.report("report")
    assert Path("report/README.md").read_text() == "edited"


def test_an_option_given_twice_is_named_and_its_last_value_counts(cli, root):
    assert (
        "--prompt is given twice" in cli("caption", "x", "--model", "a:b", "--prompt", "A", "--prompt=B").err
    )
    twice = ["--format", "csv", "--format", "json", "--column", "cluster=judge", "--column", "cluster=image"]
    done = cli("rank", root / "data/arena/live/votes.csv", *twice)
    assert done.records == cli("rank", root / "data/arena/live/votes.csv", "--format", "json").records
    assert "--format is given twice" in done.err
    assert "'cluster' is given twice" in done.err


@quietly
@pytest.mark.parametrize("name", ["cache.sqlite", "votes.sqlite"])
def test_a_store_that_is_cut_short(name, pictures, cli):
    models = {"x": lambda image, prompt: "X.", "y": lambda image, prompt: "Y."}
    captions = vlmcap.caption(pictures(3), models, cache="cache.sqlite")
    vlmcap.vote(captions, "pictures", auto=lambda image, prompt: "A")
    whole = Path(name).read_bytes()
    for cut in (100, 4096, len(whole) - 50):
        Path(name).write_bytes(whole[:-cut])
        assert cli("export", name).refused(name)


def test_a_zeroed_row(pictures, cli):
    def zero(name, text):
        Path(name).write_bytes(Path(name).read_bytes().replace(text, bytes(len(text)), 1))

    models = {"x": lambda image, prompt: "X.", "y": lambda image, prompt: "Y."}
    captions = vlmcap.caption(pictures(2), models, cache="cache.sqlite")
    zero("cache.sqlite", b'"text": "X."')
    with pytest.warns(VlmcapWarning, match="damaged replies"):
        assert vlmcap.caption("pictures", models, cache="cache.sqlite", summary=True).attrs["calls"] == 1
    assert len(vlmcap.export("cache.sqlite")) == 4
    vlmcap.vote(captions, "pictures", auto=lambda image, prompt: "A")
    zero("votes.sqlite", b'"first_order"')
    assert cli("rank", "votes.sqlite").refused("votes.sqlite is damaged")


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_full_disk_behind_standard_output(unbuffered, root):
    limited = "import resource, runpy; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    limited += "; runpy.run_module('vlmcap', run_name='__main__')"
    with Path("table.txt").open("w") as file:
        ran = subprocess.run(
            [sys.executable, "-B", "-c", limited, "rank", root / "data/arena/live/votes.csv"],
            stdout=file,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
        )
    assert (ran.returncode, ran.stderr.splitlines()[-1]) == (
        2,
        "error: Could not use standard output: File too large.",
    )


@quietly
def test_running_out_of_memory_is_said(pictures, monkeypatch):
    def exhausted(*_, **__):
        raise MemoryError

    assert vlmcap.caption(pictures(1), exhausted)["error"].item() == "MemoryError"
    monkeypatch.setattr(Image.Image, "thumbnail", exhausted)
    assert "not enough memory" in vlmcap.caption("pictures", exhausted, max_side=9)["error"].item()


def test_escape_codes_in_names_never_reach_the_terminal(provider, pictures, cli):
    evil = "\x1b[2J\x9bx"
    pd.DataFrame({"winner": [evil] * 2, "loser": "b"}).to_csv("votes.csv", index=False)
    pd.DataFrame({evil: [1, 0], "b": [0, 0], "truth": [1, 1]}).to_csv("verdicts.csv", index=False)
    provider.then = "truncated"
    for ran in (
        cli("rank", "votes.csv"),
        cli("judge", "audit", "verdicts.csv", "--a", evil, "--b", "b"),
        cli("caption", pictures(1), "--model", f"openai:x,name={evil}"),
    ):
        assert (ran.status, {"\x1b", "\x9b"} & set(ran.out + ran.err)) == (0, set())


def test_captions_are_not_mixed_into_a_benchmarks_replies(pictures):
    vlmcap.build_bench("scenes", tasks="geometry", items=1)
    vlmcap.run_bench("bench", lambda image, prompt: "A", "replies.jsonl")
    with pytest.raises(VlmcapError, match="does not hold records of this kind"):
        vlmcap.caption(pictures(1), lambda image, prompt: "A cat.", out="replies.jsonl")
