"""Embedding scores against a direct calculation with transformers."""

import numpy as np
import pytest
import tiny
import torch
import transformers
from PIL import Image

import vlmcap
from vlmcap.metrics.clip_score import Embedder

SIGLIP = "google/siglip-base-patch16-224"
CAPTIONS = {"cat.jpg": "a tabby cat", "coffee.jpg": "a cup of coffee on a saucer, " * 30}


def direct(name, paths, texts, **padding):
    model, processor = (
        transformers.AutoModel.from_pretrained(name),
        transformers.AutoProcessor.from_pretrained(name),
    )
    images = [Image.open(path).convert("RGB") for path in paths]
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
