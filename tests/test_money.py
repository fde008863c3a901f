"""A budget is kept as the manual states, and nothing is paid for twice."""

import io
import json
import math
import threading
from pathlib import Path

import pytest
from conftest import quietly
from PIL import Image
from providers import anthropic_reply, gemini_reply, openai_reply, sent_image

import vlmcap
from vlmcap import VlmcapWarning

pytestmark = quietly
PRICED = "openai:x,input_price=10,output_price=10,max_tokens=100"
WORST = (3001 + 20 + 100) * 10 / 1e6  # for a picture of 40 × 30 pixels and the default prompt


def counting(tokens):
    usage = tokens and {"prompt_tokens": tokens, "completion_tokens": 0, "total_tokens": tokens}
    return 200, openai_reply("ok", "A cat.") | {"usage": usage}


def test_a_known_large_count_is_reserved_before_the_first_call(provider):
    Image.new("RGB", (1024, 1024)).save("square.png")
    provider.then, model = counting(25_501), "openai:gpt-4o-mini,input_price=10,output_price=10"
    assert vlmcap.caption("square.png", model, dry_run=True)["max_cost"].item() > 0.25501
    assert (len(vlmcap.caption("square.png", model, budget=0.25)), provider.requests) == (0, [])


def test_a_count_that_nobody_could_know_passes_the_budget_by_one_call_at_most(provider, pictures):
    provider.then = counting(25_501)
    assert len(vlmcap.caption(pictures(20), PRICED, budget=0.05)) == len(provider.requests) == 1


@pytest.mark.parametrize("budget", [0.4, 1.2, 3])
def test_a_cheap_reply_before_dear_ones(budget, provider, pictures):
    provider.script, provider.then, provider.delay = [counting(100)], counting(25_501), 0.05
    spent = vlmcap.caption(pictures(20), PRICED, budget=budget)["cost"].sum()
    assert budget - 0.26 < spent <= budget
    assert (provider.most_active > 1) == (budget > 1)


@pytest.mark.parametrize(
    "reply",
    ["slow", counting(None), counting(0), (200, openai_reply("ok", "") | {"usage": {"prompt_tokens": 9}})],
)
def test_time_outs_and_replies_without_usage_are_charged(reply, provider, pictures):
    provider.then = reply
    vlmcap.caption(pictures(20), PRICED, budget=3.5 * WORST, timeout=1 if reply == "slow" else 60)
    assert len(provider.requests) == 3


def test_with_room_in_the_budget_a_time_out_is_tried_again_and_a_dead_server_costs_nothing(
    provider, pictures
):
    provider.script = ["slow"]
    assert vlmcap.caption(pictures(1), PRICED, budget=5, timeout=1)["status"].item() == "ok"
    provider.shutdown()
    provider.server_close()
    assert len(vlmcap.caption(pictures(6), PRICED, budget=1.5 * WORST, retries=0, cache=False)) == 6


def test_two_runs_at_once_share_the_bill(provider, pictures):
    provider.delay, images, found = 0.05, pictures(24), []
    runs = [
        threading.Thread(target=lambda: found.append(vlmcap.caption(images, "openai:x", concurrency=2)))
        for _ in range(2)
    ]
    for run in runs:
        run.start()
    for run in runs:
        run.join()
    assert [list(records["status"]) for records in found] == [["ok"] * 24] * 2
    assert len(provider.requests) == 24


def test_prices(provider, pictures):
    def cost(model):
        return vlmcap.caption(pictures(1), model)["cost"].item()

    assert cost("openai:gpt-4o-2024-08-06,input_price=100") == pytest.approx(0.1 + 0.001)
    assert cost("openai:gpt-4o-2024-08-06,output_price=0") == pytest.approx(0.0025)
    assert cost(f"openai:gpt-4o-2024-08-06,base_url={provider.url}/v1") is None
    with pytest.warns(VlmcapWarning, match="other price is unknown"):
        assert cost("openai:homemade,input_price=1") is None


def test_a_dry_run_of_judges(provider, pictures, cli):
    Path("checks.csv").write_text("image,check\n00.png,a cat\n01.png,a dog\n")
    command = ["judge", "run", "checks.csv", "--images", pictures(2), "--judge", PRICED, "--format", "json"]
    (plan,) = cli(*command, "--dry-run").records
    assert (plan["calls"], plan["max_cost"] > 2 * WORST, provider.requests) == (2, True, [])
    assert not Path("verdicts.jsonl").exists()
    assert cli(*command).status == 0
    assert cli(*command, "--dry-run").records[0]["calls"] == 0


def billed(prefix, usage, **more):
    """A reply of 100 tokens that says what was billed."""
    if prefix == "openai":
        counts = {"prompt_tokens": 3000, "completion_tokens": 100, "total_tokens": 3100}
        return 200, openai_reply("ok", "A cat.") | {"usage": counts | usage} | more
    if prefix == "anthropic":
        return 200, anthropic_reply("ok", "A cat.") | {
            "usage": {"input_tokens": 3000, "output_tokens": 100} | usage
        }
    counts = {"promptTokenCount": 3000, "candidatesTokenCount": 100}
    return 200, gemini_reply("ok", "A cat.") | {"usageMetadata": counts | usage}


