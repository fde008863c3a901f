"""What `vlmcap rank` does with the votes that people really have."""

import pickle

import numpy as np
import pandas as pd
import pytest

import vlmcap
from vlmcap import VlmcapError, VlmcapWarning
from vlmcap.arena.simulation import simulate_votes

VOTES = simulate_votes({"None": 0.5, "0001": 0.3, "=SUM(A1)": 0.2}, images=12, seed=3)
LEFT_WON = VOTES["winner"] == "model_a"
WINNER, LOSER = VOTES.model_a.where(LEFT_WON, VOTES.model_b), VOTES.model_b.where(LEFT_WON, VOTES.model_a)


def beats(*games):
    return [{"winner": winner, "loser": loser} for winner, loser in games]


def sided(*rows):
    return pd.DataFrame(rows, columns=["model_a", "model_b", "winner"])


LAYOUTS = {
    "by result": pd.DataFrame({"question_id": VOTES.image, "winner": WINNER, "loser": LOSER}),
    "sample books": pd.DataFrame({"image_path": VOTES.image, "selected_model": WINNER, "other_model": LOSER}),
    "names": VOTES.assign(winner=WINNER),
    "letters": VOTES.replace({"model_a": " A", "model_b": "b"}),
    "sides": VOTES.rename(columns={"model_a": "Left", "model_b": "Right"}).replace(
        {"model_a": "LEFT", "model_b": "right"}
    ),
    "counts": VOTES.value_counts().reset_index(),
}


@pytest.mark.parametrize(
    "options", [[], ["--cluster", "none"], ["--cluster", "none", "--interval", "bootstrap"]]
)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_ranking(layout, options, cli):
    VOTES.to_parquet("clean.parquet")
    LAYOUTS[layout].to_csv("votes.csv", index=False)
    clean, found = (
        cli("rank", name, "--format", "json", *options).records for name in ("clean.parquet", "votes.csv")
    )
    pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(clean), atol=1e-9)
    assert {
        "model",
        "strength",
        "ci_low",
        "ci_high",
        "rank_low",
        "rank_high",
        "wins",
        "losses",
        "ties",
    } <= set(found[0])


def test_the_output_names_the_cluster_column_and_flags_override_guesses(cli):
    pd.DataFrame({"prompt": VOTES.image, "photo": VOTES.image % 4, "won": WINNER, "lost": LOSER}).to_csv(
        "v.csv"
    )
    assert cli("rank", "v.csv").refused("no known layout", "--winner")
    assert "clustered by prompt (12" in cli("rank", "v.csv", "--winner", "won", "--loser", "lost").err
    assert (
        "clustered by photo (4"
        in cli("rank", "v.csv", "--winner", "won", "--loser", "lost", "--cluster", "Photo").err
    )


@pytest.mark.parametrize(
    ("part", "rows"), [("pairs", 3), ("win-probability", 3), ("effects", 1), ("trajectory", 540)]
)
def test_the_other_tables(part, rows, cli):
    VOTES.to_csv("v.csv", index=False)
    assert len(cli("rank", "v.csv", "--show", part, "--control", "side", "--format", "json").records) == rows


@pytest.mark.parametrize(
    ("options", "word"),
    [
        (["--cluster", "imag"], "Did you mean 'image'"),
        (["--interval", "exact"], "jackknife"),
        (["--level", "95"], "0.95"),
        (["--resamples", "0"], "resamples"),
        (["--seed", "-1"], "seed"),
        (["--control", "length"], "--captions"),
        (["--control", "colour"], "'length', 'side'"),
        (["--show", "pairs", "--interval", "none"], "needs intervals"),
        (["--clutser", "x"], "--cluster"),
    ],
)
def test_a_bad_option(options, word, cli):
    VOTES.to_csv("v.csv", index=False)
    assert cli("rank", "v.csv", *options).refused(word)


def test_groups_that_never_met():
    with pytest.raises(VlmcapError, match=r"never met: \['a', 'b'\]; \['c', 'd'\]"):
        vlmcap.rank(beats("ab", "ba", "cd", "dc"))


