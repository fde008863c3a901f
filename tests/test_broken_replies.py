"""A thought, an aborted reply or a refusal is never recorded as a good answer."""

import json
import sqlite3
from contextlib import closing

import pytest
from conftest import quietly
from PIL import Image
from providers import anthropic_reply, gemini_reply, openai_reply

import vlmcap
from vlmcap import VlmcapError, VlmcapWarning
from vlmcap.files.captions import read_references
from vlmcap.files.text import file_hash, value_hash
from vlmcap.inference.backend import Reply

pytestmark = quietly


def openai(text, finish="stop", **message):
    reply = openai_reply("ok", text)
    reply["choices"][0]["finish_reason"] = finish
    reply["choices"][0]["message"] |= message
    return 200, reply


def ask(model, images, **options):
    return vlmcap.caption(images, model, **options).iloc[0]


@pytest.mark.parametrize(
    ("model", "reply"),
    [
        ("openai:x", openai("<think>Hmm, D?</think>\n\nA cat.")),
        ("openai:x", openai("Hmm, D?\n</think>\n\nA cat.")),
        ("openai:x", openai("<|channel>thought\nHmm, D?<channel|>A cat.")),
        ("openai:x", openai("A cat.", reasoning_content="Hmm, D?")),
        ("openai:x", openai("A cat.", reasoning="Hmm, D?")),
        ("anthropic:x", "ok"),
        ("gemini:x", "ok"),
    ],
)
def test_reasoning_has_its_own_field(model, reply, provider, pictures):
    provider.then = reply
    for _ in range(2):
        assert ask(model, pictures(1))[["text", "reasoning", "status"]].tolist() == [
            "A cat.",
            "Hmm, D?",
            "ok",
        ]
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    ("model", "reply"),
    [
        ("openai:x", openai("<think>The answer is A, unless", "length")),
        ("openai:x", openai(None, "length")),
        ("openai:x", openai("", "length", reasoning_content="It is A")),
        ("anthropic:x", (200, anthropic_reply("truncated", None))),
        ("gemini:x", (200, gemini_reply("truncated", None))),
    ],
)
def test_a_cap_spent_on_thinking_is_a_failed_call_with_its_remedy(model, reply, provider, pictures):
    provider.then = reply
    record = ask(model, pictures(1))
    assert (record["status"], record["text"], "--max-tokens" in record["error"]) == ("error", "", True)
    assert ask(model, "pictures", dry_run=True)["calls"] == 1


def test_a_cut_off_thought_that_the_servers_template_opened(provider, pictures):
    provider.script = [openai("The answer is A, unless", "length"), openai("Hmm.</think>B")]
    records = vlmcap.caption(pictures(2), "openai:x", concurrency=1)
    assert records[["status", "text"]].to_numpy().tolist() == [["error", ""], ["ok", "B"]]
    assert ask("openai:x", "pictures/00.png", dry_run=True)["calls"] == 1


@pytest.mark.parametrize(
    ("model", "reply"),
    [
        *(("openai:x", openai("A ca", finish)) for finish in ("abort", "error", "repetition")),
        ("anthropic:x", (200, anthropic_reply("ok", "A ca") | {"stop_reason": None})),
        ("openai:x", (200, {"error": {"message": "Upstream error"}})),
        ("anthropic:x", (200, anthropic_reply("ok", "A ca") | {"stop_reason": "pause_turn"})),
    ],
)
def test_a_bad_ending_is_an_error_and_is_not_cached(model, reply, provider, pictures):
    provider.then = reply
    assert ask(model, pictures(1), retries=0)["status"] == "error"
    assert ask(model, "pictures", dry_run=True)["calls"] == 1


def test_apologies_are_counted(provider, pictures, cli):
    provider.script = [openai("I'm sorry, I can't help with that.")]
    ran = cli("caption", pictures(3), "--model", "openai:x", "--format", "json")
    assert (
        ran.records[0]["likely_refusals"],
        "1 call answered with what is likely a refusal" in ran.err,
    ) == (1, True)


