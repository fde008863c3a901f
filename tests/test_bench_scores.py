"""Stand-in models, the scores' arithmetic, and a person at the page."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import quietly
from pages import press, ready, serving
from scipy.stats import binomtest, permutation_test

import vlmcap
from vlmcap.comparebench.collect import BenchRun
from vlmcap.comparebench.items import read_items, rotated
from vlmcap.files.images import load_image
from vlmcap.stats.mcnemar import sign_flip


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    vlmcap.build_bench("scenes", folder := tmp_path_factory.mktemp("set"), items=4)
    return folder


@quietly
@pytest.mark.parametrize("rotate", [False, True])
def test_stand_in_models_score_as_they_must(rotate, bench, cli):
    items = read_items(bench)
    shown = [
        rotated(item, turn)
        for item in items
        for turn in range(4 if rotate and item.task != "counting" else 1)
    ]
    answers = {hash(load_image(path).tobytes()): answer for path, answer in shown}
    models = {
        "=knows": lambda image, prompt: f"The answer is {answers[hash(image.tobytes())]}.",
        "a_b & $c$": lambda image, prompt: "B",
        "<b>fails": lambda image, prompt: 1 / 0,
    }
    list(BenchRun(items, models, rotate_answers=rotate).records(Path("replies.jsonl")))
    ran = cli(
        "bench",
        "score",
        "replies.jsonl",
        "--format",
        "json",
        *["--report", "report", "--items", bench] * (not rotate),
    )
    rows = {(row["model"], row["task"]): row for row in ran.records}
    for task, n in [("geometry", 4), ("spatial", 4), ("quantity", 4), ("overall", 12)]:
        assert [(rows[model, task]["accuracy"], rows[model, task]["n"]) for model in models] == [
            (1, n),
            (0.25, n),
            (None, 0),
        ]
        assert [rows[model, task]["exact_match"] for model in models] == [0, 0.25, None]
    assert [(rows[model, "counting"]["unparsed"], rows[model, "counting"]["failed"]) for model in models] == [
        (0, 0),
        (4, 0),
        (0, 4),
    ]
    assert "a_b & $c$ favours B: 100%" in ran.err
    assert rotate or r"\<b\>fails | all failed" in Path("report/table.md").read_text()


def test_the_scores_by_hand():
    truth = pd.DataFrame({"task": ["quantity"] * 30 + ["spatial"] * 10, "item": range(40), "answer": "A"})
    texts = {"p": "A" * 27 + "BBB" + "A" * 2 + "C" * 8, "q": "B" * 15 + "A" * 25, "r": "A" * 40}
    counts = pd.DataFrame(
        {
            "model": "p",
            "task": "counting",
            "item": list("xyz"),
            "answer": [3, 3, 10],
            "text": ["3", "five", "It has 4."],
        }
    )
    with pytest.warns(vlmcap.VlmcapWarning, match="same items"):
        scores = vlmcap.score_bench(
            [counts, *(truth.assign(model=name, text=list(own)) for name, own in texts.items())]
        )
    overall = scores.table.set_index(["model", "task"]).loc["p", "overall"]
    assert overall["accuracy"] == 29 / 40
    assert (overall["ci_low"], overall["ci_high"]) == pytest.approx(
        binomtest(29, 40).proportion_ci(method="wilson")
    )
    pairs = scores.pairs.query("task == 'overall'")
    assert pairs["p_value"].tolist() == pytest.approx(
        [binomtest(15, 26).pvalue, binomtest(0, 11).pvalue, binomtest(0, 15).pvalue]
    )
    assert (pairs["p_holm"] / pairs["p_value"]).tolist() == pytest.approx([1, 2, 3])
    assert scores.counting.iloc[0, 1:].tolist() == pytest.approx([3, -4 / 3, 8 / 3])
    assert scores.breakdown("count")[["count", "accuracy"]].to_numpy().tolist() == [[3, 0.5], [10, 0]]


@pytest.mark.parametrize("seed", range(4))
def test_the_sign_flip_test_equals_listing_every_flip(seed):
    differences = np.random.RandomState(seed).randint(-2, 5, 11)
    assert sign_flip(differences) == pytest.approx(
        permutation_test([differences], np.sum, permutation_type="samples").pvalue
    )


def test_bad_replies_and_a_report_that_would_overwrite(cli):
    head = "model,task,item,answer,text\nm,spatial,1,A,A\n"
    for row, word in [
        ("m,spatial,1,A,B", "two replies"),
        ("n,spatial,1,B,B", "two right answers"),
        ("m,spacial,2,A,B", "'spatial'"),
        ("m,counting,2,A,3", "line 3"),
    ]:
        Path("replies.csv").write_text(f"{head}{row}\n")
        assert cli("bench", "score", "replies.csv").refused(word)
    Path("replies.csv").write_text(head)
    Path("README.md").write_text("mine")
    assert cli("bench", "score", "replies.csv", "--report", ".").refused("README.md")
    assert Path("README.md").read_text() == "mine"


def test_a_person_answers_on_the_page(bench, page, cli):
    from vlmcap.comparebench.collect import Baseline

    baseline, sent = Baseline(read_items(bench)), []
    page.on(
        "requestfinished", lambda request: "api/" in request.url and sent.append(request.response().text())
    )
    with serving("bench", "answer", bench, "--judge", "first") as server:
        page.goto(server.url)
        ready(page)
        for item in (baseline.items[name] for name in baseline.order):
            assert page.inner_text("#question") == item.question
            if item.task == "counting":
                page.keyboard.type(item.answer)
                press(page, "Enter")
            elif item.task == "spatial":
                page.click("[data-value=B]")
                ready(page)
            else:
                press(page, item.answer.lower())
        assert page.is_visible("#finished")
    assert len(sent) > 15
    assert not any('"answer"' in body or '"values"' in body for body in sent)
    rows = cli("bench", "score", "answers.sqlite", "--format", "json").records
    assert {row["task"]: row["accuracy"] for row in rows} == {
        "counting": 1,
        "geometry": 1,
        "spatial": 0.25,
        "quantity": 1,
        "overall": 0.75,
    }


def test_the_committed_replies_cover_every_task(root):
    table = vlmcap.score_bench(root / "data/comparebench/replies.jsonl").table.query("task != 'overall'")
    assert (len(table), table["n"].min()) == (10, 40)


def test_rotations_under_different_prompts_are_not_one_score():
    rows = pd.DataFrame(
        {"rotation": range(4), "answer": list("ABCD"), "prompt": ["new", "old", "old", "old"]}
    )
    with pytest.raises(vlmcap.VlmcapError, match="different prompts"):
        vlmcap.score_bench(rows.assign(model="m", task="spatial", item="x", text="A"))
