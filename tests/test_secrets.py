"""A key goes only where it belongs, and no file that is written holds a credential."""

import base64
import io
import json
import shutil
from pathlib import Path

import nbformat
import pytest
import yaml
from conftest import KEY, quietly
from PIL import ExifTags, Image
from providers import Provider, sent_image

import vlmcap
from vlmcap.files.credentials import credentials_in
from vlmcap.inference.backend import make_backend

pytestmark = quietly
every_provider = pytest.mark.parametrize("prefix", ["openai", "anthropic", "gemini"])
PASSWORD, CODE, TOKEN = "open-sesame", "c0de-in-the-query", "t0ken-in-extra"


@pytest.fixture
def colleague(provider):
    """A second server, which no environment variable names."""
    with Provider() as server:
        yield server
        server.shutdown()


@every_provider
def test_a_foreign_address_gets_only_the_key_that_key_env_names(prefix, colleague, pictures, monkeypatch):
    for name in (
        "GOOGLE_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "OPENAI_ADMIN_KEY",
        "OPENAI_ORG_ID",
        "OPENAI_PROJECT_ID",
    ):
        monkeypatch.setenv(name, KEY)
    for name in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{name}_CUSTOM_HEADERS", f"Authorization: Bearer {KEY}\nX-Gateway: {KEY}")
    monkeypatch.setenv("THEIRS", "a-colleagues-key")
    vlmcap.caption(pictures(1), f"{prefix}:x,base_url={colleague.url}")
    vlmcap.caption("pictures", f"{prefix}:y", base_url=colleague.url)
    vlmcap.caption("pictures", f"{prefix}:z,base_url={colleague.url},key_env=THEIRS")
    assert KEY not in json.dumps(colleague.requests)
    assert ["a-colleagues-key" in one["headers"] for one in colleague.requests] == [False, False, True]


@every_provider
def test_a_401_says_what_to_add(prefix, colleague, pictures, cli):
    colleague.then = 401
    ran = cli("caption", pictures(1), "--model", f"{prefix}:x", "--base-url", colleague.url)
    assert ran.refused("HTTP 401", f"{prefix.upper()}_API_KEY is not sent", "key_env=")


@pytest.mark.parametrize(
    ("model", "foreign"),
    [
        ("openai:x,base_url=https://api.openai.com/v1", False),
        ("openai:x,base_url=https://eu.api.openai.com/v1", False),
        ("anthropic:x,base_url=https://API.anthropic.com", False),
        ("gemini:x,base_url=https://generativelanguage.googleapis.com", False),
        ("openai:x,base_url=http://api.openai.com/v1", True),
        ("openai:x,base_url=https://api.openai.com.example.org/v1", True),
        ("openai:x,base_url=https://api.openai.com@example.org/v1", True),
        ("openai:x,base_url=https://api.anthropic.com", True),
    ],
)
def test_whose_address_it_is(model, foreign):
    assert make_backend(model, {}).is_foreign == foreign


@every_provider
def test_a_password_and_a_query_reach_the_server(prefix, colleague, pictures):
    address = colleague.url.replace("//", f"//me:{PASSWORD}@")
    vlmcap.caption(pictures(1), f"{prefix}:x,base_url={address}/deployment?api-version=2026-05-01")
    path, _, query = colleague.requests[0]["path"].partition("?")
    assert (path.startswith("/deployment/"), query) == (True, "api-version=2026-05-01")
    assert base64.b64encode(f"me:{PASSWORD}".encode()).decode() in colleague.requests[0]["headers"]


def leaks(*texts):
    files = [path for path in Path().rglob("*") if path.is_file() and path.name != "mine.yaml"]
    contents = {path: path.read_bytes() for path in files} | {text: text.encode() for text in texts}
    secrets = [KEY, PASSWORD, CODE, TOKEN]
    return [
        (name, secret) for name, data in contents.items() for secret in secrets if secret.encode() in data
    ]


