"""A long run gets through its work, keeps served models apart, and says what happened."""

import io
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from conftest import quietly
from PIL import Image
from providers import openai_reply, sent_image

import vlmcap
from vlmcap import VlmcapError, VlmcapWarning

pytestmark = quietly
PRICED = "openai:x,input_price=1,output_price=1"
CHECKS = "image,check\n00.png,a cat\n01.png,a dog\n"


def lines(name="captions.jsonl"):
    return pd.read_json(name, lines=True, dtype=False)


def served_by(model, text="A"):
    return 200, openai_reply("ok", text) | {"model": model}


def test_images_that_always_fail_never_keep_a_rerun_from_new_ones(provider, pictures, cli):
    provider.then = lambda body: (
        400 if Image.open(io.BytesIO(sent_image(body))).getpixel((0, 0))[0] % 2 else "ok"
    )
    for n in (150, 220):
        assert cli("caption", pictures(n), "--model", "openai:x").status == 1
    assert lines()["status"].value_counts().to_dict() == {"ok": 110, "error": 110}


def test_failures_take_turns(pictures):
    mended = []

    def model(image, prompt):
        return dict.fromkeys(mended, "Fine.")[image.getpixel((0, 0))[0]]

    assert (vlmcap.caption(pictures(45), model)["status"] == "error").all()
    vlmcap.caption("pictures", model)
    vlmcap.caption("pictures", model)
    mended.append(30)  # it is behind more than 20 lasting failures, but has had fewer tries than they
    assert (vlmcap.caption("pictures", model)["status"] == "ok").sum() == 1


@pytest.mark.parametrize("prefix", ["openai", "anthropic", "gemini"])
def test_a_refusal_is_paid_for_once_unless_it_is_retried(prefix, provider, pictures, cli):
    provider.script, command = ["refusal"], ["caption", pictures(2), "--model", f"{prefix}:x"]
    first, second = cli(*command), cli(*command)
    assert (first.status, second.status, len(provider.requests)) == (0, 0, 2)
    assert ["came from the cache" in ran.err for ran in (first, second)] == [False, True]
    assert "--retry-refusals" in second.err
    assert cli(*command, "--retry-refusals", "--dry-run", "--format", "json").records[0]["calls"] == 1
    cli(*command, "--retry-refusals")
    assert (lines()["status"].tolist(), len(provider.requests)) == (["ok", "ok"], 3)


def test_refresh_asks_again_and_loses_nothing(provider, pictures, cli):
    command = ["caption", pictures(3), "--model", "openai:x", "--cache", "cache.sqlite"]
    cli(*command)
    provider.text = lambda body: "A dog."
    assert "came from the cache" not in cli(*command, "--refresh").err
    cli(*command)
    assert (set(lines()["text"]), len(provider.requests)) == ({"A dog."}, 6)
    assert set(lines("captions.earlier.jsonl")["text"]) == {"A cat."}
    with closing(sqlite3.connect("cache.sqlite")) as db:
        assert db.execute("SELECT count(*) FROM superseded WHERE reply LIKE '%A cat.%'").fetchone() == (3,)


def served(table, label="model"):
    return table.groupby(label)["revision"].agg(list).to_dict()


def test_one_label_never_holds_two_served_models(provider, pictures, cli):
    provider.then = served_by("may")
    cli("caption", pictures(2), "--model", "openai:x")
    provider.then = served_by("june")
    for images in ("pictures/03.png", "pictures"):  # the first of these shares no image with the run before
        pictures(4)
        assert "'openai:x@june'" in cli("caption", images, "--model", "openai:x").err
    assert served(lines()) == {"openai:x": ["may"] * 2, "openai:x@june": ["june"] * 2}
    cli("caption", "pictures", "--model", "openai:x", "--refresh")
    assert served(lines()) == served(vlmcap.caption("pictures", "openai:x")) == {"openai:x": ["june"] * 4}
    provider.then = served_by("july")
    cli("caption", "pictures/00.png", "--model", "openai:x", "--cache", "other.sqlite")
    assert served(lines()) == {"openai:x": ["june"] * 4, "openai:x@july": ["july"]}
    cli("caption", "pictures/00.png", "--model", "openai:x", "--refresh")
    assert served(lines()) == {"openai:x": ["july"]}
    assert lines("captions.earlier.jsonl")["revision"].value_counts().to_dict() == {
        "june": 6,
        "may": 2,
        "july": 1,
    }


