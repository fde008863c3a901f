"""Checks, sources of evidence and the post's methods."""

import json
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import pytest
import tiny
from conftest import DETR
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize

from vlmcap import VlmcapError
from vlmcap.detection.detector import Found
from vlmcap.detection.grounding import _qwen_size, parse_grounding
from vlmcap.files.tables import read_table
from vlmcap.inference.backend import make_backend
from vlmcap.judges.checks import parse_check, read_items
from vlmcap.judges.finders import Asker, Grounder, Method, by_counting
from vlmcap.judges.judges import by_asking
from vlmcap.scenes import COLOURS, scattered


def judged(cli, checks, *judges, images="."):
    pd.DataFrame(checks, columns=["image", "check"]).to_csv("checks.csv", index=False)
    Path("verdicts.jsonl").unlink(missing_ok=True)
    ran = cli(
        "judge",
        "run",
        "checks.csv",
        "--images",
        images,
        *(word for judge in judges for word in ("--judge", judge)),
    )
    assert ran.status == 0, ran.err
    return [json.loads(line) for line in Path("verdicts.jsonl").read_text().splitlines()]


def verdicts(records):
    return " ".join(str(record["verdict"]) for record in records)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        (
            "3 Bananas, 4 oranges, and two apples.",
            "exactly 3 bananas and exactly 4 oranges and exactly 2 apples",
        ),
        ("1 blue butterflies; at least 2 people", "exactly 1 blue butterfly and at least 2 people"),
        ("no cats, dogs or wine glasses", "no cats and no dogs and no wine glasses"),
        ("no cats and a dog", "no cats and at least 1 dog"),
        ("a table without a cat", None),
        ("5 fingers on each hand", "exactly 5 fingers on each hand"),
        ('Text: "Open, 24 hours"', 'the text "Open, 24 hours"'),
        ("3 or 4 cats", None),
        ("more than 3 cats", None),
        ("a dozen eggs", None),
        ("3", None),
        ("up to 3 cats", None),
        ("thirty cats", None),
        ("3 bananas 4 oranges", None),
        ("3 black and white cats", "exactly 3 black-and-white cats"),
        ("no cats and some dogs", "no cats and at least 1 dog"),
        ("a two-headed dog", "at least 1 two-headed dog"),
    ],
)
def test_checks(text, meant):
    if meant:
        assert str(parse_check(text)) == meant
    else:
        with pytest.raises(VlmcapError, match="not understood"):
            parse_check(text)


@pytest.mark.parametrize(
    ("form", "reply", "boxes"),
    [
        (
            "wevisone",
            "<ref>a</ref><point><100><200>,<300><400></point><ref>b</ref><box>none</box>",
            [[0.1, 0.2] * 2, [0.3, 0.4] * 2],
        ),
        ("wevisone", "<ref>cat</ref><box>,,</box> Total number: 3.", None),
        ("wevisone", "<box><1><2><3><4></box> Total number: 2.", None),
        ("wevisone", "<ref>cat</ref><box><1><2><3><4>,<5>", None),
        ("qwen3-vl", '[{"bbox_2d": [100, 200, 300, 400]}]', [[0.1, 0.2, 0.3, 0.4]]),
        ("qwen3-vl", '[{"bbox_2d": [100, 200, 1300, 400]}]', None),
        ("qwen3-vl", '[{"bbox_2d": [100, 200, 300, 400]}, {"bbox', None),
        ("qwen3-vl", "```json\n[]\n```", []),
        ("gemini", '[{"point": [200, 100]}]', [[0.1, 0.2] * 2]),
        ("gemini", "I can't help with that.", None),
        ("molmo", '<point x="10.0" y="20.0" alt="cat">cat</point>', [[0.1, 0.2] * 2]),
        ("molmo", "There are none.", []),
        ("molmo", "There is no way to tell.", None),
    ],
)
def test_grounding_replies(form, reply, boxes):
    if boxes is None:
        with pytest.raises(VlmcapError, match=form):
            parse_grounding(reply, form, (640, 480))
    else:
        assert [thing.box for thing in parse_grounding(reply, form, (640, 480))] == boxes


@pytest.mark.parametrize("size", [(640, 427), (30, 20), (6000, 4000), (1022, 70)])
def test_qwens_resizing_equals_its_processors(size):
    assert _qwen_size(*size)[::-1] == smart_resize(*size[::-1], max_pixels=16384 * 28**2)


