"""The wheel, installed outside the checkout with nothing but its own files."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

EXTRAS = [
    "torch",
    "transformers",
    "openai",
    "spacy",
    "distributed",
    "nbdev",
    "fastcore",
    "huggingface_hub",
    "rapidocr",
]


def test_the_wheel_rebuilds_and_makes_a_workspace_without_writing_into_itself(root, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=root, check=True
    )
    venv.create("env")
    python, packages = tmp_path / "env/bin/python", next(tmp_path.glob("env/lib/*/site-packages"))
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "--python",
            python,
            "install",
            "--no-deps",
            "--no-index",
            *tmp_path.glob("*.whl"),
        ],
        check=True,
    )
    # Dependencies are borrowed from this environment, and the extras among them are left out.
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if not any(name in path.name for name in [*EXTRAS, "vlmcap"]):
            (packages / path.name).symlink_to(path)

    def installed():
        return {
            path: path.stat().st_mtime_ns
            for path in (packages / "vlmcap").rglob("*.*")
            if "__pycache__" not in path.parts
        }

    def run(*words, folder="."):
        environment = {name: value for name, value in os.environ.items() if name != "VLMCAP_DATASETS"}
        ran = subprocess.run(
            [python, "-m", *words], cwd=folder, env=environment, capture_output=True, text=True
        )
        assert ran.returncode == 0, ran.stderr

    before = installed()
    run("vlmcap", "init", "study")
    profile = Path("study/params/default.yaml")
    profile.write_text(profile.read_text().replace("Costs assume", "Edited costs assume"))
    run("vlmcap", "init", "study")
    run("vlmcap", "rebuild", folder="study")
    assert "Edited costs assume" in Path("study/figures/arena/report.html").read_text()
    assert Path("study/figures/README.md").read_text() == (root / "figures/README.md").read_text()
    run("papermill", "index.ipynb", "tour.ipynb", folder="study/nbs")
    run("papermill", "42_judges_audit.ipynb", "ran.ipynb", folder="study/nbs/studies")
    assert installed() == before
