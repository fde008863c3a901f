"""Any input gives a result or a VlmcapError. (Tables and replies are fuzzed beside their other tests.)"""

from contextlib import suppress

from conftest import quietly
from hypothesis import given, settings
from hypothesis import strategies as st

import vlmcap
from vlmcap import VlmcapError
from vlmcap.comparebench.histcaps import span_of_years
from vlmcap.detection.grounding import FORMATS, parse_grounding
from vlmcap.judges.checks import KINDS, parse_check
from vlmcap.metrics.tokenizer import tokenize

pytestmark = quietly
many = settings(max_examples=400)


def texts_of(*pieces):
    return st.lists(
        st.sampled_from(pieces) | st.text(max_size=3) | st.integers(-5, 2000).map(str), max_size=14
    ).map("".join)


def values(*keys):
    leaves = st.none() | st.booleans() | st.integers(-3, 9) | st.floats() | st.text(max_size=4)
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(keys), inner),
        max_leaves=10,
    )


@many
@given(
    texts_of(" ", ".", "'s", "n't", "-", "(", "http://", "&amp;", "\r", "1/2", "é", "😀", "**", "<b>", "U.S.")
)
def test_the_tokeniser(text):
    assert not {"\n", "\r"} & set(tokenize(text))


@many
@given(
    texts_of(
        "<box>",
        "</box>",
        "<ref>",
        "</ref>",
        "<1><2>",
        ",",
        "none",
        "<point ",
        'x="',
        '" y="',
        '">',
        '[{"bbox_2d": [',
        "]}]",
        "NaN",
        "1e999",
    )
    | values("bbox_2d", "point", "label").map(lambda value: repr(value).replace("'", '"')),
    st.sampled_from(FORMATS),
)
def test_boxes(text, form):
    with suppress(VlmcapError):
        assert all(0 <= share <= 1 for thing in parse_grounding(text, form, (64, 48)) for share in thing.box)


@many
@given(
    texts_of("no ", " cats", ", ", " and ", " or ", "at least ", " per ", "text:", "a ", "red ", "²"),
    st.sampled_from(["", *KINDS]),
)
def test_checks(text, kind):
    with suppress(VlmcapError):
        assert str(parse_check(text, kind))


@many
@given(texts_of("1945", "-", "/", "02", "31", "s", " to ", "May "))
def test_dates(text):
    with suppress(ValueError):
        start, end = span_of_years(text)
        assert start < end


@many
@given(values("images", "annotations", "image_id", "caption", "sentences", "filename", "id", "1", "model"))
def test_caption_files(value):
    with suppress(VlmcapError):
        assert 0 <= vlmcap.score_captions(value, value, metrics="rouge_l").corpus["rouge_l"] <= 1


@given(
    st.lists(
        st.tuples(
            *[st.sampled_from(["pass", "fail", "", "unsure"])] * 3, st.sampled_from("xy"), st.booleans()
        ),
        max_size=6,
    )
)
def test_verdict_tables(rows):
    table = [dict(zip(["a", "b", "truth", "image", "tuning"], row, strict=True)) for row in rows]
    with suppress(VlmcapError):
        audit = vlmcap.audit_judges(table, a="a", b="b", cluster="image", margin=0.1, gap=0.1)
        assert all(str(part) for part in (audit, audit.judges, audit.switch, audit.disagreements))


def test_long_hostile_text_does_not_hang():
    for piece in ["<box><1>", "<point ", "[", "<ref>", ' x="', "a.", "'", "-"]:
        assert isinstance(tokenize(piece * (20_000 // len(piece))), str)
        for form in FORMATS:
            with suppress(VlmcapError):
                parse_grounding(piece * 100_000, form, (64, 48))
