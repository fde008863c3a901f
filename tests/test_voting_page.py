"""The voting page and the report, in Chromium."""

from pathlib import Path

import pandas as pd
import pytest
from pages import press, ready, serving

TEXTS = {
    "hf:secret/alpha-7B": "<script>window.ran = true</script><img src=x onerror='window.ran = true'> I am alpha-7B.",
    "openai:secret-beta": "### Title\n**bold** " + "unbroken" * 40,
    "secret<b>gamma": "A plain caption.",
}


@pytest.fixture
def command(root):
    rows = [
        (image, model, text, 0.01 * len(text))
        for image in ("cat.jpg", "rocket.jpg")
        for model, text in TEXTS.items()
    ]
    pd.DataFrame(rows, columns=["image", "model", "text", "cost"]).to_csv("captions.csv", index=False)
    return ["vote", "captions.csv", "--images", root / "data/photos"]


def test_a_judge_votes_blind_by_keyboard_and_mouse_and_reads_the_report(command, page, cli, root):
    seen = []
    page.on(
        "requestfinished",
        lambda request: seen.append(
            f"{request.url} {request.response().headers} {request.response().body()}"
        ),
    )
    with serving(*command) as server:
        page.goto(server.url)
        ready(page)
        page.keyboard.type("sur")  # letters that are shortcuts later
        press(page, "Enter")
        cards = page.locator(".card .text")
        first = cards.all_text_contents()
        page.reload()
        ready(page)
        assert cards.all_text_contents() == first

        wide = page.locator("#canvas").bounding_box()
        page.keyboard.press("z")
        assert page.locator("#canvas").bounding_box()["width"] == pytest.approx(2 * wide["width"], abs=2)
        page.keyboard.press("r")
        turned = page.locator("#canvas").bounding_box()
        assert turned["height"] > turned["width"]

        press(page, "ArrowLeft")
        press(page, "u")
        assert (cards.all_text_contents(), page.inner_text("#progress")) == (first, "0 of 6, 0 by you")
        press(page, "ArrowRight")
        page.dblclick("[data-value=left]", delay=150)
        ready(page)
        for key in ("=", "s", "ArrowLeft", "ArrowRight"):
            press(page, key)
        assert page.is_visible("#finished")
        assert page.inner_text("#progress") == "5 of 6, 5 by you"
        assert page.evaluate("window.ran") is None
        assert len(seen) > 15
        assert all(line.startswith(server.url) for line in seen)
        assert not any(
            name in line for line in seen for name in ("secret", "alpha-7B", "gamma", "cat.jpg", "rocket")
        )

    votes = cli("export", "votes.sqlite", "--format", "json").records
    assert [(vote["judge"], vote["winner"]) for vote in votes] == [
        ("sur", w) for w in ("right", "left", "tie", "left", "right")
    ]
    assert TEXTS[votes[0]["left"]][:12] == first[0][:12]
    assert all(vote["duration"] >= 0 and vote["time"] for vote in votes)

    order = cli(
        "rank",
        "votes.sqlite",
        "--captions",
        "captions.csv",
        "--images",
        root / "data/photos",
        "--report",
        "out",
        "--format",
        "json",
    )
    page.goto(Path("out/index.html").resolve().as_uri())
    assert "can't tell any" in page.inner_text("#summary")
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 6
    assert page.inner_text(".image:visible h3") == "cat.jpg"
    page.keyboard.press("ArrowRight")
    assert page.inner_text(".image:visible h3") == "rocket.jpg"
    assert page.locator(".image:visible dd").all_text_contents() == [
        TEXTS[row["model"]] for row in order.records
    ]
    assert page.evaluate("window.ran") is None


def test_on_a_phone_nothing_spills_over_and_a_vote_outlives_a_restart(command, page):
    page.set_viewport_size({"width": 360, "height": 700})
    with serving(*command, "--judge", "p") as server:
        page.goto(server.url)
        for _ in range(4):
            ready(page)
            assert page.evaluate("document.documentElement.scrollWidth") == 360
            page.click("[data-value=right]")
        ready(page)
    page.click("[data-value=tie]")
    page.wait_for_selector("#notice:has-text('trying again')")
    with serving(*command, "--judge", "p", port=server.url.split(":")[2].strip("/")):
        ready(page)
        assert page.inner_text("#progress") == "5 of 6, 5 by you"