def test_real_captions_are_not_taken_for_refusals(datasets):
    apologies = [
        "I cannot assist with that request.",
        "Sorry, but I’m unable to view images.",
        "As an AI, I can't say.",
    ]
    assert all(Reply(text).likely_refusal for text in apologies)
    assert not Reply("I can't tell who this is, but the image shows a man in a hat.").likely_refusal
    systems = ["coco-karpathy/llava-1.5-7b_default.json", "coco-long/GPT-4o.json"]
    sets = [read_references(datasets / name).texts.values() for name in systems]
    flagged = [text for texts in sets for (text, *_) in texts if Reply(text).likely_refusal]
    assert all(len(text) < 200 for text in flagged)
    assert len(flagged) < 10


@pytest.mark.parametrize(
    ("model", "sent"),
    [
        ("openai:x", '"reasoning_effort": "low"'),
        ("anthropic:x", '"output_config": {"effort": "low"}'),
        ("gemini:gemini-3-pro", '_level": "low"'),
        ("gemini:gemini-2.5-flash", '_budget": 1024'),
    ],
)
def test_effort_and_other_options_are_sent_and_enter_the_key(model, sent, provider, pictures, cli):
    images = pictures(1)
    labels = vlmcap.caption(images, [model, f"{model},reasoning_effort=low", f"{model},extra.top_p=0.5"])[
        "model"
    ]
    plain, effort, extra = (
        json.dumps(request["body"]).lower().replace("thinkingl", "_l").replace("thinkingb", "_b")
        for request in provider.requests
    )
    assert (labels.nunique(), sent in effort, sent in plain, 'p": 0.5' in extra) == (3, True, False, True)
    assert cli("caption", images, "--model", model, "--extra", "top_p=0.5").status == 0
    assert ask(model, images, extra={"top_p": 0.5})["settings"]["extra"] == {"top_p": 0.5}
    assert len(provider.requests) == 3


def test_nested_and_unknown_options(provider, pictures):
    ask("openai:x,extra.chat_template_kwargs.enable_thinking=false", pictures(1))
    assert provider.requests[0]["body"]["chat_template_kwargs"] == {"enable_thinking": False}
    with pytest.raises(VlmcapError, match="Did you mean 'top_p'"):
        ask("gemini:x,extra.topp=1", "pictures")
    with pytest.raises(VlmcapError, match="escape the budget"):
        ask("openai:x", "pictures", extra={"max_tokens": 32000})


def first_release_cache(provider, image, model, **reply):
    """Put a reply where the first release would have."""
    kind, name = model.split(":")
    address = provider.url + "/v1" * (kind == "openai")
    settings = {"max_tokens": 1024, "temperature": None, "max_side": None, "rotate": 0, "base_url": address}
    key = value_hash([value_hash([kind, name, None, settings]), file_hash(image), "Describe this image."])
    ask(model, image, dry_run=True, cache="old.sqlite")
    with closing(sqlite3.connect("old.sqlite")) as db, db:
        db.execute("INSERT INTO replies VALUES (?, ?)", (key, json.dumps({"settings": settings} | reply)))


def test_newer_claudes_get_larger_images_and_paid_replies_stay_usable(provider, tmp_path):
    Image.new("RGB", (3136, 1000)).save(wide := tmp_path / "wide.png")
    models = [
        f"anthropic:claude-{name}"
        for name in ("3-5-sonnet-20241022", "opus-4-20250514", "opus-4-6", "opus-4-7", "sonnet-5")
    ]
    assert vlmcap.caption(wide, models)["width"].tolist() == [1568, 1568, 1568, 2576, 2576]
    first_release_cache(provider, wide, models[3], text="Paid for.", status="ok", width=1568, height=500)
    with pytest.warns(VlmcapWarning, match="made on a smaller image"):
        assert ask(models[3], wide, cache="old.sqlite")["text"] == "Paid for."
    assert len(provider.requests) == 5


def test_a_released_cache_gives_up_its_thoughts_and_its_empty_replies(provider, pictures):
    good, empty = sorted(pictures(2).iterdir())
    first_release_cache(provider, good, "openai:x", text="<think>Hmm.</think>A dog.", status="ok")
    first_release_cache(provider, empty, "openai:x", text="", status="truncated")
    assert vlmcap.caption("pictures", "openai:x", cache="old.sqlite")["text"].tolist() == ["A dog.", "A cat."]
    assert len(provider.requests) == 1


