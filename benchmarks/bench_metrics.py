"""vlmcap beside pycocoevalcap (which needs Java) on 5,000 COCO images, from raw text.

Each contender runs in a fresh process, so nothing is remembered between runs. Time is CPU time with
child processes, after imports; memory is the peak of the process plus that of its largest child.
METEOR's one-off index is built first. Needs VLMCAP_DATASETS.
"""

import json
import os
import resource
import subprocess
import sys

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from timing import cpu_seconds, peak_megabytes, verdict

from vlmcap.datasets import fetch


def official():
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.meteor.meteor import Meteor
    from pycocoevalcap.rouge.rouge import Rouge
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

    def score(candidates, references, meteor):
        ours = PTBTokenizer().tokenize({key: [{"caption": text}] for key, text in candidates.items()})
        theirs = PTBTokenizer().tokenize(
            {key: [{"caption": text} for text in references[key]] for key in candidates}
        )
        scores = [Bleu(4).compute_score(theirs, ours, verbose=0)[0][3]]
        return scores + [
            scorer().compute_score(theirs, ours)[0] for scorer in [*[Meteor] * meteor, Rouge, Cider]
        ]

    return score


def ours():
    from vlmcap import score_captions

    def score(candidates, references, meteor):
        return list(
            score_captions(
                candidates, references, metrics=["bleu4", "rouge_l", "cider", *["meteor"] * meteor]
            ).corpus.values()
        )

    return score


def run_here(name, meteor, copies):
    """With several copies, each gets its own last word, so that no sentence repeats."""
    score = {"official": official, "ours": ours}[name]()
    candidates, references = (
        json.loads(fetch(f"coco-karpathy/{file}.json").read_text())
        for file in ("m2_transformer", "references")
    )
    ends = ["", *(f" take{letter}" for letter in "abcdefghi")][:copies]
    candidates = {key + end: text + end for end in ends for key, text in candidates.items()}
    references = {
        key + end: [text + end for text in texts] for end in ends for key, texts in references.items()
    }
    start = cpu_seconds()
    scores = score(candidates, references, meteor)
    child = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(
        json.dumps(
            {"seconds": cpu_seconds() - start, "megabytes": peak_megabytes() + child, "scores": scores}
        )
    )


def measure(name, meteor, copies=1, rounds=1):
    command = [sys.executable, __file__, name, str(meteor), str(copies)]
    runs = [
        json.loads(subprocess.run(command, capture_output=True, check=True).stdout) for _ in range(rounds)
    ]
    found = min(runs, key=lambda run: run["seconds"])
    print(
        f"  {name:<9} ×{copies:<2}{' with METEOR' * meteor:<13} {found['seconds']:>6.2f} s {found['megabytes']:>6,.0f} MB"
    )
    return found


def compare():
    from vlmcap.metrics.meteor import english

    english()
    met = []
    for meteor, target in [(0, 10), (1, 4)]:
        slow, quick, large = (
            measure("official", meteor, rounds=3 - 2 * meteor),
            measure("ours", meteor, rounds=3),
            measure("ours", meteor, 10),
        )
        assert max(abs(a - b) for a, b in zip(slow["scores"], quick["scores"], strict=True)) < 1e-4
        met.append(verdict("times faster", slow["seconds"] / quick["seconds"], at_least=target))
        met.append(verdict("cost of ten times the images", large["seconds"] / quick["seconds"], at_most=13))
    return all([*met, verdict("share of the memory", quick["megabytes"] / slow["megabytes"], at_most=0.333)])


if __name__ == "__main__":
    sys.exit(run_here(sys.argv[1], *map(int, sys.argv[2:])) if sys.argv[1:] else not compare())
