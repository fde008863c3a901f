"""Parsing time on awkward replies of 100 kB and 1 MB. Linear time makes the ratio about 10."""

import sys
from functools import partial

from timing import race, verdict

from vlmcap import parse_choice, parse_count, parse_verdict

PIECES = [
    "A ",
    "(A), ",
    "1 + ",
    "9",
    "<think>",
    "<",
    "\\boxed{",
    " ",
    "one hundred ",
    "the answer is ",
    "not B, ",
    "it is not ",
    '"answer": "',
    "total of a ",
    "in total 1 ",
    ", if a",
    "B:\n",
    "no, ",
]


def parse(text):
    return parse_choice(text, texts=["yes", "no"]), parse_count(text), parse_verdict(text)


if __name__ == "__main__":
    ratios = []
    for piece in PIECES:
        sizes = {
            f"{piece!r}, {size:,} characters": partial(parse, piece * (size // len(piece)))
            for size in (10**5, 10**6)
        }
        short, long = race(sizes, rounds=1)[0].values()
        ratios.append(long / short)
    sys.exit(not verdict("worst ratio", max(ratios), at_most=20))
