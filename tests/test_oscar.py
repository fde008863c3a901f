"""The captioner: its mask, its decoding and its training."""

import json

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from vlmcap import VlmcapError
from vlmcap.scaling.data import Regions, make_recipe
from vlmcap.scaling.oscar import Trainer, beam_search, load_captioner, mask_tokens, new_captioner, weights_of

CAPTIONS = {
    "0": ["a dog runs on grass"],
    "1": ["two cats sleep"],
    "2": ["a red bus in the rain"],
    "3": ["a dog sleeps"],
}
REGIONS = {
    name: Regions(np.random.RandomState(k).rand(3 + k, 2054).astype(np.float16), ["dog"] * (3 + k))
    for k, name in enumerate(CAPTIONS)
}


def trainer(preset="small", **changes):
    torch.manual_seed(0)
    captioner = new_captioner(
        make_recipe(preset, {"width": 64} | changes), [texts[0] for texts in CAPTIONS.values()], {}
    )
    return Trainer(captioner, CAPTIONS, REGIONS.get, seed=0)


@pytest.fixture
def captioner():
    captioner = trainer().captioner
    for weight in captioner.model.eval().parameters():  # large enough for every input to matter
        torch.nn.init.normal_(weight, std=0.3)
    with torch.no_grad():
        yield captioner


def test_it_is_transformers_bert_under_oscars_mask(captioner):
    model, scene, tokens = (
        captioner.model,
        captioner.scene(list(REGIONS.values())),
        captioner.tokens(list(CAPTIONS.values())),
    )
    n = tokens.shape[-1]
    joined = torch.cat([model.embed_tokens(tokens[:, 0], 0, segment=0), model.embed_scene(scene)], dim=1)
    allowed = torch.zeros(4, joined.shape[1], joined.shape[1], dtype=torch.bool)
    allowed[:, :n, :n] = torch.ones(
        n, n, dtype=torch.bool
    ).tril()  # the caption sees itself so far; nothing else sees it
    allowed[:, :, n:] = scene.present[:, None]
    plain = model.bert.bert.encoder(
        joined, attention_mask=torch.where(allowed, 0, -torch.inf)[:, None]
    ).last_hidden_state
    torch.testing.assert_close(
        model.read(tokens, model.look(scene), scene.present)[0][:, 0], plain[:, :n], atol=1e-4, rtol=0
    )


def test_no_position_sees_a_later_one_and_regions_never_see_the_caption(captioner):
    model, scene = captioner.model, captioner.scene([REGIONS["0"]])
    tokens = captioner.tokens([["a dog runs on grass", "a dog runs in rain"]])
    hidden, memory = model.read(tokens, model.look(scene), scene.present)
    assert [bool(torch.allclose(*hidden[0, :, k], atol=1e-6)) for k in range(7)] == [True] * 4 + [False] * 3
    for keys, _ in memory:
        assert torch.equal(*keys[0, :, :, : scene.present.shape[1]])


def test_beam_1_is_greedy_and_a_batch_changes_nothing(captioner):
    model, banned = captioner.model, [captioner.pad, captioner.unknown, captioner.start, captioner.mask]
    marks = {
        "start": captioner.start,
        "end": captioner.end,
        "mask": captioner.mask,
        "banned": banned,
        "max_tokens": 8,
    }
    greedy, wide = [], []
    for scene in (captioner.scene([regions]) for regions in REGIONS.values()):
        words = []
        while len(words) < 8 and captioner.end not in words:
            hidden, _ = model.read(
                torch.tensor([[[captioner.start, *words, captioner.mask]]]), model.look(scene), scene.present
            )
            scores = model.bert.cls(hidden[0, 0, -1])
            scores[banned + [captioner.end] * (not words)] = -torch.inf
            words.append(int(scores.argmax()))
        greedy.append([word for word in words if word != captioner.end])
        wide += beam_search(model, scene, beam=5, **marks)
    batch = captioner.scene(list(REGIONS.values()))
    assert beam_search(model, batch, beam=1, **marks) == greedy
    assert beam_search(model, batch, beam=5, **marks) == wide


def test_masking_follows_the_recipe():
    torch.manual_seed(0)
    tokens = torch.arange(10, 31).repeat(4000, 1)
    corrupted, targets = mask_tokens(tokens, pad=0, mask=4, vocabulary=30_000, share=0.15, most=3)
    assert (targets >= 0).sum(dim=1).unique().tolist() == [3]
    assert [
        float((corrupted == other)[targets >= 0].float().mean()) for other in (4, tokens)
    ] == pytest.approx([0.8, 0.1], abs=0.015)


