"""vlmcap beside a plain transformers loop: SmolVLM-256M, float32, no tiling, greedy, on one CPU thread.

Both load the images themselves, and neither is charged for loading the model. The texts must be equal.
"""

import os
import subprocess
import sys
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ["OMP_NUM_THREADS"] = "1"

from PIL import Image
from timing import race, verdict

from vlmcap.files.images import find_images
from vlmcap.inference.job import Request
from vlmcap.inference.run import Run
from vlmcap.settings import bundled

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
QUESTIONS = [
    f"Is there {thing}? Answer yes or no." for thing in ("a cat", "a person", "a cup", "any text", "a sky")
]


def against_a_loop(title, requests, max_tokens, target):
    import torch
    from transformers import AutoModelForImageTextToText, AutoProcessor

    print(title)
    processor = AutoProcessor.from_pretrained(MODEL, do_image_splitting=False)
    model = AutoModelForImageTextToText.from_pretrained(MODEL, dtype=torch.float32)

    def loop():
        texts = []
        for request in requests:
            chat = [
                {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": request.prompt}]}
            ]
            prompt = processor.apply_chat_template(chat, add_generation_prompt=True)
            inputs = processor(
                text=prompt, images=[Image.open(request.path).convert("RGB")], return_tensors="pt"
            )
            with torch.inference_mode():
                output = model.generate(**inputs, max_new_tokens=max_tokens, do_sample=False)
            texts.append(
                processor.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True).strip()
            )
        return texts

    def ours():
        with Run(cache=False, tiling=False, device="cpu", max_tokens=max_tokens) as run:
            return list(run.ask(requests, f"hf:{MODEL}"))

    best, found = race(
        {"transformers loop": loop, "vlmcap, with loading": ours}, rounds=1, clock=time.perf_counter
    )
    replies = found["vlmcap, with loading"]
    assert [reply.text for _, reply in replies] == found["transformers loop"]
    seconds = best["vlmcap, with loading"] - sum(reply.load_seconds for _, reply in replies)
    return verdict("times faster", best["transformers loop"] / seconds, at_least=target)


STAND_IN = """
import sys, timing, vlmcap
places = {"cache": sys.argv[1] + "/cache.sqlite", "out": sys.argv[1] + "/out.jsonl"}
totals = vlmcap.caption(sys.argv[1], lambda image, prompt: "word " * 200, summary=True, **places)
assert totals["ok"].item() == int(sys.argv[2])
print(timing.peak_megabytes())
"""


def memory():
    print("Peak memory of what `vlmcap caption` runs, with a stand-in model")
    peaks = []
    for n in (100, 10_000):
        with TemporaryDirectory() as folder:
            for k in range(n):
                Image.new("RGB", (320, 240), (k % 256, k // 256, 0)).save(f"{folder}/{k}.png")
            command = [sys.executable, "-c", STAND_IN, folder, str(n)]
            peaks.append(
                float(
                    subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, check=True).stdout
                )
            )
        print(f"  {n:,} images: {peaks[-1]:.0f} MB")
    return verdict("growth", peaks[1] / peaks[0], at_most=1.2)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    photos = find_images(bundled("data/photos")).items()
    with TemporaryDirectory() as mirrors:
        for name, path in photos:
            Image.open(path).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(f"{mirrors}/mirrored-{name}")
        captions = [
            Request(name, path, "Describe this image.")
            for name, path in [*photos, *find_images(mirrors).items()]
        ]
        met = [against_a_loop("16 captions of 64 tokens", captions, 64, 1.6)]
    questions = [Request(name, path, question) for name, path in list(photos)[:3] for question in QUESTIONS]
    sys.exit(
        not all([*met, against_a_loop("Five questions on each of 3 images", questions, 8, 2.5), memory()])
    )
