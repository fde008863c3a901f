"""Prompts, system prompts, catalogues, samples, and the way back into the catalogue."""

import csv
import io
import json
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
import yaml
from PIL import Image

import vlmcap
from vlmcap import VlmcapError, VlmcapWarning
from vlmcap.arena.captioning import read_prompts
from vlmcap.files import images as loader
from vlmcap.inference.backend import Answer, Backend, Options

CATALOGUE = 'File,Title,Box\n00.png,"=Harbour, {east}",0001\n01.png,NA,0002\n02.png,Café,0003\n'


def echo(image, prompt):
    return prompt


@pytest.fixture
def catalogue(pictures):
    pictures(3)
    Path("catalogue.csv").write_text(CATALOGUE, "utf-8")
    return "catalogue.csv"


@pytest.mark.parametrize(
    ("model", "where"),
    [
        (
            "openai:gpt-4o",
            lambda body: body["messages"][0]["role"] == "system" and body["messages"][0]["content"],
        ),
        ("anthropic:claude-sonnet-4-5", lambda body: body["system"]),
        ("gemini:gemini-1.5-pro", lambda body: body["systemInstruction"]["parts"][0]["text"]),
    ],
)
def test_a_system_prompt_is_sent_as_one_and_is_part_of_the_key(model, where, provider, pictures, cli):
    for more in ([], ["--system", "Be brief."], ["--system", "Be brief."], []):
        assert cli("caption", pictures(1), "--model", model, *more).status == 0
    plain, told = (request["body"] for request in provider.requests)
    assert "Be brief." not in json.dumps(plain)
    assert where(told) == "Be brief."


def test_a_model_that_knows_no_system_prompt_gets_it_before_the_prompt(pictures):
    class Older(Backend):
        def answer(self, questions):
            return [Answer(question.prompt) for question in questions]

    models = [echo, Older("older", Options()), lambda image, prompt, system: f"{system}|{prompt}"]
    records = vlmcap.caption(pictures(1), models, prompt="What?", system="Be brief.")
    assert records["text"].tolist() == ["Be brief.\n\nWhat?", "Be brief.\n\nWhat?", "Be brief.|What?"]
    assert set(records["system_prompt"]) == {"Be brief."}


def test_every_model_with_every_prompt_is_a_contestant(catalogue, provider, cli):
    Path("p.yaml").write_text("short: Be short.\nknown: {title}, box {BOX}: what is #1?\n")
    models = ["--model", "openai:gpt-4o,name=a", "--model", "openai:gpt-4o-mini,name=b"]
    ran = cli(
        "caption", catalogue, "--images", "pictures", "--prompts", "p.yaml", *models, "--format", "json"
    )
    assert {row["model"]: row["ok"] for row in ran.records} == dict.fromkeys(
        ["a · short", "a · known", "b · short", "b · known"], 3
    )
    records = pd.read_json("captions.jsonl", lines=True).set_index(["model", "image"])
    assert records.loc[("b · known", "00.png"), "prompt"] == "=Harbour, {east}, box 0001: what is #1?"
    assert records.loc[("a · known", "01.png"), "prompt"] == "NA, box 0002: what is #1?"


@pytest.mark.parametrize("dump", [yaml.safe_dump, json.dumps, lambda value: json.dumps(value, indent=1)])
def test_prompts_that_a_program_wrote_read_back(dump):
    texts = {
        "no": 'It\'s: "so" #1 ' * 12 + "end",
        "1": "One.\n\nTitle: {title}\n  two",
        "é": "word " * 40 + "é",
    }
    Path("p").write_text(dump(texts), "utf-8")
    assert {name: prompt for name, (prompt, _) in read_prompts("p").items()} == texts


def test_prompts_as_people_type_them():
    text = '# trial\r\nno: Say: yes\r\n  or no  # or maybe\r\n\r\nblock: |\r\n  Title: {title}\r\n  Go\r\nq: "Old" or "new"?\r\n'
    Path("p").write_bytes(text.encode("utf-16"))
    assert read_prompts("p", "S") == {
        "no": ("Say: yes or no", "S"),
        "block": ("Title: {title}\nGo", "S"),
        "q": ('"Old" or "new"?', "S"),
    }


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a: x\nA: y", "two prompts"),
        ("a: x\na: y", "twice"),
        ("a:\nb: y", "empty"),
        ("Describe it.", "a name"),
    ],
)
def test_bad_prompts(text, words):
    Path("p").write_text(text)
    with pytest.raises(VlmcapError, match=words):
        read_prompts("p")


def test_a_missing_column_is_refused_before_any_call(catalogue, provider, cli):
    ran = cli(
        "caption", catalogue, "--images", "pictures", "--model", "openai:gpt-4o", "--prompt", "{titel}?"
    )
    assert ran.refused("titel", "Title")
    assert provider.requests == []


