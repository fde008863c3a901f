"""The caption metrics against pycocoevalcap's recorded output and published values, with no Java to be found."""

import json

import numpy as np
import pandas as pd
import pytest
from conftest import quietly
from scipy.stats import kendalltau

import vlmcap
from vlmcap.metrics.tokenizer import tokenize

pytestmark = [quietly, pytest.mark.usefixtures("shared_cache")]
NAMES = {f"Bleu_{n}": f"bleu{n}" for n in range(1, 5)} | {
    "METEOR": "meteor",
    "ROUGE_L": "rouge_l",
    "CIDEr": "cider",
}
KARPATHY = "coco-karpathy/references.json"


@pytest.fixture(autouse=True)
def _no_java(monkeypatch):
    monkeypatch.setenv("PATH", "")


def load(path):
    return json.loads(path.read_text("utf-8"))


@pytest.mark.parametrize(
    ("name", "candidates", "references"),
    [
        (
            "coco-fakecap",
            "coco-fakecap/captions_val2014_fakecap_results.json",
            "coco-fakecap/captions_val2014_subset.json",
        ),
        ("coco-karpathy.m2_transformer", "coco-karpathy/m2_transformer.json", KARPATHY),
        ("coco-karpathy.llava-1.5-7b_default", "coco-karpathy/llava-1.5-7b_default.json", KARPATHY),
        ("coco-long.GPT-4o", "coco-long/GPT-4o.json", "coco-long/references.json"),
    ],
)
def test_every_image_scores_as_in_the_official_scorer(name, candidates, references, datasets, expected):
    official = load(expected / f"{name}.json")
    scores = vlmcap.score_captions(datasets / candidates, datasets / references)
    for theirs, ours in NAMES.items():
        assert scores.corpus[ours] == pytest.approx(official["corpus"][theirs], abs=1e-9)
        np.testing.assert_allclose(
            scores.per_image.loc[official["ids"], ours], official["per_image"][theirs], atol=1e-9, rtol=0
        )


def test_thirteen_systems_and_the_committed_table(datasets, expected, root):
    official = pd.read_csv(expected / "coco-karpathy.corpus.csv", index_col="system").rename(columns=NAMES)
    files = [datasets / f"coco-karpathy/{system}.json" for system in official.index]
    table = vlmcap.compare_captions(files, datasets / KARPATHY, metrics="bleu,rouge_l,cider").table
    committed = pd.read_csv(root / "data/metrics/systems.csv", index_col="model")
    assert (table - official).abs().max().max() < 1e-4
    assert (committed[official.columns] - official).abs().max().max() < 1e-4
    published = {"bleu1": 80.8, "bleu4": 39.1, "meteor": 29.2, "rouge_l": 58.6, "cider": 131.2}
    assert {name: round(100 * committed.loc["m2_transformer", name], 1) for name in published} == published


def test_tokens(datasets, expected):
    references, tokens = load(datasets / KARPATHY), load(expected / "coco-karpathy.references.tokens.json")
    assert (
        np.mean(
            [
                tokenize(text) == token
                for key in tokens
                for text, token in zip(references[key], tokens[key], strict=True)
            ]
        )
        >= 0.9995
    )
    assert (
        np.mean([tokenize(case["text"]) == case["tok"] for case in load(expected / "tokenizer-val2014.json")])
        >= 0.9995
    )
    cases = load(expected / "tokenizer-edge-cases.json")["cases"]
    assert [case for case in cases if tokenize(case["text"]) != case["tok"]] == []


def flickr8k_expert(folder, metrics):
    """A row for each rating of a caption that is not one of its image's references."""
    lines = (folder / "Flickr8k.token.txt").read_text("utf-8").splitlines()
    texts = dict(line.split("\t") for line in lines)
    candidates, references, ratings = {}, {}, []
    for line in (folder / "ExpertAnnotations.txt").read_text().splitlines():
        image, caption, *given = line.split()
        written = [texts[f"{image}#{k}"] for k in range(5)]
        for rating in [] if texts[caption] in written else given:
            candidates[len(ratings)], references[len(ratings)] = texts[caption], written
            ratings.append(float(rating))
    return vlmcap.score_captions(candidates, references, metrics=metrics).per_image.assign(rating=ratings)


def test_agreement_with_experts(datasets):
    published = {"bleu1": 32.3, "bleu4": 30.8, "meteor": 41.8, "rouge_l": 32.3, "cider": 43.9}
    table = flickr8k_expert(datasets / "flickr8k", [*published, "spice_lite"])
    tau = {
        name: 100 * kendalltau(table[name], table["rating"], variant="c").statistic
        for name in [*published, "spice_lite"]
    }
    assert tau.pop("spice_lite") >= 44
    assert {name: round(value, 1) for name, value in tau.items()} == published
