"""How often TQ's interval holds the truth. `pytest -s` prints the table of docs/measures.md."""

import math
from functools import cache

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from measured import make
from offlens import measure
from offlens.measures.returns import ReturnRange, tq_interval

LOGS = 2000
EPISODES = 2, 5, 10, 30, 100, 1000, 10_000
LEAST_COVERAGE = 0.95 - 3 * math.sqrt(0.95 * 0.05 / LOGS)


def rare(chance, size=1.0):
    return lambda random, shape: size * (random.random(shape) < chance)


def normal(random, shape):
    return random.standard_normal(shape)


def penalised(random, shape):
    return normal(random, shape) + rare(0.01, -100)(random, shape)


def purchases(random, shape):
    return rare(0.03)(random, shape) * random.lognormal(size=shape)


def lognormal(sigma):
    return lambda random, shape: random.lognormal(-(sigma**2) / 2, sigma, shape)


# How returns are drawn, their true mean, and the returns at which TQ is 0 and 1.
KINDS = {
    "normal": (normal, 0, -2, 2),
    "normal, wide scale": (normal, 0, -10, 10),
    "uniform": (lambda random, shape: random.random(shape), 0.5, 0, 1),
    "coin": (rare(0.5), 0.5, 0, 1),
    "1% rewarded": (rare(0.01), 0.01, 0, 1),
    "1% clicks, to 0.02": (rare(0.01), 0.01, 0, 0.02),
    "1% clicks, to 0.05": (rare(0.01), 0.01, 0, 0.05),
    "0.01% clicks": (rare(1e-4), 1e-4, 0, 2e-4),
    "3% purchases": (purchases, 0.03 * math.exp(0.5), 0, 0.1),
    "1% fined": (rare(0.01, -1000), -10, -20, 0),
    "1% penalised, noisy": (penalised, -1, -100, 0),
    "exponential": (lambda random, shape: random.exponential(size=shape), 1, 0, 2),
    "lognormal 1": (lognormal(1), 1, 0, 2),
    "Student 2": (lambda random, shape: random.standard_t(2, shape), 0, -1, 1),
    "lognormal 2": (lognormal(2), 1, 0, 2),
    "Pareto 1.5": (lambda random, shape: random.pareto(1.5, shape), 2, 0, 4),
}
# The documented shortfalls: much of the mean comes from episodes that such a log does not hint at.
TOO_SHORT = {("lognormal 2", 10): 0.78, ("lognormal 2", 30): 0.89, ("Pareto 1.5", 10): 0.83}


@cache
def simulate(kind, episodes):
    """The share of intervals that hold the truth, and their mean width over that of Student's t."""
    draw, truth, *ends = KINDS[kind]
    random, scale = np.random.default_rng(0), ReturnRange(*ends)
    batches = (draw(random, (100, episodes)) for _ in range(LOGS // 100))
    logs = np.hstack([[x.mean(1), x.std(1, ddof=1), x.min(1), x.max(1)] for x in batches])
    low, high = np.array([tq_interval(episodes, *log, scale) for log in logs.T.tolist()]).T
    student = 2 * stats.t.ppf(0.975, episodes - 1) * logs[1].mean() / math.sqrt(episodes)
    width = (high - low).mean() * (scale.high - scale.low)
    coverage = np.mean((low <= scale.tq(truth)) & (scale.tq(truth) <= high))
    return coverage, width / student if student else math.inf


@pytest.mark.parametrize("kind", KINDS)
def test_the_interval_holds_the_truth(kind):
    found = {episodes: simulate(kind, episodes) for episodes in EPISODES}
    print(f"\n| {kind} |", *(f"{held:.1%}, {width:.2f} |" for held, width in found.values()))
    for episodes, (coverage, _) in found.items():
        assert coverage >= TOO_SHORT.get((kind, episodes), LEAST_COVERAGE), episodes


@pytest.mark.parametrize("kind", ["normal", "uniform", "coin"])
@pytest.mark.parametrize(("episodes", "most"), [(10, 1.5), (30, 1.35), (100, 1.2), (1000, 1.05)])
def test_ordinary_returns_stay_near_students_width(kind, episodes, most):
    assert 0.999 <= simulate(kind, episodes)[1] <= most


def measured(returns, **scale):
    steps = np.arange(len(returns))
    return measure(make(steps % 2, rewards=returns, stops=steps + 1), **scale)


@pytest.mark.parametrize("returns", [[0] * 100, [0.3, 0.1 + 0.2] * 50])
def test_equal_returns_rule_out_nothing_on_the_scale_and_say_so(returns):
    found = measured(returns, min_return=0, max_return=0.5)
    assert (found.tq_low, found.tq_high) == (0, 1)
    assert "same return" in found.notes[0]


def test_the_interval_is_free_of_units_and_of_direction():
    returns = np.random.default_rng(0).exponential(size=40)
    found = measured(returns, min_return=0, max_return=2)
    mirrored = measured(7 - 1000 * returns, min_return=-1993, max_return=7)
    assert (1 - mirrored.tq_high, 1 - mirrored.tq_low) == approx((found.tq_low, found.tq_high))
    assert not any("same return" in note for note in found.notes)
