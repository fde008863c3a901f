"""What was written for the first release still runs: its imports, its workspace and a third party's backend."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml
from conftest import quietly

import vlmcap
from vlmcap.pipeline.profile import plan, read_notebook
from vlmcap.settings import bundled, load_settings

RELEASED = (
    "Ranking VlmcapError VlmcapWarning audit_judges caption compare_captions correlate fit_scaling mcnemar"
)
RELEASED += " parse_choice parse_count parse_verdict rank score_bench score_captions"


def test_every_name_still_imports(root):
    names = {}
    exec((root / "tests/stores/imports_1.txt").read_text(), names)
    assert len(names) > 75
    assert set(RELEASED.split()) <= set(vlmcap.__all__)
    with pytest.raises(ImportError, match="never_was"):
        exec("from vlmcap.arena.tables import never_was")


@pytest.fixture
def workspace(root):
    """The current folder, as the first release's `vlmcap init` left it."""
    shutil.unpack_archive(root / "tests/stores/workspace_1.zip")


def test_its_default_profile_gives_the_committed_tables(workspace, root):
    assert {step.status for step in vlmcap.rebuild()} == {"built"}
    tables = list(Path("figures").glob("*/*.csv"))
    assert len(tables) > 25
    for table in tables:
        pd.testing.assert_frame_equal(
            pd.read_csv(table), pd.read_csv(root / table), rtol=1e-4, obj=str(table)
        )


@pytest.mark.parametrize("notebooks", ["its own", "none"])
def test_its_profiles_and_every_parameter_of_its_notebooks_are_accepted(notebooks, workspace, monkeypatch):
    released = [read_notebook(path) for path in sorted(Path("nbs/studies").iterdir())]
    if notebooks == "none":
        shutil.rmtree("nbs")
    monkeypatch.setenv("VLMCAP_DATASETS", "elsewhere")
    steps = []
    for notebook in released:
        given = {name: value for name, value in notebook.defaults.items() if name != "out"}
        inputs = {name: given.pop(name) for name, value in list(given.items()) if str(value).startswith("$")}
        step = {
            "name": notebook.path.stem,
            "notebook": notebook.path.name,
            "parameters": given,
            "inputs": inputs,
        }
        steps.append(step | {"out": notebook.path.stem, "outputs": ["x"]})
    Path("params/every.yaml").write_text(yaml.safe_dump({"steps": steps}))
    settings = load_settings()
    planned = {path.stem: plan(path, settings, settings) for path in Path("params").iterdir()}
    assert len(planned.pop("every")) == 20
    for name, old in planned.items():
        today = plan(bundled(f"params/{name}.yaml"), settings, settings) if notebooks == "none" else old
        assert {(step.spec.study, step.spec.name) for step in old} <= {
            (step.spec.study, step.spec.name) for step in today
        }


@quietly
def test_a_merged_notebook_scores_what_its_old_name_did():
    Path("systems").mkdir()
    for name, text in [("references", "a dog runs"), ("one", "a dog runs"), ("two", "a cat")]:
        Path(f"systems/{name}.json").write_text(json.dumps({"1": [text], "2": [f"{text} far"]}))
    step = {"name": "s", "notebook": "21_metrics_systems.ipynb", "parameters": {"metrics": ["rouge_l"]}}
    step |= {"inputs": {"folder": "systems"}, "out": "out", "outputs": ["systems.csv"]}
    Path("mine.yaml").write_text(yaml.safe_dump({"steps": [step]}))
    vlmcap.rebuild("mine.yaml")
    assert [path.name for path in Path("out").iterdir()] == ["systems.csv"]
    assert pd.read_csv("out/systems.csv", index_col="system").loc["one", ["rouge_l", "words"]].tolist() == [
        1,
        3.5,
    ]


@quietly
@pytest.mark.parametrize("notebooks", ["its own", "none"])
def test_its_collecting_notebooks_run(notebooks, workspace, provider, datasets):
    if notebooks == "none":
        shutil.rmtree("nbs")
    tiny = {"rendered_images": 16, "detector_size": 32, "recipe": {"epochs": 1, "width": 32, "beam": 1}}
    steps = [
        ("10_arena_rank", {}, {}, "ranking.csv"),
        ("11_arena_simulation", {"studies": 3}, {"strengths": "$data/arena/published.csv"}, "coverage.csv"),
        (
            "14_arena_caption",
            {"models": ["openai:a", "openai:b"]},
            {"images": "$data/photos"},
            "captions.jsonl",
        ),
        (
            "15_arena_judge",
            {"judge": "openai:a"},
            {"captions": "out/captions.jsonl", "images": "$data/photos"},
            "votes.csv",
        ),
        (
            "24_scaling_sweep",
            tiny | {"fractions": [1.0], "repeats": [1]},
            {"examples": "$data/photos"},
            "examples.csv",
        ),
        ("31_comparebench_run", {"models": ["openai:a"]}, {}, "replies.jsonl"),
        (
            "41_judges_run",
            {"judges": ["openai:a", "openai:b"]},
            {"checks": "$data/judges/photo_checks.yaml", "images": "$data/photos"},
            "verdicts.jsonl",
        ),
    ]
    keys = ["notebook", "parameters", "inputs", "outputs"]
    written = [
        {"name": name, "out": "out"}
        | dict(zip(keys, [f"{name}.ipynb", given, inputs, [output]], strict=True))
        for name, given, inputs, output in steps
    ]
    Path("mine.yaml").write_text(yaml.safe_dump({"steps": written}))
    provider.text = lambda body: "A"
    assert [step.status for step in vlmcap.rebuild("mine.yaml")] == ["built"] * len(steps)


def test_a_third_partys_backend(pictures, monkeypatch):
    Path("plugin-1.dist-info").mkdir()
    Path("plugin-1.dist-info/METADATA").write_text("Name: plugin\nVersion: 1\n")
    Path("plugin-1.dist-info/entry_points.txt").write_text("[vlmcap.backends]\necho = echo_plugin:Echo\n")
    Path("echo_plugin.py").write_text(
        "from vlmcap.inference.backend import Answer, Backend\n"
        "class Echo(Backend):\n"
        "    def answer(self, questions):\n"
        "        return [Answer(f'{self.name} {self.options.max_tokens}', 'ok', None, 7, 2) for _ in questions]\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    record = vlmcap.caption(pictures(1), "echo:hello,max_tokens=5").iloc[0]
    assert record[["text", "input_tokens", "output_tokens"]].tolist() == ["hello 5", 7, 2]