def test_real_detr_with_its_evidence_and_a_majority(root, cli):
    checks = [
        ("coffee.jpg", "1 cup"),
        ("coffee.jpg", "2 cups"),
        ("cat.jpg", "no cats"),
        ("cat.jpg", "no goldfish"),
        ("cat.jpg", "a red cat"),
    ]
    Path("old.csv").write_text(
        "image,check,verdict\ncoffee.jpg,1 cup,1\ncoffee.jpg,2 cups,True\ncat.jpg,no goldfish,pass\n"
    )
    judges = [
        f"detector:{DETR},size=320,name=d",
        "table:old.csv,name=p",
        "table:old.csv,name=q",
        "majority:d+p+q",
    ]
    records = judged(cli, checks, *judges, images=root / "data/photos")
    assert verdicts(records[:5] + records[-5:]) == "PASS FAIL FAIL None None PASS PASS None PASS None"
    assert "'goldfish'" in records[3]["reason"]
    assert Found(**records[0]["evidence"][0]).holds(Found("coffee", [0.48, 0.35] * 2))
    assert sorted(path.name[:4] for path in Path("verdicts-evidence/d").iterdir()) == [
        "FAIL",
        "FAIL",
        "NONE",
        "NONE",
        "PASS",
    ]


def test_real_ocr(cli):
    for name, text in [("sign", "OPEN 24 HOURS"), ("typo", "OPEN 24 HUORS"), ("blank", "")]:
        ImageDraw.Draw(sign := Image.new("RGB", (640, 160), "white")).text(
            (40, 50), text, "black", ImageFont.load_default(60)
        )
        sign.save(f"{name}.png")
    Path("broken.png").write_text("?")
    checks = [(f"{name}.png", "text: Open 24 hours") for name in ("sign", "typo", "blank", "broken")] + [
        ("sign.png", "2 cats")
    ]
    records = judged(cli, checks, "ocr")
    assert verdicts(records) == "PASS FAIL FAIL None None"
    assert records[1]["reason"] == "Not read: 'hours'."


def blobs(image):
    return ndimage.label(np.asarray(image.convert("HSV"))[..., 1] > 80, np.ones((3, 3)))[0]


def test_colour_is_read_from_masks_and_from_boxes(cli):
    scene = scattered([(colour, "star") for k, colour in enumerate(COLOURS) for _ in range(k + 1)], Random(0))
    scene.image.save("stars.png")
    labels = blobs(scene.image)
    for k in range(1, 22):
        Image.fromarray(labels == k).save(f"mask{k}.png")
    pd.DataFrame(
        {"image": "stars.png", "label": "stars", "mask": [f"mask{k}.png" for k in range(1, 22)]}
    ).to_csv("masks.csv")
    points = json.dumps([{"point_2d": [1000 * at for at in thing.centre]} for thing in scene.things])
    pd.DataFrame([{"image": "stars.png", "label": "star", "text": points}]).to_csv("points.csv")
    right = ", ".join(f"{k + 1} {colour} stars" for k, colour in enumerate(COLOURS))
    checks = [
        ("stars.png", check) for check in (right, "2 red stars", "21 stars, no black stars", "no circles")
    ]
    records = judged(
        cli, checks, "masks:masks.csv,colour=pixels", "boxes:points.csv,format=qwen3-vl,colour=pixels"
    )
    assert verdicts(records) == "PASS FAIL PASS None PASS FAIL PASS None"


@pytest.mark.parametrize("method", [Method(), Method(crop=False), Method(upscale=2, joint=True)])
def test_the_methods_combine(method):
    picture = Image.new("RGB", (400, 200), "white")
    for hand, fingers in [(0, 5), (200, 4)]:
        picture.paste("grey", (hand + 20, 20, hand + 180, 180))
        for finger in range(fingers):
            picture.paste("red", (hand + 30 + 30 * finger, 40, hand + 45 + 30 * finger, 120))
    picture.save("hands.png")
    calls = []

    def grounding(image, prompt):
        calls.append((image.size, prompt))
        masks = {"hand": ndimage.label(np.asarray(image.convert("L")) < 200)[0], "finger": blobs(image)}
        return json.dumps(
            [
                {
                    "label": name,
                    "bbox_2d": [
                        1000 * at / side
                        for at, side in zip((x.start, y.start, x.stop, y.stop), image.size * 2, strict=True)
                    ],
                }
                for name in masks
                if name in prompt
                for y, x in ndimage.find_objects(masks[name])
            ]
        )

    items = read_items(
        read_table(
            {
                "image": ["hands.png"] * 3,
                "check": ["5 fingers per hand", "at least 4 fingers per hand", "2 hands, 9 fingers"],
            }
        ),
        ".",
    )
    finder = Grounder(make_backend(grounding, {}), "qwen3-vl", points=False, wording="singular")
    rulings = by_counting(items, Asker(), finder, method)
    assert [ruling.verdict for ruling in rulings] == ["FAIL", "PASS", "PASS"]
    assert rulings[0].reason == "Found 5 × finger; 4 × finger (by hand)."
    assert rulings[0].evidence[-1].box == pytest.approx([0.8, 0.2, 0.8375, 0.6], abs=0.01)
    assert max(size for size, _ in calls) == (400 * method.upscale, 200 * method.upscale)
    assert any("hand, finger" in prompt for _, prompt in calls) == method.joint
    assert any(size[0] == size[1] for size, _ in calls) == method.crop


