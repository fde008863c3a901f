"""Redraw figures/, and store fresh outputs in the study notebooks: `python nbs/refresh.py [NOTEBOOK...]`.

The default profile's notebooks take their outputs from a rebuild. Any other runs on its own defaults in an empty folder:
those of the `paper` profile always, and the slow ones if their code or tables have changed since `stamps.json` was written.
Those need the `models` extra or VLMCAP_DATASETS. Name notebooks to run only them.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import vlmcap
from vlmcap.files.text import file_hash, value_hash
from vlmcap.pipeline.kernels import Kernels
from vlmcap.pipeline.profile import Step, StepSpec, read_notebook, read_profile
from vlmcap.settings import load_settings

ROOT = Path(__file__).resolve().parent.parent
STUDIES, STAMPS = ROOT / "nbs/studies", ROOT / "nbs/stamps.json"


def steps(profile):
    return {entry.spec.notebook: entry.spec for entry in read_profile(profile, load_settings(ROOT))}


def stamp(name):
    """A hash of a notebook's code, and of the files in data/ that it reads by default."""
    notebook = read_notebook(STUDIES / name)
    paths = [str(value) for key, value in notebook.defaults.items() if key != "out"]
    tables = [file_hash(ROOT / path[1:]) for path in paths if path.startswith("$data/")]
    return value_hash([notebook.code_hash, *tables])[:16]


def outputs(path):
    """What each code cell of a notebook shows, without progress bars, warnings and the injected parameters."""
    return [
        [output for output in cell["outputs"] if output.get("name") != "stderr"]
        for cell in json.loads(path.read_bytes())["cells"]
        if cell["cell_type"] == "code" and "injected-parameters" not in cell["metadata"].get("tags", [])
    ]


def run_alone(name, folder):
    """Run a notebook on its defaults in `folder`, and return the executed copy. The sweep is cut down as in `live`."""
    parameters = steps("live")[name].parameters if name == "24_scaling_sweep.ipynb" else {}
    spec = StepSpec.model_construct(
        name=Path(name).stem, notebook=name, parameters=parameters, out=".", outputs=[]
    )
    step = Step(spec, read_notebook(STUDIES / name), {}, folder)
    with ThreadPoolExecutor() as pool:
        return pool.submit(Kernels(folder / "runs", folder).run, step, folder, "on its defaults").result().log


def store(name, executed):
    notebook = json.loads((STUDIES / name).read_bytes())
    code = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    for cell, shown in zip(code, outputs(executed), strict=True):
        cell["outputs"] = [output | dict.fromkeys(output.keys() & {"execution_count"}) for output in shown]
    for path, content in [
        (STUDIES / name, notebook),
        (STAMPS, json.loads(STAMPS.read_bytes()) | {name: stamp(name)}),
    ]:
        path.write_text(json.dumps(content, indent=1, sort_keys=True, ensure_ascii=False) + "\n", "utf-8")


def main(named):
    os.chdir(ROOT)
    drawn, stamps = steps("default"), json.loads(STAMPS.read_bytes())
    stale = [
        path.name for path in sorted(STUDIES.glob("*.ipynb")) if stamps.get(path.name) != stamp(path.name)
    ]
    for name in named or dict.fromkeys([*steps("paper"), *stale]):
        print(name, flush=True)
        if name in drawn:
            vlmcap.rebuild("default", only=drawn[name].name, force=True)
            store(name, ROOT / "runs" / f"{drawn[name].name}.ipynb")
        else:
            with TemporaryDirectory() as folder:
                store(name, run_alone(name, Path(folder)))


if __name__ == "__main__":
    main([f"{Path(name).stem}.ipynb" for name in sys.argv[1:]])
