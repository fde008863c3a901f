"""A budget is kept as the manual states, and nothing is paid for twice."""

import threading
from pathlib import Path

import pytest
from conftest import quietly
from PIL import Image
from providers import openai_reply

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
