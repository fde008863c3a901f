"""Embedding scores against a direct calculation with transformers."""

import sqlite3
import string
from contextlib import closing

import numpy as np
import pytest
import tiny
import torch
import transformers
from PIL import Image
from torchvision.transforms import CenterCrop, Compose, Resize

import vlmcap
from vlmcap.metrics.clip_score import Embedder
from vlmcap.settings import cache_folder

SIGLIP = "google/siglip-base-patch16-224"
CAPTIONS = {"cat.jpg": "a tabby cat", "coffee.jpg": "a cup of coffee on a saucer, " * 30}


def direct(name, paths, texts, **padding):
    model, processor = (
        transformers.AutoModel.from_pretrained(name),
        transformers.AutoProcessor.from_pretrained(name),
    )
    images = [Image.open(path).convert("RGB") for path in paths]
    if model.config.model_type == "clip":  # as in CLIP's own code
        images = list(map(Compose([Resize(32, Image.Resampling.BICUBIC), CenterCrop(32)]), images))
    with torch.inference_mode():
        output = model(
            **processor(text=texts, images=images, truncation=True, return_tensors="pt", **padding)
        )
    return output.image_embeds.numpy(), output.text_embeds.numpy()


def test_real_siglip(root, monkeypatch):
    photos = root / "data/photos"
    images, texts = direct(
        SIGLIP,
        [photos / name for name in CAPTIONS],
        list(CAPTIONS.values()),
        padding="max_length",
        max_length=64,
    )
    for _ in range(2):
        with pytest.warns(vlmcap.VlmcapWarning, match="1 caption too long"):
            scores = vlmcap.score_captions(CAPTIONS, images=photos, embedding_model=SIGLIP)
        np.testing.assert_allclose(scores.per_image["clip_cosine"], (images * texts).sum(axis=1), atol=1e-5)
        monkeypatch.setattr(Embedder, "_loaded", None)  # the second time, all is cached
    assert (list(scores.corpus), scores.truncated, scores.embedding_model) == (["clip_cosine"], 1, SIGLIP)
    with pytest.raises(vlmcap.VlmcapError, match="does not carry over"):
        vlmcap.score_captions(CAPTIONS, images=photos, embedding_model=SIGLIP, metrics="clip_score")


def test_a_tiny_clip(root, tmp_path):
    name, photos = tiny.clip(tmp_path / "clip"), root / "data/photos"
    weights = transformers.CLIPModel.from_pretrained(name)
    with torch.no_grad():  # a shared direction, so that cosines are positive and nothing is clipped to 0
        for norm in (weights.text_model.final_layer_norm, weights.vision_model.post_layernorm):
            norm.bias += 1
        weights.visual_projection.weight.copy_(weights.text_projection.weight)
    weights.save_pretrained(name)
    references = {"cat.jpg": ["a cat", "green eyes"], "coffee.jpg": ["an espresso", "a spoon"]}
    prefixed = [
        f"A photo depicts {text.strip()}"
        for text in [*CAPTIONS.values(), *references["cat.jpg"], *references["coffee.jpg"]]
    ]
    images, texts = direct(
        name, [photos / image for image in CAPTIONS], [*CAPTIONS.values(), *prefixed], padding=True
    )
    score = 2.5 * (images * texts[2:4]).sum(axis=1)
    best = np.einsum("id,ird->ir", texts[2:4], texts[4:].reshape(2, 2, -1)).max(axis=1)
    with pytest.warns(vlmcap.VlmcapWarning, match="1 caption too long"):
        found = vlmcap.score_captions(
            CAPTIONS,
            references,
            images=photos,
            embedding_model=name,
            metrics="clip_cosine,clip_score,ref_clip_score",
        )
    assert (score > 0).all()
    wanted = [(images * texts[:2]).sum(axis=1), score, 2 * score * best / (score + best)]
    np.testing.assert_allclose(found.per_image.iloc[:, :3].T, wanted, atol=1e-5)


