"""The transformers backend, on the real SmolVLM-256M and on a tiny model of another architecture."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from conftest import SMOL

import vlmcap
from vlmcap import runtime
from vlmcap.files.images import load_image
from vlmcap.inference import local
from vlmcap.inference.backend import Question, make_backend

pytestmark = pytest.mark.filterwarnings("ignore:.*cut off:vlmcap.VlmcapWarning")


def test_the_real_model_captions_two_photographs(root, cli, monkeypatch):
    photos = [root / "data/photos/cat.jpg", root / "data/photos/coffee.jpg"]
    command = ["caption", *photos, "--model", f"hf:{SMOL}", "--no-tiling", "--max-tokens", 14]
    assert cli(*command).status == 0
    first = Path("captions.jsonl").read_text()
    cat, coffee = map(json.loads, first.splitlines())
    assert (
        "cat" in cat["text"],
        "coffee" in coffee["text"],
        cat["settings"]["tiling"],
        len(cat["revision"]),
    ) == (True, True, False, 40)
    monkeypatch.delattr(local.TransformersBackend, "_generate")
    assert cli(*command).status == 0
    assert Path("captions.jsonl").read_text() == first


@pytest.fixture(scope="module")
def tiny_llava(tmp_path_factory):
    """Random weights, so any change in padding or in which image goes where changes the text."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL)
    shape = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(**shape, image_size=16, patch_size=8),
        text_config=transformers.LlamaConfig(**shape, vocab_size=len(tokenizer), initializer_range=0.5),
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
    )
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("llava")
    transformers.LlavaForConditionalGeneration(config).save_pretrained(folder)
    transformers.LlavaProcessor(
        transformers.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=16),
        tokenizer,
        patch_size=8,
        num_additional_image_tokens=1,
        vision_feature_select_strategy="default",
        chat_template="<image>{{ messages[0]['content'][1]['text'] }}",
    ).save_pretrained(folder)
    return folder


@pytest.fixture
def backend(tiny_llava):
    made = make_backend(f"hf:{tiny_llava}", {"max_tokens": 6, "device": "cpu"})
    made.load()
    return made


@pytest.fixture
def questions(root):
    images = [load_image(root / f"data/photos/{name}.jpg") for name in ("cat", "rocket")]
    return [
        Question(image, prompt)
        for prompt in ("Hi", "What is in this picture, please?", "Why?")
        for image in images
    ]


def plain_loop(backend, questions):
    texts = []
    for question in questions:
        inputs = backend.processor(
            text=f"<image>{question.prompt}", images=question.image, return_tensors="pt"
        )
        output = backend.model.generate(**inputs, max_new_tokens=6, do_sample=False)
        texts.append(
            backend.processor.decode(
                output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True
            ).strip()
        )
    assert len(set(texts)) == len(texts)
    return texts


def test_a_batch_equals_a_plain_loop_and_encodes_each_image_once(backend, questions):
    wanted, encoded = plain_loop(backend, questions), []
    backend.model.model.vision_tower.register_forward_hook(
        lambda module, inputs, output: encoded.append(len(output[0]))
    )
    assert [answer.text for answer in backend.answer(questions)] == wanted
    assert sum(encoded) == 2


def test_a_model_that_cannot_reuse_images_falls_back(backend, questions, monkeypatch):
    monkeypatch.setattr(local, "encode_images_once", lambda *_: 1 / 0)
    assert [answer.text for answer in backend.answer(questions)] == plain_loop(backend, questions)


def test_the_batch_is_halved_when_memory_runs_out(backend, questions, monkeypatch):
    wanted, generate = plain_loop(backend, questions), backend.model.generate

    def small_gpu(**inputs):
        if len(inputs["input_ids"]) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return generate(**inputs)

    monkeypatch.setattr(backend.model, "generate", small_gpu)
    assert [answer.text for answer in backend.answer(questions)] == wanted
    assert backend.batch_size <= 2


@pytest.mark.parametrize(("bfloat16", "dtype"), [(True, "bfloat16"), (False, "float16")])
def test_what_is_asked_of_a_gpu(bfloat16, dtype, tiny_llava, monkeypatch):
    asked, load = {}, transformers.AutoModelForImageTextToText.from_pretrained
    monkeypatch.setattr(local, "pick_device", lambda wanted: "cuda")
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: bfloat16)
    monkeypatch.setattr(
        transformers.AutoModelForImageTextToText,
        "from_pretrained",
        lambda **given: asked.update(given) or load(tiny_llava),
    )
    make_backend(f"hf:{tiny_llava}", {}).load()
    assert (asked["device_map"], asked["dtype"], asked["trust_remote_code"]) == ("auto", dtype, False)
    with pytest.raises(vlmcap.VlmcapError, match="no device cuda:99"):
        runtime.pick_device("cuda:99")


def test_remote_code_does_not_run_without_the_flag(pictures, cli):
    Path("custom").mkdir()
    Path("custom/code.py").write_text("open('ran', 'w')")
    Path("custom/config.json").write_text(
        json.dumps({"model_type": "custom_vlm", "auto_map": {"AutoConfig": "code.Config"}})
    )
    assert cli("caption", pictures(1), "--model", "hf:custom").refused("--trust-remote-code")
    assert not Path("ran").exists()
