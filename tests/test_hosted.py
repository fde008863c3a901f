"""Each hosted backend, through its real SDK, against a local server."""

import base64
import io
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import KEY
from PIL import Image

import vlmcap

pytestmark = pytest.mark.filterwarnings("ignore::vlmcap.VlmcapWarning")
# Dollars for 1,000 tokens in and 100 out, from the providers' price lists.
PRICES = {
    "openai:gpt-4o-2024-08-06": 0.0035,
    "anthropic:claude-3-5-sonnet-20241022": 0.0045,
    "gemini:gemini-1.5-pro": 0.00175,
}
every_provider = pytest.mark.parametrize("model", PRICES)


def ask(model, images, **options):
    return vlmcap.caption(images, model, **options).iloc[0]


@every_provider
def test_success_with_thinking_tokens_and_cost(model, provider, pictures):
    record = ask(model, pictures(1), prompt="What is it?", max_tokens=77)
    assert record[["text", "status", "revision", "width", "height"]].tolist() == [
        "A cat.",
        "ok",
        "served-1",
        40,
        30,
    ]
    assert record[["input_tokens", "output_tokens", "thinking_tokens"]].tolist() == [1000, 100, 60]
    assert record["cost"] == pytest.approx(PRICES[model])
    (request,) = provider.requests
    assert KEY in request["headers"]
    assert all(part in json.dumps(request["body"]) for part in ("What is it?", 'okens": 77', "iVBORw0KGgo"))


@every_provider
@pytest.mark.parametrize(
    ("script", "status", "calls", "cached"),
    [
        ([500, 503], "ok", 3, True),
        ([500] * 3, "error", 3, False),
        ([400], "error", 1, False),
        (["slow"], "ok", 2, True),
        (["refusal"], "refused", 1, True),
        (["empty"], "error", 1, False),
        (["truncated"], "truncated", 1, True),
    ],
)
def test_what_can_go_wrong(model, script, status, calls, cached, provider, pictures):
    provider.script, images = list(script), pictures(1)
    assert ask(model, images, retries=2, timeout=1)["status"] == status
    assert len(provider.requests) == calls
    assert ask(model, images, dry_run=True)["calls"] == (not cached)


@every_provider
def test_retry_after_is_honoured(model, provider, pictures):
    provider.script = [429]
    assert ask(model, pictures(1))["status"] == "ok"
    assert provider.requests[1]["time"] - provider.requests[0]["time"] >= 1.2


@every_provider
@pytest.mark.parametrize("status", [401, 404])
def test_a_wrong_key_or_model_stops_at_once(model, status, provider, pictures, cli):
    provider.then = status
    ran = cli("caption", pictures(12), "--model", model)
    assert ran.refused(f"HTTP {status}", "Check the key")
    assert (len(provider.requests), KEY in ran.err, Path("captions.jsonl").exists()) == (1, False, False)


@every_provider
def test_the_key_reaches_no_file_or_log(model, provider, pictures, cli):
    provider.script = ["ok", 400]
    ran = cli("caption", pictures(3), "--model", model)
    assert "[hidden]" in ran.err
    assert not any(KEY.encode() in path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert KEY not in ran.out + ran.err


def test_a_missing_key_is_found_before_any_model_is_asked(provider, pictures, cli):
    assert cli(
        "caption", pictures(1), "--model", "openai:a", "--model", "gemini:b,key_env=NO_SUCH_KEY"
    ).refused("NO_SUCH_KEY")
    assert provider.requests == []


def test_concurrency_is_bounded_and_the_order_kept(provider, pictures):
    provider.delay = 0.1
    records = vlmcap.caption(pictures(13), "openai:x", concurrency=4)
    assert 1 < provider.most_active <= 4
    assert records["image"].is_monotonic_increasing


def test_a_server_that_only_fails_is_given_up(provider, pictures, cli):
    provider.then = 500
    ran = cli("caption", pictures(60), "--model", "openai:x", "--retries", 0)
    assert (ran.status, "60 calls failed" in ran.err, "20 failures in a row" in ran.err) == (1, True, True)
    assert len(provider.requests) < 30
    assert cli("caption", pictures(1), "--model", "openai:y", "--retries", 0).status in (1, 2)


def test_the_token_cap_is_named_as_the_server_wants(provider, pictures):
    vlmcap.caption(pictures(1), ["openai:gpt-5", "openai:llava:7b", "anthropic:x,max_tokens=30000"])
    own, other, long = (request["body"] for request in provider.requests)
    assert (own["max_completion_tokens"], other["max_tokens"], long["stream"]) == (1024, 1024, True)


def test_the_size_that_was_sent_is_recorded(provider):
    Image.new("RGB", (3136, 1000)).save("wide.png")
    record = ask("anthropic:claude-sonnet-4-5", "wide.png", rotate=90)
    sent = provider.requests[0]["body"]["messages"][0]["content"][0]["source"]["data"]
    assert (
        Image.open(io.BytesIO(base64.b64decode(sent))).size
        == (record["width"], record["height"])
        == (500, 1568)
    )


def test_dry_run_budget_and_unknown_prices(provider, pictures, cli):
    command = ["caption", pictures(30), "--model", "openai:gpt-4o-2024-08-06", "--format", "json"]
    ran = cli(*command, "--budget", 0.05)
    spent = json.loads(ran.out)[0]["cost"]
    assert 0.03 < spent == pytest.approx(0.0035 * len(provider.requests))
    assert (spent <= 0.05, "budget" in ran.err, ran.status) == (True, True, 1)
    made = len(provider.requests)
    assert cli(*command, "--dry-run").records[0]["calls"] == 30 - made
    assert cli(*command).records[0]["ok"] == len(provider.requests) == 30
    assert "unknown" in cli("caption", "pictures/00.png", "--model", "openai:homemade").out
    assert cli("caption", "pictures", "--model", "openai:homemade", "--budget", 1).refused(
        "unknown", "input_price"
    )


def test_a_killed_run_resumes_and_two_runs_share_a_cache(provider, pictures):
    provider.delay = 0.05
    command = [
        sys.executable,
        "-m",
        "vlmcap",
        "caption",
        pictures(40),
        "--model",
        "openai:x",
        "--concurrency",
        "2",
        "--out",
    ]
    with subprocess.Popen([*command, "a.jsonl"]) as killed:
        while len(provider.requests) < 20 and killed.poll() is None:
            time.sleep(0.01)
        killed.kill()
    time.sleep(0.2)
    assert not Path("a.jsonl").exists()
    assert ask("openai:x", "pictures", dry_run=True)["cached"] >= len(provider.requests) - 2
    both = [subprocess.Popen([*command, name]) for name in ("a.jsonl", "b.jsonl")]
    assert [process.wait() for process in both] == [0, 0]
    assert Path("a.jsonl").read_text() == Path("b.jsonl").read_text()
