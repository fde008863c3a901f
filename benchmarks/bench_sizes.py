"""Each analysis at its usual size and at ten times that, on simulated files: CPU time after imports, and peak memory."""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from PIL import Image
from timing import cpu_seconds, peak_megabytes, verdict

from vlmcap import audit_judges, fit_scaling, rank, score_bench
from vlmcap.files.images import load_image

random = np.random.RandomState(0)


def votes(n):
    first = random.randint(20, size=n)
    return {
        "winner": first,
        "loser": (first + random.randint(1, 20, n)) % 20,
        "image": random.randint(n // 50, size=n),
    }


def replies(n):
    texts = np.array(["A", "The answer is (B).", "I would say C, since it is tallest.", "Unclear."])
    return {
        "model": np.arange(n) % 10,
        "item": np.arange(n) // 10,
        "task": "spatial",
        "answer": "B",
        "text": random.choice(texts, n),
    }


def verdicts(n):
    return {name: 1 * (random.rand(n) < 0.9) for name in ("a", "b", "truth")} | {"image": np.arange(n) // 5}


def runs(n):
    sizes = random.choice([30, 300, 750, 1500, 3000], n)
    return {"images": sizes, "cider": sizes / (sizes + 900) + random.normal(0, 0.01, n)}


JOBS = {
    "votes": (20_000, votes, lambda path: rank(path).pairs),
    "benchmark replies": (30_000, replies, lambda path: [(scores := score_bench(path)).table, scores.pairs]),
    "verdicts": (5000, verdicts, lambda path: audit_judges(path, a="a", b="b", cluster="image").judges),
    "training runs": (36, runs, lambda path: fit_scaling(path).data_for(0.5)),
    "megapixels": (24, None, lambda path: load_image(path, max_side=1024)),
}


def measure(name, n, path):
    if make := JOBS[name][1]:
        pd.DataFrame(make(n)).to_csv(path, index=False)
    else:
        Image.new("RGB", [int(1000 * n**0.5)] * 2, "teal").save(path, "JPEG")
    seconds, megabytes = json.loads(
        subprocess.run([sys.executable, __file__, name, path], capture_output=True, check=True).stdout
    )
    print(f"  {n:>9,} {name:<18} {seconds:>6.2f} s {megabytes:>6,.0f} MB")
    return seconds


if __name__ == "__main__":
    if sys.argv[1:]:
        start = cpu_seconds()
        JOBS[sys.argv[1]][2](Path(sys.argv[2]))
        print(json.dumps([cpu_seconds() - start, peak_megabytes()]))
    else:
        with TemporaryDirectory() as folder:
            times = {
                name: [measure(name, n * k, Path(folder, "input")) for k in (1, 10)]
                for name, (n, _, _) in JOBS.items()
            }
        met = [
            verdict(f"{name}: cost of ten times as many", large / usual, at_most=15)
            for name, (usual, large) in times.items()
        ]
        sys.exit(not all(met))