@every_provider
@pytest.mark.parametrize("as_flags", [False, True])
def test_no_command_writes_a_credential(prefix, as_flags, colleague, pictures, cli):
    address = colleague.url.replace("//", f"//me:{PASSWORD}@") + f"?code={CODE}"
    extra = f"http_options.headers.X-Team={TOKEN}" if prefix == "gemini" else f"metadata.api_token={TOKEN}"
    model = f"{prefix}:x" if as_flags else f"{prefix}:x,base-url={address},extra.{extra}"
    flags = ["--base-url", address, "--extra", extra] if as_flags else []
    colleague.text = lambda body: (
        "A" if "better caption" in str(body) else f"Yes. You sent {TOKEN} and {PASSWORD}."
    )
    colleague.script = ["ok", (400, {"error": {"message": f"Bad {TOKEN} at {address}"}})]
    Path("checks.csv").write_text("image,check\n00.png,a cat\n01.png,a dog\n")
    vlmcap.build_bench("scenes", tasks="geometry", items=1)
    judges = ["--images", pictures(3), "--judge", model, "--judge", f"{model},name=second"]
    commands = [
        ["caption", "pictures", "--model", model, "--model", f"{model},name=second,max_side=9"],
        ["vote", "captions.jsonl", "--images", "pictures", "--auto", model],
        ["bench", "run", "bench", "--model", model],
        ["judge", "plan", "checks.csv", *judges],
        ["judge", "run", "--plan", "plan.json", *judges],
    ]
    ran = [cli(*command, *flags) for command in commands]
    assert [one.status for one in ran] == [1, 0, 0, 0, 0]
    assert all(TOKEN in json.dumps(request) and CODE in request["path"] for request in colleague.requests)
    assert leaks(*(one.out + one.err for one in ran)) == []
    verdicts = [json.loads(line) for line in Path("verdicts.jsonl").read_text().splitlines()]
    assert {verdict["plan"] for verdict in verdicts} == {ran[3].out.strip()}
    alone = cli("judge", "run", "--plan", "plan.json", "--images", "pictures")
    assert (
        alone.refused("is hidden") if prefix == "gemini" else alone.status == 0
    )  # a header may choose the model


@pytest.mark.parametrize("last_cell", ["print(models, options)", "raise KeyError(models)"])
def test_a_rebuild_writes_no_credential(last_cell, colleague, pictures, cli):
    address = colleague.url.replace("//", f"//me:{PASSWORD}@")
    cells = [
        nbformat.v4.new_code_cell("models = []\noptions = {}\nout = '.'", metadata={"tags": ["parameters"]}),
        nbformat.v4.new_code_cell(
            "import vlmcap\nvlmcap.caption('pictures', models, out=f'{out}/captions.jsonl', **options)"
        ),
        nbformat.v4.new_code_cell(last_cell),
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), "ask.ipynb")
    pictures(1)

    def rebuild(token, *flags):
        models = [
            f"{prefix}:x,base_url={address}?code={CODE}" for prefix in ("openai", "anthropic", "gemini")
        ]
        parameters = {
            "models": models,
            "options": {"extra": {"http_options": {"headers": {"X-Team": token}}}},
        }
        step = {"name": "ask", "notebook": "ask.ipynb", "parameters": parameters, "out": "$figures/out"}
        Path("mine.yaml").write_text(yaml.safe_dump({"steps": [step | {"outputs": ["captions.jsonl"]}]}))
        return cli("rebuild", "--profile", "mine.yaml", *flags)

    ran = rebuild(TOKEN)
    assert (ran.status, len(colleague.requests)) == (2 if "raise" in last_cell else 0, 3)
    assert "[hidden]" in Path("runs/ask.ipynb").read_text()
    nbformat.validate(nbformat.read("runs/ask.ipynb", 4))
    assert leaks(ran.out + ran.err) == []
    assert ("up to date" in rebuild(TOKEN, "--dry-run").out) == (ran.status == 0)
    assert "would run" in rebuild("another-token", "--dry-run").out


