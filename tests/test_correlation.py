"""Rank correlations' p values against SciPy's permutation test, and their error rate."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import vlmcap
from vlmcap.stats.correlation import METHODS, correlation

RANKED = ["spearman", "kendall", "kendall_c"]


@pytest.mark.parametrize("cluster", [None, "set"])
def test_five_rows_in_order_are_two_orders_in_120(cluster):
    table = pd.DataFrame({"cider": [1, 2, 3, 4, 5], "rating": [2, 3, 5, 8, 9], "set": list("abcde")})
    found = vlmcap.correlate(table, methods=RANKED, cluster=cluster).table
    np.testing.assert_allclose(found["p_value"], 2 / 120)


@pytest.mark.parametrize("method", RANKED)
@pytest.mark.parametrize(("n", "levels"), [(4, 99), (6, 99), (6, 3), (9, 4), (12, 999), (20, 3), (50, 999)])
def test_p_values_equal_a_permutation_test(method, n, levels):
    random = np.random.default_rng(n)
    x = random.integers(levels, size=n).astype(float)
    y = np.round(x + random.normal(0, levels * n**0.5 / 5, n))
    theirs = stats.permutation_test(
        [y],
        lambda shuffled: abs(METHODS[method](x, shuffled).statistic),
        permutation_type="pairings",
        alternative="greater",
        n_resamples=999,
        random_state=0,
    ).pvalue
    ours = correlation(x, y, method).p_value
    assert ours == pytest.approx(
        theirs, abs=1e-12 if n < 7 else 3.5 * (ours * (1 - ours) / 999) ** 0.5 + 1e-3
    )
    order = random.permutation(n)
    assert correlation(x[order], y[order], method).p_value == ours


@pytest.mark.parametrize("method", ["spearman", "kendall"])
@pytest.mark.parametrize(("n", "levels"), [(4, 999), (5, 3), (12, 2)])
def test_unrelated_columns_seldom_correlate(method, n, levels):
    columns = np.random.default_rng(0).integers(levels, size=(400, 2, n)).astype(float)
    assert np.mean([correlation(x, y, method).p_value < 0.05 for x, y in columns]) <= 0.07
