"""Caption files, warnings, comparisons and correlations."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import quietly
from scipy import stats

import vlmcap
from vlmcap import VlmcapError, VlmcapWarning

pytestmark = pytest.mark.usefixtures("shared_cache")
REFERENCES = {
    "1": ["A brown dog runs.", "A dog on grass."],
    "2": ["Two cups, one spoon."],
    "3": ["A café at night."],
}
CAPTIONS = {"1": "A dog runs on grass.", "2": "Two cups.", "3": "A dark café."}
PAIRS = [(key, text) for key, texts in REFERENCES.items() for text in texts]
FORMS = {
    "coco": json.dumps(
        {"images": [], "annotations": [{"image_id": int(key), "caption": text} for key, text in PAIRS]}
    ),
    "results": json.dumps([{"image_id": int(key), "caption": text} for key, text in PAIRS]),
    "one key": json.dumps([{key: texts} for key, texts in REFERENCES.items()]),
    "karpathy": json.dumps(
        {
            "images": [
                {"cocoid": int(k), "filename": f"{k}.jpg", "sentences": [{"raw": t} for t in v]}
                for k, v in REFERENCES.items()
            ]
        }
    ),
    "flickr8k": "".join(f"{key}.jpg#{k}\t{text}\n" for k, (key, text) in enumerate(PAIRS)),
    "table": pd.DataFrame(PAIRS, columns=["Image ", "Caption"]).to_csv(sep=";", index=False),
}


def rouge(candidates, references=REFERENCES, **options):
    return vlmcap.score_captions(candidates, references, metrics="rouge_l", **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_references_gives_the_same(form, encoding):
    Path("references").write_text(FORMS[form], encoding, newline="\r\n")
    assert rouge(CAPTIONS, "references").corpus == rouge(CAPTIONS).corpus


@pytest.mark.parametrize("mark", ["\r", "\r\n", "\u2028", "\x0b"])
def test_a_line_break_moves_no_caption(mark):
    assert rouge(CAPTIONS | {"1": f"A dog runs{mark}on grass."}).per_image.equals(rouge(CAPTIONS).per_image)


def test_extra_duplicate_and_missing_ids():
    with pytest.raises(VlmcapError, match=r"without references: '9'"):
        rouge(CAPTIONS | {"9": "A cat."})
    with pytest.raises(VlmcapError, match="more than one caption for '1'"):
        rouge(CAPTIONS | {1: "A cat."})
    assert rouge({1: "A dog."}).unscored == ["2", "3"]
    with pytest.warns(VlmcapWarning, match="short has no caption for '2', '3'"):
        assert set(
            vlmcap.compare_captions(
                {"all": CAPTIONS, "short": {1: "A dog."}}, REFERENCES, metrics="bleu"
            ).table["n"]
        ) == {1}


@pytest.mark.parametrize(
    ("text", "said"),
    [("word " * 90, "CIDEr tends to 0"), ("一只棕色的狗在草地上奔跑", "Segment it"), ("", "1 empty")],
)
def test_warnings(text, said):
    with pytest.warns(VlmcapWarning) as caught:
        scores = vlmcap.score_captions(CAPTIONS | {"1": text}, REFERENCES)
    messages = " ".join(str(warning.message) for warning in caught)
    assert said in messages
    assert "among 3 images" in messages
    assert scores.per_image.loc["1"].max() < 1e-6


@quietly
def test_fixed_document_frequencies_make_a_subset_score_as_in_the_whole():
    whole = vlmcap.score_captions(CAPTIONS, REFERENCES, metrics="cider").per_image.loc["1", "cider"]
    alone = vlmcap.score_captions(
        {1: CAPTIONS["1"]}, REFERENCES, metrics="cider", document_frequencies=REFERENCES
    )
    assert alone.corpus["cider"] == pytest.approx(whole)
    assert whole > 0


def test_the_command_compares_systems_and_joins_official_spice(cli):
    other = {"1": "A dog.", "2": "One spoon, two cups.", "3": "Night."}
    records = [
        {"image": k, "model": m, "text": t, "status": "ok"}
        for m, own in [("p", CAPTIONS), ("q", other)]
        for k, t in own.items()
    ]
    Path("captions.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    Path("references.json").write_text(json.dumps(REFERENCES))
    Path("spice.csv").write_text("system,SPICE\nq,0.1\np,0.2\n")
    command = ["score", "captions.jsonl", "--references", "references.json", "--format", "json"]
    assert [
        (row["system"], row["n"], row["SPICE"]) for row in cli(*command, "--join", "spice.csv").records
    ] == [("p", 3, 0.2), ("q", 3, 0.1)]
    (pair,) = cli(*command, "--metrics", "rouge_l", "--show", "pairs").records
    assert pair["p_value"] == pytest.approx(
        stats.ttest_rel(*(rouge(own).per_image["rouge_l"] for own in (CAPTIONS, other))).pvalue
    )
    assert cli(*command, "--metrics", "spice").refused("spice_lite", "--join")
    assert cli(*command, "--metrics", "clip_score").refused("--images")


def test_a_caption_past_the_limit_is_refused():
    with pytest.raises(VlmcapError, match="20,000 characters"):
        rouge({1: "a" * 20_001})


def test_correlations_equal_scipys(cli):
    table = pd.DataFrame(
        np.random.default_rng(0).normal(size=(30, 3)).cumsum(axis=1), columns=["cider", "bleu4", "rating"]
    )
    table.rename_axis("system").to_csv("scores.csv", sep=";", decimal=",")
    rows = cli("correlate", "scores.csv", "--against", "rating", "--format", "json").records
    tests = {"pearson": stats.pearsonr, "spearman": stats.spearmanr, "kendall": stats.kendalltau}
    assert len(rows) == 6
    for row in rows:
        assert row["r"] == pytest.approx(
            tests[row["method"]](table[row["metric"]], table["rating"]).statistic
        )
        assert row["ci_low"] < row["r"] < row["ci_high"]
    assert cli("correlate", "scores.csv", "--against", "ratings").refused("Did you mean 'rating'")