def test_a_swap_in_the_midst_of_a_benchmark_an_audit_or_a_vote(provider, pictures):
    def swapping(after, text):
        provider.script, provider.then = [served_by("may", text)] * after, served_by("june", text)
        return {"cache": False, "concurrency": 1}

    both = {"openai:x", "openai:x@june"}
    vlmcap.build_bench("scenes", tasks="geometry", items=2)
    assert set(vlmcap.run_bench("bench", "openai:x", **swapping(1, "A"))["model"]) == both
    Path("checks.csv").write_text(CHECKS)
    assert (
        set(vlmcap.run_judges("checks.csv", "openai:x", images=pictures(3), **swapping(1, "Yes"))["judge"])
        == both
    )
    captions = vlmcap.caption("pictures", {"a": lambda image, prompt: "A.", "b": lambda image, prompt: "B."})
    vlmcap.vote(
        captions, "pictures", auto="openai:x", **swapping(3, "A")
    )  # the second contest gets one of each
    votes = vlmcap.export("votes.sqlite").set_index("judge")["judge_revision"]
    assert votes.to_dict() == {"openai:x": "may", "openai:x@june": "june"}
    assert len(votes) == 2
    vlmcap.vote(captions, "pictures", auto="openai:x", refresh=True)
    assert vlmcap.export("votes.sqlite")["judge"].tolist() == ["openai:x@june"] * 3
    cats = captions.assign(text="A cat sits on a mat.")
    with pytest.raises(VlmcapError, match="can't pool"):
        vlmcap.compare_captions(cats, images="pictures", judge="openai:x", **swapping(1, "Yes"))


def test_a_new_study_gives_the_label_to_todays_model(provider, pictures):
    provider.script, provider.then = [served_by("may")], served_by("june")
    vlmcap.caption(pictures(2) / "00.png", "openai:x", out="first.jsonl")
    assert served(vlmcap.caption("pictures/01.png", "openai:x", out="second.jsonl")) == {"openai:x": ["june"]}


def test_a_refresh_that_the_budget_cuts_short_is_finished_by_a_plain_run(provider, pictures, cli):
    command = ["caption", pictures(12), "--model", PRICED]
    cli(*command)
    provider.script = [401]
    assert cli(*command, "--refresh").status == 2  # a refresh that never begins sets nothing aside
    assert "came from the cache" in cli(*command).err
    provider.text = lambda body: "A dog."
    provider.requests.clear()
    ran = cli(*command, "--refresh", "--budget", 0.01)
    assert (ran.status, "without --refresh" in ran.err, 0 < len(provider.requests) < 12) == (1, True, True)
    assert (cli(*command).status, set(lines()["text"]), len(provider.requests)) == (0, {"A dog."}, 12)


def test_a_flagged_account_is_no_refusal(provider, pictures, cli):
    provider.then = 403, {"error": {"message": "Your account has been flagged for review."}}
    assert cli("caption", pictures(3), "--model", "openai:x").refused("turned away")


def test_a_reply_that_the_extractor_never_read_is_failed_and_not_wrong(provider):
    replies = pd.DataFrame({"item": [1, 2, 3], "model": "m", "answer": "B", "text": ["B", "B", "Hmm, hard."]})
    assert vlmcap.score_bench(replies, extractor=PRICED, budget=0).table["accuracy"].iloc[0] == 1


