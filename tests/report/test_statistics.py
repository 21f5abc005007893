import numpy as np
import pytest
from scipy import stats

from offlens.report import statistics

REFERENCES = {
    "pearson": lambda x, y: stats.pearsonr(x, y).statistic,
    "spearman": lambda x, y: stats.spearmanr(x, y).statistic,
}


@pytest.mark.parametrize("method", REFERENCES)
def test_weighted_correlation_equals_scipys_on_the_repeated_rows(method):
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 6, (2, 30)).astype(float)  # with ties
    weights = rng.integers(0, 4, (20, 30))
    expected = [REFERENCES[method](x.repeat(row), y.repeat(row)) for row in weights]
    assert getattr(statistics, method)(x, y, weights) == pytest.approx(expected)


def test_interquartile_mean_is_the_mean_of_the_middle_half():
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=11), rng.integers(0, 4, (20, 11))
    # Four copies of everything put the quartiles between values, where trimming is exact.
    expected = [stats.trim_mean(values.repeat(4 * row), 0.25) for row in weights]
    assert statistics.interquartile_mean(values, weights) == pytest.approx(expected)


def test_a_resample_keeps_runs_whole_and_draws_environments_whole():
    envs = ["b"] * 6 + ["a"] * 4
    runs = [0, 0, 1, 1, 2, 2, 0, 0, 1, 1]
    weights = statistics.resample(envs, runs)
    assert (weights[:, ::2] == weights[:, 1::2]).all()
    draws = np.column_stack([weights[:, :6].sum(axis=1) / 6, weights[:, 6:].sum(axis=1) / 4])
    assert {tuple(row) for row in draws} == {(0, 2), (1, 1), (2, 0)}
    assert weights.mean(axis=0) == pytest.approx(1, abs=0.1)
    assert (weights[:, 0] != weights[:, 2]).any()


def test_copies_within_a_run_do_not_narrow_the_interval():
    values = np.random.default_rng(0).normal(size=8)

    def interval(copies):
        resamples = statistics.resample(["a"] * 8 * copies, np.arange(8).repeat(copies).tolist())
        return statistics.estimate(lambda w: statistics.mean(values.repeat(copies), w), resamples)

    assert interval(5) == pytest.approx(interval(1))
    normal_width = 2 * 1.96 * values.std() / 8**0.5
    assert interval(1).high - interval(1).low == pytest.approx(normal_width, rel=0.1)


@pytest.mark.parametrize("method", REFERENCES)
@pytest.mark.parametrize("x", [[], [1.0, 2.0], [0.1, 0.1, 0.1]])
def test_correlation_is_undefined_for_a_constant_or_too_few_points(method, x):
    resamples = statistics.resample(["a"] * len(x), range(len(x)))
    found = statistics.correlation(method, np.array(x), np.arange(len(x)) / 3, resamples)
    assert found == (None, None, None)


def test_a_single_run_has_a_value_but_no_interval():
    x = np.arange(3.0)
    found = statistics.correlation("pearson", x, -x, statistics.resample(["a"] * 3, [0] * 3))
    assert found == (pytest.approx(-1), None, None)
