"""The parsers, on model-written and model-labelled replies."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import vlmcap


def outcomes(path):
    cases = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    return [
        (getattr(vlmcap, f"parse_{case['kind']}")(case["reply"]), case["expected"], case["reply"])
        for case in cases
    ]


@pytest.mark.parametrize(("folder", "name"), [("expected", "replies.jsonl"), ("root", "tests/replies.jsonl")])
def test_nearly_all_are_read_and_none_wrongly(folder, name, request):
    found = outcomes(request.getfixturevalue(folder) / name)
    assert [case for case in found if case[0] not in (None, case[1])] == []
    assert sum(case[0] == case[1] for case in found) >= 0.97 * len(found)


def test_other_letters():
    assert [vlmcap.parse_choice(reply, "AB") for reply in ("C", "Caption B is better.")] == [None, "B"]
    assert vlmcap.parse_choice("I think it is E.", "ABCDE") == "E"


WORDS = [
    "A",
    "b",
    "(C)",
    "answer",
    "is",
    "not",
    "or",
    "7",
    "9" * 5000,
    "²",
    "٣",
    "one",
    "hundred",
    "十",
    "total",
    "=",
    "+",
    ":",
    ".",
    "\n",
]
WORDS += ["PASS", "fail", "<think>", "</think>", "\\boxed{", "}", '"answer":', '"', "⟦", "‽", "İ", "ſix"]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=4), max_size=14), st.sampled_from(["", " "]))
def test_any_text_gives_an_answer_or_none_and_reasoning_never_counts(words, glue):
    text = glue.join(words)
    assert vlmcap.parse_choice(text) in (None, *"ABCD")
    assert vlmcap.parse_verdict(text) in (None, "PASS", "FAIL")
    assert (vlmcap.parse_count(text) or 0) >= 0
    assert vlmcap.parse_choice(f"<think>{text}</think>B") == "B"
    assert vlmcap.parse_count("<think>" + text.replace("</think>", "")) is None