@pytest.mark.parametrize("interval", ["jackknife", "bootstrap"])
def test_a_model_that_never_lost_and_one_that_never_won(interval):
    with pytest.warns(VlmcapWarning, match="'x' never lost; 'y' never won"):
        ranking = vlmcap.rank(beats("ab", "ba", "xa", "xb", "ay", "by") * 5, interval=interval)
    table = ranking.table
    assert table["prior"].to_dict() == {"x": True, "a": False, "b": False, "y": True}
    assert (table.index[0], table.index[-1], ranking.method.used_prior) == ("x", "y", True)
    assert table.loc["x", "ci_high"] - table.loc["x", "ci_low"] > 0.3


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("p", "q", "both?"), "row 1: unknown winner 'both\\?'. Accepted: model_a"),
        (("p", "q", "r"), "row 1: unknown"),
        (("", "q", "b"), "row 1: 'model_a' is empty"),
        (("p", None, "a"), "row 1: 'model_b' is empty"),
    ],
)
def test_a_bad_row_is_named(row, message):
    with pytest.raises(VlmcapError, match=message):
        vlmcap.rank(sided(("p", "r", "tie"), row))


def test_a_model_against_itself_is_left_out_with_a_count():
    with pytest.warns(VlmcapWarning, match="2 votes of a model against itself"):
        ranking = vlmcap.rank(beats("ab", "ba") * 3 + beats("aa", "aa"))
    assert ranking.method.votes == 6


def test_resamples_without_a_finite_fit_are_counted():
    with pytest.warns(VlmcapWarning, match="of 1,000 resamples had no finite fit"):
        ranking = vlmcap.rank(beats("ab") * 9 + beats("ba"), interval="bootstrap")
    assert ranking.method.resamples_with_prior == pytest.approx(1000 * 0.9**10, abs=50)
    assert ranking.table.loc["a", "ci_high"] == pytest.approx(10.5 / 11)


def test_a_tie_is_half_a_win_each():
    table = vlmcap.rank(sided(("p", "q", "a"), ("p", "q", "tie"), ("q", "p", "Tie (bothbad)"))).table
    assert table.loc["p", ["strength", "wins", "ties"]].tolist() == [pytest.approx(2 / 3), 1, 2]


def test_identical_clusters_do_not_mean_certainty():
    votes = pd.DataFrame(beats("ab", "ab", "ba") * 4).assign(image=np.repeat(range(4), 3))
    assert vlmcap.rank(votes).table.loc["a", "ci_low"] < 0.5


def test_models_called_a_and_b():
    votes = sided(*[("A", "B", "A")] * 3, *[("B", "A", "A")] * 3, *[("A", "B", "B")] * 2)
    with pytest.raises(VlmcapError, match="row 3: 'A' is both a side and the model"):
        vlmcap.rank(votes)
    assert [vlmcap.rank(votes, winner_by=by).table.loc["A", "wins"] for by in ("name", "side")] == [6, 3]
    with_c = pd.concat([votes, sided(*[("A", "C", "C"), ("C", "B", "B")] * 2)])
    assert vlmcap.rank(with_c).table.loc["A", "wins"] == 6


def test_names_that_differ_in_case_are_merged():
    with pytest.warns(VlmcapWarning, match="count as 'Aria'"):
        table = vlmcap.rank(beats(("Aria", "b"), ("b", "Aria"), ("ARIA ", "b"), ("b", "Aria"))).table
    assert table["wins"].to_dict() == {"Aria": 2, "b": 2}


def test_controls_that_cannot_be_fitted():
    with pytest.raises(VlmcapError, match="which model was on the left"):
        vlmcap.rank(beats("ab", "ba"), control="side")
    with pytest.raises(VlmcapError, match="can't be told from"):
        vlmcap.rank(sided(("p", "q", "a"), ("p", "q", "b")), control="side")
    with pytest.warns(VlmcapWarning, match="predicted perfectly"):
        ranking = vlmcap.rank(sided(*[("p", "q", "a"), ("q", "p", "a")] * 6), control="side")
    assert ranking.effects.loc["side", "coefficient"] == pytest.approx(np.log(12.5 / 0.5))


def test_a_ranking_shows_plots_and_pickles():
    ranking = pickle.loads(pickle.dumps(vlmcap.rank(VOTES.replace("None", "<b> $x_{$"))))
    assert "&lt;b&gt;" in ranking._repr_html_()
    ax = ranking.plot()
    ax.figure.canvas.draw()
    assert len(ax.get_yticklabels()) == len(ranking.pairs) == 3