WRITTEN = {"input_tokens": 10, "cache_creation_input_tokens": 2990}
FOR_AN_HOUR = WRITTEN | {
    "cache_creation": {"ephemeral_1h_input_tokens": 2990, "ephemeral_5m_input_tokens": 0}
}
# The model, its reply, and the millionths of a dollar that this costs by the provider's list.
BILLS = {
    "standard": ("openai:gpt-6.1-sol", billed("openai", {}), 3000 * 2 + 100 * 10),
    "OpenAI's cache write": (
        "openai:gpt-6.1-sol",
        billed("openai", {"prompt_tokens_details": {"cache_write_tokens": 2000, "cached_tokens": 500}}),
        500 * 2 + 2000 * 2.5 + 500 * 0.1 + 100 * 10,
    ),
    "Anthropic's cache write": (
        "anthropic:claude-sonnet-5-5",
        billed("anthropic", WRITTEN),
        10 * 2 + 2990 * 2.5 + 100 * 10,
    ),
    "a write for an hour": (
        "anthropic:claude-sonnet-5-5,extra.cache_control.ttl=1h",
        billed("anthropic", FOR_AN_HOUR),
        10 * 2 + 2990 * 4 + 100 * 10,
    ),
    "priority": (
        "openai:gpt-6.1-sol,extra.service_tier=priority",
        billed("openai", {}, service_tier="priority"),
        14_000,
    ),
    "priority by the account's setting": (
        "openai:gpt-6.1-sol",
        billed("openai", {}, service_tier="priority"),
        14_000,
    ),
    "priority that was not given": (
        "openai:gpt-6.1-sol,extra.service_tier=priority",
        billed("openai", {}, service_tier="default"),
        7000,
    ),
    "flex": ("openai:gpt-6.1-sol,extra.service_tier=flex", billed("openai", {}, service_tier="flex"), 3500),
    "fast": (
        "anthropic:claude-opus-5-5,extra.speed=fast",
        billed("anthropic", {"speed": "fast"}),
        3000 * 8 + 100 * 40,
    ),
    "Gemini's flex": (
        "gemini:gemini-4-neon",
        billed("gemini", {"serviceTier": "flex"}),
        3000 * 1.5 + 100 * 7.5,
    ),
    "a dearer model behind the name": ("openai:gpt-6-luna", billed("openai", {}, model="gpt-6.1-sol"), 7000),
}


@pytest.mark.parametrize("bill", BILLS)
def test_what_was_billed_is_priced_and_the_budget_holds(bill, provider, pictures):
    model, provider.then, millionths = BILLS[bill]
    records = vlmcap.caption(pictures(40), model, budget=0.1, max_tokens=100)
    assert records["cost"].tolist() == pytest.approx([millionths / 1e6] * len(provider.requests))
    assert 0.06 < len(provider.requests) * millionths / 1e6 <= 0.1


def test_a_large_scan_is_shrunk_to_what_openai_takes_and_priced(provider):
    def by_patches(body):
        width, height = Image.open(io.BytesIO(sent_image(body))).size
        patches = math.ceil(width / 32) * math.ceil(height / 32)
        tokens = math.ceil(1.2 * patches) + 10
        usage = {"prompt_tokens": tokens, "prompt_tokens_details": {"cache_write_tokens": tokens}}
        return 400 if patches > 30_000 else billed("openai", usage)

    Image.new("L", (4961, 7016), 200).save("a4.png")
    provider.then, model = by_patches, "openai:gpt-6.1-sol"
    plan = vlmcap.caption("a4.png", model, dry_run=True).iloc[0]
    assert len(vlmcap.caption("a4.png", model, budget=0.09)) == 0
    record = vlmcap.caption("a4.png", model, budget=plan["max_cost"]).iloc[0]
    assert (record["status"], record["input_tokens"] > 35_000) == ("ok", True)
    assert 0.09 < record["cost"] < plan["max_cost"]
    assert plan["likely_cost"] == pytest.approx(record["cost"], rel=0.25)


def test_detail_is_sent_and_lowers_the_likely_cost(provider):
    Image.new("RGB", (2000, 2000)).save("square.png")
    models = ["openai:gpt-6.1-sol", "openai:gpt-6.1-sol,detail=low"]
    usual, low = vlmcap.caption("square.png", models, dry_run=True)["likely_cost"]
    vlmcap.caption("square.png", models)
    assert ['"detail": "low"' in json.dumps(one["body"]) for one in provider.requests] == [False, True]
    assert low < usual / 3


def test_the_likely_cost_learns_from_a_trial(provider, pictures, cli):
    command = ["caption", pictures(12), "--model", "openai:gpt-6.1-sol"]
    (guess,) = cli(*command, "--dry-run", "--format", "json").records
    assert 0 < guess["likely_cost"] < guess["max_cost"]
    cli(*command, "--limit", 2)
    likely, worst = 10 * (1000 * 2 + 100 * 10) / 1e6, 10 * (3023 * 2.5 + 1024 * 10) / 1e6
    assert cli(*command, "--dry-run").out.split()[-2:] == [f"${likely:.4f}", f"${worst:.4f}"]