@pytest.mark.parametrize("trouble", [["--retries", 0], ["--budget", 0]])
def test_every_command_that_is_left_unfinished_exits_with_1(trouble, provider, pictures, cli):
    Path("checks.csv").write_text(CHECKS)
    vlmcap.build_bench("scenes", tasks="geometry", items=2)
    two = {"a": lambda image, prompt: "A cat.", "b": lambda image, prompt: "A dog."}
    vlmcap.caption(pictures(2), two, out="two.jsonl")
    commands = [
        ["caption", "pictures", "--model", PRICED],
        ["bench", "run", "bench", "--model", PRICED],
        ["judge", "run", "checks.csv", "--images", "pictures", "--judge", PRICED],
        ["vote", "two.jsonl", "--images", "pictures", "--auto", PRICED],
        [
            "score",
            "two.jsonl",
            "--images",
            "pictures",
            "--metrics",
            "grounded",
            "--judge",
            f"{PRICED},rotate=0,max_side=9",
        ],
    ]
    provider.text = lambda body: "A" if "better caption" in str(body) else "Yes."
    for command in commands:
        provider.script = [500]
        assert cli(*command, *trouble).status == 1, command
        provider.script = []
        assert cli(*command).status == 0, command


def test_a_missing_file_is_one_failed_row(provider, pictures, cli):
    Image.new("RGB", (8, 8)).save("outside.png")
    Path("catalogue.csv").write_text("image,title\n00.png,a\ngone.png,b\n../outside.png,c\n01.png,d\n")
    ran = cli("caption", "catalogue.csv", "--images", pictures(2), "--model", "openai:x")
    assert (ran.status, "gone.png" in ran.err, len(provider.requests)) == (1, True, 2)
    assert lines()["status"].tolist() == ["ok", "error", "error", "ok"]
    Path("catalogue.csv").write_text("image\ngone.png\n")
    assert cli("caption", "catalogue.csv", "--images", "pictures", "--model", "openai:x").refused("not found")


def test_a_text_too_long_for_a_cell_is_refused_and_whole_in_csv():
    fits, too_long = ({"image": ["a.jpg"], "model": ["m"], "text": ["x" * n]} for n in (32_767, 32_768))
    vlmcap.export(fits, out="fits.xlsx")
    assert len(pd.read_excel("fits.xlsx")["text"].item()) == 32_767
    with pytest.raises(VlmcapError, match=r"'text' in row 2 \('a.jpg'\).*long.csv"):
        vlmcap.export(too_long, out="long.xlsx")
    vlmcap.export(too_long, out="long.csv")
    assert (Path("long.xlsx").exists(), len(pd.read_csv("long.csv")["text"].item())) == (False, 32_768)


def test_the_released_cache_serves_its_replies_without_their_token(root):
    with closing(sqlite3.connect("old.sqlite")) as db:
        db.executescript((root / "tests/stores/replies_1_with_extra.sql").read_text())
    before = Path("old.sqlite").read_bytes()
    assert len(exported := vlmcap.export("old.sqlite")) == 3
    assert Path("old.sqlite").read_bytes() == before
    models = [
        "openai:x,base_url=http://me:open-sesame@127.0.0.1:18731/v1,extra.api_token=t0ken-in-extra",
        "anthropic:claude-sonnet-5-5,base_url=http://127.0.0.1:18731,reasoning_effort=low",
        "gemini:gemini-3.8-flash,base_url=http://127.0.0.1:18731",
    ]
    records = vlmcap.caption(root / "data/photos/cat.jpg", models, cache="old.sqlite", retries=0)
    assert records["text"].tolist() == ["Paid for."] * 3
    assert "t0ken" not in json.dumps([exported.to_dict(), records.to_dict()])


def test_a_budget_that_ran_out_is_a_warning_of_its_own_kind(provider, pictures):
    with pytest.warns(VlmcapWarning, match="2 calls not made") as said:
        vlmcap.caption(pictures(2), PRICED, budget=0)
    assert [warning.category for warning in said] == [vlmcap.UnfinishedWarning]