def test_braces_are_filled_only_from_a_table(catalogue):
    prompt = '{title} as {"text": {"a": 1}}, {{title}}'
    assert vlmcap.caption(source="pictures", models=echo, prompt=prompt)["text"][2] == prompt
    filled = vlmcap.caption(catalogue, echo, images="pictures", prompt=prompt)
    assert filled["text"][2] == 'Café as {"text": {"a": 1}}, {title}'


def test_a_function_gets_the_row_and_is_asked_again_when_that_changes(catalogue):
    def clerk(image, prompt, row):
        return row["Box"]

    assert vlmcap.caption(catalogue, clerk, images="pictures")["text"].tolist() == ["0001", "0002", "0003"]
    Path(catalogue).write_text(CATALOGUE.replace("0002", "0009"), "utf-8")
    assert vlmcap.caption(catalogue, clerk, images="pictures")["text"][1] == "0009"


def test_a_sample_is_seeded_and_grows(pictures):
    def drawn(**given):
        return set(vlmcap.caption(folder, echo, **given)["image"])

    folder = pictures(30)
    assert len(drawn(limit=5)) == 5
    assert drawn(limit=5) == drawn(limit=5, seed=0) < drawn(limit=10) < drawn(limit=99)
    assert drawn(limit=5) != drawn(limit=5, seed=1)


def test_the_winner_goes_back_into_the_catalogue_as_text(catalogue, cli):
    asks = {"plain": "Hm.", "known": "{title}"}
    vlmcap.caption(catalogue, echo, images="pictures", prompts=asks, out="c.jsonl")
    command = ["export", "c.jsonl", "--model", "Echo known", "--join", catalogue]
    rows = list(csv.reader(io.StringIO(cli(*command).out)))
    assert rows[:2] == [
        ["File", "Title", "Box", "model", "text"],
        ["00.png", "'=Harbour, {east}", "0001", "echo · known", "'=Harbour, {east}"],
    ]
    assert cli(*command, "--out", "t.xlsx").status == cli(*command, "--out", "t.csv").status == 0
    cells = openpyxl.load_workbook("t.xlsx").active[2]
    assert [(cell.value, cell.data_type) for cell in cells[1:3]] == [("=Harbour, {east}", "s"), ("0001", "s")]
    assert Path("t.csv").read_bytes().startswith(b"\xef\xbb\xbfFile,")
    assert cli(*command, "--out", catalogue).refused("another file")
    assert cli("export", "c.jsonl", "--model", "echo").refused("echo · plain")


def test_a_join_loses_nothing():
    captions = {"image": ["x/a.jpg", "z.jpg"], "model": ["m", "m"], "text": ["A.", "Z."]}
    with pytest.warns(VlmcapWarning, match="z.jpg"), pytest.warns(VlmcapWarning, match="1 row without"):
        table = vlmcap.export(captions, join={"id": ["b", "a"], "text": ["old b", "old a"]})
    assert table[["id", "text", "vlmcap_text"]].to_numpy().tolist() == [
        ["b", "old b", ""],
        ["a", "old a", "A."],
        ["z.jpg", "", "Z."],
    ]


@pytest.mark.parametrize(("mode", "suffix"), [("RGB", "jpg"), ("RGBA", "png"), ("I;16", "tif"), ("P", "png")])
def test_a_scan_shrunk_in_strips_is_the_same_picture(mode, suffix, monkeypatch):
    noise = Image.effect_noise((901, 1300), 70)
    scan = Image.merge("RGBA", [noise] * 4) if mode == "RGBA" else noise.convert(mode)
    scan.save(path := Path(f"scan.{suffix}"))
    whole = loader.load_image(path, max_side=90)
    monkeypatch.setattr(loader, "_LARGE", 0)
    assert loader.load_image(path, max_side=90) == whole


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_a_scan_shrunk_in_strips_is_upright(suffix, monkeypatch):
    (exif := Image.Exif())[274] = 6
    Image.linear_gradient("L").resize((1200, 800)).save(path := Path(f"scan.{suffix}"), exif=exif)
    whole = loader.load_image(path, max_side=60)
    monkeypatch.setattr(loader, "_LARGE", 0)
    strips = loader.load_image(path, max_side=60)
    assert strips.size == whole.size
    assert max(abs(a - b) for a, b in zip(strips.tobytes(), whole.tobytes(), strict=True)) <= 2


def test_export_needs_the_prompt_only_if_the_model_has_several():
    captions = {"Foto": ["1.jpg"] * 3, "model": ["a · p", "b · p", "b · q"], "words": [*"xyz"]}
    columns = {"image": "Foto", "text": "words"}
    assert vlmcap.export(captions, model="A", columns=columns)["text"].tolist() == ["x"]
    with pytest.raises(VlmcapError, match="could be 'b · p', 'b · q'"):
        vlmcap.export(captions, model="b", columns=columns)