def test_a_direct_judges_unreadable_reply_or_failed_call_is_no_fail(pictures):
    replies = ["Yes.", "No, there are two.", "Verdict: PASS", "Hard to say.", "Yes or no?", None]
    items = read_items(
        read_table({"image": [f"{k:02}.png" for k in range(6)], "check": ["3 cats"] * 6}), pictures(6)
    )
    with pytest.warns(Warning, match="1 call failed"):
        rulings = by_asking(
            items, Asker(), make_backend(lambda image, prompt: replies[image.getpixel((0, 0))[0]], {})
        )
    assert [ruling.verdict for ruling in rulings] == ["PASS", "FAIL", "PASS", None, None, None]


def test_an_open_detector_and_a_segmenter_built_from_their_configs(root, tmp_path, cli):
    owl, masks = tiny.owl(tmp_path / "owl"), tiny.segmenter(tmp_path / "masks")
    checks = [("coffee.jpg", "a goldfish"), ("coffee.jpg", "no cups")]
    judges = [f"detector:{owl},threshold=1e-30,joint,wording=referring", f"segmenter:{masks},threshold=1e-9"]
    records = judged(cli, checks, *judges, images=root / "data/photos")
    assert verdicts(records) == "PASS FAIL None FAIL", [record["reason"] for record in records]
    assert records[3]["evidence"][0]["colour"]


@pytest.mark.parametrize(
    ("judge", "word"),
    [
        ("ocr,joint", "'joint'"),
        ("grounding:openai:m", "format"),
        ("majority:x+y", "'x'"),
        ("detr", "not a judge"),
        ("ocr,upscale=9", "upscale"),
    ],
)
def test_a_bad_judge(judge, word, root, cli):
    assert cli(
        "judge",
        "run",
        root / "data/judges/photo_checks.yaml",
        "--images",
        root / "data/photos",
        "--judge",
        judge,
    ).refused(word)


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("No. The image fails to show any cats.", "PASS"),
        ("Yes there are cats", "FAIL"),
        ("No cats can hide.", None),
    ],
)
def test_yes_and_no_about_a_negation(reply, verdict, pictures):
    items = read_items(read_table([{"image": "00.png", "check": "no cats"}]), pictures(1))
    assert by_asking(items, Asker(), make_backend(lambda image, prompt: reply, {}))[0].verdict == verdict


def test_supplied_evidence_is_not_stretched(pictures, cli):
    marks = json.dumps([{"point_2d": [9, 9], "label": label} for label in ("cat", "dog")])
    pd.DataFrame([{"image": "00.png", "label": "cat", "text": marks}]).to_csv("marks.csv")
    Path("old.csv").write_text("image,Prompt asks for,verdict\npictures/00.png,2 cats,pass\n")
    checks = [("00.png", "2 cats"), ("00.png", "no cats")]
    assert (
        verdicts(judged(cli, checks, "boxes:marks.csv,format=qwen3-vl", "table:old.csv", images=pictures(1)))
        == "None None PASS None"
    )
    Path("old.csv").write_text("image,verdict\n00.png,pass\n")
    assert cli("judge", "run", "checks.csv", "--images", "pictures", "--judge", "table:old.csv").refused(
        "several checks"
    )


def test_hosted_judges_share_one_budget(provider, pictures, cli):
    pd.DataFrame({"image": [f"{k:02}.png" for k in range(12)], "check": "2 cats"}).to_csv(
        pictures(12) / "checks.csv"
    )
    judges = [
        word
        for tokens in (1000, 1001)
        for word in ("--judge", f"openai:gpt-4o-2024-08-06,max_tokens={tokens}")
    ]
    ran = cli("judge", "run", "pictures/checks.csv", *judges, "--budget", 0.05, "--no-draw")
    assert (ran.status, "budget" in ran.err) == (0, True)
    assert 0.02 < 0.0035 * len(provider.requests) <= 0.05
