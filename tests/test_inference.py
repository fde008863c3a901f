"""The cache, the records and Dask, with functions standing in for models."""

import json
import os
import sqlite3
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from distributed import LocalCluster
from PIL import Image

import vlmcap
from vlmcap import VlmcapError, VlmcapWarning
from vlmcap.inference.backend import Answer, Backend, Options


def colour(image, prompt):
    return f"{image.getpixel((0, 0))} {image.size}"


def to_ask(model=colour, images="pictures", **options):
    return vlmcap.caption(images, model, dry_run=True, **options)["calls"].item()


def test_the_key_covers_what_shapes_a_request_and_nothing_else(pictures):
    vlmcap.caption(pictures(3), colour)
    assert [
        to_ask(**change)
        for change in ({"prompt": "Other"}, {"max_side": 9}, {"rotate": 90}, {"max_tokens": 9})
    ] == [3] * 4
    Path("pictures/00.png").rename("pictures/moved.png")
    assert to_ask() == to_ask({"label": colour}) == to_ask(hourly_rate=2) == 0
    assert vlmcap.caption("pictures", colour)["image"].tolist() == ["01.png", "02.png", "moved.png"]
    Image.new("RGB", (40, 30), "white").save("pictures/01.png")
    assert to_ask() == 1


def test_different_functions_never_share_replies(pictures):
    def saying(word):
        return lambda image, prompt: word

    class Parrot:
        def __init__(self, word):
            self.word = word

        def __call__(self, image, prompt, end=""):
            return self.word + end

    models = [
        saying("a"),
        saying("b"),
        lambda image, prompt: "c",
        lambda image, prompt: "d",
        Parrot("e"),
        Parrot("f"),
    ]
    models += [partial(Parrot("g"), end="1"), partial(Parrot("g"), end="2"), partial(Parrot("h"), end="2")]
    images = pictures(1)
    assert [vlmcap.caption(images, model)["text"].item() for model in models] == [*"abcdef", "g1", "g2", "h2"]


class Slow(Backend):
    """Notes each load in a file, and can kill its own process once."""

    batch_size = 2

    def load(self):
        with Path(self.options.revision).open("a") as log:
            print(os.getpid(), file=log)

    def answer(self, questions):
        fuse = Path(self.options.revision).with_name("fuse")
        if questions[0].image.getpixel((0, 0))[0] == 10 and fuse.exists():
            fuse.unlink()
            os._exit(9)
        return [Answer(colour(question.image, "")) for question in questions]


def test_a_second_run_loads_no_model_and_loading_is_costed(pictures, tmp_path):
    backend, images = Slow("slow", Options(revision=str(tmp_path / "loads"), hourly_rate=3600)), pictures(5)
    first, second = vlmcap.caption(images, backend), vlmcap.caption(images, backend)
    pd.testing.assert_frame_equal(first, second)
    assert len(Path("loads").read_text().split()) == 1
    assert first["cost"].tolist() == pytest.approx(first["seconds"] + first["load_seconds"])


@pytest.mark.parametrize("kill", [False, True])
def test_two_dask_workers_give_the_same_records(kill, pictures, tmp_path):
    backend, images = Slow("slow", Options(revision=str(tmp_path / "loads"))), pictures(24)
    alone = vlmcap.caption(images, backend, cache=False)
    Path("loads").unlink()
    if kill:
        Path("fuse").touch()
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        spread = vlmcap.caption(images, backend, scheduler=cluster.scheduler_address)
    pd.testing.assert_frame_equal(
        *(frame.drop(columns=["seconds", "load_seconds"]) for frame in (alone, spread))
    )
    loads = Path("loads").read_text().split()
    assert len(set(loads)) == len(loads) >= 2
    assert str(os.getpid()) not in loads
    assert not Path("fuse").exists()


def test_a_bad_file_or_a_failing_call_is_named_and_the_run_goes_on(pictures):
    def picky(image, prompt):
        return "fine" if 1 / image.getpixel((0, 0))[0] else None

    pictures(2).joinpath("broken.jpg").write_bytes(b"\xff\xd8\xff")
    with pytest.warns(VlmcapWarning) as said:
        records = vlmcap.caption("pictures", picky)
    assert records["status"].tolist() == ["error", "ok", "error"]
    assert "ZeroDivisionError" in records["error"][0]
    assert "broken.jpg" in str(said[0].message)
    assert to_ask(picky) == 2


def test_the_output_keeps_other_models_and_never_overwrites_another_file(pictures):
    vlmcap.caption(pictures(2), {"one": colour}, out="c.jsonl")
    for _ in range(2):
        with pytest.warns(VlmcapWarning, match="keeps 2 earlier"):
            vlmcap.caption("pictures", {"two": colour}, out="c.jsonl")
    assert sorted(json.loads(line)["model"] for line in Path("c.jsonl").read_text().splitlines()) == [
        "one",
        "one",
        "two",
        "two",
    ]
    with pytest.raises(VlmcapError, match="does not hold records"):
        vlmcap.caption("pictures", colour, out="pictures/00.png")


def test_a_cache_of_format_1_opens_and_others_are_refused(pictures, root):
    with sqlite3.connect("old.sqlite") as db:
        db.executescript((root / "tests/stores/replies_1.sql").read_text())
    Path("dot.ppm").write_bytes(b"P6 1 1 255 abc")
    record = vlmcap.caption(
        "dot.ppm", "openai:x,base_url=http://127.0.0.1:9/v1", cache="old.sqlite", retries=0
    ).iloc[0]
    assert record["text"] == "Stored in format 1."
    with sqlite3.connect("old.sqlite") as db:
        db.execute("UPDATE vlmcap SET format_version = 99")
    for cache, message in [("old.sqlite", "newer vlmcap"), ("dot.ppm", "not a database")]:
        with pytest.raises(VlmcapError, match=message):
            vlmcap.caption("dot.ppm", colour, cache=cache)


@pytest.mark.parametrize(
    ("options", "word"),
    [
        (["--model", "gpt-4o"], "openai:NAME"),
        (["--model", "opnai:x"], "Did you mean 'openai'"),
        (["--model", "openai:x,rotat=90"], "Did you mean 'rotate'"),
        (["--model", "openai:x", "--rotate", "45"], "multiple of 90"),
        (["--model", "openai:x", "--model", "openai:x"], "Two models"),
        (["--model", "openai:x", "--out", "c.csv"], "c.jsonl"),
        (["--model", "hf:./nowhere"], "does not exist"),
    ],
)
def test_bad_options(options, word, pictures, provider, cli):
    assert cli("caption", pictures(1), *options).refused(word)