def test_a_tiny_model_learns_by_heart_and_is_saved_whole(tmp_path):
    learner = trainer(dropout=0)
    for step in range(250):
        learner.step(list(CAPTIONS), min(1, (step + 1) / 20))
    learner.captioner.save(tmp_path / "model")
    assert load_captioner(tmp_path / "model").describe(list(REGIONS.values())) == [
        texts[0] for texts in CAPTIONS.values()
    ]


def test_a_resumed_run_equals_an_uninterrupted_one_and_keeps_the_best(tmp_path):
    def run(name, scores):
        learner, seen = trainer(epochs=6, validate_every=2, batch_images=2), []
        history = learner.run(
            tmp_path / name, lambda: seen.append(weights_of(learner.captioner.model)) or scores.pop(0)
        )
        return weights_of(learner.captioner.model), [record["loss"] for record in history], seen

    whole, losses, seen = run("whole", [0.1, 0.3, 0.2])
    with pytest.raises(IndexError):
        run("cut", [0.1])
    resumed, resumed_losses, _ = run("cut", [0.3, 0.2])
    assert resumed_losses == losses
    assert all(torch.equal(whole[name], other[name]) for name in whole for other in (resumed, seen[1]))


DAMAGE = {
    "cut short": lambda data: data[:-100],
    "empty": lambda data: b"",
    "zeroed": lambda data: bytes(len(data)),
    "not text": lambda data: b"\xff" * 20 + data[20:],
}
CHECKPOINT_DAMAGE = DAMAGE | {
    "a zeroed block": lambda data: data[:-8192] + bytes(4096) + data[-4096:],
    "no notes": lambda data: data.replace(b'"vlmcap"', b'"vlmcaq"'),
    "a renamed weight": lambda data: data.replace(b"weights/project.bias", b"weights/project.biat"),
}


@pytest.mark.parametrize("damage", CHECKPOINT_DAMAGE)
def test_a_damaged_checkpoint_is_refused(tmp_path, damage):
    trainer(epochs=1).run(path := tmp_path / "checkpoint", lambda: 0.1)
    path.write_bytes(CHECKPOINT_DAMAGE[damage](path.read_bytes()))
    with pytest.raises(VlmcapError, match=r"checkpoint is damaged .*Delete it"):
        trainer(epochs=2).run(path, lambda: 0.1)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors", "oscar.json"])
def test_a_damaged_model_is_refused(tmp_path, name):
    trainer().captioner.save(tmp_path)
    whole = (tmp_path / name).read_bytes()
    for damage in DAMAGE.values():
        (tmp_path / name).write_bytes(damage(whole))
        with pytest.raises(VlmcapError, match="does not hold a whole trained model"):
            load_captioner(tmp_path)


def test_a_checkpoint_of_format_1_resumes_and_a_newer_one_is_refused(tmp_path):
    def resumed(version):
        notes = {"format_version": version, "history": history, "scaler": {}}
        save_file(tensors, path, {"vlmcap": json.dumps(notes)})
        return [record["loss"] for record in trainer(epochs=2).run(path, lambda: 0.1)]

    path = tmp_path / "cut"
    with pytest.raises(ZeroDivisionError):  # in the second epoch
        trainer(epochs=2).run(path, lambda: 1 / 0)
    with safe_open(path, "pt") as file:
        history = json.loads(file.metadata()["vlmcap"])["history"]
    tensors = {name: value.clone() for name, value in load_file(path).items()}
    assert resumed(1) == [record["loss"] for record in trainer(epochs=2).run(tmp_path / "whole", lambda: 0.1)]
    with pytest.raises(VlmcapError, match="newer vlmcap"):
        resumed(3)


def test_a_model_of_format_1_still_loads(root, tmp_path):
    """The weights are made up from their recorded names and shapes."""
    stored = json.loads((root / "tests/stores/oscar_1.json").read_text())
    for name, content in stored["files"].items():
        (tmp_path / name).write_text(json.dumps(content))
    random = np.random.RandomState(0)
    weights = {
        name: torch.tensor(random.normal(0, 0.3, shape)).float() for name, shape in stored["weights"].items()
    }
    save_file(weights, tmp_path / "model.safetensors")
    assert load_captioner(tmp_path).describe([REGIONS["0"]]) == stored["captions"]


def test_base_takes_a_real_step():
    learner = trainer("base", dropout=0)
    layers, losses = learner.captioner.model.bert.bert.encoder.layer, []
    before = layers[0].output.dense.weight.clone()
    for _ in range(2):
        torch.manual_seed(0)
        losses.append(learner.step(list(CAPTIONS), 1))
    assert (len(layers), losses[1] < losses[0], torch.equal(before, layers[0].output.dense.weight)) == (
        12,
        True,
        False,
    )