def tiny_siglip_2(folder, flexible):
    """Like the real ones, it has a Gemma tokeniser, and is of the kind `siglip` if its resolution is fixed."""
    words = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", "▁", *string.ascii_letters]
    tokenizer = transformers.GemmaTokenizer(
        vocab={word: k for k, word in enumerate(words)},
        merges=[],
        padding_side="right",
        model_input_names=["input_ids"],
    )
    family = "Siglip2" if flexible else "Siglip"
    model, config, processor, pictures = (
        getattr(transformers, family + part) for part in ("Model", "Config", "Processor", "ImageProcessor")
    )
    torch.manual_seed(0)
    shape = config(text_config=tiny.SHAPE | {"vocab_size": len(words)}, vision_config=tiny.SHAPE)
    return tiny.saved(folder, model(shape), processor(pictures(), tokenizer))


@pytest.mark.parametrize("flexible", [False, True])
def test_siglip_2_reads_lower_case(root, tmp_path, flexible):
    name, cat = tiny_siglip_2(tmp_path / "siglip", flexible), [root / "data/photos/cat.jpg"]
    image, text = direct(name, cat, ["a tabby cat"], padding="max_length", max_length=64)
    scores = vlmcap.score_captions({"cat.jpg": "A Tabby Cat"}, images=cat[0].parent, embedding_model=name)
    assert scores.corpus["clip_cosine"] == pytest.approx((image * text).sum(), abs=1e-5)


def as_released(name, texts):
    """Embeds and caches texts as they stand."""
    embedder = Embedder(name)
    embedder._needs_lower_case = False
    return embedder.texts(texts)[0]


def test_only_siglip_2s_cached_capitals_are_stale(root, tmp_path, monkeypatch):
    name, cat = tiny_siglip_2(tmp_path / "siglip", False), [root / "data/photos/cat.jpg"]
    stale, sound = as_released(name, ["A Cat", "a cat"])
    assert not np.allclose(stale, sound, atol=1e-3)
    image = Embedder(name).images(cat)
    others = {other: as_released(other, ["A Cat"]) for other in (tiny.clip(tmp_path / "clip"), SIGLIP)}
    monkeypatch.setattr(Embedder, "_loaded", None)
    np.testing.assert_array_equal(Embedder(name).texts(["A Cat"])[0], [sound])
    np.testing.assert_array_equal(Embedder(name).images(cat), image)
    for other, vectors in others.items():
        np.testing.assert_array_equal(Embedder(other).texts(["A Cat"])[0], vectors)


@pytest.mark.parametrize(
    "damaged", [bytes(128), b"\1" * 64 + bytes(64), b"\xff" * 128, b"\1" * 127, b"", 0, ""]
)
def test_a_damaged_row_is_computed_again(root, tmp_path, damaged):
    embedder, cat = Embedder(tiny.clip(tmp_path / "clip")), [root / "data/photos/cat.jpg"]
    before = embedder.images(cat), embedder.texts(["a cat"])[0]
    with closing(sqlite3.connect(cache_folder() / "embeddings.sqlite", isolation_level=None)) as db:
        rows = set(db.execute("SELECT * FROM embeddings"))
        db.execute("UPDATE embeddings SET vector = ?", [damaged])
        np.testing.assert_array_equal([embedder.images(cat), embedder.texts(["a cat"])[0]], before)
        assert set(db.execute("SELECT * FROM embeddings")) == rows


def test_a_cache_that_is_cut_short_is_named(tmp_path):
    embedder, path = Embedder(tiny.clip(tmp_path / "clip")), cache_folder() / "embeddings.sqlite"
    embedder.texts(["a cat"])
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(vlmcap.VlmcapError, match=r"embeddings\.sqlite"):
        embedder.texts(["a cat"])


def test_clip_sees_the_crop_and_the_text_of_its_own_code(tmp_path):
    name, random = tiny.clip(tmp_path / "clip"), np.random.default_rng(0)
    paths = [tmp_path / f"{k}.png" for k in range(8)]
    for k, path in enumerate(paths):  # every remainder of the offset, upright and on its side
        pixels = random.integers(0, 256, (64, 66 + 2 * k, 3), np.uint8)
        Image.fromarray(pixels if k < 4 else pixels.swapaxes(0, 1)).save(path)
    images, texts = direct(name, paths, ['a cat\'s "toy" & more'], padding=True)
    np.testing.assert_allclose(Embedder(name).images(paths), images, atol=1e-5)
    np.testing.assert_allclose(Embedder(name).texts(["a cat’s “toy” &amp;amp; more"])[0], texts, atol=1e-5)