@pytest.mark.parametrize(
    "extra",
    [
        {"api_key": "abcd"},
        {"accessToken": "abcd"},
        {"auth": {"user": "abcd"}},
        {"password": 12345678},
        {"user": "sk-abcdefgh"},
        {"user": "Bearer abcd"},
        {"team": ["123e4567-e89b-12d3-a456-426614174000"]},
    ],
)
def test_what_counts_as_a_credential(extra):
    assert len(credentials_in({"extra": extra})) == 1


def test_ordinary_options_and_texts_stay_as_they_are(provider, pictures):
    extras = ["service_tier=flex", "stop_token=STOP", "lora=checkpoint1500", "prompt_cache_key=city-archive"]
    model = ",extra.".join(["openai:x", *extras])
    provider.text = lambda body: "The city-archive has https://me:pass@example.org/?key=value."
    assert vlmcap.caption(pictures(1), model)[["model", "text"]].iloc[0].tolist() == [
        model,
        provider.text(None),
    ]


def test_a_new_token_costs_no_call_and_a_suspect_still_tells_models_apart(provider, pictures):
    for token in ("first-token", "second-token"):
        assert vlmcap.caption(pictures(1), f"openai:x,extra.api_key={token}")["model"].item() == "openai:x"
    assert len(provider.requests) == 1
    adapters = [f"openai:x,extra.adapter={k}23e4567-e89b-12d3-a456-426614174000" for k in (1, 2)]
    labels = vlmcap.caption("pictures", adapters)["model"]
    assert (labels.nunique(), "e89b" in labels.sum(), len(provider.requests)) == (2, False, 3)


def test_a_token_in_an_earlier_file_goes_when_the_file_is_next_written(provider, pictures):
    model = f"openai:x,extra.api_key={TOKEN}"
    (record,) = vlmcap.caption(pictures(1), model, prompts={"brief": "Describe it."}).to_dict("records")
    record["settings"]["extra"] = {"api_key": TOKEN}
    Path("out.jsonl").write_text(json.dumps(record | {"model": f"{model} · brief", "base_model": model}))
    vlmcap.caption("pictures", model, prompts={"brief": "Describe it."}, out="out.jsonl")
    assert (len(Path("out.jsonl").read_text().splitlines()), leaks()) == (1, [])


@pytest.mark.parametrize("host", [None, "127.0.0.1"])
def test_a_notebook_stores_no_secret_link(host, pictures):
    captions = {"image": ["00.png"] * 2, "model": ["a", "b"], "text": ["A.", "B."]}
    with vlmcap.vote(captions, pictures(1), host=host, port=0) as page:
        stored = page._repr_html_() + repr(page)
    assert page.organiser_url.removeprefix(page.url) not in stored
    assert (page.url in stored) == (host is None)


@every_provider
def test_a_photograph_goes_as_an_upright_jpeg_without_metadata(prefix, provider, root):
    Path("photos").mkdir()
    with Image.open(root / "data/photos/cat.jpg") as cat:
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 6
        exif[ExifTags.Base.Artist] = "A private name"
        cat.save("photos/a.jpg", exif=exif, comment="A private note", quality=85)
        cat.rotate(90, expand=True).save("photos/b.png")
        upright = cat.size[::-1]
    shutil.copy(root / "figures/arena/ranking.png", "photos/c.png")
    vlmcap.caption("photos", f"{prefix}:x", concurrency=1)
    sent = [sent_image(request["body"]) for request in provider.requests]
    images = [Image.open(io.BytesIO(data)) for data in sent]
    assert [image.format for image in images] == ["JPEG", "JPEG", "PNG"]
    assert (images[0].size, dict(images[0].getexif()), b"private" in sent[0]) == (upright, {}, False)
    assert len(sent[0]) < 1.5 * Path("photos/a.jpg").stat().st_size