def test_an_empty_account_stops_the_run(provider, pictures, cli):
    provider.then = (
        429,
        {"error": {"message": "You exceeded your current quota. " * 12, "code": "insufficient_quota"}},
    )
    assert cli("caption", pictures(5), "--model", "openai:x").refused("HTTP 429", "credit")
    assert len(provider.requests) == 1


def test_geminis_retry_delay(provider, pictures):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "2s"}]
    provider.script = [(429, {"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": details}})]
    assert ask("gemini:x", pictures(1))["status"] == "ok"
    assert provider.requests[1]["time"] - provider.requests[0]["time"] >= 2


def test_one_flagged_image_is_a_refusal_and_no_bad_key(provider, pictures):
    flagged = {"code": 403, "message": "x requires moderation on OpenAI. Your input was flagged for violence"}
    provider.script = [(403, {"error": flagged})]
    assert vlmcap.caption(pictures(3), "openai:x")["status"].tolist() == ["refused", "ok", "ok"]


@pytest.mark.parametrize(
    "text",
    [
        "A slide with the tag <thinking> in red.",
        "A mug that says [/THINK] in blue.",
        "<analysis>A cat.</analysis>",
    ],
)
def test_a_caption_that_quotes_a_tag_stays_whole(text, pictures):
    assert ask(lambda image, prompt: text, pictures(1))[["text", "status"]].tolist() == [text, "ok"]


def test_content_in_parts(provider, pictures):
    provider.then = openai([{"type": "text", "text": "A "}, {"type": "text", "text": "cat."}])
    assert ask("openai:x", pictures(1))["text"] == "A cat."


@pytest.mark.parametrize(
    ("model", "error"),
    [
        ("anthropic:x", (400, "You have reached your specified API usage limits.")),
        ("gemini:x", (429, "Quota exceeded: GenerateRequestsPerDayPerProjectPerModel")),
    ],
)
def test_a_spent_quota_stops_the_run(model, error, provider, pictures, cli):
    provider.then = error[0], {"error": {"code": error[0], "message": error[1]}}
    assert cli("caption", pictures(5), "--model", model).refused("quota is spent")
    assert len(provider.requests) == 1


def test_a_nested_option_joins_the_effort_and_never_erases_it(provider, pictures):
    ask("anthropic:x,reasoning_effort=low,extra.output_config.format.type=json_schema", pictures(1))
    ask("gemini:x,reasoning_effort=low,extra.thinkingConfig.includeThoughts=true", "pictures")
    claude, gemini = (request["body"] for request in provider.requests)
    assert claude["output_config"] == {"effort": "low", "format": {"type": "json_schema"}}
    assert sorted(map(str, gemini["generationConfig"]["thinkingConfig"].values())) == ["LOW", "True"]
    for model in [
        "anthropic:x,extra.output_config.effort=high",
        "gemini:x,extra.thinking_config.thinking_level=HIGH",
        "openai:x,extra.reasoning_effort=high",
    ]:
        with pytest.raises(VlmcapError, match="contradicts"):
            ask(model, "pictures", reasoning_effort="low")
    assert len(provider.requests) == 2


@pytest.mark.parametrize(
    ("name", "options", "thinking"),
    [
        ("haiku-4-5", "low,max_tokens=2000", {"type": "enabled", "budget_tokens": 1024}),
        ("haiku-4-5-20251001", "high,max_tokens=8000", {"type": "enabled", "budget_tokens": 6000}),
        ("haiku-4-5", "none", {"type": "disabled"}),
        ("haiku-4-5", "low", "below --max-tokens"),
        ("sonnet-4-6", "low", {"type": "adaptive"}),
        ("sonnet-5", "none", {"type": "disabled"}),
        ("sonnet-5-5", "none", {"type": "between_tools"}),
        ("opus-5-5", "low", {"type": "adaptive"}),
        ("opus-5-5", "none", "always thinks"),
        ("fable-5-1", "none", "always thinks"),
    ],
)
def test_each_claude_is_told_to_think_in_its_own_way(name, options, thinking, provider, pictures, cli):
    ran = cli("caption", pictures(1), "--model", f"anthropic:claude-{name},reasoning_effort={options}")
    if isinstance(thinking, str):
        assert (ran.refused(thinking), provider.requests) == (True, [])
    else:
        body = provider.requests[0]["body"]
        assert (body["thinking"], "output_config" in body) == (thinking, thinking["type"] == "adaptive")
